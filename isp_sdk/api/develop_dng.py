"""Runs as much of a pipeline as belongs in a DNG."""

from dataclasses import replace

from isp_sdk.api.pipeline import Picture, Pipeline
from isp_sdk.core.frame import Frame
from isp_sdk.pipeline.inspection import inspected
from isp_sdk.pipeline.runner import run_stages
from isp_sdk.pipeline.stage import Stage
from isp_sdk.pipeline.tiles import Progress, TilePool
from isp_sdk.stages.demosaic import Demosaic
from isp_sdk.stages.highlights import Highlights
from isp_sdk.stages.white_balance import WhiteBalance


def develop_for_dng(
    pipeline: Pipeline, frame: Frame, threads: int | None, progress: Progress | None
) -> Picture:
    """Leaves colour, tone, the clipping of highlights and a lens warp to the DNG's reader."""
    stages, pool = _camera_stages(pipeline.stages), TilePool.of(threads, device=pipeline.device)
    # A pending opcode is stated for the whole frame, so the crop has to stay pending too.
    cut = all(opcode.correction for opcode in frame.metadata.opcodes)
    result = run_stages(stages, inspected(stages, frame), pool, progress, cut=cut)
    metadata = replace(
        result.metadata,
        linear_limit=frame.metadata.linear_limit,
        # A warp is in fractions of the frame, so it outlasts binning.
        opcodes=tuple(
            replace(opcode, frame_shape=result.bounds.shape) if opcode.warp else opcode
            for opcode in result.metadata.opcodes
        ),
    )
    return Picture(result.samples, result.domain, metadata)


def _camera_stages(stages: dict[str, Stage]) -> dict[str, Stage]:
    """Each stage says what a DNG gets of it.

    Where that takes away the clipping before a demosaicer, `highlights` stands in for it, or
    there would be a magenta line around every blown area. The writer clips what it raises.
    """
    kinds = set(map(type, stages.values()))
    needs_highlights = Demosaic in kinds and Highlights not in kinds
    kept: dict[str, Stage] = {}
    for name, stage in stages.items():
        if (own := stage.for_dng()) is not None:
            kept[name] = own
        if needs_highlights and isinstance(stage, WhiteBalance) and stage.clip:
            kept[f"{name}_highlights"] = Highlights(headroom=0)
    return kept
