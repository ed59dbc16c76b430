"""Computes planned tiles, on several threads. Samples go from step to step as bands of rows."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.arguments import whole_number, wrong_argument
from isp_sdk.core.errors import CancelledError, ConfigError
from isp_sdk.core.frame import Frame
from isp_sdk.core.geometry import Rect
from isp_sdk.core.threads import available_threads
from isp_sdk.kernels.bands import Band, as_bands, band_height, cropped, cut, joined
from isp_sdk.kernels.progress import listener
from isp_sdk.pipeline.plan import Leg, plan
from isp_sdk.pipeline.step import Device, Step

Progress = Callable[[float], None]

_REPORT_SECONDS = 0.1


def tile_bands(frame: Frame, steps: Sequence[Step], tile: Rect, report: Progress) -> Iterator[Band]:
    """Nothing is computed until the first band is asked for."""
    legs = plan(frame.bounds, steps, tile)
    costs = [1 + step.halo**2 for step in steps]  # a wide halo is the best sign of a slow step
    done, total = [0.0] * len(steps), sum(costs)

    def report_leg(index: int, share: float) -> None:
        done[index] = costs[index] * share
        report(sum(done) / total)

    bands = _read(frame, legs[0].needed if legs else tile, whole=_needs_tile(legs))
    for index, leg in enumerate(legs):
        if leg.step.is_pointwise:
            bands = bands if _needs_tile(legs[index:]) else cut(bands)
            bands = _band_by_band(leg, bands, partial(report_leg, index))
        else:
            bands = _strip_by_strip(leg, bands, partial(report_leg, index))
    return bands


def _needs_tile(legs: Sequence[Leg]) -> bool:
    """Small bands stay in cache through point steps, but the next step may have to join them."""
    return next((len(leg.strips()) == 1 for leg in legs if not leg.step.is_pointwise), False)


def _read(frame: Frame, region: Rect, whole: bool) -> Iterator[Band]:
    height = region.shape[0] if whole else band_height(region.shape[1])
    for top in range(region.top, region.bottom, height):
        band = frame.samples[top : min(top + height, region.bottom), region.left : region.right]
        yield band if frame.domain.is_raw else band.copy()  # steps may overwrite all but raw codes


def _band_by_band(leg: Leg, bands: Iterator[Band], report: Progress) -> Iterator[Band]:
    assert leg.step.apply
    (top, left, _, right), height = leg.needed, leg.needed.shape[0]
    for band in bands:
        _listen(report, (top - leg.needed.top) / height, len(band) / height)
        yield from as_bands(leg.step.apply(band, Rect(top, left, top + len(band), right)))
        top += len(band)


def _strip_by_strip(leg: Leg, bands: Iterator[Band], report: Progress) -> Iterator[Band]:
    step, strips, rows = leg.step, leg.strips(), _Rows(bands, leg.needed)
    done, height = 0, leg.wanted.shape[0]
    for index, (needed, wanted) in enumerate(strips):
        later = min((strip.needed.top for strip in strips[index + 1 :]), default=leg.needed.bottom)
        samples = rows.take(needed, keep_from=later)
        if index == len(strips) - 1:
            del rows, bands  # frees what the earlier steps still hold
        _listen(report, done / height, wanted.shape[0] / height)
        if step.resample:
            results = as_bands(step.resample(samples, needed, wanted))
        else:
            assert step.apply
            down, across = wanted.slices(needed.reduced(step.reduction))
            results = as_bands(step.apply(samples, needed))
            results = cropped(results, *wanted.shape, down.start, across.start)
        del samples
        for band in results:
            yield band
            done += len(band)
            _listen(report, done / height, 0)


def _listen(report: Progress, done: float, share: float) -> None:
    """Reports what is done. What the step itself reports next is a fraction of this `share`."""
    report(done)
    listener.set(lambda fraction: report(done + share * fraction))


class _Rows:
    """Gathers bands into the regions that a step needs, holding only what it will need again."""

    def __init__(self, bands: Iterator[Band], region: Rect) -> None:
        self._bands, self._held = bands, list[tuple[Rect, Band]]()
        self._last = region._replace(bottom=region.top)

    def take(self, needed: Rect, keep_from: int) -> NDArray[Any]:
        """The step may overwrite them. Rows above `keep_from` are not asked for again."""
        samples = np.empty(0)
        for place, band in self._down_to(needed.bottom):
            part = needed.intersection(place)
            if place.bottom > keep_from:
                self._held.append((place, band))
            if part == needed and needed.bottom <= keep_from:
                # Kernels are compiled anew for strided rows, which only large frames would have.
                return np.ascontiguousarray(band[part.slices(place)])
            if not part.is_empty:
                if not samples.size:
                    samples = np.empty(needed.shape + band.shape[2:], band.dtype)
                samples[part.slices(needed)] = band[part.slices(place)]
        return samples

    def _down_to(self, bottom: int) -> Iterator[tuple[Rect, Band]]:
        held, self._held = self._held, []
        yield from held
        while (top := self._last.bottom) < bottom:
            band = next(self._bands)
            self._last = self._last._replace(top=top, bottom=top + len(band))
            yield self._last, band


@dataclass(frozen=True)
class TilePool:
    """What one run works with."""

    threads: int
    cancel: threading.Event
    device: Device

    @staticmethod
    def of(
        threads: int | None = None, cancel: threading.Event | None = None, device: Device = "auto"
    ) -> "TilePool":
        if not (cancel is None or hasattr(cancel, "is_set")):
            raise wrong_argument("cancel", cancel, "a threading.Event")
        if threads is not None and (threads := whole_number("threads", threads)) < 1:
            raise ConfigError("threads must be at least 1.")
        return TilePool(threads or available_threads(), cancel or threading.Event(), device)

    def read(self, frame: Frame, steps: Sequence[Step], region: Rect) -> NDArray[Any]:
        """One region, on the caller's thread, which may be in the middle of a tile of its own."""
        bands = tile_bands(frame, steps, region, lambda share: self._check(frame))
        return copy_context().run(joined, bands, region.shape[0])

    def whole(self, frame: Frame, bands: Iterator[Band], height: int) -> NDArray[Any]:
        """Joins what a whole-frame step gives, on the caller's thread. It can be cancelled."""
        context = copy_context()
        context.run(listener.set, lambda share: self._check(frame))
        return context.run(joined, bands, height)

    def work(
        self,
        frame: Frame,
        steps: Sequence[Step],
        tiles: Sequence[Rect],
        take: Callable[[Rect, Iterator[Band]], None],
        progress: Progress | None = None,
    ) -> None:
        """Hands each tile's bands to `take`. `progress` is called on the caller's own thread."""
        shares, abandoned = [0.0] * len(tiles), threading.Event()

        def report(index: int, share: float) -> None:
            self._check(frame, abandoned.is_set())
            shares[index] = max(share, shares[index])

        def do(index: int) -> None:
            report(index, 0.0)
            take(tiles[index], tile_bands(frame, steps, tiles[index], partial(report, index)))
            report(index, 1.0)

        with ThreadPoolExecutor(min(self.threads, len(tiles))) as executor:
            try:
                pending = {executor.submit(do, index) for index in range(len(tiles))}
                while pending:
                    finished, pending = wait(pending, _REPORT_SECONDS)
                    for future in finished:
                        future.result()
                    if progress:
                        progress(sum(shares) / len(tiles))
            finally:
                abandoned.set()

    def _check(self, frame: Frame, abandoned: bool = False) -> None:
        if abandoned or self.cancel.is_set():
            raise CancelledError(f"{frame.metadata.source}: cancelled.")
