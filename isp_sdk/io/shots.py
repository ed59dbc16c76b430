"""A clip's side file, which gives each frame's exposure time and gain."""

import csv
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import yaml

from isp_sdk.core.errors import ConfigError
from isp_sdk.core.shot import shot_facts
from isp_sdk.core.yaml_text import read_bounded, text_of

_MAX_BYTES = 256 << 20  # of rpicam-apps' JSON, that is about two hours at 30 frames a second
_LIBCAMERA = re.compile(r'\b(ExposureTime|AnalogueGain)"?\s*[:=]\s*([^\s,}]+)[\s,}]')
_TIME = re.compile(r"(?:exposure(?:time)?|shutter(?:speed)?)(s|ms|us|ns)?")
_GAIN = re.compile(r"(?:analog(?:ue)?)?gain")
_SECONDS = {"": 1.0, "s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_LONGEST_WITHOUT_UNIT = 4  # seconds; larger numbers are more likely to be of another unit

Shot = dict[str, float]


@dataclass(frozen=True)
class Shots:
    """Without a file, it says nothing of any frame."""

    path: Path | None = None
    each: tuple[Shot, ...] = ()

    def completing(self, options: Mapping[str, Any], number: int) -> Mapping[str, Any]:
        """`read`'s options for that frame of the recording. Those that are given outrank these."""
        if self.path is None:
            return options
        if number >= len(self.each):
            raise ConfigError(
                f"{self.path}: it ends after {len(self.each)} frames, and the clip goes on. "
                "Give the file that was written with this clip."
            )
        return {**options, **{k: v for k, v in self.each[number].items() if not options.get(k)}}

    def notes(self, count: int) -> list[str]:
        """For a recording that has turned out to have so many frames."""
        note = f"{self.path}: it has {len(self.each)} frames, and the clip takes the first {count}."
        return [note] if count < len(self.each) else []


def read_shots(path: Path) -> Shots:
    """CSV with a heading, or what rpicam-apps' `--metadata` writes, as JSON or as text."""
    contents, shots = read_bounded(path, _MAX_BYTES), list[Shot]()
    try:
        if len(contents) > _MAX_BYTES:
            raise ValueError(f"it is past the limit of {_MAX_BYTES >> 20} MiB. Split the clip")
        text = text_of(contents)
        for shot in _from_libcamera(text) if _LIBCAMERA.search(text) else _from_table(text):
            shots.append(shot_facts(**shot))
    except (UnicodeError, yaml.YAMLError, csv.Error) as error:
        raise ConfigError(f"{path}: it is not text in UTF-8. Save it as CSV.") from error
    except ConfigError as error:
        raise ConfigError(f"{path}: frame {len(shots)}: {error}") from error
    except ValueError as error:
        raise ConfigError(f"{path}: {error}.") from error
    return Shots(path, tuple(shots))


def _from_libcamera(text: str) -> Iterator[Shot]:
    """Not by a JSON parser, as a recording that was stopped leaves the list open."""
    shot: Shot = {}
    for name, value in (found.groups() for found in _LIBCAMERA.finditer(text)):
        key, unit = ("exposure_time", 1e-6) if name == "ExposureTime" else ("analogue_gain", 1)
        if key in shot:
            raise ConfigError("it needs both ExposureTime and AnalogueGain.")
        shot[key] = _number(value) * unit
        if len(shot) == 2:
            yield shot
            shot = {}


def _from_table(text: str) -> Iterator[Shot]:
    lines = [line for line in text.splitlines() if line.strip(" \t,;")] or [""]
    lines[0] = lines[0].lstrip("# ")
    delimiter = next((mark for mark in "\t;," if mark in lines[0]), " ")
    heading, *rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    names = [re.sub(r"[\W_]", "", re.sub("[µμ]", "u", name.lower())) for name in heading]
    time, gain = (next(filter(kind.fullmatch, names), "") for kind in (_TIME, _GAIN))
    if not (time or gain):
        raise ValueError(
            "its first line names no exposure or gain. Begin it with exposure_time,analogue_gain"
        )
    unit, last = _TIME.sub(r"\1", time), -1.0
    for row in rows:
        cells, shot = dict(zip(names, row, strict=False)), Shot()
        if any(cell.strip() for cell in row[len(names) :]):
            raise ConfigError("its line has more values than the heading. Write 0.5, not 0,5.")
        if "frame" in cells:
            if (number := _number(cells["frame"])) <= last:
                raise ConfigError("its line is out of order. Sort the lines by frame.")
            last = number
        if time:
            shot["exposure_time"] = seconds = _number(cells.get(time, "")) * _SECONDS[unit]
            if not unit and seconds > _LONGEST_WITHOUT_UNIT:
                raise ConfigError(
                    f"{seconds:g} may not be in seconds. "
                    "Name the column exposure_s, exposure_ms or exposure_us."
                )
        if gain:
            shot["analogue_gain"] = _number(cells.get(gain, ""))
        yield shot


def _number(text: str) -> float:
    try:
        return float(Fraction(text) if "/" in text else text.replace(",", "."))
    except (ValueError, ArithmeticError) as error:
        raise ConfigError(f"'{text[:20]}' is not a number. Correct it.") from error
