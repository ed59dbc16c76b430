"""Rebuilds the colours that clipped, from those that did not."""

import math
from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import Field

from isp_sdk.cfa import CFA
from isp_sdk.frame import Domain
from isp_sdk.geometry import Rect
from isp_sdk.metadata import Metadata
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step
from isp_sdk.runtime.linear import block_shape, linear_estimate
from isp_sdk.runtime.wiener import MAX_REACH
from isp_sdk.simd import helper, kernel

# Sensors flatten out before their white level, so trust fades between these shares of it.
_TRUSTED, _CLIPPED = 0.92, 0.98
_ROUNDS = 2  # the second sees the other colours better, once the clipped ones have detail again


class Highlights(Stage):
    """Recovers what clipped in only some colours. It follows `white_balance` with `clip: false`."""

    domains: ClassVar = {Domain.MOSAIC: Domain.MOSAIC, Domain.CAMERA_RGB: Domain.CAMERA_RGB}

    headroom: float = Field(
        1,
        ge=0,
        le=4,
        description="Stops above white that the standard tone curve makes room for, "
        "as far as the white balance left any.",
    )

    def prepare(self, source: Source) -> Step:
        metadata, cfa = source.metadata, source.metadata.cfa
        limits = clipping_limits(metadata)
        # The samples go down by as much as BaselineExposure goes up, and tone's white with it.
        stops = min(self.headroom, math.log2(max(metadata.gains)))

        def apply(samples: Samples, region: Rect) -> Samples:
            out = np.ascontiguousarray(samples)
            if cfa:
                _rebuild_mosaic(out, cfa.shifted(region.top, region.left), limits)
            else:
                rebuild_pixels(out.reshape(-1, 3), limits)
            return np.multiply(out, 2**-stops, out=out)

        return Step(
            replace(
                metadata, baseline_exposure=metadata.baseline_exposure + stops, linear_limit=1.0
            ),
            apply,
            applied={"headroom": stops},
            halo=_ROUNDS * MAX_REACH if cfa else 0,
            alignment=math.lcm(*block_shape(cfa)) if cfa else 1,
        )


def clipping_limits(metadata: Metadata) -> Samples:
    """For red, green and blue, the balanced value above which the sensor can't be trusted."""
    return np.multiply(metadata.gains, metadata.linear_limit, dtype=np.float32)


def _rebuild_mosaic(mosaic: Samples, cfa: CFA, limits: Samples) -> None:
    """Before demosaicing, which would spread the wrong colour along every twig in a white sky."""
    colours = cfa.colours(*mosaic.shape)
    suspects = (mosaic > _TRUSTED * limits[colours]) & ~cfa.holes(*mosaic.shape)
    sites = np.flatnonzero(suspects)
    own, stored = colours.ravel()[sites], mosaic.ravel()[sites]
    for _ in range(_ROUNDS if sites.size else 0):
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
