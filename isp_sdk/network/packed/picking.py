"""The passes that run only in the windows where a predictor expects them to pay.

Picked windows are copied into a map of their own, one in each lane, so that no lane idles. Each
brings a frame of one token, as the full passes left it. No window hears of another's later passes,
so the result is the same whichever others are picked, and in any tiling.

Reference: `tests/references/network/packed/picking.py`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.kernels import simd
from isp_sdk.kernels.gathering import gather
from isp_sdk.kernels.lanes import Floats, Words, get, prefetch, put, vectors
from isp_sdk.kernels.simd import LANES, helper, kernel
from isp_sdk.network.architecture import WINDOW, Architecture, Grid
from isp_sdk.network.packed.binary import Binary, Weights
from isp_sdk.network.packed.conv import TRUNK_WORDS
from isp_sdk.network.packed.dense import Dense
from isp_sdk.network.packed.passes import Pass, Sensing, Steering, sense, share_margins, steer
from isp_sdk.network.packed.predictor import Predictor, Ratings, embed_rows, rate_windows
from isp_sdk.network.packed.signals import LOG_CONTRAST, Signals
from isp_sdk.network.packed.smoothing import Summary
from isp_sdk.network.packed.wavefront import Operation, Rows, bound, slot

_FRAMED = WINDOW + 2
_AHEAD = 24  # vectors
Indices = NDArray[np.intp]


class _Map(NamedTuple):
    rows: Rows
    signals: Signals
    signs: Words


class PickedPasses:
    def __init__(self, shape: Architecture, weights: Weights) -> None:
        self._shape, self._predictor = shape, Predictor.of(weights)
        passes = [Pass(shape, weights, n) for n in range(shape.full_passes, len(shape.passes))]
        self._layers = _stacked([p.sensing for p in passes]), _stacked([p.steering for p in passes])

    def operations(self, rows: Rows, signals: Signals) -> list[Operation]:
        whole = _Map(rows, signals, rows.ring_of_signs(TRUNK_WORDS))
        own = Rows.of(_FRAMED, LANES * WINDOW, WINDOW, _FRAMED + 1)
        picked = _Map(own, Signals.of(self._shape, own), own.ring_of_signs(TRUNK_WORDS))
        ratings, offsets = Ratings.of(rows), np.zeros(LANES, np.intp)
        unblended = vectors(*signals.correction.shape[1:3])

        def refine(start: int, stop: int) -> None:
            weights = vectors((stop - start) // WINDOW, rows.columns // WINDOW)
            rate_windows(self._predictor, ratings, rows, signals, start, weights)
            places = np.ascontiguousarray(
                np.argwhere(weights) * (WINDOW, WINDOW, 1) + (start, 0, 0)
            )
            above, last = (
                signals.correction[y % (len(rows.trunk) - 1)] for y in (start - 1, stop - 1)
            )
            if start:  # frames must show what the full passes left
                above[:] = unblended
            unblended[:] = last
            groups = -(-len(places) // LANES)
            refined = vectors(groups, WINDOW, WINDOW, unblended.shape[1])
            _refine(*self._layers, whole, places, picked, offsets, refined)
            _blend(refined, weights, start, rows, signals.correction, offsets)

        return [
            Operation(bound(share_margins, rows, signals)),
            Operation(bound(embed_rows, self._predictor, ratings, *whole)),
            Operation(refine, looks_below=1, grid=Grid(WINDOW)),
        ]


def _stacked(layers: list[Any]) -> Any:
    """One tuple like those, in which each array has a first axis for the pass."""
    first = layers[0]
    if isinstance(first, tuple):
        return type(first)(*map(_stacked, map(list, zip(*layers, strict=True))))
    return np.stack(layers) if isinstance(first, np.ndarray) else first


@helper
def _dense_of(layers: Dense, n: int) -> Dense:
    packing, weights, spans, starts, scales = layers
    return Dense(packing, weights[n], spans[n], starts[n], scales[n])


@helper
def _pass_of(sensing: Sensing, steering: Steering, n: int) -> tuple[Sensing, Steering]:
    flat, neighbours, feedback, probes, senses, contrast_weight, convs = sensing
    _, _, filters, gate, shares, bias, correct, summaries = steering
    conv = Binary(convs.threshold[n], convs.signs[n], convs.affine[n])
    feedback, probes, senses = _dense_of(feedback, n), _dense_of(probes, n), _dense_of(senses, n)
    filters, gate, correct = _dense_of(filters, n), _dense_of(gate, n), _dense_of(correct, n)
    summary = Summary(summaries.unit, summaries.axes[n], summaries.gate[n])
    return (
        Sensing(flat, neighbours[n], feedback, probes, senses, contrast_weight[n], conv),
        Steering(flat, conv, filters, gate, shares[n], bias[n], correct, summary),
    )


@kernel
def _refine(
    sensing: Sensing,
    steering: Steering,
    whole: _Map,
    places: Indices,
    own: _Map,
    offsets: Indices,
    refined: Floats,
) -> None:
    """`places` has each window's top, column and lane. Sixteen go through all passes in cache."""
    (rows, signals, signs), first, end = own, simd.variable_int(1), simd.variable_int(1 + WINDOW)
    for group in range(len(refined)):
        _gather(whole, places[group * LANES : (group + 1) * LANES], own, offsets)
        for number in range(len(sensing.neighbours)):
            before, after = _pass_of(sensing, steering, number)
            for y in range(first, end):
                sense(before, rows, signals, signs, y)
            steer(after, rows, signals, signs, signs, first, end)
        for y, x, output in np.ndindex(*refined.shape[1:4]):
            put(refined, group, y, x, output, get(signals.correction, 1 + y, 1 + x, output))


