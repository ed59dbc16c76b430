"""Runs as much of a pipeline as belongs in a DNG."""

from dataclasses import replace

from isp_sdk.api.pipeline import Picture, Pipeline
from isp_sdk.core.frame import Domain, Frame
from isp_sdk.pipeline.stage import Stage
from isp_sdk.pipeline.tiles import Progress
from isp_sdk.stages.demosaic import Demosaic
from isp_sdk.stages.highlights import Highlights
from isp_sdk.stages.white_balance import WhiteBalance

_FINISHED = {Domain.LINEAR_RGB, Domain.DISPLAY}


def develop_for_dng(
    pipeline: Pipeline, frame: Frame, threads: int | None, progress: Progress | None
) -> Picture:
    """Leaves colour, tone, the clipping of highlights and a lens warp to the DNG's reader."""
    # A pending opcode is stated for the whole frame, so the crop has to stay pending too.
    pending = not all(opcode.correction for opcode in frame.metadata.opcodes)
    crop = frame.metadata.crop if pending else None
    whole = replace(frame, metadata=replace(frame.metadata, crop=None)) if crop else frame
    camera_stages = Pipeline(_camera_stages(pipeline.stages), device=pipeline.device)
    picture = camera_stages.run(whole, threads=threads, progress=progress)

    shape = picture.bounds.shape
    metadata = replace(
        picture.metadata,
        crop=crop.reduced(frame.bounds.bottom // shape[0]) if crop else picture.metadata.crop,
        linear_limit=frame.metadata.linear_limit,
        # A warp is in fractions of the frame, so it outlasts binning.
        opcodes=tuple(
            replace(opcode, frame_shape=shape) if opcode.warp else opcode
            for opcode in picture.metadata.opcodes
        ),
    )
    return Picture(picture.samples, picture.domain, metadata)


def _camera_stages(stages: dict[str, Stage]) -> dict[str, Stage]:
    """A blown sample must end at the white level, or it is neutral for one white balance alone.

    So nothing clips or lowers it. `highlights` only raises such samples, which the writer clips
    again; without it, demosaicing would draw a magenta line around every blown area.
    """
    kinds = set(map(type, stages.values()))
    needs_highlights = Demosaic in kinds and Highlights not in kinds
    kept: dict[str, Stage] = {}
    for name, stage in stages.items():
        if isinstance(stage, WhiteBalance) and stage.clip:
            kept[name] = stage.model_copy(update={"clip": False})
            if needs_highlights:
                kept[f"{name}_highlights"] = Highlights(headroom=0)
        elif isinstance(stage, Highlights):
            kept[name] = stage.model_copy(update={"headroom": 0})
        elif not set(stage.domains.values()) <= _FINISHED:
            kept[name] = stage
    return kept
