"""A denoising network's first layer: a Wiener filter for each token.

The detail's components are whitened for photographs, so each keeps c² / (c² + its noise's
variance), where c is the token's contrast. A learned "caution" scales that variance, one for the
base picture and another for the detail that the passes see.

Reference: `tests/references/network/packed/shrinkage.py`.
"""

from typing import NamedTuple

import numpy as np

from isp_sdk.filters.lines import Lines
from isp_sdk.kernels import simd
from isp_sdk.kernels.lanes import Floats, get, put
from isp_sdk.kernels.simd import LANES, Vector, helper, kernel
from isp_sdk.network.architecture import CONTRAST_FLOOR
from isp_sdk.network.denoising import FOOT, SMALLEST_DEVIATION, Denoising
from isp_sdk.network.packed.binary import Weights
from isp_sdk.network.packed.dense import (
    FINE,
    GROUP,
    Dense,
    add_product,
    group_at,
    multiply,
    quantise,
)
from isp_sdk.network.packed.outer_layers import (
    SITES,
    OuterLayers,
    analyse_group,
    read_token_row,
    store_detail,
)
from isp_sdk.network.packed.signals import BASE_COLOR, DEVIATION, DOUBT, Signals
from isp_sdk.network.packed.wavefront import Rows, slot


class Shrinkage(NamedTuple):
    noise_gains: Floats
    """(components, 3): the variance that unit noise in each colour leaves in a component."""
    base_caution: Floats
    detail_caution: Floats
    synthesis: Dense
    context: Dense
    usual_contrast: float
    deviation_unit: float
    fading: float
    largest_doubt: float

    @staticmethod
    def of(constants: Denoising, weights: Weights) -> "Shrinkage":
        return Shrinkage(
            noise_gains=np.ascontiguousarray(weights["shrinkage.noise_gains"].T),
            base_caution=np.exp(weights["shrinkage.base_caution"]),
            detail_caution=np.exp(weights["shrinkage.detail_caution"]),
            # The last three columns only add each colour's mean, which the kernel does exactly.
            synthesis=Dense.of(weights["shrinkage.synthesis"][:, :-3], FINE),
            context=Dense.of(weights["shrinkage.context"], FINE),
            usual_contrast=constants.usual_contrast,
            deviation_unit=constants.deviation_unit,
            fading=constants.fading,
            largest_doubt=float(constants.corrects_measured),
        )


def gains_by_lane(gains: Floats | None, columns: int) -> Floats:
    """(rows of tokens or 1, columns, colours or 1) vectors of a factor of the noise."""
    if gains is None:
        return np.ones((1, columns, 3, LANES), np.float32)
    spare = (0, 0), (0, LANES * columns - gains.shape[1]), (0, 0)
    by_lane = np.pad(np.atleast_3d(gains), spare, "edge").reshape(len(gains), LANES, columns, -1)
    return np.ascontiguousarray(by_lane.transpose(0, 2, 3, 1), np.float32)


@helper
def _variance(mean: Vector, gain: Vector, foot: Vector, noise: Floats, color: int) -> Vector:
    """Of a gamma-encoded sample: the linear variance times the square of the curve's slope."""
    level = simd.maximum(mean, 0.04045) + 0.055
    light = simd.exp(simd.log(level * (1 / 1.055)) * 2.4)
    shot = simd.maximum(light - foot, 0.0) * noise[color]
    slope = level / (light * 2.4)
    return simd.multiply_add(gain, noise[3 + color], shot) * gain * slope * slope


@helper
def _contrast(layer: Shrinkage, detail: Floats, variances: Floats, expected: Floats) -> Vector:
    """The RMS of the detail without its noise. Leaves each component's noise in `expected`."""
    red, green, blue = get(variances, 0), get(variances, 1), get(variances, 2)
    total = excess = spread = simd.floats(0)
    usual = np.float32(layer.usual_contrast**2)
    for component in range(len(layer.noise_gains)):
        gains, value = layer.noise_gains[component], get(detail, component)
        noise = simd.multiply_add(
            red, gains[0], simd.multiply_add(green, gains[1], blue * gains[2])
        )
        put(expected, component, noise)
        kept = usual / (noise + usual)
        weight = kept * kept
        total = total + weight
        excess = simd.multiply_add(weight, value * value - noise, excess)
        spread = simd.multiply_add(weight * noise, weight * noise, spread)
    signal = (simd.maximum(excess, 0.0) + simd.square_root(spread * 0.5)) / total
    return simd.square_root(signal) + CONTRAST_FLOOR


