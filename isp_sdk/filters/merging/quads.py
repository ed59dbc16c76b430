"""The kernels that merge a quad's exposures. `quad_plan.py` states the method.

Planes are (rows of blocks, 16, columns), with a margin of one block. A root has its light's sign,
so that noise under black is kept.

Reference: `tests/references/filters/quads.py`.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from isp_sdk.filters.borders import Floats
from isp_sdk.filters.merging.quad_plan import (
    BLOCK,
    BLOWN_SLOPE,
    BLUR,
    CLIPPED,
    TRUSTED,
    Plan,
    Prediction,
    Scales,
    mere_noise,
    moved,
)
from isp_sdk.kernels import simd
from isp_sdk.kernels.simd import LANES, Vector, helper, kernel

_SITES = BLOCK**2


def merge_quads(mosaic: Floats, plan: Plan, scales: Scales) -> None:
    """In place, in whole blocks: from each pixel's own scale to that of the shortest exposure.

    `scales` are float32.
    """
    rows, columns = (size // BLOCK for size in mosaic.shape)
    room, foot = -(-columns // LANES) * LANES, scales.foot[0]
    gains, slopes = scales.gains, np.zeros(_SITES, np.float32)
    slopes[plan.shortest] = BLOWN_SLOPE
    roots = np.zeros((rows + 2, _SITES, room + 2), np.float32)
    _split(mosaic, gains, slopes, foot, roots)
    _repeat_edges(roots, columns)
    largest = max(each.targets.size for each in (*plan.filling, *plan.cleaning))
    predicted = np.empty((rows, largest, room), np.float32)
    measures, shares = np.empty((6, rows, room), np.float32), np.zeros((rows, room), np.float32)

    def give_way(prediction: Prediction, share: Floats) -> None:
        shares[:, :columns] = share
        _blend(roots, prediction, predicted, shares)
        _repeat_edges(roots, columns)

    for number, prediction in enumerate(plan.filling):
        _fill(roots, prediction, gains, foot, predicted, measures)
        by_quad, energy, root = (measures[part, :, :columns] for part in (np.s_[:4], 4, 5))
        unit = scales.ghost_unit(root, number)
        groups = len(prediction.targets)
        give_way(prediction, moved((by_quad / unit)[None], energy / unit**2, groups, _blurred))
    shot, read = (term * gains for term in scales.noise)
    for prediction in plan.cleaning:
        _weigh_noise(roots, prediction, foot, shot, read, predicted, measures[0])
        give_way(prediction, mere_noise(measures[0, :, :columns], _blurred))
    _join(roots, 1 / scales.whites, foot, mosaic)


def _repeat_edges(roots: Floats, columns: int) -> None:
    roots[:, :, 0], roots[:, :, columns + 1] = roots[:, :, 1], roots[:, :, columns]
    roots[0], roots[-1] = roots[1], roots[-2]


def _blurred(planes: Floats) -> Floats:
    result = np.empty(planes.shape, np.float32)
    for index in np.ndindex(planes.shape[:-2]):
        cv2.sepFilter2D(
            planes[index], -1, BLUR, BLUR, result[index], borderType=cv2.BORDER_CONSTANT
        )
    return result


@helper
def _root(light: Vector) -> Vector:
    size = simd.square_root(simd.magnitude(light))
    return simd.if_at_least(light, 0.0, size, 0.0 - size)


@helper
def _light(root: Vector) -> Vector:
    return root * simd.magnitude(root)


@kernel
def _split(mosaic: Floats, gains: Floats, slopes: Floats, foot: np.float32, roots: Floats) -> None:
    for y in range(len(mosaic)):
        row, planes, first = mosaic[y], roots[y // BLOCK + 1], y % BLOCK * BLOCK
        a, b, c, d = planes[first], planes[first + 1], planes[first + 2], planes[first + 3]
        for x in range(len(row) // BLOCK):
            a[x + 1], b[x + 1] = row[BLOCK * x], row[BLOCK * x + 1]
            c[x + 1], d[x + 1] = row[BLOCK * x + 2], row[BLOCK * x + 3]
        for site in range(first, first + BLOCK):
            for x in range(1, planes.shape[1] - 1, LANES):
                own = simd.minimum(simd.load(planes, (site, x)), 1.0)
                own = simd.multiply_add(simd.maximum(own - CLIPPED, 0.0), slopes[site], own)
                simd.store(planes, (site, x), _root(simd.multiply_add(own, gains[site], foot)))


@kernel
def _join(roots: Floats, scales: Floats, foot: np.float32, mosaic: Floats) -> None:
    for y in range(len(mosaic)):
        row, planes, first = mosaic[y], roots[y // BLOCK + 1], y % BLOCK * BLOCK
        for site in range(first, first + BLOCK):
            for x in range(1, planes.shape[1] - 1, LANES):
                light = (_light(simd.load(planes, (site, x))) - foot) * scales[site]
                simd.store(planes, (site, x), simd.minimum(light, 1.0))
        a, b, c, d = planes[first], planes[first + 1], planes[first + 2], planes[first + 3]
        for x in range(len(row) // BLOCK):
            row[BLOCK * x], row[BLOCK * x + 1] = a[x + 1], b[x + 1]
            row[BLOCK * x + 2], row[BLOCK * x + 3] = c[x + 1], d[x + 1]


@helper
def _predict(roots: Floats, prediction: Prediction, y: int, out: Floats) -> None:
    """A row of blocks, into (groups × 4, columns)."""
    inputs, weights = prediction.inputs, prediction.weights
    for group in range(len(weights)):
        for x in range(0, out.shape[1], LANES):
            a = b = c = d = simd.floats(0)
            for index in range(len(inputs)):
                for down in range(3):
                    line, taps = roots[y + down, inputs[index]], weights[group, index, down]
                    for across in range(3):
                        root = simd.load(line, (x + across,))
                        a = simd.multiply_add(root, taps[across, 0], a)
                        b = simd.multiply_add(root, taps[across, 1], b)
                        c = simd.multiply_add(root, taps[across, 2], c)
                        d = simd.multiply_add(root, taps[across, 3], d)
            for quad, total in enumerate((a, b, c, d)):
                simd.store(out, (4 * group + quad, x), total)


@kernel
def _fill(
    roots: Floats,
    prediction: Prediction,
    gains: Floats,
    foot: np.float32,
    predicted: Floats,
    measures: Floats,
) -> None:
    """`measures` gets each quad's mean residual, their mean square, and the mean prediction."""
    groups = len(prediction.targets)
    for y in range(len(predicted)):
        _predict(roots, prediction, y, predicted[y])
        for x in range(0, predicted.shape[2], LANES):
            energy = level = simd.floats(0)
            for quad in range(4):
                total = simd.floats(0)
                for group in range(groups):
                    site = prediction.targets[group, quad]
                    root = simd.load(roots, (y + 1, site, x + 1))
                    guess = simd.load(predicted, (y, 4 * group + quad, x))
                    own = (_light(root) - foot) * (np.float32(1) / gains[site])
                    weight = (CLIPPED - own) * (1 / (CLIPPED - TRUSTED))
                    weight = simd.minimum(simd.maximum(weight, 0.0), 1.0)
                    residual = simd.maximum(root - guess, (root - guess) * weight)
                    simd.store(roots, (y + 1, site, x + 1), guess + residual)
                    residual = residual * prediction.checked[group, quad]
                    total, level = total + residual, level + guess
                    energy = simd.multiply_add(residual, residual, energy)
                simd.store(measures, (quad, y, x), total * (1 / groups))
            simd.store(measures, (4, y, x), energy * (0.25 / groups))
            simd.store(measures, (5, y, x), level * (0.25 / groups))


