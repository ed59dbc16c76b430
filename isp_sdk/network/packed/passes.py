"""A pass's float filters: what the trunk senses before its blocks, and steers after them.

Memory is slower than the arithmetic, so each kernel does all that it can to a token at hand.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.kernels import simd
from isp_sdk.kernels.lanes import Floats, Words, from_left, from_right, get, put
from isp_sdk.kernels.simd import Vector, helper, kernel
from isp_sdk.network.architecture import FULL_PASSES, TOKEN, TRUNK_WIDTH, Architecture
from isp_sdk.network.packed.bank import Bank, response
from isp_sdk.network.packed.binary import Binary, Weights, moments
from isp_sdk.network.packed.blocks import block_parts
from isp_sdk.network.packed.conv import TRUNK_WORDS, convolve_token, pack_token
from isp_sdk.network.packed.dense import (
    GROUP,
    Dense,
    add_product,
    fetch,
    group_at,
    multiply,
    product,
    quantise,
    quantiser,
    rescale,
)
from isp_sdk.network.packed.products import over_panel
from isp_sdk.network.packed.signals import (
    CONTRAST,
    LOG_CONTRAST,
    Signals,
    any_busy,
    busy,
    pass_packing,
)
from isp_sdk.network.packed.smoothing import Smoothing, Summary, summarise
from isp_sdk.network.packed.wavefront import (
    Operation,
    Rows,
    bound,
    finish_signs,
    slot,
    slots_around,
)

_NO_CONVOLUTION = Binary(
    np.zeros(0, np.float32), np.zeros((0, 0), np.uint32), np.zeros((0, 2), "f")
)


class Sensing(NamedTuple):
    flat_contrast: float
    neighbours: NDArray[np.intp]
    """Each input of the feedback: its row of three, and its place from the token to the left."""
    feedback: Dense
    probes: Dense
    """What the feedback adds to their responses."""
    sense: Dense
    contrast_weight: Floats
    conv: Binary


class Steering(NamedTuple):
    flat_contrast: float
    conv: Binary
    filters: Dense
    """What the feedback adds to their responses."""
    gate: Dense
    gate_shares: Floats
    """Scale the gate's inputs by how much each matters: an idle one can dwarf the rest."""
    gate_bias: Floats
    correct: Dense
    summary: Summary


class Pass:
    def __init__(self, shape: Architecture, weights: Weights, index: int) -> None:
        name, kinds, packing = f"passes.{index}", shape.passes[index], pass_packing(shape)
        own = {key.split(".")[2]: weights[key] for key in weights if key.startswith(f"{name}.")}
        dense, flat = (
            partial(Dense.of, packing=packing),
            shape.flat_contrast * (index >= FULL_PASSES),
        )
        respond = own.get("respond", np.zeros((shape.filters + shape.probes, 1, 1, 0), np.float32))
        of_detail, of_feedback = np.hsplit(respond[:, 0, 0], [shape.response_inputs(0)])
        self._bank = None if shape.bank else Bank(of_detail, packing, flat)
        spacing = shape.smoothing[index]
        self._smoothing = Smoothing.of(weights, f"{name}.smoothing", spacing) if spacing else None
        if kinds == ("conv",):
            self._blocks, conv = [], Binary.of(weights, f"{name}.blocks.0.conv")
        else:
            conv = _NO_CONVOLUTION
            self._blocks = [
                part
                for position, kind in enumerate(kinds)
                for part in block_parts(kind, weights, f"{name}.blocks.{position}")
            ]
        neighbours, feedback = _in_memory_order(shape, own.get("feedback"))
        self.sensing = Sensing(
            flat,
            neighbours,
            feedback=dense(feedback),
            probes=dense(of_feedback[shape.filters :]),
            sense=dense(own["sense"]),
            contrast_weight=own["contrast_weight"],
            conv=conv,
        )
        shares = np.linalg.norm(own["gate"][:, 0, 0], axis=0) + np.float32(1e-12)
        self.steering = Steering(
            flat,
            conv,
            filters=dense(of_feedback[: shape.filters]),
            gate=dense(own["gate"] / shares),
            gate_shares=shares,
            gate_bias=own["gate_bias"],
            correct=dense(own["correct"]),
            summary=self._smoothing.summary if self._smoothing else Summary.none(),
        )

    def operations(self, rows: Rows, signals: Signals, embedding: Floats | None) -> list[Operation]:
        signs, colors = rows.ring_of_signs(TRUNK_WORDS), rows.ring_of_signs(3)
        is_fed = len(self.sensing.neighbours) > 0
        # Every block waits for the row below, so a correction is read before it changes.
        return [
            *([self._bank.operation(rows, signals)] if self._bank else []),
            *([Operation(bound(share_margins, rows, signals))] if is_fed else []),
            Operation(bound(_sense_rows, self.sensing, rows, signals, signs), int(is_fed)),
            *(each for part in self._blocks for each in part.operations(rows, embedding)),
            Operation(
                bound(steer, self.steering, rows, signals, signs, colors), int(not self._blocks)
            ),
            *([self._smoothing.operation(rows, signals, colors)] if self._smoothing else []),
        ]


