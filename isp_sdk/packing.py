"""Views of a camera's buffer as rows of samples."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from isp_sdk.errors import ConfigError, InputError
from isp_sdk.layout import CONTAINER_BITS, PIXELS_A_GROUP, Layout

_WORDS = {"u8": "u1", "u16": "<u2", "u16be": ">u2"}


class PackedRows:
    """Stands in for an array of CSI-2 samples, and unpacks only the part that is asked for.

    A group has each pixel's top 8 bits, then all their low bits, the first pixel's lowest.

    >>> PackedRows(np.array([[1, 2, 3, 255, 0b11100100]], np.uint8), "raw10", 4)[:, 1:].tolist()
    [[9, 14, 1023]]
    """

    dtype = np.dtype(np.uint16)
    ndim = 2

    def __init__(self, rows: NDArray[np.uint8], sample_format: str, width: int) -> None:
        self.shape = (len(rows), width)
        self._pixels, self._low_bits = (
            PIXELS_A_GROUP[sample_format],
            CONTAINER_BITS[sample_format] - 8,
        )
        self._groups = rows.reshape(len(rows), -1, self._pixels * (8 + self._low_bits) // 8)

    def __getitem__(self, window: tuple[slice, slice]) -> NDArray[np.uint16]:
        pixels, low_bits = self._pixels, self._low_bits
        left, right, step = window[1].indices(self.shape[1])
        groups = self._groups[window[0], left // pixels : -(-right // pixels)]
        lows = np.zeros(groups.shape[:2], np.uint32)
        for byte in range(pixels, groups.shape[2]):
            lows |= groups[..., byte].astype(np.uint32) << 8 * (byte - pixels)
        codes = np.empty((*lows.shape, pixels), np.uint16)
        for pixel in range(pixels):
            low = (lows >> pixel * low_bits & (2**low_bits - 1)).astype(np.uint16)
            codes[..., pixel] = groups[..., pixel].astype(np.uint16) << low_bits | low
        return codes.reshape(len(codes), -1)[:, left % pixels : left % pixels + right - left : step]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:, :], dtype)


def view_rows(buffer: Any, layout: Layout) -> NDArray[Any]:
    """H × W samples, without a copy. A 2-D buffer's rows give the stride if the layout doesn't."""
    if not (layout.size and layout.format):
        raise ConfigError("A buffer's layout needs a size and a format.")
    (width, height), memory = layout.size, memoryview(buffer)
    own_stride = (
        memory.strides[0] if memory.ndim == 2 and memory.strides and len(memory) == height else 0
    )
    stride = layout.stride or own_stride or layout.row_bytes
    start = (layout.offset or 0) + (layout.frame or 0) * height * stride
    needed = start + (height - 1) * stride + layout.row_bytes
    if not memory.c_contiguous or memory.nbytes < needed or stride < layout.row_bytes:
        raise InputError(
            f"this layout needs {needed:,} contiguous bytes in rows of at least "
            f"{layout.row_bytes}, "
            f"and the buffer has {memory.nbytes:,}. Check the size and the stride."
        )
    if layout.format in _WORDS:
        dtype = np.dtype(_WORDS[layout.format])
        return np.ndarray((height, width), dtype, memory, start, (stride, dtype.itemsize))
    rows: NDArray[np.uint8] = np.ndarray(
        (height, layout.row_bytes), np.uint8, memory, start, (stride, 1)
    )
    return cast(NDArray[Any], PackedRows(rows, layout.format, width))
