"""Bi-Mamba, on the first half of the trunk."""

from functools import partial
from typing import NamedTuple

import numpy as np

from isp_sdk import simd
from isp_sdk.runtime.architecture import SCAN_DIRECTIONS, SCAN_STATE, TRUNK_WIDTH, WINDOW
from isp_sdk.runtime.packed.binary import (
    Binary,
    Bits,
    Weights,
    add_projection,
    convolved,
    norm_terms,
    pack,
    project,
)
from isp_sdk.runtime.packed.dense import CHUNK, Floats, aligned_zeros
from isp_sdk.runtime.packed.wavefront import Operation, Rows, slot, slots_around
from isp_sdk.simd import LANES, Vector, helper, kernel, load, store

_WIDTH = TRUNK_WIDTH // 2
_BY_ROWS = np.arange(WINDOW * WINDOW)
_BY_COLUMNS = _BY_ROWS.reshape(WINDOW, WINDOW).T.ravel()
_ORDERS = np.stack([_BY_ROWS, _BY_COLUMNS, _BY_ROWS[::-1], _BY_COLUMNS[::-1]])


class _Windows(NamedTuple):
    """A chunk of windows side by side: (WINDOW, CHUNK, channels)."""

    stream: Floats
    steps: Floats
    decays: Floats
    selection: Floats
    mixed: Floats
    state: Floats
    bits: Bits


class BiMamba(NamedTuple):
    shift: int
    expand: Binary
    local: Binary
    step: Binary
    select: Binary
    project: Binary
    rates: Floats
    skip: Floats

    @staticmethod
    def of(weights: Weights, name: str, shift: int) -> "BiMamba":
        layers = {layer: Binary.of(weights, f"{name}.{layer}") for layer in BiMamba._fields[1:6]}
        rates = np.resize(np.exp(weights[f"{name}.log_rate"]), LANES)
        return BiMamba(shift, **layers, rates=rates, skip=weights[f"{name}.skip"])

    def operations(self, rows: Rows) -> list[Operation]:
        expanded = aligned_zeros(rows.trunk.shape)
        bits = np.zeros((len(rows.trunk), rows.tokens + 2, 1), np.uint32)
        widths = (_WIDTH, LANES, LANES, 2 * SCAN_DIRECTIONS * SCAN_STATE, _WIDTH)
        stream, steps, decays, selection, mixed = (
            aligned_zeros((WINDOW, CHUNK, n)) for n in widths
        )
        scratch = aligned_zeros((SCAN_STATE, _WIDTH)), np.zeros((CHUNK, 1), np.uint32)
        windows = _Windows(stream, steps, decays, selection, mixed, *scratch)
        return [
            Operation(partial(_expand, self, rows, expanded, bits)),
            Operation(partial(_mix, self, rows, expanded, bits, windows), True, self.shift),
        ]


@helper
def _silu(x: Vector) -> Vector:
    return x / (simd.exp(0.0 - x) + 1.0)


@kernel
def _expand(
    block: BiMamba, rows: Rows, expanded: Floats, bits: Bits, start: int, stop: int
) -> None:
    """The stream and the gate, and the stream's signs."""
    for y in range(start, stop):
        both, signs = expanded[slot(rows, y)][: rows.tokens], bits[slot(rows, y)][1:]
        project(block.expand, rows.trunk[slot(rows, y)][: rows.tokens], 0, True, signs, both)
        pack(block.local.threshold, both, 0, False, signs)


@kernel
def _mix(
    block: BiMamba,
    rows: Rows,
    expanded: Floats,
    bits: Bits,
    windows: _Windows,
    start: int,
    stop: int,
) -> None:
    for top in range(start - (start + block.shift) % WINDOW, stop, WINDOW):
        for left in range(-block.shift, rows.tokens, CHUNK):
            first, end = max(left, 0), min(left + CHUNK, rows.tokens)
            real = (max(-top, 0), first - left, min(WINDOW, stop - top), end - left)
            for line in range(real[0], real[2]):
                around = slots_around(rows, top + line)
                both = expanded[slot(rows, top + line)]
                _select(block, bits, around, both, first, windows, line, real[1], real[3])
            _scan(windows, real)
            for line in range(real[0], real[2]):
                mixed = windows.mixed[line][real[1] : real[3]]
                _norm_and_gate(mixed, expanded[slot(rows, top + line)][first:end])
                trunk = rows.trunk[slot(rows, top + line)][first:end]
                add_projection(block.project, mixed, windows.bits, trunk, 0)


@helper
def _select(
    block: BiMamba,
    bits: Bits,
    around: tuple[int, int, int],
    both: Floats,
    first: int,
    windows: _Windows,
    line: int,
    start: int,
    stop: int,
) -> None:
    """One line's stream x and its skip term, then its Δ, exp(-Δ·A), B and C."""
    stream, steps = windows.stream[line][start:stop], windows.steps[line][start:stop]
    for token in range(len(stream)):
        for panel in range(_WIDTH // LANES):
            channel = panel * LANES
            local = convolved(block.local, bits, around, first + token, panel, 1)
            value = _silu(load(both, (first + token, channel)) + local)
            store(stream, (token, channel), value)
            store(
                windows.mixed, (line, start + token, channel), value * load(block.skip, (channel,))
            )
    project(block.select, stream, 0, False, windows.bits, windows.selection[line][start:stop])
    project(block.step, stream, 0, False, windows.bits, steps)
    for token in range(len(stream)):
        x = load(steps, (token, 0))
        softplus = simd.maximum(x, 0.0) + simd.log(simd.exp(0.0 - simd.magnitude(x)) + 1.0)
        store(steps, (token, 0), softplus)
        store(
            windows.decays,
            (line, start + token, 0),
            simd.exp(0.0 - softplus * load(block.rates, (0,))),
        )


@helper
def _scan(windows: _Windows, real: tuple[int, int, int, int]) -> None:
    """Adds every direction's scan to `mixed`. Tokens outside the `real` rectangle are overhang."""
    state, selection = windows.state, windows.selection
    for left in range(0, real[3], WINDOW):
        for direction in range(SCAN_DIRECTIONS):
            write, read = direction * SCAN_STATE, (SCAN_DIRECTIONS + direction) * SCAN_STATE
            for n in range(SCAN_STATE):
                for channel in range(0, _WIDTH, LANES):
                    store(state, (n, channel), simd.floats(0))
            for turn in range(WINDOW * WINDOW):
                y, x = _ORDERS[direction, turn] // WINDOW, left + _ORDERS[direction, turn] % WINDOW
                if not (real[0] <= y < real[2] and real[1] <= x < real[3]):
                    continue
                step, decay = windows.steps[y, x, direction], windows.decays[y, x, direction]
                chosen = selection[y, x]
                for channel in range(0, _WIDTH, LANES):
                    value = load(windows.stream, (y, x, channel)) * step
                    total = load(windows.mixed, (y, x, channel))
                    for n in range(SCAN_STATE):
                        held = simd.multiply_add(
                            value, chosen[write + n], load(state, (n, channel)) * decay
                        )
                        store(state, (n, channel), held)
                        total = simd.multiply_add(held, chosen[read + n], total)
                    store(windows.mixed, (y, x, channel), total)


@helper
def _norm_and_gate(mixed: Floats, both: Floats) -> None:
    for token in range(len(mixed)):
        mean, scale = norm_terms(mixed, token, 0, _WIDTH)
        for channel in range(0, _WIDTH, LANES):
            gate = _silu(load(both, (token, _WIDTH + channel)))
            store(mixed, (token, channel), (load(mixed, (token, channel)) - mean) * scale * gate)
