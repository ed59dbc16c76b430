"""Decodes one strip or tile. No decoder is given more room than the tile should need."""

import struct
from dataclasses import dataclass
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.errors import InputError, damaged
from isp_sdk.io.dng.jpeg_xl import stated_bits
from isp_sdk.io.tiff_reader import ByteOrder

UNCOMPRESSED, JPEG_XL = 1, 52546
_LZW, _JPEG, _LOSSY_JPEG = 5, 7, 34892
_DEFLATE = (8, 32946)
# How many pixels back the differences reach, by Predictor.
_INTEGER_PREDICTORS = {2: 1, 34892: 2, 34893: 4}
_FLOAT_PREDICTORS = {3: 1, 34894: 2, 34895: 4}
_LOSSLESS_FRAME = 0xC3


@dataclass(frozen=True)
class Codec:
    compression: int
    predictor: int
    bits: int
    floating: bool
    order: ByteOrder
    jpeg_tables: bytes
    white_code: float
    """The stored code that the file's levels take for white."""

    def __post_init__(self) -> None:
        known = {
            f"compression {self.compression}": self.compression
            in (UNCOMPRESSED, _LZW, _JPEG, _LOSSY_JPEG, JPEG_XL, *_DEFLATE),
            f"predictor {self.predictor}": self.predictor
            in (1, *(_FLOAT_PREDICTORS if self.floating else _INTEGER_PREDICTORS)),
            f"{self.bits}-bit samples": self.bits
            in ((16, 24, 32) if self.floating else range(1, 33)),
        }
        for what, is_known in known.items():
            if not is_known:
                raise InputError(
                    f"DNG 1.7 does not define {what}. Save it again with Adobe DNG Converter."
                )

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32) if self.floating else np.min_scalar_type(2**self.bits - 1)

    def stored_size(self, shape: tuple[int, int, int]) -> int:
        """Without compression. Each row starts on a byte."""
        return shape[0] * -(-shape[1] * shape[2] * self.bits // 8)

    def decode(self, data: bytes, shape: tuple[int, int, int], needed_rows: int) -> NDArray[Any]:
        """(rows, columns, planes). A segment on the bottom edge may stop after `needed_rows`."""
        try:
            if self.compression in (_JPEG, _LOSSY_JPEG):
                return self._jpeg(data, shape, needed_rows)
            if self.compression == JPEG_XL:
                return self._jpeg_xl(data, shape)
            if self.compression != UNCOMPRESSED:
                inflate = (
                    imagecodecs.lzw_decode
                    if self.compression == _LZW
                    else imagecodecs.deflate_decode
                )
                data = bytes(inflate(data, out=self.stored_size(shape)))
            return self._unpack(data, (needed_rows, *shape[1:]))
        except (RuntimeError, ValueError, IndexError, struct.error) as error:
            raise damaged(f"its pixels can't be decoded ({error})") from error

    def _unpack(self, data: bytes, shape: tuple[int, int, int]) -> NDArray[Any]:
        rows, _, planes = shape
        stored = np.frombuffer(data, np.uint8, self.stored_size(shape)).reshape(rows, -1)
        order, size = self.order, self.bits // 8
        if self.predictor in _FLOAT_PREDICTORS:
            # Each row holds all its first bytes, then all its second ones, as differences.
            stored = _accumulate(stored, planes * _FLOAT_PREDICTORS[self.predictor])
            stored, order = stored.reshape(rows, size, -1).swapaxes(1, 2).reshape(rows, -1), ">"
        if self.floating and self.bits == 24:
            values = imagecodecs.float24_decode(stored.tobytes(), byteorder=order)
        elif self.bits in (8, 16, 32):
            values = np.ascontiguousarray(stored).view(
                f"{order}{'f' if self.floating else 'u'}{size}"
            )
        else:
            # Packed samples have their highest bit first, whatever the file's byte order.
            values = imagecodecs.packints_decode(
                stored.tobytes(), self.dtype, self.bits, runlen=shape[1] * planes
            )
        values = np.asarray(values, self.dtype).reshape(rows, -1)
        if self.predictor in _INTEGER_PREDICTORS:
            values = _accumulate(values, planes * _INTEGER_PREDICTORS[self.predictor]) & (
                2**self.bits - 1
            )
        return values.reshape(shape)

    def _jpeg(self, data: bytes, shape: tuple[int, int, int], needed_rows: int) -> NDArray[Any]:
        kind, height, width, components = _jpeg_frame(data)
        # A lossless JPEG may have any shape, as long as it holds the tile's samples.
        rows, spare = divmod(height * width * components, shape[1] * shape[2])
        if spare or not needed_rows <= rows <= shape[0]:
            raise ValueError(f"a JPEG of {width}×{height}×{components} does not fit its tile")
        if b"\xff\xd9" not in data:
            raise ValueError("a JPEG has no end")
        # Lossless components are samples, whatever colour space their count suggests.
        space = (
            {1: "GRAYSCALE", 3: "RGB", 4: "CMYK"}.get(components)
            if kind == _LOSSLESS_FRAME
            else None
        )
        values = imagecodecs.jpeg8_decode(
            data, tables=self.jpeg_tables or None, colorspace=space, outcolorspace=space
        )
        return values.reshape(rows, *shape[1:])

    def _jpeg_xl(self, data: bytes, shape: tuple[int, int, int]) -> NDArray[Any]:
        dtype = np.float16 if self.floating and self.bits == 16 else self.dtype
        out = np.empty(shape if shape[2] > 1 else shape[:2], dtype)
        values = imagecodecs.jpegxl_decode(data, keeporientation=True, out=out).reshape(shape)
        if self.floating:
            return values
        # Adobe's SDK stretches fewer bits to the full 16, and other decoders don't. Writers state
        # their levels for either, so the scale that is nearer to those levels is used.
        own, full = 2 ** (stated_bits(data) or self.bits) - 1, np.iinfo(self.dtype).max
        if own < full and self.white_code**2 > own * full:
            stretched = np.rint(np.linspace(0, full, own + 1)).astype(dtype)
            return stretched.take(values, mode="clip")
        return values


def _accumulate(rows: NDArray[Any], distance: int) -> NDArray[Any]:
    sums = np.empty_like(rows)
    for start in range(distance):
        np.cumsum(rows[:, start::distance], axis=1, dtype=rows.dtype, out=sums[:, start::distance])
    return sums


def _jpeg_frame(data: bytes) -> tuple[int, int, int, int]:
    """The start-of-frame marker, and the height, width and components that it states."""
    position = 2
    while True:
        lead, marker, length = struct.unpack_from(">BBH", data, position)
        if lead != 0xFF:
            raise ValueError("a JPEG has no frame header")
        if 0xC0 <= marker <= 0xCF and marker not in (0xC4, 0xC8, 0xCC):
            height, width, components = struct.unpack_from(">HHB", data, position + 5)
            return marker, height, width, components
        position += 1 if marker == 0xFF else 2 + length
