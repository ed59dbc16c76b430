"""The nodes of `filters.merging.quads`, with a channel for each site of a 4×4 block."""

import numpy as np

from isp_sdk.core.cfa import CFA
from isp_sdk.filters.merging.quad_plan import (
    BLOCK,
    BLOWN_SLOPE,
    BLUR,
    CLIPPED,
    NOISE_UNIT,
    TRUSTED,
    Plan,
    Prediction,
    Scales,
    mere_noise,
    moved,
)
from isp_sdk.graph.defects import repaired
from isp_sdk.graph.operators import concatenate, convolve, maximum, mix, to_blocks, to_pixels
from isp_sdk.graph.pictures import extended
from isp_sdk.graph.tensor import Array, Tensor, Value

_LARGEST_RESIDUAL = 100.0  # in its unit; the square must fit half precision


def in_whole_blocks(mosaic: Tensor, cfa: CFA) -> Tensor:
    below, right = (-size % BLOCK for size in mosaic.shape[2:])
    return extended(mosaic, cfa, (BLOCK, BLOCK), ((0, below), (0, right)))


def repaired_by_exposure(mosaic: Tensor, origin: Value, planes: list[tuple[Array, CFA]]) -> Tensor:
    """`planes` has the bad pixels and the pattern of every other row and column, four times."""
    halves = to_blocks(mosaic, 2)
    parts = [
        repaired(halves[:, n : n + 1], origin / 2, bad, cfa) if bad.any() else halves[:, n : n + 1]
        for n, (bad, cfa) in enumerate(planes)
    ]
    return to_pixels(concatenate(parts), 2)


def merged_quads(mosaic: Tensor, plan: Plan, scales: Scales) -> Tensor:
    """From and to whole blocks."""
    own, foot = to_blocks(mosaic, BLOCK).clip(high=1), scales.foot
    gains = scales.gains.reshape(1, -1, 1, 1)

    first = _chosen(own, plan.shortest)
    first = first + (first - CLIPPED).clip(0) * BLOWN_SLOPE
    sites, lights = [plan.shortest], [first * _chosen(gains, plan.shortest) + foot]
    roots = [lights[0].clip(0) ** 0.5]
    for number, prediction in enumerate(plan.filling):
        targets, groups = prediction.targets.ravel(), len(prediction.targets)
        guess = _predicted(roots, sites, prediction)
        measured, checked = _chosen(own, targets), prediction.checked.reshape(1, -1, 1, 1)
        residual = (measured * _chosen(gains, targets) + foot).clip(0) ** 0.5 - guess
        weight = ((CLIPPED - measured) * (1 / (CLIPPED - TRUSTED))).clip(0, 1)
        residual = maximum(residual, residual * weight)
        seen = _limited(residual * checked / scales.ghost_unit(guess.mean(1), number))
        by_quad = mix(seen, np.tile(np.eye(4), groups) / groups)
        share = moved(by_quad, (seen**2).mean(1), groups, _blurred) * checked
        light = (guess + residual).clip(0) ** 2
        sites.append(targets)
        lights.append(light + (guess.clip(0) ** 2 - light) * share)
        roots.append(lights[-1].clip(0) ** 0.5)
    for level, prediction in reversed(list(enumerate(plan.cleaning[::-1]))):
        shot, read = (term / NOISE_UNIT * _chosen(gains, sites[level]) for term in scales.noise)
        guess = _predicted(roots[level + 1 :], sites[level + 1 :], prediction).clip(0) ** 2
        change = (guess - lights[level]) * prediction.checked.reshape(1, -1, 1, 1)
        variance = (guess - foot).clip(0) * (shot / NOISE_UNIT) + read**2
        energy = (_limited(change / (variance**0.5 * NOISE_UNIT)) ** 2).mean(1)
        energy = energy * float(prediction.checked.size / max(prediction.checked.sum(), 1))
        lights[level] = lights[level] + change * mere_noise(energy, _blurred)
        if level:
            roots[level] = lights[level].clip(0) ** 0.5
    order = np.concatenate(sites)
    light = mix(concatenate(lights) - foot, np.eye(BLOCK**2)[:, order])
    return to_pixels((light / scales.whites.reshape(1, -1, 1, 1)).clip(high=1), BLOCK)


def _chosen(planes: Tensor, channels: Array) -> Tensor:
    return mix(planes, np.eye(planes.shape[1])[channels])


def _limited(residuals: Tensor) -> Tensor:
    return residuals.clip(-_LARGEST_RESIDUAL, _LARGEST_RESIDUAL)


def _predicted(roots: list[Tensor], sites: list[Array], prediction: Prediction) -> Tensor:
    """`roots` has the planes that `sites` lists. The outermost blocks repeat past the edges."""
    planes = concatenate(roots)
    planes = concatenate([planes[:, :, :1], planes, planes[:, :, -1:]], 2)
    planes = concatenate([planes[:, :, :, :1], planes, planes[:, :, :, -1:]], 3)
    kernel = np.zeros((prediction.targets.size, BLOCK**2, 3, 3))
    weights = prediction.weights.transpose(0, 4, 1, 2, 3)
    kernel[:, prediction.inputs] = weights.reshape(len(kernel), -1, 3, 3)
    return convolve(planes, kernel[:, np.concatenate(sites)])


def _blurred(planes: Tensor) -> Tensor:
    return convolve(planes, np.tile(np.outer(BLUR, BLUR), (planes.shape[1], 1, 1, 1)), padding=1)
