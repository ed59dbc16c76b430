"""The raw frames of a recording, one at a time: from a file of many, or a folder of files."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from isp_sdk.core.buffers.layout import Layout
from isp_sdk.core.buffers.layout_checks import check_rows
from isp_sdk.core.buffers.layout_search import check_other_layouts
from isp_sdk.core.buffers.packing import view_rows
from isp_sdk.core.errors import InputError, about
from isp_sdk.core.frame import Frame
from isp_sdk.io.clip_frame import (
    ClipFrame,
    cut_off,
    frame_bytes,
    no_such_frame,
    read_alone,
    whole_layout,
)
from isp_sdk.io.kit.recording import recording_at
from isp_sdk.io.reading import raw_suffixes, read
from isp_sdk.io.sequence import Gaps, in_order
from isp_sdk.io.shots import Shots

_log = logging.getLogger(__name__)

_GREY_PICTURES = (".pgm", ".png", ".pnm", ".tif", ".tiff")
_ANY_TILE = (4, 4)  # Bayer and quad patterns both repeat over it


def clip_files(sources: Sequence[Path]) -> list[Path]:
    """Files as they are given, and each folder's captures in the order of their numbers."""
    return [path for s in sources for path in (_captures_in(s) if s.is_dir() else [s])]


class StoredClip:
    """A layout's `frame` is the first to be used."""

    def __init__(
        self, files: Sequence[Path], read_options: Mapping[str, Any], shots: Shots
    ) -> None:
        layout = read_options.get("layout") or Layout()
        self._files, self._to_skip, self._shots = files, layout.frame or 0, shots
        self._options = {**read_options, "layout": replace(layout, frame=None)}

    def opening(self) -> Iterator[Frame]:
        """A look ahead, which gives no notes and uses no frame up."""
        return (each.frame for each in self._frames(None, []))

    def frames(self) -> Iterator[ClipFrame]:
        gaps, notes = Gaps(self._files), list[str]()
        yield from self._frames(gaps, notes)
        for note in (*gaps.notes(), *notes):
            _log.info("%s", note)

    def _frames(self, gaps: Gaps | None, notes: list[str]) -> Iterator[ClipFrame]:
        files, to_skip, seen = self._files, self._to_skip, 0
        for place, path in enumerate(files):
            try:
                recording = _Recording(path, self._options, self._shots, seen)
            except InputError as error:
                if seen <= to_skip or place < len(files) - 1 or not path.is_file():
                    raise
                notes.append(f"the last frame is left out. {error}")
                break
            count = recording.count
            missing = gaps.before(place) if gaps and count == 1 and seen > to_skip else 0
            for index in range(max(to_skip - seen, 0), count):
                done = (place + (index + 1) / count) / len(files)
                yield ClipFrame(recording.frame(index), done, missing)
            seen += count
            if recording.spare_bytes:
                notes.append(cut_off(path, recording.spare_bytes))
        if seen <= to_skip:
            raise no_such_frame(files[0], to_skip, seen)
        notes += self._shots.notes(seen)


class _Recording:
    """One file. `read` refuses a dump that ends inside a frame, as a stopped recording does."""

    def __init__(self, path: Path, options: Mapping[str, Any], shots: Shots, start: int) -> None:
        """`start` is its first frame's number in the clip."""
        self._path, self.spare_bytes = path, 0
        self._options, self._shots, self._start = options, shots, start
        self._layout = whole_layout(options)
        self._frame_bytes = frame_bytes(self._layout)
        try:
            self._first = read(path, **self._options_of(0))
            self.count = self._first.metadata.frames_in_file
        except InputError as refusal:
            try:
                self.count, self.spare_bytes = self._whole_frames()
                self._first = self._read_alone(0)
            except (InputError, OSError):
                raise refusal from None

    def frame(self, index: int) -> Frame:
        if self.count == 1:
            return self._first
        if self.spare_bytes:
            return self._read_alone(index)
        options = self._options_of(index)
        return read(self._path, **{**options, "layout": replace(options["layout"], frame=index)})

    def _options_of(self, index: int) -> Mapping[str, Any]:
        return self._shots.completing(self._options, self._start + index)

    def _whole_frames(self) -> tuple[int, int]:
        """Their number and the bytes left over, unless a wrong layout is what leaves them."""
        available = self._path.stat().st_size - (self._layout.offset or 0)
        if not (self._layout.format and 0 < self._frame_bytes < available):
            raise InputError("it holds no whole frame.")
        data = np.memmap(self._path, np.uint8, "r")
        check_other_layouts(data, self._layout, _ANY_TILE)
        if check_rows(view_rows(data, self._layout), _ANY_TILE):
            raise InputError("its rows don't line up.")
        return divmod(available, self._frame_bytes)

    def _read_alone(self, index: int) -> Frame:
        with about(self._path), self._path.open("rb") as stream:
            stream.seek((self._layout.offset or 0) + index * self._frame_bytes)
            contents = stream.read(self._frame_bytes)
        return read_alone(contents, str(self._path), self._layout, self._options_of(index))


def _captures_in(folder: Path) -> list[Path]:
    """Those of the commonest format, so that a stray file or a raw-and-DNG pair adds no frame."""
    with about(folder):
        if (kit := recording_at(folder)) and kit.names:
            return kit.files()
        files = [p for p in folder.iterdir() if not p.name.startswith(".") and not p.is_dir()]
    files.sort()
    suffixes, raw = [path.suffix.lower() for path in files], raw_suffixes()
    counts = Counter(s for s in suffixes if s in raw) or Counter(
        s for s in suffixes if s in _GREY_PICTURES
    )
    if not counts:
        raise InputError(f"{folder}: it holds no raw frames. Name their folder, or the files.")
    ((suffix, count),) = counts.most_common(1)
    if others := counts.total() - count:
        _log.info("%s: its %s files are used, and %d in other formats not.", folder, suffix, others)
    return in_order([path for path in files if path.suffix.lower() == suffix])
