"""Gives back the edge contrast that a lens and a sensor's own pixels blur away."""

import math
from typing import Annotated, ClassVar, Literal

import cv2
import numpy as np
from pydantic import Field

from isp_sdk.core.frame import Domain
from isp_sdk.core.geometry import Rect
from isp_sdk.filters.finishing.sharpening import luma_of, needed_amount, unsharp
from isp_sdk.graph import sharpening
from isp_sdk.graph.following import following
from isp_sdk.graph.tensor import Operand
from isp_sdk.pipeline.graph_step import GraphSource, GraphStep
from isp_sdk.pipeline.sampling import probe_spans
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step
from isp_sdk.pipeline.step import SMOOTHING

_USUAL_AMOUNT = 0.5


class Sharpen(Stage):
    """An unsharp mask on brightness alone, which holds back halos and leaves faint noise be."""

    domains: ClassVar = {Domain.DISPLAY: Domain.DISPLAY}

    amount: Literal["auto"] | Annotated[float, Field(ge=0, le=5)] = Field(
        "auto",
        description="0 is off; auto goes from 0, where the frame's edges are sharp already, "
        "to 1 where they are soft.",
    )
    radius: float = Field(1, ge=0.3, le=5, description="The blur's deviation, in pixels.")
    threshold: float = Field(
        0.005, ge=0, le=0.2, description="Detail fainter than this share of white is left alone."
    )

    def prepare(self, source: Source) -> Step:
        if self.amount == "auto":
            amount = float(source.smoothed("amount", needed_amount(luma_of(source.probe()))))
        else:
            amount = self.amount
        if not amount:
            return Step(source.metadata, applied={"amount": 0.0})
        taps = self._taps()
        reach = len(taps) // 2

        def apply(samples: Samples, region: Rect) -> Samples:
            out = np.ascontiguousarray(samples)
            luma = np.pad(luma_of(out), reach, "edge")
            lines = np.empty((2, luma.shape[1]), np.float32)
            unsharp(luma, taps, np.float32(amount), np.float32(self.threshold), lines, out)
            return out

        return Step(source.metadata, apply, {"amount": amount}, halo=reach, in_strips=True)

    def graph(self, source: GraphSource) -> GraphStep:
        pixels, taps, note = source.samples, self._taps(), ""
        if not self.amount:
            return GraphStep(pixels)
        luma = sharpening.luma_of(pixels)
        amount: Operand = _USUAL_AMOUNT if self.amount == "auto" else self.amount
        if self.amount == "auto" and pixels.shape[2:] == source.shape:
            needed = sharpening.needed_amount(luma, probe_spans(source.shape, (1, 1)))
            amount = following(needed, "sharpen", lambda now, last: now + (last - now) * SMOOTHING)
        elif self.amount == "auto":
            note = (
                f"needs the whole frame to choose an amount, so tiles get {amount}. "
                "For another: --set sharpen.amount=N"
            )
        sharpened = sharpening.sharpened(pixels, luma, taps, amount, self.threshold)
        return GraphStep(sharpened, halo=len(taps) // 2, note=note)

    def _taps(self) -> Samples:
        count = 2 * math.ceil(3 * self.radius) + 1
        return cv2.getGaussianKernel(count, self.radius).ravel().astype(np.float32)
