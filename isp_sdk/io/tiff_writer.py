"""Little-endian TIFF with one uncompressed image: the frame of our TIFFs, DNGs and EXIF blocks."""

import struct
from collections.abc import Mapping
from fractions import Fraction
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from isp_sdk.core.capture import Exif, Tag
from isp_sdk.core.errors import OutputError
from isp_sdk.io.tiff_reader import ASCII, FIELD_TYPES, LONG, RATIONAL, SHORT, SRATIONAL, value_size
from isp_sdk.io.tiff_tags import FLOAT_SAMPLES, T

_HEADER = b"II*\0\x08\0\0\0"
_LARGEST_TERM = 2**31 - 1
_LARGEST_FILE = 2**32 - 1
_ROWS_AT_ONCE = 256


def field(kind: int, values: ArrayLike) -> Tag:
    numbers = np.ravel(values)
    if kind in (RATIONAL, SRATIONAL):
        fractions = (
            Fraction(number).limit_denominator(max(1, int(_LARGEST_TERM / (abs(number) + 1))))
            for number in numbers.clip(-_LARGEST_TERM, _LARGEST_TERM).tolist()
        )
        numbers = np.array([fraction.as_integer_ratio() for fraction in fractions])
    return Tag(kind, numbers.astype(f"<{FIELD_TYPES[kind]}").tobytes())


def text_field(text: str) -> Tag:
    return Tag(ASCII, text.encode() + b"\0")


def encode_directories(tags: Exif) -> bytes:
    """The header, the main directory and those that it points to."""
    children: dict[int, Mapping[int, Tag]] = {
        code: child for code, child in ((T.ExifIFD, tags.photo), (T.GPSIFD, tags.gps)) if child
    }
    main = {**tags.main, **dict.fromkeys(children, field(LONG, 0))}
    start, tail = len(_HEADER) + len(_directory(main, 0)), b""
    for code, child in children.items():
        main[code] = field(LONG, start + len(tail))
        tail += _directory(child, start + len(tail))
    return _HEADER + _directory(main, len(_HEADER)) + tail


def write_tiff(stream: BinaryIO, pixels: NDArray[Any], tags: Exif) -> None:
    height, width, planes = np.atleast_3d(pixels).shape
    main = {
        **tags.main,
        T.NewSubFileType: field(LONG, 0),
        T.ImageWidth: field(LONG, width),
        T.ImageLength: field(LONG, height),
        T.BitsPerSample: field(SHORT, [8 * pixels.itemsize] * planes),
        T.Compression: field(SHORT, 1),
        T.SamplesPerPixel: field(SHORT, planes),
        T.PlanarConfiguration: field(SHORT, 1),
        T.RowsPerStrip: field(LONG, height),
        T.StripOffsets: field(LONG, 0),
        T.StripByteCounts: field(LONG, pixels.nbytes),
    }
    if pixels.dtype.kind == "f":
        main[T.SampleFormat] = field(SHORT, [FLOAT_SAMPLES] * planes)
    start = len(encode_directories(tags._replace(main=main)))
    if start + pixels.nbytes > _LARGEST_FILE:
        raise OutputError(
            "the picture is past TIFF's limit of 4 GiB. Use a smaller --depth, or .npy."
        )
    main[T.StripOffsets] = field(LONG, start)
    stream.write(encode_directories(tags._replace(main=main)))
    for top in range(0, height, _ROWS_AT_ONCE):
        stream.write(
            pixels[top : top + _ROWS_AT_ONCE].astype(pixels.dtype.newbyteorder("<")).tobytes()
        )


def _directory(fields: Mapping[int, Tag], offset: int) -> bytes:
    table, values = struct.pack("<H", len(fields)), b""
    values_start = offset + 2 + 12 * len(fields) + 4
    for code, (kind, data) in sorted(fields.items()):
        inline = data if len(data) <= 4 else struct.pack("<I", values_start + len(values))
        table += struct.pack("<HHI4s", code, kind, len(data) // value_size(kind), inline)
        if len(data) > 4:
            values += data + bytes(len(data) % 2)
    return table + bytes(4) + values