@helper
def _shrink(layer: Shrinkage, contrast: Vector, detail: Floats, cleaned: Floats) -> None:
    """`cleaned` holds each component's noise, and gets the detail for the base picture."""
    signal, count = contrast * contrast, len(layer.noise_gains)
    for component in range(count):
        expected, value = get(cleaned, component), get(detail, component) * signal
        for_base = simd.multiply_add(expected, layer.base_caution[component], signal)
        for_detail = simd.multiply_add(expected, layer.detail_caution[component], signal)
        shared = value / (for_base * for_detail)  # one division serves both
        put(cleaned, component, shared * for_detail)
        put(detail, component, shared * for_base)
    for spare in range(count, count + 3):
        put(cleaned, spare, simd.floats(0))


@helper
def _add_means(means: Floats, variances: Floats, base: Floats, measures: Floats) -> None:
    """The curve bends, so noise has lowered each mean."""
    for color in range(3):
        mean, variance = get(means, color), get(variances, color)
        unbiased = mean + variance * 0.7 / (simd.maximum(mean, 0.04045) + 0.055)
        total = simd.floats(0)
        for site in range(SITES):
            total = total + get(base, 3 * site + color)
            put(base, 3 * site + color, get(base, 3 * site + color) + unbiased)
        put(measures, BASE_COLOR + color, simd.multiply_add(total, 1 / SITES, unbiased))


@helper
def _describe_noise(
    layer: Shrinkage,
    variances: Floats,
    detail_size: Vector,
    foot: Vector,
    features: Floats,
    doubts: Floats,
) -> None:
    for color in range(3):
        deviation = simd.square_root(get(variances, color))
        relative = deviation / detail_size
        put(features, color, simd.log(relative + 1.0))
        put(features, 3 + color, simd.log(deviation * (1 / layer.deviation_unit) + 1.0))
        doubt = relative / (relative + layer.fading) if layer.fading else simd.floats(1)
        put(doubts, color, doubt * layer.largest_doubt)
        if color == 1:
            put(features, 6, relative / (relative + 1.0))
    put(features, 7, simd.square_root(foot) * 4.0)


@kernel
def analyse_noisy(
    outer: OuterLayers,
    layer: Shrinkage,
    samples: Floats,
    lines: Lines,
    holes: Floats,
    noise: Floats,
    shading: Floats,
    lifts: Floats,
    frames: Floats,
    work: Floats,
    rows: Rows,
    signals: Signals,
    start: int,
    stop: int,
) -> None:
    """As `analyse`, with the base picture and the detail each through a Wiener filter.

    For each column of a group, `work` holds three means, three variances and the noise's features.
    """
    count, codes = len(layer.noise_gains) + 3, signals.codes
    for y in range(start, stop):
        place = slot(rows, y)
        read_token_row(samples, lines, rows, signals, y)
        for first in range(0, rows.columns, GROUP):
            analyse_group(outer, lines, holes, rows, signals, y, first, work)
            for each in range(GROUP):
                column, variances, features = first + each, work[each][3:6], work[each][6:]
                detail, cleaned = signals.first[each][:count], signals.second[each][:count]
                lift, doubts = (
                    get(lifts, y % len(lifts), column, 0),
                    signals.measures[place, column],
                )
                foot, left = lift * noise[FOOT], 1.0 / get(frames, y % len(frames), column, 0)
                for color in range(3):
                    gain = get(shading, y % len(shading), column, color) * lift
                    mean = get(work, each, color)
                    put(variances, color, _variance(mean, gain, foot, noise, color) * left)
                contrast = _contrast(layer, detail, variances, cleaned)
                _shrink(layer, contrast, detail, cleaned)
                store_detail(signals, place, column, detail, contrast)
                quantise(cleaned, layer.synthesis.packing, codes[each])
                size = contrast * outer.deviation
                _describe_noise(layer, variances, size, foot, features, doubts[DOUBT:])
                overall = (get(variances, 0) + get(variances, 1) + get(variances, 2)) * (1 / 3)
                deviation = simd.square_root(overall) + SMALLEST_DEVIATION
                put(signals.measures, place, column, DEVIATION, deviation)

            base, trunk = signals.base[place, group_at(first)], rows.trunk[place, group_at(first)]
            multiply(layer.synthesis, codes, base, trunk[:0])
            for each in range(GROUP):
                _add_means(
                    work[each], work[each][3:6], base[each], signals.measures[place, first + each]
                )
                quantise(work[each][6:], layer.context.packing, codes[each])
            add_product(
                layer.context, codes, trunk, signals.measures[place, group_at(first + GROUP)]
            )
