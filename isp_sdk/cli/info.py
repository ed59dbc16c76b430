"""`isp info`"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from isp_sdk.cli.console import show_facts
from isp_sdk.cli.options import PATH, capture_options
from isp_sdk.cli.outputs import guard_outputs, name_outputs, overwrite_option
from isp_sdk.core.errors import ConfigError, InputError

if TYPE_CHECKING:
    from isp_sdk.core.frame import Frame

_FAMILIES = {"bayer": "Bayer", "quad": "Quad Bayer", "other": "other"}
_ORIGINS = {
    "caller": "as given",
    "profile": "from the profile",
    "file": "from the file",
    "samples": "from the samples",
}


@click.command()
@click.argument("file", type=PATH)
@click.option(
    "--draw-events",
    type=PATH,
    metavar="PICTURE",
    help="Write the frame with its events on it: red is brighter, blue darker.",
)
@click.option(
    "--exposure-index",
    type=click.IntRange(0),
    metavar="N",
    help="For --draw-events: which of the stream's exposures this frame is, from 0.",
)
@overwrite_option
@capture_options
def info(
    file: Path,
    draw_events: Path | None,
    exposure_index: int | None,
    overwrite: bool,
    read_options: dict[str, Any],
) -> None:
    """Say what a raw file or an event stream holds, and which pipeline fits it."""
    from isp_sdk.io.events.reading import is_event_stream, stream_beside
    from isp_sdk.io.reading import read

    if is_event_stream(file, or_damaged=True):
        if draw_events:
            raise ConfigError(f"Name the capture to draw on, and give --event-stream {file}.")
        show_facts([("file", file), *_stream_facts(file)])
        return
    stream = read_options.get("event_stream") or (stream_beside(file) if draw_events else None)
    frame = read(file, **{**read_options, "event_stream": stream})
    show_facts(_facts(frame))
    if stream:
        show_facts([("event stream", stream), *_stream_facts(stream)])
    elif stream := frame.metadata.side_inputs.get("event_stream"):
        show_facts([("event stream", "the recording's, in this exposure"), *_stream_facts(stream)])
    if draw_events:
        from isp_sdk.io.marks import Content
        from isp_sdk.io.writing import write
        from isp_sdk.tools.event_summary import drawn_events

        if not stream:
            raise InputError(f"{file}: it has no events to draw. Give them with --event-stream.")
        (target,) = name_outputs([file], str(draw_events))
        guard_outputs([target], Content.PICTURE, overwrite, [stream])
        write(drawn_events(frame, exposure_index), target)


def _stream_facts(source: object) -> list[tuple[str, str]]:
    from isp_sdk.io.events.reading import opened
    from isp_sdk.tools.event_summary import stream_facts

    with opened(source) as stream:
        return list(stream_facts(stream))


def _shot(seconds: float | None, gain: float | None) -> str:
    """Such as `1/250 s at gain 4`."""
    time = seconds and (f"1/{1 / seconds:.5g} s" if seconds < 0.3 else f"{seconds:.4g} s")
    return " at ".join(part for part in (time, gain and f"gain {gain:.4g}") if part)


def _facts(frame: Frame) -> Iterator[tuple[str, object]]:
    from isp_sdk.api.develop import fitting_pipeline
    from isp_sdk.core.buffers.packing import is_grey
    from isp_sdk.core.cfa import format_sites
    from isp_sdk.sensor.recognise import recognise

    metadata = recognise(frame)
    yield "file", metadata.source
    yield "camera", metadata.camera or "unknown"
    if metadata.sensor:
        yield "sensor", metadata.sensor
    if shot := _shot(metadata.exposure_time, metadata.analogue_gain):
        yield "shot", shot
    yield "size", "{1}x{0}".format(*frame.bounds.shape)
    if metadata.crop:
        yield (
            "crop",
            "{3}x{2} at row {0}, column {1}".format(*metadata.crop[:2], *metadata.crop.shape),
        )
    yield "orientation", metadata.orientation
    if cfa := metadata.cfa:
        colors, events = metadata.layers.origin("cfa") or "file", metadata.layers.origin("events")
        yield "pattern", f"{cfa} ({_FAMILIES[cfa.family]}, {_ORIGINS[colors]})"
        origin = f" ({_ORIGINS[events]})" if events else ""
        yield "event sites", format_sites(cfa.event_sites()) + origin
        if stated_by := metadata.layers.origin("quad_exposures"):
            yield "exposures", f"{metadata.quad_exposures} ({_ORIGINS[stated_by]})"
    else:
        yield "pattern", "none: monochrome" if is_grey(frame.samples) else "none: already RGB"
    encoding = "gamma-encoded" if metadata.gamma_encoded else "linear"
    yield (
        "samples",
        f"{frame.samples.dtype}, {frame.samples.min():g} to {frame.samples.max():g}, {encoding}",
    )
    if levels := metadata.levels:
        darkest, lightest = levels.black.min(), levels.black.max()
        deltas = levels.row_deltas is not None or levels.column_deltas is not None
        black = (
            f"{darkest:g}"
            + f" to {lightest:g}" * int(lightest > darkest)
            + ", with deltas" * deltas
            + ", with a fixed pattern" * bool(levels.fixed_pattern)
        )
        yield "black", black
        yield "white", f"{levels.white.min():.8g}" + ", after a table" * (levels.table is not None)
        if levels.companding:
            yield "companding", levels.companding
    neutral = metadata.neutral
    yield (
        "gains",
        ", ".join(f"{neutral[1] / value:.3f}" for value in neutral) if neutral else "none",
    )
    yield "matrices", len(metadata.calibrations) or "none"
    yield "exposure", f"{metadata.baseline_exposure:+g} stops"
    if metadata.noise:
        yield "noise", "shot {:.3g}, read {:.3g}".format(*metadata.noise)
    if counts := Counter(opcode.name for opcode in metadata.opcodes):
        yield "opcodes", ", ".join(name + f" ×{n}" * (n > 1) for name, n in counts.items())
    if metadata.defects is not None:
        yield "bad pixels", metadata.defects.sum()
    yield "pipeline", fitting_pipeline(metadata)
    for note in metadata.notes:
        yield "note", note
