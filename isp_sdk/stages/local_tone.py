"""The local part of `tone`: a capture's own gain table, and the gains that we measure."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from isp_sdk.color.spaces import prophoto_to_rgb
from isp_sdk.core.frame import Samples
from isp_sdk.core.framing import Placement
from isp_sdk.core.geometry import Rect
from isp_sdk.core.metadata import Metadata
from isp_sdk.filters.finishing.gain_table import apply_table
from isp_sdk.filters.finishing.local_tone import (
    DEPTH,
    LEVELS,
    MOST_CELLS,
    Scale,
    apply_curve,
    brightness,
    eased,
    largest_around,
    needed_tone,
    region_bounds,
)
from isp_sdk.graph import local_tone as nodes
from isp_sdk.graph.following import following
from isp_sdk.graph.operators import concatenate, convolve
from isp_sdk.graph.tensor import Operand, Tensor
from isp_sdk.pipeline.graph_step import GraphSource
from isp_sdk.pipeline.sampling import overview_factor
from isp_sdk.pipeline.step import SMOOTHING, Source, Statistics

_INVISIBLE, _BLACK = 0.005, 2  # stops; the second are over the noise


class LocalGains(NamedTuple):
    apply: Callable[[Samples, Placement, Rect], Samples]
    """In place, on a contiguous region. It returns the gains."""
    in_shadow: float
    """The usual gain of the darkest pixels."""


def captured_gains(metadata: Metadata) -> tuple[LocalGains, Metadata]:
    """A DNG's table is read in linear ProPhoto RGB, after BaselineExposure."""
    table, stops = metadata.gain_table, metadata.baseline_exposure - metadata.exposure_compensation
    assert table
    to_table = np.linalg.inv(prophoto_to_rgb(metadata.space)) * 2.0**stops
    # Where the table brings highlights down itself, the curve keeps no room for them.
    held = min(-math.log2(table.gains[..., -1].min().clip(1e-6, 1)), max(stops, 0))
    raised = replace(table, gains=table.gains * np.float32(2.0**held))

    def apply(pixels: Samples, placement: Placement, region: Rect) -> Samples:
        return apply_table(pixels, raised, to_table, placement, region)

    after = replace(metadata, gain_table=None, baseline_exposure=metadata.baseline_exposure - held)
    return LocalGains(apply, float(np.median(raised.gains[..., 0]))), after


def measured_gains(
    source: Source, amount: float, exposure: float, earlier: LocalGains | None
) -> tuple[LocalGains | None, dict[str, Any]]:
    """With the values to report. The samples will have had the `earlier` gains."""
    means, cells = _pooled(source.statistics())
    if earlier:
        earlier.apply(means, cells, Rect(0, 0, *means.shape[:2]))
    scene, scale = brightness(means), _scale(source.metadata, exposure, 0)
    brightening, curve = needed_tone(scene, amount, scale, np.log2)
    last = source.previous
    is_settled = bool(last) and "provisional" not in last
    if is_settled:
        brightening = eased(brightening, last.get("brightening", 0), SMOOTHING)
        curve = eased(curve, np.array(last.get("local_curve", np.zeros(len(LEVELS)))), SMOOTHING)
    applied = {"brightening": brightening.item(), "lift": curve[0].item()}
    if not is_settled and scene.max() < max(scale.noise + _BLACK, 1 - DEPTH):
        applied["provisional"] = True  # a camera's first frames are often black
    if np.abs(curve).max() < _INVISIBLE:
        return None, applied
    stops = curve.astype(np.float32)
    bounds = np.dstack(region_bounds(scene, np.log2, largest_around)).astype(np.float32)

    def apply(pixels: Samples, placement: Placement, region: Rect) -> Samples:
        rows, columns = (_corner_places(placement, region, cells, scene.shape, a) for a in (0, 1))
        lines = np.empty((3, max(len(columns), bounds[0].size)), np.float32)
        apply_curve(
            pixels, stops, bounds, rows, columns, lines, gains := np.empty(region.shape, "f4")
        )
        return gains

    return LocalGains(apply, 2 ** applied["lift"]), applied | {"local_curve": curve.tolist()}