def _in_memory_order(
    shape: Architecture, filters: Floats | None
) -> tuple[NDArray[np.intp], Floats]:
    """`Sensing.neighbours`, and the feedback's filters on those."""
    if filters is None:
        return np.zeros((0, 2), np.intp), np.zeros((shape.feedback, 0), np.float32)
    places = np.arange(9 * TOKEN * TOKEN * shape.channels)
    row_size = len(places) // 3
    if shape.bank:  # its filters are on pixels, and not on whole tokens
        pixels = (
            places.reshape(3, 3, TOKEN, TOKEN, -1).swapaxes(1, 2).reshape(3 * TOKEN, 3 * TOKEN, -1)
        )
        seen = np.s_[TOKEN - shape.feedback_reach : 2 * TOKEN + shape.feedback_reach]
        places = pixels[seen, seen].ravel()
    order = places.argsort()
    neighbours = np.column_stack(np.divmod(places[order], row_size))
    return neighbours, filters.reshape(len(filters), -1)[:, order]


@kernel
def share_margins(rows: Rows, signals: Signals, start: int, stop: int) -> None:
    """Gives each lane the corrections at the ends of its neighbours."""
    for y in range(start, stop):
        correction = signals.correction[slot(rows, y)]
        for channel in range(correction.shape[1]):
            put(correction, 0, channel, from_left(get(correction, rows.columns, channel)))
            put(correction, rows.columns + 1, channel, from_right(get(correction, 1, channel)))


@helper
def _neighbour(source: tuple[Floats, NDArray[np.intp], int], number: int) -> Vector:
    correction, places, column = source
    return get(correction, 0, column, places[np.uintp(number)])


_quantise_neighbours = quantiser(_neighbour)


@helper
def _feed_back(layers: Sensing, signals: Signals, place: int, first: int, ahead: Floats) -> None:
    values, width = signals.first, layers.feedback.scales.size
    for each in range(GROUP):
        source = signals.correction, signals.places, first + each
        _quantise_neighbours(source, len(signals.places), signals.packing, signals.codes[each])
    multiply(layers.feedback, signals.codes, values, ahead)
    for each in range(GROUP):
        feedback = signals.feedback[place, first + each]
        quantise(values[each][:width], signals.packing, feedback)
        rescale(feedback, 1.0 / get(signals.measures, place, first + each, CONTRAST))


@over_panel
def _probe(column: int, output: int, fed: Vector, bank: Words, skipped: int, out: Floats) -> None:
    put(out, column, output, simd.magnitude(fed + response(bank, column, 2 * skipped + output)))


@over_panel
def _tell_trunk(
    column: int, output: int, sensed: Vector, measures: Floats, weights: Floats, trunk: Floats
) -> None:
    told = simd.multiply_add(get(measures, column, LOG_CONTRAST), weights[np.uintp(output)], sensed)
    put(trunk, column, output, get(trunk, column, output) + told)


