"""The network of `isp_sdk.bmtnet.network`: its first and last layers, and the order of the rest."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk import simd
from isp_sdk.runtime.architecture import (
    CONTRAST_FLOOR,
    TOKEN,
    TRUNK_WIDTH,
    WINDOW,
    Architecture,
    Block,
    window_shift,
)
from isp_sdk.runtime.packed.binary import Weights
from isp_sdk.runtime.packed.conv import ConvBlock
from isp_sdk.runtime.packed.dense import (
    CHUNK,
    Floats,
    aligned_zeros,
    exact_layer,
    multiply_exactly,
    whole_vectors,
)
from isp_sdk.runtime.packed.mamba import BiMamba
from isp_sdk.runtime.packed.passes import Pass
from isp_sdk.runtime.packed.patches import chunk_of, gather, scatter
from isp_sdk.runtime.packed.swin import BiSwin
from isp_sdk.runtime.packed.wavefront import Operation, Rows, advance, slot
from isp_sdk.simd import LANES, helper, kernel, load, store

Holes = NDArray[np.bool_]

_TOKENS_A_STEP = 4000  # enough that Python's share is small, and few enough for the last cache
_SITES = TOKEN * TOKEN


class _Ends(NamedTuple):
    """These stay in float, so that flat fields and measured samples come out exactly."""

    reach: int
    analysis: Floats
    context: Floats
    base: Floats
    deviation: float
    unmeasured: Floats


class _Tile(NamedTuple):
    mosaic: Floats
    holes: Holes
    out: Floats
    patches: Floats
    values: Floats


class PackedEngine:
    name = "packed"
    largest_tile = 2048

    def __init__(self, shape: Architecture, weights: Weights) -> None:
        self._shape = shape
        self._ends = _Ends(
            reach=shape.reach,
            analysis=exact_layer(weights["analysis"]),
            context=exact_layer(weights["context.weight"]),
            base=exact_layer(weights["base"]),
            deviation=float(weights["deviation"][0]),
            unmeasured=shape.unmeasured().astype(np.float32).ravel(),
        )
        self._passes = [
            (
                Pass.of(shape, weights, index),
                [
                    part
                    for position, kind in enumerate(blocks)
                    for part in _block_parts(kind, weights, f"passes.{index}.blocks.{position}")
                ],
            )
            for index, blocks in enumerate(shape.passes)
        ]

    def __call__(self, mosaic: Floats, holes: Holes) -> Floats:
        shape, (height, width) = self._shape, holes.shape
        step = max(WINDOW, _TOKENS_A_STEP * TOKEN // width)
        rows = self._rings(height // TOKEN, width // TOKEN, step)
        out = np.empty((height, width * shape.channels), np.float32)
        chunks = chunk_of(shape.patch**2), chunk_of(_SITES * shape.channels)
        tile = _Tile(mosaic, np.ascontiguousarray(holes), out, *chunks)
        operations = [Operation(partial(_analyse, self._ends, rows, tile))]
        for one_pass, parts in self._passes:
            operations += one_pass.around(
                [o for part in parts for o in part.operations(rows)], rows
            )
        operations.append(Operation(partial(_emit, self._ends, rows, tile)))
        advance(operations, rows.height, step)
        return out.reshape(height, width, shape.channels)

    def _rings(self, height: int, tokens: int, step: int) -> Rows:
        shape = self._shape
        longest_lag = sum(
            1 + sum(1 if b == "conv" else WINDOW for b in blocks) for blocks in shape.passes
        )
        ring, padded = min(height, step + longest_lag + 1) + 1, tokens + -tokens % CHUNK
        feedback = shape.feedback if len(shape.passes) > 1 else 0
        return Rows(
            height,
            tokens,
            inputs=aligned_zeros((ring, padded, whole_vectors(shape.patch**2) + feedback)),
            contrast=aligned_zeros((ring, padded, 2)),
            trunk=aligned_zeros((ring, padded, TRUNK_WIDTH)),
            correction=aligned_zeros((ring, padded + 2, _SITES * shape.channels)),
        )


def _block_parts(kind: Block, weights: Weights, name: str) -> list[ConvBlock | BiMamba | BiSwin]:
    if kind == "conv":
        return [ConvBlock(weights, name)]
    shift = window_shift(kind)
    return [BiMamba.of(weights, f"{name}.mamba", shift), BiSwin.of(weights, f"{name}.swin", shift)]


@helper
def _gather_chunk(ends: _Ends, tile: _Tile, y: int, left: int, count: int) -> None:
    unused, side = TOKEN - ends.reach, TOKEN + 2 * ends.reach
    gather(
        tile.mosaic,
        y * TOKEN + unused,
        left * TOKEN + unused,
        simd.variable_int(TOKEN),
        (side, side),
        count,
        tile.patches,
    )


@kernel
def _analyse(ends: _Ends, rows: Rows, tile: _Tile, start: int, stop: int) -> None:
    """The normalised detail, its contrast, and the trunk's first features."""
    details, context = ends.analysis.shape[1] - 3, tile.values
    for y in range(start, stop):
        contrast, correction = rows.contrast[slot(rows, y)], rows.correction[slot(rows, y)]
        for left in range(0, rows.tokens, CHUNK):
            count, detail = min(CHUNK, rows.tokens - left), rows.inputs[slot(rows, y)][left:]
            _gather_chunk(ends, tile, y, left, count)
            multiply_exactly(ends.analysis, tile.patches, detail)
            for token in range(count):
                for colour in range(3):
                    context[token, colour] = 4 * detail[token, details + colour] - 2
                    detail[token, details + colour] = 0
                for line in range(TOKEN):
                    holes = tile.holes[y * TOKEN + line][(left + token) * TOKEN :]
                    for x in range(TOKEN):
                        context[token, 3 + line * TOKEN + x] = holes[x]
            for token in range(count):
                size = _normalise_detail(detail, token, details)
                contrast[left + token, 0], contrast[left + token, 1] = size, np.log(size)
                for channel in range(0, correction.shape[1], LANES):
                    store(correction, (left + token + 1, channel), simd.floats(0))
            multiply_exactly(ends.context, context, rows.trunk[slot(rows, y)][left:])


