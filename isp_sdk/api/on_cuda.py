"""Joins a run's steps around the network into one graph, so a frame crosses the bus once each way.

The stages have taken their statistics on the CPU by then. The graph starts at the raw codes, or
else after the last step ahead of the network that has no graph for the frame.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from isp_sdk.core.errors import ConfigError
from isp_sdk.core.frame import Domain, Samples
from isp_sdk.core.framing import Placement
from isp_sdk.core.geometry import Rect
from isp_sdk.graph.pictures import interleaved
from isp_sdk.graph.tensor import Graph
from isp_sdk.graph.tiling import TiledGraph, Tiling
from isp_sdk.pipeline.chain import Chain
from isp_sdk.pipeline.graph_builder import SMALLEST_SIDE, GraphBuilder, input_type
from isp_sdk.pipeline.guard import guarded
from isp_sdk.pipeline.runner import Prepared
from isp_sdk.pipeline.step import Source, Step

TILE = 1536
"""The graph keeps whole feature maps, so this bounds the device's memory."""


def fuse_on_cuda(chain: Chain, prepared: Sequence[Prepared]) -> None:
    """Leaves the chain as it is unless its demosaicer is on CUDA, and has a graph."""
    working = [each for each in prepared if each.step.apply or each.step.resample]
    # Steps are told apart by identity: those that were computed early have left the chain.
    by_step = {id(each.step): each for each in working}
    pending = [by_step.get(id(step)) for step in chain.steps]
    network = next((each for each in pending if each and each.step.on_cuda), None)
    if not (network and find_spec("onnx") and min(network.source.shape) >= SMALLEST_SIDE):
        return
    # Inpainting joins even where this frame can do without it, so that a stream keeps one graph.
    places, before = list(range(len(pending))), working[_place(network, working) - 1]
    if (
        _fills_holes(before)
        and before.stage.graph_on_cuda
        and id(before.step) not in map(id, chain.steps)
    ):
        pending.insert(place := _place(network, pending), before)
        places.insert(place, place)
    start, stop = _joined(pending, _place(network, pending), chain.frame.samples.dtype)
    if run := list(filter(None, pending[start:stop])):
        step = guarded(network.name, network.stage, _fused(run), network.source, network.seconds)
        chain.replace_steps(places[start], places[stop - 1] + 1, step)


def _place(wanted: Prepared, steps: Sequence[Prepared | None]) -> int:
    return next(place for place, each in enumerate(steps) if each is wanted)


def _fills_holes(each: Prepared) -> bool:
    return each.step.metadata.events_filled > each.source.metadata.events_filled


def _joined(
    steps: Sequence[Prepared | None], network: int, codes: np.dtype[Any]
) -> tuple[int, int]:
    """The span of steps around the network that have graphs for this frame. It may be empty."""
    start, builder = 0, None
    for place, each in enumerate(steps):
        with suppress(ConfigError):
            if each and each.stage.graph_on_cuda and (builder or _can_start(each.source, codes)):
                builder = builder or _started(each.source, Graph(live=True, outline=True))
                _add(builder, each)
                continue
        if place >= network:
            return (start, place) if place > network else (0, 0)
        start, builder = place + 1, None
    return start, len(steps)


def _can_start(source: Source, codes: np.dtype[Any]) -> bool:
    if source.domain is Domain.RAW_MOSAIC:
        return codes.kind == "u" and codes.itemsize <= 2
    return source.domain is Domain.MOSAIC and source.metadata.placement == Placement()


def _fused(run: Sequence[Prepared]) -> Step:
    first, outline = run[0].source, _built(run, Graph(live=True, outline=True))
    nodes = outline.source.graph
    if not (opened := _opened(repr((nodes.body, nodes.constants)))):
        builder = _built(run, Graph(live=True), Tiling.of(first.shape, outline.reaches, TILE))
        model = builder.model(interleaved(builder.source.samples))
        opened.append(TiledGraph(model.SerializeToString(), cuda=True))
    graph, kind = opened[0], input_type(first.domain, first.metadata)

    def resample(mosaic: Samples, region: Rect, wanted: Rect) -> Samples:
        return graph.develop(np.asarray(mosaic, kind), nodes.defaults, wanted)

    # As a resampling of the whole input, it is told which part is wanted, and skips other tiles.
    return Step(run[-1].step.metadata, resample=resample)


def _started(first: Source, graph: Graph, tiling: Tiling | None = None) -> GraphBuilder:
    tiling = tiling or Tiling(first.shape, first.shape)
    return GraphBuilder(graph, first.domain, first.metadata, tiling)


def _add(builder: GraphBuilder, each: Prepared) -> None:
    builder.source = replace(builder.source, metadata=each.source.metadata)
    builder.add_stage(each.name, each.stage, each.step)


def _built(run: Sequence[Prepared], graph: Graph, tiling: Tiling | None = None) -> GraphBuilder:
    builder = _started(run[0].source, graph, tiling)
    for each in run:
        _add(builder, each)
    return builder


@lru_cache(maxsize=2)  # for a viewfinder and its stills: each holds a tile's maps on the device
def _opened(outline: str) -> list[TiledGraph]:
    """Holds the one session of all frames with these nodes, once the first has opened it."""
    return []
