"""Bi-Swin, on the second half of the trunk. A window's 16 tokens are the lanes of one vector."""

from functools import partial
from typing import NamedTuple

import numpy as np

from isp_sdk import simd
from isp_sdk.runtime.architecture import (
    ATTENTION_CUT,
    HEAD_WIDTH,
    TRUNK_WIDTH,
    WINDOW,
    relative_offsets,
)
from isp_sdk.runtime.packed.binary import Binary, Bits, Weights, add_projection, project
from isp_sdk.runtime.packed.dense import CHUNK, Floats, aligned_zeros
from isp_sdk.runtime.packed.wavefront import Operation, Rows, slot
from isp_sdk.simd import LANES, helper, kernel, load, store

_WIDTH = TRUNK_WIDTH // 2
_MASKED = -1e4


class _Windows(NamedTuple):
    """A chunk of windows side by side, and room to work on it."""

    qkv: Floats
    attended: Floats
    hidden: Floats
    bits: Bits
    keys: Bits
    penalties: Floats


class BiSwin(NamedTuple):
    shift: int
    qkv: Binary
    project: Binary
    widen: Binary
    narrow: Binary
    sharpness: Floats
    position_bias: Floats

    @staticmethod
    def of(weights: Weights, name: str, shift: int) -> "BiSwin":
        layers = {layer: Binary.of(weights, f"{name}.{layer}") for layer in BiSwin._fields[1:5]}
        sharpness = weights[f"{name}.sharpness"]
        table = weights[f"{name}.position_bias"].reshape(len(sharpness), -1)
        bias = np.ascontiguousarray(table[:, relative_offsets()])
        return BiSwin(shift, **layers, sharpness=sharpness, position_bias=bias)

    def operations(self, rows: Rows) -> list[Operation]:
        windows = _Windows(
            qkv=aligned_zeros((WINDOW, CHUNK, 3 * _WIDTH)),
            attended=aligned_zeros((WINDOW, CHUNK, _WIDTH)),
            hidden=aligned_zeros((CHUNK, 2 * _WIDTH)),
            bits=np.zeros((CHUNK, 2), np.uint32),
            keys=aligned_zeros((LANES,), np.uint32),
            penalties=aligned_zeros((LANES,)),
        )
        return [Operation(partial(_transform, self, rows, windows), window_shift=self.shift)]


@kernel
def _transform(block: BiSwin, rows: Rows, windows: _Windows, start: int, stop: int) -> None:
    for top in range(start - (start + block.shift) % WINDOW, stop, WINDOW):
        for left in range(-block.shift, rows.tokens, CHUNK):
            first, end = max(left, 0), min(left + CHUNK, rows.tokens)
            real = (max(-top, 0), first - left, min(WINDOW, stop - top), end - left)
            for line in range(real[0], real[2]):
                trunk = rows.trunk[slot(rows, top + line)][first:end]
                project(
                    block.qkv,
                    trunk,
                    _WIDTH,
                    True,
                    windows.bits,
                    windows.qkv[line][real[1] : real[3]],
                )
            _attend(block, windows, real)
            hidden = windows.hidden[: end - first]
            for line in range(real[0], real[2]):
                trunk = rows.trunk[slot(rows, top + line)][first:end]
                add_projection(
                    block.project,
                    windows.attended[line][real[1] : real[3]],
                    windows.bits,
                    trunk,
                    _WIDTH,
                )
                project(block.widen, trunk, _WIDTH, True, windows.bits, hidden)
                add_projection(block.narrow, hidden, windows.bits, trunk, _WIDTH)


@helper
def _attend(block: BiSwin, windows: _Windows, real: tuple[int, int, int, int]) -> None:
    """Tokens outside the `real` rectangle are overhang."""
    qkv, keys, penalties = windows.qkv, windows.keys, windows.penalties
    for left in range(0, real[3], WINDOW):
        for head in range(_WIDTH // HEAD_WIDTH):
            channel = head * HEAD_WIDTH
            values = simd.words(0)  # a lane for each channel, and a bit for each token
            for token in range(LANES):
                y, x = token // WINDOW, left + token % WINDOW
                keys[token] = simd.at_least_bits(load(qkv, (y, x, _WIDTH + channel)), 0.0)
                value = load(qkv, (y, x, 2 * _WIDTH + channel))
                values = values + simd.truncated(simd.if_at_least(value, 0.0, 1 << token, 0.0))
                is_real = real[0] <= y < real[2] and real[1] <= x < real[3]
                penalties[token] = 0 if is_real else _MASKED
            for token in range(LANES):
                y, x = token // WINDOW, left + token % WINDOW
                query = simd.at_least_bits(load(qkv, (y, x, channel)), 0.0)
                differing = simd.total_count(simd.count_bits(load(keys, (0,)) ^ query))
                logits = (HEAD_WIDTH - differing * 2.0) * block.sharpness[head]
                logits = (
                    logits + load(block.position_bias, (head, token, 0)) + load(penalties, (0,))
                )
                chosen = simd.at_least_bits(logits - simd.lane_max(logits), -ATTENTION_CUT)
                count = simd.total_count(simd.count_bits(chosen))
                positive = simd.total_count(simd.count_bits(values & chosen))
                store(windows.attended, (y, x, channel), (positive * 2.0 - count) / count)
