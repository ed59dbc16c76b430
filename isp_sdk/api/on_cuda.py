"""Joins a run's steps around the network into one graph, so a frame crosses the bus once each way.

The stages that study the frame have done so on the CPU by then, so the picture is the same.
"""

from collections.abc import Sequence
from importlib.util import find_spec
from itertools import takewhile
from typing import Any

import numpy as np

from isp_sdk import stages
from isp_sdk.core.frame import Samples
from isp_sdk.core.geometry import Rect
from isp_sdk.pipeline.chain import Chain
from isp_sdk.pipeline.graph_step import SMALLEST_SIDE
from isp_sdk.pipeline.guard import guarded
from isp_sdk.pipeline.runner import Prepared
from isp_sdk.pipeline.stage import Stage
from isp_sdk.pipeline.step import Step

_IDENTITY = tuple(np.eye(3).ravel().tolist())


def fuse_on_cuda(chain: Chain, prepared: Sequence[Prepared]) -> None:
    """Leaves the chain as it is unless its demosaicer is on CUDA, and has a graph."""
    working = [each for each in prepared if each.step.apply or each.step.resample]
    network = next((each for each in working if _is_on_cuda(each)), None)
    if not (network and _graph_stage(network) and find_spec("onnx")):
        return
    # Steps are told apart by identity: those that were computed early have left the chain.
    by_step = {id(each.step): each for each in working}
    pending = [by_step.get(id(step)) for step in chain.steps]
    start = next((place for place, each in enumerate(pending) if each is network), None)
    earlier = list(takewhile(lambda each: each is not network, working))
    inpainting = [each for each in earlier[-1:] if _is_inpainting(each)]
    if start is None or (network.step.refills_holes and not inpainting):
        return
    onward = list(filter(None, takewhile(lambda e: e and _graph_stage(e), pending[start:])))
    stop = start + len(onward)
    if inpainting and start and pending[start - 1] is inpainting[0]:
        start -= 1
    step = _fused_step(inpainting + onward, network)
    chain.replace_steps(
        start, stop, guarded(network.name, network.stage, step, network.source, network.seconds)
    )


def _is_on_cuda(each: Prepared) -> bool:
    return "CUDA" in str(each.step.applied.get("engine")) and type(each.stage) is stages.Demosaic


def _is_inpainting(each: Prepared) -> bool:
    return type(each.stage) is stages.EventInpaint and _graph_stage(each) is not None


def _graph_stage(each: Prepared) -> Stage | None:
    """The stage without the values that the graph takes as inputs; None if it has no graph."""
    stage, metadata, applied = each.stage, each.source.metadata, each.step.applied
    if type(stage) is stages.EventInpaint and stage.model in ("inpainter", "linear"):
        return stage.model_copy(update={"sites": "auto"})
    if type(stage) is stages.Demosaic and applied["model"] in ("bmtnet", "bmtnet-fast"):
        settled = stage.model_copy(update={"model": applied["model"], "noise": "auto"})
        return settled if min(each.source.shape) >= SMALLEST_SIDE else None
    if type(stage) is stages.Glints:
        return stage
    if type(stage) is stages.ColorCorrection:
        is_linear = "hue_sat_map" not in applied and metadata.linear_limit == 1
        return (
            stage.model_copy(update={"matrix": _IDENTITY, "space": "srgb"}) if is_linear else None
        )
    if type(stage) is stages.Tone and "lift" not in applied:
        curve = "none" if metadata.output_referred else stage.curve
        return stage.model_copy(update={"curve": curve, "exposure": 0.0, "local": 0.0})
    return None


def _fused_step(run: Sequence[Prepared], network: Prepared) -> Step:
    from isp_sdk.api.graphs.fused import GraphKey, fused_graph

    state, found = network.source.metadata, network.step.applied
    assert state.cfa
    controls: dict[str, Any] = {
        "gains": state.gains,
        "noise": (found.get("shot", 0), found.get("read", 0)),
    }
    for each in run:
        if isinstance(each.stage, stages.ColorCorrection):
            controls["matrix"] = each.step.applied["matrix"]
        elif isinstance(each.stage, stages.Tone):
            controls["exposure"] = each.stage.exposure
    key = GraphKey(
        tuple(filter(None, map(_graph_stage, run))),
        network.source.shape,
        state.cfa,
        state.rendered,
        state.scale,
        bool(state.shading),
        run[-1].source.metadata.baseline_exposure,
    )
    graph = fused_graph(key)

    def resample(mosaic: Samples, region: Rect, wanted: Rect) -> Samples:
        return graph.develop(mosaic, wanted, state, controls)

    # As a resampling of the whole input, it is told which part is wanted, and skips other tiles.
    return Step(run[-1].step.metadata, resample=resample)
