"""The filter that averages a mosaic into half-size RGB."""

from functools import lru_cache

import numpy as np

from isp_sdk.core.cfa import CFA
from isp_sdk.filters.block_filter import BlockFilter


@lru_cache(maxsize=16)
def binning_filter(cfa: CFA, block: int) -> BlockFilter:
    """Each colour is the mean of its samples in the nearest 2×2 blocks that have any."""
    reach = block  # every colour lies within a period
    side, shifted = block + 2 * reach, cfa.shifted(-reach, -reach)
    colours = np.where(shifted.holes(side, side), -1, shifted.colours(side, side).astype(int))
    rows, columns = (np.indices((side, side)) - reach) // 2
    weights = np.zeros((block // 2, block // 2, 3, side, side))
    for y, x, colour in np.ndindex(weights.shape[:3]):
        distances = np.where(colours == colour, (rows - y) ** 2 + (columns - x) ** 2, np.inf)
        nearest = distances == distances.min()
        weights[y, x, colour] = nearest / nearest.sum()
    used = np.argwhere(weights.any(axis=(0, 1, 2)))
    unused = int(min(used.min(), side - 1 - used.max()))
    weights = weights[..., unused : side - unused, unused : side - unused]
    return BlockFilter.of(weights.reshape(block // 2, -1, *weights.shape[3:]), (block, block))
