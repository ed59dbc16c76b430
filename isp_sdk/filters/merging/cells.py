"""What a merge knows of each 4×4 cell: its noise, and how well a frame agrees there."""

from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.cfa import CFA
from isp_sdk.core.geometry import Rect
from isp_sdk.filters.borders import Floats
from isp_sdk.filters.merging.alignment import BLOCK

CELL = 4
FLICKER = 0.01
"""Of the level: what the light and the shading may differ by."""
MISFIT = 5.0
"""Of the detail's variance: a sample's error for each unit of `Motion.misfit`."""

_SMALLEST_VARIANCE = 1e-12
# The residuals' variance over that of a true match, as a frame's weight goes from full to none.
_SINGLE_SAMPLES = 1.5, 2.6
_LOCAL_MEANS = 4.0, 9.0


class CellNoise(NamedTuple):
    """Variance = shot × signal + read². Each is (3, 1, 1), or by colour and cell."""

    shot: Floats
    read: Floats

    @staticmethod
    def of(shot: NDArray[Any], read: NDArray[Any]) -> "CellNoise":
        """From values by colour, or (rows, columns, 3) of them."""
        planes = (np.array(each, ndmin=3).transpose(2, 0, 1) for each in (shot, read))
        return CellNoise(*(np.ascontiguousarray(each, np.float32) for each in planes))

    def variance(self, levels: Floats, gain: float = 1) -> Floats:
        floor = (self.read * gain) ** 2 + _SMALLEST_VARIANCE
        return np.asarray(self.shot * gain * levels + floor, np.float32)


def cells_of(region: Rect) -> list[NDArray[np.intp]]:
    """The middle rows and columns of the cells that a merge of this region has."""
    whole = region.aligned(BLOCK)
    return [np.arange(whole[axis] + CELL // 2, whole[axis + 2], CELL) for axis in (0, 1)]


@lru_cache(maxsize=64)
def color_shares(cfa: CFA) -> Floats:
    """(3, 1, 1): the share of the pixels that measure each colour."""
    counts = np.bincount(cfa.colours(*cfa.shape)[~cfa.holes(*cfa.shape)])
    return np.array(counts / np.prod(cfa.shape), np.float32)[:, None, None]


def agreement(squares: Floats, means: Floats, noise: Floats, errors: Floats) -> Floats:
    """From 0 to 1. Single samples show a misplaced texture, and means a faint ghost.

    `squares` is the residuals' mean square over that of a true match, and `means` their mean by
    colour. That mean has the variance `noise` in one cell, and `errors` that no averaging lowers.
    """
    # Neighbours' noise is averaged too, or a bright edge would condemn the dark beside it.
    expected = noise / 9 + errors
    ghosts = sum(smoothed(means[color]) ** 2 / smoothed(expected[color]) for color in range(3)) / 3
    both = np.minimum(falling(smoothed(squares), *_SINGLE_SAMPLES), falling(ghosts, *_LOCAL_MEANS))
    return eroded(both)


def falling(values: Any, full: float, none: float) -> Floats:
    return np.asarray((none - values) / (none - full), np.float32).clip(0, 1)


def eroded(cells: Floats) -> Floats:
    return np.asarray(cv2.erode(cells, np.ones((3, 3), np.uint8)))


def smoothed(cells: Floats) -> Floats:
    """Not `cv2.blur`, whose running sums would carry a lamp's rounding into the dark."""
    third = np.full(3, 1 / 3, np.float32)
    return np.asarray(cv2.sepFilter2D(cells, -1, third, third))


def by_cell(of_blocks: NDArray[Any]) -> NDArray[Any]:
    return of_blocks.repeat(BLOCK // CELL, axis=1).repeat(BLOCK // CELL, axis=0)


def cell_means(planes: NDArray[Any]) -> Floats:
    """Over the last two axes."""
    *others, height, width = planes.shape
    rows = planes.reshape(*others, -1, CELL, width).sum(axis=-2, dtype=np.float32)
    means = np.asarray(sum(rows[..., column::CELL] for column in range(CELL)) / CELL**2)
    return means.reshape(*others, height // CELL, -1)
