"""Values in makers' own directories that LibRaw reads and rawpy does not pass on."""

import os
import re
import struct
from contextlib import suppress
from typing import Any, BinaryIO

_MOST_ENTRIES = 8192
_RAF_DIRECTORY_POINTER, _RAF_EXPOSURE_BIAS = 92, 0x9650
_LARGEST_BIAS = 8
_PHASE_ONE_BLACK = 0x21D


def fuji_exposure_bias(stream: BinaryIO) -> float:
    """A RAF's RawExposureBias in stops: negative if underexposed on purpose. Otherwise 0."""
    stream.seek(0)
    if stream.read(8) != b"FUJIFILM":
        return 0.0
    with suppress(struct.error):  # LibRaw reports a file that ends early
        stream.seek(_RAF_DIRECTORY_POINTER)
        stream.seek(*_take(stream, ">I"))
        for _ in range(min(*_take(stream, ">I"), _MOST_ENTRIES)):
            tag, size = _take(stream, ">HH")
            if tag == _RAF_EXPOSURE_BIAS:
                numerator, denominator = _take(stream, ">hH")
                bias = float(numerator / max(denominator, 1))
                return bias if abs(bias) <= _LARGEST_BIAS else 0.0
            stream.seek(size, os.SEEK_CUR)
    return 0.0


def phase_one_black(stream: BinaryIO) -> int | None:
    """The black level of a Phase One IIQ, in codes. None for any other format."""
    stream.seek(0)
    found = re.search(rb"(IIII.waR|MMMMRaw.)", stream.read(36), re.DOTALL)
    if not found:
        return None
    order = "<" if found[0].startswith(b"I") else ">"
    with suppress(struct.error):
        stream.seek(found.end())
        stream.seek(found.start() + _take(stream, f"{order}I")[0])
        for _ in range(min(*_take(stream, f"{order}I4x"), _MOST_ENTRIES)):
            tag, value = _take(stream, f"{order}I8xI")
            if tag == _PHASE_ONE_BLACK:
                return int(value)
    return 0


def _take(stream: BinaryIO, layout: str) -> tuple[Any, ...]:
    return struct.unpack(layout, stream.read(struct.calcsize(layout)))
