"""The binary convolution block: trunk += leaky_relu(binary 3×3 layer(layer_norm(trunk))).

Reference: `tests/references/network/packed/conv.py`.
"""

from isp_sdk.kernels.lanes import Floats, Words, words
from isp_sdk.kernels.simd import helper, kernel
from isp_sdk.network.architecture import TRUNK_WIDTH
from isp_sdk.network.packed.binary import (
    WORD,
    Binary,
    Weights,
    add_rectified,
    gather_neighbours,
    pack_normalised,
)
from isp_sdk.network.packed.wavefront import (
    Operation,
    Rows,
    bound,
    finish_signs,
    slot,
    slots_around,
)

TRUNK_WORDS = TRUNK_WIDTH // WORD


class ConvBlock:
    """A pass whose only block this is runs it within its own kernels."""

    def __init__(self, weights: Weights, name: str) -> None:
        self._layer = Binary.of(weights, f"{name}.conv")

    def operations(self, rows: Rows, embedding: Floats | None) -> list[Operation]:
        """A row's signs are packed once, for the three rows whose convolution reads them."""
        shared = self._layer, rows, rows.ring_of_signs(TRUNK_WORDS)
        return [
            Operation(bound(_pack_trunk, *shared)),
            Operation(bound(_convolve_rows, *shared, words(9 * TRUNK_WORDS)), looks_below=1),
        ]


@helper
def pack_token(layer: Binary, rows: Rows, signs: Words, place: int, column: int) -> None:
    pack_normalised(layer.threshold, rows.trunk[place, column], signs[place, rows.margin + column])


@helper
def convolve_token(
    layer: Binary, rows: Rows, signs: Words, slots: tuple[int, int, int], column: int, bits: Words
) -> None:
    gather_neighbours(signs, slots, rows.margin + column, bits)
    add_rectified(layer, bits, rows.trunk[slots[1], column])


@kernel
def _pack_trunk(layer: Binary, rows: Rows, signs: Words, start: int, stop: int) -> None:
    for y in range(start, stop):
        for column in range(rows.columns):
            pack_token(layer, rows, signs, slot(rows, y), column)
        finish_signs(rows, signs[slot(rows, y)])


@kernel
def _convolve_rows(
    layer: Binary, rows: Rows, signs: Words, bits: Words, start: int, stop: int
) -> None:
    for y in range(start, stop):
        for column in range(rows.columns):
            convolve_token(layer, rows, signs, slots_around(rows, y), column, bits)
