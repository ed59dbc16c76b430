"""Finds where each block of the reference lies in another frame, from coarse to fine.

The hand moves the whole picture smoothly, so a polynomial through all tiles is far more exact than
any one of them. A tile departs from it only where it clearly fits better elsewhere, as with
parallax or a moving subject.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.cfa import CFA
from isp_sdk.filters.borders import Floats, extend
from isp_sdk.filters.merging.tiles import SIDE, STRIDE, Tiles, follow

Matrix = NDArray[np.float64]

BLOCK = 2 * STRIDE
"""The side, in the frame's pixels, of the squares that have one shift each."""

_SMALLEST_LEVEL = 3 * SIDE
_DOUBLE: Any = np.float64  # the fit's sums would overflow in a dark frame's float32
_STEPS = 3
_FITTED_TILES = 600
_UNIT = 1000  # pixels, in which the polynomial's terms are measured
_USUAL_TERMS = np.array([1000, 20, 20, 2, 2, 2.0])  # how many pixels each term usually moves
_TOLERANCES = (2, 0.5, 0.15)  # in a level's pixels, beyond which a tile hardly counts in each round
_INDEPENDENT_SAMPLES = 16  # in a tile, given the grey's smoothness and the tiles' overlap
_ALIASING = 0.003  # of the gradients' energy: what a perfect match still costs
_FREE = 0.3  # of the gradients' energy: what aliasing may cost where the whole picture moves
_NOISE_IN_COST = 2.5  # of one grey's variance: from two, and a margin for chance
_CLEARLY_BETTER = 1.3, 1.7  # the polynomial's cost over a tile's own, as the tile takes over
_WORTH_A_STEP = 0.12  # of its cost: what a step must promise a tile, or it is not tried


class Motion(NamedTuple):
    shifts: Floats
    """(rows of blocks, columns, 2): how far down and across each lies in the other frame."""
    misfit: Floats
    """By block, what the greys still differ by beyond noise, over their gradients' energy."""
    departs: Floats
    """As in `Alignment`, and 1 around a misfit."""


class Alignment(NamedTuple):
    shifts: Floats
    tiles: Tiles
    """How well the greys match there."""
    departs: Floats
    """From 0 to 1: whether a block, or one near it, moves otherwise than the whole picture."""

    def motion(self, cfa: CFA, shot: float, read: float) -> Motion:
        """Given the noise of the samples that went into either grey."""
        tiles = self.tiles
        noise = grey_noise_shares(cfa)[0] * (shot * tiles.level.clip(0) + read**2)
        excess = tiles.cost - _NOISE_IN_COST * noise - _FREE * (1 - self.departs) * tiles.energy
        misfit = (excess / (tiles.energy + 1e-30)).clip(0, 1)
        clashes = np.array((misfit > 0) & np.isfinite(tiles.cost), np.float32)
        return Motion(self.shifts, misfit, np.maximum(self.departs, _widened(clashes)))


def grey_of(mosaic: Floats, cfa: CFA) -> Floats:
    """Half the size, and blind to the pattern, which would hold the frames to its own grid."""
    down, across = (_whole_period(size) for size in cfa.without_events().shape)
    (height, width), top, left = mosaic.shape, len(down) // 2, len(across) // 2
    margins = (top, top + height % 2), (left, left + width % 2)
    smooth = cv2.sepFilter2D(extend(mosaic, cfa, cfa.shape, margins), -1, across, down)
    inner = smooth[top:-top, left:-left]
    return np.asarray(cv2.resize(inner, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))


def binned(grey: Floats, shape: tuple[int, int]) -> Floats:
    """As `grey_of` would give it after the mosaic's quads were binned to this shape."""
    taps, (height, width) = np.array([0.5, 0, 0.5]), shape
    smooth = cv2.sepFilter2D(grey, -1, taps, taps)[:height, :width]
    even = np.pad(smooth, ((0, height % 2), (0, width % 2)), "edge")
    return np.asarray(cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))


@lru_cache(maxsize=64)
def grey_noise_shares(cfa: CFA) -> tuple[float, float]:
    """The shares of the samples' variance in the grey, and in the energy of its gradients."""
    taps = [np.convolve(_whole_period(size), [0.5, 0.5]) for size in cfa.without_events().shape]
    down, across = (each @ each for each in taps)
    rise, run = (np.square(np.convolve(each, [0.5, 0, 0, 0, -0.5])).sum() for each in taps)
    # A colour whose event sites are estimated rests on fewer samples.
    colors = cfa.colours(*cfa.shape)
    sites, measured = np.bincount(colors.ravel()), np.bincount(colors[~cfa.holes(*cfa.shape)])
    scarcity = np.average(sites / measured, weights=sites)
    return float(scarcity * down * across), float(scarcity * (rise * across + down * run))


