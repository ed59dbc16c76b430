"""Rebuilds the colours that clipped, from those that did not."""

import numpy as np

from isp_sdk.core.cfa import CFA
from isp_sdk.core.frame import Samples
from isp_sdk.filters.linear import linear_estimate
from isp_sdk.kernels.simd import helper, kernel

# Sensors flatten out before their white level, so trust fades between these shares of it.
_TRUSTED, _CLIPPED = 0.92, 0.98
ROUNDS = 2  # the second sees the other colours better, once the clipped ones have detail again


def rebuild_mosaic(mosaic: Samples, cfa: CFA, limits: Samples) -> None:
    """Before demosaicing, which would spread the wrong colour along every twig in a white sky."""
    colours = cfa.colours(*mosaic.shape)
    suspects = (mosaic > _TRUSTED * limits[colours]) & ~cfa.holes(*mosaic.shape)
    sites = np.flatnonzero(suspects)
    own, stored = colours.ravel()[sites], mosaic.ravel()[sites]
    for _ in range(ROUNDS if sites.size else 0):
        pixels = linear_estimate(mosaic, cfa, camera=True)[suspects]
        pixels[np.arange(len(sites)), own] = stored
        rebuild_pixels(pixels, limits)
        mosaic[suspects] = pixels[np.arange(len(sites)), own]


@helper
def _doubt(value: float, limit: float) -> float:
    return min(max((value / limit - _TRUSTED) / (_CLIPPED - _TRUSTED), 0.0), 1.0)


@kernel
def rebuild_pixels(pixels: Samples, limits: Samples) -> None:
    """A colour only ever rises, and only past its limit, so a pixel within range is unchanged."""
    for index in range(len(pixels)):
        values = pixels[index, 0], pixels[index, 1], pixels[index, 2]
        for own in range(3):
            doubt = _doubt(values[own], limits[own])
            if doubt > 0:
                first, second = (own + 1) % 3, (own + 2) % 3
                high, low = (first, second) if values[first] > values[second] else (second, first)
                # The mean of the other two, or the brighter alone where the dimmer is clipped too.
                gap = (values[high] - values[low]) * (1 - _doubt(values[low], limits[low]))
                excess = values[high] - gap / 2 - max(values[own], limits[own])
                pixels[index, own] += doubt * max(excess, 0.0)
