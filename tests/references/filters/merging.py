"""The merge's kernels, in plain NumPy. Only the base of the residuals has a margin here."""

import numpy as np
from scipy import ndimage

from isp_sdk.filters.merging.blocks import MARGIN, PHASES, SHARP, SPREAD
from isp_sdk.filters.merging.tiles import DAMPING, SIDE, STRIDE

BLOCK, CELL = 16, 4


def measure_tile(reference, other, row, column, shift):
    """For a tile away from the edges: its cost, and the step of Lucas and Kanade."""
    corner = np.array([row, column])[:, None, None] * STRIDE - STRIDE // 2
    places = np.indices((SIDE, SIDE)) + corner
    seen = ndimage.map_coordinates(other, places + np.reshape(shift, (2, 1, 1)), order=1)
    difference = (seen - reference[tuple(places)]).ravel()
    slopes = np.array([slope[tuple(places)].ravel() for slope in np.gradient(reference)])
    structure = slopes @ slopes.T
    damped = structure + DAMPING * np.trace(structure) * np.eye(2)
    return difference.var(), -np.linalg.solve(damped, slopes @ (difference - difference.mean()))


def interpolated(plane, rows, columns, phases, taps=SHARP):
    """At a fraction past these rows and columns. The plane's edge repeats."""
    for axis, (lines, phase) in enumerate(zip((rows, columns), phases, strict=True)):
        parts = (plane.take(lines + tap - 2, axis, mode="clip") for tap in range(6))
        plane = sum(weight * part for weight, part in zip(taps[phase], parts, strict=True))
    return plane


def moved(plane, phases, taps):
    out = np.empty(np.multiply(phases.shape[:2], BLOCK))
    for block in np.ndindex(phases.shape[:2]):
        own = [np.arange(BLOCK) + BLOCK * each for each in block]
        whole, fraction = np.divmod(phases[block], PHASES)
        out[np.ix_(*own)] = interpolated(
            plane, own[0] + whole[0], own[1] + whole[1], fraction, taps
        )
    return out


def spread_residuals(base, mosaic, corner, cfa, phases, limits):
    """Each sample, less the base at its place, goes to the pixels around that place.

    Also gives the residuals' means by cell. The limits are the same throughout a block.
    """
    seen = np.zeros((4, *np.multiply(phases.shape[:2], BLOCK)))
    sums, weights = np.zeros((2, 3, *np.multiply(phases.shape[:2], BLOCK)))
    for block in np.ndindex(phases.shape[:2]):
        own = [np.arange(BLOCK) + BLOCK * each for each in block]
        near = [np.arange(-1, BLOCK) + BLOCK * each for each in block]
        back, fraction = np.divmod(-phases[block], PHASES)
        rows, columns = near[0] - back[0], near[1] - back[1]
        samples = mosaic[np.ix_(rows + corner[0], columns + corner[1])]
        sites = np.ix_(rows % cfa.shape[0], columns % cfa.shape[1])
        for color in range(3):
            measured = ((cfa.colours(*cfa.shape) == color) & ~cfa.holes(*cfa.shape))[sites]
            expected = interpolated(base[color], near[0] + MARGIN, near[1] + MARGIN, fraction)
            residuals, limit = (samples - expected) * measured, limits[4 * block[0], 4 * block[1]]
            seen[3][np.ix_(*own)] += np.minimum(residuals**2, limit)[1:, 1:]
            residuals[residuals**2 > limit] = 0
            seen[color][np.ix_(*own)] = residuals[1:, 1:]
            parts = (sums, residuals), (weights, measured)
            for total, values in parts:
                windows = np.lib.stride_tricks.sliding_window_view(values, (2, 2))
                total[color][np.ix_(*own)] = windows @ SPREAD[fraction[1]] @ SPREAD[fraction[0]]
    return sums, weights, cell_means(seen)


def cell_means(planes):
    *others, height, width = planes.shape
    return planes.reshape(*others, height // CELL, CELL, width // CELL, CELL).mean(axis=(-3, -1))


def against(base, weights, mosaic, own):
    """`own` is by colour how much each site counts."""
    residuals, blur = (mosaic - base) * own, np.outer([1, 2, 1], [1, 2, 1]) / 16
    detail = base[1] - ndimage.convolve(base[1], blur, mode="nearest")
    return map(cell_means, (residuals, base, weights, (residuals**2).sum(axis=0), detail**2))


def started(base, weights, mosaic, own, trust, kept):
    trust, kept = (np.kron(each, np.ones((CELL, CELL))) for each in (trust, kept))
    return np.array([(mosaic - base) * own * trust, weights * kept + own * trust])


def brightness_errors(base, sums, weights, feet):
    unit = np.sqrt(base.clip(0) + np.kron(feet, np.ones((CELL, CELL))))
    total, weight = (sums * unit).sum(axis=0), (weights * unit**2).sum(axis=0)
    return cell_means(np.array([total**2 / weight, weight])) * CELL**2


def corrected(base, sums, weights, *cells):
    """One step for the brightness of each pixel, and then one for the colour of its neighbours."""
    feet, brightness, color = (np.kron(each, np.ones((CELL, CELL))) for each in cells)
    unit = np.sqrt(base.clip(0) + feet)
    sums, weights = sums * unit, weights * unit**2
    step = sums.sum(axis=0) / (weights.sum(axis=0) + brightness)
    blur = np.outer([1, 2, 1], [1, 2, 1])[None] / 16
    left, weights = (
        ndimage.convolve(x, blur, mode="constant") for x in (sums - weights * step, weights)
    )
    return base + unit * (step + left / (weights + color))
