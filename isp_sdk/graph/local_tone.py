"""The nodes of `filters.finishing.local_tone`."""

import math
from typing import Any

import numpy as np

from isp_sdk.filters.finishing.local_tone import (
    DEPTH,
    EMPHASIS,
    HALF_LUMA,
    LARGEST_DETAIL,
    LEAST_GAIN,
    MOST_GAIN,
    region_bounds,
)
from isp_sdk.graph.lookup import through_curve
from isp_sdk.graph.operators import log
from isp_sdk.graph.pictures import spread, tents
from isp_sdk.graph.planes import channels, least, most, weighted
from isp_sdk.graph.tensor import Array, Tensor


def log2(values: Tensor) -> Tensor:
    return log(values) * (1 / math.log(2))


def brightness(pixels: Tensor) -> Tensor:
    colors = channels(pixels)
    light = weighted(colors, HALF_LUMA) + most(*colors) * 0.5
    return log2(light.clip(2.0**-DEPTH, 1)).clip(-DEPTH)


def with_curve(pixels: Tensor, curve: Tensor, scene: Tensor, rows: Array, columns: Array) -> Tensor:
    graph, bounds = pixels.graph, region_bounds(scene, log2, _largest_around)
    # As nodes, the weights take no room in the file.
    down, across = (
        tents(graph.constant(places), count)
        for places, count in zip((rows, columns), bounds[0].shape, strict=True)
    )
    low, high = (spread(graph, down, end, across) for end in bounds)
    own = brightness(pixels)
    detail = (own - low).clip(-LARGEST_DETAIL, 0) + (own - high).clip(0, LARGEST_DETAIL)
    lift = through_curve((own - detail) * (1 / DEPTH) + 1, curve)
    stops = lift + (curve[:1] - lift) * detail * EMPHASIS
    return pixels * 2.0 ** least(most(stops, own * LEAST_GAIN), own * MOST_GAIN)


def _largest_around(cells: Tensor, reach: int) -> Tensor:
    corners, planes = np.add(cells.shape, 1), cells.reshape(1, 1, *cells.shape)
    window: dict[str, Any] = {"kernel_shape": (2 * reach,) * 2, "pads": (reach,) * 4}
    return cells.graph.node("MaxPool", [planes], (1, 1, *corners), **window).reshape(*corners)
