"""Binary layers: 32 signs to a word, with a set bit for +1."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from isp_sdk import simd
from isp_sdk.runtime.architecture import LEAK, NORM_EPSILON
from isp_sdk.runtime.packed.dense import Floats, in_panels
from isp_sdk.simd import LANES, Vector, helper, kernel, load, store

Bits = NDArray[np.uint32]
Weights = Mapping[str, Floats]

_WORD = 32


class BinaryLayer:
    """A layer reads its channels from `start` on, so half of the trunk needs no copy."""

    def __init__(self, weights: Weights, name: str) -> None:
        signs = weights[f"{name}.signs"]
        outputs, self._size, _, inputs = signs.shape
        packed = np.packbits(signs.reshape(outputs, -1) >= 0, axis=1, bitorder="little")
        self._panels = in_panels(packed.view("<u4"))
        self._threshold = weights[f"{name}.threshold"]
        self._words = inputs // _WORD
        # A sum of n products of signs is n less twice the number that differ.
        fan_in = signs[0].size
        scale = weights[f"{name}.scale"].astype(np.float64) * fan_in**-0.5
        affine = np.stack([-2 * scale, weights[f"{name}.bias"] + fan_in * scale], axis=1)
        self._affine = in_panels(affine.astype(np.float32))

    def pack(self, row: Floats, start: int = 0, normalised: bool = False) -> Bits:
        """The input's signs, after a layer norm if asked. A 3×3 layer's are padded with -1."""
        margin = self._size // 2
        bits = np.zeros((len(row) + 2 * margin, self._words), np.uint32)
        _pack(row, start, self._threshold, normalised, bits, margin)
        return bits

    def __call__(
        self,
        rows: Sequence[Bits],
        add_to: Floats | None = None,
        start: int = 0,
        leaky: bool = False,
    ) -> Floats:
        """From one row of signs, or three for a 3×3 layer."""
        shape = (len(rows[0]) - self._size + 1, len(self._panels) * LANES)
        out = np.empty(shape, np.float32) if add_to is None else add_to
        _xnor_layer(tuple(rows), self._panels, self._affine, out, start, add_to is not None, leaky)
        return out


@helper
def norm_terms(row: Floats, token: int, start: int, width: int) -> tuple[Vector, Vector]:
    """The mean of a token's channels, and the reciprocal of their deviation."""
    total, squares, share = simd.floats(0), simd.floats(0), np.float32(1 / width)
    for channel in range(start, start + width, LANES):
        total = total + load(row, (token, channel))
    mean = simd.floats(simd.lane_sum(total) * share)
    for channel in range(start, start + width, LANES):
        centred = load(row, (token, channel)) - mean
        squares = simd.multiply_add(centred, centred, squares)
    variance = simd.lane_sum(squares) * share + np.float32(NORM_EPSILON)
    return mean, simd.floats(np.float32(1) / np.sqrt(variance))


@kernel
def _pack(
    row: Floats, start: int, threshold: Floats, normalised: bool, bits: Bits, margin: int
) -> None:
    mean, scale = simd.floats(0), simd.floats(1)
    for token in range(len(row)):
        if normalised:
            mean, scale = norm_terms(row, token, start, len(threshold))
        for word in range(bits.shape[1]):
            packed = 0
            for half in (0, LANES):
                channel = word * _WORD + half
                value = (load(row, (token, start + channel)) - mean) * scale
                packed |= simd.at_least_bits(value, load(threshold, (channel,))) << half
            bits[token + margin, word] = packed


@kernel
def _xnor_layer(
    rows: tuple[Bits, ...],
    panels: Bits,
    affine: Floats,
    out: Floats,
    start: int,
    add: bool,
    leaky: bool,
) -> None:
    run = len(rows) * rows[0].shape[1]  # the words of a line's neighbours lie side by side
    for token in range(len(out)):
        for panel in range(len(panels)):
            differing, depth = simd.words(0), 0
            for bits in rows:
                for word in range(run):
                    weights = load(panels, (panel, depth + word, 0))
                    differing = differing + simd.count_bits(weights ^ bits[token, word])
                depth += run
            scale, bias = load(affine, (panel, 0, 0)), load(affine, (panel, 1, 0))
            value = simd.multiply_add(simd.total_count(differing), scale, bias)
            if leaky:
                value = simd.maximum(value, value * LEAK)
            place = (token, start + panel * LANES)
            store(out, place, value + load(out, place) if add else value)
