"""Reads `.cube` files: Adobe's Cube LUT 1.0, and DaVinci Resolve's additions to it."""

import json
from array import array
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.errors import ConfigError, suggest

MAX_BYTES = 128 << 20

_COUNTS = {
    "LUT_1D_SIZE": 1,
    "LUT_3D_SIZE": 1,
    "DOMAIN_MIN": 3,
    "DOMAIN_MAX": 3,
    "LUT_1D_INPUT_RANGE": 2,
    "LUT_3D_INPUT_RANGE": 2,
    "LUT_IN_VIDEO_RANGE": 0,
    "LUT_OUT_VIDEO_RANGE": 0,
}
"""How many numbers follow each keyword."""
_LARGEST_SIZES = {1: 65536, 3: 256}
_LARGEST_NUMBER = 1e37
_VIDEO_BLACK, _VIDEO_SPAN = 64 / 1023, 876 / 1023

Header = dict[str, list[float]]


class Table(NamedTuple):
    entries: NDArray[np.float32]
    """(size, 3) for curves, or (blue, green, red, 3) for a cube."""
    domain: NDArray[np.float32]
    """(2, 3): the inputs that its first and its last entry stand for."""


def read_cube(path: Path) -> tuple[Table, ...]:
    """Curves, a cube, or curves and then a cube; from full range to full range."""
    try:
        status = path.stat()
        if status.st_size > MAX_BYTES:
            raise ValueError(f"it is past the limit of {MAX_BYTES >> 20} MiB. Export a smaller LUT")
        return _parse(path.read_bytes())
    except OSError as error:
        raise ConfigError(f"{path}: can't be read ({error.strerror}). Check the name.") from error
    except ValueError as error:
        raise ConfigError(f"{path}: {str(error).rstrip('.')}.") from error


@lru_cache(maxsize=2)
def _parse(contents: bytes) -> tuple[Table, ...]:
    # Only a title or a comment can hold anything but ASCII.
    header, rows = _split(contents.decode(json.detect_encoding(contents), "replace"))
    sizes = {d: _size(header, d) for d in (1, 3) if f"LUT_{d}D_SIZE" in header}
    if not sizes:
        raise ValueError("it has no LUT_3D_SIZE or LUT_1D_SIZE. Export it as a .cube again")
    expected = sum(size**dimensions for dimensions, size in sizes.items())
    if len(rows) != expected:
        raise ValueError(f"its size calls for {expected} rows, not {len(rows)}. Export it again")

    tables: list[Table] = []
    for dimensions, size in sizes.items():
        entries, rows = np.split(rows, [size**dimensions])
        domain = _domain(header, dimensions, first=not tables)
        if not tables and "LUT_IN_VIDEO_RANGE" in header:
            domain = (domain - _VIDEO_BLACK) / _VIDEO_SPAN
        if not len(rows) and "LUT_OUT_VIDEO_RANGE" in header:
            entries = (entries - _VIDEO_BLACK) / _VIDEO_SPAN
        tables.append(Table(entries.reshape(*[size] * dimensions, 3), domain))
    return tuple(tables)


def _split(text: str) -> tuple[Header, NDArray[np.float32]]:
    header, values = Header(), array("d")
    for number, line in enumerate(text.splitlines(), 1):
        words = line.partition("#")[0].split()
        if not words or (keyword := words[0].upper()).startswith("TITLE"):
            continue
        if keyword in _COUNTS:
            numbers = _numbers(words[1:], _COUNTS[keyword], number)
            if header.setdefault(keyword, numbers) != numbers:
                raise ValueError(f"line {number} gives {keyword} again. Keep one of them")
        elif keyword.isidentifier() and keyword not in ("NAN", "INF"):
            # One that we skipped could change what the table means.
            remedy = suggest(keyword, map(str.lower, [*_COUNTS, "TITLE"]))
            raise ValueError(f"line {number}: {words[0][:40]!r} is not a .cube keyword. {remedy}")
        else:
            values.extend(_numbers(words, 3, number))
    return header, np.array(values, np.float32).reshape(-1, 3)


def _numbers(words: list[str], count: int, line: int) -> list[float]:
    try:
        numbers = list(map(float, words))
    except ValueError:
        numbers = []
    if not (len(numbers) == len(words) == count and sum(map(abs, numbers)) <= _LARGEST_NUMBER):
        raise ValueError(
            f"line {line} has {' '.join(words)[:60]!r} in place of {count} number(s). "
            "Write them with decimal points, and spaces between them"
        )
    return numbers


def _size(header: Header, dimensions: int) -> int:
    (size,), largest = header[f"LUT_{dimensions}D_SIZE"], _LARGEST_SIZES[dimensions]
    if not (size.is_integer() and 2 <= size <= largest):
        raise ValueError(f"LUT_{dimensions}D_SIZE can't be {size:g}. Give one from 2 to {largest}")
    return int(size)


def _domain(header: Header, dimensions: int, first: bool) -> NDArray[np.float32]:
    """Resolve states a range for each table, and Adobe a domain for the file's input."""
    stated = header.get(f"LUT_{dimensions}D_INPUT_RANGE")
    ends = [[end] * 3 for end in stated or (0.0, 1.0)]
    for end, keyword in enumerate(("DOMAIN_MIN", "DOMAIN_MAX") if first else ()):
        if stated and header.get(keyword, ends[end]) != ends[end]:
            raise ValueError(f"{keyword} and its INPUT_RANGE disagree. Keep one of them")
        ends[end] = header.get(keyword, ends[end])
    domain = np.array(ends, np.float32)
    if not (domain[0] < domain[1]).all():
        raise ValueError("its domain's maximum is not above its minimum. Correct them")
    return domain
