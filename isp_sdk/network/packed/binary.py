"""Binary layers: 32 signs to a word, with a set bit for +1.

A layer takes the signs of its inputs less their thresholds. Their dot product with the weights'
signs is an XOR and a popcount, and a scale and a bias follow. Arrays of vectors are (channels,
lanes), a lane is a token, and `bits` is room for the packed inputs.

Reference: `tests/references/network/packed/binary.py`.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from isp_sdk.kernels import simd
from isp_sdk.kernels.lanes import Floats, Words, get, put
from isp_sdk.kernels.simd import Vector, helper, kernel
from isp_sdk.network.architecture import LEAK, NORM_EPSILON

Weights = Mapping[str, Floats]

WORD = 32
_TOGETHER = 4  # outputs that share each load of an input
_REPLACE, _ADD, _LEAK_AND_ADD = range(3)


class Binary(NamedTuple):
    threshold: Floats
    signs: Words
    """(outputs, words)"""
    affine: Floats
    """(outputs, 2): from the number of signs that differ to the output."""

    @staticmethod
    def of(weights: Weights, name: str) -> "Binary":
        signs = weights[f"{name}.signs"]
        # A sum of n products of signs is n less twice the number that differ.
        fan_in = signs[0].size
        scale = weights[f"{name}.scale"].astype(np.float64) * fan_in**-0.5
        affine = np.stack([-2 * scale, weights[f"{name}.bias"] + fan_in * scale], axis=1)
        spare = (0, -len(signs) % _TOGETHER), (0, 0)
        return Binary(
            weights[f"{name}.threshold"],
            np.pad(as_bits(signs.reshape(len(signs), -1) >= 0), spare),
            np.pad(affine.astype(np.float32), spare),
        )


def as_bits(positive: np.ndarray[tuple[int, ...], np.dtype[np.bool_]]) -> Words:
    return np.packbits(np.ascontiguousarray(positive), axis=-1, bitorder="little").view("<u4")


@helper
def moments(values: Floats) -> tuple[Vector, Vector]:
    """A layer norm's mean over the channels, and the reciprocal of their deviation."""
    share = np.float32(1 / len(values))
    a = b = c = d = simd.floats(0)  # four sums hide the additions' latency
    for first in range(0, len(values), 4):
        a, b = a + get(values, first), b + get(values, first + 1)
        c, d = c + get(values, first + 2), d + get(values, first + 3)
    mean = (a + b + (c + d)) * share
    a = b = c = d = simd.floats(0)
    for first in range(0, len(values), 4):
        a, b = _add_square(a, values, first, mean), _add_square(b, values, first + 1, mean)
        c, d = _add_square(c, values, first + 2, mean), _add_square(d, values, first + 3, mean)
    return mean, 1.0 / simd.square_root((a + b + (c + d)) * share + NORM_EPSILON)


@kernel
def normalise(values: Floats, out: Floats) -> None:
    """Layer norm over the channels, without a scale or a bias. `out` may be `values`."""
    mean, scale = moments(values)
    for channel in range(len(values)):
        put(out, channel, (get(values, channel) - mean) * scale)


@helper
def _add_square(total: Vector, values: Floats, channel: int, mean: Vector) -> Vector:
    centred = get(values, channel) - mean
    return simd.multiply_add(centred, centred, total)


@helper
def _pack(threshold: Floats, values: Floats, mean: Vector, scale: Vector, bits: Words) -> None:
    for word in range(len(threshold) // WORD):
        packed = simd.words(0)
        for bit in range(WORD):
            channel = np.uintp(word * WORD + bit)
            reached = simd.at_least((get(values, channel) - mean) * scale, threshold[channel])
            packed = packed | (reached & (1 << bit))
        put(bits, word, packed)


@kernel
def pack(threshold: Floats, values: Floats, bits: Words) -> None:
    """Sets a bit for each value that reaches its threshold."""
    _pack(threshold, values, simd.floats(0), simd.floats(1), bits)


@kernel
def pack_normalised(threshold: Floats, values: Floats, bits: Words) -> None:
    mean, scale = moments(values)
    _pack(threshold, values, mean, scale, bits)


@kernel
def _popcount_product(layer: Binary, bits: Words, out: Floats, ending: int) -> None:
    signs, affine = layer.signs, layer.affine
    for group in range(len(signs) // _TOGETHER):
        first = group * _TOGETHER
        a = b = c = d = simd.words(0)
        for word in range(signs.shape[1]):
            inputs = get(bits, word)
            a = a + simd.count_bits(inputs ^ signs[first, word])
            b = b + simd.count_bits(inputs ^ signs[first + 1, word])
            c = c + simd.count_bits(inputs ^ signs[first + 2, word])
            d = d + simd.count_bits(inputs ^ signs[first + 3, word])
        _put_output(affine, first, a, out, ending)
        _put_output(affine, first + 1, b, out, ending)
        _put_output(affine, first + 2, c, out, ending)
        _put_output(affine, first + 3, d, out, ending)


@helper
def _put_output(affine: Floats, output: int, differing: Vector, out: Floats, ending: int) -> None:
    value = simd.multiply_add(simd.total_count(differing), affine[output, 0], affine[output, 1])
    if ending == _LEAK_AND_ADD:
        value = simd.maximum(value, value * LEAK)
    put(out, output, value if ending == _REPLACE else value + get(out, output))


@helper
def weigh(layer: Binary, bits: Words, out: Floats) -> None:
    """The layer's outputs, from inputs that `pack` has already turned into bits."""
    _popcount_product(layer, bits, out, simd.variable_int(_REPLACE))


@helper
def add_rectified(layer: Binary, bits: Words, out: Floats) -> None:
    """As `weigh`, through a leaky ReLU, and added to `out`."""
    _popcount_product(layer, bits, out, simd.variable_int(_LEAK_AND_ADD))


@kernel
def project(layer: Binary, values: Floats, bits: Words, out: Floats) -> None:
    """A 1×1 layer. `out` may be `values`."""
    pack(layer.threshold, values, bits)
    weigh(layer, bits, out)


@helper
def weigh_to_signs(layer: Binary, inputs: Vector, threshold: Floats, bits: Words) -> None:
    """`weigh` on one word and then `pack`, for as many outputs as there are thresholds."""
    for word in range(len(threshold) // WORD):
        packed = simd.words(0)
        for bit in range(WORD):
            output = np.uintp(word * WORD + bit)
            differing = simd.total_count(simd.count_bits(inputs ^ layer.signs[output, 0]))
            value = simd.multiply_add(differing, layer.affine[output, 0], layer.affine[output, 1])
            packed = packed | (simd.at_least(value, threshold[output]) & (1 << bit))
        put(bits, word, packed)


@helper
def add_weighed(layer: Binary, bits: Words, out: Floats) -> None:
    _popcount_product(layer, bits, out, simd.variable_int(_ADD))


@kernel
def add_projection(layer: Binary, values: Floats, bits: Words, out: Floats) -> None:
    """As `project`, but added to `out`: a residual connection."""
    pack(layer.threshold, values, bits)
    add_weighed(layer, bits, out)


@helper
def gather_neighbours(ring: Words, slots: tuple[int, int, int], column: int, bits: Words) -> None:
    """A 3×3 layer's inputs, from a ring of signs. Beyond the map, cleared bits stand for -1."""
    run = 3 * ring.shape[2]  # a line's three neighbours lie side by side
    for line in range(3):
        for word in range(run):
            put(bits, line * run + word, get(ring, slots[line], column - 1, word))
