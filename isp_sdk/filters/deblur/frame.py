"""Deblurs a whole frame, in overlapping regions that are small enough to hold few motions."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise, product

import cv2
import numpy as np

from isp_sdk.core.geometry import Rect
from isp_sdk.filters.deblur.evidence import probe_regions
from isp_sdk.filters.deblur.levels import Response
from isp_sdk.filters.deblur.maps import Floats
from isp_sdk.filters.deblur.region import sharpening
from isp_sdk.filters.deblur.response import estimate_response
from isp_sdk.filters.deblur.sites import SiteEvents
from isp_sdk.filters.deblur.video import SiteVideo
from isp_sdk.kernels.progress import report_progress

_LARGEST_CORE = 576
_MARGIN = 32
_MOST_THREADS = 3  # each takes about 60 MB
_BLEND = 8  # pixels to each side of the line between two regions


@dataclass(frozen=True)
class BlurredFrame:
    rgb: Floats
    """H × W × 3, in linear light with white at 1."""
    events: SiteEvents
    luminance: Floats
    """What an event pixel sees of each colour."""
    noise: tuple[float, float] = (0, 0)
    """(shot, read) of that luminance."""

    def estimated_response(self, threshold: float | None) -> Response:
        """From the regions with the most events. The `threshold` may be known."""
        videos = [self._video(region, Response()) for region in probe_regions(self.events)]
        return estimate_response(videos, threshold)

    def sharpen(self, time: float, response: Response, threads: int = 1) -> None:
        """Turns `rgb` into the picture at a share of the exposure."""
        cores, bounds = list(self._cores()), Rect(0, 0, *self.rgb.shape[:2])
        regions = [core.grown(_MARGIN).intersection(bounds) for core in cores]

        def change_in(core: Rect, region: Rect) -> Floats | None:
            video, rgb = self._video(region, response, time), self.rgb[region.slices()]
            return sharpening(video, rgb, self.luminance, self.noise, self._window(core, region))

        pool, waiting = ThreadPoolExecutor(min(threads, _MOST_THREADS)), dict[Rect, Floats]()
        try:
            for done, change in enumerate(pool.map(change_in, cores, regions), 1):
                if change is not None:
                    waiting[regions[done - 1]] = change
                # A change waits until every region that overlaps it has been read.
                for region in list(waiting):
                    if all(region.intersection(later).is_empty for later in regions[done:]):
                        self.rgb[region.slices()] += waiting.pop(region)
                report_progress(done / len(cores))
        finally:
            pool.shutdown(cancel_futures=True)

    def _cores(self) -> Iterator[Rect]:
        rows, columns = (
            np.linspace(0, side, math.ceil(side / _LARGEST_CORE) + 1).astype(int).tolist()
            for side in self.rgb.shape[:2]
        )
        for (top, bottom), (left, right) in product(pairwise(rows), pairwise(columns)):
            yield Rect(top, left, bottom, right)

    def _video(self, region: Rect, response: Response, time: float = 0.5) -> SiteVideo:
        light = cv2.transform(self.rgb[region.slices()], self.luminance[None])
        return SiteVideo(self.events, region, light, response, time)

    def _window(self, core: Rect, region: Rect) -> Floats:
        """Neighbours' windows add up to 1."""
        ramps = []
        for axis in (0, 1):
            centres = np.arange(region[axis], region[axis + 2]) + 0.5
            start = core[axis] or -np.inf
            end = core[axis + 2] if core[axis + 2] < self.rgb.shape[axis] else np.inf
            ramps.append(
                (np.minimum(centres - start, end - centres) / (2 * _BLEND) + 0.5).clip(0, 1)
            )
        return np.outer(*(ramp.astype(np.float32) for ramp in ramps))
