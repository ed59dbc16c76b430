"""From one colour a pixel to three."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from isp_sdk.cfa import CFA
from isp_sdk.color.transfer import srgb_decode, srgb_encode
from isp_sdk.errors import InputError
from isp_sdk.frame import Domain, Frame
from isp_sdk.geometry import Rect
from isp_sdk.metadata import Metadata
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step
from isp_sdk.recognise import recognise
from isp_sdk.runtime.linear import block_shape, linear_estimate
from isp_sdk.runtime.model import Model, load_model, shipped_model
from isp_sdk.runtime.wiener import MAX_REACH
from isp_sdk.stages.parameters import Engine, model_name

_NAMES = ("bmtnet", "bmtnet-fast", "linear")


class Demosaic(Stage):
    """Runs BMTNet, or least-squares filters, on white-balanced samples."""

    domains: ClassVar = {Domain.MOSAIC: Domain.CAMERA_RGB}

    model: Annotated[str, model_name("demosaic", _NAMES)] = Field(
        "bmtnet", description="bmtnet, bmtnet-fast, linear (no network), or a model's path."
    )
    engine: Engine = "auto"
    expect: Literal["any", "quad"] = Field("any", description="quad refuses a true Bayer capture.")

    def inspect(self, frame: Frame) -> Metadata:
        metadata = recognise(frame)
        if self.expect == "quad" and metadata.cfa and metadata.cfa.family == "bayer":
            order = "".join(metadata.cfa.without_events().rows).lower()
            raise InputError(
                "this is a Bayer capture, and the pipeline is for Quad Bayer. Use bayer.yaml or, "
                f"if the sensor does have quads, --cfa quad-{order}."
            )
        return metadata

    def prepare(self, source: Source) -> Step:
        metadata, cfa = source.metadata, source.metadata.cfa
        if cfa is None:
            raise InputError("the mosaic has no pattern. Give one with --cfa.")
        model = self._network(cfa, source.device)
        if model is None and self.model != "linear":
            metadata = metadata.noting(
                f"{self.model} has no weights for {cfa}; the linear method is used."
            )
        unfilled = bool(cfa.events) and not metadata.events_filled

        def apply(samples: Samples, region: Rect) -> Samples:
            local, mosaic = cfa.shifted(region.top, region.left), srgb_encode(samples)
            if model is None:
                encoded = linear_estimate(mosaic, local, channels=3, camera=not metadata.rendered)
            else:
                if unfilled:
                    mosaic = linear_estimate(mosaic, local, channels=1)[..., 0]
                encoded = model(mosaic, local)
            encoded = np.ascontiguousarray(encoded)
            return srgb_decode(encoded, out=encoded)

        block = math.lcm(*block_shape(cfa))
        after = replace(metadata, cfa=None, events_filled=False)
        if model is None:
            return Step(after, apply, {"model": "linear"}, MAX_REACH, block, largest_tile=512)
        return Step(
            after,
            apply,
            applied={"model": self.model, "engine": model.engine.name},
            halo=model.halo(cfa) + (MAX_REACH + block if unfilled else 0),
            alignment=math.lcm(model.shape.alignment, block if unfilled else 1),
            largest_tile=model.engine.largest_tile,
        )

    def _network(self, cfa: CFA, device: str) -> Model | None:
        path = shipped_model(self.model, cfa.family) if self.model in _NAMES else Path(self.model)
        model = load_model(path, self.engine, device) if path else None
        if model and model.shape.family != cfa.family:
            raise InputError(
                f"its pattern is {cfa}, and {path} is for {model.shape.family} sensors. "
                "Use a model that was trained for this pattern."
            )
        return model