def _whole_period(size: int) -> Matrix:
    size *= -(-4 // size)
    return np.convolve(np.full(size, 1 / size), [0.25, 0.5, 0.25] if size % 2 else [0.5, 0.5])


def pyramid_of(grey: Floats) -> list[Floats]:
    levels = [grey]
    while min(levels[-1].shape) >= 2 * _SMALLEST_LEVEL:
        levels.append(np.asarray(cv2.pyrDown(levels[-1])))
    return levels


def align(reference: list[Floats], other: list[Floats]) -> Alignment:
    """From the pyramids of two greys that are about as bright."""
    coarsest, size = len(reference) - 1, reference[0].shape
    terms, departures = np.zeros((len(_USUAL_TERMS), 2)), np.empty(0, np.float32)
    for level in range(coarsest, -1, -1):
        pair, scale = (reference[level], other[level]), 2 << level
        basis = _basis(size, pair[0].shape, scale)
        smooth = _at(basis, terms / scale)
        if level == coarsest:
            apart = [np.broadcast_to(_shift(*pair).astype(np.float32), smooth.shape)]
        else:
            apart = _inherited(departures[..., :2], basis.shape[:2], wide=level > 0)
        guesses = np.array([smooth, *(smooth + each for each in apart)], np.float32)

        step = max(round((smooth[..., 0].size / _FITTED_TILES) ** 0.5), 1)
        (some := np.zeros(basis.shape[:2], np.bool_))[::step, ::step] = True
        fitted = Tiles(*(field[some] for field in follow(*pair, guesses, _STEPS, some)))
        terms = _fitted(fitted, basis[some], scale, None if level == coarsest else terms)
        guesses[0] = smooth = _at(basis, terms / scale)
        tiles = follow(*pair, smooth[None])
        departures = _departures(pair, tiles, guesses, np.any(apart, axis=(0, 3)))

    departures = np.asarray(cv2.medianBlur(departures, 3), np.float32)
    shifts, departs = smooth + departures[..., :2], departures[..., 2]
    tiles = follow(*pair, shifts[None], 0, departs > 0, tiles)
    return Alignment(2 * shifts, tiles, _widened(departs))


def _departures(
    pair: tuple[Floats, Floats], smooth: Tiles, guesses: Floats, suspect: NDArray[np.bool_]
) -> Floats:
    """(rows, columns, 3): how far down and across from the polynomial, and how surely."""
    floor = _ALIASING * smooth.energy + 1e-30
    suspect = suspect | (smooth.reducible > _WORTH_A_STEP * (smooth.cost + floor))
    own = follow(*pair, guesses, _STEPS, suspect, smooth)
    with np.errstate(invalid="ignore"):
        better = np.nan_to_num((smooth.cost + floor) / (own.cost + floor), posinf=0)
    share = np.asarray(np.interp(better, _CLEARLY_BETTER, (0, 1)), np.float32)
    return np.dstack([(own.shifts - smooth.shifts) * share[..., None], share])


def _at(basis: Floats, terms: Matrix) -> Floats:
    shifts = basis.reshape(-1, len(terms)) @ terms.astype(np.float32)
    return shifts.reshape(*basis.shape[:2], 2)


def _widened(blocks: Floats) -> Floats:
    return np.asarray(cv2.dilate(blocks, np.ones((3, 3), np.uint8)))


def _shift(reference: Floats, other: Floats) -> Matrix:
    """Of the whole picture, however far."""
    if min(reference.shape) < SIDE:
        return np.zeros(2)
    window = cv2.createHanningWindow(reference.shape[::-1], cv2.CV_32F)
    centred = ((each - each.mean()) * window for each in (reference, other))
    return np.nan_to_num(cv2.phaseCorrelate(*centred)[0][::-1], posinf=0, neginf=0)


@lru_cache(maxsize=16)
def _basis(size: tuple[int, int], shape: tuple[int, int], scale: int) -> Floats:
    """(rows of tiles, columns, terms) for one level, about the middle of the frame."""
    y, x = np.meshgrid(
        *(
            ((np.arange(-(-length // STRIDE)) + 0.5) * STRIDE * scale - whole) / _UNIT
            for length, whole in zip(shape, size, strict=True)
        ),
        indexing="ij",
    )
    return np.dstack([np.ones_like(y), y, x, y * y, y * x, x * x]).astype(np.float32)


def _inherited(coarser: Floats, shape: tuple[int, ...], wide: bool) -> list[Floats]:
    """The departure of each tile's parent and, as that may straddle an edge, of those beside it."""
    rows, columns = (np.arange(count) for count in shape)
    return [
        2 * coarser.take((rows + dy) // 2, 0, mode="clip").take((columns + dx) // 2, 1, mode="clip")
        for dy, dx in [(0, 0), (-2, 0), (2, 0), (0, -2), (0, 2)][: 5 if wide else 1]
    ]


def _fitted(tiles: Tiles, basis: Floats, scale: int, last: Matrix | None) -> Matrix:
    """(terms, 2), in the frame's pixels. A tile counts only across its own edges."""
    some, terms = Tiles(*(field.astype(_DOUBLE) for field in tiles)), basis.astype(np.float64)
    shifts, energy = some.shifts[0], some.energy + 1e-30
    structure = np.array(
        [[some.energy_down, some.energy_mixed], [some.energy_mixed, some.energy_across]]
    )
    certainty = _INDEPENDENT_SAMPLES / (some.cost + 10 * _ALIASING * energy)
    prior = np.diag(np.tile((scale / _USUAL_TERMS) ** 2, 2))
    pulls = np.einsum("abn,nb->an", structure, shifts)
    fit = np.zeros((len(_USUAL_TERMS), 2)) if last is None else last / scale
    # What most tiles agree on, however striking the rest are.
    votes = certainty * energy + 1e-9
    votes = np.minimum(votes, np.quantile(votes, 0.5))
    fit[0] += np.quantile(shifts - terms @ fit, 0.5, 0, weights=votes, method="inverted_cdf")
    for tolerance in _TOLERANCES:
        misses = shifts - terms @ fit
        squares = np.einsum("na,abn,nb->n", misses, structure, misses) / energy
        weights = certainty / (1 + squares / tolerance**2) ** 2
        blocks = (terms.T * (structure * weights)[:, :, None]) @ terms
        system = blocks.swapaxes(1, 2).reshape(prior.shape) + prior
        fit = np.linalg.solve(system, ((pulls * weights) @ terms).ravel()).reshape(2, -1).T
    return fit * scale
