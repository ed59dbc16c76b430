"""The exposure's events, by the pixel that fired them.

Reference: `tests/references/filters/deblur/sites.py`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.geometry import Rect
from isp_sdk.filters.deblur.levels import Response, fill_levels
from isp_sdk.filters.deblur.maps import Floats
from isp_sdk.kernels.compiling import kernel

Piece = tuple[NDArray[np.uint32], Floats]
"""Events as flat pixel indices, and their signed times: ±(1 + the share of the exposure)."""


@dataclass(frozen=True)
class SiteEvents:
    """The exposure's events, sorted by pixel and then by time."""

    sites: NDArray[np.bool_]
    """H × W: the event pixels that can be trusted, whether they fired or not."""
    starts: NDArray[np.uint32]
    """Where each pixel's events start in `signed_times`, with one more for the end."""
    signed_times: Floats
    hot: int
    """How many sites were left out for firing far more than their neighbours."""
    tick: float = 0
    """For frames of events: the time between two, as a share of the exposure."""
    filters: NDArray[np.uint8] | None = None
    """A tile of the colours that the sites see; None if they see luminance."""

    @classmethod
    def of(
        cls,
        pieces: Sequence[Piece],
        sites: NDArray[np.bool_],
        tick: float = 0,
        filters: NDArray[np.uint8] | None = None,
    ) -> "SiteEvents":
        starts = np.zeros(sites.size + 2, np.uint32)
        for pixels, _ in pieces:
            _count(pixels, starts[2:])
        hot = _hot_sites(starts[2:].reshape(sites.shape), sites)
        np.cumsum(starts, out=starts)
        signed_times = np.empty(starts[-1], np.float32)
        for pixels, times in pieces:
            _place(pixels, times, starts[1:], signed_times)
        return cls(sites & ~hot, starts[:-1], signed_times, int(hot.sum()), tick, filters)

    def count(self, region: Rect) -> int:
        rows = np.arange(region.top, region.bottom) * self.sites.shape[1]
        return int((self.starts[rows + region.right] - self.starts[rows + region.left]).sum())

    def levels(
        self, pixels: NDArray[np.intp], times: Floats, response: Response
    ) -> tuple[Floats, Floats]:
        """Sites × times, in steps: the net count of events, and how much of it is a kit's lag.

        `pixels` are flat indices. `times` has a row for each or one for all, of whole vectors.
        """
        levels, lags = np.empty((2, len(pixels), times.shape[1]), np.float32)
        response, tick = Response(*map(float, response)), float(self.tick)  # one compilation
        fill_levels(pixels, self.starts, self.signed_times, times, response, tick, levels, lags)
        return levels, lags


def _hot_sites(counts: NDArray[np.uint32], sites: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """A moving edge excites a site's neighbours too, and a hot pixel fires alone."""
    around = np.ones((9, 9), np.uint8)
    around[4, 4] = 0
    capped = np.minimum(counts, 4000).astype(np.uint16)
    return sites & (capped > 3 * cv2.dilate(capped, around) + 3)


@kernel
def _count(pixels: NDArray[np.uint32], counts: NDArray[np.uint32]) -> None:
    for pixel in pixels:
        counts[pixel] += 1


@kernel
def _place(pixels: NDArray[np.uint32], times: Floats, ends: NDArray[Any], out: Floats) -> None:
    for event in range(len(pixels)):
        out[ends[pixels[event]]] = times[event]
        ends[pixels[event]] += 1
