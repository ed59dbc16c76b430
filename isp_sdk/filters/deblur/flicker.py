"""The changes of light that a lamp makes, which neighbouring sites all see at once."""

import cv2
import numpy as np
from numpy.typing import NDArray

from isp_sdk.filters.deblur.maps import Floats, Lines

_BLOCK = 32  # pixels a side. A lamp may light a part of the scene, and a shutter may roll
_SITES_A_BLOCK = 47
_FEWEST_BLOCKS = 9  # in fewer, one moving thing can fill them all
_FAINTEST = 0.5  # steps of the threshold, from trough to crest
_IN_STEP = 0.8  # a correlation
_SWINGS = 2.5  # times that range. A passing object darkens a block and leaves it: two


def flicker_in(levels: Floats, y: Lines, x: Lines, shape: tuple[int, int]) -> Floats | None:
    """The lamp's part of a video's levels: each block's median, or else that of all blocks."""
    rows, columns = (max(side // _BLOCK, 1) for side in shape)
    down, across = (
        np.arange(side) * n // side for side, n in zip(shape, (rows, columns), strict=True)
    )
    blocks = (down * columns).astype(np.uint16)[y] + across.astype(np.uint16)[x]
    counts = np.bincount(blocks, minlength=rows * columns)
    if len(counts) < _FEWEST_BLOCKS or not counts.all():
        return None
    ranks = np.linspace(0, counts - 1, _SITES_A_BLOCK, dtype=np.intp).T
    ranks += (np.cumsum(counts) - counts)[:, None]
    some = np.ascontiguousarray(levels[np.argsort(blocks, kind="stable")[ranks.ravel()]].T)
    some -= some.mean(axis=0)
    own = np.sort(some.reshape(len(some), rows * columns, -1))[..., _SITES_A_BLOCK // 2]
    span, travel = np.ptp(own, axis=0), np.abs(np.diff(own[:-1], axis=0)).sum(axis=0)
    swings = (span > 2 * _FAINTEST) & (travel > _SWINGS * span)
    swings &= _in_step(own.reshape(-1, rows, columns)).ravel()
    shared = np.median(own, axis=1, keepdims=True)
    # Motion brightens some blocks and darkens others. A lamp moves most of them together.
    follow = (shared * own).sum(axis=0) > 0.5 * np.square(shared).sum()
    everywhere = np.ptp(shared) > _FAINTEST and follow.mean() > 0.7
    if not (everywhere or swings.mean() > 0.15):
        return None
    lamp = np.where(swings, own, shared * everywhere).reshape(-1, rows, columns)
    return np.array([cv2.resize(instant, shape[::-1])[y, x] for instant in lamp]).T


def _in_step(levels: Floats) -> NDArray[np.bool_]:
    """The blocks that swing with one beside them. Under moving stripes, each has its own phase."""
    units = levels / (np.linalg.norm(levels, axis=0) + 1e-6)
    pairs = np.pad((units[..., 1:] * units[..., :-1]).sum(axis=0) > _IN_STEP, ((0, 0), (1, 1)))
    return np.asarray(pairs[:, 1:] | pairs[:, :-1])