@helper
def _gather(whole: _Map, windows: Indices, own: _Map, offsets: Indices) -> None:
    (rows, signals, signs), (own_rows, own_signals, own_signs) = whole, own
    for y in range(_FRAMED):
        source = rows, windows, y - 1, offsets
        _regroup(signals.correction, source, own_signals.correction[y], signals.base.shape[2])
        _regroup(signs, source, own_signs[y, own_rows.margin - 1 :][:_FRAMED], signs.shape[2])
        if 1 <= y <= WINDOW:
            _regroup(rows.trunk, source, own_rows.trunk[y], rows.trunk.shape[2])
            _regroup(signals.bank, source, own_signals.bank[y], signals.bank.shape[2])
            measures = simd.variable_int(LOG_CONTRAST + 1)
            _regroup(signals.measures, source, own_signals.measures[y], measures)


@kernel
def _regroup(
    ring: Floats | Words,
    source: tuple[Rows, Indices, int, Indices],
    target: Floats | Words,
    channels: int,
) -> None:
    """Gives each lane of `target` one row of a window, with its frame if there is room for that."""
    (rows, windows, down, offsets), (_, columns, pitch, _) = source, ring.shape
    margin = (columns - rows.columns - len(target) + WINDOW) // 2
    for lane in range(LANES):
        top, left, held_in = windows[min(lane, len(windows) - 1)]
        token = slot(rows, top + down) * columns + margin + left
        offsets[lane] = token * pitch * LANES + held_in
    for x in range(len(target)):
        for channel in range(channels):
            vector = x * pitch + channel
            for lane in range(0, LANES, 5):  # neighbouring windows share their vectors
                prefetch(ring.ctypes.data, offsets[lane] // LANES + vector + _AHEAD)
            put(target, x, channel, gather(ring, offsets, vector * LANES))


@kernel
def _blend(
    refined: Floats, weights: Floats, start: int, rows: Rows, correction: Floats, offsets: Indices
) -> None:
    """The picked windows lie in `refined` in the order of their `weights`."""
    count, outputs = 0, refined.shape[3]
    for down, across in np.ndindex(*weights.shape[:2]):
        before, weight = count, get(weights, down, across)
        for lane in range(LANES):
            is_picked = weights[down, across, lane] > 0
            number = count if is_picked else 0
            offsets[lane] = number // LANES * WINDOW**2 * outputs * LANES + number % LANES
            count += is_picked
        for token in range(WINDOW**2 if count > before else 0):
            y, x = start + WINDOW * down + token // WINDOW, WINDOW * across + token % WINDOW
            held = correction[slot(rows, y), 1 + x]
            for output in range(outputs):
                prefetch(held.ctypes.data, output + WINDOW * outputs)
                change = gather(refined, offsets, (token * outputs + output) * LANES)
                change = change - get(held, output)
                put(held, output, simd.multiply_add(change, weight, get(held, output)))
