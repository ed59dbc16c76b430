"""Removes blotches between passes: noise that is wider than the filters' patch.

Each token's mean colour is pulled towards those of eight distant tokens. An edge-stopping function
of their difference, in deviations of the noise, weakens the pull, and the trunk gates it.

Reference: `tests/references/network/packed/smoothing.py`.
"""

from typing import NamedTuple

import numpy as np

from isp_sdk.kernels import simd
from isp_sdk.kernels.lanes import Floats, Words, get, prefetch, put
from isp_sdk.kernels.simd import Vector, helper, kernel
from isp_sdk.network.architecture import TRUNK_WIDTH
from isp_sdk.network.denoising import NEIGHBOURS, OUTSIDE
from isp_sdk.network.packed.binary import Weights, moments
from isp_sdk.network.packed.dense import (
    FINE,
    GROUP,
    Dense,
    add_product,
    group_at,
    quantise,
    rescale,
)
from isp_sdk.network.packed.outer_layers import SITES
from isp_sdk.network.packed.signals import BASE_COLOR, DEVIATION, PULL, Signals
from isp_sdk.network.packed.wavefront import Operation, Rows, bound, slot


class Summary(NamedTuple):
    """What smoothing reads of each token. A pass works it out, since it has the token at hand."""

    unit: float
    """The size of a correction of 1."""
    axes: Floats
    gate: Floats
    """Each row sums to 0, so that the trunk need not be centred."""

    @staticmethod
    def none() -> "Summary":
        return Summary(0.0, np.zeros((0, 3), np.float32), np.zeros((0, TRUNK_WIDTH), np.float32))


class Smoothing(NamedTuple):
    spacing: int
    summary: Summary
    stopping: Floats
    spread: Dense

    @staticmethod
    def of(weights: Weights, name: str, spacing: int) -> "Smoothing":
        axes, gate = weights[f"{name}.axes"].reshape(3, 3), weights[f"{name}.gate"]
        return Smoothing(
            spacing,
            Summary(float(weights["deviation"][0]), axes, gate - gate.mean(1, keepdims=True)),
            stopping=np.exp(weights[f"{name}.log_stopping"]).reshape(3, 3),
            spread=Dense.of(weights[f"{name}.spread"], FINE),
        )

    def operation(self, rows: Rows, signals: Signals, colors: Words) -> Operation:
        """`colors` is the ring that `summarise` fills. Beyond the map it holds 0."""
        return Operation(bound(_pull, self, rows, signals, colors), looks_below=self.spacing)


@helper
def _dot(weights: Floats, x: Vector, y: Vector, z: Vector, start: float) -> Vector:
    total = simd.multiply_add(x, weights[0], simd.floats(start))
    return simd.multiply_add(z, weights[2], simd.multiply_add(y, weights[1], total))


@helper
def summarise(
    layer: Summary, rows: Rows, signals: Signals, colors: Words, place: int, column: int
) -> None:
    """A token's mean colour so far, on the layer's axes, and the trunk's gate on each axis."""
    correction, measures = signals.correction[place, column + 1], signals.measures[place, column]
    red = green = blue = simd.floats(0)
    for site in range(SITES):
        red, green = red + get(correction, 3 * site), green + get(correction, 3 * site + 1)
        blue = blue + get(correction, 3 * site + 2)
    share = layer.unit / SITES
    red = simd.multiply_add(red, share, get(measures, BASE_COLOR))
    green = simd.multiply_add(green, share, get(measures, BASE_COLOR + 1))
    blue = simd.multiply_add(blue, share, get(measures, BASE_COLOR + 2))
    for axis in range(3):
        value = _dot(layer.axes[axis], red, green, blue, OUTSIDE)
        put(colors, place, rows.margin + column, axis, simd.as_words(value))

    trunk = rows.trunk[place, column]
    a = b = c = simd.floats(0)
    for channel in range(TRUNK_WIDTH):
        a = simd.multiply_add(get(trunk, channel), layer.gate[0, channel], a)
        b = simd.multiply_add(get(trunk, channel), layer.gate[1, channel], b)
        c = simd.multiply_add(get(trunk, channel), layer.gate[2, channel], c)
    _, scale = moments(trunk)
    for axis, gate in enumerate((a, b, c)):
        put(measures, PULL + axis, simd.multiply_add(gate, scale, 1.0))


@helper
def _find_pulls(
    layer: Smoothing, rows: Rows, colors: Words, y: int, column: int, measures: Floats, out: Floats
) -> None:
    own, scale = colors[slot(rows, y), rows.margin + column], 1.0 / get(measures, DEVIATION)
    for number in range(len(NEIGHBOURS)):
        down, across = NEIGHBOURS[number]
        row = slot(rows, y + down * layer.spacing)
        other = colors[row, rows.margin + column + across * layer.spacing]
        a = (simd.as_floats(get(other, 0)) - simd.as_floats(get(own, 0))) * scale
        b = (simd.as_floats(get(other, 1)) - simd.as_floats(get(own, 1))) * scale
        c = (simd.as_floats(get(other, 2)) - simd.as_floats(get(own, 2))) * scale
        for axis, step in enumerate((a, b, c)):
            stopping = _dot(layer.stopping[axis], a * a, b * b, c * c, 1.0)
            put(out, 3 * number + axis, step * get(measures, PULL + axis) / (stopping * stopping))


@kernel
def _pull(
    layer: Smoothing, rows: Rows, signals: Signals, colors: Words, start: int, stop: int
) -> None:
    pulls, codes = signals.first[0][: 3 * len(NEIGHBOURS)], signals.codes
    for y in range(start, stop):
        measures, correction = signals.measures[slot(rows, y)], signals.correction[slot(rows, y)]
        for first in range(0, rows.columns, GROUP):
            for channel in range(GROUP * measures.shape[1]):
                prefetch(measures.ctypes.data, (first + GROUP) * measures.shape[1] + channel)
            for each in range(GROUP):
                _find_pulls(layer, rows, colors, y, first + each, measures[first + each], pulls)
                quantise(pulls, layer.spread.packing, codes[each])
                deviation = get(measures, first + each, DEVIATION)
                rescale(codes[each], deviation * (1 / layer.summary.unit))
            own, following = correction[group_at(first + 1)], group_at(first + 1 + GROUP)
            add_product(layer.spread, codes, own, correction[following])
