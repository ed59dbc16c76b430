"""A frame and the steps that are still to be computed on it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from isp_sdk.color.codes import quantise
from isp_sdk.core.frame import Domain, Frame, Samples
from isp_sdk.core.geometry import Rect
from isp_sdk.kernels.bands import Band, as_bands
from isp_sdk.pipeline import sampling
from isp_sdk.pipeline.plan import bounds_after, split_into_tiles
from isp_sdk.pipeline.step import Step
from isp_sdk.pipeline.tiles import Progress, TilePool

_SLOW_HALO = 24  # a wide halo is the best sign of a slow step
# Of the progress that remains, for a part of the chain that is computed early.
_SLOW_SHARE, _QUICK_SHARE = 0.9, 0.1


class Chain:
    """Steps wait until the end, and then run tile by tile, so that only what is needed is computed.

    They are computed early, and kept, for a step that takes the whole frame, and where a later
    stage would otherwise run a network again. A burst's other frames keep nothing.
    """

    def __init__(
        self, frame: Frame, pool: TilePool, progress: Progress | None = None, keeps: bool = True
    ) -> None:
        self.frame, self.domain, self.steps = frame, frame.domain, tuple[Step, ...]()
        self.pool, self._progress, self._keeps, self._done = pool, progress, keeps, 0.0

    @property
    def bounds(self) -> Rect:
        return bounds_after(self.frame.bounds, self.steps)

    def add(self, step: Step, gives: Domain) -> None:
        shared = self.frame  # the caller or a stage may still read it
        if step.takes_whole_input and self._keeps:
            self._compute_early()
        if step.whole_frame and step.apply and self._keeps:
            samples = np.array(self.frame.samples, copy=True if self.frame is shared else None)
            bands = as_bands(step.apply(samples, self.bounds))
            result = self.pool.whole(self.frame, bands, step.bounds_from(self.bounds).shape[0])
            self.frame = Frame(result, gives, self.frame.metadata)
        elif step.apply or step.resample:
            self.steps += (step,)
        self.domain = gives

    def replace_steps(self, start: int, stop: int, step: Step) -> None:
        """By one that takes its whole input. Earlier steps are computed now, on all threads."""
        later = self.steps[stop:]
        self._compute_early(start)
        self.steps = (step, *later)

    def overview(self, period: tuple[int, int], of: tuple[Frame, tuple[Step, ...]]) -> Samples:
        """`of` is this chain's frame and steps, now or at an earlier stage."""
        frame, steps = of
        is_pending = frame is self.frame and steps == self.steps[: len(steps)]
        if self._keeps and is_pending and _is_slow(steps):
            self._compute_early(len(steps))
            frame, steps = self.frame, ()
        return sampling.overview(frame, steps, period, self.pool)

    def probe(self, period: tuple[int, int]) -> Samples:
        if self._keeps and _is_slow(self.steps) and sampling.probes_much(self.bounds):
            self._compute_early()
        return sampling.probe(self.frame, self.steps, period, self.pool)

    def compute(self, area: Rect, codes: DTypeLike | None) -> NDArray[Any]:
        """As floats or, for a finished picture, as codes of that type."""
        return self._computed(self.steps, area, codes, 1.0)

    def _compute_early(self, count: int | None = None) -> None:
        if steps := self.steps[:count]:
            share = _SLOW_SHARE if _is_slow(steps) else _QUICK_SHARE
            area = bounds_after(self.frame.bounds, steps)
            samples = self._computed(steps, area, None, self._done + (1 - self._done) * share)
            domain = Domain.MOSAIC if samples.ndim == 2 else Domain.CAMERA_RGB
            self.frame = Frame(samples, domain, self.frame.metadata)
            self.steps = self.steps[len(steps) :]

    def _computed(
        self, steps: tuple[Step, ...], area: Rect, codes: DTypeLike | None, until: float
    ) -> NDArray[Any]:
        is_mosaic = self.domain.is_mosaic if steps == self.steps else bool(steps[-1].metadata.cfa)
        kind = codes or (np.float32 if steps else self.frame.samples.dtype)
        out, start = np.empty(area.shape if is_mosaic else (*area.shape, 3), kind), self._done

        def fill(tile: Rect, bands: Iterator[Band]) -> None:
            room = out[tile.slices(area)]
            for band in bands:
                (_as_codes if codes else np.copyto)(room[: len(band)], band)
                room = room[len(band) :]

        def report(share: float) -> None:
            if self._progress:
                self._progress(until - (until - start) * (1 - share))

        tiles = split_into_tiles(area, self.frame.bounds, steps, self.pool.threads)
        self.pool.work(self.frame, steps, tiles, fill, report)
        self._done = until
        return out


def _as_codes(out: NDArray[Any], band: Band) -> None:
    """8 bits are rounded from 16, so that a picture has the same 8 however it was held."""
    if out.dtype == np.uint8:
        quantise(deep := np.empty(band.shape, np.uint16), band)
        band = deep
    quantise(out, band)


def _is_slow(steps: tuple[Step, ...]) -> bool:
    return any(step.halo >= _SLOW_HALO for step in steps)
