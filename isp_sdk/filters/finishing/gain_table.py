"""Multiplies each pixel by the gain that a table has for its place and brightness.

Reference: `tests/references/filters/finishing/gain_table.py`.
"""

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.frame import Samples
from isp_sdk.core.framing import Placement
from isp_sdk.core.geometry import Rect
from isp_sdk.core.tone_gains import GainTable
from isp_sdk.kernels.simd import LANES, exp, helper, kernel, log, maximum, minimum
from isp_sdk.kernels.spans import load_rgb, store_span


def apply_table(
    pixels: Samples,
    table: GainTable,
    to_table: NDArray[np.float64],
    placement: Placement,
    region: Rect,
) -> Samples:
    """In place, on a contiguous region of linear RGB. Returns the gains, H × W.

    `to_table` takes the pixels to the colours that the table's weights are for.
    """
    guide = np.vstack([to_table, np.matmul(table.weights[:3], to_table), [*table.weights[3:], 0]])
    levels, count = np.empty(region.shape, np.float32), np.float32(table.gains.shape[2])
    flat, gamma = pixels.reshape(-1), np.float32(table.gamma)
    _find_levels(flat, guide.astype(np.float32), gamma, count, levels.reshape(-1))
    rows, columns = (_places(table, placement, region, axis) for axis in (0, 1))
    _multiply(pixels, table.gains, rows, columns, levels)
    return levels


def _places(table: GainTable, placement: Placement, region: Rect, axis: int) -> Samples:
    captured = placement.captured(np.arange(region[axis], region[axis + 2]), axis)
    nodes = (captured - table.origin[axis]) / table.spacing[axis]
    return np.asarray(nodes.clip(0, table.gains.shape[axis] - 1), np.float32)


@kernel
def _find_levels(
    pixels: Samples, guide: Samples, gamma: np.float32, count: np.float32, levels: Samples
) -> None:
    """`guide` has three rows for the table's colours, their weighted sum, and the ends' weights."""
    for start in range(0, len(levels), LANES):
        red, green, blue = load_rgb(pixels, 3 * start)
        first = red * guide[0, 0] + green * guide[0, 1] + blue * guide[0, 2]
        second = red * guide[1, 0] + green * guide[1, 1] + blue * guide[1, 2]
        third = red * guide[2, 0] + green * guide[2, 1] + blue * guide[2, 2]
        light = red * guide[3, 0] + green * guide[3, 1] + blue * guide[3, 2]
        light = light + minimum(minimum(first, second), third) * guide[4, 0]
        light = light + maximum(maximum(first, second), third) * guide[4, 1]
        light = minimum(maximum(light, 1e-30), 1.0)  # NaN becomes the darkest
        store_span(levels, start, minimum(exp(log(light) * gamma) * count, count - 1))


@helper
def between(place: np.float32, count: int) -> tuple[np.uintp, np.uintp, np.float32]:
    """The entries on either side of a place from 0 to `count` - 1, and the second's share."""
    below = int(place)
    return np.uintp(below), np.uintp(min(below + 1, count - 1)), place - np.float32(below)


@kernel
def _multiply(
    pixels: Samples, gains: Samples, rows: Samples, columns: Samples, levels: Samples
) -> None:
    """Each pixel's level is replaced by its gain."""
    for y in range(len(pixels)):
        top, bottom, down = between(rows[y], gains.shape[0])
        for x in range(pixels.shape[1]):
            left, right, across = between(columns[x], gains.shape[1])
            lower, upper, up = between(levels[y, x], gains.shape[2])
            gain = np.float32(0)
            for row, share in ((top, np.float32(1) - down), (bottom, down)):
                dark, light = gains[row, left, lower], gains[row, left, upper]
                dark += across * (gains[row, right, lower] - dark)
                light += across * (gains[row, right, upper] - light)
                gain += share * (dark + up * (light - dark))
            levels[y, x] = gain
            for color in range(3):
                pixels[y, x, color] *= gain
