"""The network of `tools/training/bmtnet/`: the order of its layers, and the rings they share."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from isp_sdk.core.cfa import CFA
from isp_sdk.core.geometry import Rect
from isp_sdk.filters.borders import Extended
from isp_sdk.filters.lines import Lines
from isp_sdk.kernels.bands import band_height
from isp_sdk.kernels.lanes import Floats, vectors
from isp_sdk.kernels.progress import report_progress
from isp_sdk.kernels.simd import LANES
from isp_sdk.network.architecture import GRIDS, TOKEN, WINDOW, Architecture
from isp_sdk.network.denoising import NOISE_FEATURES, TileNoise
from isp_sdk.network.packed.bank import Bank
from isp_sdk.network.packed.binary import Weights
from isp_sdk.network.packed.dense import GROUP
from isp_sdk.network.packed.encoder import Encoder
from isp_sdk.network.packed.outer_layers import (
    SITES,
    OuterLayers,
    analyse,
    emit,
    emit_holes,
    with_sorted_detail,
)
from isp_sdk.network.packed.passes import Pass
from isp_sdk.network.packed.picking import PickedPasses
from isp_sdk.network.packed.shrinkage import Shrinkage, analyse_noisy, gains_by_lane
from isp_sdk.network.packed.signals import Signals, pass_packing
from isp_sdk.network.packed.wavefront import Operation, Rows, advance, bound

_TOKENS_A_STEP = 8000  # enough that Python's share is small


class PackedEngine:
    name = "packed"
    largest_tile = 4096

    def __init__(self, shape: Architecture, weights: Weights) -> None:
        weights = with_sorted_detail(weights)
        self._shrinkage = Shrinkage.of(shape.denoising, weights) if shape.denoising else None
        self._shape, self._outer = shape, OuterLayers.of(shape, weights)
        self._encoder = Encoder(weights) if shape.encoder else None
        self._passes = [Pass(shape, weights, index) for index in range(shape.full_passes)]
        self._bank = Bank(weights["bank.weight"], pass_packing(shape)) if shape.bank else None
        self._picked = PickedPasses(shape, weights) if shape.picked_passes else None

    def look(self, thumbnail: Floats) -> Floats:
        return self._encoder(thumbnail) if self._encoder else thumbnail

    def bands(
        self,
        mosaic: Extended,
        cfa: CFA,
        kept: Rect,
        seen: Floats | None,
        noise: TileNoise | None = None,
    ) -> Iterator[Floats]:
        holes, rows, signals, steps = self._started(mosaic, cfa, seen, noise)
        channels = self._shape.channels
        values = vectors(rows.columns * TOKEN * channels)
        write = partial(emit, self._outer, holes, rows, signals, values, values.ravel().copy())
        top, width = kept.top, kept.shape[1]
        for finished in steps:
            while (count := min(min(finished * TOKEN, kept.bottom) - top, band_height(width))) > 0:
                band = np.empty((count, width * channels), np.float32)
                write((top, kept.left), band)
                yield band.reshape(count, width, channels)
                top += count
            if top == kept.bottom:
                return

    def fill_holes(self, mosaic: Extended, cfa: CFA, kept: Rect, out: Floats) -> None:
        """For an inpainter. `out` is the `kept` part, and may be the mosaic's own samples."""
        holes, rows, signals, steps = self._started(mosaic, cfa, None, None)
        done = 0
        for finished in steps:
            emit_holes(self._outer, holes, rows, signals, kept[:2], done, finished, out)
            done = finished
            report_progress(done / rows.height)

    def _started(
        self, mosaic: Extended, cfa: CFA, seen: Floats | None, noise: TileNoise | None
    ) -> tuple[Floats, Rows, Signals, Iterator[int]]:
        """The holes, the rings, and steps that each say how many rows of tokens are finished."""
        height, tokens = (size // TOKEN - 2 for size in mosaic.shape)
        side = max(WINDOW, self._shape.alignment // TOKEN)
        step = side * math.ceil(min(_TOKENS_A_STEP / max(tokens, LANES * side), height) / side)
        rows = Rows.of(height, tokens, side, min(height, step + _lag(self._shape)) + 1)
        signals, holes = Signals.of(self._shape, rows), _holes(cfa, rows.columns)
        lines = Lines.of(mosaic, rows.columns * TOKEN, 2 * TOKEN, 3 * TOKEN, encode=True)
        source = mosaic.samples, lines, holes
        if self._shrinkage and noise:
            stated = (
                noise.values,
                gains_by_lane(noise.shading, rows.columns),
                gains_by_lane(noise.lift, rows.columns),
                gains_by_lane(noise.frames, rows.columns),
                vectors(GROUP, 6 + NOISE_FEATURES),
            )
            first = bound(
                analyse_noisy, self._outer, self._shrinkage, *source, *stated, rows, signals
            )
        else:
            first = bound(analyse, self._outer, *source, vectors(GROUP, 3), rows, signals)
        operations = [Operation(first)]
        if self._bank:
            operations.append(self._bank.operation(rows, signals))
        for one_pass in self._passes:
            operations += one_pass.operations(rows, signals, seen)
        if self._picked:
            operations += self._picked.operations(rows, signals)
        return holes, rows, signals, advance(operations, height, step)


def _lag(shape: Architecture) -> int:
    """How many rows the last layer can be behind the first."""
    blocks = [kind for kinds in shape.passes[: shape.full_passes] for kind in kinds]
    lags = [1 if kind == "conv" else sum(g.side for g in GRIDS[kind]) for kind in blocks]
    lags += [WINDOW + 2] * (shape.picked_passes > 0)
    lags += [*shape.smoothing, max(shape.smoothing)]  # smoothing reads rows above, too
    return shape.full_passes + sum(lags) + 1


def _holes(cfa: CFA, columns: int) -> Floats:
    """(rows of tokens until they repeat, columns, sites): 1 at event sites."""
    holes = cfa.holes(math.lcm(cfa.shape[0], TOKEN), LANES * columns * TOKEN)
    by_lane = holes.reshape(-1, TOKEN, LANES, columns, TOKEN).transpose(0, 3, 1, 4, 2)
    return by_lane.astype(np.float32, order="C").reshape(-1, columns, SITES, LANES)
