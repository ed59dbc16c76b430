"""Kernels that move samples between two frames' grids, by one shift for each block.

Planes are whole blocks high and wide, with a `MARGIN` all round. Shifts are in `phases`, so that
a block has the same fraction in whichever tile it lies.

Reference: `tests/references/filters/merging.py`.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.cfa import CFA
from isp_sdk.filters.borders import Floats
from isp_sdk.filters.merging.alignment import BLOCK
from isp_sdk.filters.merging.cells import CELL
from isp_sdk.kernels import simd
from isp_sdk.kernels.fours import load_fours, store_fours
from isp_sdk.kernels.simd import LANES, helper, kernel

Phases = NDArray[np.intp]

PHASES = 64
"""In a pixel."""
MARGIN = 32
APRON = 1
"""The samples before a block that still reach into it."""

_TAPS, _SPREAD = 6, 2
_LINES, _WIDTH = BLOCK + _SPREAD - 1, 2 * LANES
_FRACTIONS = np.arange(PHASES)[:, None] / PHASES


def _lanczos(distances: NDArray[np.float64], lobes: int) -> Floats:
    weights = np.sinc(distances) * np.sinc(distances / lobes)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def _tent(distances: NDArray[np.float64], power: float = 1) -> Floats:
    weights = (1 - np.abs(distances)).clip(0) ** power
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


SHARP = _lanczos(np.arange(-2, 4) - _FRACTIONS, 3)
"""By phase, the weights that interpolate after the third of six pixels."""
SMOOTH = _tent(np.arange(-2, 4) - _FRACTIONS)
"""Likewise, from the middle two alone."""
SPREAD = _tent(np.arange(-1, 1) + _FRACTIONS, 1.25)
"""By phase, how much the samples before and after a pixel count for it."""


class Sites(NamedTuple):
    """By colour, how much each site counts: enough periods for a block that starts anywhere."""

    table: Floats
    down: int
    across: int

    @staticmethod
    @lru_cache(maxsize=64)
    def of(cfa: CFA, holes: float = 0) -> "Sites":
        shape = np.add(cfa.shape, (_LINES, _WIDTH))
        colors = cfa.colours(*shape) == np.arange(3)[:, None, None]
        return Sites(
            np.array(colors * np.where(cfa.holes(*shape), holes, 1), np.float32), *cfa.shape
        )


def in_phases(shifts: Floats) -> Phases:
    return np.rint(shifts * PHASES).astype(np.intp)


def room_for_residuals(rows: int, columns: int) -> Floats:
    return np.empty((rows, columns, _LINES, _WIDTH), np.float32)


def find_residuals(
    base: Floats,
    mosaic: Floats,
    corner: tuple[int, int],
    gain: float,
    sites: Sites,
    phases: Phases,
    limits: Floats,
    residuals: Floats,
) -> Floats:
    """What another frame's samples × `gain` have over the `base`, interpolated at their places.

    `corner` is where the planes' first block would lie in `mosaic`, were it not shifted. Gives
    the residuals' means over each cell's pixels: by colour, and that of their squares.

    A square counts for no more than its cell's limit, and a residual past that is taken as 0. So
    a stuck pixel or a raindrop is dropped alone, and only many together condemn their cell.
    """
    means = np.empty((4, *limits.shape), np.float32)
    room = np.empty((_LINES + _TAPS - 1, _WIDTH), np.float32)
    _residuals(base, mosaic, corner, float(gain), sites, phases, SHARP, room, residuals)
    _without_outliers(residuals, sites, phases, limits, means)
    return means


def spread_residuals(
    residuals: Floats, sites: Sites, phases: Phases, trust: Floats, sums: Floats, weights: Floats
) -> None:
    """Adds them to the pixels that they lie between, at a `trust` that is by colour and cell."""
    room = np.empty((2, _LINES, LANES), np.float32)
    _spread(residuals, sites, phases, SPREAD, trust, room, sums, weights)


def move_plane(
    plane: Floats, corner: tuple[int, int], phases: Phases, sharp: bool, gain: float, out: Floats
) -> None:
    """Fills the blocks of `out` from a larger plane, whose edge repeats. They start at `corner`."""
    room = np.empty((BLOCK + _TAPS, _WIDTH), np.float32)
    _move(plane, *corner, phases, SHARP if sharp else SMOOTH, sharp, float(gain), room, out)


@helper
def _along(values: Floats, y: int, x: int, taps: Floats, phase: int, unused: int) -> simd.Vector:
    """So many taps at either end are `unused`."""
    total = simd.floats(0)
    for tap in range(unused, _TAPS - unused):
        total = simd.multiply_add(simd.load(values, (y, x + tap)), taps[phase, tap], total)
    return total


@helper
def _down(values: Floats, y: int, x: int, taps: Floats, phase: int, unused: int) -> simd.Vector:
    total = simd.floats(0)
    for tap in range(unused, _TAPS - unused):
        total = simd.multiply_add(simd.load(values, (y + tap, x)), taps[phase, tap], total)
    return total


@helper
def _first_sample(block: int, shift: int) -> tuple[int, int]:
    """Where the block's apron starts in the other frame, and how far past a pixel it lies."""
    return block * BLOCK - (-shift) // PHASES - APRON, -shift % PHASES


