"""One frame of a kit's recording, with its event sites, its exposure and its events."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.buffers.layout import Layout
from isp_sdk.core.cfa import CFA
from isp_sdk.core.errors import InputError, about, damaged
from isp_sdk.core.frame import Frame
from isp_sdk.core.layers import own_events
from isp_sdk.core.metadata import Metadata
from isp_sdk.io.dump import Stated, choose_frame, read_dump
from isp_sdk.io.kit.recording import FrameRecording, number_of
from isp_sdk.io.kit.ticks import stream_of

_USUAL_SITE = 1, 1  # row and column, in a quad or a tile
_STANDS_OUT = 1.3  # times as far from its quad as the pixel of any other place


def read_kit(recording: FrameRecording, stated: Stated, detect: bool) -> Frame:
    """`stated.path` is a folder, whose frames count in the index's order, or one frame's file."""
    rows = recording.rows("sof", "eof", "exposure_time")
    is_folder = stated.path.is_dir()
    numbers = sorted({*rows, *recording.names}) if is_folder else [number_of(stated.path)]
    place, notes = choose_frame(len(numbers), stated.layout)
    file = recording.file(number := numbers[place])
    if number not in rows:
        with about(recording.index):
            raise damaged(f"it has no line for {file.name}")
    top, bottom, length = rows[number]  # the ends of the top and the bottom row's exposures
    if not 0 < length <= max(abs(top), abs(bottom), length) < 2**53:
        with about(recording.index):
            raise damaged(f"it exposes {file.name} for {length} µs, until {top} µs")
    if is_folder:
        with about(file):
            frame = _samples(recording, replace(stated, path=file))
    else:
        frame = _samples(recording, stated)
    notes += recording.faults_among(numbers, number, file.stat().st_size) if is_folder else ()

    metadata = replace(frame.metadata, frames_in_file=len(numbers), exposure_time=length / 1e6)
    if events := recording.events:
        stream = stream_of(events, (top - length, top), bottom - top)
        metadata = replace(metadata, side_inputs={"event_stream": stream})
    cfa, pitch = metadata.cfa, recording.size[0] // max(events.size[0], 1) if events else 0
    if cfa and cfa.family == "quad" and not cfa.events:
        holes = _holes(frame.samples, pitch if pitch in (2, 4) else _usual_pitch(recording), detect)
        metadata = _with_sites(metadata, cfa.with_holes(holes))
    return replace(frame, metadata=replace(metadata, notes=(*notes, *metadata.notes)))


def _with_sites(metadata: Metadata, cfa: CFA) -> Metadata:
    layers = metadata.layers.adding("file", own_events(cfa).file)
    return replace(metadata, cfa=cfa, layers=layers)


def _usual_pitch(recording: FrameRecording) -> int:
    """Eiger has 8 bits and a site in each quad. GEN2 has 10, and one in each 4×4 tile."""
    return 2 if recording.bits == 8 else 4


def _samples(recording: FrameRecording, stated: Stated) -> Frame:
    given, plain = stated.layout, "u8" if recording.bits <= 8 else "u16"
    if not stated.path.exists():
        raise InputError("it is missing. Copy it again, or pick another with --frame.")
    layout = replace(
        given,
        size=given.size or recording.size,
        format=given.format or plain,
        bits=given.bits or (recording.bits if given.format in (None, "u16", "u16be") else None),
        pattern="quad-grbg" if recording.has_quads else "grbg",
        frame=None,
    )
    if not (given.size or given.format or given.stride or given.offset):
        _check_length(stated.path.stat().st_size, layout)
    return read_dump(replace(stated, layout=layout))


def _check_length(length: int, layout: Layout) -> None:
    assert layout.size and layout.bits
    width, height = layout.size
    if length == height * layout.row_bytes:
        return
    if 8 * length == width * height * layout.bits:
        raise InputError(
            "its samples are packed, and the name does not say in which order. "
            f"Give --format raw{layout.bits} or --format lsb{layout.bits}."
        )
    raise damaged(f"it has {length:,} bytes, and a frame {height * layout.row_bytes:,}")


def _holes(samples: NDArray[np.integer], pitch: int, detect: bool) -> NDArray[np.bool_]:
    """A tile of `pitch` pixels a side, true at the one that is least like the rest of its quad."""
    holes = np.zeros((pitch, pitch), np.bool_)
    rows, columns = (side // pitch for side in samples.shape)
    site = _USUAL_SITE
    if detect and rows and columns:
        tiles = samples[: rows * pitch, : columns * pitch].reshape(rows, pitch // 2, 2, -1, 2)
        quads = tiles[:: rows // 128 + 1].astype(np.float32)
        apart = np.abs(quads - np.median(quads, axis=(2, 4), keepdims=True))
        apart = apart.reshape(-1, pitch, columns, pitch).mean(axis=(0, 2))
        if apart.max() > _STANDS_OUT * np.sort(apart, axis=None)[-2]:
            site = divmod(int(apart.argmax()), pitch)
    holes[site] = True
    return holes
