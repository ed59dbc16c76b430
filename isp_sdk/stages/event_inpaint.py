"""Fills the holes that event pixels leave."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, field_validator

from isp_sdk.core.cfa import DEFAULT_EVENT_SITES, Site, parse_events
from isp_sdk.core.errors import ConfigError
from isp_sdk.core.frame import Domain
from isp_sdk.core.geometry import Rect
from isp_sdk.core.layers import Layer
from isp_sdk.filters.demosaicing.linear import block_shape, fill_linearly
from isp_sdk.filters.demosaicing.wiener import MAX_REACH
from isp_sdk.graph.linear import filled_linearly
from isp_sdk.graph.network import network_graph
from isp_sdk.network.catalogue import shipped_model
from isp_sdk.network.model import load_model
from isp_sdk.pipeline.graph_step import GraphSource, GraphStep
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step
from isp_sdk.stages.parameters import Engine, model_name

_NAMES = ("inpainter", "linear")


class EventInpaint(Stage):
    """Estimates the samples at event sites. Every measured sample stays as it is."""

    domains: ClassVar = {Domain.MOSAIC: Domain.MOSAIC}
    keeps_statistics: ClassVar = True
    graph_on_cuda: ClassVar = True

    sites: Literal["auto"] | tuple[Site, ...] = Field(
        "auto",
        description="none, or row,column pairs from a red quad (1,1;3,3); "
        "auto takes them from the capture's metadata or its samples.",
    )
    assume: Literal["default", "none"] = Field(
        "default", description="The sites of a quad sensor on which auto finds none."
    )
    model: Annotated[str, model_name("inpaint", _NAMES)] = Field(
        "inpainter",
        description="inpainter (the binary network), linear, or a model's path. "
        "The shipped demosaicers fill the holes themselves, and ignore it.",
    )
    engine: Engine = "auto"

    @field_validator("sites", mode="before")
    @classmethod
    def _parse_sites(cls, value: object) -> object:
        try:
            sites = parse_events("none" if value is None else value)
        except ConfigError as error:
            raise ValueError(str(error)) from error
        return "auto" if sites is None else sites

    def capture_layer(self) -> Layer:
        return Layer(
            events=None if self.sites == "auto" else self.sites,
            assumed_events=DEFAULT_EVENT_SITES if self.assume == "default" else (),
        )

    def for_burst(self, applied: Mapping[str, Any]) -> Stage:
        """A merge takes only measured samples from the other frames."""
        return self.model_copy(update={"model": "linear"})

    def _values(self, source: Source) -> Path | None:
        """The network that refines the least-squares estimate, if there is one."""
        if (cfa := source.metadata.cfa) is None or cfa.family != "quad":
            return None
        return shipped_model(self.model, cfa.family) if self.model in _NAMES else Path(self.model)

    def prepare(self, source: Source) -> Step:
        metadata, cfa = source.metadata, source.metadata.cfa
        if cfa is None or not cfa.events or metadata.events_filled:
            return Step(metadata, applied={"sites": []})
        path = self._values(source)
        model = load_model(path, self.engine, source.device) if path else None

        def apply(samples: Samples, region: Rect) -> Samples:
            local = cfa.shifted(region.top, region.left)
            fill_linearly(samples, local)
            if model:
                model.fill_holes(samples, local)
            return samples

        block = math.lcm(*block_shape(cfa))
        return Step(
            replace(metadata, events_filled=True),
            apply,
            applied={"sites": cfa.event_sites(), "model": self.model if model else "linear"},
            halo=MAX_REACH + (model.tiling(cfa)[0] + block if model else 0),
            alignment=math.lcm(block, model.shape.alignment if model else 1),
            largest_tile=model.largest_tile if model else Step.largest_tile,
            repairs=True,
            values=path,
        )

    def graph(self, source: GraphSource) -> GraphStep:
        metadata, cfa = source.metadata, source.metadata.cfa
        if cfa is None or not cfa.events or metadata.events_filled:
            return GraphStep(source.samples)
        filled = filled_linearly(source.samples, cfa)
        if not (path := source.values(self._values)):
            return filled
        refined = network_graph(filled.samples, cfa, path)
        return replace(refined, halo=filled.halo + refined.halo)
