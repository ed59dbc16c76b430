"""A kit's two recordings, of frames and of events: each a folder of numbered files, and an index.

KIT/APS/quadbayer_10bit_W_H_STAMP/aps_raw/W_H_BITS_INDEX_STAMP.raw
KIT/APS/quadbayer_10bit_W_H_STAMP_info.txt
KIT/EVS/normal_v2_W_H_STAMP/evs_raw/W_H_BITS_INDEX_STAMP.raw
KIT/EVS/normal_v2_W_H_STAMP_info.txt
"""

import csv
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from statistics import median_low

from isp_sdk.core.errors import InputError, about

_FRAMES = re.compile(r"(quad)?bayer_(?:bit(\d+)|(\d+)bit)_(\d+)_(\d+)_(\d+)", re.IGNORECASE)
_EVENTS = re.compile(r"(eventmode|normal)\w*?_(\d+)_(\d+)_(\d+)", re.IGNORECASE)
_FILE = re.compile(r"\d+_\d+_\d+_(\d+)_\d+\.raw", re.IGNORECASE)
_INNER = ("aps_raw", "evs_raw")
_NEARBY = 2000  # files


@dataclass(frozen=True)
class Recording:
    folder: Path

    @property
    def size(self) -> tuple[int, int]:
        *_, width, height, _ = self.folder.name.split("_")
        return int(width), int(height)

    @property
    def stamp(self) -> str:
        return self.folder.name.rpartition("_")[2]

    @property
    def index(self) -> Path:
        name = f"{self.folder.name}_info.txt"
        return next(iter(_named(self.folder.parent, name)), self.folder.with_name(name))

    @cached_property
    def raw_folder(self) -> Path:
        return next(iter(_named(self.folder, *_INNER)), self.folder)

    @cached_property
    def names(self) -> dict[int, str]:
        """Of the files that are there, by their numbers."""
        with about(self.raw_folder):
            names = os.listdir(self.raw_folder)  # noqa: PTH208 (a minute is 48,000 of them)
        return {int(found[1]): found[0] for found in map(_FILE.fullmatch, names) if found}

    def file(self, number: int) -> Path:
        """Where it is, or should be."""
        absent = "{}_{}_{}_{}_{}.raw".format(*self.size, self.bits, number, self.stamp)
        return self.raw_folder / self.names.get(number, absent)

    @property
    def bits(self) -> int:
        return 8

    def faults_among(self, numbers: list[int], near: int, length: int) -> tuple[str, ...]:
        """A note on those of the files that are missing, or short of that many bytes.

        A long recording must cost little more, so only those `near` and the last are measured.
        """

        def is_short(number: int) -> bool:
            measured = abs(number - near) <= _NEARBY or number == numbers[-1]
            return measured and self.file(number).stat().st_size < length

        with about(self.raw_folder):
            faulty = [number for number in numbers if number not in self.names or is_short(number)]
        more = f", as are {len(faulty) - 1:,} more" if faulty[1:] else ""
        return tuple(
            f"{self.file(first)} is missing or cut off{more}. This frame does without."
            for first in faulty[:1]
        )

    def rows(self, *columns: str) -> dict[int, tuple[int, ...]]:
        """These columns of the index, by the file's number. A line that is cut off is left out."""
        with about(self.index):
            text = self.index.read_text("utf-8-sig", "replace").lower()
            lines = csv.reader(
                re.sub(r"[;\t]", ",", text).strip().splitlines(), skipinitialspace=True
            )
            heading = [name.strip() for name in next(lines, [])]
            if absent := [name for name in ("index", *columns) if name not in heading]:
                raise InputError(f"its heading names no {' or '.join(absent)}. Copy it again.")
            places, rows = [heading.index(name) for name in ("index", *columns)], {}
            table = list(lines)
            if table and len(table[-1]) < len(list(filter(None, heading))):
                table.pop()
            for line, row in enumerate(table, 2):
                if not any(row):
                    continue
                try:
                    number, *values = (int(row[place]) for place in places)
                except (ValueError, IndexError):
                    raise InputError(
                        f"line {line} is {','.join(row)[:60]!r}, not a row of whole numbers. "
                        "Mend it, or copy it again."
                    ) from None
                rows[number] = tuple(values)
            if not rows:
                raise InputError("it lists no file. Copy it again.")
        return rows


