"""The MIPI 2024 challenge's `.bin`: little-endian u16 width, height, then gamma-encoded samples."""

import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np

from isp_sdk.core.cfa import FAMILIES
from isp_sdk.core.errors import InputError, OutputError
from isp_sdk.core.frame import Frame
from isp_sdk.core.geometry import check_size
from isp_sdk.core.levels import Levels
from isp_sdk.core.metadata import Metadata

WHITE = 1023
_HEADER = struct.Struct("<HH")
_REMEDY = "If it is a headerless dump, give --size, --format, --bits and --cfa."


def read_mipi(path: Path) -> Frame:
    with path.open("rb") as stream:
        width, height = _HEADER.unpack(stream.read(_HEADER.size).ljust(_HEADER.size, b"\0"))
        expected, size = _HEADER.size + 2 * width * height, path.stat().st_size
        if size != expected:
            raise InputError(
                f"a MIPI 2024 file of {width}×{height} has {expected:,} bytes, and this "
                f"has {size:,}. "
                f"If it is cut short, copy it again. {_REMEDY}"
            )
        check_size(height, width)
        codes = np.fromfile(stream, "<u2").reshape(height, width)
    if codes.max() > WHITE:
        raise InputError(
            f"its samples reach {codes.max()}, and MIPI 2024 ones have 10 bits. {_REMEDY}"
        )
    return Frame.raw(
        codes, Metadata(cfa=FAMILIES["quad"], levels=Levels.uniform(0, WHITE), gamma_encoded=True)
    )


def write_mipi(stream: BinaryIO, frame: Frame) -> None:
    metadata = frame.metadata
    if not (
        metadata.gamma_encoded
        and metadata.cfa
        and metadata.cfa.without_events() == FAMILIES["quad"]
    ):
        raise OutputError("a .bin holds only gamma-encoded quads that start at red. Write a .dng.")
    stream.write(_HEADER.pack(*frame.samples.shape[::-1]) + frame.samples.astype("<u2").tobytes())
