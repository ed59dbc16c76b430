"""From display RGB to the Y'CbCr 4:2:0 that video encoders take: BT.709, in limited range."""

import numpy as np
from numpy.typing import NDArray

from isp_sdk.kernels.simd import kernel

Bytes = NDArray[np.uint8]

_RED, _GREEN, _BLUE = 0.2126, 0.7152, 0.0722  # each colour's share of luma
_LUMA_SCALE = 219 / 255
_BLUE_SCALE = 224 / 255 / (2 * (1 - _BLUE))
_RED_SCALE = 224 / 255 / (2 * (1 - _RED))
_LUMA = np.array([_RED, _GREEN, _BLUE])
TO_YUV = np.array(
    [_LUMA * _LUMA_SCALE, ((0, 0, 1) - _LUMA) * _BLUE_SCALE, ((1, 0, 0) - _LUMA) * _RED_SCALE]
)
"""From RGB codes to those of Y, Cb and Cr, less 16, 128 and 128."""


def yuv420(rgb: Bytes) -> tuple[Bytes, Bytes, Bytes]:
    """The planes Y, Cb and Cr of H × W × 3 codes. An odd last row or column is left out.

    Chroma is the mean of four pixels, so it lies at their centre.

    >>> [plane.tolist() for plane in yuv420(np.full((2, 2, 3), (255, 0, 0), np.uint8))]
    [[[63, 63], [63, 63]], [[102]], [[240]]]
    """
    rows, columns = rgb.shape[0] // 2, rgb.shape[1] // 2
    luma = np.empty((2 * rows, 2 * columns), np.uint8)
    blue, red = np.empty((2, rows, columns), np.uint8)
    _convert(np.ascontiguousarray(rgb), luma, blue, red)
    return luma, blue, red


@kernel
def _convert(rgb: Bytes, luma: Bytes, blue: Bytes, red: Bytes) -> None:
    rows, columns = blue.shape
    for row in range(rows):
        for column in range(columns):
            blue_sum = red_sum = 0.0
            for y in range(2 * row, 2 * row + 2):
                for x in range(2 * column, 2 * column + 2):
                    grey = _RED * rgb[y, x, 0] + _GREEN * rgb[y, x, 1] + _BLUE * rgb[y, x, 2]
                    luma[y, x] = np.int32(16.5 + grey * _LUMA_SCALE)
                    blue_sum += rgb[y, x, 2] - grey
                    red_sum += rgb[y, x, 0] - grey
            blue[row, column] = np.int32(128.5 + blue_sum * (_BLUE_SCALE / 4))
            red[row, column] = np.int32(128.5 + red_sum * (_RED_SCALE / 4))
