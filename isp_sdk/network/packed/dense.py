"""Float layers, in the narrowest type that the CPU multiplies quickly.

Each token is scaled on its own and summed in one fixed order, so tiling changes no result.

Without a dot-product instruction, int8 products are quick only if they are summed in int16. A
word's first two bytes feed one such sum, and its last two another. Inputs and weights are then
scaled by the length of each half too, besides their largest value: a dot product is at most the
product of the lengths, so no sum can overflow.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.kernels import simd
from isp_sdk.kernels.cpu import TARGET
from isp_sdk.kernels.lanes import Floats, Words, get, prefetch, put, words
from isp_sdk.kernels.simd import LANES, Vector, helper, kernel
from isp_sdk.network.packed.products import UNROLLED, group_size, panel_product, panel_size

PANEL = panel_size(TARGET)
GROUP = group_size(TARGET)
"""Products take this many neighbouring columns at once. A row has a whole number of groups."""
COARSE = 4 if TARGET.int8_product else 1
"""How many values share a word where two digits suffice: 4 int8, or 1 float32."""
FINE = 2 if TARGET.family == "x86" else 1
"""Likewise for four digits: 2 int16, where that is quicker than 1 float32."""
SUMS_IN_INT16 = TARGET.int8_product in ("vpmaddubsw", "smlal")

_ZERO_POINT = 128 if TARGET.family == "x86" else 0  # x86 multiplies unsigned bytes by signed ones
_SIGN_BITS = 0 if _ZERO_POINT else 0x80808080
_LARGEST_INT8, _LARGEST_INT16 = 127, 8191
_LONGEST_INPUT = 240  # in steps. Weights get the rest of int16's range: their rounding costs less
_ROUNDER = 12582912.0  # adding 1.5·2²³ leaves a whole number in the mantissa
_ROUNDER_BITS = 0x4B400000 + 0x40000000  # what four of them leave, shifted and summed

_coarse_product, _fine_product = panel_product(COARSE), panel_product(FINE)


class Dense(NamedTuple):
    packing: int
    weights: Words
    """(panels, depth, PANEL)"""
    depths: Words
    """Of each panel, without the zeros that end it."""
    starts: Words
    """Where int8 inputs are stored plus 128, each sum starts by taking that away."""
    scales: Floats

    @staticmethod
    def of(weights: Floats, packing: int = COARSE) -> "Dense":
        """From (outputs, ...), with outputs in whole panels."""
        matrix = weights.reshape(len(weights), -1).astype(np.float32)
        matrix = np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % (packing * UNROLLED))))
        steps = np.maximum(_weight_steps(matrix, packing), 1e-30)
        starts, codes = np.zeros(len(matrix), np.int32), matrix
        if packing > 1:
            codes = np.rint(matrix / steps[:, None]).astype(f"i{4 // packing}")
        if packing == 4:
            halves = -_ZERO_POINT * _by_half(codes).sum(axis=2, dtype=np.int32)
            # An int16 sum may wrap around on its way, as long as it ends within range.
            starts = halves.astype(np.int16) if SUMS_IN_INT16 else halves.sum(1, dtype=np.int32)
        packed = np.ascontiguousarray(codes).view(np.uint32)
        panels = packed.reshape(-1, PANEL, packed.shape[1]).swapaxes(1, 2).copy()
        used = panels.reshape(len(panels), -1, UNROLLED * PANEL).max(axis=2) > 0
        return Dense(
            packing,
            panels,
            (panels.shape[1] - UNROLLED * used[:, ::-1].argmax(axis=1)).astype(np.uint32),
            starts.view(np.uint32).reshape(-1, PANEL),
            steps.astype(np.float32).reshape(-1, PANEL),
        )


def _by_half(matrix: NDArray[Any]) -> NDArray[Any]:
    """(outputs, 2, inputs / 2): the weights that feed each of a word's int16 sums."""
    return matrix.reshape(len(matrix), -1, 2, 2).swapaxes(1, 2).reshape(len(matrix), 2, -1)


def _weight_steps(matrix: Floats, packing: int) -> NDArray[Any]:
    """For each output, the finest step with which no sum can overflow."""
    sizes, inputs = np.abs(matrix), matrix.shape[1]
    largest: NDArray[Any] = sizes.max(axis=1)
    if packing == 1:
        return np.ones_like(largest)
    if packing == 2:
        room = 2**31 / _LARGEST_INT16 - inputs
        return np.asarray(np.maximum(largest / 32767, sizes.sum(axis=1) / room))
    if not SUMS_IN_INT16:
        return np.asarray(largest / _LARGEST_INT8)
    rounding = 0.51 * math.sqrt(inputs / 2)  # the most that it can add to a length
    room = 32767 / (_LONGEST_INPUT + rounding) - rounding
    # `vpmaddubsw` saturates, so two neighbours times 255 must fit as well.
    largest = np.maximum(largest, np.abs(matrix[:, ::2] + matrix[:, 1::2]).max(axis=1))
    lengths = np.linalg.norm(_by_half(matrix), axis=2).max(axis=1)
    return np.asarray(np.maximum(largest / _LARGEST_INT8, lengths / room))