def local_graph(source: GraphSource, amount: float, exposure: Tensor) -> tuple[Tensor, Tensor]:
    """The samples with their measured gains, and the brightening."""
    means, cell = _graph_means(source)
    scene = nodes.brightness(means).reshape(*means.shape[2:])
    scale = _scale(source.metadata, exposure, source.headroom)
    brightening, curve = needed_tone(scene, amount, scale, nodes.log2)
    both = following(concatenate([brightening, curve], 0), "tone", partial(eased, keep=SMOOTHING))
    brightening, curve = both[:1], both[1:]
    whole, cells = Rect(0, 0, *source.shape), Placement(cell)
    places = (_corner_places(Placement(), whole, cells, scene.shape, a) for a in (0, 1))
    return nodes.with_curve(source.samples, curve, scene, *places), brightening


def _scale(metadata: Metadata, exposure: Any, headroom: Operand) -> Scale:
    asked = metadata.exposure_compensation
    noise = math.log2(max(metadata.noise_floor * metadata.scale, 2.0 ** (-2 * DEPTH)))
    white = metadata.baseline_exposure - asked + headroom
    return Scale(white, exposure + asked, noise - headroom, metadata.hdr_stops)


def _corner_places(
    placement: Placement, region: Rect, cells: Placement, counts: tuple[int, ...], axis: int
) -> Samples:
    captured = placement.captured(np.arange(region[axis], region[axis + 2]), axis)
    return np.asarray((cells.own(captured, axis) + 0.5).clip(0, counts[axis]), np.float32)


def _pooling(counts: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(min(-(-max(counts) // MOST_CELLS), count) for count in counts)


def _pooled(statistics: Statistics) -> Statistics:
    means, placement = statistics
    down, across = _pooling(means.shape[:2])
    rows, columns = means.shape[0] // down, means.shape[1] // across
    covered = Rect(0, 0, rows * down, columns * across)
    means = means[covered.slices()].reshape(rows, down, columns, across, 3).mean(axis=(1, 3))
    return Statistics(np.ascontiguousarray(means), placement.within(covered, (rows, columns)))


def _graph_means(source: GraphSource) -> tuple[Tensor, Any]:
    """The cells that a run would measure, and their size in the input's pixels."""
    pixels, metadata = source.samples, source.metadata
    scale, cfa = metadata.placement.scale, metadata.captured_cfa
    captured, period = np.rint(np.multiply(source.shape, scale)).astype(int), (1, 1)
    period = cfa.shape if cfa else period
    cell = np.multiply(period, overview_factor(Rect(0, 0, *captured), period))
    cell *= _pooling(tuple((captured // cell).clip(1)))
    pool = cell = np.rint(cell / scale).clip(1, source.shape).astype(int)
    tile = np.divide(period, scale).astype(int)
    if cfa and (tile * scale == period).all() and metadata.placement == Placement(scale):
        # A run sees each colour at its own sites alone.
        sites = np.eye(3)[cfa.colours(*period)] * ~cfa.holes(*period)[..., None]
        sites = sites.reshape(tile[0], -1, tile[1], period[1] // tile[1], 3).sum(axis=(1, 3))
        matrix = np.eye(3) if metadata.color_matrix is None else metadata.color_matrix
        factors = matrix, sites / sites.sum(axis=(0, 1)), np.linalg.pinv(matrix)
        pixels = convolve(pixels, np.einsum("oc,yxc,ci->oiyx", *factors), stride=tile.tolist())
        pool = cell // tile
    shape, size = (1, 3, *(pixels.shape[2:] // pool)), pool.tolist()
    means = source.graph.node("AveragePool", [pixels], shape, kernel_shape=size, strides=size)
    return means, tuple(cell.tolist())
