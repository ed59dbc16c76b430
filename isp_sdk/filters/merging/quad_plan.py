"""How a quad's exposures become one mosaic: the filters, and the rules that kernel and graph share.

The mosaic is held as 16 planes, one for each site of a 4×4 block. They hold square roots of the
light, in which neither the filters nor their errors depend on how bright a region is.

1. From the shortest exposure on, each level is predicted from the shorter ones. An unclipped sample
   replaces its prediction, a clipped one only bounds it from below, and where something moved the
   prediction stays.
2. The shortest levels are then predicted from the longer ones, and keep their own value as far as
   it differs by more than its noise. So the result has about one noise at every site.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.cfa import CFA
from isp_sdk.core.quad_exposures import event_sites_in_tile, places_in_quads, quad_numbers
from isp_sdk.filters.borders import Floats
from isp_sdk.filters.demosaicing.linear import covariance_of

BLOCK = 4
TRUSTED, CLIPPED = 0.95, 0.99
"""Of a pixel's own white. A sample's weight fades between them, so no seam shows."""
BLOWN_SLOPE = 15.0
"""Blown samples are raised, so that what is predicted among them is blown too."""
NOISE_UNIT = 2.0**-6
"""Deviations are squared in this unit, which keeps them within half precision."""

_FEET = 6.0  # times the read noise, added so that noise around black has a root
_FILLING_NOISE, _CLEANING_NOISE = 1e-4, 1e-3  # the variances that the filters allow for
_GHOST_DEVIATIONS = 1.8  # of the noise that the prediction came with
_FAINTEST_GHOST = 0.02  # of a root; ratios may be off by as much
_CHANCE, _CHANCE_BY_QUAD = 0.9, 2.0  # how well a texture's residuals can agree
_SPREAD = 6.0  # so that a block beside a ghost gives way too
_NOISE_MARGIN = 1.3
_MOST_REPLACED = 0.85  # detail that is fainter than the noise keeps a trace

Blur = Callable[[Any], Any]
"""Filters each plane with `BLUR` on both axes. Zeros lie outside."""
BLUR = np.array([0.25, 0.5, 0.25], np.float32)


class Prediction(NamedTuple):
    """Of one level's sites, in groups that each have one site of every quad."""

    targets: NDArray[np.intp]
    """(groups, 4) planes."""
    inputs: NDArray[np.intp]
    weights: Floats
    """(groups, inputs, 3, 3, 4), over the blocks around."""
    checked: Floats
    """(groups, 4): 0 at event sites, and where no input has the site's colour; otherwise 1."""


class Plan(NamedTuple):
    filling: tuple[Prediction, ...]
    """For each level but the shortest."""
    cleaning: tuple[Prediction, ...]
    """For each level that is noisier than the usual one, from the longest of them down."""
    shortest: NDArray[np.intp]
    """The planes of the first level."""

    @property
    def halo(self) -> int:
        return BLOCK * (4 * len(self.filling) + 3 * len(self.cleaning))


class Scales(NamedTuple):
    """One frame's values, as numbers or as tensors. 1 is where the longest exposure clips."""

    gains: Any
    """For each plane, from a sample on its own scale to balanced light."""
    whites: Any
    """For each plane, where the shortest exposure clips."""
    foot: Any
    noise: tuple[Any, Any]
    """A pixel's own shot and read noise."""
    filling_gains: tuple[Any, ...]
    """The largest gain in the level that each filling predicts from."""

    @staticmethod
    def of(
        plan: Plan, exposures: Any, usual: int, balance: Floats, noise: tuple[Any, Any]
    ) -> "Scales":
        """`exposures` and `balance`, whose largest is 1, have one for each plane.

        `usual` is a plane whose noise the result is to have.
        """
        *shorter, longest = (
            np.s_[plane : plane + 1]
            for plane in (plan.shortest[0], *(each.targets[0, 0] for each in plan.filling))
        )
        shortfalls = exposures[longest] / exposures
        return Scales(
            shortfalls * balance,
            exposures[longest] * balance,
            noise[1] * shortfalls[usual : usual + 1] * _FEET,
            noise,
            tuple(shortfalls[plane] for plane in shorter),
        )

    def ghost_unit(self, root: Any, filling: int) -> Any:
        """The least residual that counts as motion, where a filling's prediction has this root."""
        gain = self.filling_gains[filling] / NOISE_UNIT
        shot, read = self.noise[0] * gain / NOISE_UNIT, self.noise[1] * gain
        light = (root.clip(0) ** 2 - self.foot).clip(0) + self.foot
        noise = (shot + read**2 / light) * (_GHOST_DEVIATIONS**2 / 4)
        return (noise + light * (_FAINTEST_GHOST / NOISE_UNIT) ** 2) ** 0.5 * NOISE_UNIT


