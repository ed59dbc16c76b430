"""A kit's frames of events: a byte for each site, which tells how it changed since the last."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.errors import InputError, about, damaged
from isp_sdk.core.event_stream import Events, EventStream, Ticks
from isp_sdk.io.kit.recording import EventRecording

_DARKER, _BRIGHTER = 1, 2


def stream_of(recording: EventRecording, exposure: tuple[int, int], readout: int) -> EventStream:
    """For one frame. No file is opened until its events are asked for."""
    stream = EventStream(list, [exposure], recording.size, readout, filtered=recording.is_filtered)
    around = partial(_around, recording, stream)
    span = exposure[0] + min(readout, 0), exposure[1] + max(readout, 0)
    return replace(stream, read=partial(_read_around, recording, stream, span), around=around)


def _read_around(
    recording: EventRecording, stream: EventStream, span: tuple[int, int]
) -> EventStream:
    return _around(recording, stream, span, None)


def _around(
    recording: EventRecording, stream: EventStream, span: tuple[int, int], ticks: Ticks | None
) -> EventStream:
    numbers, ends = _ends_of_ticks(recording, ticks)
    tick = int(np.median(np.diff(ends))) if len(ends) > 1 else 0
    starts = np.append(ends[0] - tick, ends[:-1])
    if starts[0] > span[0] + tick or ends[-1] < span[1] - tick:
        if not set(recording.names) <= set(numbers.tolist()):
            with about(recording.index):
                raise damaged("it lacks the lines of files that the exposure may need")
        note = (
            f"its events run from {starts[0]:,} to {ends[-1]:,} µs, and miss a part of its "
            f"exposure, from {span[0]:,} to {span[1]:,} µs."
        )
        return replace(stream, notes=(note,))
    needed = (ends > span[0]) & (starts < span[1])
    files = list(map(recording.file, numbers[needed].tolist()))
    times = (starts[needed] + ends[needed]) // 2
    return replace(
        stream,
        read=partial(_events_in, files, times, recording.size),
        notes=recording.faults_among(
            numbers[~needed].tolist(), int(numbers[needed.argmax()]), math.prod(recording.size)
        ),
        tick_us=tick,
    )


def _ends_of_ticks(
    recording: EventRecording, ticks: Ticks | None
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Every file's number, from the index's first to its last, and its time."""
    rows = recording.rows("timestamp")
    listed, times = np.array([(number, *rows[number]) for number in sorted(rows)], object).T
    with about(recording.index):
        if listed[-1] - listed[0] > 2 * len(rows) + 1000 or max(map(abs, times)) >= 2**53:
            raise damaged("its numbers leap")
        numbers = np.arange(listed[0], listed[-1] + 1)
        if ticks:
            return numbers, ticks[0] + np.rint((numbers - numbers[0]) * ticks[1]).astype(np.int64)
        if (np.diff(times) <= 0).any():
            raise InputError(
                "its timestamps don't rise. Give the first one and the time from each to the next, "
                "in microseconds, with --set deblur.ticks=FIRST,STEP."
            )
    return numbers, np.interp(numbers, listed.astype(int), times.astype(float)).astype(np.int64)


def _events_in(
    files: list[Path], times: NDArray[np.int64], size: tuple[int, int]
) -> Iterator[Events]:
    width, height = size
    for file, time in zip(files, times, strict=True):
        with about(file):
            if not file.exists():
                raise InputError("it is missing, and the exposure needs it. Copy it again.")
            if (length := file.stat().st_size) != width * height:
                raise damaged(f"it has {length:,} bytes for {width}x{height} sites")
            if (sites := np.fromfile(file, np.uint8)).max() > _BRIGHTER:
                raise damaged(f"it holds the value {sites.max()}, and a site's is 0, 1 or 2")
        places = np.flatnonzero(sites > 0)
        signs = sites.view(np.int8).take(places) * np.int8(2) - np.int8(_DARKER + _BRIGHTER)
        fired = places.astype(np.uint32)
        y = fired // np.uint32(width)
        x = fired - y * np.uint32(width)
        yield Events(np.full(len(fired), time), x.astype(np.uint16), y.astype(np.uint16), signs)
