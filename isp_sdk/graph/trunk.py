"""The blocks of BMTNet's binary trunk, on maps of tokens.

Reference: `tests/references/network/packed/`.
"""

import math

import numpy as np

from isp_sdk.graph.operators import at_least, blend, concatenate, convolve, gelu, softplus
from isp_sdk.graph.products import dense, in_integers
from isp_sdk.graph.tensor import Array, Tensor, Value
from isp_sdk.graph.tokens import Neighbours, as_map, as_planes, to_map, to_windows
from isp_sdk.graph.weights import Weights
from isp_sdk.network.architecture import (
    ATTENTION_CUT,
    ENCODER_LEVELS,
    GRIDS,
    HEAD_WIDTH,
    LEAK,
    NORM_EPSILON,
    QUADRANT_HANDICAP,
    SCAN_STATE,
    TOKEN,
    TRUNK_WIDTH,
    WINDOW,
    Block,
    Grid,
    quadtree_orders,
    relative_offsets,
)

_TOKENS = WINDOW * WINDOW
_MASKED = -1e4


def layer_norm(features: Tensor, *bias: Array) -> Tensor:
    inputs: list[Value] = [features, np.ones(features.shape[-1]), *bias]
    return features.graph.node("LayerNormalization", inputs, features.shape, epsilon=NORM_EPSILON)


def bits_of(values: Tensor, threshold: Array | float = 0) -> Tensor:
    """0 and 1 in place of ±1, so that padding with zeros gives the -1 around the map."""
    return at_least(values, threshold, np.uint8)


def block(weights: Weights, kind: Block, trunk: Tensor, embedding: Tensor | None) -> Tensor:
    if kind == "conv":
        return conv_block(weights, trunk)
    (scan_grid, attention_grid), half = GRIDS[kind], trunk.shape[2] // 2
    scanned = _bi_mamba(weights.within("mamba"), scan_grid, trunk[:, :, :half], embedding)
    attended = _bi_swin(weights.within("swin"), attention_grid, trunk[:, :, half:])
    return concatenate([scanned, attended], 2)


def conv_block(weights: Weights, trunk: Tensor, frames: Tensor | None = None) -> Tensor:
    """Of a map, or of windows with the bits of their `frames`."""
    update = _binary(weights, "conv", trunk, normed=True, frames=frames)
    return trunk + update.map("LeakyRelu", alpha=LEAK)


def encoder(weights: Weights, thumbnail: Tensor) -> Tensor:
    stem = weights.of("stem.weight"), weights.of("stem.bias")
    planes = convolve(4 * thumbnail - 2, *stem, stride=(TOKEN, TOKEN))
    for level in range(ENCODER_LEVELS):
        planes = as_planes(conv_block(weights.within(f"blocks.{level}"), as_map(planes)))
        planes = convolve(planes, np.full((TRUNK_WIDTH, 1, 2, 2), 0.25), stride=(2, 2))
    return layer_norm(dense(layer_norm(as_map(planes.mean(2).mean(3))), weights.of("head")))


def _binary(
    weights: Weights,
    name: str,
    features: Tensor,
    normed: bool = False,
    frames: Tensor | None = None,
) -> Tensor:
    """`normed` puts a layer norm before it."""
    own, graph = weights.within(name), features.graph
    threshold, signs = own.of("threshold"), np.where(own.of("signs") >= 0, 1, -1)
    bits = bits_of(layer_norm(features, -threshold)) if normed else bits_of(features, threshold)
    scale = own.of("scale") / math.sqrt(signs[0].size)
    bias = own.of("bias") - scale * signs.sum(axis=(1, 2, 3))
    around, looks_around = Neighbours(bits, frames), signs.shape[1] > 1
    if graph.for_cpu:
        seen = around.patches() if looks_around else bits
        return in_integers(seen, signs.reshape(len(signs), -1), 2 * scale, bias)
    kernel = own.signs("signs", graph) * (2 * scale[:, None, None, None])
    if looks_around:
        return around.filtered(kernel, bias)
    return dense(bits, kernel.reshape(len(signs), -1), bias)


def _silu(values: Tensor) -> Tensor:
    return values * values.map("Sigmoid")


