"""Bi-Mamba, on the first half of the trunk."""

from functools import partial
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
    convolve,
    normalise,
    pack,
    project,
    weigh,
)
from isp_sdk.network.packed.encoder import apply_to_one
from isp_sdk.network.packed.quadtree import Quadtree, choose_quadrant, reorder
from isp_sdk.network.packed.wavefront import Operation, Rows, finish_signs, slot, slots_around

_WIDTH = TRUNK_WIDTH // 2


class _Layers(NamedTuple):
    expand: Binary
    local: Binary
    step: Binary
    select: Binary
    project: Binary
    rates: Floats
    skip: Floats


class _Window(NamedTuple):
    """The first four are (tokens, channels)."""

    expanded: Floats
    """The stream x, then the gate."""
    selection: Floats
    """Δ·B for each direction, then C for each, then exp(-Δ·A) for each."""
    mixing: Floats
    mixed: Floats
    real: Words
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
        by_rows = np.arange(grid.side**2)
        onward = [by_rows, by_rows.reshape(grid.side, -1).T.ravel()]
        self._quadtree = None
        if grid.side > WINDOW:
            self._quadtree, onward = (
                Quadtree.of(weights, f"{name}.quadtree"),
                [quadtree_orders()[0]],
            )
        self._orders = np.stack(onward + [order[::-1] for order in onward])

    def operations(self, rows: Rows, embedding: Floats | None) -> list[Operation]:
        grid, tokens, states = self._grid, self._grid.side**2, self._grid.directions * SCAN_STATE
        window = _Window(
            expanded=vectors(tokens, 2 * _WIDTH),
            selection=vectors(tokens, 2 * states + grid.directions),
            mixing=vectors(tokens, tokens),
            mixed=vectors(tokens, _WIDTH),
            real=words(tokens),
            work=vectors(2 * _WIDTH),
            bits=words(9),
        )
        guide = np.zeros((tokens, states), np.float32)
        if embedding is not None and self._guide_weight is not None:
            guide[:] = np.outer(apply_to_one(self._adapter, embedding), self._guide_weight)
        shared = self._layers, rows, rows.ring_of_signs(1), rows.ring_of_signs(1), window
        return [
            Operation(partial(_sign_inputs, *shared)),
            Operation(partial(_mix, *shared, grid, guide, self._orders, self._quadtree), 1, grid),
        ]


@helper
def _silu(x: Vector) -> Vector:
    return x / (simd.exp(0.0 - x) + 1.0)


@kernel
def _sign_inputs(
    layers: _Layers,
    rows: Rows,
    inputs: Words,
    streams: Words,
    window: _Window,
    start: int,
    stop: int,
) -> None:
    """Signs are all that is kept: expanding them again costs less than storing the result."""
    for y in range(start, stop):
        place, work = slot(rows, y), window.work
        for column in range(rows.columns):
            normalise(rows.trunk[place, column][:_WIDTH], work)
            project(layers.expand, work, inputs[place, rows.margin + column], work)
            pack(layers.local.threshold, work, streams[place, rows.margin + column])
        finish_signs(rows, inputs[place])
        finish_signs(rows, streams[place])


@kernel
def _mix(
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
    side = grid.side
    for top in range(start - (start + grid.top) % side, stop, side):
        for left in range(-grid.left, rows.columns, side):
            for token in range(side * side):
                y, column = top + token // side, rows.margin + left + token % side
                real = get(rows.real, column) if 0 <= y < rows.height else simd.words(0)
                put(window.real, token, real)
                around = slots_around(rows, y)
                for channel in range(_WIDTH):
                    ahead = (column - rows.margin) * TRUNK_WIDTH + channel
                    prefetch(rows.trunk[around[1]].ctypes.data, ahead)
                weigh(layers.expand, inputs[around[1], column], window.expanded[token])
                convolve(layers.local, streams, around, column, window.bits, window.work)
                _select(layers, guide[token], window, token)
            if quadtree is not None:
                chosen = choose_quadrant(
                    quadtree, window.expanded, window.real, window.mixed, window.bits
                )
                reorder(quadtree, chosen, window.expanded)
                reorder(quadtree, chosen, window.selection)
            _scan(orders, layers.skip, window)
            if quadtree is not None:
                reorder(quadtree, chosen, window.mixed)
            for y in range(max(top, 0), min(top + side, stop)):
                for column in range(max(left, 0), min(left + side, rows.columns)):
                    mixed = window.mixed[(y - top) * side + column - left]
                    add_projection(
                        layers.project, mixed, window.bits, rows.trunk[slot(rows, y), column]
                    )


@kernel
def _select(layers: _Layers, guide: Floats, window: _Window, token: int) -> None:
    """Finishes the stream with the convolution in `work`. Beyond the map, Δ is zero."""
    stream, selection, steps = window.expanded[token], window.selection[token], window.work
    for channel in range(_WIDTH):
        put(stream, channel, _silu(get(stream, channel) + get(window.work, channel)))
    project(layers.select, stream, window.bits, selection)
    project(layers.step, stream, window.bits, steps)
    for direction in range(len(layers.rates)):
        x = get(steps, direction)
        softplus = simd.maximum(x, 0.0) + simd.log(simd.exp(0.0 - simd.magnitude(x)) + 1.0)
        step = simd.choose(get(window.real, token), softplus, 0.0)
        put(selection, 2 * len(guide) + direction, simd.exp(step * -layers.rates[direction]))
        for state in range(direction * SCAN_STATE, (direction + 1) * SCAN_STATE):
            put(selection, state, (get(selection, state) + guide[state]) * step)


@kernel
def _scan(orders: NDArray[np.intp], skip: Floats, window: _Window) -> None:
    """Unrolls the scans into one mixing matrix, applies it, then the norm and the gate."""
    directions, tokens = orders.shape
    selection, mixing, expanded = window.selection, window.mixing, window.expanded
    for pair in range(tokens * tokens):
        put(mixing, 0, pair, simd.floats(0))
    for direction in range(directions):
        write, read = direction * SCAN_STATE, (directions + direction) * SCAN_STATE
        for turn in range(tokens):
            token, left = orders[direction, turn], simd.floats(1)
            reads = _eight(selection, token, read)
            for back in range(turn + 1):
                source = orders[direction, np.uintp(turn - back)]
                match = _dot(reads, _eight(selection, source, write))
                put(
                    mixing,
                    token,
                    source,
                    simd.multiply_add(match, left, get(mixing, token, source)),
                )
                left = left * get(selection, source, 2 * directions * SCAN_STATE + direction)
                left = simd.maximum(left, 1e-20)  # denormal numbers are slow
    for token in range(tokens):
        mixed = window.mixed[token]
        for first in range(0, _WIDTH, 4):
            a = b = c = d = simd.floats(0)
            for source in range(tokens):
                weight = get(mixing, token, source)
                a = simd.multiply_add(weight, get(expanded, source, first), a)
                b = simd.multiply_add(weight, get(expanded, source, first + 1), b)
                c = simd.multiply_add(weight, get(expanded, source, first + 2), c)
                d = simd.multiply_add(weight, get(expanded, source, first + 3), d)
            for offset, total in enumerate((a, b, c, d)):
                channel = first + offset
                put(
                    mixed,
                    channel,
                    simd.multiply_add(get(expanded, token, channel), skip[channel], total),
                )
        normalise(mixed, mixed)
        for channel in range(_WIDTH):
            put(mixed, channel, get(mixed, channel) * _silu(get(expanded, token, _WIDTH + channel)))


@helper
def _eight(values: Floats, token: int, first: int) -> tuple[Vector, ...]:
    """One direction's state."""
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
