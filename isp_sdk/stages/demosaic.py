"""From one colour a pixel to three."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from isp_sdk.core.cfa import CFA
from isp_sdk.core.errors import InputError
from isp_sdk.core.frame import Domain, Frame
from isp_sdk.core.geometry import Rect
from isp_sdk.core.metadata import Metadata
from isp_sdk.filters.linear import block_shape, demosaic_linearly, fill_linearly
from isp_sdk.filters.wiener import MAX_REACH
from isp_sdk.network.model import Model, load_model, weights_for
from isp_sdk.network.thumbnail import thumbnail_of
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step
from isp_sdk.sensor.recognise import recognise
from isp_sdk.stages.parameters import Engine, model_name

_NAMES = ("bmtnet", "bmtnet-fast", "bmtnet-large", "linear")


class Demosaic(Stage):
    """Runs BMTNet, or least-squares filters, on white-balanced samples."""

    domains: ClassVar = {Domain.MOSAIC: Domain.CAMERA_RGB}

    model: Annotated[str, model_name("demosaic", _NAMES)] = Field(
        "bmtnet",
        description="bmtnet, bmtnet-fast, bmtnet-large, linear (no network), or a model's path.",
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
        name = self.model
        if name in _NAMES and name != "linear" and not weights_for(name, cfa):
            name = "bmtnet" if weights_for("bmtnet", cfa) else "linear"
            used = "the linear method" if name == "linear" else name
            metadata = metadata.noting(f"{self.model} has no weights for {cfa}; {used} is used.")
        model = self._network(name, cfa, source.device)
        unfilled = bool(cfa.events) and not metadata.events_filled

        seen = None
        if model and model.shape.encoder:
            seen = model.engine.look(thumbnail_of(source.overview(), cfa))

        def apply(samples: Samples, region: Rect) -> Iterator[Samples]:
            local = cfa.shifted(region.top, region.left)
            if model is None:
                return demosaic_linearly(samples, local, camera=not metadata.rendered)
            if unfilled:
                fill_linearly(samples, local)
            return model.bands(samples, local, seen)

        block = math.lcm(*block_shape(cfa))
        after = replace(metadata, cfa=None, events_filled=False)
        if model is None:
            return Step(after, apply, {"model": "linear"}, MAX_REACH, block)
        return Step(
            after,
            apply,
            applied={"model": name, "engine": model.engine.name},
            halo=model.halo(cfa) + (MAX_REACH + block if unfilled else 0),
            alignment=math.lcm(model.shape.alignment, block if unfilled else 1),
            largest_tile=model.largest_tile,
        )

    def _network(self, name: str, cfa: CFA, device: str) -> Model | None:
        path = weights_for(name, cfa) if name in _NAMES else Path(name)
        model = load_model(path, self.engine, device) if path else None
        if model and model.shape.family != cfa.family:
            raise InputError(
                f"its pattern is {cfa}, and {path} is for {model.shape.family} sensors. "
                "Use a model that was trained for this pattern."
            )
        return model