def _bi_mamba(weights: Weights, grid: Grid, features: Tensor, embedding: Tensor | None) -> Tensor:
    expanded, width = _binary(weights, "expand", features, normed=True), features.shape[2]
    stream, gate = expanded[:, :, :width], expanded[:, :, width:]
    stream = _silu(stream + _binary(weights, "local", stream))
    windows = to_windows(stream, grid)
    steering = concatenate(
        [softplus(_binary(weights, "step", stream)), _binary(weights, "select", stream)], 2
    )
    steering = to_windows(steering, grid)
    if embedding:  # one value for each place in a window, which B alone takes in
        guide = weights.of("guide_weight")
        into_b = np.pad(guide, (grid.directions, len(guide)))
        steering = steering + _binary(weights, "adapter", embedding).reshape(-1, 1) * into_b
    rates, by_rows = np.exp(weights.of("log_rate")), np.arange(grid.side**2)
    if grid.side == WINDOW:
        turns = np.stack([by_rows, by_rows.reshape(WINDOW, WINDOW).T.ravel()])
        scanned = _scan(steering, rates, turns) @ windows
    else:
        coarse, fine = quadtree_orders()
        chosen = _chosen_quadrant(weights.within("quadtree"), grid, stream)
        turn = np.argsort(coarse)
        swap = np.eye(len(turn))[coarse[fine][turn]]  # it is its own inverse

        def swapped(values: Tensor) -> Tensor:
            return blend(values, swap @ values, chosen)

        scanned = swapped(_scan(swapped(steering), rates, turn[None]) @ swapped(windows))
    mixed = layer_norm(to_map(scanned, stream, grid) + stream * weights.of("skip"))
    return features + _binary(weights, "project", mixed * _silu(gate))


def _chosen_quadrant(weights: Weights, grid: Grid, stream: Tensor) -> Tensor:
    """(windows, tokens, 1): 1 in the quadrant that is scanned finely."""
    embedded = to_windows(gelu(_binary(weights, "embed", stream, normed=True)), grid)
    half, members = stream.shape[2] // 2, np.eye(4)[np.argsort(quadtree_orders()[0]) // _TOKENS]
    pooled = (members @ members.T / _TOKENS) @ embedded[:, :, half:]
    hidden = gelu(_binary(weights, "hidden", concatenate([embedded[:, :, :half], pooled], 2)))
    scores = (members.T / _TOKENS) @ _binary(weights, "score", hidden).map("Sigmoid")
    scores = scores - QUADRANT_HANDICAP * np.arange(4)[:, None]
    return members @ at_least(scores, scores.max(1))


def _scan(steering: Tensor, rates: Array, turns: Array) -> Tensor:
    """A window's scans, unrolled into one matrix that mixes its tokens.

    The channels of `steering` are each direction's step, all of B, and all of C.
    `turns` says when each forward scan comes to each token.
    """
    graph, directions, tokens = steering.graph, len(rates), steering.shape[1]
    by_token = steering.transpose(0, 2, 1)
    step = by_token[:, :directions]
    write, read = (
        by_token[:, first : first + directions * SCAN_STATE].reshape(
            -1, directions, SCAN_STATE, tokens
        )
        for first in (directions, directions * (1 + SCAN_STATE))
    )

    # reached[d, i, j]: direction d comes to token j no later than to token i.
    turns = np.concatenate([turns, -turns])
    reached = turns[:, None, :] <= turns[:, :, None]
    passed = np.einsum("dij,de->djei", reached, np.eye(directions))
    timing = graph.constant(passed.reshape(directions * tokens, -1)) * rates.repeat(tokens)
    elapsed = (step.reshape(-1, directions * tokens) @ timing).reshape(-1, directions, tokens)
    each = np.eye(tokens)
    to_gaps = (graph.constant(each[:, None, :]) - each[:, :, None]).reshape(tokens, -1)
    decay = (elapsed @ to_gaps).clip(high=0).map("Exp") * reached.reshape(directions, -1)
    products = read.transpose(0, 1, 3, 2) @ (write * step.reshape(-1, directions, 1, tokens))
    mixing = products.reshape(-1, directions, tokens**2) * decay
    return (np.ones((1, directions)) @ mixing).reshape(-1, tokens, tokens)


def _bi_swin(weights: Weights, grid: Grid, features: Tensor) -> Tensor:
    heads = features.shape[2] // HEAD_WIDTH
    signs = at_least(_binary(weights, "qkv", features, normed=True), 0) * 2 - 1
    by_head = to_windows(signs, grid).reshape(-1, _TOKENS, 3 * heads, HEAD_WIDTH)
    by_head = by_head.transpose(0, 2, 1, 3)
    queries, keys, values = (by_head[:, part * heads : (part + 1) * heads] for part in range(3))
    keys = keys.transpose(0, 1, 3, 2)
    bias = weights.of("position_bias").reshape(heads, -1)[:, relative_offsets()]
    logits = (queries @ keys) * weights.of("sharpness")[:, None, None] + bias
    if grid.shifted:  # real keys are ±1, so a zero marks the overhang
        logits = logits + (1 - abs(keys[:, :, :1])) * _MASKED
    # A product with ones repeats a value along a row sooner than broadcasting does.
    chosen = at_least(logits, (logits.max(3) - ATTENTION_CUT) @ np.ones((1, _TOKENS)))
    attended = (chosen @ values) / (chosen @ np.ones((_TOKENS, HEAD_WIDTH)))
    attended = attended.transpose(0, 2, 1, 3).reshape(-1, _TOKENS, heads * HEAD_WIDTH)
    features = features + _binary(weights, "project", to_map(attended, features, grid))
    return features + _binary(weights, "narrow", _binary(weights, "widen", features, normed=True))
