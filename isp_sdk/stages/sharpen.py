"""Gives back the edge contrast that a lens and a sensor's own pixels blur away."""

import math
from typing import Annotated, ClassVar, Literal

import cv2
import numpy as np
from pydantic import Field

from isp_sdk.frame import Domain
from isp_sdk.geometry import Rect
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step
from isp_sdk.simd import kernel

_OVERSHOOT = 0.25  # how much is kept of what goes past the neighbours' range
_EDGE_SPAN, _EDGE_CONTRAST, _FEWEST_EDGES = 7, 0.08, 50
_STEEPNESS, _AMOUNTS = (0.2, 0.32), (1.0, 0.0)
_SMOOTHING = 0.85  # in a stream, how much of the last frame's amount auto keeps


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
            amount = _needed_amount(_luma(source.probe()))
            amount += _SMOOTHING * (source.previous.get("amount", amount) - amount)
        else:
            amount = self.amount
        if not amount:
            return Step(source.metadata, applied={"amount": 0.0})
        reach = math.ceil(3 * self.radius)
        taps = cv2.getGaussianKernel(2 * reach + 1, self.radius).ravel().astype(np.float32)

        def apply(samples: Samples, region: Rect) -> Samples:
            out = np.ascontiguousarray(samples)
            luma = np.pad(_luma(out), reach, "edge")
            lines = np.empty((2, luma.shape[1]), np.float32)
            _unsharp(luma, taps, np.float32(amount), np.float32(self.threshold), lines, out)
            return out

        return Step(source.metadata, apply, {"amount": amount}, halo=reach)


def _luma(pixels: Samples) -> Samples:
    return np.asarray(0.2126 * pixels[..., 0] + 0.7152 * pixels[..., 1] + 0.0722 * pixels[..., 2])


def _needed_amount(luma: Samples) -> float:
    """By how much of an edge's contrast a typical edge climbs in a single pixel."""
    steepness = []
    for lines in (luma, np.ascontiguousarray(luma.T)):
        span = np.ones((1, _EDGE_SPAN), np.uint8)
        contrast = cv2.morphologyEx(lines, cv2.MORPH_GRADIENT, span)
        step = cv2.dilate(np.abs(np.diff(lines, prepend=lines[:, :1])), span[:, :3])
        edges = contrast > _EDGE_CONTRAST
        steepness.append(step[edges] / contrast[edges])
    found = np.concatenate(steepness)
    if found.size < _FEWEST_EDGES:
        return 0.0
    return float(np.interp(np.median(found), _STEEPNESS, _AMOUNTS))


@kernel
def _unsharp(
    luma: Samples,
    taps: Samples,
    amount: np.float32,
    threshold: np.float32,
    lines: Samples,
    pixels: Samples,
) -> None:
    """Not OpenCV's blur, whose rounding depends on where in a tile a pixel lies."""
    reach, width, zero, one = len(taps) // 2, pixels.shape[1], np.float32(0), np.float32(1)
    down, change = lines[0], lines[1]
    for y in range(len(pixels)):
        for x in range(len(down)):
            down[x], change[x] = 0, 0
        for tap in range(len(taps)):
            line, weight = luma[y + tap], taps[tap]
            for x in range(len(down)):
                down[x] += weight * line[x]
        for tap in range(len(taps)):
            line, weight = down[tap:], taps[tap]
            for x in range(width):
                change[x] += weight * line[x]
        above, below = luma[y + reach - 1][reach:], luma[y + reach + 1][reach:]
        line = luma[y + reach][reach - 1 :]
        for x in range(width):
            own = line[x + 1]
            detail = own - change[x]
            wanted = own + amount * (detail - min(max(detail, -threshold), threshold))
            low = min(own, line[x], line[x + 2], above[x], below[x])
            high = max(own, line[x], line[x + 2], above[x], below[x])
            held = min(max(wanted, low), high)
            change[x] = held + np.float32(_OVERSHOOT) * (wanted - held) - own
        for x in range(width):
            for channel in range(3):
                pixels[y, x, channel] = min(max(pixels[y, x, channel] + change[x], zero), one)
