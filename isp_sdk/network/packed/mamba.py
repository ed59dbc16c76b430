"""Bi-Mamba, on the first half of the trunk: selective scans within windows.

Binary layers give each token a stream x, a gate, and for each direction of scan a step Δ and two
vectors B and C. Along a direction, a state h follows

    h ← exp(-Δ·A)·h + Δ·B·x,    y = C·h

The directions' y and a share of x are summed, normalised, gated, and projected back to the trunk.

All channels share the decay exp(-Δ·A), so no state is kept here: a window's scans are unrolled into
one matrix that mixes its tokens. Each lane works on a window of its own.

Reference: `tests/references/network/packed/mamba.py`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.kernels import simd
from isp_sdk.kernels.lanes import Floats, Words, get, prefetch, put, vectors, words
from isp_sdk.kernels.simd import Vector, helper, kernel
from isp_sdk.network.architecture import SCAN_STATE, TRUNK_WIDTH, WINDOW, Grid, quadtree_orders
from isp_sdk.network.packed.binary import (
    Binary,
    Weights,
    add_projection,
    gather_neighbours,
    normalise,
    pack_normalised,
    project,
    weigh,
    weigh_to_signs,
)
from isp_sdk.network.packed.encoder import apply_to_one
from isp_sdk.network.packed.quadtree import Quadtree, choose_quadrant, reorder
from isp_sdk.network.packed.wavefront import (
    Operation,
    Rows,
    bound,
    finish_signs,
    slot,
    slots_around,
)

_WIDTH = TRUNK_WIDTH // 2


class _Layers(NamedTuple):
    expand: Binary
    """From the trunk to the stream and the gate."""
    local: Binary
    """A 3×3 convolution of the stream."""
    step: Binary
    """From the stream to Δ."""
    select: Binary
    """From the stream to B and C."""
    project: Binary
    rates: Floats
    """A, for each direction."""
    skip: Floats
    """The share of x that bypasses the scan, for each channel."""


class _Window(NamedTuple):
    """Room for one window in each lane. The first five have a row for each token."""

    expanded: Floats
    """The stream x, then the gate."""
    coefficients: Floats
    """Δ·B for each direction, then C for each, then the decay exp(-Δ·A) for each."""
    mixing: Floats
    """[token, source]: the weight of the source's x in the token's y."""
    outputs: Floats
    on_map: Words
    """A mask, cleared where the window overhangs the map."""
    work: Floats
    bits: Words


class BiMamba:
    def __init__(self, weights: Weights, name: str, grid: Grid) -> None:
        self._grid = grid
        self._layers = _Layers(
            **{layer: Binary.of(weights, f"{name}.{layer}") for layer in _Layers._fields[:5]},
            rates=np.exp(weights[f"{name}.log_rate"]),
            skip=weights[f"{name}.skip"],
        )
        self._guide_weight = weights.get(f"{name}.guide_weight")
        if self._guide_weight is not None:
            self._adapter = Binary.of(weights, f"{name}.adapter")
        self._quadtree = Quadtree.of(weights, f"{name}.quadtree") if grid.side > WINDOW else None
        by_rows = np.arange(grid.side**2)
        by_columns = by_rows.reshape(grid.side, -1).T.ravel()
        forwards = [quadtree_orders()[0]] if self._quadtree else [by_rows, by_columns]
        self._orders = np.stack(forwards + [order[::-1] for order in forwards])

    def operations(self, rows: Rows, embedding: Floats | None) -> list[Operation]:
        grid, tokens, states = self._grid, self._grid.side**2, self._grid.directions * SCAN_STATE
        window = _Window(
            expanded=vectors(tokens, 2 * _WIDTH),
            coefficients=vectors(tokens, 2 * states + grid.directions),
            mixing=vectors(tokens, tokens),
            outputs=vectors(tokens, _WIDTH),
            on_map=words(tokens),
            work=vectors(2 * _WIDTH),
            bits=words(9),
        )
        guide = np.zeros((tokens, states), np.float32)  # what the global encoder adds to B
        if embedding is not None and self._guide_weight is not None:
            guide[:] = np.outer(apply_to_one(self._adapter, embedding), self._guide_weight)
        shared = self._layers, rows, rows.ring_of_signs(1), rows.ring_of_signs(1)
        scan = bound(_scan_windows, *shared, window, grid, guide, self._orders, self._quadtree)
        return [
            Operation(bound(_pack_inputs, *shared)),
            Operation(scan, looks_below=1, grid=grid),
        ]


@helper
def _silu(x: Vector) -> Vector:
    return x / (simd.exp(0.0 - x) + 1.0)


@kernel
def _pack_inputs(
    layers: _Layers,
    rows: Rows,
    inputs: Words,
    streams: Words,
    start: int,
    stop: int,
) -> None:
    """Fills two rings with the signs that `expand` and `local` take.

    The expanded floats are not kept: computing them again costs less than storing them.
    """
    for y in range(start, stop):
        place = slot(rows, y)
        for column in range(rows.columns):
            bits = inputs[place, rows.margin + column]
            pack_normalised(layers.expand.threshold, rows.trunk[place, column][:_WIDTH], bits)
            stream = streams[place, rows.margin + column]
            weigh_to_signs(layers.expand, get(bits, 0), layers.local.threshold, stream)
        finish_signs(rows, inputs[place])
        finish_signs(rows, streams[place])


@kernel
def _scan_windows(
    layers: _Layers,
    rows: Rows,
    inputs: Words,
    streams: Words,
    window: _Window,
    grid: Grid,
    guide: Floats,
    orders: NDArray[np.intp],
    quadtree: Quadtree | None,
    start: int,
    stop: int,
) -> None:
    """Updates the trunk's rows from `start` to `stop`. `orders` has each direction's tokens."""
    side = grid.side
    for top in range(start - (start + grid.top) % side, stop, side):
        for left in range(-grid.left, rows.columns, side):
            for token in range(side * side):
                y, column = top + token // side, rows.margin + left + token % side
                on_map = get(rows.real, column) if 0 <= y < rows.height else simd.words(0)
                put(window.on_map, token, on_map)
                around = slots_around(rows, y)
                _prefetch_trunk(rows.trunk[around[1]], column - rows.margin)
                weigh(layers.expand, inputs[around[1], column], window.expanded[token])
                gather_neighbours(streams, around, column, window.bits)
                weigh(layers.local, window.bits, window.work)
                _find_coefficients(layers, guide[token], window, token)

            # Lanes share one order of scan, so each moves its own tokens instead.
            if quadtree is not None:
                chosen = choose_quadrant(
                    quadtree, window.expanded, window.on_map, window.outputs, window.bits
                )
                reorder(quadtree, chosen, window.expanded)
                reorder(quadtree, chosen, window.coefficients)
            _unroll_scans(orders, window)
            _mix_and_gate(layers.skip, window)
            if quadtree is not None:
                reorder(quadtree, chosen, window.outputs)

            for y in range(max(top, 0), min(top + side, stop)):
                for column in range(max(left, 0), min(left + side, rows.columns)):
                    output = window.outputs[(y - top) * side + column - left]
                    trunk = rows.trunk[slot(rows, y), column]
                    add_projection(layers.project, output, window.bits, trunk)


@helper
def _prefetch_trunk(row: Floats, column: int) -> None:
    """The window's result will be added to it."""
    for channel in range(_WIDTH):
        prefetch(row.ctypes.data, column * TRUNK_WIDTH + channel)


