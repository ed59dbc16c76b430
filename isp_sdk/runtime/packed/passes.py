"""A pass's float filters: what the trunk senses before its blocks, and steers after them."""

from functools import partial
from typing import NamedTuple

import numpy as np

from isp_sdk import simd
from isp_sdk.runtime.architecture import TRUNK_WIDTH, Architecture
from isp_sdk.runtime.packed.binary import Weights, norm_terms
from isp_sdk.runtime.packed.dense import (
    CHUNK,
    Dense,
    Floats,
    Scratch,
    aligned_zeros,
    multiply,
    whole_vectors,
)
from isp_sdk.runtime.packed.wavefront import Operation, Rows, slot, slots_around
from isp_sdk.simd import LANES, helper, kernel, load, store


class _Chunks(NamedTuple):
    first: Floats
    second: Floats
    scratch: Scratch


class Pass(NamedTuple):
    feedback_start: int
    """Where the feedback goes among the inputs; 0 in the first pass, which has none."""
    feedback: Dense
    probes: Dense
    sense: Dense
    contrast_weight: Floats
    filters: Dense
    gate: Dense
    gate_bias: Floats
    correct: Dense

    @staticmethod
    def of(shape: Architecture, weights: Weights, index: int) -> "Pass":
        own = {
            name.split(".")[2]: value
            for name, value in weights.items()
            if name.startswith(f"passes.{index}.")
        }
        details, start = shape.patch**2 - 3, whole_vectors(shape.patch**2)
        respond = np.insert(own["respond"][:, 0, 0], [details] * (start - details), 0, axis=1)
        return Pass(
            feedback_start=start if index else 0,
            feedback=Dense.of(own.get("feedback", np.zeros((LANES, LANES), np.float32))),
            probes=Dense.of(respond[shape.filters :]),
            sense=Dense.of(own["sense"]),
            contrast_weight=own["contrast_weight"],
            filters=Dense.of(respond[: shape.filters]),
            gate=Dense.of(own["gate"]),
            gate_bias=own["gate_bias"],
            correct=Dense.of(own["correct"]),
        )

    def around(self, blocks: list[Operation], rows: Rows) -> list[Operation]:
        outputs = (len(layer.scales) for layer in (self.feedback, self.probes, self.filters))
        widest = max(9 * rows.correction.shape[2], rows.inputs.shape[2], *outputs)
        chunks = _Chunks(
            aligned_zeros((CHUNK, widest)), aligned_zeros((CHUNK, widest)), Scratch.new()
        )
        # Every block waits for the row below, so a correction is read before it changes.
        sense = Operation(partial(_sense, self, rows, chunks), looks_below=self.feedback_start > 0)
        return [sense, *blocks, Operation(partial(_steer, self, rows, chunks))]


@helper
def _feed_back(layers: Pass, rows: Rows, chunks: _Chunks, y: int, left: int) -> None:
    run = 3 * rows.correction.shape[2]  # a line's three neighbours lie side by side
    around = slots_around(rows, y)
    for token in range(CHUNK):
        for line in range(3):
            for channel in range(0, run, LANES):
                store(
                    chunks.first,
                    (token, line * run + channel),
                    load(rows.correction, (around[line], left + token, channel)),
                )
    multiply(layers.feedback, chunks.first, chunks.second, chunks.scratch)
    inputs, contrast = rows.inputs[slot(rows, y)], rows.contrast[slot(rows, y)]
    for token in range(min(CHUNK, rows.tokens - left)):
        reciprocal = np.float32(1) / contrast[left + token, 0]
        for channel in range(0, len(layers.feedback.scales), LANES):
            value = load(chunks.second, (token, channel)) * reciprocal
            store(inputs, (left + token, layers.feedback_start + channel), value)


@kernel
def _sense(layers: Pass, rows: Rows, chunks: _Chunks, start: int, stop: int) -> None:
    probes, sensed = chunks.first, chunks.second
    for y in range(start, stop):
        trunk, contrast = rows.trunk[slot(rows, y)], rows.contrast[slot(rows, y)]
        for left in range(0, rows.tokens, CHUNK):
            if layers.feedback_start:
                _feed_back(layers, rows, chunks, y, left)
            multiply(layers.probes, rows.inputs[slot(rows, y)][left:], probes, chunks.scratch)
            for token in range(CHUNK):
                for channel in range(0, len(layers.probes.scales), LANES):
                    store(probes, (token, channel), simd.magnitude(load(probes, (token, channel))))
            multiply(layers.sense, probes, sensed, chunks.scratch)
            for token in range(min(CHUNK, rows.tokens - left)):
                for channel in range(0, TRUNK_WIDTH, LANES):
                    place = (left + token, channel)
                    total = load(trunk, place) + load(sensed, (token, channel))
                    weight = load(layers.contrast_weight, (channel,))
                    store(trunk, place, simd.multiply_add(weight, contrast[left + token, 1], total))


@kernel
def _steer(layers: Pass, rows: Rows, chunks: _Chunks, start: int, stop: int) -> None:
    values, gates = chunks.first, chunks.second
    for y in range(start, stop):
        trunk, contrast = rows.trunk[slot(rows, y)], rows.contrast[slot(rows, y)]
        correction = rows.correction[slot(rows, y)]
        for left in range(0, rows.tokens, CHUNK):
            count = min(CHUNK, rows.tokens - left)
            for token in range(count):
                mean, scale = norm_terms(trunk, left + token, 0, TRUNK_WIDTH)
                for channel in range(0, TRUNK_WIDTH, LANES):
                    store(
                        values,
                        (token, channel),
                        (load(trunk, (left + token, channel)) - mean) * scale,
                    )
            multiply(layers.gate, values, gates, chunks.scratch)
            multiply(layers.filters, rows.inputs[slot(rows, y)][left:], values, chunks.scratch)
            for token in range(CHUNK):
                for channel in range(0, len(layers.gate_bias), LANES):
                    gate = load(gates, (token, channel)) + load(layers.gate_bias, (channel,))
                    store(gates, (token, channel), gate * load(values, (token, channel)))
            multiply(layers.correct, gates, values, chunks.scratch)
            for token in range(count):
                for channel in range(0, correction.shape[1], LANES):
                    place, change = (left + token + 1, channel), load(values, (token, channel))
                    store(
                        correction,
                        place,
                        simd.multiply_add(
                            change, contrast[left + token, 0], load(correction, place)
                        ),
                    )
