"""Bi-Mamba, on the first half of the trunk."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from isp_sdk import simd
from isp_sdk.runtime.architecture import SCAN_DIRECTIONS, SCAN_STATE, WINDOW
from isp_sdk.runtime.packed.binary import BinaryLayer, Weights, norm_terms
from isp_sdk.runtime.packed.dense import Floats
from isp_sdk.runtime.packed.rows import Row, in_windows, stack_band, with_neighbours
from isp_sdk.simd import LANES, Vector, helper, kernel, load, store

_BY_ROWS = np.arange(WINDOW * WINDOW, dtype=np.uintp)
_BY_COLUMNS = _BY_ROWS.reshape(WINDOW, WINDOW).T.ravel()
_ORDERS = np.stack([_BY_ROWS, _BY_COLUMNS, _BY_ROWS[::-1], _BY_COLUMNS[::-1]])


class BiMamba:
    def __init__(self, weights: Weights, name: str, shift: int) -> None:
        self._shift = shift
        self._expand, self._local, self._step, self._select, self._project = (
            BinaryLayer(weights, f"{name}.{layer}")
            for layer in ("expand", "local", "step", "select", "project")
        )
        self._rates = np.resize(np.exp(weights[f"{name}.log_rate"]), LANES)
        self._skip = weights[f"{name}.skip"]

    def __call__(self, rows: Iterator[Row]) -> Iterator[Row]:
        shift = self._shift
        for first_line, band in in_windows(self._selected(rows), shift):
            stream, steps, selection = (
                stack_band([parts[index] for _, parts in band], first_line, shift)
                for index in range(3)
            )
            mixed = stream * self._skip
            _scan(
                stream,
                steps,
                selection,
                _ORDERS,
                np.empty((SCAN_STATE, len(self._skip)), np.float32),
                mixed,
            )
            for line, (row, parts) in enumerate(band, first_line):
                gated = mixed[line, shift : shift + len(row.trunk)]
                _norm_and_gate(gated, parts[3])
                self._project([self._project.pack(gated)], add_to=row.trunk)
                yield row

    def _selected(self, rows: Iterator[Row]) -> Iterator[tuple[Row, list[Floats]]]:
        """Each row with its stream, its steps, its B and C, and the array that holds its gate."""
        expanded = (
            (row, self._expand([self._expand.pack(row.trunk, normalised=True)])) for row in rows
        )
        for (row, both), bits in with_neighbours(expanded, lambda pair: self._local.pack(pair[1])):
            stream = self._local(bits)
            _add_and_silu(stream, both)
            steps = self._step([self._step.pack(stream)])
            _steps_and_decays(steps, self._rates)
            yield row, [stream, steps, self._select([self._select.pack(stream)]), both]


@helper
def _silu(x: Vector) -> Vector:
    return x / (simd.exp(0.0 - x) + 1.0)


@kernel
def _add_and_silu(stream: Floats, shortcut: Floats) -> None:
    for token in range(len(stream)):
        for channel in range(0, stream.shape[1], LANES):
            place = (token, channel)
            store(stream, place, _silu(load(stream, place) + load(shortcut, place)))


@kernel
def _steps_and_decays(steps: Floats, rates: Floats) -> None:
    """Leaves Δ for each direction, followed by exp(-Δ·A) for each."""
    for token in range(len(steps)):
        x = load(steps, (token, 0))
        step = simd.maximum(x, 0.0) + simd.log(simd.exp(0.0 - simd.magnitude(x)) + 1.0)
        decay = simd.exp(0.0 - step * load(rates, (0,)))
        store(steps, (token, 0), decay)
        d0, d1, d2, d3 = steps[token, 0], steps[token, 1], steps[token, 2], steps[token, 3]
        store(steps, (token, 0), step)
        steps[token, 4], steps[token, 5], steps[token, 6], steps[token, 7] = d0, d1, d2, d3


@kernel
def _scan(
    stream: Floats,
    steps: Floats,
    selection: Floats,
    orders: NDArray[np.uintp],
    state: Floats,
    out: Floats,
) -> None:
    """Adds every direction's scan of every window to `out`."""
    width = stream.shape[2]
    for left in range(0, stream.shape[1], WINDOW):
        for direction in range(SCAN_DIRECTIONS):
            write, read = direction * SCAN_STATE, (SCAN_DIRECTIONS + direction) * SCAN_STATE
            for n in range(SCAN_STATE):
                for channel in range(0, width, LANES):
                    store(state, (n, channel), simd.floats(0))
            for turn in range(WINDOW * WINDOW):
                y, x = divmod(orders[direction, turn], np.uintp(WINDOW))
                x += np.uintp(left)
                step, decay = steps[y, x, direction], steps[y, x, SCAN_DIRECTIONS + direction]
                if step == 0:  # the overhang of a shifted window
                    continue
                for channel in range(0, width, LANES):
                    value, total = load(stream, (y, x, channel)) * step, load(out, (y, x, channel))
                    for n in range(SCAN_STATE):
                        kept = load(state, (n, channel)) * decay
                        held = simd.multiply_add(value, selection[y, x, write + n], kept)
                        store(state, (n, channel), held)
                        total = simd.multiply_add(held, selection[y, x, read + n], total)
                    store(out, (y, x, channel), total)


@kernel
def _norm_and_gate(mixed: Floats, expanded: Floats) -> None:
    width = mixed.shape[1]
    for token in range(len(mixed)):
        mean, scale = norm_terms(mixed, token, 0, width)
        for channel in range(0, width, LANES):
            gate = _silu(load(expanded, (token, width + channel)))
            store(mixed, (token, channel), (load(mixed, (token, channel)) - mean) * scale * gate)
