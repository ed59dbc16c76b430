"""Follows square tiles of one grey picture into another (Lucas and Kanade, 1981).

Reference: `tests/references/filters/merging.py`.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.filters.borders import Floats
from isp_sdk.kernels import simd
from isp_sdk.kernels.simd import LANES, helper, kernel

SIDE = LANES
STRIDE = SIDE // 2
DAMPING = 0.02
"""Of the gradients' energy. It keeps a tile from sliding along an edge."""

_SAME_GUESS = 0.25  # pixels


class Tiles(NamedTuple):
    """Each is (rows, columns). A tile that has left the other picture has an infinite `cost`."""

    down: Floats
    across: Floats
    cost: Floats
    """The variance of the two pictures' difference."""
    level: Floats
    other_level: Floats
    energy_down: Floats
    """The mean square of the reference's gradient."""
    energy_across: Floats
    energy_mixed: Floats
    other_energy: Floats
    reducible: Floats
    """How much of the cost one more step promises to remove."""

    @property
    def shifts(self) -> Floats:
        return np.dstack([self.down, self.across])

    @property
    def energy(self) -> Floats:
        return self.energy_down + self.energy_across


def follow(
    reference: Floats,
    other: Floats,
    guesses: Floats,
    steps: int = 0,
    where: NDArray[np.bool_] | None = None,
    elsewhere: Tiles | None = None,
) -> Tiles:
    """Takes the best of each tile's `guesses`, (count, rows, columns, 2), and refines that."""
    shape = guesses.shape[1:3]
    found = np.array(elsewhere or np.zeros((len(Tiles._fields), *shape)), np.float32)
    where = np.ones(shape, np.bool_) if where is None else where
    _follow(reference, other, np.ascontiguousarray(guesses, np.float32), steps, where, found)
    return Tiles(*found)


@helper
def _start(tile: int, shift: float, size: int) -> int:
    """Moved inwards until it lies in both pictures, with room for gradients; or -1."""
    whole = math.floor(shift)
    first, last = max(1, 1 - whole), min(size - SIDE - 1, size - SIDE - 2 - whole)
    wanted = tile * STRIDE - STRIDE // 2
    start = min(max(wanted, first), last)
    return start if first <= last and abs(start - wanted) <= 2 * SIDE else -1


@helper
def _mean(total: simd.Vector) -> float:
    return float(simd.lane_sum(total)) / SIDE**2


@kernel
def _measure(
    reference: Floats, other: Floats, row: int, column: int, down: float, across: float
) -> tuple[float, float, float, float, float, float, float, float, float]:
    """`Tiles`' fields from `cost` on, and the difference's product with each gradient."""
    top, x = _start(row, down, reference.shape[0]), _start(column, across, reference.shape[1])
    if min(top, x) < 0:
        return math.inf, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    dy, dx = math.floor(down), math.floor(across)
    lower, right = down - dy, across - dx
    level = d = dd = gy = gx = yy = xx = xy = yd = xd = energy = simd.floats(0)
    for y in range(top, top + SIDE):
        v, u = y + dy, x + dx
        above, below = simd.load(other, (v, u)), simd.load(other, (v + 1, u))
        after, diagonal = simd.load(other, (v, u + 1)), simd.load(other, (v + 1, u + 1))
        near, far = above + (after - above) * right, below + (diagonal - below) * right
        own = simd.load(reference, (y, x))
        difference = near + (far - near) * lower - own
        slope_y = (simd.load(reference, (y + 1, x)) - simd.load(reference, (y - 1, x))) * 0.5
        slope_x = (simd.load(reference, (y, x + 1)) - simd.load(reference, (y, x - 1))) * 0.5
        rise, run = below - simd.load(other, (v - 1, u)), after - simd.load(other, (v, u - 1))
        level, d, dd = level + own, d + difference, dd + difference * difference
        gy, gx, energy = gy + slope_y, gx + slope_x, energy + rise * rise + run * run
        yy, xx, xy = yy + slope_y * slope_y, xx + slope_x * slope_x, xy + slope_x * slope_y
        yd, xd = yd + slope_y * difference, xd + slope_x * difference
    offset = _mean(d)
    return (
        max(_mean(dd) - offset**2, 0.0),
        _mean(level),
        _mean(level) + offset,
        _mean(yy),
        _mean(xx),
        _mean(xy),
        _mean(energy) / 4,
        _mean(yd) - _mean(gy) * offset,
        _mean(xd) - _mean(gx) * offset,
    )


@helper
def _step(measured: tuple[float, ...]) -> tuple[float, float]:
    damping = DAMPING * (measured[3] + measured[4]) + 1e-30
    yy, xx, xy = measured[3] + damping, measured[4] + damping, measured[5]
    scale, yd, xd = 1 / (yy * xx - xy * xy), measured[7], measured[8]
    return (xy * xd - xx * yd) * scale, (xy * yd - yy * xd) * scale


@kernel
def _follow(
    reference: Floats,
    other: Floats,
    guesses: Floats,
    steps: int,
    where: NDArray[np.bool_],
    found: Floats,
) -> None:
    for row in range(found.shape[1]):
        for column in range(found.shape[2]):
            if not where[row, column]:
                continue
            down = across = lower = right = 0.0
            best = math.inf, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
            for attempt in range(len(guesses) + steps):
                if attempt < len(guesses):
                    y: float = np.float64(guesses[attempt, row, column, 0])
                    x: float = np.float64(guesses[attempt, row, column, 1])
                    if attempt and max(abs(y - down), abs(x - across)) < _SAME_GUESS:
                        continue
                else:
                    y, x = down + min(max(lower, -2.0), 2.0), across + min(max(right, -2.0), 2.0)
                tried = _measure(reference, other, row, column, y, x)
                if attempt == 0 or tried[0] < best[0]:
                    down, across, best = y, x, tried
                    lower, right = _step(best)
                elif attempt >= len(guesses):
                    break
            found[0, row, column], found[1, row, column] = down, across
            for field in range(2, len(found) - 1):
                found[field, row, column] = best[field - 2]
            found[-1, row, column] = -lower * best[7] - right * best[8]
