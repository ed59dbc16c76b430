"""Computes regions of a frame through a chain of steps, on several threads."""

import math
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isp_sdk import heartbeat
from isp_sdk.errors import CancelledError, ConfigError
from isp_sdk.frame import Frame
from isp_sdk.geometry import Rect
from isp_sdk.pipeline.stage import Device, Step

Progress = Callable[[float], None]

SMALLEST_TILE = 256
_REPORT_SECONDS = 0.1


def available_threads() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def bounds_after(frame: Frame, steps: Sequence[Step]) -> Rect:
    return frame.bounds.reduced(math.prod(step.reduction for step in steps))


def compute(
    frame: Frame, steps: Sequence[Step], tile: Rect, report: Progress | None = None
) -> NDArray[Any]:
    """Works back to the region that each step needs, then forward through the steps."""
    regions = [tile]
    for index, step in reversed(list(enumerate(steps))):
        inner = regions[0].enlarged(step.reduction).aligned(step.alignment)
        needed = inner.grown(step.halo).aligned(step.alignment)
        regions.insert(0, needed.intersection(bounds_after(frame, steps[:index])))
    samples = frame.samples[regions[0].slices()]
    if frame.metadata.levels is None:
        samples = samples.copy()  # steps may overwrite anything but raw codes

    # A wide halo is the best sign of a slow step.
    costs = np.cumsum([0] + [64 + step.halo**2 for step in steps])
    for step, (region, kept), (before, after) in zip(
        steps, pairwise(regions), pairwise(costs), strict=True
    ):
        if report:
            heartbeat.listener.set(
                partial(_report_share, report, before / costs[-1], after / costs[-1])
            )
            heartbeat.beat(0)
        if step.apply:
            samples = step.apply(samples, region)[kept.slices(region.reduced(step.reduction))]
    return samples


def _report_share(report: Progress, start: float, stop: float, fraction: float) -> None:
    report(float(start + (stop - start) * fraction))


def split_into_tiles(area: Rect, steps: Sequence[Step], threads: int) -> list[Rect]:
    """Equal tiles, as few as keep every thread busy, since each pays for its halo."""
    largest = min((step.largest_tile for step in steps), default=Step.largest_tile)
    largest //= math.prod(step.reduction for step in steps)
    smallest = max(SMALLEST_TILE, 3 * sum(step.halo for step in steps))
    counts = [math.ceil(size / largest) for size in area.shape]
    while (total := math.prod(counts)) % threads and total < 4 * threads:
        axis = int(area.shape[1] / counts[1] > area.shape[0] / counts[0])
        if area.shape[axis] / (counts[axis] + 1) < smallest:
            break
        counts[axis] += 1
    rows, columns = (
        np.linspace(area[axis], area[axis + 2], count + 1).astype(int).tolist()
        for axis, count in enumerate(counts)
    )
    return [
        Rect(top, left, bottom, right)
        for top, bottom in pairwise(rows)
        for left, right in pairwise(columns)
    ]


@dataclass(frozen=True)
class Crew:
    """What one run works with."""

    threads: int
    cancel: threading.Event
    device: Device

    @staticmethod
    def of(
        threads: int | None = None, cancel: threading.Event | None = None, device: Device = "auto"
    ) -> "Crew":
        if threads is not None and threads < 1:
            raise ConfigError("threads must be at least 1.")
        return Crew(threads or available_threads(), cancel or threading.Event(), device)

    def work(
        self,
        frame: Frame,
        steps: Sequence[Step],
        tiles: Sequence[Rect],
        take: Callable[[Rect, NDArray[Any]], None],
        progress: Progress | None = None,
    ) -> None:
        """Hands each tile to `take`. `progress` is called on the caller's own thread."""
        shares, abandoned = [0.0] * len(tiles), threading.Event()

        def report(index: int, share: float) -> None:
            if self.cancel.is_set() or abandoned.is_set():
                raise CancelledError(f"{frame.metadata.source}: cancelled.")
            shares[index] = share

        def do(index: int) -> None:
            take(tiles[index], compute(frame, steps, tiles[index], partial(report, index)))
            report(index, 1.0)

        with ThreadPoolExecutor(min(self.threads, len(tiles))) as pool:
            try:
                pending = {pool.submit(do, index) for index in range(len(tiles))}
                while pending:
                    finished, pending = wait(pending, _REPORT_SECONDS)
                    for future in finished:
                        future.result()
                    if progress:
                        progress(sum(shares) / len(tiles))
            finally:
                abandoned.set()
