"""A run's stages from inpainting to tone as one graph, with what the frame settled as inputs."""

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from isp_sdk.api.graphs import colour, demosaicing, glints
from isp_sdk.api.graphs.sources import source_after
from isp_sdk.api.graphs.tiling import Reach, Tiling
from isp_sdk.core.cfa import CFA
from isp_sdk.core.frame import Domain, Samples
from isp_sdk.core.framing import Shape
from isp_sdk.core.geometry import Rect
from isp_sdk.core.metadata import Metadata
from isp_sdk.graph.onnx_file import to_model
from isp_sdk.graph.tensor import Array, Graph, Tensor
from isp_sdk.kernels.progress import report_progress
from isp_sdk.network.cuda import open_session
from isp_sdk.network.denoising import Noise
from isp_sdk.pipeline.graph_step import GraphSource, GraphStep
from isp_sdk.pipeline.stage import Stage
from isp_sdk.stages import ColorCorrection, Demosaic, EventInpaint, Glints, Tone

TILE = 1536
"""The graph keeps whole feature maps, so this bounds the device's memory."""


class GraphKey(NamedTuple):
    """All that the nodes depend on, so that frames which share it share one session."""

    stages: tuple[Stage, ...]
    shape: Shape
    cfa: CFA
    rendered: bool
    scale: float
    shaded: bool
    baseline_exposure: float


class FusedGraph:
    def __init__(self, key: GraphKey) -> None:
        self._shading_lines: dict[str, tuple[Array, Array]] = {}
        pixels, reaches = self._nodes(key, key.shape)
        self._tiling = Tiling.of(key.shape, reaches, TILE)
        if self._tiling.shape != key.shape:
            pixels, _ = self._nodes(key, self._tiling.shape)
        self._controls = set(pixels.graph.defaults)
        model = to_model(pixels.graph, "pixels", {})
        self._session = open_session(model.SerializeToString(), cuda=True)

    def develop(
        self, mosaic: Samples, wanted: Rect, state: Metadata, controls: dict[str, Any]
    ) -> Samples:
        """The `wanted` part of the picture, from the whole mosaic and what has been done to it."""
        given = {name: np.asarray(controls[name], np.float32) for name in self._controls}
        tiling, shading = self._tiling, Noise.of(0, 0, state).shading
        picture = np.empty((*wanted.shape, 3), np.float32)
        spans = list(product(tiling.spans(0), tiling.spans(1)))
        for done, ((top, first_row, bottom), (left, first_column, right)) in enumerate(spans):
            report_progress(done / len(spans))
            kept = Rect(first_row, first_column, bottom, right).intersection(wanted)
            if kept.is_empty:
                continue
            tile = Rect(top, left, top + tiling.shape[0], left + tiling.shape[1])
            given["mosaic"] = np.ascontiguousarray(mosaic[tile.slices()])[None, None]
            for name, (rows, columns) in self._shading_lines.items():
                assert shading
                given[name] = shading(rows + top, columns + left).transpose(2, 0, 1)[None].copy()
            picture[kept.slices(wanted)] = self._session.run(None, given)[0][0][kept.slices(tile)]
        return picture

    def _nodes(self, key: GraphKey, shape: Shape) -> tuple[Tensor, list[Reach]]:
        graph, self._shading_lines = Graph(), {}

        def shading(rows: Array, columns: Array) -> Tensor:
            """An input, since a frame's gain maps may change with its light."""
            name = f"shading_{len(rows)}x{len(columns)}"
            self._shading_lines[name] = rows, columns
            return graph.input(name, (1, 3, len(rows), len(columns)))

        graphs: dict[type[Stage], Callable[[Any, GraphSource], GraphStep]] = {
            EventInpaint: demosaicing.event_inpaint,
            Demosaic: partial(demosaicing.demosaic, shading=shading if key.shaded else None),
            Glints: glints.glints,
            ColorCorrection: colour.color_correction,
            Tone: colour.tone,
        }
        metadata = Metadata(
            cfa=key.cfa,
            rendered=key.rendered,
            scale=key.scale,
            baseline_exposure=key.baseline_exposure,
        )
        mosaic, gains = graph.input("mosaic", (1, 1, *shape)), graph.control("gains", np.ones(3))
        source = GraphSource(mosaic, Domain.MOSAIC, metadata, key.shape, np.zeros(2), gains)
        reaches = []
        for stage in key.stages:
            step = graphs[type(stage)](stage, source)
            reaches.append(reach := Reach.of(stage.default_name(), step, source.samples))
            source = source_after(source, step, stage.domains[source.domain], reach)
        return source.samples.transpose(0, 2, 3, 1), reaches


fused_graph = lru_cache(maxsize=2)(FusedGraph)
"""Two, for a viewfinder and its stills: each holds a tile's feature maps on the device."""
