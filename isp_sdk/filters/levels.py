"""The kernel for `Levels.normalise`, which is its reference and states the method.

It takes the usual capture alone, a mosaic of 16-bit codes with a pattern of blacks, in one pass.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from isp_sdk.core.frame import Samples
from isp_sdk.core.geometry import Rect
from isp_sdk.core.levels import Levels
from isp_sdk.kernels.simd import kernel


def normaliser(levels: Levels) -> Callable[[NDArray[Any], Rect], Samples]:
    """A function that gives exactly what `levels.normalise` does, by the kernel where it can."""
    unusual = levels.table, levels.row_deltas, levels.column_deltas, levels.fixed_pattern
    if any(part is not None for part in unusual):
        return levels.normalise
    scale = np.float32(1 / levels.span[0])

    def normalise(codes: NDArray[Any], region: Rect) -> Samples:
        if not _has_contiguous_16_bit_rows(codes):
            return levels.normalise(codes, region)
        (height, width), pitch = codes.shape, codes.strides[0] // 2
        # A flat view, gaps included, tells the compiler that a row's codes lie side by side.
        flat = as_strided(codes, ((height - 1) * pitch + width,), (2,), writeable=False)
        out = np.empty(codes.shape, np.float32)
        blacks = np.ascontiguousarray(levels.black_lines(region.left, region.right)[..., 0])
        _subtract_and_scale(flat, pitch, blacks, region.top, scale, out)
        return out

    return normalise


def _has_contiguous_16_bit_rows(codes: NDArray[Any]) -> bool:
    mosaic = codes.dtype == np.uint16 and codes.ndim == 2 and codes.flags.aligned
    return bool(mosaic and codes.strides[1] == 2 and codes.strides[0] > 0)


@kernel
def _subtract_and_scale(
    flat: NDArray[np.uint16], pitch: int, blacks: Samples, top: int, scale: np.float32, out: Samples
) -> None:
    for y in range(len(out)):
        codes, black, line = flat[y * pitch :], blacks[(top + y) % len(blacks)], out[y]
        for x in range(len(line)):
            line[x] = (np.float32(codes[x]) - black[x]) * scale
