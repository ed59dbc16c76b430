"""The blur that a motion leaves, as a short list of taps for each block of pixels.

Reference: `tests/references/filters/deblur/path_blur.py`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.filters.deblur.maps import Floats
from isp_sdk.kernels.compiling import kernel
from isp_sdk.kernels.simd import LANES, floats, load, multiply_add, store

_FAINT = 0.2  # of the mean tap


class Factor(NamedTuple):
    """For each pixel of a picture."""

    values: Floats
    blocks: NDArray[np.bool_]
    """Those in which it is not negligible. In the others it counts as 0."""

    @classmethod
    def of(cls, values: Floats) -> "Factor":
        rows = values.reshape(-1, LANES, values.shape[1]).max(axis=1)
        return cls(values, rows.reshape(len(rows), -1, LANES).max(axis=2) > 1e-3)


class PathBlur:
    """The mean of a picture over shifts. What lies outside the picture counts as 0."""

    def __init__(self, shifts: Floats) -> None:
        """`shifts` is rows × columns of blocks × 2 × instants: x and y, to what a pixel sees."""
        rows, columns, _, instants = shifts.shape
        shifts = np.ascontiguousarray(shifts.reshape(-1, 2, instants), np.float32)
        self._reach = reach = int(np.abs(shifts).max()) + 2
        self._padded_shape = rows * LANES + 2 * reach, columns * LANES + 2 * reach
        self._counts = np.zeros(len(shifts), np.int32)
        self._offsets = np.empty((len(shifts), 4 * instants), np.int32)
        self._weights = np.empty(self._offsets.shape, np.float32)
        stride = self._padded_shape[1]
        slots = np.full((2 * reach + 1) * stride, -1, np.int32)
        _list_taps(shifts, reach, stride, slots, self._counts, self._offsets, self._weights)
        self._padded = {way: np.zeros(self._padded_shape, np.float32) for way in (1, -1)}

    def add(
        self, picture: Floats, before: Factor, after: Factor, out: Floats, way: int = 1
    ) -> None:
        """Adds `after × blur(before × picture)`. A `way` of −1 reverses the path.

        Each way must always get the same blocks `before`, and one thread at a time.
        """
        taps = self._counts, self._offsets, self._weights
        _add(picture, before, self._padded[way], self._reach, way, *taps, after, out)


@kernel
def _list_taps(
    shifts: Floats,
    reach: int,
    stride: int,
    slots: NDArray[np.int32],
    counts: NDArray[np.int32],
    offsets: NDArray[np.int32],
    weights: Floats,
) -> None:
    middle = reach * stride + reach
    for block in range(len(shifts)):
        for instant in range(shifts.shape[2]):
            x, y = shifts[block, 0, instant] + reach, shifts[block, 1, instant] + reach
            for corner in range(4):
                row, column = int(y) + corner // 2, int(x) + corner % 2
                offset = row * stride + column
                if slots[offset] < 0:
                    slots[offset] = counts[block]
                    offsets[block, counts[block]], weights[block, counts[block]] = (
                        offset - middle,
                        0,
                    )
                    counts[block] += 1
                share = (1 - abs(y - row)) * (1 - abs(x - column))
                weights[block, slots[offset]] += share / shifts.shape[2]
        for tap in range(counts[block]):
            slots[offsets[block, tap] + middle] = -1
        # The faintest taps cost as much as any, and hardly change the blur.
        least, kept, total = _FAINT / counts[block], 0, 0.0
        for tap in range(counts[block]):
            if weights[block, tap] >= least:
                offsets[block, kept], weights[block, kept] = (
                    offsets[block, tap],
                    weights[block, tap],
                )
                kept, total = kept + 1, total + weights[block, tap]
        counts[block] = kept
        for tap in range(kept):
            weights[block, tap] /= total


@kernel
def _add(
    picture: Floats,
    before: Factor,
    padded: Floats,
    reach: int,
    way: int,
    counts: NDArray[np.int32],
    offsets: NDArray[np.int32],
    weights: Floats,
    after: Factor,
    out: Floats,
) -> None:
    """Along whole rows, which the cache fetches ahead, and four at a time, as sums in flight."""
    height, columns, ready = len(out), out.shape[1] // LANES, 0
    flat, stride = padded.reshape(-1), padded.shape[1]
    for top in range(0, height, 4):
        first, ready = ready, min(top + 4 + reach, height)
        for y in range(first, ready):
            for column in range(columns):
                if before.blocks[y // LANES, column]:
                    x = column * LANES
                    product = load(picture, (y, x)) * load(before.values, (y, x))
                    store(padded, (y + reach, x + reach), product)
        for column in range(columns):
            if not after.blocks[top // LANES, column]:
                continue
            block, x = top // LANES * columns + column, column * LANES
            steps, shares, start = (
                offsets[block],
                weights[block],
                (top + reach) * stride + x + reach,
            )
            a = b = c = d = floats(0.0)
            for tap in range(counts[block]):
                at, weight = start + way * steps[tap], shares[tap]
                a = multiply_add(load(flat, (at,)), weight, a)
                b = multiply_add(load(flat, (at + stride,)), weight, b)
                c = multiply_add(load(flat, (at + 2 * stride,)), weight, c)
                d = multiply_add(load(flat, (at + 3 * stride,)), weight, d)
            for row, total in enumerate((a, b, c, d)):
                place = top + row, x
                store(out, place, multiply_add(total, load(after.values, place), load(out, place)))
