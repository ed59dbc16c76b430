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
    GROUP,
    SUMS_IN_INT16,
    Dense,
    add_product,
    codes_for,
    full_scale,
    group_at,
    joint_scale,
    multiply,
    quantise,
    quantise_part,
    rescale,
)
from isp_sdk.network.packed.wavefront import Operation, Rows, slot, slots_around


def pass_packing(shape: Architecture) -> int:
    """Under faint noise the errors are so small that int8 with int16 sums would add to them."""
    faint = shape.denoising and not shape.denoising.corrects_measured
    return FINE if faint and SUMS_IN_INT16 else COARSE


class Signals(NamedTuple):
    """The float side's rings, and room to work on a group of columns."""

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
            first=vectors(GROUP, widest),
            second=vectors(GROUP, widest),
            codes=codes_for(widest, 1, GROUP),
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
def _any_busy(rows: Rows, signals: Signals, place: int, first: int, flat_contrast: float) -> bool:
    busy = simd.words(0)
    for column in range(first, first + GROUP):
        busy = busy | _busy(rows, signals, place, column, flat_contrast)
    found: bool = simd.any_set(busy)
    return found


@helper
def _respond(
    layer: _Response, rows: Rows, signals: Signals, place: int, first: int, fed: bool
) -> None:
    detail, feedback, out = signals.detail[place], signals.feedback[place], signals.first
    multiply(
        layer.to_detail, detail[group_at(first)], out, rows.trunk[place, group_at(first + GROUP)]
    )
    if fed:
        ahead = feedback[group_at(first + GROUP)]
        add_product(layer.to_feedback, feedback[group_at(first)], out, ahead)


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
def _feed_back(layers: _Sensing, rows: Rows, signals: Signals, y: int, first: int) -> None:
    (above, own, below), values, following = slots_around(rows, y), signals.first, first + GROUP
    upper, level, lower = signals.triples[above], signals.triples[own], signals.triples[below]
    multiply(layers.from_above, upper[group_at(first)], values, upper[group_at(following)])
    add_product(layers.from_own, level[group_at(first)], values, level[group_at(following)])
    add_product(layers.from_below, lower[group_at(first)], values, lower[group_at(following)])
    for each in range(GROUP):
        feedback = signals.feedback[own, first + each]
        quantise(values[each][: layers.feedback_width], signals.packing, feedback)
        rescale(feedback, 1.0 / get(signals.contrast, own, first + each, 0))


@kernel
def _sense(layers: _Sensing, rows: Rows, signals: Signals, start: int, stop: int) -> None:
    codes, width, probes = signals.codes, layers.feedback_width, layers.probes.outputs
    for y in range(start, stop):
        place = slot(rows, y)
        trunk = rows.trunk[place]
        for first in range(0, rows.columns, GROUP):
            if _any_busy(rows, signals, place, first, layers.flat_contrast):
                if width:
                    _feed_back(layers, rows, signals, y, first)
                _respond(layers.probes, rows, signals, place, first, width > 0)
                for each in range(GROUP):
                    values = signals.first[each][:probes]
                    for channel in range(probes):
                        put(values, channel, simd.magnitude(get(values, channel)))
                    quantise(values, signals.packing, codes[each])
                    busy = _busy(rows, signals, place, first + each, layers.flat_contrast)
                    rescale(codes[each], simd.choose(busy, 1.0, 0.0))
                ahead = signals.detail[place, group_at(first + GROUP)]
                add_product(layers.sense, codes, trunk[group_at(first)], ahead)
            for column in range(first, first + GROUP):
                features, logarithm = trunk[column], get(signals.contrast, place, column, 1)
                for channel in range(TRUNK_WIDTH):
                    weight, value = layers.contrast_weight[channel], get(features, channel)
                    put(features, channel, simd.multiply_add(logarithm, weight, value))


@kernel
def _steer(layers: _Steering, rows: Rows, signals: Signals, start: int, stop: int) -> None:
    codes, filters = signals.codes, layers.filters.outputs
    for y in range(start, stop):
        place = slot(rows, y)
        for first in range(0, rows.columns, GROUP):
            if not _any_busy(rows, signals, place, first, layers.flat_contrast):
                continue
            correction = signals.correction[place, group_at(first + 1)]
            for each in range(GROUP):
                features = signals.second[each][:TRUNK_WIDTH]
                normalise(rows.trunk[place, first + each], features)
                for channel in range(TRUNK_WIDTH):
                    put(features, channel, get(features, channel) * layers.gate_shares[channel])
                quantise(features, signals.packing, codes[each])
            multiply(layers.gate, codes, signals.second, correction)
            _respond(layers.filters, rows, signals, place, first, layers.feedback_width > 0)
            for each in range(GROUP):
                responses, gates = signals.first[each], signals.second[each][:filters]
                for channel in range(filters):
                    gate = get(gates, channel) + layers.gate_bias[channel]
                    put(gates, channel, gate * get(responses, channel))
                quantise(gates, signals.packing, codes[each])
                busy = _busy(rows, signals, place, first + each, layers.flat_contrast)
                contrast = get(signals.contrast, place, first + each, 0)
                rescale(codes[each], simd.choose(busy, contrast, 0.0))
            ahead = signals.detail[place, group_at(first + GROUP)]
            add_product(layers.correct, codes, correction, ahead)
