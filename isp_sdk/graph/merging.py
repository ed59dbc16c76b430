"""A stream's running merge, which a host hands back with each frame.

It is a simpler form of `filters.merging`. The past is each colour's mean at each pixel, and how
many samples that holds. It is moved to the new frame, and dropped where the two disagree.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from isp_sdk.core.cfa import CFA
from isp_sdk.graph.flow import blurred, flow_between, mean_of, moved, places_for, pooled, resized
from isp_sdk.graph.network import GraphNoise
from isp_sdk.graph.operators import blend, concatenate, maximum
from isp_sdk.graph.pictures import cell_colors, measured_sites, repeated
from isp_sdk.graph.step import GraphStep
from isp_sdk.graph.tensor import SMALLEST_HALF, Tensor, Value

_CELL = 4
_SCALE = 32  # of deviations, so that float16 holds their squares
_LONGEST_MEMORY = 15  # frames
_HOLD = 0.03  # samples' worth that the developed picture has in the past
_FLICKER = 0.02  # of the level
_BLUR_OF_MOVING = 0.04  # of the detail's variance: what the past loses each time that it is moved
_USUAL_RESIDUAL = 1.3  # in one frame's variances. What is more is the past's own error
_COST_OF_ERROR = 0.3  # against noise of the same variance
# Moving also averages the noise. So the past counts as this power of its samples,
# and keeps about this share of its variance.
_WORTH, _MOVED_NOISE = 1.5, 0.3
_LEAST_ERROR = 0.03  # of the developed picture, against one frame's noise
_OWN_COLOR = 0.3  # of a correction. The rest is of brightness, which every colour tells of
# The residuals' variance over that of a true match, as the past's weight goes from full to none.
_SINGLE_SAMPLES, _LOCAL_MEANS = (1.6, 3.0), (5.0, 12.0)


def with_past(
    develop: Callable[[Tensor, GraphNoise], GraphStep],
    mosaic: Tensor,
    cfa: CFA,
    noise: GraphNoise,
    gains: Value,
) -> GraphStep:
    """`develop`, on the mosaic merged with its past. `gains` is the balance that it has had."""
    merge = _RunningMerge(mosaic, cfa, noise, gains)
    developed = develop(merge.mosaic, noise._replace(frames=merge.frames))
    pixels = merge.corrected(developed.samples)
    merge.remember(pixels)
    return replace(developed, samples=pixels, whole_frame=True)


class _RunningMerge:
    """Develop `mosaic`, which holds so many `frames`, and have it `remember` the result."""

    def __init__(self, mosaic: Tensor, cfa: CFA, noise: GraphNoise, gains: Value) -> None:
        size, masks = mosaic.shape[2:], measured_sites(cfa, *cfa.shape)
        sites = concatenate([repeated(each, mosaic).reshape(*mosaic.shape) for each in masks])
        self._sites, self._gains, self._cfa = sites, gains, cfa
        self._side = int(np.lcm.reduce([_CELL, *cfa.shape]))
        past, measured = mosaic.graph.carried("merge", (1, 6, *size)), sites.mean(1) * 3
        means, weights, samples = past[:, :3] * gains, past[:, 3:], mosaic * measured

        places = places_for(flow_between(samples, self._sampled(means), cfa), size)
        means, weights = moved(means, places, "bicubic"), moved(weights, places, edge="zeros")
        predicted, seen = self._sampled(means), weights.mean(1)
        exposure = mean_of(samples * seen) / mean_of(predicted * seen).clip(SMALLEST_HALF)
        exposure = exposure.clip(1 / 16, 16)
        means, residuals = means * exposure, samples - predicted * exposure
        self._variance = self._variance_of(samples, noise)
        # A past that was darker is noisier than its count says.
        trust = self._trust(residuals, means, 3 * pooled(seen, self._side)) / exposure.clip(1) ** 2

        self._weights = (weights * resized(trust, size)).clip(high=_LONGEST_MEMORY) + sites
        own = self._sampled(self._weights).clip(1)
        self._means = means + sites * (residuals / own)
        self.mosaic = blend(mosaic, self._sampled(self._means), measured)
        self.frames = resized(blurred(pooled(own, self._side)) ** _WORTH, size)

    def corrected(self, pixels: Tensor) -> Tensor:
        """By what the past has measured of each pixel's other colours, beyond its noise."""
        weights = self._weights * (1 - self._sites)
        errors = (self._means - pixels) * weights
        total, weight = errors.mean(1), weights.mean(1)
        squares = 3 * pooled((total * _SCALE).clip(-16, 16) ** 2 / (weight + 0.01), self._side)
        excess = blurred((squares / self._variance.mean(1)).clip(high=100)) - _MOVED_NOISE
        hold = blurred(pooled(weight, self._side)) / excess.clip(_LEAST_ERROR) + 0.01
        held = weight * (1 - _OWN_COLOR) + resized(hold, pixels.shape[2:])
        step = (errors * _OWN_COLOR + total * (1 - _OWN_COLOR)) / (weights * _OWN_COLOR + held)
        return pixels + step

    def remember(self, pixels: Tensor) -> None:
        means = blend(self._means, pixels, _HOLD / (self._weights + _HOLD))
        pixels.graph.carry("merge", concatenate([means / self._gains, self._weights]))

    def _sampled(self, pixels: Tensor) -> Tensor:
        """As a mosaic, with 0 at event sites."""
        return (pixels * self._sites).mean(1) * 3

    def _cell_colors(self, mosaic: Tensor) -> Tensor:
        return cell_colors(mosaic, self._cfa, (self._side, self._side))

    def _variance_of(self, samples: Tensor, noise: GraphNoise) -> Tensor:
        """Of one frame, by colour and cell, times the scale's square."""
        levels, shot, read = blurred(self._cell_colors(samples)).clip(0), noise.shot, noise.read
        if noise.shading:
            middles = (self._side * (np.arange(count) + 0.5) for count in levels.shape[2:])
            raised = noise.shading.at(samples.graph, *middles)
            shot, read = shot * raised, read * raised
        return (shot * _SCALE**2 * levels + (read * _SCALE) ** 2).clip(SMALLEST_HALF)

    def _trust(self, residuals: Tensor, means: Tensor, frames: Tensor) -> Tensor:
        """From 0 to 1 by cell. Single samples show a misplaced texture, and means a faint ghost."""
        side, green = self._side, means[:, 1:2] * _SCALE
        detail = blurred(pooled((green - blurred(green)).clip(-64, 64) ** 2, side))
        expected = self._variance + (pooled(green, side) * _FLICKER) ** 2 + detail
        scaled = (residuals * _SCALE).clip(-64, 64)
        squares = self._cell_colors(scaled**2)
        single = blurred((squares / expected).clip(high=100).mean(1))
        counts = 9 * measured_sites(self._cfa, side, side).sum(axis=(1, 2)).reshape(1, 3, 1, 1)
        local = (blurred(self._cell_colors(scaled)) ** 2 / blurred(expected) * counts).mean(1)
        doubt = maximum(_rising(single, *_SINGLE_SAMPLES), _rising(local, *_LOCAL_MEANS))
        doubt = doubt.graph.node("MaxPool", [doubt], doubt.shape, kernel_shape=(3, 3), pads=[1] * 4)
        blur = (detail / self._variance[:, 1:2]).clip(high=1000) * _BLUR_OF_MOVING
        error = blurred((squares / self._variance).clip(high=1000).mean(1)) - _USUAL_RESIDUAL
        return (1 - doubt) / (1 + (blur + error.clip(0) * _COST_OF_ERROR) * frames)


def _rising(values: Tensor, none: float, full: float) -> Tensor:
    return ((values - none) * (1 / (full - none))).clip(0, 1)
