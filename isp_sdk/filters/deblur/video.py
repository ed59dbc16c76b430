"""The event double integral: a sharp video at the event sites alone.

A pixel of the frame is the mean of the light over the exposure, and its events tell how that
light changed, so together they give the light at every instant (Pan et al., CVPR 2019).
"""

from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.geometry import Rect
from isp_sdk.filters.deblur.flicker import flicker_in
from isp_sdk.filters.deblur.levels import Response, integrate
from isp_sdk.filters.deblur.maps import Floats, Lines, smooth
from isp_sdk.filters.deblur.scatter import Samples
from isp_sdk.filters.deblur.sites import SiteEvents
from isp_sdk.kernels.simd import LANES

DARK = np.float32(0.01)
"""An event pixel sees log(luminance + DARK), with white at 1."""
_DIM = np.float32(0.07)  # of white: the light in which a pixel is twice as quick as in the dark
_DENSE = 2.4  # a pitch, below which half as many instants give samples enough
_CLIP_FRAMES = 9
_ACTIVITY_AREA = 250  # pixels: what a spread of 4 averages over


class Clip(NamedTuple):
    """A few 8-bit maps of the log light, for finding motion in."""

    frames: list[NDArray[Any]]
    times: Floats
    wanted: NDArray[Any]
    time: float


def padded(picture: Floats) -> Floats:
    """To whole blocks of `LANES` pixels a side."""
    margins = [(0, -side % LANES) for side in picture.shape]
    return np.pad(picture, margins, "edge") if np.any(margins) else picture


