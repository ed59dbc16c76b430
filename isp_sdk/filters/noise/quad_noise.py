"""Estimates the noise of a sensor whose quads have several exposures."""

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.cfa import CFA
from isp_sdk.core.frame import Samples
from isp_sdk.core.quad_exposures import event_sites_in_tile, places_in_quads
from isp_sdk.filters.noise.noise_model import fit_noise

_UNCLIPPED = 0.95
_FEWEST_QUADS = 16  # unclipped, of one colour in a patch
_CERTAIN = 4.0  # standard errors


def estimate_quad_noise(
    patches: Samples, cfa: CFA, exposures: NDArray[np.float64]
) -> tuple[float, float] | None:
    """A pixel's own (shot, read), from square patches that start where the pattern does.

    On one scale, detail takes each pixel equally far from its quad's mean, and noise takes the
    shortest exposure further than the longest. So texture cancels, and is never taken for noise.
    """
    top, left = divmod(int(places_in_quads(cfa)[0, 0]), 2)
    blocks = patches.shape[1] // 4 - 1
    aligned = patches[:, top : top + 4 * blocks, left : left + 4 * blocks]
    grid = aligned.reshape(-1, blocks, 2, 2, blocks, 2, 2).transpose(0, 2, 5, 3, 6, 1, 4)
    has_hole = event_sites_in_tile(cfa.shifted(top, left)).reshape(2, 2, 2, 2).any(axis=(1, 3))
    cells = grid[:, ~has_hole].reshape(-1, 4, blocks**2)
    counted = cells.max(axis=1, keepdims=True) < _UNCLIPPED
    usable = counted.sum(axis=(1, 2)) >= _FEWEST_QUADS
    if usable.sum() < 2:
        return None
    light, counted = cells[usable] / exposures[:, None], counted[usable]
    apart = (light - light.mean(axis=1, keepdims=True)).var(axis=2, ddof=1, where=counted)
    level = light.mean(axis=(1, 2), where=counted).clip(0)

    # A pixel's distance from the mean holds 9/16 of its own variance, and 1/16 of each other's.
    shortest, longest = exposures.argmin(), exposures.argmax()
    excess = 2 * (apart[:, shortest] - apart[:, longest])
    shortfall = 1 / exposures[shortest] - 1 / exposures[longest]
    read_share = 1 / exposures[shortest] ** 2 - 1 / exposures[longest] ** 2
    terms = np.column_stack([level * shortfall, np.full_like(level, read_share)])
    errors = 4 * apart.mean(axis=1) * np.sqrt(2 / counted.sum(axis=(1, 2))) + 1e-15
    terms, excess = terms / errors[:, None], excess / errors
    if not (terms[:, 0].any() and excess.sum() > _CERTAIN * np.sqrt(len(excess))):
        return None
    shot, variance = fit_noise(terms, excess).clip(0)
    return float(shot), float(np.sqrt(variance))
