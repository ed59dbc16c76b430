"""Shot and read noise: a transform that evens them out, and their estimate from one frame."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.cfa import CFA
from isp_sdk.core.frame import Samples

Values = NDArray[np.float64]

_SMALLEST_PATCH = 8
_FEWEST_PATCHES = 24
_NEARLY_BLOWN = 0.995
_FLATTEST_SHARE = 0.03
_FLAT = 1.4  # times the noise's variance, for a patch's coarse detail
_QUIET = 0.75  # the same, for the flattest twentieth of a frame that has plain areas
_ROUNDS = 8


class Stabiliser(NamedTuple):
    """Anscombe's transform, straight below black: noise has a deviation of 1 at every level."""

    shot: float
    floor: float

    @classmethod
    def of(cls, shot: float, read: float) -> "Stabiliser":
        return cls(shot, math.sqrt(read**2 + 0.375 * shot**2 + 1e-14))

    def forward(self, light: Samples) -> Samples:
        deviation = np.sqrt(np.maximum(light, 0) * self.shot + self.floor**2)
        return np.asarray(2 * light / (deviation + self.floor))

    def inverse(self, even: Samples) -> Samples:
        """The last term is the light that averaging square roots loses."""
        curved = np.square(np.maximum(even, 0)) + (0.5 + even / 3).clip(0, 1)
        return np.asarray(self.floor * even + self.shot / 4 * curved)


def estimate_noise(mosaic: Samples, cfa: CFA) -> tuple[float, float] | None:
    """(shot, read), or None where too few patches are neither blown nor constant.

    Noise is as strong in fine detail as in coarse, and scenes are not. So patches are picked for
    having no more coarse detail than noise explains, and their fine detail is measured, which the
    choice can't have biased (Ponomarenko et al., 2007).
    """
    levels, coarse, fine = np.hstack([_measure(mosaic, cfa, colour) for colour in range(3)])
    if len(levels) < _FEWEST_PATCHES:
        return None
    terms = np.column_stack([levels.clip(0), np.ones_like(levels)])
    profile = np.median(fine) / (np.median(terms[:, 0]) + 0.05) * np.array([1, 0.05])
    flattest = max(_FLATTEST_SHARE, _FEWEST_PATCHES / len(levels))
    for _ in range(_ROUNDS):
        expected = terms @ profile + 1e-14
        texture = coarse / expected
        flat = texture <= max(_FLAT, np.quantile(texture, flattest))
        # The cap keeps a stuck pixel or a fine weave from carrying the fit.
        measured = np.minimum(fine / expected, 4)[flat]
        profile = _fit(terms[flat] / expected[flat, None], measured)
    # Where fur or gravel fills the frame, even the flattest patches' fine detail is partly scene.
    profile /= max(np.quantile(texture, 0.05) / _QUIET, 1) ** 3
    return float(profile[0]), math.sqrt(profile[1])


def _fit(terms: Values, measured: Values) -> Values:
    """Least squares, with neither term under 0."""
    both = np.linalg.lstsq(terms, measured)[0]
    if both.min() >= 0:
        return np.asarray(both, np.float64)
    alone = terms.T @ measured / np.square(terms).sum(axis=0)
    return np.asarray(alone * (both > 0))


def _measure(mosaic: Samples, cfa: CFA, colour: int) -> Values:
    """(3, patches): one colour's level, and the variances of its coarse and its fine detail."""
    height, width = (size * -(-_SMALLEST_PATCH // size) for size in cfa.shape)
    rows, columns = mosaic.shape[0] // height, mosaic.shape[1] // width
    sites = (cfa.colours(height, width) == colour) & ~cfa.holes(height, width)
    grid = mosaic[: rows * height, : columns * width].reshape(rows, height, columns, width)
    patches = grid.swapaxes(1, 2)[:, :, sites].reshape(-1, sites.sum()).astype(np.float64)
    patches = patches[(patches.max(axis=1) < _NEARLY_BLOWN) & (np.ptp(patches, axis=1) > 0)]
    if not len(patches) or sites.sum() < 4:
        return np.empty((3, 0))

    # The eigenvectors of a smooth covariance order the detail that these sites can show.
    points = np.argwhere(sites)
    centring = np.eye(len(points)) - 1 / len(points)
    closeness = np.exp(-np.linalg.norm(points[:, None] - points, axis=2) / 4)
    fine_to_coarse = np.linalg.eigh(centring @ closeness @ centring)[1][:, 1:]
    levels, detail = patches.mean(axis=1), patches @ fine_to_coarse
    if len(patches) >= 4 * _FEWEST_PATCHES:
        # What every patch has in proportion to its level is the imbalance among a quad's pixels.
        lit = levels.clip(1e-3)[:, None]
        detail -= lit * np.median(detail / lit, axis=0)
    fine, coarse = np.split(np.square(detail), [len(points) // 3], axis=1)
    return np.array([levels, coarse.mean(axis=1), fine.mean(axis=1)])
