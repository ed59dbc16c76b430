"""The binary convolution block."""

from functools import partial

import numpy as np

from isp_sdk import simd
from isp_sdk.runtime.architecture import LEAK, TRUNK_WIDTH
from isp_sdk.runtime.packed.binary import WORD, Binary, Bits, Weights, convolved, pack
from isp_sdk.runtime.packed.wavefront import Operation, Rows, slot, slots_around
from isp_sdk.simd import LANES, kernel, load, store

_WORDS = TRUNK_WIDTH // WORD


class ConvBlock:
    def __init__(self, weights: Weights, name: str) -> None:
        self._layer = Binary.of(weights, f"{name}.conv")

    def operations(self, rows: Rows) -> list[Operation]:
        bits = np.zeros((len(rows.trunk), rows.tokens + 2, _WORDS), np.uint32)
        return [
            Operation(partial(_pack_trunk, self._layer, rows, bits)),
            Operation(partial(_convolve, self._layer, rows, bits), looks_below=True),
        ]


@kernel
def _pack_trunk(layer: Binary, rows: Rows, bits: Bits, start: int, stop: int) -> None:
    for y in range(start, stop):
        trunk = rows.trunk[slot(rows, y)][: rows.tokens]
        pack(layer.threshold, trunk, 0, True, bits[slot(rows, y)][1:])


@kernel
def _convolve(layer: Binary, rows: Rows, bits: Bits, start: int, stop: int) -> None:
    for y in range(start, stop):
        trunk, around = rows.trunk[slot(rows, y)], slots_around(rows, y)
        for token in range(rows.tokens):
            for panel in range(len(layer.panels)):
                value, place = (
                    convolved(layer, bits, around, token, panel, _WORDS),
                    (token, panel * LANES),
                )
                store(trunk, place, load(trunk, place) + simd.maximum(value, value * LEAK))
