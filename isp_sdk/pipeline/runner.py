"""Runs stages over a frame. Tiles, threads and buffers belong here and nowhere else."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isp_sdk.errors import ConfigError, InputError
from isp_sdk.frame import Domain, Frame
from isp_sdk.geometry import Rect
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step

Progress = Callable[[float], None]

_OVERVIEW_SIDE = 512
_SMALLEST_TILE = 256


def available_threads() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def accepted_domains(stages: Mapping[str, Stage]) -> list[Domain]:
    """The inputs that get through every stage. A chain that nothing gets through is an error."""
    reached = {domain: domain for domain in Domain}
    for name, stage in stages.items():
        given = " or ".join(dict.fromkeys(domain.value for domain in reached.values()))
        reached = {
            start: stage.domains[now] for start, now in reached.items() if now in stage.domains
        }
        if not reached:
            takes = " or ".join(domain.value for domain in stage.domains)
            raise ConfigError(
                f"'{name}' takes {takes}, but is given {given}. Check the stages' order."
            )
    return list(reached)


def run_stages(
    stages: Mapping[str, Stage], frame: Frame, threads: int, progress: Progress | None = None
) -> Frame:
    """RGB results come cut to the capture's crop; a mosaic keeps its border for later."""
    _check_input(stages, frame)
    for stage in stages.values():
        frame = replace(frame, metadata=stage.inspect(frame))

    domain, metadata, steps = frame.domain, frame.metadata, list[Step]()
    for name, stage in stages.items():
        overview = partial(
            _overview, frame, tuple(steps), metadata.cfa.shape if metadata.cfa else (1, 1), threads
        )
        step = stage.prepare(Source(domain, metadata, overview))
        metadata = replace(step.metadata, applied={**metadata.applied, name: step.applied})
        domain = stage.domains[domain]
        steps += [step] if step.apply else []

    area = frame.bounds
    if steps and not domain.is_mosaic and metadata.crop:
        area, metadata = metadata.crop, replace(metadata, crop=None)
    shape = area.shape if domain.is_mosaic else (*area.shape, 3)
    out = np.empty(shape, np.float32 if steps else frame.samples.dtype)

    def fill(tile: Rect) -> None:
        out[tile.slices(area)] = _compute(frame, steps, tile)

    _in_parallel(fill, _tiles(area, steps, threads), threads, progress)
    return Frame(out, domain, metadata)


def _check_input(stages: Mapping[str, Stage], frame: Frame) -> None:
    accepted = accepted_domains(stages)
    if frame.domain not in accepted:
        fitting = {Domain.RAW_RGB: "linear.yaml", Domain.RAW_MOSAIC: "a pipeline that demosaics"}
        raise InputError(
            f"it holds {frame.domain.value}, and this pipeline takes "
            f"{' or '.join(domain.value for domain in accepted)}. "
            f"Use {fitting.get(frame.domain, 'the capture itself')}, or let the file "
            "pick its pipeline."
        )


def _compute(frame: Frame, steps: Sequence[Step], tile: Rect) -> NDArray[Any]:
    """Works back to the region that each step needs, then forward through the steps."""
    regions = [tile]
    for step in reversed(steps):
        needed = regions[0].aligned(step.alignment).grown(step.halo).aligned(step.alignment)
        regions.insert(0, needed.intersection(frame.bounds))
    samples = frame.samples[regions[0].slices()]
    if frame.metadata.levels is None:
        samples = samples.copy()  # steps may overwrite anything but raw codes
    for step, (region, kept) in zip(steps, pairwise(regions), strict=True):
        if step.apply:
            samples = step.apply(samples, region)[kept.slices(region)]
    return samples


def _tiles(area: Rect, steps: Sequence[Step], threads: int) -> list[Rect]:
    """Equal tiles, as few as keep every thread busy, since each pays for its halo."""
    largest = min((step.largest_tile for step in steps), default=Step.largest_tile)
    smallest = max(_SMALLEST_TILE, 4 * sum(step.halo for step in steps))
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


def _in_parallel(
    work: Callable[[Rect], None], tiles: list[Rect], threads: int, progress: Progress | None = None
) -> None:
    pool = ThreadPoolExecutor(threads)
    try:
        for done, _ in enumerate(pool.map(work, tiles), 1):
            if progress:
                progress(done / len(tiles))
    finally:
        pool.shutdown(cancel_futures=True)


def _overview(
    frame: Frame, steps: Sequence[Step], period: tuple[int, int], threads: int
) -> Samples:
    """Averages each site of the pattern over blocks of whole tiles."""
    height, width = frame.bounds.shape
    factor = min(-(-max(height, width) // _OVERVIEW_SIDE), height // period[0], width // period[1])
    if factor <= 1:
        return np.asarray(_compute(frame, steps, frame.bounds), np.float32)
    block_height, columns = factor * period[0], width // (factor * period[1])
    bands: dict[Rect, Samples] = {}

    def reduce(band: Rect) -> None:
        samples = _compute(frame, steps, band)
        planes = samples.shape[2:]
        lines = samples.reshape(-1, factor, period[0], *samples.shape[1:]).mean(
            axis=1, dtype=np.float32
        )
        blocks = lines.reshape(-1, columns, factor, period[1], *planes).mean(axis=2)
        bands[band] = blocks.reshape(len(blocks), -1, *planes)

    bottom, step = height - height % block_height, block_height * -(-_SMALLEST_TILE // block_height)
    regions = [
        Rect(top, 0, min(top + step, bottom), columns * factor * period[1])
        for top in range(0, bottom, step)
    ]
    _in_parallel(reduce, regions, threads)
    return np.concatenate([bands[region] for region in regions])