@helper
def _softplus(x: Vector) -> Vector:
    return simd.maximum(x, 0.0) + simd.log(simd.exp(0.0 - simd.magnitude(x)) + 1.0)


@kernel
def _find_coefficients(layers: _Layers, guide: Floats, window: _Window, token: int) -> None:
    """Adds the convolution in `window.work` to a token's stream, and derives its coefficients."""
    stream, coefficients, steps = window.expanded[token], window.coefficients[token], window.work
    for channel in range(_WIDTH):
        put(stream, channel, _silu(get(stream, channel) + get(window.work, channel)))
    project(layers.select, stream, window.bits, coefficients)
    project(layers.step, stream, window.bits, steps)
    first_decay = 2 * len(guide)
    for direction in range(len(layers.rates)):
        # With a step of 0, a token beyond the map leaves the state as it is.
        step = simd.choose(get(window.on_map, token), _softplus(get(steps, direction)), 0.0)
        put(coefficients, first_decay + direction, simd.exp(step * -layers.rates[direction]))
        for b in range(direction * SCAN_STATE, (direction + 1) * SCAN_STATE):
            put(coefficients, b, (get(coefficients, b) + guide[b]) * step)


@kernel
def _unroll_scans(orders: NDArray[np.intp], window: _Window) -> None:
    """Fills `window.mixing`.

    In each direction, an earlier token weighs its Δ·B, times this token's C, times the decays of
    the tokens that have come since.
    """
    (directions, tokens), coefficients, mixing = orders.shape, window.coefficients, window.mixing
    for pair in range(tokens * tokens):
        put(mixing, 0, pair, simd.floats(0))
    for direction in range(directions):
        b_at, c_at = direction * SCAN_STATE, (directions + direction) * SCAN_STATE
        decay_at = 2 * directions * SCAN_STATE + direction
        for turn in range(tokens):
            token, decay = orders[direction, turn], simd.floats(1)
            c = _state_vector(coefficients, token, c_at)
            for back in range(turn + 1):
                source = orders[direction, np.uintp(turn - back)]
                weight = _dot(c, _state_vector(coefficients, source, b_at))
                total = simd.multiply_add(weight, decay, get(mixing, token, source))
                put(mixing, token, source, total)
                decay = decay * get(coefficients, source, decay_at)
                decay = simd.maximum(decay, 1e-20)  # denormal numbers are slow


