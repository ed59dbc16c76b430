"""Float layers, on a chunk of tokens that stays in the first cache.

Each token is scaled and summed on its own, in one fixed order, so tiling changes no result.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk import simd
from isp_sdk.runtime.packed.products import BLOCK_TOKENS, CODE_PITCH, multiply_block
from isp_sdk.simd import CPU_FEATURES, LANES, kernel, load, store

Floats = NDArray[np.float32]

CHUNK = 24
"""Tokens. A multiple of the product's block and of the window."""
QUANTISED = "avx2" in CPU_FEATURES
"""There, int16 products are faster than float ones."""
_LARGEST_INPUT = 8191


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float32) -> NDArray[Any]:
    """Starts on a cache line."""
    size = int(np.prod(shape))
    spare = np.zeros(size + LANES, dtype)
    start = -spare.ctypes.data % 64 // spare.itemsize
    return spare[start : start + size].reshape(shape)


def whole_vectors(count: int) -> int:
    return count + -count % LANES


def in_panels(matrix: NDArray[Any]) -> NDArray[Any]:
    """(outputs, depth) as (panels, depth, LANES), padded with zeros."""
    padded = np.pad(matrix, ((0, -len(matrix) % LANES), (0, 0)))
    panels = aligned_zeros((len(padded) // LANES, matrix.shape[1], LANES), matrix.dtype)
    panels[:] = padded.reshape(-1, LANES, matrix.shape[1]).swapaxes(1, 2)
    return panels


def exact_layer(weights: NDArray[np.floating]) -> Floats:
    """For `multiply_exactly`, from (outputs, ...)."""
    return in_panels(weights.reshape(len(weights), -1).astype(np.float32))


class Dense(NamedTuple):
    """For `multiply`, which is good to about four digits."""

    panels: NDArray[Any]
    scales: Floats

    @staticmethod
    def of(weights: Floats) -> "Dense":
        """From (outputs, ...), with outputs and depth in whole vectors."""
        matrix = weights.reshape(len(weights), -1)
        if not QUANTISED:
            return Dense(in_panels(matrix), np.ones(len(matrix), np.float32))
        sizes = np.abs(matrix).astype(np.float64) + 1e-30
        # As fine as int16 allows, provided that no sum can overflow int32.
        room = 2**31 / _LARGEST_INPUT - matrix.shape[1]
        steps = np.maximum(sizes.max(axis=1) / 32767, sizes.sum(axis=1) / room)
        codes = np.rint(matrix / steps[:, None]).astype(np.int16, order="C")
        return Dense(in_panels(codes.view(np.uint32)), steps.astype(np.float32))


class Scratch(NamedTuple):
    codes: NDArray[np.uint32]
    steps: Floats

    @staticmethod
    def new() -> "Scratch":
        return Scratch(aligned_zeros((CHUNK, CODE_PITCH), np.uint32), aligned_zeros((CHUNK,)))


@kernel
def multiply_exactly(panels: Floats, source: Floats, out: Floats) -> None:
    """Both arrays hold CHUNK tokens. Channels past the weights' depth are ignored."""
    for panel in range(len(panels)):
        for first in range(0, CHUNK, BLOCK_TOKENS):
            multiply_block(source, panels, out, first, panel)


@kernel
def _multiply_as_floats(layer: Dense, source: Floats, out: Floats, scratch: Scratch) -> None:
    multiply_exactly(layer.panels, source, out)


@kernel
def _multiply_as_int16(layer: Dense, source: Floats, out: Floats, scratch: Scratch) -> None:
    depth = 2 * layer.panels.shape[1]
    for token in range(CHUNK):
        largest = simd.floats(1e-20)
        for channel in range(0, depth, LANES):
            largest = simd.maximum(largest, simd.magnitude(load(source, (token, channel))))
        scratch.steps[token] = simd.lane_max(largest) * np.float32(1 / _LARGEST_INPUT)
    for token in range(CHUNK):
        scale = np.float32(1) / scratch.steps[token]
        for channel in range(0, depth, LANES):
            value = load(source, (token, channel))
            simd.store_halves(
                scratch.codes, (token, channel >> 1), simd.rounded_product(value, scale)
            )
    for panel in range(len(layer.panels)):
        for first in range(0, CHUNK, BLOCK_TOKENS):
            multiply_block(scratch.codes, layer.panels, out, first, panel)
        scales = load(layer.scales, (panel * LANES,))
        for token in range(CHUNK):
            place = (token, panel * LANES)
            store(out, place, load(out, place) * scales * scratch.steps[token])


multiply = _multiply_as_int16 if QUANTISED else _multiply_as_floats
