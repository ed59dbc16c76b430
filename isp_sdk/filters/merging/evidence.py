"""All that the frames measured, as weighted residuals over a picture that is refined by them.

Reference: `tests/references/filters/merging.py`.
"""

from typing import NamedTuple

import numpy as np

from isp_sdk.filters.borders import Floats
from isp_sdk.filters.merging.blocks import MARGIN, Sites
from isp_sdk.filters.merging.cells import CELL
from isp_sdk.kernels import simd
from isp_sdk.kernels.fours import load_fours, store_fours
from isp_sdk.kernels.simd import LANES, helper, kernel
from isp_sdk.kernels.spans import load_rgb, store_rgb, store_span

_TINY = 1e-12


class Reference(NamedTuple):
    """Means over each cell's pixels. The first three are by colour."""

    residuals: Floats
    base: Floats
    weights: Floats
    squares: Floats
    """Of the residuals."""
    detail: Floats
    """The square of the base's green, less its neighbours'."""


class Evidence(NamedTuple):
    """Each has a plane for each colour, with a `MARGIN` all round."""

    base: Floats
    sums: Floats
    """Of the samples' residuals over the base, times their weights."""
    weights: Floats
    """One over the variance of their mean. It is 0 where a colour was never measured."""

    @staticmethod
    def none(height: int, width: int) -> "Evidence":
        # Not `np.zeros`: its pages would fault twice, as the kernels read before they write.
        return Evidence(*np.full((3, 3, height + 2 * MARGIN, width + 2 * MARGIN), 0, np.float32))

    @property
    def shape(self) -> tuple[int, int]:
        return self.base.shape[1] - 2 * MARGIN, self.base.shape[2] - 2 * MARGIN

    def rebase(self, band: Floats, top: int, shares: Floats) -> None:
        """Takes these rows of RGB as the base, at these `shares` by cell.

        What was measured stays the same.
        """
        _rebase(*self, np.ascontiguousarray(band).reshape(len(band), -1), top, shares)

    def repeat_edges(self, height: int, width: int) -> None:
        """Of the base, beyond this size."""
        base, bottom, right = self.base, MARGIN + height, MARGIN + width
        base[:, :, :MARGIN], base[:, :, right:] = (
            base[:, :, MARGIN, None],
            base[:, :, right - 1, None],
        )
        base[:, :MARGIN], base[:, bottom:] = base[:, MARGIN, None], base[:, bottom - 1, None]

    def against(self, mosaic: Floats, sites: Sites) -> Reference:
        """What the reference's own samples show of the base. They are as large as that."""
        cells = np.empty((11, *np.floor_divide(self.shape, CELL)), np.float32)
        _against(self.base, self.weights, mosaic, sites, cells)
        return Reference(cells[:3], cells[3:6], cells[6:9], cells[9], cells[10])

    def start(self, mosaic: Floats, sites: Sites, weights: Floats, kept: Floats) -> None:
        """With the reference's samples, and the share of the weights so far that is `kept`."""
        _start(*self, mosaic, sites, weights, kept)

    def pixels(self, top: int, bottom: int, width: int) -> Floats:
        """These rows of the base, as RGB."""
        band = np.empty((bottom - top, 3 * width), np.float32)
        _interleave(self.base, top, band)
        return band.reshape(len(band), width, 3)

    def mosaic(self, sites: Sites, height: int, width: int) -> tuple[Floats, Floats]:
        """The mean of what was measured in each site's own colour; and the sites' weights.

        Those are summed by colour over each cell, and leave out the event sites.
        """
        mosaic = np.empty((height, width), np.float32)
        weights = np.empty((3, *np.floor_divide(self.shape, CELL)), np.float32)
        _sample(*self, sites, mosaic, weights)
        return mosaic, weights

    def brightness_errors(self, feet: Floats) -> Floats:
        """Summed over each cell: the mean residual² × its weight; and that weight.

        Errors grow with the light, so they are measured in units of √(base + the cell's foot).
        """
        errors = np.empty((2, *feet.shape), np.float32)
        _errors(*self, feet, errors)
        return errors

    def correct(self, feet: Floats, brightness: Floats, color: Floats) -> None:
        """Moves the base towards the samples, against what these weights by cell hold it with.

        Every sample tells of its pixel's brightness, whatever its colour. What is then left is an
        error of colour, which neighbours share.
        """
        room = np.zeros((3, 7, self.base.shape[2]), np.float32)
        _correct(*self, np.array([feet, brightness, color]), room)

    def settle(self, hold: Floats) -> None:
        """Makes the base the samples' own mean, where they outweigh `hold`, by cell."""
        _settle(*self, hold)


