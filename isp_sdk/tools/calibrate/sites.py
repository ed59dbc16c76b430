"""A mosaic as one plane for each site of a tile."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.cfa import CFA, MAX_PERIOD

Tile = tuple[int, int]

_SAMPLES_A_SIDE = 8


def search_tile(cfa: CFA, shape: tuple[int, ...]) -> Tile:
    """The largest period of event sites that a frame of this size can show."""
    plain = cfa.without_events().shape
    side = next((n for n in (16, 8) if min(shape) >= _SAMPLES_A_SIDE * n), 4)
    height, width = (math.lcm(side, n) if math.lcm(side, n) <= MAX_PERIOD else n for n in plain)
    return height, width


def site_planes(mosaic: NDArray[Any], tile: Tile) -> NDArray[Any]:
    """A view, (tile rows, tile columns, rows, columns), of the whole tiles."""
    rows, columns = mosaic.shape[0] // tile[0], mosaic.shape[1] // tile[1]
    whole = mosaic[: rows * tile[0], : columns * tile[1]]
    return whole.reshape(rows, tile[0], columns, tile[1]).transpose(1, 3, 0, 2)


def cell_medians(plane: NDArray[Any], cells: int) -> NDArray[Any]:
    """Over a grid of up to so many cells a side, on the last two axes."""
    rows, columns = (min(cells, n) for n in plane.shape[-2:])
    height, width = plane.shape[-2] // rows, plane.shape[-1] // columns
    whole = plane[..., : rows * height, : columns * width]
    grid = whole.reshape(*plane.shape[:-2], rows, height, columns, width)
    return np.asarray(np.median(grid, axis=(-3, -1)))
