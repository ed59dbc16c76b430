"""The `linear` method: least-squares filters for any pattern, with no network."""

import json
from functools import cache, lru_cache
from importlib.resources import files

import numpy as np

from isp_sdk.cfa import CFA
from isp_sdk.runtime.borders import Floats, extend
from isp_sdk.runtime.packed.dense import BlockFilter
from isp_sdk.runtime.wiener import MAX_REACH, Matrix, Patch

STATISTICS_VERSION = 1
_SMALLEST_BLOCK = 4


@cache
def shipped_covariance() -> Matrix:
    return np.array(
        json.loads((files("isp_sdk.models") / "linear.json").read_bytes())["covariance"]
    )


def block_shape(cfa: CFA) -> tuple[int, int]:
    """The whole number of the pattern's tiles that one set of filters covers."""
    height, width = (size * -(-_SMALLEST_BLOCK // size) for size in cfa.shape)
    return height, width


def linear_estimate(mosaic: Floats, cfa: CFA, channels: int) -> Floats:
    """H × W × channels: the picture (3), or the mosaic with its holes filled (1)."""
    (height, width), block = mosaic.shape, block_shape(cfa)
    rows, columns = -(-height // block[0]), -(-width // block[1])
    below, right = rows * block[0] - height, columns * block[1] - width
    padded = extend(
        mosaic, cfa, block, ((MAX_REACH, MAX_REACH + below), (MAX_REACH, MAX_REACH + right))
    )
    block_filter = _block_filter(cfa, channels)
    line = block[1] * channels
    out = np.empty((rows, block[0], columns, line), np.float32)
    for row in range(rows):
        values = block_filter(padded, row * block[0], 0, columns)[:, : block[0] * line]
        out[row] = values.reshape(columns, block[0], line).swapaxes(0, 1)
    return out.reshape(height + below, width + right, channels)[:height, :width]


@lru_cache(maxsize=64)
def _block_filter(cfa: CFA, channels: int) -> BlockFilter:
    block = block_shape(cfa)
    weights, _ = Patch(shipped_covariance(), cfa, block, MAX_REACH).estimator(channels)
    patch = (block[0] + 2 * MAX_REACH, block[1] + 2 * MAX_REACH)
    return BlockFilter(weights.T.reshape(-1, *patch), block[1])
