"""A pass's float filters: what the trunk senses before its blocks, and steers after them."""

from functools import partial
from typing import NamedTuple

import numpy as np

from isp_sdk.kernels import simd
from isp_sdk.kernels.lanes import Floats, Words, from_left, from_right, get, put, vectors
from isp_sdk.kernels.simd import Vector, helper, kernel
from isp_sdk.network.architecture import FULL_PASSES, TRUNK_WIDTH, Architecture
from isp_sdk.network.packed.binary import Weights, normalise
from isp_sdk.network.packed.dense import (
    COARSE,
    FINE,
    SUMS_IN_INT16,
    Dense,
    add_product,
    codes_for,
    full_scale,
    joint_scale,
    multiply,
    quantise,
    quantise_part,
    rescale,
)
from isp_sdk.network.packed.wavefront import Operation, Rows, slot, slots_around


def pass_packing(shape: Architecture) -> int:
    """What int8 with int16 sums costs in quality has been measured for clean networks alone."""
    return FINE if shape.denoising and SUMS_IN_INT16 else COARSE


class Signals(NamedTuple):
    """The float side's rings, and room to work on one column."""

    packing: int
    detail: Words
    feedback: Words
    contrast: Floats
    """Then its logarithm and, in a denoising network, the deviation of the noise."""
    base: Floats
    correction: Floats
    """Has a margin of one column, and a last channel for the full scale of the others."""
    triples: Words
    first: Floats
    second: Floats
    codes: Words

    @staticmethod
    def of(shape: Architecture, rows: Rows) -> "Signals":
        ring, outputs = rows.trunk.shape[:2], shape.unmeasured().size
        widest = max(shape.patch**2 + outputs, shape.filters, shape.probes, shape.feedback)
        packing = pass_packing(shape)
        return Signals(
            packing=packing,
            detail=codes_for(shape.patch**2, packing, *ring),
            feedback=codes_for(shape.feedback, packing, *ring),
            contrast=vectors(*ring, 3),
            base=vectors(*ring, outputs),
            correction=vectors(ring[0], ring[1] + 2, outputs + 1),
            triples=codes_for(3 * outputs, packing, *ring),
            first=vectors(widest),
            second=vectors(widest),
            codes=codes_for(widest, 1),
        )


class _Response(NamedTuple):
    """One layer, whose two groups of inputs are scaled apart."""

    to_detail: Dense
    to_feedback: Dense
    outputs: int


class _Sensing(NamedTuple):
    flat_contrast: float
    feedback_width: int
    """0 in the first pass, which has none."""
    from_above: Dense
    from_own: Dense
    from_below: Dense
    probes: _Response
    sense: Dense
    contrast_weight: Floats


class _Steering(NamedTuple):
    flat_contrast: float
    feedback_width: int
    filters: _Response
    gate: Dense
    gate_shares: Floats
    """Scale the gate's inputs by how much each matters: an idle one can dwarf the rest."""
    gate_bias: Floats
    correct: Dense


class Pass:
    def __init__(self, shape: Architecture, weights: Weights, index: int) -> None:
        own = {
            name.split(".")[2]: value
            for name, value in weights.items()
            if name.startswith(f"passes.{index}.")
        }
        dense = partial(Dense.of, packing=pass_packing(shape))
        details, absent = shape.patch**2 - 3, np.zeros((16, 1), np.float32)
        filters, probes = (
            _Response(
                dense(part[:, :details]),
                dense(part[:, details:] if index else absent),
                len(part),
            )
            for part in np.split(own["respond"][:, 0, 0], [shape.filters])
        )
        common = shape.flat_contrast * (index >= FULL_PASSES), shape.feedback if index else 0
        above, level, below = (dense(own["feedback"][:, y] if index else absent) for y in range(3))
        self._sensing = _Sensing(
            *common,
            from_above=above,
            from_own=level,
            from_below=below,
            probes=probes,
            sense=dense(own["sense"]),
            contrast_weight=own["contrast_weight"],
        )
        shares = np.linalg.norm(own["gate"][:, 0, 0], axis=0) + np.float32(1e-12)
        self._steering = _Steering(
            *common,
            filters=filters,
            gate=dense(own["gate"] / shares),
            gate_shares=shares,
            gate_bias=own["gate_bias"],
            correct=dense(own["correct"]),
        )

    def around(self, blocks: list[Operation], rows: Rows, signals: Signals) -> list[Operation]:
        # Every block waits for the row below, so a correction is read before it changes.
        sense = partial(_sense, self._sensing, rows, signals)
        steer = partial(_steer, self._steering, rows, signals)
        if not self._sensing.feedback_width:
            return [Operation(sense), *blocks, Operation(steer)]
        share = Operation(partial(_quantise_corrections, rows, signals))
        return [share, Operation(sense, looks_below=1), *blocks, Operation(steer)]


