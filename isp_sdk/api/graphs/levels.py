"""The graphs of the stages that work on the sensor's own scale: levels and bad pixels."""

import math

import numpy as np

from isp_sdk.core.cfa import CFA
from isp_sdk.filters import defects
from isp_sdk.filters.defects import _CROWDED, _FILTER_REACH, _NEAREST_REACH, _PEDESTAL, _filters
from isp_sdk.graph.operators import at_least, blend
from isp_sdk.graph.pictures import filtered_by_site, repeated, srgb_decoded
from isp_sdk.graph.tensor import Array, Tensor, indices
from isp_sdk.pipeline.graph_step import GraphSource, GraphStep
from isp_sdk.stages import BlackLevel, SensorFlaws, StuckPixels

_LEAST_WEIGHT = (2 * _NEAREST_REACH**2) ** -4.0


def black_level(stage: BlackLevel, source: GraphSource) -> GraphStep:
    after, metadata = stage.prepare(source.frameless()).metadata, source.metadata
    assert metadata.levels and metadata.cfa
    tile = metadata.levels.black[..., 0]
    black = repeated(tile, source.samples) if np.ptp(tile) else float(tile[0, 0])
    samples = (source.samples - black) * float(1 / metadata.levels.span[0])
    if after.rendered:
        samples = srgb_decoded(samples)
    alignment = math.lcm(*tile.shape, *metadata.cfa.shape)
    if metadata.defects is None:
        return GraphStep(samples, after, alignment=alignment)
    repaired = _repaired(samples, metadata.defects, metadata.cfa, source)
    return GraphStep(repaired, after, defects.REACH, alignment)


def stuck_pixels(stage: StuckPixels, source: GraphSource) -> GraphStep:
    note = (
        "needs the whole frame first, so the graph repairs only the profile's bad pixels. "
        "To list them: isp calibrate dark"
    )
    return GraphStep(source.samples, note=note if stage.strength else "")


def sensor_flaws(stage: SensorFlaws, source: GraphSource) -> GraphStep:
    note = (
        "needs the whole frame first, so the graph leaves row noise, and evens out only the "
        "profile's imbalance. To measure that: isp calibrate flat"
    )
    return GraphStep(source.samples, note=note if stage.imbalance or stage.row_noise else "")


def _repaired(mosaic: Tensor, bad: Array, cfa: CFA, source: GraphSource) -> Tensor:
    """As `defects.repair`. Accelerators have no sparse operators, so every pixel is filtered."""
    sites = np.argwhere(bad)
    is_bad, nearest = _marked(sites, source), _nearest_filters(cfa)
    usable = 1 - is_bad
    weights = filtered_by_site(usable, nearest)
    means = filtered_by_site(mosaic * usable, nearest) / weights.clip(_LEAST_WEIGHT / 2)
    mosaic = blend(mosaic, means, is_bad * at_least(weights / _LEAST_WEIGHT, 0.5))

    inside = ((sites >= _FILTER_REACH) & (sites < np.subtract(bad.shape, _FILTER_REACH))).all(1)
    rows, columns = sites[inside].T
    offsets = np.arange(-_FILTER_REACH, _FILTER_REACH + 1)
    around = bad[rows[:, None, None] + offsets[:, None], columns[:, None, None] + offsets]
    alone = sites[inside][around.sum(axis=(1, 2)) <= _CROWDED]
    if not len(alone):
        return mosaic
    roots = (mosaic + float(_PEDESTAL)).clip(0) ** 0.5
    predicted = filtered_by_site(roots, _filters(cfa)).clip(0) ** 2 - float(_PEDESTAL)
    return blend(mosaic, predicted, is_bad if len(alone) == len(sites) else _marked(alone, source))


def _nearest_filters(cfa: CFA) -> Array:
    """For each site of the tile, 1 / distance⁸ on the pixels of its own colour."""
    reach, size = _NEAREST_REACH, 2 * _NEAREST_REACH + 1
    squared = ((np.indices((size, size)) - reach) ** 2).sum(axis=0)
    falloff = np.where(squared, squared, np.inf) ** -4.0
    filters = np.zeros((*cfa.shape, size, size))
    for y, x in np.ndindex(cfa.shape):
        around = cfa.shifted(y - reach, x - reach)
        colours = around.colours(size, size)
        filters[y, x] = falloff * (colours == colours[reach, reach]) * ~around.holes(size, size)
    return filters


def _marked(sites: Array, source: GraphSource) -> Tensor:
    """1 at these rows and columns of the frame. Those beyond a tile land on a rim that is cut."""
    graph, (height, width) = source.graph, source.samples.shape[2:]
    places = sites + 1 - source.origin
    rows, columns = places[:, :1].clip(0, height + 1), places[:, 1:].clip(0, width + 1)
    whole_numbers = [rows.astype(np.int64), columns.astype(np.int64)]
    where = graph.node("Concat", whole_numbers, sites.shape, np.int64, axis=1)
    shape = height + 2, width + 2
    zeros = graph.node("ConstantOfShape", [indices(*shape)], shape)
    marks = graph.node("ScatterND", [zeros, where, np.ones(len(sites))], shape, reduction="add")
    return marks[1:-1, 1:-1].reshape(1, 1, height, width)
