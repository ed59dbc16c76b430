"""The blocks of BMTNet's binary trunk, on maps of 1 × channels × rows × columns.

Reference: `tests/references/network/packed/`.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from isp_sdk.graph.operators import (
    STEEP,
    at_least,
    by_channel,
    concatenate,
    convolve,
    largest,
    log,
)
from isp_sdk.graph.tensor import Array, Tensor
from isp_sdk.network.architecture import (
    ATTENTION_CUT,
    GRIDS,
    HEAD_WIDTH,
    LEAK,
    NORM_EPSILON,
    SCAN_STATE,
    WINDOW,
    Block,
    Grid,
    relative_offsets,
)

_TOKENS = WINDOW * WINDOW
_MASKED = -1e4


class Weights(NamedTuple):
    """Those of one module, by their names within it."""

    tensors: Mapping[str, Array]
    prefix: str = ""

    def of(self, name: str) -> Array:
        return self.tensors[self.prefix + name].astype(np.float64)

    def within(self, module: str) -> "Weights":
        return Weights(self.tensors, f"{self.prefix}{module}.")

    def kernel(self, name: str) -> Array:
        """A layer's, with its inputs second, as Conv takes it."""
        return self.of(name).transpose(0, 3, 1, 2)


def layer_norm(features: Tensor) -> Tensor:
    centred = features - features.mean(1)
    return centred / ((centred**2).mean(1) + NORM_EPSILON) ** 0.5


def block(weights: Weights, kind: Block, trunk: Tensor) -> Tensor:
    if kind == "conv":
        return trunk + _binary(weights, "conv", layer_norm(trunk)).map("LeakyRelu", alpha=LEAK)
    (scan_grid, attention_grid), half = GRIDS[kind], trunk.shape[1] // 2
    scanned = _bi_mamba(weights.within("mamba"), scan_grid, trunk[:, :half])
    return concatenate([scanned, _bi_swin(weights.within("swin"), attention_grid, trunk[:, half:])])


def _binary(weights: Weights, name: str, features: Tensor, gain: float = 1) -> Tensor:
    """Bits are 0 and 1 in place of ±1, so Conv's own padding gives the -1 around the map."""
    own = weights.within(name)
    signs = np.where(own.kernel("signs") >= 0, 1.0, -1.0)
    kernel = signs * own.of("scale").reshape(-1, 1, 1, 1) / math.sqrt(signs[0].size)
    bias = own.of("bias") - kernel.sum(axis=(1, 2, 3))
    bits = at_least(features, by_channel(own.of("threshold")))
    return convolve(bits, 2 * gain * kernel, gain * bias, padding=kernel.shape[2] // 2)


def _silu(values: Tensor) -> Tensor:
    return values * values.map("Sigmoid")


def _to_windows(features: Tensor, grid: Grid) -> Tensor:
    """(windows, 1, tokens, channels). Shifted windows overhang the map, and hold zeros there."""
    (side, top, left), channels = grid, features.shape[1]
    if grid.shifted:
        overhang = top, left, side - top, side - left
        features = convolve(features, np.ones((channels, 1, 1, 1)), padding=overhang)
    rows, columns = (size // side for size in features.shape[2:])
    cells = features.transpose(0, 2, 3, 1).reshape(rows, side, columns, side * channels)
    return cells.transpose(0, 2, 1, 3).reshape(-1, 1, side * side, channels)


def _to_map(windows: Tensor, like: Tensor, grid: Grid) -> Tensor:
    (side, top, left), (height, width) = grid, like.shape[2:]
    rows, columns = (size // side + grid.shifted for size in (height, width))
    cells = windows.reshape(rows, columns, side, -1).transpose(0, 2, 1, 3)
    joined = cells.reshape(1, rows * side, columns * side, -1).transpose(0, 3, 1, 2)
    return joined[:, :, top : top + height, left : left + width]


def _bi_mamba(weights: Weights, grid: Grid, features: Tensor) -> Tensor:
    expanded, width = _binary(weights, "expand", layer_norm(features)), features.shape[1]
    stream, gate = expanded[:, :width], expanded[:, width:]
    stream = _silu(stream + _binary(weights, "local", stream))
    step = log(1 + _binary(weights, "step", stream).map("Exp"))  # softplus
    windows = _to_windows(concatenate([stream, step, _binary(weights, "select", stream)]), grid)
    scanned = _to_map(_scan(windows, width, np.exp(weights.of("log_rate"))), stream, grid)
    mixed = layer_norm(scanned + stream * by_channel(weights.of("skip")))
    return features + _binary(weights, "project", mixed * _silu(gate))


def _scan(windows: Tensor, width: int, rates: Array) -> Tensor:
    """A window's four scans, unrolled into one matrix that mixes its tokens.

    The channels of `windows` are the stream, each direction's step, all of B, and all of C.
    """
    count, directions = windows.shape[0], len(rates)
    by_token = windows[:, :, :, width:].transpose(0, 1, 3, 2)
    step = by_token[:, :, :directions].reshape(count, directions, 1, _TOKENS)
    selected = by_token[:, :, directions:].reshape(count, 2 * directions, SCAN_STATE, _TOKENS)
    write, read = selected[:, :directions], selected[:, directions:]

    # reached[d, i, j]: direction d comes to token j no later than to token i.
    by_rows = np.arange(_TOKENS)
    turns = np.stack([by_rows, by_rows.reshape(WINDOW, WINDOW).T.ravel()])
    turns = np.concatenate([turns, -turns])
    reached = turns[:, None, :] <= turns[:, :, None]
    # What token j wrote has decayed at token i by the steps of the tokens k in between.
    between = reached[:, :, None, :] & ~reached[:, None, :, :]
    exponents = np.einsum("dijk,de->dkeij", between, -np.diag(rates))
    decay = (step.reshape(count, -1) @ exponents.reshape(directions * _TOKENS, -1)).map("Exp")
    decay = decay.reshape(count, *reached.shape) * (reached[None] * directions)  # undoes `mean`
    mixing: Tensor = (read.transpose(0, 1, 3, 2) @ (write * step)) * decay
    return mixing.mean(1) @ windows[:, :, :, :width]


def _bi_swin(weights: Weights, grid: Grid, features: Tensor) -> Tensor:
    heads = features.shape[1] // HEAD_WIDTH
    signs = _binary(weights, "qkv", layer_norm(features), STEEP).clip(-1, 1)
    by_head = _to_windows(signs, grid).reshape(-1, _TOKENS, 3 * heads, HEAD_WIDTH)
    by_head = by_head.transpose(0, 2, 1, 3)
    queries, keys, values = (by_head[:, part * heads : (part + 1) * heads] for part in range(3))
    keys = keys.transpose(0, 1, 3, 2)
    bias = weights.of("position_bias").reshape(1, heads, -1)[..., relative_offsets()]
    logits = (queries @ keys) * by_channel(weights.of("sharpness")) + bias
    if grid.shifted:  # real keys are ±1, so a zero marks the overhang
        logits = logits + (1 - abs(keys[:, :, :1])) * _MASKED
    chosen = at_least(logits - largest(logits), -ATTENTION_CUT)
    attended = ((chosen @ values) / (chosen.mean(3) * _TOKENS)).transpose(0, 2, 1, 3)
    features = features + _binary(weights, "project", _to_map(attended, features, grid))
    return features + _binary(weights, "narrow", _binary(weights, "widen", layer_norm(features)))
