"""Binary layers: 32 signs to a word, with a set bit for +1."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk import simd
from isp_sdk.runtime.architecture import NORM_EPSILON
from isp_sdk.runtime.packed.dense import Floats, in_panels
from isp_sdk.simd import LANES, Vector, helper, kernel, load, store

Bits = NDArray[np.uint32]
Weights = Mapping[str, Floats]

WORD = 32


class Binary(NamedTuple):
    threshold: Floats
    panels: Bits
    affine: Floats

    @staticmethod
    def of(weights: Weights, name: str) -> "Binary":
        signs = weights[f"{name}.signs"]
        packed = np.packbits(signs.reshape(len(signs), -1) >= 0, axis=1, bitorder="little")
        # A sum of n products of signs is n less twice the number that differ.
        fan_in = signs[0].size
        scale = weights[f"{name}.scale"].astype(np.float64) * fan_in**-0.5
        affine = np.stack([-2 * scale, weights[f"{name}.bias"] + fan_in * scale], axis=1)
        panels = in_panels(packed.view("<u4"))
        return Binary(weights[f"{name}.threshold"], panels, in_panels(affine.astype(np.float32)))


@helper
def norm_terms(row: Floats, token: int, start: int, width: int) -> tuple[Vector, Vector]:
    """The mean of a token's channels, and the reciprocal of their deviation."""
    total, squares, share = simd.floats(0), simd.floats(0), np.float32(1 / width)
    for channel in range(start, start + width, LANES):
        total = total + load(row, (token, channel))
    mean = simd.floats(simd.lane_sum(total) * share)
    for channel in range(start, start + width, LANES):
        centred = load(row, (token, channel)) - mean
        squares = simd.multiply_add(centred, centred, squares)
    variance = simd.lane_sum(squares) * share + np.float32(NORM_EPSILON)
    return mean, simd.floats(np.float32(1) / np.sqrt(variance))


@helper
def pack(threshold: Floats, row: Floats, start: int, normalised: bool, bits: Bits) -> None:
    """The signs of the channels from `start` on, after a layer norm if asked."""
    _pack(threshold, row, simd.variable_int(start), simd.variable_bool(normalised), bits)


@kernel
def _pack(threshold: Floats, row: Floats, start: int, normalised: bool, bits: Bits) -> None:
    mean, scale = simd.floats(0), simd.floats(1)
    for token in range(len(row)):
        if normalised:
            mean, scale = norm_terms(row, token, start, len(threshold))
        for word in range(len(threshold) // WORD):
            packed = 0
            for half in (0, LANES):
                channel = word * WORD + half
                value = (load(row, (token, start + channel)) - mean) * scale
                packed |= simd.at_least_bits(value, load(threshold, (channel,))) << half
            bits[token, word] = packed


@helper
def _scaled(layer: Binary, panel: int, differing: Vector) -> Vector:
    scale, bias = load(layer.affine, (panel, 0, 0)), load(layer.affine, (panel, 1, 0))
    return simd.multiply_add(simd.total_count(differing), scale, bias)


@helper
def convolved(
    layer: Binary, bits: Bits, slots: tuple[int, int, int], token: int, panel: int, words: int
) -> Vector:
    """16 outputs of a 3×3 layer. The rows have a token of zeros, which is -1, at both ends."""
    differing, depth = simd.words(0), 0
    for row in slots:
        for word in range(3 * words):  # runs on over the three neighbours
            weights = load(layer.panels, (panel, depth + word, 0))
            differing = differing + simd.count_bits(weights ^ bits[row, token, word])
        depth += 3 * words
    return _scaled(layer, panel, differing)


@kernel
def _project(layer: Binary, bits: Bits, out: Floats, start: int, add: bool) -> None:
    for panel in range(len(layer.panels)):
        for token in range(len(out)):
            differing = simd.count_bits(load(layer.panels, (panel, 0, 0)) ^ bits[token, 0])
            if layer.panels.shape[1] > 1:
                differing = differing + simd.count_bits(
                    load(layer.panels, (panel, 1, 0)) ^ bits[token, 1]
                )
            value, place = _scaled(layer, panel, differing), (token, start + panel * LANES)
            store(out, place, value + load(out, place) if add else value)


@helper
def project(
    layer: Binary, row: Floats, start: int, normalised: bool, bits: Bits, out: Floats
) -> None:
    """A 1×1 layer of at most 64 inputs, on the channels from `start` on."""
    pack(layer.threshold, row, start, normalised, bits)
    _project(layer, bits, out, simd.variable_int(0), simd.variable_bool(False))


@helper
def add_projection(layer: Binary, row: Floats, bits: Bits, trunk: Floats, start: int) -> None:
    pack(layer.threshold, row, 0, False, bits)
    _project(layer, bits, trunk, simd.variable_int(start), simd.variable_bool(True))
