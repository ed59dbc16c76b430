import numpy as np
from scipy import ndimage

from isp_sdk.filters.deblur.maps import CELL
from isp_sdk.filters.deblur.scatter import STRICTNESS


def _landed(samples, path, shape):
    """Chosen sites × instants: y, x, weight, value and variance. Outside, the weight is 0."""
    y, x, base, changes, variance = (part[path.chosen] for part in samples)
    across, down = path.shifts[y // CELL, x // CELL].swapaxes(0, 1)
    y, x = y[:, None] + down, x[:, None] + across
    row, column = y.clip(0, shape[0] - 1.001), x.clip(0, shape[1] - 1.001)
    inside = abs(y - row) + abs(x - column) < 0.5
    return row, column, inside * path.weights, base[:, None] + changes, variance


def _bilinear(picture, y, x):
    return ndimage.map_coordinates(picture.astype(float), [y, x], order=1)


def _fit(error, variance, strictness=STRICTNESS):
    return (1 + strictness * error**2 / variance) ** -2


def gather(samples, path, picture, claims, strictness, fine):
    """Sums of weighted differences and of weights, and each chosen site's fit."""
    y, x, weights, values, variance = _landed(samples, path, picture.shape)
    nearest = np.rint(y).astype(int), np.rint(x).astype(int)
    error = values - (_bilinear(picture, y, x) if fine else picture[nearest])
    fits = weights * (claims[nearest] if claims.size else 1) * _fit(error, variance, strictness)
    weights = fits / variance if strictness else fits
    sums = np.zeros((*picture.shape, 2))
    np.add.at(sums, nearest, np.dstack([weights * error, weights]))
    return sums, fits.sum(axis=1) * bool(strictness)


def compare(samples, path, picture, bends):
    """A map's sums of fits and of weights, and each cell's normal equations."""
    y, x, weights, values, variance = _landed(samples, path, picture.shape)
    error, top, left = values - _bilinear(picture, y, x), np.floor(y), np.floor(x)
    by_x = _bilinear(picture, y, left + 1) - _bilinear(picture, y, left)
    by_y = _bilinear(picture, top + 1, x) - _bilinear(picture, top, x)
    fits = weights * _fit(error, variance)
    sums = np.zeros((*np.floor_divide(picture.shape, 2), 2))
    np.add.at(sums, (y.astype(int) // 2, x.astype(int) // 2), np.dstack([fits, weights]))

    terms = [np.square(bends).sum(axis=0) * each for each in (by_x**2, by_x * by_y, by_y**2)]
    terms += [bend * error * slope for bend in bends for slope in (by_x, by_y)]
    normal = np.zeros((*path.shifts.shape[:2], 7))
    cells = samples.y[path.chosen] // CELL, samples.x[path.chosen] // CELL
    np.add.at(normal, cells, np.sum(terms * (fits / variance), axis=2).T)
    return sums, normal


def steadiness(samples, weights):
    return _fit(samples.changes - samples.changes[:, -1:], samples.variance) @ weights
