"""The `linear` method: least-squares filters for any pattern, with no network."""

import json
from functools import cache, lru_cache
from importlib.resources import files

import numpy as np

from isp_sdk.cfa import CFA
from isp_sdk.runtime.borders import Floats, extend
from isp_sdk.runtime.packed.dense import exact_layer
from isp_sdk.runtime.packed.patches import filter_blocks
from isp_sdk.runtime.wiener import FILTER_OVERLAP, MAX_REACH, Matrix, Patch, camera_mixing

STATISTICS_VERSION = 1
_SMALLEST_BLOCK = 4


@cache
def covariance_of(camera: bool) -> Matrix:
    """Of sRGB photos, or of a typical sensor's colours, which follow each other more closely."""
    stored = json.loads((files("isp_sdk.models") / "linear.json").read_bytes())["covariance"]
    mixing = camera_mixing(FILTER_OVERLAP * camera)
    return np.asarray(np.einsum("ia,jb,abyx->ijyx", mixing, mixing, stored))


def block_shape(cfa: CFA) -> tuple[int, int]:
    """The whole number of the pattern's tiles that one set of filters covers."""
    height, width = (size * -(-_SMALLEST_BLOCK // size) for size in cfa.shape)
    return height, width


def linear_estimate(mosaic: Floats, cfa: CFA, channels: int, camera: bool = False) -> Floats:
    """H × W × channels: the picture (3), or the mosaic with its holes filled (1)."""
    (height, width), block = mosaic.shape, block_shape(cfa)
    margins = (
        (MAX_REACH, MAX_REACH + -height % block[0]),
        (MAX_REACH, MAX_REACH + -width % block[1]),
    )
    padded = extend(mosaic, cfa, block, margins)
    return filter_blocks(_filters(cfa, channels, camera), padded, block, MAX_REACH, channels)[
        :height, :width
    ]


@lru_cache(maxsize=64)
def _filters(cfa: CFA, channels: int, camera: bool) -> Floats:
    block = block_shape(cfa)
    weights, _ = Patch(covariance_of(camera), cfa, block, MAX_REACH).estimator(channels)
    return exact_layer(weights.T)
