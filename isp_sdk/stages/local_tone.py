"""The local part of `tone`: a capture's own gain table, and the one that we measure for a frame."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.color.spaces import prophoto_to_rgb
from isp_sdk.core.frame import Samples
from isp_sdk.core.framing import Placement
from isp_sdk.core.geometry import Rect
from isp_sdk.core.metadata import Metadata
from isp_sdk.core.tone_gains import GainTable
from isp_sdk.filters.finishing.gain_table import apply_table
from isp_sdk.filters.finishing.local_tone import (
    DEPTH,
    MOST_CELLS,
    WEIGHTS,
    Scale,
    eased,
    gain_grid,
    needed_tone,
)
from isp_sdk.graph.lookup import channels, most
from isp_sdk.graph.operators import concatenate, log, mix
from isp_sdk.graph.pictures import tents
from isp_sdk.graph.tensor import Operand, Tensor
from isp_sdk.pipeline.graph_step import GraphSource
from isp_sdk.pipeline.sampling import overview_factor
from isp_sdk.pipeline.step import SMOOTHING, Source, Statistics

_INVISIBLE_LIFT = 0.005  # stops
_MEASURES = "brightening", "lift", "shadows"


class LocalGains(NamedTuple):
    table: GainTable
    to_table: NDArray[np.float64]
    """From the samples to the colours that it weighs."""

    def apply(self, pixels: Samples, placement: Placement, region: Rect) -> Samples:
        return apply_table(pixels, self.table, self.to_table, placement, region)

    @property
    def in_shadow(self) -> float:
        """Its usual gain for the darkest pixels."""
        return float(np.median(self.table.gains[..., 0]))


def captured_gains(metadata: Metadata) -> tuple[LocalGains, Metadata]:
    """A DNG's table is read in linear ProPhoto RGB, after BaselineExposure."""
    table, stops = metadata.gain_table, metadata.baseline_exposure - metadata.exposure_compensation
    assert table
    to_table = np.linalg.inv(prophoto_to_rgb(metadata.space)) * 2.0**stops
    # Where the table brings highlights down itself, the curve keeps no room for them.
    held = min(-math.log2(table.gains[..., -1].min().clip(1e-6, 1)), max(stops, 0))
    table = replace(table, gains=table.gains * np.float32(2.0**held))
    after = replace(metadata, gain_table=None, baseline_exposure=metadata.baseline_exposure - held)
    return LocalGains(table, to_table), after


def measured_gains(
    source: Source, amount: float, exposure: float, earlier: LocalGains | None
) -> tuple[LocalGains | None, dict[str, float]]:
    """With what was measured, in stops. The samples will have had the `earlier` gains."""
    means, cells = _pooled(source.statistics())
    if earlier:
        earlier.apply(means, cells, Rect(0, 0, *means.shape[:2]))
    light = means @ np.array(WEIGHTS[:3]) + means.max(axis=2) * WEIGHTS[4]
    scene, scale = np.log2(light.clip(2.0**-DEPTH, 1)), _scale(source.metadata, exposure, 0)
    wanted = np.concatenate(needed_tone(scene, amount, scale, np.log2))
    last = np.array([source.previous.get(n, v) for n, v in zip(_MEASURES, wanted, strict=True)])
    brightening, lift, dark = now = eased(wanted, last, SMOOTHING)
    measures = dict(zip(_MEASURES, now.tolist(), strict=True))
    if lift < _INVISIBLE_LIFT:
        return None, measures
    gains = np.exp2(gain_grid(scene, scale.white + brightening, lift, dark), dtype=np.float32)
    spacing = np.multiply(cells.scale, scene.shape) / np.subtract(gains.shape[:2], 1)
    origin = cells.offset[0] - 0.5, cells.offset[1] - 0.5
    table = GainTable(gains, origin, tuple(spacing), WEIGHTS, gamma=None)
    return LocalGains(table, np.eye(3)), measures


def local_graph(source: GraphSource, amount: float, exposure: Tensor) -> tuple[Tensor, Tensor]:
    """The samples with their measured gains, and the brightening."""
    pixels, graph, (height, width) = source.samples, source.graph, source.shape
    cell = _cell_size(source)
    shape = height // cell[0], width // cell[1]
    means = graph.node("AveragePool", [pixels], (1, 3, *shape), kernel_shape=cell, strides=cell)
    scene = _brightness(means).reshape(*shape)
    scale = _scale(source.metadata, exposure, source.headroom)
    brightening, lift, dark = needed_tone(scene, amount, scale, _log2)
    grid = 2.0 ** gain_grid(scene, scale.white + brightening, lift, dark)

    # Each row of pixels gets a plane of columns and levels, which GridSample reads from -1 to 1.
    rows, columns = ((np.arange(source.shape[a]) + 0.5) / (cell[a] * shape[a]) for a in (0, 1))
    nodes = grid.shape[0]
    planes = tents(rows * (nodes - 1), nodes) @ grid.reshape(nodes, -1)
    levels = (_brightness(pixels) * (2 / DEPTH) + 1).reshape(height, 1, width, 1)
    across = (levels.reshape(height, width) * 0 + (2 * columns - 1)).reshape(*levels.shape)
    inputs = planes.reshape(height, 1, *grid.shape[1:]), concatenate([levels, across], 3)
    gains = graph.node(
        "GridSample", inputs, (height, 1, 1, width), align_corners=1, padding_mode="border"
    )
    return pixels * gains.reshape(1, 1, height, width), brightening


def _scale(metadata: Metadata, exposure: Any, headroom: Operand) -> Scale:
    asked = metadata.exposure_compensation
    noise = math.log2(max(metadata.noise_floor * metadata.scale, 2.0 ** (-2 * DEPTH)))
    white = metadata.baseline_exposure - asked + headroom
    return Scale(white, exposure + asked, noise - headroom, metadata.hdr_stops)


def _pooling(cells: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(min(-(-max(cells) // MOST_CELLS), count) for count in cells)


def _pooled(statistics: Statistics) -> Statistics:
    means, placement = statistics
    down, across = _pooling(means.shape[:2])
    rows, columns = means.shape[0] // down, means.shape[1] // across
    covered = Rect(0, 0, rows * down, columns * across)
    means = means[covered.slices()].reshape(rows, down, columns, across, 3).mean(axis=(1, 3))
    return Statistics(np.ascontiguousarray(means), placement.within(covered, (rows, columns)))


def _cell_size(source: GraphSource) -> tuple[int, ...]:
    """In the input's pixels, of the cells that a run would measure."""
    scale, cfa = source.metadata.placement.scale, source.metadata.captured_cfa
    captured, period = np.rint(np.multiply(source.shape, scale)).astype(int), (1, 1)
    period = cfa.shape if cfa else period
    cell = np.multiply(period, overview_factor(Rect(0, 0, *captured), period))
    cell *= _pooling(tuple((captured // cell).clip(1)))
    return tuple(np.rint(cell / scale).clip(1, source.shape).astype(int).tolist())


def _brightness(pixels: Tensor) -> Tensor:
    light = mix(pixels, np.array([WEIGHTS[:3]])) + most(*channels(pixels)) * WEIGHTS[4]
    return _log2(light.clip(2.0**-DEPTH, 1)).clip(-DEPTH)


def _log2(values: Tensor) -> Tensor:
    return log(values) * (1 / math.log(2))
