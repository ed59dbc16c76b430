"""A smooth gain that lifts dark regions to one level, so that the network meets no darker ones.

It is √(1 + (level / mean)²). So it leaves bright regions as they are, and under the level a scene
gives the same picture at any scale.

Reference: `tests/references/network/brightness.py`.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.cfa import CFA
from isp_sdk.filters.borders import Floats
from isp_sdk.kernels import simd
from isp_sdk.kernels.simd import LANES, kernel
from isp_sdk.kernels.spans import load_span, store_span

CELL = 16
"""Brightness is measured in squares of this many pixels, which start at the mosaic's corner."""
CELL_WEIGHTS = np.array([1, 8, 16, 8, 1], np.float32)
"""A steep tail spreads the step from a window to a dark room over several cells."""
REACH = 3 * CELL
DARKEST = 1e-8
"""Added to every level. It lies under one code of 24 bits."""

_OFFSETS = (np.arange(CELL, dtype=np.float32) + 0.5) / CELL - 0.5
_SHARES = {count: np.stack([-_OFFSETS, _OFFSETS]).clip(0).repeat(count, 1) for count in (1, 3)}
"""By the count of channels: the weights of the cells before and after, along a cell."""


class SmoothGain(NamedTuple):
    """With the foot, all that linear samples get ahead of a network, and lose after it."""

    logarithms: Floats | None
    """At the middle of each cell, and interpolated linearly between those. None is no gain."""
    foot: float
    """Added before the gain."""

    @staticmethod
    def of(mosaic: Floats, cfa: CFA, foot: float, level: float | None) -> "SmoothGain":
        if not level:
            return SmoothGain(None, foot)
        height, width = mosaic.shape
        measured = ~cfa.holes(cfa.shape[0], width)
        columns = np.zeros((2, -(-height // CELL), width), np.float32)
        _sum_columns(mosaic, measured, float(foot), columns[0], columns[1])
        sums, counts = (
            cv2.sepFilter2D(cells, -1, CELL_WEIGHTS, CELL_WEIGHTS, borderType=cv2.BORDER_CONSTANT)
            for cells in np.add.reduceat(columns, np.arange(0, width, CELL), axis=2)
        )
        shortfall = level / (sums / np.maximum(counts, 1) + DARKEST)
        return SmoothGain(np.asarray(np.log1p(shortfall**2) / 2, np.float32), foot)

    def at(self, rows: NDArray[np.intp], columns: NDArray[np.intp]) -> Floats:
        """(rows, columns) gains."""
        if self.logarithms is None:
            return np.ones((len(rows), len(columns)), np.float32)
        return np.exp(_between(_between(self.logarithms, columns, 1), rows, 0))

    def apply(self, mosaic: Floats) -> None:
        """In place."""
        self._scale(mosaic, 0, 1.0, float(self.foot), 0.0)

    def remove(self, band: Floats, top: int) -> None:
        """In place, from contiguous rows × width × channels that start at row `top`."""
        self._scale(band, top, -1.0, 0.0, float(self.foot))

    def _scale(self, samples: Floats, top: int, power: float, added: float, taken: float) -> None:
        if self.logarithms is not None:
            rows, shares = samples.reshape(len(samples), -1), _SHARES[samples[0, 0].size]
            _scale_rows(rows, top, self.logarithms, shares, power, added, taken)
        elif self.foot:
            samples += np.float32(added - taken)


def _between(values: Floats, pixels: NDArray[np.intp], axis: int) -> Floats:
    cells, shares = pixels // CELL, np.expand_dims(_SHARES[1][:, pixels % CELL], 2 - axis)
    own, before, after = (values.take(cells + step, axis, mode="clip") for step in (0, -1, 1))
    return np.asarray(own + (before - own) * shares[0] + (after - own) * shares[1])


@kernel
def _sum_columns(
    mosaic: Floats, measured: NDArray[np.bool_], foot: float, sums: Floats, counts: Floats
) -> None:
    """Of magnitudes, since noise that nobody stated can take a mean below zero."""
    for y in range(len(mosaic)):
        row, known = mosaic[y], measured[y % len(measured)]
        total, count = sums[y // CELL], counts[y // CELL]
        for x in range(len(row)):
            total[x] += abs(row[x] + np.float32(foot)) if known[x] else np.float32(0)
            count[x] += np.float32(known[x])


@kernel
def _scale_rows(
    values: Floats,
    top: int,
    logarithms: Floats,
    shares: Floats,
    power: float,
    added: float,
    taken: float,
) -> None:
    (height, width), run = logarithms.shape, shares.shape[1]
    for y in range(len(values)):
        row, cell, offset = values[y], (top + y) // CELL, ((top + y) % CELL + 0.5) / CELL - 0.5
        near, far = (
            logarithms[cell],
            logarithms[min(max(cell + (1 if offset > 0 else -1), 0), height - 1)],
        )
        share = abs(offset)
        before = own = power * (near[0] + (far[0] - near[0]) * share)
        for column in range(width):
            following = min(column + 1, width - 1)
            after = power * (near[following] + (far[following] - near[following]) * share)
            for x in range(0, min(run, len(row) - column * run), LANES):
                logarithm = simd.multiply_add(simd.load(shares, (0, x)), before - own, own)
                logarithm = simd.multiply_add(simd.load(shares, (1, x)), after - own, logarithm)
                lifted = (load_span(row, column * run + x) + added) * simd.exp(logarithm)
                store_span(row, column * run + x, lifted - taken)
            before, own = own, after
