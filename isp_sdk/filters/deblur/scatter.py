"""Carries the sites' samples along a motion into a picture, and compares them with one.

Reference: `tests/references/filters/deblur/scatter.py`.
"""

from typing import Any, NamedTuple

import numpy as np

from isp_sdk.filters.deblur.maps import CELL, Floats, Lines
from isp_sdk.kernels import simd
from isp_sdk.kernels.indexed import add_pairs, take
from isp_sdk.kernels.simd import LANES, Vector, floats, helper, kernel, load

STRICTNESS = 1 / 16
"""A sample that lies 4 deviations from the picture counts for a quarter: it saw something else."""


class Samples(NamedTuple):
    """What the sites saw: `base + changes`, with that variance."""

    y: Lines
    x: Lines
    base: Floats
    changes: Floats
    variance: Floats
    """These two are sites × instants."""


class Path(NamedTuple):
    """Which samples count, and where they go."""

    chosen: Lines
    """Indices of sites."""
    shifts: Floats
    """Rows × columns of cells × 2 × instants: x and y, from a site to the point that it sees."""
    weights: Floats
    """Of the instants."""


@helper
def _landing(samples: Samples, path: Path, site: int, lane: int, shape: Any) -> Any:
    """The x and y of a vector of samples, and their weights: 0 for those outside the picture."""
    y, x = samples.y[site], samples.x[site]
    cell = np.uintp(y) // np.uintp(CELL), np.uintp(x) // np.uintp(CELL)
    across = load(path.shifts, (cell[0], cell[1], 0, lane)) + x
    down = load(path.shifts, (cell[0], cell[1], 1, lane)) + y
    column = simd.minimum(simd.maximum(across, 0.0), shape[1] - 1.001)
    row = simd.minimum(simd.maximum(down, 0.0), shape[0] - 1.001)
    outside = simd.magnitude(across - column) + simd.magnitude(down - row)
    return column, row, simd.if_at_least(outside, 0.5, 0.0, load(path.weights, (lane,)))


@helper
def _floor(value: Vector) -> Vector:
    """Adding 1.5 × 2²³ leaves a float no bits for a fraction."""
    return (value - 0.4999 + 12582912.0) - 12582912.0


@helper
def _index(column: Vector, row: Vector, width: int) -> Vector:
    return simd.truncated(simd.multiply_add(row, width, column))


@helper
def _interpolated(picture: Floats, x: Vector, y: Vector) -> tuple[Vector, Vector, Vector]:
    """Bilinearly, and its slopes by x and by y."""
    column, row, width = _floor(x), _floor(y), picture.shape[1]
    corner = _index(column, row, width)
    upper, lower = take(picture, corner), take(picture, corner + width)
    rise, lower_rise = take(picture, corner + 1) - upper, take(picture, corner + width + 1) - lower
    upper, lower = upper + (x - column) * rise, lower + (x - column) * lower_rise
    return (
        upper + (y - row) * (lower - upper),
        rise + (y - row) * (lower_rise - rise),
        lower - upper,
    )


@kernel
def gather(
    samples: Samples,
    path: Path,
    picture: Floats,
    claims: Floats,
    strictness: float,
    fine: bool,
    sums: Floats,
    by_site: Floats,
) -> None:
    """Adds each sample's difference from the picture to H × W × 2 sums, at the nearest pixel.

    It counts by its precision, by how well it fits, and by `claims` where it lands. With a
    `strictness` of 0, only the last matters; empty `claims` are 1 everywhere. `fine` interpolates
    the picture. `by_site` gains the samples' fits, from 0 to 1 each.
    """
    width = picture.shape[1]
    for site in path.chosen:
        fits = floats(0.0)
        for lane in range(0, len(path.weights), LANES):
            x, y, weight = _landing(samples, path, site, lane, picture.shape)
            at = _index(_floor(x + 0.5), _floor(y + 0.5), width)
            seen = _interpolated(picture, x, y)[0] if fine else take(picture, at)
            error = load(samples.changes, (site, lane)) + samples.base[site] - seen
            if claims.size:
                weight = weight * take(claims, at)
            if strictness:
                variance = load(samples.variance, (site, lane))
                doubted = 1.0 / (variance + error * error * strictness)
                weight = weight * variance * doubted * doubted
                fits = fits + weight * variance
            add_pairs(sums, at, weight * error, weight)
        by_site[site] += simd.lane_sum(fits)


@kernel
def compare(
    samples: Samples, path: Path, picture: Floats, bends: Floats, sums: Floats, normal: Floats
) -> None:
    """Adds how well each sample fits the picture to sums of half its size.

    Each cell's `normal` gains the equations for a better path: the gradient's products xx, xy and
    yy, and its x and y times the difference, for each of the two `bends`, functions of time.
    """
    width = picture.shape[1]
    for site in path.chosen:
        xx = xy = yy = first_x = first_y = second_x = second_y = floats(0.0)
        for lane in range(0, len(path.weights), LANES):
            x, y, weight = _landing(samples, path, site, lane, picture.shape)
            seen, by_x, by_y = _interpolated(picture, x, y)
            error = load(samples.changes, (site, lane)) + samples.base[site] - seen
            variance = load(samples.variance, (site, lane))
            doubted = 1.0 / (variance + error * error * STRICTNESS)
            precision = variance * doubted * doubted * weight
            at = _index(_floor(x * 0.5), _floor(y * 0.5), width // 2)
            add_pairs(sums, at, precision * variance, weight)

            first, second = load(bends, (0, lane)), load(bends, (1, lane))
            square, pull_x, pull_y = (
                first * first + second * second,
                precision * by_x,
                precision * by_y,
            )
            xx, xy = xx + square * pull_x * by_x, xy + square * pull_x * by_y
            yy, first, second = yy + square * pull_y * by_y, first * error, second * error
            first_x, first_y = first_x + first * pull_x, first_y + first * pull_y
            second_x, second_y = second_x + second * pull_x, second_y + second * pull_y
        own = normal[samples.y[site] // CELL, samples.x[site] // CELL]
        own[0] += simd.lane_sum(xx)
        own[1] += simd.lane_sum(xy)
        own[2] += simd.lane_sum(yy)
        own[3] += simd.lane_sum(first_x)
        own[4] += simd.lane_sum(first_y)
        own[5] += simd.lane_sum(second_x)
        own[6] += simd.lane_sum(second_y)


@kernel
def steadiness(samples: Samples, weights: Floats, out: Floats) -> None:
    """How well each site's samples fit its last one, as a mean with these weights."""
    for site in range(len(out)):
        fits = floats(0.0)
        for lane in range(0, len(weights), LANES):
            error = load(samples.changes, (site, lane)) - samples.changes[site, -1]
            variance = load(samples.variance, (site, lane))
            fit = variance / (variance + error * error * STRICTNESS)
            fits = fits + fit * fit * load(weights, (lane,))
        out[site] = simd.lane_sum(fits)
