"""The picture that best fits a blurred frame, a noisy sharp estimate, and smoothness.

Reference: `tests/references/filters/deblur/deconvolution.py`.
"""

from typing import NamedTuple

import cv2
import numpy as np

from isp_sdk.filters.deblur.layered_blur import LayeredBlur
from isp_sdk.filters.deblur.maps import Floats
from isp_sdk.kernels.compiling import kernel


class Weights(NamedTuple):
    """Inverse variances, for each pixel."""

    blurred: Floats
    estimate: Floats
    across: Floats
    down: Floats
    """Of the differences to the next pixel on the right, and below."""


class Deconvolution:
    """Weighted least squares by conjugate gradients."""

    def __init__(self, blur: LayeredBlur, weights: Weights, still: Floats) -> None:
        """`still` is the share of each pixel that the blur leaves where it is."""
        self._blur, self._weights = blur, weights
        # Roughly the inverse of the problem's diagonal, so that shadows converge as highlights do.
        frame = (0.15 + 0.85 * still) * blur.reverse(weights.blurred)
        self._scale = 1 / (frame + weights.estimate + 2 * (weights.across + weights.down))

    def refined(self, start: Floats, blurred: Floats, estimate: Floats, rounds: int) -> Floats:
        residual = self._curvature(start, self._blur(start) - blurred, start - estimate)
        return np.asarray(start - self._solved(residual, rounds))

    def from_zero(self, blurred: Floats, rounds: int) -> Floats:
        """For an estimate and a start of 0."""
        return self._solved(self._blur.reverse(blurred * self._weights.blurred), rounds)

    def _solved(self, residual: Floats, rounds: int) -> Floats:
        picture = np.zeros_like(residual)
        direction = self._scale * residual
        progress = float(np.vdot(residual, direction))
        for left in range(rounds - 1, -1, -1):
            bent = self._curvature(direction, self._blur(direction), direction)
            if not (length := float(np.vdot(direction, bent))) > 1e-12:
                break
            cv2.scaleAdd(direction, progress / length, picture, picture)
            if left:
                cv2.scaleAdd(bent, -progress / length, residual, residual)
                scaled = np.multiply(self._scale, residual, out=bent)
                before, progress = progress, float(np.vdot(residual, scaled))
                cv2.scaleAdd(direction, progress / before, scaled, direction)
        return picture

    def _curvature(self, picture: Floats, reblurred: Floats, offset: Floats) -> Floats:
        reblurred *= self._weights.blurred
        out = self._blur.reverse(reblurred)
        _add_priors(picture, offset, self._weights, out)
        return out


@kernel
def _add_priors(picture: Floats, offset: Floats, weights: Weights, out: Floats) -> None:
    """The gradient of half the weighted squares of the offsets and of neighbours' differences."""
    height, width = picture.shape
    for y in range(height):
        up = max(y - 1, 0)
        above, row, below, sums = picture[up], picture[y], picture[min(y + 1, height - 1)], out[y]
        upward, downward, sideways = weights.down[up], weights.down[y], weights.across[y]
        held, offsets = weights.estimate[y], offset[y]
        for x in range(width):
            pull = downward[x] * (row[x] - below[x]) + upward[x] * (row[x] - above[x])
            sums[x] += pull + held[x] * offsets[x]
        for x in range(width - 1):
            sums[x] += sideways[x] * (row[x] - row[x + 1])
        for x in range(width - 1):
            sums[x + 1] += sideways[x] * (row[x + 1] - row[x])
