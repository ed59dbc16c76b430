"""Joins stages' graphs into one, for an export and for a run on CUDA."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from isp_sdk.core.buffers.layout import Layout
from isp_sdk.core.errors import ConfigError, IspError
from isp_sdk.core.frame import Domain
from isp_sdk.core.geometry import Rect
from isp_sdk.core.metadata import Metadata
from isp_sdk.graph.tensor import Graph, Tensor
from isp_sdk.graph.tiling import PREFIX, Reach, Tiling
from isp_sdk.graph.unpacking import unpacked
from isp_sdk.pipeline.graph_step import GraphSource, GraphStep, NeedsFrameError
from isp_sdk.pipeline.guard import blaming
from isp_sdk.pipeline.stage import Stage
from isp_sdk.pipeline.step import Step

if TYPE_CHECKING:
    from onnx import ModelProto

SMALLEST_SIDE = 16
"""Of a frame that a graph takes."""


def input_type(domain: Domain, metadata: Metadata) -> type[np.generic]:
    """Of `raw`, where it is not a driver's bytes."""
    if not (domain.is_raw and (levels := metadata.levels)):
        return np.float32
    return np.uint32 if levels.table is None and levels.white.max() >= 2**16 else np.uint16


class GraphBuilder:
    """From the input `raw`, a mosaic or a tile of it, through each stage that is added."""

    def __init__(
        self,
        graph: Graph,
        domain: Domain,
        metadata: Metadata,
        tiling: Tiling,
        may_branch: bool = True,
        layout: Layout | None = None,
    ) -> None:
        """With a `layout`, `raw` is a driver's bytes."""
        if layout:
            stride = layout.stride or layout.row_bytes
            codes = unpacked(graph.input("raw", (tiling.tile[0], stride), np.uint8), layout)
        else:
            raw = graph.input("raw", tiling.tile, input_type(domain, metadata))
            codes = raw.astype(np.float32) if domain.is_raw else raw
        origin = graph.input("origin", (2,)) if tiling.tile != tiling.frame else np.zeros(2)
        samples = codes.reshape(1, 1, *codes.shape)
        gains = graph.variable(metadata.gains)
        self.source = GraphSource(
            samples, domain, metadata, tiling.frame, origin, gains, may_branch
        )
        self.reaches: list[Reach] = []
        self._tiling = tiling
        self._unfilled: Tensor | None = None  # the input of a last step that only filled holes

    def add_stage(self, name: str, stage: Stage, step: Step | None = None) -> None:
        """`step` is what it prepared for a frame. Raises ConfigError if it has no graph."""
        source = self.source
        try:
            with blaming(name, stage):
                with suppress(NeedsFrameError):
                    step = step or stage.prepare(source.frameless())
                result = (
                    stage.graph(replace(source, step=step)) if _owns_graph(stage, step) else None
                )
        except IspError as error:
            raise ConfigError(f"'{name}' can't be exported: {error}") from error
        if result is None and step and not (step.apply or step.resample):
            result = GraphStep(source.samples)  # it leaves every frame's samples alone
        if result is None or (result.note and source.graph.live):
            raise ConfigError(
                f"'{name}' has no graph. Export a copy of the pipeline without that stage or, "
                "for a plugin, give it a graph method (docs/plugins.md)."
            )
        gives = stage.domains[source.domain]
        channels, shape = 1 if gives.is_mosaic else 3, result.samples.shape
        if len(shape) != 4 or shape[:2] != (1, channels):
            raise ConfigError(
                f"The graph of '{name}' gives {shape} in place of (1, {channels}, H, W). "
                "Tell its author."
            )
        self.add(name, result, step or Step(source.metadata), gives, stage.keeps_statistics)

    def add(
        self, name: str, result: GraphStep, step: Step, gives: Domain, keeps_statistics: bool = True
    ) -> None:
        """`step` stands in for what `result` leaves unsaid."""
        source, metadata = self.source, result.metadata or step.metadata
        halo, alignment = max(result.halo, step.halo), math.lcm(result.alignment, step.alignment)
        reach = Reach.of(name, replace(result, halo=halo, alignment=alignment), source.samples)
        if result.refills_holes and self._unfilled:
            source.graph.bypass(source.samples, self._unfilled)
            self.reaches.pop()
        self.reaches.append(reach)
        fills = metadata.events_filled > source.metadata.events_filled and keeps_statistics
        self._unfilled = source.samples if fills else None
        if result.note:
            metadata = metadata.noting(f"'{name}' {result.note}")
        settled = Step(metadata, reduction=reach.reduction)
        shape = settled.bounds_from(Rect(0, 0, *source.shape)).shape
        if reach.whole_frame:
            shape = result.samples.shape[2], result.samples.shape[3]
        self.source = replace(
            source,
            samples=result.samples,
            domain=gives,
            metadata=settled.metadata_after(source.frameless(), gives),
            shape=shape,
            gains=source.gains if result.gains is None else result.gains,
            headroom=source.headroom if result.headroom is None else result.headroom,
        )

    def model(self, pixels: Tensor, /, **properties: str) -> "ModelProto":
        """With these pixels as its first output, and its tiling among its metadata."""
        from isp_sdk.graph.onnx_file import to_model

        pixels.graph.node("Identity", [pixels], pixels.shape, pixels.dtype)
        stated = self._tiling.properties() | properties
        return to_model(pixels.graph, "pixels", {PREFIX + key: stated[key] for key in stated})


def _owns_graph(stage: Stage, step: Step | None) -> bool:
    """A subclass that replaces a built-in's arithmetic must not pass that one's graph off."""
    owner: Any = next(kind for kind in type(stage).__mro__ if "graph" in vars(kind))
    if type(stage).prepare is owner.prepare or not owner.__module__.startswith("isp_sdk."):
        return True
    work = step and (step.apply or step.resample)
    return bool(work and work.__module__ == owner.__module__)
