"""Measures the ratios between the exposures of a quad's four pixels."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.cfa import CFA
from isp_sdk.core.quad_exposures import (
    WIDEST_RATIO,
    QuadExposures,
    event_sites_in_tile,
    places_in_quads,
    quad_numbers,
)
from isp_sdk.sensor.recognise.patches import Patches

Values = NDArray[np.float64]

PATCH = 32
CONTRADICTED = 1.8
"""How many times off a stated ratio may be. A screen that fills the frame fakes nearly as much."""
# Levels are shares of a pixel's own white.
LINEAR = 0.9
LIT = 0.04
_DIMMEST, _RESOLVED = 0.004, 0.0004  # for the brighter and the darker pixel
_BLACK_ERROR = 0.0005
_DIM = 0.02  # under it, a wrong black starts to tell
_GRAIN = 0.003  # a range that is noise, however dark the spot
_FEWEST_UNCLIPPED = 0.25  # of a patch
_FEWEST_CELLS = 4
_SMOOTH = 0.1  # of the level, from one block to the next
_EDGE = 0.7  # the same, where a cell's light is only the fringe of something bright
_WITNESSING = 0.7  # of the cells
_AGREEING = 0.25  # in the logarithm
_LEAST_SPREAD = 0.01
_STATED_ERROR = 0.04


class Ratio(NamedTuple):
    """Of two places in a quad. A cell is one colour's quads in one patch."""

    places: tuple[int, int]
    logarithm: float
    """Of the first's exposure over the second's."""
    error: float
    """Its standard error."""
    agreement: float
    """The share of the cells that show it."""
    by_black: float
    """How fast the logarithm changes with an error in black."""


class Ratios(NamedTuple):
    pairs: list[Ratio]
    """Those that enough cells show, lit and unclipped."""
    means: Values
    """(patches, quads, places). NaN at event sites."""

    @staticmethod
    def of(patches: Patches, cfa: CFA) -> "Ratios":
        """From light on each pixel's own scale, in patches that start where the pattern does."""
        order = np.lexsort((places_in_quads(cfa).ravel(), quad_numbers(cfa).ravel()))
        level, peak, spread = (values[:, order] for values in _at_one_spot(patches))
        level[:, event_sites_in_tile(cfa).ravel()[order]] = np.nan
        level, peak, spread = (v.reshape(len(v), 4, 4, -1) for v in (level, peak, spread))
        pairs = (_ratio(pair, level, peak, spread) for pair in combinations(range(4), 2))
        return Ratios([pair for pair in pairs if pair], level.mean(axis=-1, dtype=np.float64))

    def credible(self) -> "Ratios":
        """Without the pairs if any differs from cell to cell, as on a screen or in fine print."""
        agree = all(pair.agreement >= _WITNESSING for pair in self.pairs)
        return self if agree else self._replace(pairs=[])

    def exposures(self, expected: Values, error: float = _STATED_ERROR) -> Values:
        """On the scale of the `expected` ones, which may be off by about that `error`."""
        system, wanted = np.eye(4) / error**2, np.log(expected) / error**2
        for (first, second), logarithm, own_error, _, by_black in self.pairs:
            own_error += _BLACK_ERROR * by_black
            step, weight = np.eye(4)[first] - np.eye(4)[second], own_error**-2
            system, wanted = (
                system + weight * np.outer(step, step),
                wanted + weight * logarithm * step,
            )
        return np.asarray(np.exp(np.linalg.solve(system, wanted)))

    def overall(self) -> Values:
        """Each place's mean. It is NaN where no quad measures the place."""
        known = np.asarray(np.isfinite(self.means).all(axis=0))
        whole = known.all(axis=1) if known.all(axis=1).any() else np.ones(4, np.bool_)
        return np.asarray(self.means[:, whole].mean(axis=(0, 1)))

    def contradict(self, stated: QuadExposures) -> bool:
        logarithms, means = np.log(stated), self.overall()
        errors = [
            abs(logarithm - logarithms[first] + logarithms[second]) - 2 * error
            for (first, second), logarithm, error, _, by_black in self.credible().pairs
            if by_black < 2 / _DIM
        ]
        # Clipping hides a ratio, but not which pixel is the brighter.
        reversed_ = any(
            stated[longer] > stated[other] and means[other] > CONTRADICTED * means.clip(LIT)[longer]
            for longer, other in np.ndindex(4, 4)
        )
        return reversed_ or bool(max(errors, default=0) > np.log(CONTRADICTED))

    def shown(self) -> QuadExposures:
        """Without anything stated. A place that is clipped all over gets the least that does so."""
        means = np.nan_to_num(self.overall(), nan=np.nanmax(self.overall())).clip(1e-4)
        darkest = max(np.nanquantile(self.means[..., means.argmin()], 0.02), 1 / 16)
        expected = np.where(means > LINEAR, means.min() / min(darkest, 0.5), means).clip(
            means.min()
        )
        exposures = QuadExposures.of(self.exposures(expected, error=3))
        even = np.array(exposures).clip(max=WIDEST_RATIO)
        for level in map(list, exposures.levels):
            even[level] = even[level].mean()
        return QuadExposures.of([float(f"{value:.3g}") for value in even / even.min()])


