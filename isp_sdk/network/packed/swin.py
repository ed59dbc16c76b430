"""Bi-Swin, on the second half of the trunk: attention within windows, and then an MLP.

Queries, keys and values are signs, so a token's are three words. Attention weights are binary too:
a query takes the plain mean of the values whose logits come near its largest.

Reference: `tests/references/network/packed/swin.py`.
"""

from typing import NamedTuple

import numpy as np

from isp_sdk.kernels import simd
from isp_sdk.kernels.lanes import Floats, Words, get, put, vectors, words
from isp_sdk.kernels.simd import kernel
from isp_sdk.network.architecture import (
    ATTENTION_CUT,
    HEAD_WIDTH,
    TRUNK_WIDTH,
    WINDOW,
    Grid,
    relative_offsets,
)
from isp_sdk.network.packed.binary import (
    Binary,
    Weights,
    add_projection,
    add_weighed,
    pack_normalised,
    weigh_to_signs,
)
from isp_sdk.network.packed.wavefront import Operation, Rows, bound, finish_signs, slot

_WIDTH = TRUNK_WIDTH // 2
_TOKENS = WINDOW * WINDOW
_MASKED = -1e4
_QUERY, _KEY, _VALUE = range(3)  # a token's words in the ring of signs


class _Window(NamedTuple):
    """Room for one window in each lane."""

    keys: Words
    """For each token, a bit for each channel."""
    masks: Floats
    """Added to each key's logit: 0, or `_MASKED` beyond the map."""
    values: Words
    """For each channel, a bit for each token."""
    logits: Floats
    work: Floats
    bits: Words


class BiSwin(NamedTuple):
    grid: Grid
    qkv: Binary
    project: Binary
    widen: Binary
    narrow: Binary
    sharpness: Floats
    position_bias: Floats

    @staticmethod
    def of(weights: Weights, name: str, grid: Grid) -> "BiSwin":
        layers = {layer: Binary.of(weights, f"{name}.{layer}") for layer in BiSwin._fields[1:5]}
        sharpness = weights[f"{name}.sharpness"]
        table = weights[f"{name}.position_bias"].reshape(len(sharpness), -1)
        bias = np.ascontiguousarray(table[:, relative_offsets()])
        return BiSwin(grid, **layers, sharpness=sharpness, position_bias=bias)

    def operations(self, rows: Rows, embedding: Floats | None) -> list[Operation]:
        window = _Window(
            keys=words(_TOKENS),
            masks=vectors(_TOKENS),
            values=words(_WIDTH),
            logits=vectors(_TOKENS),
            work=vectors(_WIDTH),
            bits=words(2),
        )
        signs, zeros = rows.ring_of_signs(3), np.zeros(3 * _WIDTH, np.float32)
        return [
            Operation(bound(_pack_qkv, self.qkv, zeros, rows, signs, window.bits)),
            Operation(bound(_attention_and_mlp, self, rows, signs, window), grid=self.grid),
        ]


@kernel
def _pack_qkv(
    layer: Binary,
    zeros: Floats,
    rows: Rows,
    signs: Words,
    bits: Words,
    start: int,
    stop: int,
) -> None:
    for y in range(start, stop):
        trunk, line = rows.trunk[slot(rows, y)], signs[slot(rows, y)]
        for column in range(rows.columns):
            pack_normalised(layer.threshold, trunk[column][_WIDTH:], bits)
            weigh_to_signs(layer, get(bits, 0), zeros, line[rows.margin + column])
        finish_signs(rows, line)


@kernel
def _attention_and_mlp(
    block: BiSwin, rows: Rows, signs: Words, window: _Window, start: int, stop: int
) -> None:
    work, bits = window.work, window.bits
    for top in range(start - (start + block.grid.top) % WINDOW, stop, WINDOW):
        for left in range(-block.grid.left, rows.columns, WINDOW):
            _load_window(rows, signs, top, rows.margin + left, window)
            for y in range(max(top, 0), min(top + WINDOW, stop)):
                place = slot(rows, y)
                for column in range(max(left, 0), min(left + WINDOW, rows.columns)):
                    token, trunk = (y - top) * WINDOW + column - left, rows.trunk[place, column]
                    queries = signs[place, rows.margin + column]
                    _attend(block.sharpness, block.position_bias, token, queries, window)
                    add_projection(block.project, work, bits, trunk[_WIDTH:])
                    pack_normalised(block.widen.threshold, trunk[_WIDTH:], bits)
                    weigh_to_signs(block.widen, get(bits, 0), block.narrow.threshold, bits)
                    add_weighed(block.narrow, bits, trunk[_WIDTH:])


@kernel
def _load_window(rows: Rows, signs: Words, top: int, left: int, window: _Window) -> None:
    """The values' bits are transposed, so that a sum over tokens is one popcount."""
    for channel in range(_WIDTH):
        put(window.values, channel, simd.words(0))
    for token in range(_TOKENS):
        y, column = top + token // WINDOW, left + token % WINDOW
        real = get(rows.real, column) if 0 <= y < rows.height else simd.words(0)
        put(window.masks, token, simd.choose(real, 0.0, _MASKED))
        put(window.keys, token, get(signs, slot(rows, y), column, _KEY))
        values = get(signs, slot(rows, y), column, _VALUE)
        for channel in range(_WIDTH):
            bit = ((values >> channel) & 1) << token
            put(window.values, channel, get(window.values, channel) | bit)


@kernel
def _attend(sharpness: Floats, bias: Floats, token: int, queries: Words, window: _Window) -> None:
    """One token's attention. Leaves the mean of the chosen values in `window.work`."""
    query = get(queries, _QUERY)
    for head in range(_WIDTH // HEAD_WIDTH):
        head_bits, best = (2**HEAD_WIDTH - 1) << (head * HEAD_WIDTH), simd.floats(_MASKED)
        for key in range(_TOKENS):
            unlike = (query ^ get(window.keys, key)) & head_bits
            differing = simd.total_count(simd.count_bits(unlike))
            agreement = simd.multiply_add(differing, -2.0, HEAD_WIDTH)  # the signs' dot product
            logit = simd.multiply_add(agreement, sharpness[head], bias[head, token, key])
            logit = logit + get(window.masks, key)
            put(window.logits, key, logit)
            best = simd.maximum(best, logit)
        chosen = simd.words(0)  # a bit for each key
        for key in range(_TOKENS):
            near = simd.at_least(get(window.logits, key) - best, -ATTENTION_CUT)
            chosen = chosen | (near & (1 << key))
        count = simd.maximum(simd.total_count(simd.count_bits(chosen)), 1.0)
        share = 1.0 / count
        for channel in range(head * HEAD_WIDTH, (head + 1) * HEAD_WIDTH):
            positive = simd.total_count(simd.count_bits(get(window.values, channel) & chosen))
            put(window.work, channel, (positive + positive - count) * share)
