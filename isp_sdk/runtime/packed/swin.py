"""Bi-Swin, on the second half of the trunk. A window's 16 tokens are the lanes of one vector."""

from collections.abc import Iterator

import numpy as np

from isp_sdk import simd
from isp_sdk.runtime.architecture import ATTENTION_CUT, HEAD_WIDTH, WINDOW, relative_offsets
from isp_sdk.runtime.packed.binary import BinaryLayer, Bits, Weights
from isp_sdk.runtime.packed.dense import Floats
from isp_sdk.runtime.packed.rows import Row, in_windows, stack_band
from isp_sdk.simd import LANES, kernel, load, store

_MASKED = -1e4


class BiSwin:
    def __init__(self, weights: Weights, name: str, shift: int) -> None:
        self._shift = shift
        self._qkv, self._project, self._widen, self._narrow = (
            BinaryLayer(weights, f"{name}.{layer}")
            for layer in ("qkv", "project", "widen", "narrow")
        )
        self._sharpness = weights[f"{name}.sharpness"]
        table = weights[f"{name}.position_bias"].reshape(len(self._sharpness), -1)
        self._position_bias = np.ascontiguousarray(table[:, relative_offsets()])
        self._width = len(self._sharpness) * HEAD_WIDTH

    def __call__(self, rows: Iterator[Row]) -> Iterator[Row]:
        shift, half = self._shift, self._width
        for first_line, band in in_windows(rows, shift):
            tokens = len(band[0].trunk)
            qkv = [self._qkv([self._qkv.pack(row.trunk, half, normalised=True)]) for row in band]
            windows = stack_band(qkv, first_line, shift)
            attended = np.empty((*windows.shape[:2], half), np.float32)
            real = (first_line, shift, first_line + len(band), shift + tokens)
            scratch = np.empty(LANES, np.uint32), np.empty(LANES, np.float32)
            _attend(windows, real, self._sharpness, self._position_bias, *scratch, attended)
            for line, row in enumerate(band, first_line):
                self._project(
                    [self._project.pack(attended[line, shift : shift + tokens])], row.trunk, half
                )
                hidden = self._widen([self._widen.pack(row.trunk, half, normalised=True)])
                self._narrow([self._narrow.pack(hidden)], row.trunk, half)
                yield row


@kernel
def _attend(
    qkv: Floats,
    real: tuple[int, int, int, int],
    sharpness: Floats,
    position_bias: Floats,
    keys: Bits,
    penalties: Floats,
    out: Floats,
) -> None:
    """`real` is the rectangle of the band that is not overhang."""
    width = out.shape[2]
    for left in range(0, qkv.shape[1], WINDOW):
        for head in range(len(sharpness)):
            channel = head * HEAD_WIDTH
            values = simd.words(0)  # a lane for each channel, and a bit for each token
            for token in range(LANES):
                y, x = token // WINDOW, left + token % WINDOW
                keys[token] = simd.at_least_bits(load(qkv, (y, x, width + channel)), 0.0)
                value = load(qkv, (y, x, 2 * width + channel))
                values = values + simd.truncated(simd.if_at_least(value, 0.0, 1 << token, 0.0))
                penalties[token] = (
                    0 if real[0] <= y < real[2] and real[1] <= x < real[3] else _MASKED
                )
            for token in range(LANES):
                y, x = token // WINDOW, left + token % WINDOW
                query = simd.at_least_bits(load(qkv, (y, x, channel)), 0.0)
                differing = simd.total_count(simd.count_bits(load(keys, (0,)) ^ query))
                logits = (HEAD_WIDTH - differing * 2.0) * sharpness[head]
                logits = logits + load(position_bias, (head, token, 0)) + load(penalties, (0,))
                chosen = simd.at_least_bits(logits - simd.lane_max(logits), -ATTENTION_CUT)
                count = simd.total_count(simd.count_bits(chosen))
                positive = simd.total_count(simd.count_bits(values & chosen))
                store(out, (y, x, channel), (positive * 2.0 - count) / count)
