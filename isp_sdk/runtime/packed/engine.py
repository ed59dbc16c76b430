"""The network of `isp_sdk.bmtnet.network`, as a chain of generators over rows of tokens."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from isp_sdk import simd
from isp_sdk.runtime.architecture import CONTRAST_FLOOR, TOKEN, Architecture, Block, window_shift
from isp_sdk.runtime.packed.binary import BinaryLayer, Weights, norm_terms
from isp_sdk.runtime.packed.dense import BlockFilter, Dense, DenseConvolution, Floats
from isp_sdk.runtime.packed.mamba import BiMamba
from isp_sdk.runtime.packed.rows import Row, with_neighbours
from isp_sdk.runtime.packed.swin import BiSwin
from isp_sdk.simd import LANES, kernel, load, store

Layer = Callable[[Iterator[Row]], Iterator[Row]]


class PackedEngine:
    name = "packed"
    largest_tile = 1536

    def __init__(self, shape: Architecture, weights: Weights) -> None:
        self._shape = shape
        self._analysis = BlockFilter(weights["analysis"], TOKEN)
        self._base = BlockFilter(weights["base"], TOKEN)
        self._context = Dense(weights["context.weight"])
        self._deviation = weights["deviation"][0]
        self._unmeasured = shape.unmeasured()
        self._layers: list[Layer] = []
        for index, blocks in enumerate(shape.passes):
            one_pass = _Pass(shape, weights, f"passes.{index}", first=index == 0)
            self._layers.append(one_pass.sense)
            for position, kind in enumerate(blocks):
                self._layers += _block(kind, weights, f"passes.{index}.blocks.{position}")
            self._layers.append(one_pass.steer)

    def __call__(self, mosaic: Floats, holes: NDArray[np.bool_]) -> Floats:
        holes = np.ascontiguousarray(holes)
        out = np.empty((*holes.shape, self._shape.channels), np.float32)
        rows = (self._first_look(mosaic, holes, top) for top in range(0, len(holes), TOKEN))
        flowing: Iterator[Row] = rows
        for layer in self._layers:
            flowing = layer(flowing)
        for top, row in zip(range(0, len(holes), TOKEN), flowing, strict=True):
            base = self._filter(self._base, mosaic, top)
            band = slice(top, top + TOKEN)
            _emit(base, row.correction, self._deviation, self._unmeasured, holes[band], out[band])
        return out

    def _filter(self, block_filter: BlockFilter, mosaic: Floats, top: int) -> Floats:
        unused = TOKEN - self._shape.reach
        return block_filter(mosaic, top + unused, unused, mosaic.shape[1] // TOKEN - 2)

    def _first_look(self, mosaic: Floats, holes: NDArray[np.bool_], top: int) -> Row:
        detail = self._filter(self._analysis, mosaic, top)
        contrast = np.empty(len(detail), np.float32)
        context = np.empty((len(detail), 3 + TOKEN * TOKEN), np.float32)
        _split_analysis(
            detail, self._shape.patch**2 - 3, holes[top : top + TOKEN], contrast, context
        )
        correction = np.zeros((len(detail) + 2, self._unmeasured.size), np.float32)
        return Row(detail, contrast, self._context(context), correction)


class _Pass:
    def __init__(self, shape: Architecture, weights: Weights, name: str, first: bool) -> None:
        respond, details = weights[f"{name}.respond.weight"], shape.patch**2 - 3
        self._from_detail = Dense(respond[..., :details])
        self._feedback = None
        if not first:
            convolution = DenseConvolution(weights[f"{name}.feedback.weight"])
            self._feedback = convolution, Dense(respond[..., details:])
        sense = weights[f"{name}.sense.weight"][:, 0, 0]
        self._sense = Dense(np.column_stack([sense, weights[f"{name}.contrast_weight"]]))
        self._probes = shape.probes
        self._gate = Dense(weights[f"{name}.gate.weight"])
        self._gate_bias = weights[f"{name}.gate_bias"]
        self._correct = Dense(weights[f"{name}.correct.weight"])

    def sense(self, rows: Iterator[Row]) -> Iterator[Row]:
        for row, corrections in with_neighbours(rows, lambda row: row.correction):
            row.responses = self._from_detail(row.detail)
            if self._feedback:
                convolve, from_feedback = self._feedback
                feedback = convolve(corrections)
                _divide_by_contrast(feedback, row.contrast)
                from_feedback(feedback, add_to=row.responses)
            sensed = np.empty((len(row.trunk), self._probes + LANES), np.float32)
            _rectify_probes(row.responses, row.contrast, sensed)
            self._sense(sensed, add_to=row.trunk)
            yield row

    def steer(self, rows: Iterator[Row]) -> Iterator[Row]:
        for row in rows:
            normalised = np.empty_like(row.trunk)
            _normalise(row.trunk, normalised)
            gates = self._gate(normalised)
            _apply_gates(gates, self._gate_bias, row.responses, row.contrast)
            row.correction = row.correction.copy()  # the row below may still need the old one
            self._correct(gates, add_to=row.correction[1:-1])
            del row.responses
            yield row


def _block(kind: Block, weights: Weights, name: str) -> list[Layer]:
    if kind != "conv":
        shift = window_shift(kind)
        return [BiMamba(weights, f"{name}.mamba", shift), BiSwin(weights, f"{name}.swin", shift)]
    conv = BinaryLayer(weights, f"{name}.conv")

    def convolve(rows: Iterator[Row]) -> Iterator[Row]:
        for row, bits in with_neighbours(rows, lambda row: conv.pack(row.trunk, normalised=True)):
            conv(bits, add_to=row.trunk, leaky=True)
            yield row

    return [convolve]


@kernel
def _split_analysis(
    detail: Floats, count: int, holes: NDArray[np.bool_], contrast: Floats, context: Floats
) -> None:
    """Moves the colour means to the context, beside the holes, and normalises the detail."""
    for token in range(len(detail)):
        for colour in range(3):
            context[token, colour] = 4 * detail[token, count + colour] - 2
            detail[token, count + colour] = 0
        for y in range(TOKEN):
            for x in range(TOKEN):
                context[token, 3 + y * TOKEN + x] = holes[y, token * TOKEN + x]
        squares = simd.floats(0)
        for channel in range(0, detail.shape[1], LANES):
            value = load(detail, (token, channel))
            squares = simd.multiply_add(value, value, squares)
        contrast[token] = np.sqrt(simd.lane_sum(squares) / count) + CONTRAST_FLOOR
    _divide_by_contrast(detail, contrast)


@kernel
def _divide_by_contrast(row: Floats, contrast: Floats) -> None:
    for token in range(len(row)):
        reciprocal = np.float32(1) / contrast[token]
        for channel in range(0, row.shape[1], LANES):
            store(row, (token, channel), load(row, (token, channel)) * reciprocal)


@kernel
def _rectify_probes(responses: Floats, contrast: Floats, sensed: Floats) -> None:
    """The magnitudes of the last responses, followed by the logarithm of the contrast."""
    probes = sensed.shape[1] - LANES
    first = responses.shape[1] - probes
    for token in range(len(sensed)):
        for channel in range(0, probes, LANES):
            store(
                sensed, (token, channel), simd.magnitude(load(responses, (token, first + channel)))
            )
        sensed[token, probes] = np.log(contrast[token])


@kernel
def _normalise(row: Floats, out: Floats) -> None:
    for token in range(len(row)):
        mean, scale = norm_terms(row, token, 0, row.shape[1])
        for channel in range(0, row.shape[1], LANES):
            store(out, (token, channel), (load(row, (token, channel)) - mean) * scale)


@kernel
def _apply_gates(gates: Floats, bias: Floats, responses: Floats, contrast: Floats) -> None:
    for token in range(len(gates)):
        for channel in range(0, gates.shape[1], LANES):
            gate = load(gates, (token, channel)) + load(bias, (channel,))
            store(
                gates, (token, channel), gate * load(responses, (token, channel)) * contrast[token]
            )


@kernel
def _emit(
    base: Floats,
    correction: Floats,
    deviation: float,
    unmeasured: NDArray[np.bool_],
    holes: NDArray[np.bool_],
    out: Floats,
) -> None:
    channels = out.shape[2]
    for token in range(len(base)):
        for y in range(TOKEN):
            for x in range(TOKEN):
                site, column = y * TOKEN + x, np.uintp(token * TOKEN + x)
                for channel in range(channels):
                    index = np.uintp(site * channels + channel)
                    free = unmeasured[site, channel] | holes[y, column]
                    change = deviation * correction[token + 1, index] * np.float32(free)
                    out[y, column, channel] = base[token, index] + change
