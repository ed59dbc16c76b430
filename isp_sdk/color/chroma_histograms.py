"""A scene as histograms of log chroma, in which a change of light is a shift.

The idea is Barron's, in "Convolutional Color Constancy" (ICCV 2015). Chroma is
(log green/red, log green/blue), in one common camera's RGB so that one model serves all sensors.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from isp_sdk.color.spaces import D65, Matrix, xy_to_xyz

Floats = NDArray[np.float32]

HISTOGRAMS, BINS, BIN_WIDTH = 4, 48, 1 / 14
FIRST_BIN = np.array([-2.0, -0.9])
BIN_CHROMAS = FIRST_BIN + BIN_WIDTH * np.indices((BINS, BINS)).reshape(2, -1).T
"""(BINS², 2). Chroma beyond these wraps around."""
NEARLY_BLOWN = 0.95

GRID_SIDE = 64  # that of the training scenes
LEAST_RATIO = 0.03  # of a cell's weakest colour to its strongest
_TYPICAL_CAMERA = np.array([[0.66, -0.08, -0.09], [-0.6, 1.38, 0.25], [-0.12, 0.18, 0.68]])
XYZ_TO_COMMON = _TYPICAL_CAMERA / (_TYPICAL_CAMERA @ xy_to_xyz(D65))[:, None]
"""D65 is (1, 1, 1)."""


def chroma_of(colors: NDArray[np.floating]) -> Matrix:
    """From (..., 3) to (..., 2).

    >>> chroma_of(np.array([0.5, 1.0, 1.0])).round(2).tolist()
    [0.69, 0.0]
    """
    red, green, blue = np.moveaxis(colors, -1, 0)
    floor = LEAST_RATIO * np.maximum(np.maximum(red, green), blue) + 1e-12
    red, green, blue = (np.maximum(plane, floor) for plane in (red, green, blue))
    return np.asarray(np.log(np.stack([green / red, green / blue], axis=-1)))


def color_of(chroma: Matrix) -> Matrix:
    """From (2,) to RGB, with green at 1."""
    return np.asarray(np.exp([-chroma[0], 0, -chroma[1]]))


def usable_cells(means: Floats) -> Floats:
    """At most 64 cells a side, with 0 for those that are masked, black or blown."""
    red, green, blue = np.moveaxis(means, -1, 0)
    brightest = np.maximum(np.maximum(red, green), blue)
    usable = ((brightest != 0) & (brightest < NEARLY_BLOWN)).astype(np.float32)
    cells = means * usable[..., None]
    if (factor := -(-max(usable.shape) // GRID_SIDE)) > 1:
        size = [-(-side // factor) for side in usable.shape[::-1]]
        cells, usable = (cv2.resize(a, size, interpolation=cv2.INTER_AREA) for a in (cells, usable))
        cells /= np.maximum(usable, 0.5)[..., None]
    red, green, blue = np.moveaxis(cells, -1, 0)
    return np.asarray(cells * ((usable > 0.5) & (red > 0) & (green > 0) & (blue > 0))[..., None])


def histograms_of(cells: Floats, to_common: Matrix) -> Floats:
    """(HISTOGRAMS, BINS, BINS), from `usable_cells`. The exposure does not change them.

    They count all colours, the bright ones, those that are likely to be grey, and those of edges.
    """
    usable = (cells[..., 1] > 0).astype(np.float32)
    colors = cells @ to_common.T.astype(np.float32)
    colors *= usable.sum() / max(colors.sum(), 1e-12)
    brightness = _total(colors).clip(0)
    above_noise = brightness / (brightness + 0.05)
    inner = cv2.erode(usable, np.ones((3, 3), np.uint8))  # a mask's own edge tells nothing

    around = np.pad(colors, ((1, 1), (1, 1), (0, 0)), "edge")
    neighbours = around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]
    edges = np.sum([np.abs(colors - neighbour) for neighbour in neighbours], axis=0)
    contrast = _total(edges) * inner / (brightness + 0.05)

    greyness = _greyness(colors) * inner
    of_cells = _histograms(colors, [above_noise, brightness**2, greyness**4 * above_noise])
    return np.concatenate(
        [of_cells, _histograms(edges, [contrast / (contrast + 0.3) * above_noise])]
    )


def _greyness(colors: Floats) -> Floats:
    """High where all three colours vary by one ratio, as on grey surfaces (Yang et al., 2015)."""
    detail = cv2.Laplacian(np.log(colors.clip(1e-3)), -1, borderType=cv2.BORDER_REPLICATE)
    shared = _total(detail) / 3
    differing = _total(np.abs(detail - shared[..., None]))
    return np.asarray(cv2.blur(np.abs(shared), (3, 3)) / (cv2.blur(differing, (3, 3)) + 0.01))


def _total(colors: NDArray[np.number]) -> Floats:
    return np.asarray(colors @ np.ones(3, np.float32))


def _histograms(colors: Floats, weightings: list[Floats]) -> Floats:
    """Each cell is shared among four bins, so that a slight change of scene is slight here too."""
    places = (chroma_of(colors).reshape(-1, 2).T - FIRST_BIN[:, None]) / BIN_WIDTH
    lower = np.floor(places)
    rows, columns = (np.stack([first, first + 1]) % BINS for first in lower.astype(np.int32))
    down, across = (np.stack([1 - part, part]) for part in places - lower)
    bins, shares = (rows[:, None] * BINS + columns).ravel(), down[:, None] * across
    counts = np.stack(
        [np.bincount(bins, (shares * w.ravel()).ravel(), BINS**2) for w in weightings]
    )
    totals = counts.sum(axis=1, keepdims=True) + 1e-6
    return np.asarray(np.sqrt(counts / totals), np.float32).reshape(-1, BINS, BINS)