@helper
def _step(
    base: Floats, sums: Floats, weights: Floats, place: tuple[int, ...], by: simd.Vector
) -> None:
    simd.store(base, place, simd.load(base, place) + by)
    simd.store(sums, place, simd.load(sums, place) - simd.load(weights, place) * by)


@helper
def _unit(base: Floats, place: tuple[int, ...], foot: simd.Vector) -> simd.Vector:
    return simd.square_root(simd.maximum(simd.load(base, place), 0) + foot)


@helper
def _of_all_colors(
    base: Floats, sums: Floats, weights: Floats, y: int, x: int, foot: simd.Vector
) -> tuple[simd.Vector, simd.Vector]:
    total = weight = simd.floats(0)
    for color in range(3):
        unit = _unit(base, (color, y, x), foot)
        total = total + simd.load(sums, (color, y, x)) * unit
        weight = weight + simd.load(weights, (color, y, x)) * unit * unit
    return total, weight


@kernel
def _rebase(
    base: Floats, sums: Floats, weights: Floats, band: Floats, top: int, shares: Floats
) -> None:
    for y in range(len(band)):
        for x in range(0, band.shape[1] // 3, LANES):
            colors, share = (
                load_rgb(band[y], 3 * x),
                load_fours(shares, ((top + y) // CELL, x // CELL)),
            )
            for color in range(3):
                place = color, MARGIN + top + y, MARGIN + x
                step = (colors[color] - simd.load(base, place)) * share
                _step(base, sums, weights, place, step)


@kernel
def _interleave(base: Floats, top: int, band: Floats) -> None:
    for y in range(len(band)):
        for x in range(0, band.shape[1] // 3, LANES):
            v, u = MARGIN + top + y, MARGIN + x
            red, green = simd.load(base, (0, v, u)), simd.load(base, (1, v, u))
            store_rgb(band[y], 3 * x, red, green, simd.load(base, (2, v, u)))


@helper
def _across(base: Floats, y: int, x: int) -> simd.Vector:
    sides = simd.load(base, (1, y, x - 1)) + simd.load(base, (1, y, x + 1))
    return sides + simd.load(base, (1, y, x)) * 2


@kernel
def _against(base: Floats, weights: Floats, mosaic: Floats, sites: Sites, cells: Floats) -> None:
    for row in range(cells.shape[1]):
        for x in range(0, mosaic.shape[1], LANES):
            squares, details, u = simd.floats(0), simd.floats(0), x % sites.across
            for color in range(3):
                residuals = levels = totals = simd.floats(0)
                for y in range(row * CELL, (row + 1) * CELL):
                    place = color, MARGIN + y, MARGIN + x
                    level, own = simd.load(base, place), sites.table[color, y % sites.down]
                    residual = (simd.load(mosaic, (y, x)) - level) * simd.load(own, (u,))
                    residuals, squares = residuals + residual, squares + residual * residual
                    levels, totals = levels + level, totals + simd.load(weights, place)
                store_fours(cells, (color, row, x // CELL), residuals * CELL**-2.0)
                store_fours(cells, (3 + color, row, x // CELL), levels * CELL**-2.0)
                store_fours(cells, (6 + color, row, x // CELL), totals * CELL**-2.0)
            top, left = MARGIN + row * CELL, MARGIN + x
            above, middle = _across(base, top - 1, left), _across(base, top, left)
            for y in range(top, top + CELL):
                below = _across(base, y + 1, left)
                detail = simd.load(base, (1, y, left)) - (above + middle * 2 + below) * (1 / 16)
                details, above, middle = details + detail * detail, middle, below
            store_fours(cells, (9, row, x // CELL), squares * CELL**-2.0)
            store_fours(cells, (10, row, x // CELL), details * CELL**-2.0)


@kernel
def _start(
    base: Floats,
    sums: Floats,
    weights: Floats,
    mosaic: Floats,
    sites: Sites,
    trust: Floats,
    kept: Floats,
) -> None:
    for y in range(len(mosaic)):
        for color in range(3):
            own = sites.table[color, y % sites.down]
            for x in range(0, mosaic.shape[1], LANES):
                place = color, MARGIN + y, MARGIN + x
                weight = load_fours(trust, (color, y // CELL, x // CELL))
                weight = weight * simd.load(own, (np.uint32(x) % np.uint32(sites.across),))
                earlier = simd.load(weights, place) * load_fours(kept, (y // CELL, x // CELL))
                residual = simd.load(mosaic, (y, x)) - simd.load(base, place)
                simd.store(sums, place, residual * weight)
                simd.store(weights, place, earlier + weight)


@kernel
def _sample(
    base: Floats, sums: Floats, weights: Floats, sites: Sites, mosaic: Floats, totals: Floats
) -> None:
    for row in range(totals.shape[1]):
        for x in range(0, totals.shape[2] * CELL, LANES):
            red = green = blue = simd.floats(0)
            u = x % sites.across
            for y in range(row * CELL, (row + 1) * CELL):
                level = total = weight = simd.floats(0)
                v = y % sites.down
                for color in range(3):
                    place, own = (
                        (color, MARGIN + y, MARGIN + x),
                        simd.load(sites.table, (color, v, u)),
                    )
                    level = simd.if_at_least(own, _TINY, simd.load(base, place), level)
                    total = simd.if_at_least(own, _TINY, simd.load(sums, place), total)
                    weight = simd.if_at_least(own, _TINY, simd.load(weights, place), weight)
                    measured = simd.if_at_least(own, 1, weight, 0)
                    # The three take turns, and are back in their places after the last colour.
                    red, green, blue = green, blue, red + measured
                if y < len(mosaic) and x < mosaic.shape[1]:
                    store_span(mosaic[y], x, level + total / (weight + _TINY))
            store_fours(totals, (0, row, x // CELL), red)
            store_fours(totals, (1, row, x // CELL), green)
            store_fours(totals, (2, row, x // CELL), blue)


@kernel
def _errors(base: Floats, sums: Floats, weights: Floats, feet: Floats, errors: Floats) -> None:
    for row in range(errors.shape[1]):
        for x in range(0, errors.shape[2] * CELL, LANES):
            squares, all_weight = simd.floats(0), simd.floats(0)
            foot = load_fours(feet, (row, x // CELL))
            for y in range(MARGIN + row * CELL, MARGIN + (row + 1) * CELL):
                total, weight = _of_all_colors(base, sums, weights, y, MARGIN + x, foot)
                squares = squares + total * total / (weight + _TINY)
                all_weight = all_weight + weight
            store_fours(errors, (0, row, x // CELL), squares)
            store_fours(errors, (1, row, x // CELL), all_weight)


@helper
def _blurred(room: Floats, y: int, plane: int, x: int) -> simd.Vector:
    total = simd.floats(0)
    for line in range(3):
        ring = (y + 2 + line) % 3
        sides = simd.load(room, (ring, plane, x - 1)) + simd.load(room, (ring, plane, x + 1))
        row = sides + simd.load(room, (ring, plane, x)) * 2
        total = total + row * (1 / 8 if line == 1 else 1 / 16)
    return total


@kernel
def _correct(base: Floats, sums: Floats, weights: Floats, cells: Floats, room: Floats) -> None:
    """`room` holds three rows: by colour what is left and its weight, and the brightness's step."""
    height, width = cells.shape[1] * CELL, cells.shape[2] * CELL
    for y in range(height + 1):
        for x in range(MARGIN, MARGIN + width, LANES):
            row = min(y, height - 1) // CELL
            foot = load_fours(cells, (0, row, (x - MARGIN) // CELL))
            total, weight = _of_all_colors(base, sums, weights, MARGIN + y, x, foot)
            step = total / (weight + load_fours(cells, (1, row, (x - MARGIN) // CELL)))
            simd.store(room, (y % 3, 6, x), step)
            for color in range(3):
                place = color, MARGIN + y, x
                unit = _unit(base, place, foot)
                weight = simd.load(weights, place) * unit * unit
                simd.store(room, (y % 3, color, x), simd.load(sums, place) * unit - weight * step)
                simd.store(room, (y % 3, 3 + color, x), weight)
        for x in range(MARGIN, MARGIN + width * (y > 0), LANES):
            row, step = (y - 1) // CELL, simd.load(room, ((y - 1) % 3, 6, x))
            foot, hold = (
                load_fours(cells, (0, row, (x - MARGIN) // CELL)),
                load_fours(cells, (2, row, (x - MARGIN) // CELL)),
            )
            for color in range(3):
                place = color, MARGIN + y - 1, x
                own = _blurred(room, y - 1, color, x) / (_blurred(room, y - 1, 3 + color, x) + hold)
                _step(base, sums, weights, place, (step + own) * _unit(base, place, foot))


@kernel
def _settle(base: Floats, sums: Floats, weights: Floats, hold: Floats) -> None:
    for color in range(3):
        for y in range(len(hold) * CELL):
            for x in range(0, hold.shape[1] * CELL, LANES):
                place = color, MARGIN + y, MARGIN + x
                weight = simd.load(weights, place) + load_fours(hold, (y // CELL, x // CELL))
                _step(base, sums, weights, place, simd.load(sums, place) / weight)