@helper
def _busy(rows: Rows, signals: Signals, place: int, column: int, flat_contrast: float) -> Vector:
    contrast = get(signals.contrast, place, column, 0)
    return simd.at_least(contrast, flat_contrast) & get(rows.real, rows.margin + column)


@helper
def _respond(
    layer: _Response, rows: Rows, signals: Signals, place: int, column: int, fed: bool
) -> None:
    detail, feedback = signals.detail[place], signals.feedback[place]
    multiply(layer.to_detail, detail[column], signals.first, rows.trunk[place, column + 1])
    if fed:
        add_product(layer.to_feedback, feedback[column], signals.first, feedback[column + 1])


@helper
def _quantise_triples(correction: Floats, packing: int, triples: Words) -> None:
    """A row's corrections in threes, which the next pass's 3×3 feedback uses for three rows."""
    channels, last = correction.shape[1] - 1, len(triples)
    for channel in range(channels + 1):
        put(correction, 0, channel, from_left(get(correction, last, channel)))
        put(correction, last + 1, channel, from_right(get(correction, 1, channel)))
    for column in range(last):
        left, right = get(correction, column, channels), get(correction, column + 2, channels)
        largest = joint_scale(left, get(correction, column + 1, channels), right)
        for x in range(3):
            values = correction[column + x][:channels]
            quantise_part(values, largest, packing, triples[column], x * channels)


@kernel
def _quantise_corrections(rows: Rows, signals: Signals, start: int, stop: int) -> None:
    outputs, packing = signals.base.shape[2], signals.packing
    for y in range(start, stop):
        correction = signals.correction[slot(rows, y)]
        for column in range(1, rows.columns + 1):
            put(correction, column, outputs, full_scale(correction[column][:outputs], packing))
        _quantise_triples(correction, packing, signals.triples[slot(rows, y)])


@helper
def _feed_back(layers: _Sensing, rows: Rows, signals: Signals, y: int, column: int) -> None:
    (above, own, below), triples, values = slots_around(rows, y), signals.triples, signals.first
    multiply(layers.from_above, triples[above, column], values, triples[above, column + 1])
    add_product(layers.from_own, triples[own, column], values, triples[own, column + 1])
    add_product(layers.from_below, triples[below, column], values, triples[below, column + 1])
    feedback = signals.feedback[own, column]
    quantise(values[: layers.feedback_width], layers.probes.to_feedback.packing, feedback)
    rescale(feedback, 1.0 / get(signals.contrast, own, column, 0))


@kernel
def _sense(layers: _Sensing, rows: Rows, signals: Signals, start: int, stop: int) -> None:
    values, codes, width = signals.first, signals.codes, layers.feedback_width
    for y in range(start, stop):
        place = slot(rows, y)
        for column in range(rows.columns):
            trunk = rows.trunk[place, column]
            busy = _busy(rows, signals, place, column, layers.flat_contrast)
            if simd.any_set(busy):
                if width:
                    _feed_back(layers, rows, signals, y, column)
                _respond(layers.probes, rows, signals, place, column, width > 0)
                for channel in range(layers.probes.outputs):
                    put(values, channel, simd.magnitude(get(values, channel)))
                quantise(values[: layers.probes.outputs], layers.sense.packing, codes)
                rescale(codes, simd.choose(busy, 1.0, 0.0))
                add_product(layers.sense, codes, trunk, signals.detail[place, column + 1])
            logarithm = get(signals.contrast, place, column, 1)
            for channel in range(TRUNK_WIDTH):
                weight = layers.contrast_weight[channel]
                put(trunk, channel, simd.multiply_add(logarithm, weight, get(trunk, channel)))


@kernel
def _steer(layers: _Steering, rows: Rows, signals: Signals, start: int, stop: int) -> None:
    responses, gates, codes = signals.first, signals.second, signals.codes
    for y in range(start, stop):
        place = slot(rows, y)
        correction = signals.correction[place]
        for column in range(rows.columns):
            busy = _busy(rows, signals, place, column, layers.flat_contrast)
            if not simd.any_set(busy):
                continue
            normalise(rows.trunk[place, column], gates)
            for channel in range(TRUNK_WIDTH):
                put(gates, channel, get(gates, channel) * layers.gate_shares[channel])
            quantise(gates[:TRUNK_WIDTH], layers.gate.packing, codes)
            multiply(layers.gate, codes, gates, correction[column + 1])
            _respond(layers.filters, rows, signals, place, column, layers.feedback_width > 0)
            for channel in range(layers.filters.outputs):
                gate = get(gates, channel) + layers.gate_bias[channel]
                put(gates, channel, gate * get(responses, channel))
            quantise(gates[: layers.filters.outputs], layers.correct.packing, codes)
            rescale(codes, simd.choose(busy, get(signals.contrast, place, column, 0), 0.0))
            add_product(
                layers.correct, codes, correction[column + 1], signals.detail[place, column + 1]
            )