class EventRecording(Recording):
    @property
    def is_filtered(self) -> bool:
        """Eiger's event pixels lie under the colour filters, and GEN2's under none."""
        return self.folder.name.lower().startswith("eventmode")


class FrameRecording(Recording):
    @property
    def bits(self) -> int:
        return int(re.findall(r"\d+", self.folder.name)[0])

    @property
    def has_quads(self) -> bool:
        return self.folder.name.lower().startswith("quad")

    @property
    def events(self) -> EventRecording | None:
        """The one of the same stamp, or the only one."""
        sides = _named(self.folder.absolute().parent.parent, "evs", "dvs")
        found = [EventRecording(path) for side in sides for path in _matching(side, _EVENTS)]
        found = [each for each in found if each.stamp == self.stamp] or found
        return found[0] if len(found) == 1 else None

    def rate(self) -> float:
        """Frames a second, by the index; 0 if it has too few."""
        ends = sorted((number, sof) for number, (sof,) in self.rows("sof").items())
        steps = [(end - start) / (last - first) for (first, start), (last, end) in pairwise(ends)]
        return round(1e6 / usual, 2) if steps and (usual := median_low(steps)) > 0 else 0

    def steps_between(self, files: Sequence[Path]) -> list[int]:
        """In microseconds; none unless the index lists all of the files, in this order."""
        rows = self.rows("sof")
        ends = [rows.get(number_of(file)) if _FILE.fullmatch(file.name) else None for file in files]
        steps = [end - start for (start,), (end,) in pairwise(filter(None, ends))]
        return steps if all(ends) and min(steps, default=0) > 0 else []

    def files(self) -> list[Path]:
        return [self.file(number) for number in sorted(self.names)]


def recording_at(path: Path) -> FrameRecording | None:
    """Of a kit's folder, of a folder within it down to the frames', or of one frame's file."""
    if os.path.isdir(path):  # noqa: PTH112 (Path's raises where permission is denied)
        found = [
            each for side in _named(path, "aps") or [path] for each in _matching(side, _FRAMES)
        ]
        if len(found) > 1:
            raise InputError(f"it holds {len(found)} recordings. Name one, such as {found[0]}.")
        folder = found[0] if found else _outer(path)
    else:
        folder = _outer(path.parent) if _FILE.fullmatch(path.name) else Path()
    return FrameRecording(folder) if _FRAMES.fullmatch(folder.name) else None


def indexed_recording(file: Path) -> FrameRecording | None:
    """That of a frame's file, if its index is there to tell the times."""
    recording = recording_at(file)
    return recording if recording and recording.index.exists() else None


def number_of(file: Path) -> int:
    return int(file.name.split("_")[3])


def holds_kit_events(folder: Path) -> bool:
    return folder.parent.name.lower() in ("evs", "dvs") and bool(_EVENTS.fullmatch(folder.name))


def _outer(folder: Path) -> Path:
    folder = Path(os.path.abspath(folder))  # noqa: PTH100 (it may be `..`, and links must stay)
    return folder.parent if folder.name.lower() in _INNER else folder


def _named(folder: Path, *names: str) -> list[Path]:
    """In any letter case."""
    wanted = {name.lower() for name in names}
    return [folder / name for name in sorted(n for n in _names_in(folder) if n.lower() in wanted)]


def _matching(folder: Path, pattern: re.Pattern[str]) -> list[Path]:
    return [folder / name for name in sorted(filter(pattern.fullmatch, _names_in(folder)))]


def _names_in(folder: Path) -> list[str]:
    return os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208
