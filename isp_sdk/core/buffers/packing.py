"""Views of a camera's buffer as rows of samples. None of them copies the buffer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.buffers import pisp
from isp_sdk.core.buffers.layout import CONTAINER_BITS, GROUPS, Layout

Codes = NDArray[Any]

WORDS = {"u8": "u1", "u16": "<u2", "u16be": ">u2", "u32": "<u4", "u32be": ">u4"}


@dataclass(frozen=True, eq=False)
class LazyCodes:
    """Stands in for an array of codes, and decodes only the rows and columns that are asked for."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    decode: Callable[[slice, slice], Codes]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, window: tuple[slice, slice]) -> Codes:
        return self.decode(*window)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Codes:
        return np.asarray(self[:, :], dtype)


def view_rows(memory: Any, layout: Layout) -> Codes:
    """H × W samples of contiguous bytes, which must be enough for the layout.

    A CSI-2 group has each pixel's top 8 bits, then all their low bits, the first pixel's lowest.

    >>> packed = bytes([1, 2, 3, 255, 0b11100100])
    >>> view_rows(packed, Layout(size=(4, 1), format="raw10"))[:, 1:].tolist()
    [[9, 14, 1023]]
    """
    assert layout.size and layout.format
    (width, height), stride = layout.size, layout.stride or layout.row_bytes
    start = (layout.offset or 0) + (layout.frame or 0) * height * stride
    size = GROUPS[layout.format][1]
    if layout.format in WORDS:
        return np.ndarray((height, width), WORDS[layout.format], memory, start, (stride, size))
    shape = (height, layout.row_bytes // size, size)
    groups: Codes = np.ndarray(shape, np.uint8, memory, start, (stride, size, 1))
    return _lazy((height, width), np.uint16, partial(_unpack, groups, layout.format, width))


def shifted_down(codes: Codes, bits: int) -> Codes:
    """For samples that lie in the high bits of their words."""
    native = codes.dtype.newbyteorder("=")
    return _lazy(codes.shape, native, partial(_shift, codes, bits)) if bits else codes


def as_grey(codes: Codes) -> Codes:
    """H × W codes as H × W × 3, with the same code for each colour."""
    if isinstance(codes, np.ndarray):
        return np.broadcast_to(codes[..., None], (*codes.shape, 3))
    return _lazy((*codes.shape, 3), codes.dtype, partial(_grey_window, codes))


def is_grey(samples: Codes) -> bool:
    """Whether the three colours are one plane in memory, as a monochrome capture's are."""
    return samples.ndim == 3 and samples[:1, :1].strides[2] == 0


def _lazy(shape: tuple[int, ...], dtype: Any, decode: Callable[[slice, slice], Codes]) -> Codes:
    return cast(Codes, LazyCodes(shape, np.dtype(dtype), decode))


def _shift(codes: Codes, bits: int, rows: slice, columns: slice) -> Codes:
    return codes[rows, columns] >> bits


def _grey_window(codes: Codes, rows: slice, columns: slice) -> Codes:
    return as_grey(codes[rows, columns])


def _unpack(groups: Codes, sample_format: str, width: int, rows: slice, columns: slice) -> Codes:
    pixels, (left, right, step) = GROUPS[sample_format][0], columns.indices(width)
    groups = groups[rows, left // pixels : -(-right // pixels)]
    if sample_format == "pisp_comp1":
        codes = pisp.decode_groups(groups)
    elif sample_format.startswith("lsb"):
        codes = _unpack_lsb(groups, pixels, CONTAINER_BITS[sample_format])
    elif sample_format.startswith("gige"):
        codes = _unpack_gige(groups, CONTAINER_BITS[sample_format] - 8)
    else:
        codes = _unpack_csi2(groups, pixels, CONTAINER_BITS[sample_format] - 8)
    return codes.reshape(len(codes), -1)[:, left % pixels : left % pixels + right - left : step]


def _unpack_csi2(groups: Codes, pixels: int, low_bits: int) -> NDArray[np.uint16]:
    lows = np.zeros(groups.shape[:2], np.uint32)
    for byte in range(pixels, groups.shape[2]):
        lows |= groups[..., byte].astype(np.uint32) << 8 * (byte - pixels)
    codes = np.empty((*lows.shape, pixels), np.uint16)
    for pixel in range(pixels):
        low = (lows >> pixel * low_bits & (2**low_bits - 1)).astype(np.uint16)
        codes[..., pixel] = groups[..., pixel].astype(np.uint16) << low_bits | low
    return codes


def _unpack_lsb(groups: Codes, pixels: int, bits: int) -> NDArray[np.uint16]:
    """One stream of bits, from the lowest of the first pixel and of the first byte."""
    codes = np.empty((*groups.shape[:2], pixels), np.uint16)
    for pixel in range(pixels):
        first, skipped = divmod(pixel * bits, 8)
        word = groups[..., first].astype(np.uint32)
        for later in range(1, (skipped + bits + 7) // 8):
            word |= groups[..., first + later].astype(np.uint32) << 8 * later
        codes[..., pixel] = word >> skipped & (2**bits - 1)
    return codes


def _unpack_gige(groups: Codes, low_bits: int) -> NDArray[np.uint16]:
    """Two pixels' top 8 bits lie around a byte that has a nibble for each one's low bits."""
    codes = groups[..., ::2].astype(np.uint16)
    codes <<= low_bits
    codes[..., 0] |= groups[..., 1] & (2**low_bits - 1)
    codes[..., 1] |= groups[..., 1] >> 4 & (2**low_bits - 1)
    return codes