@lru_cache(maxsize=16)
def plan_for(cfa: CFA, levels: tuple[tuple[int, ...], ...], noisy: int) -> Plan:
    """`levels` are places in a quad, from the shortest exposure on. `noisy` ones are cleaned."""
    places, quads = places_in_quads(cfa).ravel(), quad_numbers(cfa).ravel()
    planes = [np.lexsort((quads, places)).reshape(4, 4)[list(level)] for level in levels]

    def prediction(index: int, known: list[NDArray[np.intp]], variance: float) -> Prediction:
        return _prediction(cfa, planes[index], np.concatenate(known).ravel(), variance)

    return Plan(
        tuple(prediction(n, planes[:n], _FILLING_NOISE) for n in range(1, len(levels))),
        tuple(prediction(n, planes[n + 1 :], _CLEANING_NOISE) for n in reversed(range(noisy))),
        planes[0].ravel(),
    )


def _prediction(
    cfa: CFA, targets: NDArray[np.intp], known: NDArray[np.intp], variance: float
) -> Prediction:
    """By universal kriging, as in `wiener.py`. A colour that no input has is taken as neutral."""
    colors, holes = cfa.colours(BLOCK, BLOCK).ravel(), event_sites_in_tile(cfa).ravel()
    inputs = known[~holes[known]]
    present = np.unique(colors[inputs])
    is_present = np.isin(colors, present)
    colors = np.where(is_present, colors, 1 if 1 in present else present[0])

    planes, down, across = (
        a.ravel() for a in np.meshgrid(inputs, *[range(-1, 2)] * 2, indexing="ij")
    )
    given = np.array(
        [planes // BLOCK + BLOCK * down, planes % BLOCK + BLOCK * across, colors[planes]]
    )
    wanted = np.array([*np.divmod(targets.ravel(), BLOCK), colors[targets.ravel()]])
    both = np.hstack([given, wanted])
    rows, columns = np.abs(given[:2, :, None] - both[:2, None])
    covariance = covariance_of(False)[given[2, :, None], both[2], rows, columns]
    covariance += variance * np.eye(*covariance.shape)
    flats = both[2] == present[:, None]
    count = len(planes)
    system = np.block(
        [
            [covariance[:, :count], flats[:, :count].T],
            [flats[:, :count], np.zeros([len(present)] * 2)],
        ]
    )
    weights = np.linalg.solve(system, np.vstack([covariance[:, count:], flats[:, count:]]))[:count]
    weights = np.moveaxis(weights.reshape(len(inputs), 3, 3, *targets.shape), 3, 0)
    checked = (is_present & ~holes)[targets].astype(np.float32)
    return Prediction(targets, inputs, np.ascontiguousarray(weights, np.float32), checked)


def moved(by_quad: Any, energy: Any, groups: int, blur: Blur) -> Any:
    """From 0 to 1: how far a block's samples give way to their predictions.

    The arguments are the mean residual in each quad, on axis 1, and the mean of all their squares,
    in `ghost_unit`s. Detail that the prediction missed has residuals of either sign. Motion shifts
    all of a block's the same way, or those of one colour over several blocks.
    """
    total = blur(energy)

    def excess(shared: Any, chance: float) -> Any:
        return (shared / ((total - shared).clip(0) * chance + 1) - 1).clip(0, 1)

    together = excess(blur(by_quad.mean(1) ** 2), _CHANCE / groups**0.5)
    by_color = excess((blur(by_quad) ** 2).mean(1), _CHANCE_BY_QUAD)
    return (blur(together + blur(by_color) * _SPREAD) * _SPREAD).clip(0, 1)


def mere_noise(energy: Any, blur: Blur) -> Any:
    """The same share, by Wiener's rule, from the mean square of the residuals over their noise."""
    return _MOST_REPLACED / ((blur(blur(energy)) - _NOISE_MARGIN).clip(0) + 1)