@kernel
def sense(layers: Sensing, rows: Rows, signals: Signals, signs: Words, y: int) -> None:
    """One row. It leaves the signs for the pass's own convolution, if it has one."""
    slots, codes, probes = slots_around(rows, y), signals.codes, layers.probes.scales.size
    place, (_, columns, outputs, _) = slots[1], signals.correction.shape
    skipped = signals.bank.shape[2] - probes // 2
    for number in range(len(layers.neighbours)):
        row, across = layers.neighbours[number]
        signals.places[number] = slots[row] * columns * outputs + across
    for first in range(0, rows.columns, GROUP):
        group, following, beyond = (
            group_at(first),
            group_at(first + GROUP),
            group_at(first + GROUP + 2),
        )
        if any_busy(rows, signals, place, first, layers.flat_contrast):
            if len(layers.neighbours):
                _feed_back(layers, signals, place, first, signals.correction[slots[2], beyond])
            feedback, bank = signals.feedback[place, group], signals.bank[place, group]
            for panel in range(len(layers.probes.weights)):
                fetch(signals.correction[place, beyond], panel, layers.probes)
                _probe(panel, product(layers.probes, panel, feedback), bank, skipped, signals.first)
            for each in range(GROUP):
                quantise(signals.first[each][:probes], signals.packing, codes[each])
        for each in range(GROUP):
            counts = busy(rows, signals, place, first + each, layers.flat_contrast)
            put(codes, each, 0, get(codes, each, 0) & counts)
        trunk, measures = rows.trunk[place, group], signals.measures[place, group]
        for panel in range(len(layers.sense.weights)):
            fetch(signals.measures[place, following], panel, layers.sense)
            fetch(signals.feedback[place, following], panel, layers.sense)
            fetch(rows.trunk[place, following], panel, layers.sense)
            for each in range(GROUP):
                fetch(signals.bank[place, first + GROUP + each][skipped:], panel, layers.sense)
            sensed = product(layers.sense, panel, codes)
            _tell_trunk(panel, sensed, measures, layers.contrast_weight, trunk)
        for each in range(GROUP if len(layers.conv.signs) else 0):
            pack_token(layers.conv, rows, signs, place, first + each)


@kernel
def _sense_rows(
    layers: Sensing, rows: Rows, signals: Signals, signs: Words, start: int, stop: int
) -> None:
    for y in range(start, stop):
        sense(layers, rows, signals, signs, y)
        finish_signs(rows, signs[slot(rows, y)])


@helper
def _gate_input(source: tuple[Floats, Vector, Floats], channel: int) -> Vector:
    trunk, mean, shares = source
    return (get(trunk, channel) - mean) * shares[np.uintp(channel)]


_quantise_gate_inputs = quantiser(_gate_input)


@over_panel
def _steered(
    column: int, output: int, fed: Vector, gate: Vector, bias: Floats, bank: Words, out: Floats
) -> None:
    put(
        out,
        column,
        output,
        (gate + bias[np.uintp(output)]) * (fed + response(bank, column, output)),
    )


@helper
def _steer_group(layers: Steering, rows: Rows, signals: Signals, place: int, first: int) -> None:
    codes, steered, following = signals.codes, signals.first, group_at(first + GROUP)
    for each in range(GROUP):
        trunk = rows.trunk[place, first + each]
        mean, scale = moments(trunk)
        source = trunk, mean, layers.gate_shares
        _quantise_gate_inputs(source, simd.variable_int(TRUNK_WIDTH), signals.packing, codes[each])
        rescale(codes[each], scale)
    feedback, bank = signals.feedback[place, group_at(first)], signals.bank[place, group_at(first)]
    correction = signals.correction[place, group_at(first + 1)]
    for panel in range(len(layers.gate.weights)):
        fetch(correction, panel, layers.gate)
        fetch(signals.bank[place, following], panel, layers.gate)
        fetch(signals.measures[place, following], panel, layers.gate)
        fetch(signals.feedback[place, following], panel, layers.gate)
        fed, gates = product(layers.filters, panel, feedback), product(layers.gate, panel, codes)
        _steered(panel, fed, gates, layers.gate_bias, bank, steered)
    for each in range(GROUP):
        quantise(steered[each][: len(layers.gate_bias)], signals.packing, codes[each])
        counts = busy(rows, signals, place, first + each, layers.flat_contrast)
        contrast = get(signals.measures, place, first + each, CONTRAST)
        rescale(codes[each], simd.choose(counts, contrast, 0.0))
    add_product(layers.correct, codes, correction, rows.trunk[place, following])


@kernel
def steer(
    layers: Steering,
    rows: Rows,
    signals: Signals,
    signs: Words,
    colors: Words,
    start: int,
    stop: int,
) -> None:
    """After the pass's own convolution, if it has one. It leaves `colors` for its smoothing."""
    is_smoothed = len(layers.summary.axes) > 0
    for y in range(start, stop):
        slots = slots_around(rows, y)
        for first in range(0, rows.columns, GROUP):
            for each in range(GROUP if len(layers.conv.signs) else 0):
                convolve_token(layers.conv, rows, signs, slots, first + each, signals.codes[0])
            if any_busy(rows, signals, slots[1], first, layers.flat_contrast):
                _steer_group(layers, rows, signals, slots[1], first)
            for each in range(GROUP if is_smoothed else 0):
                summarise(layers.summary, rows, signals, colors, slots[1], first + each)
        if is_smoothed:
            finish_signs(rows, colors[slots[1]])
