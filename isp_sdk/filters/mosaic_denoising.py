"""Denoises a mosaic of any pattern, through its brightness and colour differences."""

from functools import lru_cache

import numpy as np

from isp_sdk.core.cfa import CFA
from isp_sdk.core.corrections import Opcode
from isp_sdk.core.frame import Samples
from isp_sdk.core.geometry import Rect
from isp_sdk.filters import dct_denoising as dct
from isp_sdk.filters.linear import block_shape, linear_estimate

OPPONENTS = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]] / np.sqrt([[3], [2], [6]]), np.float32)
_LARGEST_BALANCE = 2.0


def opponent_planes(mosaic: Samples, cfa: CFA, camera: bool) -> list[Samples]:
    """Brightness and two colour differences. Measured samples can be had back exactly."""
    red, green, blue = np.moveaxis(linear_estimate(mosaic, cfa, camera), 2, 0).copy()
    return [r * red + g * green + b * blue for r, g, b in OPPONENTS]


@lru_cache(maxsize=16)
def noise_spectra(cfa: CFA, camera: bool) -> Samples:
    """(colours, planes, scales, 8, 8): what unit noise in one colour's samples becomes."""
    noise = np.random.default_rng(0).standard_normal((256, 256), np.float32)
    alone = (noise * (cfa.colours(*noise.shape) == colour) for colour in range(3))
    return np.array([list(map(dct.noise_spectrum, opponent_planes(n, cfa, camera))) for n in alone])


def detail_balance(even: Samples, cfa: CFA) -> Samples:
    """A gain for each colour that leaves most of the scene's detail in the brightness plane."""
    colours, measured = cfa.colours(*even.shape), ~cfa.holes(*even.shape)
    sums, counts = (np.bincount(colours[measured], w, 3) for w in (even[measured], None))
    levels = (sums / counts.clip(1)).clip(0) + 1
    return np.asarray((levels.max() / levels).clip(max=_LARGEST_BALANCE), np.float32)


def unevenness(shading: list[Opcode], region: Rect, cfa: CFA) -> Samples:
    """How the gains still to come differ within each tile of the pattern, as a square root.

    Imbalance among a quad's pixels would be smoothed away as noise, and then be put back inverted.
    """
    gains = np.ones(region.shape, np.float32)
    for opcode in shading:
        opcode.apply(gains, region, cfa)
    gains = gains.clip(1e-3)
    (rows, columns), (height, width) = block_shape(cfa), region.shape
    corners = gains[::rows, ::columns].repeat(rows, axis=0).repeat(columns, axis=1)
    return np.asarray(np.sqrt(gains / corners[:height, :width]))