def _at_one_spot(patches: Patches) -> tuple[Patches, Patches, Patches]:
    """(patches, 16 sites, spots): each site's value at its block's corner, its peak and its range.

    Interpolating to one spot keeps a gradient of the light out of the ratios.
    """
    blocks = patches.shape[1] // 4
    planes = patches.reshape(-1, blocks, 4, blocks, 4).transpose(0, 2, 4, 1, 3).copy()
    around = [planes[..., y : blocks - 1 + y, x : blocks - 1 + x] for y, x in np.ndindex(2, 2)]
    onward = (3.5 - np.arange(4, dtype=np.float32)) / 4
    down, across = onward[:, None, None, None], onward[:, None, None]
    upper, lower = (left + (right - left) * across for left, right in (around[:2], around[2:]))
    peak = np.maximum.reduce(around)
    results = upper + (lower - upper) * down, peak, peak - np.minimum.reduce(around)
    level, peak, spread = (values.reshape(len(patches), 16, -1) for values in results)
    return level, peak, spread


def _ratio(places: tuple[int, int], level: Patches, peak: Patches, spread: Patches) -> Ratio | None:
    """Smooth spots count for most, since detail differs from one pixel to the next."""
    levels, peaks, spreads = (values[:, :, list(places)] for values in (level, peak, spread))
    unclipped = (peaks[:, :, 0] < LINEAR) & (peaks[:, :, 1] < LINEAR)
    roughness = spreads.sum(axis=2) / (np.abs(peaks.sum(axis=2)) + _GRAIN)
    weights = unclipped / (1 + (roughness / _SMOOTH) ** 2)
    sums = weights.sum(axis=-1)
    means = (levels * weights[:, :, None]).sum(axis=-1) / (sums[..., None] + 1e-9)
    darker, brighter = means.min(axis=-1), means.max(axis=-1)
    light = weights * np.abs(levels).sum(axis=2)
    cells = (light * roughness).sum(axis=-1) < _EDGE * light.sum(axis=-1)
    cells &= unclipped.mean(axis=-1) >= _FEWEST_UNCLIPPED
    cells &= (brighter > _DIMMEST) & (darker > _RESOLVED)
    if cells.sum() < _FEWEST_CELLS:
        return None
    logarithms = np.log(means[cells, 0] / means[cells, 1])
    clear = 1 / (1 + (_DIM / darker[cells]) ** 2)
    trust = sums[cells] * clear
    order = logarithms.argsort()
    median = logarithms[order[np.searchsorted(trust[order].cumsum(), trust.sum() / 2)]]
    apart, trust = np.abs(logarithms - median), trust / trust.sum()
    # A cell's neighbours and the other pairs show the same scene, so the spread counts twice.
    error = 2 * (trust @ apart.clip(max=_AGREEING) + _LEAST_SPREAD) * np.linalg.norm(trust)
    by_black = trust @ (1 / darker[cells] - 1 / brighter[cells])
    agreement = np.average(apart < _AGREEING, weights=clear**0.5)
    return Ratio(places, float(median), float(error), float(agreement), float(by_black))
