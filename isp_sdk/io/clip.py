"""The raw frames of a recording, one at a time: from a file of many, or a folder of files."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from isp_sdk.core.buffers.layout import Layout
from isp_sdk.core.buffers.layout_checks import check_rows
from isp_sdk.core.buffers.packing import view_rows
from isp_sdk.core.buffers.wrapping import check_other_layouts
from isp_sdk.core.errors import InputError, about
from isp_sdk.core.frame import Frame
from isp_sdk.io.reading import raw_suffixes, read
from isp_sdk.sensor.sensor import profile_of

_log = logging.getLogger(__name__)

_GREY_PICTURES = (".pgm", ".png", ".pnm", ".tif", ".tiff")
_ANY_TILE = (4, 4)  # Bayer and quad patterns both repeat over it


def clip_files(sources: Sequence[Path]) -> list[Path]:
    """Files as they are given, and each folder's captures in the order of their numbers."""
    return [path for s in sources for path in (_captures_in(s) if s.is_dir() else [s])]


def clip_frames(
    files: Sequence[Path], read_options: Mapping[str, Any], *, quiet: bool = False
) -> Iterator[tuple[Frame, float]]:
    """Each frame, with the share of the clip that is done after it.

    A layout's `frame` is the first to be used. Unless `quiet`, a cut-off last one gets a note.
    """
    layout = read_options.get("layout") or Layout()
    to_skip, options = layout.frame or 0, {**read_options, "layout": replace(layout, frame=None)}
    seen, notes = 0, []
    for place, path in enumerate(files):
        try:
            recording = _Recording(path, options)
        except InputError as error:
            if seen <= to_skip or place < len(files) - 1 or not path.is_file():
                raise
            notes.append(f"the last frame is left out. {error}")
            break
        for index in range(max(to_skip - seen, 0), recording.count):
            yield recording.frame(index), (place + (index + 1) / recording.count) / len(files)
        seen += recording.count
        if recording.spare_bytes:
            notes.append(
                f"{path}: its last frame is cut off after {recording.spare_bytes:,} bytes, and "
                "is left out. If the picture rolls, check --size, --stride and --offset."
            )
    if seen <= to_skip:
        raise InputError(
            f"{files[0]}: the clip has no frame {to_skip}. Give a --frame from 0 to {seen - 1}."
        )
    for note in () if quiet else notes:
        _log.info("%s", note)


class _Recording:
    """One file. `read` refuses a dump that ends inside a frame, as a stopped recording does."""

    def __init__(self, path: Path, options: Mapping[str, Any]) -> None:
        self._path, self._options, self.spare_bytes = path, options, 0
        sensor, layout = options.get("sensor"), options["layout"]
        self._layout: Layout = profile_of(sensor).layout_under(layout) if sensor else layout
        try:
            self._first = read(path, **options)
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
        layout = replace(self._options["layout"], frame=index)
        return read(self._path, **{**self._options, "layout": layout})

    @property
    def _frame_bytes(self) -> int:
        layout = self._layout
        return layout.size[1] * (layout.stride or layout.row_bytes) if layout.size else 0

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
        """Through a file of that one frame, so that it gets every option and check of `read`."""
        start = (self._layout.offset or 0) + index * self._frame_bytes
        with TemporaryDirectory() as folder:
            alone = Path(folder, self._path.name)
            with about(self._path):
                np.fromfile(self._path, np.uint8, self._frame_bytes, offset=start).tofile(alone)
            try:
                frame = read(alone, **{**self._options, "layout": replace(self._layout, offset=0)})
            except InputError as error:
                raise InputError(str(error).replace(str(alone), str(self._path))) from error
        return replace(frame, metadata=replace(frame.metadata, source=str(self._path)))


def _captures_in(folder: Path) -> list[Path]:
    """Those of the commonest format, so that a stray file or a raw-and-DNG pair adds no frame."""
    with about(folder):
        files = [p for p in folder.iterdir() if not p.name.startswith(".") and not p.is_dir()]
    files.sort(key=_natural_order)
    suffixes, raw = [path.suffix.lower() for path in files], raw_suffixes()
    counts = Counter(s for s in suffixes if s in raw) or Counter(
        s for s in suffixes if s in _GREY_PICTURES
    )
    if not counts:
        raise InputError(f"{folder}: it holds no raw frames. Name their folder, or the files.")
    ((suffix, count),) = counts.most_common(1)
    if others := counts.total() - count:
        _log.info("%s: its %s files are used, and %d in other formats not.", folder, suffix, others)
    return [path for path in files if path.suffix.lower() == suffix]


def _natural_order(path: Path) -> list[str | int]:
    """Puts frame9 before frame10."""
    parts = re.split(r"([0-9]+)", path.stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