def codes_for(channels: int, packing: int, *shape: int) -> Words:
    """Room for a layer's input: the value of one step, and then the packed steps."""
    return words(*shape, 1 + UNROLLED * -(-channels // (packing * UNROLLED)))


@helper
def _largest_magnitude(values: Floats) -> Vector:
    a = b = simd.floats(1e-20)
    for four in range(len(values) // 4):
        a = simd.maximum(a, _larger_magnitude(values, 4 * four))
        b = simd.maximum(b, _larger_magnitude(values, 4 * four + 2))
    return simd.maximum(a, b)


@helper
def _longer_half(values: Floats) -> Vector:
    a = b = c = d = simd.floats(1e-30)
    for four in range(len(values) // 4):
        a, b = _add_square(a, values, 4 * four), _add_square(b, values, 4 * four + 1)
        c, d = _add_square(c, values, 4 * four + 2), _add_square(d, values, 4 * four + 3)
    return simd.square_root(simd.maximum(a + b, c + d))


@helper
def _add_square(total: Vector, values: Floats, channel: int) -> Vector:
    return simd.multiply_add(get(values, channel), get(values, channel), total)


@helper
def full_scale(values: Floats, packing: int) -> Vector:
    """The value that the largest code will stand for. The channels come in fours."""
    largest = _largest_magnitude(values)
    if SUMS_IN_INT16 and packing == 4:
        return simd.maximum(largest, _longer_half(values) * (_LARGEST_INT8 / _LONGEST_INPUT))
    return largest


@helper
def joint_scale(a: Vector, b: Vector, c: Vector) -> Vector:
    """A full scale of three inputs end to end, from those of each."""
    if SUMS_IN_INT16:
        return simd.square_root(a * a + b * b + c * c)
    return simd.maximum(simd.maximum(a, b), c)


@kernel
def quantise(values: Floats, packing: int, codes: Words) -> None:
    quantise_part(values, full_scale(values, packing), packing, codes, simd.variable_int(0))


@helper
def quantise_part(values: Floats, largest: Vector, packing: int, codes: Words, first: int) -> None:
    """The channels from `first` on, of an input whose full scale is known."""
    if COARSE == 4 and packing == 4:
        put(codes, 0, simd.as_words(largest * (1 / _LARGEST_INT8)))
        scale = _LARGEST_INT8 / largest
        for word in range(len(values) // 4):
            packed = simd.words(2**32 - _ROUNDER_BITS)
            for byte in range(4):
                rounded = simd.multiply_add(get(values, 4 * word + byte), scale, _ROUNDER + 128)
                packed = packed + (simd.as_words(rounded) << (8 * byte))
            put(codes, 1 + first // 4 + word, packed ^ _SIGN_BITS)
    elif FINE == 2:
        put(codes, 0, simd.as_words(largest * (1 / _LARGEST_INT16)))
        scale = _LARGEST_INT16 / largest
        for word in range(len(values) // 2):
            low = simd.as_words(simd.multiply_add(get(values, 2 * word), scale, _ROUNDER))
            high = simd.as_words(simd.multiply_add(get(values, 2 * word + 1), scale, _ROUNDER))
            put(codes, 1 + first // 2 + word, (low & 0xFFFF) + (high << 16))
    else:
        put(codes, 0, simd.as_words(simd.floats(1)))
        for channel in range(len(values)):
            put(codes, 1 + first + channel, simd.as_words(get(values, channel)))


@helper
def _larger_magnitude(values: Floats, channel: int) -> Vector:
    return simd.maximum(
        simd.magnitude(get(values, channel)), simd.magnitude(get(values, channel + 1))
    )


@helper
def rescale(codes: Words, factor: Vector) -> None:
    """Multiplies all of a token's values at once."""
    put(codes, 0, simd.as_words(simd.as_floats(get(codes, 0)) * factor))


@helper
def group_at(first: int) -> slice:
    """The group of a row's columns that starts at `first`. Past the row's end it is empty."""
    return slice(first, first + GROUP)


@kernel
def _multiply(layer: Dense, codes: Words, out: Floats, add: bool, ahead: int, count: int) -> None:
    each = -(-count // len(layer.weights))
    for panel in range(len(layer.weights)):
        for vector in range(panel * each, min((panel + 1) * each, count)):
            prefetch(ahead, vector)
        weights = layer.weights[panel][: layer.depths[panel]]
        starts, scales = layer.starts[panel], layer.scales[panel]
        if FINE != COARSE and layer.packing == FINE:
            _fine_product(weights, starts, scales, codes, out, panel * PANEL, add)
        else:
            _coarse_product(weights, starts, scales, codes, out, panel * PANEL, add)


@helper
def multiply(layer: Dense, codes: Words, out: Floats, ahead: Floats | Words) -> None:
    """On a group of columns: `codes` and `out` are (GROUP, channels) vectors.

    `ahead` is fetched into the cache meanwhile, since the rings outgrow it.
    """
    address = simd.variable_int(ahead.ctypes.data)
    _multiply(layer, codes, out, simd.variable_bool(False), address, ahead.size // LANES)


@helper
def add_product(layer: Dense, codes: Words, out: Floats, ahead: Floats | Words) -> None:
    address = simd.variable_int(ahead.ctypes.data)
    _multiply(layer, codes, out, simd.variable_bool(True), address, ahead.size // LANES)
