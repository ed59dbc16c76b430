"""Finds how the response differs among a pattern's sites of one colour, from an ordinary scene."""

import math
from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np

from isp_sdk.core.cfa import CFA
from isp_sdk.core.corrections import Opcode, Shading
from isp_sdk.core.frame import Samples
from isp_sdk.core.geometry import Rect
from isp_sdk.filters.windows import triangular_windows

_PITCH = 12  # of the patches, in pixels
_FEWEST_PATCHES = 4  # a side
_USABLE_LEVELS = (0.004, 0.9)
_SMOOTHEST = 0.02  # of the level; no patch counts for more than one this rough
_STRIPED = 1.25  # times rougher one way than the other
_FAINTEST, _STRONGEST = 0.0075, 0.15  # beyond the second, it is a pattern in the scene
_CERTAIN = 5.0  # standard errors
_MAP_POINTS = 5  # a side


def site_responses(mosaic: Samples, cfa: CFA) -> Samples | None:
    """A tile of each site's response over its colour's mean, or None where no imbalance shows.

    A scene favours no site, so each response is the median over patches, in which smooth ones
    count for most. It is believed only if patches all over the frame lean the same way.

    >>> mosaic = np.tile(np.float32([[0.2, 0.51], [0.49, 0.3]]), (64, 64))
    >>> (100 * site_responses(mosaic, CFA.parse("rggb"))).round().tolist()
    [[100.0, 102.0], [98.0, 100.0]]
    """
    pitches = [period * math.ceil(_PITCH / period) for period in cfa.shape]
    if min(np.floor_divide(mosaic.shape, pitches)) <= _FEWEST_PATCHES:
        return None
    patches = _patches(mosaic, cfa, pitches)
    levels, down, across = (_colour_means(each, cfa) for each in patches)
    usable = (levels > _USABLE_LEVELS[0]) & (levels < _USABLE_LEVELS[1])
    levels = levels.clip(_USABLE_LEVELS[0])
    excess = patches[0] / levels - 1
    down, across = down / levels + _SMOOTHEST, across / levels + _SMOOTHEST
    weights = usable / (down + across)

    found, certain = np.zeros(cfa.shape, np.float32), np.zeros(cfa.shape, np.bool_)
    for site in np.ndindex(cfa.shape):
        if site not in cfa.events and weights[site].any():
            found[site] = np.quantile(
                excess[site], 0.5, weights=weights[site], method="inverted_cdf"
            )
            certain[site] = _lean_one_way(np.sign(excess[site]), weights[site])
    if np.abs(found).max() > _STRONGEST or not (np.abs(found[certain]) > _FAINTEST).any():
        return None
    # Blinds or a fence can keep step with the pattern, but then sites along them are alike.
    ratio = float(np.median(down / across))
    if max(ratio, 1 / ratio) > _STRIPED and _alike_along(int(ratio > 1), found, cfa):
        return None
    return _over_colour_means(1 + found, cfa)


def untold_gains(
    responses: Samples, cfa: CFA, opcodes: Sequence[Opcode], shape: tuple[int, int]
) -> Samples | None:
    """A tile of the gains that even `responses` out, less what these gain maps will do anyway.

    The maps may vary over the frame, so nothing is left if they even it out anywhere.
    """
    tiles = []
    spans = (
        np.linspace(0, size // period - 1, _MAP_POINTS).astype(int) * period
        for size, period in zip(shape, cfa.shape, strict=True)
    )
    for top, left in product(*spans):
        tile = responses.copy()
        for opcode in opcodes:
            if isinstance(opcode.correction, Shading):
                opcode.apply(tile, Rect(0, 0, *cfa.shape).moved(top, left), cfa)
        tiles.append(_over_colour_means(tile.clip(1e-3), cfa))
    always = np.maximum(np.min(tiles, axis=0) - 1, 1 - np.max(tiles, axis=0))
    gains = np.asarray(1 / np.median(tiles, axis=0), np.float32)
    return gains if always.max() > _FAINTEST else None


def _patches(mosaic: Samples, cfa: CFA, pitches: Sequence[int]) -> Samples:
    """(3, *tile, rows, columns): each site's mean, and its roughness down and across."""
    down, across = map(triangular_windows, mosaic.shape, pitches, cfa.shape)
    height, width = cfa.shape
    means = np.empty((3, height, width, down.shape[1], across.shape[1]), np.float32)
    for y, x in np.ndindex(cfa.shape):
        plane = np.ascontiguousarray(mosaic[y::height, x::width])
        bends = (np.abs(cv2.Sobel(plane, -1, *order, ksize=1)) for order in ((0, 2), (2, 0)))
        means[:, y, x] = down[y::height].T @ np.stack([plane, *bends]) @ across[x::width]
    return means


def _colour_means(values: Samples, cfa: CFA) -> Samples:
    """For each site of (*tile, ...), the mean over the measured sites of its colour."""
    colours, measured = cfa.colours(*cfa.shape), ~cfa.holes(*cfa.shape)
    means = [values[measured & (colours == colour)].mean(axis=0) for colour in range(3)]
    return np.asarray(np.stack(means)[colours])


def _over_colour_means(tile: Samples, cfa: CFA) -> Samples:
    return np.where(cfa.holes(*cfa.shape), np.float32(1), tile / _colour_means(tile, cfa))


def _alike_along(axis: int, tile: Samples, cfa: CFA) -> bool:
    """Whether a colour's sites differ far less along this axis than they do across it."""
    groups = 3 * np.indices(cfa.shape)[1 - axis] + cfa.colours(*cfa.shape)
    measured = ~cfa.holes(*cfa.shape)
    spread = max(np.ptp(tile[measured & (groups == group)]) for group in set(groups[measured]))
    return bool(spread < np.ptp(tile) / 3)


def _lean_one_way(signs: Samples, weights: Samples) -> bool:
    """A sign test. Row noise or an edge sways a whole line of patches, so lines are tested too."""
    votes = signs * weights
    surplus = votes - weights * votes.sum() / weights.sum()
    error = max(np.linalg.norm(each) for each in (votes, surplus.sum(axis=0), surplus.sum(axis=1)))
    return bool(abs(votes.sum()) > _CERTAIN * float(error))