@kernel
def _mix_and_gate(skip: Floats, window: _Window) -> None:
    """outputs = layer_norm(mixing @ x + skip · x) · silu(gate)"""
    mixing, expanded, tokens = window.mixing, window.expanded, len(window.mixing)
    for token in range(tokens):
        output = window.outputs[token]
        for first in range(0, _WIDTH, 4):  # four channels share each load of a weight
            a = b = c = d = simd.floats(0)
            for source in range(tokens):
                weight = get(mixing, token, source)
                a = simd.multiply_add(weight, get(expanded, source, first), a)
                b = simd.multiply_add(weight, get(expanded, source, first + 1), b)
                c = simd.multiply_add(weight, get(expanded, source, first + 2), c)
                d = simd.multiply_add(weight, get(expanded, source, first + 3), d)
            for offset, total in enumerate((a, b, c, d)):
                channel = first + offset
                x = get(expanded, token, channel)
                put(output, channel, simd.multiply_add(x, skip[channel], total))
        normalise(output, output)
        for channel in range(_WIDTH):
            gate = get(expanded, token, _WIDTH + channel)
            put(output, channel, get(output, channel) * _silu(gate))


@helper
def _state_vector(values: Floats, token: int, first: int) -> tuple[Vector, ...]:
    """One direction's B or C: `SCAN_STATE` vectors, as a tuple so that they stay in registers."""
    return (
        get(values, token, first),
        get(values, token, first + 1),
        get(values, token, first + 2),
        get(values, token, first + 3),
        get(values, token, first + 4),
        get(values, token, first + 5),
        get(values, token, first + 6),
        get(values, token, first + 7),
    )


@helper
def _dot(a: tuple[Vector, ...], b: tuple[Vector, ...]) -> Vector:
    total = a[0] * b[0]
    for index in range(1, SCAN_STATE):
        total = simd.multiply_add(a[index], b[index], total)
    return total
