"""Float layers, in the narrowest type that the CPU multiplies quickly.

Each token is scaled on its own and summed in one fixed order, so tiling changes no result.
"""

from typing import NamedTuple

import numpy as np

from isp_sdk.kernels import simd
from isp_sdk.kernels.lanes import Floats, Words, get, prefetch, put, words
from isp_sdk.kernels.simd import Vector, helper, kernel
from isp_sdk.network.packed.products import PACKING, PANEL, UNROLLED, panel_product

COARSE, FINE = PACKING, min(PACKING, 2)
"""Packings, good to at least two digits and four."""

_LARGEST_INT8, _LARGEST_INT16 = 127, 8191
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
    """int8 inputs are stored plus 128, and each sum starts by taking that away."""
    scales: Floats

    @staticmethod
    def of(weights: Floats, packing: int = COARSE) -> "Dense":
        """From (outputs, ...), with outputs in whole panels."""
        matrix = weights.reshape(len(weights), -1).astype(np.float64)
        matrix = np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % (packing * UNROLLED))))
        sizes, starts = np.abs(matrix) + 1e-30, np.zeros(len(matrix), np.int32)
        if packing == 1:
            steps, codes = np.ones(len(matrix)), matrix.astype(np.float32)
        elif packing == 2:  # as fine as int16 allows, provided that no sum can overflow int32
            room = 2**31 / _LARGEST_INT16 - matrix.shape[1]
            steps = np.maximum(sizes.max(axis=1) / 32767, sizes.sum(axis=1) / room)
            codes = np.rint(matrix / steps[:, None]).astype(np.int16)
        else:
            steps = sizes.max(axis=1) / _LARGEST_INT8
            codes = np.rint(matrix / steps[:, None]).astype(np.int8)
            starts = -128 * codes.sum(axis=1, dtype=np.int32)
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


def codes_for(channels: int, packing: int, *shape: int) -> Words:
    """Room for a layer's input: the value of one step, and then the packed steps."""
    return words(*shape, 1 + UNROLLED * -(-channels // (packing * UNROLLED)))


@helper
def largest_magnitude(values: Floats) -> Vector:
    """The channels come in fours."""
    a = b = simd.floats(1e-20)
    for four in range(len(values) // 4):
        a = simd.maximum(a, _larger_magnitude(values, 4 * four))
        b = simd.maximum(b, _larger_magnitude(values, 4 * four + 2))
    return simd.maximum(a, b)


@kernel
def quantise(values: Floats, packing: int, codes: Words) -> None:
    quantise_part(values, largest_magnitude(values), packing, codes, simd.variable_int(0))


@helper
def quantise_part(values: Floats, largest: Vector, packing: int, codes: Words, first: int) -> None:
    """The channels from `first` on, of an input whose largest magnitude is known."""
    if COARSE == 4 and packing == 4:
        put(codes, 0, simd.as_words(largest * (1 / _LARGEST_INT8)))
        scale = _LARGEST_INT8 / largest
        for word in range(len(values) // 4):
            packed = simd.words(2**32 - _ROUNDER_BITS)
            for byte in range(4):
                rounded = simd.multiply_add(get(values, 4 * word + byte), scale, _ROUNDER + 128)
                packed = packed + (simd.as_words(rounded) << (8 * byte))
            put(codes, 1 + first // 4 + word, packed)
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


@kernel
def _multiply(layer: Dense, codes: Words, out: Floats, add: bool, ahead: int, count: int) -> None:
    each = -(-count // len(layer.weights))
    for panel in range(len(layer.weights)):
        for vector in range(panel * each, min((panel + 1) * each, count)):
            prefetch(ahead, vector)
        weights = layer.weights[panel][: layer.depths[panel]]
        starts, scales = layer.starts[panel], layer.scales[panel]
        if FINE != COARSE and layer.packing == FINE:
            _fine_product(weights, starts, scales, codes, out[panel * PANEL :], add)
        else:
            _coarse_product(weights, starts, scales, codes, out[panel * PANEL :], add)


@helper
def multiply(layer: Dense, codes: Words, out: Floats, ahead: Floats | Words) -> None:
    """The vectors of `ahead` are fetched into the cache meanwhile: the rings outgrow it."""
    _multiply(
        layer,
        codes,
        out,
        simd.variable_bool(False),
        simd.variable_int(ahead.ctypes.data),
        len(ahead),
    )


@helper
def add_product(layer: Dense, codes: Words, out: Floats, ahead: Floats | Words) -> None:
    _multiply(
        layer,
        codes,
        out,
        simd.variable_bool(True),
        simd.variable_int(ahead.ctypes.data),
        len(ahead),
    )
