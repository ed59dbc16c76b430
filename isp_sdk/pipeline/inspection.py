"""Settles what a capture is, and whether the stages can take it, before any pixel is computed."""

from collections.abc import Mapping
from dataclasses import replace

from isp_sdk.core.buffers.packing import is_grey
from isp_sdk.core.errors import ConfigError, InputError, about
from isp_sdk.core.frame import BufferFrame, Domain, Frame
from isp_sdk.core.layers import Layer
from isp_sdk.core.threads import single_threaded_blas
from isp_sdk.pipeline.frame_checks import checked_frame
from isp_sdk.pipeline.guard import blaming
from isp_sdk.pipeline.stage import Stage
from isp_sdk.sensor.precedence import with_layer
from isp_sdk.sensor.recognise import Findings
from isp_sdk.sensor.recognise.light import with_shading_for_light


def accepted_domains(stages: Mapping[str, Stage]) -> dict[Domain, Domain]:
    """What each input that gets through becomes. A chain that nothing gets through is an error."""
    reached = {domain: domain for domain in Domain}
    for name, stage in stages.items():
        given = " or ".join(dict.fromkeys(domain.value for domain in reached.values()))
        reached = {
            start: stage.domains[now] for start, now in reached.items() if now in stage.domains
        }
        if not reached:
            takes = " or ".join(domain.value for domain in stage.domains)
            raise ConfigError(
                f"'{name}' takes {takes}, but is given {given}. Check the stages' order."
            )
    return reached


def inspected(stages: Mapping[str, Stage], frame: Frame) -> Frame:
    """With all that the stages settle about the capture before any pixel is computed."""
    return inspected_in_stream(stages, frame, Findings())[0]


@single_threaded_blas
def inspected_in_stream(
    stages: Mapping[str, Stage], frame: Frame, findings: Findings
) -> tuple[Frame, Findings]:
    """As `inspected`, given what the frames before have shown. Also what is known after it."""
    frame = checked_frame(frame)
    if findings.views and isinstance(frame, BufferFrame):  # a lit frame has borne out its white
        frame = replace(frame, white_assumed=False)
    fitting = stages_for(frame, stages)
    if skipped := [name for name in stages if name not in fitting]:
        kind = "monochrome" if is_grey(frame.samples) else "RGB already"
        note = f"it is {kind}, so the stages for mosaics are skipped: {', '.join(skipped)}."
        frame = replace(frame, metadata=frame.metadata.noting(note))
    with about(frame.metadata.source):
        _check_input(fitting, frame)
        if fitting:  # without a stage, a capture is passed on as it is
            frame = as_stated(fitting, frame)
            metadata, findings = findings.after(frame)
            frame = replace(frame, metadata=metadata)
        for name, stage in fitting.items():
            with blaming(name, stage):
                frame = replace(frame, metadata=stage.inspect(frame))
    return frame, findings


def as_stated(stages: Mapping[str, Stage], frame: Frame) -> Frame:
    """With what the stages' parameters say of the capture, below the caller's own word."""
    layer = Layer()
    for stage in stages.values():
        layer = layer.over(stage.capture_layer())
        if "gains" in stage.controls and isinstance(gains := dict(stage).get("gains"), tuple):
            layer = layer.over(Layer(gains=gains))
    metadata = frame.metadata
    if layer.over(metadata.layers.pipeline) != metadata.layers.pipeline:
        metadata = with_layer(metadata, "pipeline", layer)
    return replace(frame, metadata=with_shading_for_light(replace(frame, metadata=metadata)))


def stages_for(frame: Frame, stages: Mapping[str, Stage]) -> Mapping[str, Stage]:
    """A monochrome capture skips the stages for mosaics, and so does RGB where a stage allows."""
    if frame.domain is not Domain.RAW_RGB:
        return stages
    if not (is_grey(frame.samples) or any(stage.passes_rgb() for stage in stages.values())):
        return stages
    fitting = {
        name: stage
        for name, stage in stages.items()
        if not all(domain.is_mosaic for domain in stage.domains)
    }
    return fitting or stages


def _check_input(stages: Mapping[str, Stage], frame: Frame) -> None:
    accepted = accepted_domains(stages)
    if frame.domain not in accepted:
        remedy = "Run the stages that come before these first"
        if {Domain.RAW_RGB, Domain.RAW_MOSAIC} & set(accepted):
            fitting = {
                Domain.RAW_RGB: "linear.yaml",
                Domain.RAW_MOSAIC: "a pipeline that demosaics",
            }
            remedy = f"Use {fitting.get(frame.domain, 'the capture itself')}"
        raise InputError(
            f"it holds {frame.domain.value}, and this pipeline takes "
            f"{' or '.join(domain.value for domain in accepted)}. "
            f"{remedy}."
        )
