"""Writes a baseline JPEG strip by strip.

Each strip is encoded as a picture of its own, with the same tables. A restart marker resets a
decoder to the state in which a picture begins, so their data can be joined (ITU-T T.81, E.1.4).
"""

import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import cv2
import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.errors import OutputError
from isp_sdk.io.strips import Strips

_LONGEST_SIDE = 65500  # libjpeg's limit
_BASELINE_FRAME, _SCAN, _RESTART_INTERVAL, _FIRST_RESTART = 0xC0, 0xDA, 0xDD, 0xD0
_END = b"\xff\xd9"


def write_jpeg(stream: BinaryIO, strips: Strips, exif: bytes, icc: bytes, quality: int) -> None:
    too_large = OutputError("the picture is too large for JPEG. Write a .tif.")
    if max(strips.height, strips.width) > _LONGEST_SIDE:
        raise too_large
    # Subsampling the chroma would throw away what the demosaicer worked for.
    sampling = cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444

    def encode(_: int, pixels: NDArray[Any]) -> bytes:
        done, encoded = cv2.imencodeWithMetadata(
            ".jpg",
            cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR, dst=pixels),
            [cv2.IMAGE_METADATA_EXIF, cv2.IMAGE_METADATA_ICCP],
            [np.frombuffer(block, np.uint8) for block in (exif, icc)],
            [cv2.IMWRITE_JPEG_QUALITY, quality, *sampling],
        )
        if not done:
            raise too_large
        return encoded.tobytes()

    for number, picture in enumerate(strips.map(encode)):
        *segments, scan = segments_of(picture)
        if number:
            stream.write(bytes([0xFF, _FIRST_RESTART + (number - 1) % 8]))
        else:
            stream.write(picture[:2] + _header(segments, strips) + scan)
        stream.write(picture[2 + sum(map(len, segments)) + len(scan) : -len(_END)])
    stream.write(_END)


def segments_of(picture: bytes) -> Iterator[bytes]:
    """From after the start marker, up to and including the scan's header."""
    start, marker = 2, 0
    while marker != _SCAN:
        marker, length = struct.unpack_from(">xBH", picture, start)
        yield picture[start : start + 2 + length]
        start += 2 + length


def _header(segments: list[bytes], strips: Strips) -> bytes:
    """The first strip's, with the whole picture's height and a restart after each strip."""
    height = struct.pack(">H", strips.height)
    header = b"".join(s[:5] + height + s[7:] if s[1] == _BASELINE_FRAME else s for s in segments)
    if strips.rows >= strips.height:
        return header
    blocks = strips.rows // 8 * -(-strips.width // 8)
    return header + struct.pack(">BBHH", 0xFF, _RESTART_INTERVAL, 4, blocks)