@kernel
def _weigh_noise(
    roots: Floats,
    prediction: Prediction,
    foot: np.float32,
    shot: Floats,
    read: Floats,
    predicted: Floats,
    energies: Floats,
) -> None:
    """`energies` gets the mean square of the linear residuals, over the noise's variance."""
    targets, checked = prediction.targets, prediction.checked
    share = 1 / max(checked.sum(), 1)
    for y in range(len(predicted)):
        _predict(roots, prediction, y, predicted[y])
        for x in range(0, predicted.shape[2], LANES):
            energy = simd.floats(0)
            for group in range(len(targets)):
                for quad in range(4):
                    site = targets[group, quad]
                    guess = _light(simd.load(predicted, (y, 4 * group + quad, x)))
                    own = _light(simd.load(roots, (y + 1, site, x + 1)))
                    variance = simd.maximum(guess - foot, 0.0) * shot[site] + read[site] ** 2
                    residual = (own - guess) * checked[group, quad]
                    energy = energy + residual * residual / variance
            simd.store(energies, (y, x), energy * share)


@kernel
def _blend(
    roots: Floats, prediction: Prediction, predicted: Floats, shares: NDArray[np.float32]
) -> None:
    """In linear light, where noise has no bias."""
    targets = prediction.targets
    for y in range(len(shares)):
        for x in range(0, shares.shape[1], LANES):
            share = simd.load(shares, (y, x))
            if not simd.at_least_bits(share, 1e-4):
                continue
            for group in range(len(targets)):
                for quad in range(4):
                    place = (y + 1, targets[group, quad], x + 1)
                    own = _light(simd.load(roots, place))
                    change = _light(simd.load(predicted, (y, 4 * group + quad, x))) - own
                    own = simd.multiply_add(change * prediction.checked[group, quad], share, own)
                    simd.store(roots, place, _root(own))
