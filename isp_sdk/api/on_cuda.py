"""Joins a run's steps around the network into one graph, so a frame crosses the bus once each way.

The stages that study the frame have done so on the CPU by then, so the picture is the same.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from importlib.util import find_spec
from itertools import takewhile

from isp_sdk.core.errors import ConfigError
from isp_sdk.core.frame import Domain, Samples
from isp_sdk.core.framing import Placement
from isp_sdk.core.geometry import Rect
from isp_sdk.graph.pictures import interleaved
from isp_sdk.graph.tensor import Graph
from isp_sdk.graph.tiling import TiledGraph, Tiling
from isp_sdk.pipeline.chain import Chain
from isp_sdk.pipeline.graph_builder import SMALLEST_SIDE, GraphBuilder
from isp_sdk.pipeline.guard import guarded
from isp_sdk.pipeline.runner import Prepared
from isp_sdk.pipeline.step import Step

TILE = 1536
"""The graph keeps whole feature maps, so this bounds the device's memory."""


def fuse_on_cuda(chain: Chain, prepared: Sequence[Prepared]) -> None:
    """Leaves the chain as it is unless its demosaicer is on CUDA, and has a graph."""
    working = [each for each in prepared if each.step.apply or each.step.resample]
    # Steps are told apart by identity: those that were computed early have left the chain.
    by_step = {id(each.step): each for each in working}
    pending = [by_step.get(id(step)) for step in chain.steps]
    start = next((place for place, each in enumerate(pending) if each and each.step.on_cuda), None)
    if start is None or not (network := pending[start]):
        return
    # Inpainting joins even where this frame can do without it, so that a stream keeps one graph.
    earlier = list(takewhile(lambda each: each is not network, working))
    inpainting = [each for each in earlier[-1:] if _fills_holes(each) and each.stage.graph_on_cuda]
    run, outline = _outlined([*inpainting, *filter(None, takewhile(bool, pending[start:]))])
    if not outline or outline.source.domain.is_mosaic:
        return
    stop = start + len(run) - len(inpainting)
    if inpainting and start and pending[start - 1] is inpainting[0]:
        start -= 1
    step = guarded(
        network.name, network.stage, _fused(run, outline), network.source, network.seconds
    )
    chain.replace_steps(start, stop, step)


def _fills_holes(each: Prepared) -> bool:
    return each.step.metadata.events_filled > each.source.metadata.events_filled


def _outlined(run: Sequence[Prepared]) -> tuple[Sequence[Prepared], GraphBuilder | None]:
    """As many of the first stages as have graphs for this frame, and the outline of those."""
    first, run = run[0].source, list(takewhile(lambda each: each.stage.graph_on_cuda, run))
    fits = first.domain is Domain.MOSAIC and first.metadata.placement == Placement()
    while run and fits and min(first.shape) >= SMALLEST_SIDE and find_spec("onnx"):
        try:
            return run, _built(
                run, Graph(live=True, outline=True), Tiling(first.shape, first.shape)
            )
        except ConfigError:
            run = run[:-1]
    return run, None


def _fused(run: Sequence[Prepared], outline: GraphBuilder) -> Step:
    if not (opened := _opened(repr((outline.source.graph.body, outline.source.graph.constants)))):
        tiling = Tiling.of(run[0].source.shape, outline.reaches, TILE)
        builder = _built(run, Graph(live=True), tiling)
        model = builder.model(interleaved(builder.source.samples))
        opened.append(TiledGraph(model.SerializeToString(), cuda=True))
    graph, values = opened[0], outline.source.graph.defaults

    def resample(mosaic: Samples, region: Rect, wanted: Rect) -> Samples:
        return graph.develop(mosaic, values, wanted)

    # As a resampling of the whole input, it is told which part is wanted, and skips other tiles.
    return Step(run[-1].step.metadata, resample=resample)


def _built(run: Sequence[Prepared], graph: Graph, tiling: Tiling) -> GraphBuilder:
    builder = GraphBuilder(graph, Domain.MOSAIC, run[0].source.metadata, tiling)
    for each in run:
        builder.source = replace(builder.source, metadata=each.source.metadata)
        builder.add_stage(each.name, each.stage, each.step)
    return builder


@lru_cache(maxsize=2)  # for a viewfinder and its stills: each holds a tile's maps on the device
def _opened(outline: str) -> list[TiledGraph]:
    """Holds the one session of all frames with these nodes, once the first has opened it."""
    return []