@kernel
def _residuals(
    base: Floats,
    mosaic: Floats,
    corner: tuple[int, int],
    gain: float,
    sites: Sites,
    phases: Phases,
    taps: Floats,
    room: Floats,
    residuals: Floats,
) -> None:
    (top, left), table, before = corner, sites.table, MARGIN - APRON - (_TAPS // 2 - 1)
    for row in range(phases.shape[0]):
        for column in range(phases.shape[1]):
            y, lower = _first_sample(row, phases[row, column, 0])
            x, right = _first_sample(column, phases[row, column, 1])
            v, u, out = y % sites.down, x % sites.across, residuals[row, column]
            y = min(max(y + top, 0), len(mosaic) - _LINES)
            x = min(max(x + left, 0), mosaic.shape[1] - _WIDTH)
            for line in range(_LINES):
                for lane in range(0, _WIDTH, LANES):
                    simd.store(out, (line, lane), simd.load(mosaic, (y + line, x + lane)) * gain)
            for color in range(3):
                plane, start = base[color], (row * BLOCK + before, column * BLOCK + before)
                for line in range(len(room)):
                    for lane in range(0, _WIDTH, LANES):
                        along = _along(plane, start[0] + line, start[1] + lane, taps, right, 0)
                        simd.store(room, (line, lane), along)
                for line in range(_LINES):
                    for lane in range(0, _WIDTH, LANES):
                        own = simd.load(table, (color, v + line, u + lane))
                        seen = _down(room, line, lane, taps, lower, 0) * own
                        simd.store(out, (line, lane), simd.load(out, (line, lane)) - seen)


@kernel
def _without_outliers(
    residuals: Floats, sites: Sites, phases: Phases, limits: Floats, means: Floats
) -> None:
    table = sites.table
    for row in range(phases.shape[0]):
        for column in range(phases.shape[1]):
            v = _first_sample(row, phases[row, column, 0])[0] % sites.down
            u = _first_sample(column, phases[row, column, 1])[0] % sites.across + APRON
            block, x = residuals[row, column], column * BLOCK // CELL
            for cell in range(BLOCK // CELL):
                y, first = row * BLOCK // CELL + cell, APRON + cell * CELL
                limit = load_fours(limits, (y, x))
                red = green = blue = squares = simd.floats(0)
                for line in range(first if cell else 0, first + CELL):
                    residual = simd.load(block, (line, APRON))
                    square = residual * residual
                    residual = simd.if_at_least(limit, square, residual, 0)
                    simd.store(block, (line, APRON), residual)
                    if block[line, 0] ** 2 > limits[y, x]:
                        block[line, 0] = 0
                    if line >= first:
                        is_red = simd.load(table, (0, v + line, u))
                        is_green = simd.load(table, (1, v + line, u))
                        is_blue = simd.load(table, (2, v + line, u))
                        red, green = red + residual * is_red, green + residual * is_green
                        blue = blue + residual * is_blue
                        square = simd.minimum(square, limit)
                        squares = squares + square * (is_red + is_green + is_blue)
                store_fours(means, (0, y, x), red * CELL**-2.0)
                store_fours(means, (1, y, x), green * CELL**-2.0)
                store_fours(means, (2, y, x), blue * CELL**-2.0)
                store_fours(means, (3, y, x), squares * CELL**-2.0)


@kernel
def _spread(
    residuals: Floats,
    sites: Sites,
    phases: Phases,
    spread: Floats,
    trust: Floats,
    room: Floats,
    sums: Floats,
    weights: Floats,
) -> None:
    table = sites.table
    for row in range(phases.shape[0]):
        for column in range(phases.shape[1]):
            y, lower = _first_sample(row, phases[row, column, 0])
            x, right = _first_sample(column, phases[row, column, 1])
            v, u, block = y % sites.down, x % sites.across, residuals[row, column]
            for color in range(3):
                for line in range(_LINES):
                    total = count = simd.floats(0)
                    for tap in range(_SPREAD):
                        own = simd.load(table, (color, v + line, u + tap))
                        residual = simd.load(block, (line, tap)) * own
                        total = simd.multiply_add(residual, spread[right, tap], total)
                        count = simd.multiply_add(own, spread[right, tap], count)
                    simd.store(room, (0, line, 0), total)
                    simd.store(room, (1, line, 0), count)
                for line in range(BLOCK):
                    total = count = simd.floats(0)
                    for tap in range(_SPREAD):
                        total = total + simd.load(room, (0, line + tap, 0)) * spread[lower, tap]
                        count = count + simd.load(room, (1, line + tap, 0)) * spread[lower, tap]
                    top, left = row * BLOCK + line, column * BLOCK
                    weight = load_fours(trust, (color, top // CELL, left // CELL))
                    place = color, MARGIN + top, MARGIN + left
                    simd.store(sums, place, simd.load(sums, place) + total * weight)
                    simd.store(weights, place, simd.load(weights, place) + count * weight)


@helper
def _move_block(
    plane: Floats,
    start: tuple[int, int],
    phases: tuple[int, int],
    taps: Floats,
    unused: int,
    gain: float,
    room: Floats,
    out: Floats,
    place: tuple[int, int],
) -> None:
    (height, width), (y, x), spare = plane.shape, start, BLOCK + _TAPS - 1
    for line in range(unused, spare - unused):
        source = min(max(y + line, 0), height - 1)
        if 0 <= x <= width - spare:
            along = _along(plane, source, x, taps, phases[1], unused)
        else:
            for lane in range(spare):
                room[spare, lane] = plane[source, min(max(x + lane, 0), width - 1)]
            along = _along(room, spare, 0, taps, phases[1], unused)
        simd.store(room, (line, 0), along * gain)
    for line in range(BLOCK):
        simd.store(out, (place[0] + line, place[1]), _down(room, line, 0, taps, phases[0], unused))


@kernel
def _move(
    plane: Floats,
    top: int,
    left: int,
    phases: Phases,
    taps: Floats,
    sharp: bool,
    gain: float,
    room: Floats,
    out: Floats,
) -> None:
    before = _TAPS // 2 - 1
    for row in range(phases.shape[0]):
        for column in range(phases.shape[1]):
            y, lower = divmod(phases[row, column, 0], PHASES)
            x, right = divmod(phases[row, column, 1], PHASES)
            start = top + row * BLOCK + y - before, left + column * BLOCK + x - before
            place = MARGIN + row * BLOCK, MARGIN + column * BLOCK
            if sharp:  # apart, so that the loops over the taps are unrolled
                _move_block(plane, start, (lower, right), taps, 0, gain, room, out, place)
            else:
                _move_block(plane, start, (lower, right), taps, 2, gain, room, out, place)