class SiteVideo:
    """Of one region of the frame. Its pictures are `padded`, and its maps half their size."""

    def __init__(
        self, events: SiteEvents, region: Rect, light: Floats, response: Response, time: float = 0.5
    ) -> None:
        """`light` is the region's luminance, and `time` the instant whose picture is wanted."""
        self.events, self.region, self.time = events, region, time
        self.blurred: Floats = padded(np.maximum(light + DARK, DARK / 2))
        self.shape = self.blurred.shape
        sites = np.flatnonzero(events.sites[region.slices()])
        self.y = sites // region.shape[1]
        self.x = sites - self.y * region.shape[1]
        self.pitch = float(np.sqrt(light.size / max(len(sites), 1)))
        """The side of the square that a site has to itself."""
        count = (1 if self.pitch < _DENSE else 2) * LANES - 1
        self.times = np.append((np.arange(count) + 0.5) / count, time).astype(np.float32)
        """Shares of the exposure: the middles of equal parts, and then the wanted instant."""
        self.flickers = True
        """A lamp's changes are left out, so that the video keeps the light's mean."""
        self._coverage: dict[tuple[int, float], Floats] = {}
        self._places = {
            scale: self.y // scale * (self.shape[1] // scale) + self.x // scale for scale in (1, 2)
        }
        self._integrate(response)

    def under(self, response: Response) -> "SiteVideo":
        """The same events, read in another way."""
        video = copy(self)
        video._integrate(response)
        return video

    def at(self, time: float) -> "SiteVideo":
        """The same video, for another wanted instant."""
        video = copy(self)
        video.time, video.times = time, np.append(self.times[:-1], np.float32(time))
        video._integrate(self._response)
        return video

    def _integrate(self, response: Response) -> None:
        self._response = response
        blurred, times = self.at_sites(self.blurred), self.times[None]
        if response.latency:
            times = times + np.float32(response.latency) * _DIM / (blurred[:, None] + _DIM)
        pixels = (self.y + self.region.top) * self.events.sites.shape[1] + self.x + self.region.left
        levels, lags = self.events.levels(pixels, times, response)
        lamp = flicker_in(levels, self.y, self.x, self.region.shape) if self.flickers else None
        self.flickers = lamp is not None
        if lamp is not None:
            levels -= lamp
        count, self._spans = len(self.times) - 1, np.empty(len(pixels), np.float32)
        wanted, row = min(int(self.time * count), count - 1), np.zeros(count + 3, np.float32)
        integrate(levels, lags, wanted, float(response.threshold), row, self._spans)
        self.samples = Samples(self.y, self.x, np.log(blurred), levels, lags)

    @property
    def durations(self) -> Floats:
        """The share of the exposure that each instant stands for."""
        count = len(self.times) - 1
        return np.append(np.full(count, 1 / count), 0).astype(np.float32)

    @property
    def towards_ends(self) -> Floats:
        """Weights of the instants, for how the exposure's ends differ from its middle."""
        ends = np.square(self.times - 0.5)
        return np.asarray((ends - ends @ self.durations) * self.durations)

    @cached_property
    def colors(self) -> NDArray[np.uint8] | None:
        """What each site sees, if they lie under filters."""
        if (tile := self.events.filters) is None:
            return None
        y, x = self.y + self.region.top, self.x + self.region.left
        return np.asarray(tile[y % tile.shape[0], x % tile.shape[1]])

    @cached_property
    def greens(self) -> NDArray[np.bool_] | None:
        """Of sites under filters, the half whose changes are most like those of luminance."""
        return None if self.colors is None else self.colors == 1

    @cached_property
    def activity(self) -> Floats:
        """A map: 1 where the scene changed, and 0 where strays can explain the events."""
        rates = self.halved(np.minimum(self._spans, 2).round(), 4)
        # Strays are spread evenly, so their local rate varies by chance alone. Motion's does not.
        bottom, right = (side // 2 + 1 for side in self.region.shape)
        low, usual = np.percentile(rates[:bottom:4, :right:4], [10, 50]).tolist()
        chance = (usual / _ACTIVITY_AREA) ** 0.5 * self.pitch
        strays = usual + 3 * chance if usual < 1.3 and usual - low < 1.6 * chance else 0
        return ((rates - max(strays, 0.2)) / 0.3).clip(0, 1)

    @cached_property
    def moving(self) -> NDArray[np.bool_]:
        return self.activity > 0.9

    def clip(self) -> Clip:
        instants = np.rint(np.linspace(0, len(self.times) - 2, _CLIP_FRAMES)).astype(np.intp)
        light = self.samples.changes.T[[*instants, -1]] + self.samples.base
        light -= light.min()
        light *= 255 / max(light.max(), 1)
        *frames, wanted = (
            cv2.convertScaleAbs(self.halved(each, 0.6 * self.pitch)) for each in light
        )
        return Clip(frames, self.times[instants], wanted, self.time)

    def at_sites(self, picture: Floats) -> Floats:
        """Of a picture or a map."""
        return np.asarray(picture.take(self._places[self.shape[0] // len(picture)]))

    def sites_near(self, area: NDArray[np.bool_], reach: int) -> Lines:
        """Those within so many pixels of a map's area."""
        square = np.ones((reach | 1,) * 2, np.uint8)
        return np.flatnonzero(self.at_sites(cv2.dilate(area.view(np.uint8), square)).view(np.bool_))

    @cached_property
    def enough(self) -> NDArray[np.bool_]:
        """Marks the sites that a rough picture needs: half of them, if they are dense."""
        if self.greens is not None:
            return self.greens
        return np.asarray(((self.y ^ self.x) & 2 > 0) | (self.pitch >= _DENSE))

    def spread(self, values: Floats) -> Floats:
        """A picture from one value for each site."""
        return self._spread(values, max(0.42 * self.pitch, 0.5), 1)

    def halved(self, values: Floats, sigma: float) -> Floats:
        """A map from one value for each site. `sigma` is in the picture's pixels."""
        return self._spread(values, sigma / 2, 2)

    def _spread(self, values: Floats, sigma: float, scale: int) -> Floats:
        def smoothed(values: Floats | float) -> Floats:
            picture = np.zeros([side // scale for side in self.shape], np.float32)
            picture.ravel()[self._places[scale]] = values
            return smooth(picture, sigma)

        if (scale, sigma) not in self._coverage:
            self._coverage[scale, sigma] = 1 / (smoothed(1) + np.float32(1e-6))
        return smoothed(values) * self._coverage[scale, sigma]
