"""Runs as much of a pipeline as belongs in a DNG."""

from dataclasses import replace

from isp_sdk.frame import Domain, Frame
from isp_sdk.pipeline.tiles import Progress
from isp_sdk.sdk import Picture, Pipeline
from isp_sdk.stages.highlights import Highlights
from isp_sdk.stages.white_balance import WhiteBalance

_FINISHED = {Domain.LINEAR_RGB, Domain.DISPLAY}


def develop_for_dng(
    pipeline: Pipeline, frame: Frame, threads: int | None, progress: Progress | None
) -> Picture:
    """Leaves colour, tone, highlights and a pending lens warp to the DNG's reader."""
    pipeline, crop = _camera_stages(pipeline), frame.metadata.crop
    if all(opcode.correction for opcode in frame.metadata.opcodes):
        return pipeline.run(frame, threads=threads, progress=progress)

    # A pending opcode is stated for the whole frame, so the crop has to stay pending too.
    whole = replace(frame, metadata=replace(frame.metadata, crop=None))
    picture = pipeline.run(whole, threads=threads, progress=progress)
    shape = picture.bounds.shape
    metadata = replace(
        picture.metadata,
        crop=crop and crop.reduced(frame.bounds.bottom // shape[0]),
        # A warp is in fractions of the frame, so it outlasts binning.
        opcodes=tuple(
            replace(opcode, frame_shape=shape) if opcode.warp else opcode
            for opcode in picture.metadata.opcodes
        ),
    )
    return Picture(picture.samples, picture.domain, metadata)


def _camera_stages(pipeline: Pipeline) -> Pipeline:
    """A blown sample must stay at the white level, or it is neutral for one white balance alone."""
    stages = {
        name: stage.model_copy(update={"clip": False}) if isinstance(stage, WhiteBalance) else stage
        for name, stage in pipeline.stages.items()
        if not (isinstance(stage, Highlights) or set(stage.domains.values()) <= _FINISHED)
    }
    return Pipeline(stages, device=pipeline.device)