@helper
def _normalise_detail(detail: Floats, token: int, count: int) -> np.float32:
    squares = simd.floats(0)
    for channel in range(0, count, LANES):
        value = load(detail, (token, channel))
        squares = simd.multiply_add(value, value, squares)
    contrast = np.float32(np.sqrt(simd.lane_sum(squares) / np.float32(count)) + CONTRAST_FLOOR)
    for channel in range(0, count, LANES):
        store(detail, (token, channel), load(detail, (token, channel)) * (np.float32(1) / contrast))
    return contrast


@kernel
def _emit(ends: _Ends, rows: Rows, tile: _Tile, start: int, stop: int) -> None:
    """The least-squares picture, plus the correction wherever nothing was measured."""
    values, channels, deviation = (
        tile.values,
        len(ends.unmeasured) // _SITES,
        np.float32(ends.deviation),
    )
    for y in range(start, stop):
        for left in range(0, rows.tokens, CHUNK):
            count, correction = (
                min(CHUNK, rows.tokens - left),
                rows.correction[slot(rows, y)][left + 1 :],
            )
            _gather_chunk(ends, tile, y, left, count)
            multiply_exactly(ends.base, tile.patches, values)
            for token in range(count):
                for channel in range(0, correction.shape[1], LANES):
                    change = load(correction, (token, channel)) * load(ends.unmeasured, (channel,))
                    store(
                        values,
                        (token, channel),
                        simd.multiply_add(change, deviation, load(values, (token, channel))),
                    )
                for line in range(TOKEN):
                    holes = tile.holes[y * TOKEN + line][(left + token) * TOKEN :]
                    for x in range(TOKEN):
                        if holes[x]:
                            site = (line * TOKEN + x) * channels
                            for index in range(site, site + channels):
                                if not ends.unmeasured[index]:
                                    values[token, index] += deviation * correction[token, index]
            scatter(
                values,
                count,
                (simd.variable_int(TOKEN), TOKEN * channels),
                tile.out,
                y * TOKEN,
                left * TOKEN * channels,
            )
