"""Float layers, in the narrowest type that the CPU multiplies quickly.

Each token is scaled on its own and summed in one fixed order, so tiling changes no result.

Without a dot-product instruction, int8 products are quick only if they are summed in int16. A
word's first two bytes feed one such sum, and its last two another. Inputs and weights are then
scaled by the length of each half too, besides their largest value: a dot product is at most the
product of the lengths, so no sum can overflow.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.kernels import simd
from isp_sdk.kernels.cpu import TARGET
from isp_sdk.kernels.lanes import Floats, Words, get, prefetch, put, words
from isp_sdk.kernels.simd import LANES, Vector, helper, kernel
from isp_sdk.network.packed.products import (
    UNROLLED,
    group_size,
    over_panel,
    panel_product,
    panel_size,
)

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

product = panel_product({COARSE, FINE})


class Dense(NamedTuple):
    packing: int
    weights: Words
    """(panels, depth, PANEL)"""
    spans: Words
    """(panels, 2): the first word and the depth of each, without the zeros at its ends."""
    starts: Words
    """Where int8 inputs are stored plus 128, each sum starts by taking that away."""
    scales: Floats

    @staticmethod
    def of(weights: Floats, packing: int = COARSE) -> "Dense":
        """From (outputs, ...), with outputs in whole panels."""
        inputs, run = weights[0].size, packing * UNROLLED
        matrix = weights.reshape(len(weights), inputs).astype(np.float32)
        matrix = np.pad(matrix, ((0, 0), (0, -inputs % run if inputs else run)))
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
        first, end = used.argmax(axis=1), used.shape[1] - used[:, ::-1].argmax(axis=1)
        spans = UNROLLED * np.column_stack([first, (end - first) * used.any(axis=1)])
        return Dense(
            packing,
            panels,
            spans.astype(np.uint32),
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


def quantiser(read: Callable[[Any, int], Vector]) -> Callable[[Any, int, int, Words], None]:
    """(source, channels, packing, codes), for inputs that are `read(source, channel)`.

    The channels come in fours. Each is read twice, which is quicker than storing it.
    """

    def full_scale(source: Any, channels: int, packing: int) -> Vector:
        """The value that the largest code will stand for."""
        largest = low = high = simd.floats(1e-20)
        for four in range(channels // 4):
            a, b = read(source, 4 * four), read(source, 4 * four + 1)
            c, d = read(source, 4 * four + 2), read(source, 4 * four + 3)
            largest = simd.maximum(largest, simd.maximum(_larger(a, b), _larger(c, d)))
            low, high = low + simd.multiply_add(a, a, b * b), high + simd.multiply_add(c, c, d * d)
        if SUMS_IN_INT16 and packing == 4:
            longer_half = simd.square_root(simd.maximum(low, high))
            return simd.maximum(largest, longer_half * (_LARGEST_INT8 / _LONGEST_INPUT))
        return largest

    def quantise_from(source: Any, channels: int, packing: int, codes: Words) -> None:
        largest = measure(source, channels, packing)
        if COARSE == 4 and packing == 4:
            put(codes, 0, simd.as_words(largest * (1 / _LARGEST_INT8)))
            scale = _LARGEST_INT8 / largest
            for word in range(channels // 4):
                packed = simd.words(2**32 - _ROUNDER_BITS)
                for byte in range(4):
                    code = simd.multiply_add(read(source, 4 * word + byte), scale, _ROUNDER + 128)
                    packed = packed + (simd.as_words(code) << (8 * byte))
                put(codes, 1 + word, packed ^ _SIGN_BITS)
        elif FINE == 2:
            put(codes, 0, simd.as_words(largest * (1 / _LARGEST_INT16)))
            scale = _LARGEST_INT16 / largest
            for word in range(channels // 2):
                low = simd.as_words(simd.multiply_add(read(source, 2 * word), scale, _ROUNDER))
                high = simd.as_words(simd.multiply_add(read(source, 2 * word + 1), scale, _ROUNDER))
                put(codes, 1 + word, (low & 0xFFFF) + (high << 16))
        else:
            put(codes, 0, simd.as_words(simd.floats(1)))
            for channel in range(channels):
                put(codes, 1 + channel, simd.as_words(read(source, channel)))

    for function in (full_scale, quantise_from):  # symbols are named after functions
        function.__qualname__ += read.__name__
    measure = helper(full_scale)
    return helper(quantise_from)


@helper
def _larger(a: Vector, b: Vector) -> Vector:
    return simd.maximum(simd.magnitude(a), simd.magnitude(b))


@helper
def _stored(values: Floats, channel: int) -> Vector:
    return get(values, channel)


_quantise_stored = quantiser(_stored)


@kernel
def quantise(values: Floats, packing: int, codes: Words) -> None:
    _quantise_stored(values, len(values), packing, codes)


@helper
def rescale(codes: Words, factor: Vector) -> None:
    """Multiplies all of a token's values at once."""
    put(codes, 0, simd.as_words(simd.as_floats(get(codes, 0)) * factor))


@helper
def group_at(first: int) -> slice:
    """The group of a row's columns that starts at `first`. Past the row's end it is empty."""
    return slice(first, first + GROUP)


@helper
def fetch(ahead: Floats | Words, panel: int, layer: Dense) -> None:
    """Brings one panel's share of an array into the cache, since the rings outgrow that."""
    share = -(-(ahead.size // LANES) // len(layer.weights))
    for vector in range(panel * share, (panel + 1) * share):
        prefetch(ahead.ctypes.data, vector)


@over_panel
def _replace(column: int, output: int, value: Vector, out: Floats) -> None:
    put(out, column, output, value)


@over_panel
def _add(column: int, output: int, value: Vector, out: Floats) -> None:
    put(out, column, output, get(out, column, output) + value)


@kernel
def multiply(layer: Dense, codes: Words, out: Floats, ahead: Floats) -> None:
    """On a group of columns: `codes` and `out` are (GROUP, channels) vectors.

    `ahead` is fetched meanwhile.
    """
    for panel in range(len(layer.weights)):
        fetch(ahead, panel, layer)
        _replace(panel, product(layer, panel, codes), out)


@kernel
def add_product(layer: Dense, codes: Words, out: Floats, ahead: Floats) -> None:
    for panel in range(len(layer.weights)):
        fetch(ahead, panel, layer)
        _add(panel, product(layer, panel, codes), out)
