"""Runs stages over a frame: checks the chain, resolves each stage's values, then the tiles."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from isp_sdk.color.codes import quantise
from isp_sdk.core.errors import about
from isp_sdk.core.frame import BufferFrame, Domain, Frame
from isp_sdk.core.geometry import Rect
from isp_sdk.kernels.bands import Band
from isp_sdk.pipeline.guard import blaming, guarded
from isp_sdk.pipeline.inspection import inspected, stages_for
from isp_sdk.pipeline.sampling import overview, probe
from isp_sdk.pipeline.stage import Source, Stage, Step
from isp_sdk.pipeline.tiles import Progress, TilePool, bounds_after, split_into_tiles

Applied = Mapping[str, Mapping[str, Any]]


def run_stages(
    stages: Mapping[str, Stage],
    frame: Frame,
    pool: TilePool,
    progress: Progress | None = None,
    previous: Applied | None = None,
    compact: bool = False,
) -> Frame:
    """On an inspected frame. RGB results come cut to its crop; a mosaic keeps its border.

    With `compact`, a finished picture comes as 16-bit codes, in half the memory.
    """
    domain, metadata, steps = frame.domain, frame.metadata, list[Step]()
    seconds: dict[str, list[float]] = {}
    with about(metadata.source):
        for name, stage in stages_for(frame, stages).items():
            started = time.perf_counter()
            so_far = (frame, tuple(steps), metadata.cfa.shape if metadata.cfa else (1, 1))
            glimpses = partial(overview, *so_far, pool), partial(probe, *so_far)
            with blaming(name, stage):
                step = stage.prepare(
                    Source(domain, metadata, *glimpses, (previous or {}).get(name, {}), pool.device)
                )
                metadata = replace(step.metadata, applied={**metadata.applied, name: step.applied})
            if isinstance(frame, BufferFrame) and domain.is_raw and "white" in step.applied:
                frame.check_white(step.applied["white"])
            domain = stage.domains[domain]
            seconds[name] = [time.perf_counter() - started]
            steps += [guarded(name, stage, step, domain, seconds[name])] if step.apply else []
            if metadata.crop:
                metadata = replace(metadata, crop=metadata.crop.reduced(step.reduction))

        area = bounds_after(frame, steps)
        if steps and not domain.is_mosaic and metadata.crop:
            area, metadata = metadata.crop, replace(metadata, crop=None)
        shape = area.shape if domain.is_mosaic else (*area.shape, 3)
        compact = compact and bool(steps) and domain is Domain.DISPLAY
        out = np.empty(
            shape, np.uint16 if compact else np.float32 if steps else frame.samples.dtype
        )

        def fill(tile: Rect, bands: Iterator[Band]) -> None:
            room = out[tile.slices(area)]
            for band in bands:
                (quantise if compact else np.copyto)(room[: len(band)], band)
                room = room[len(band) :]

        pool.work(frame, steps, split_into_tiles(area, steps, pool.threads), fill, progress)
    return Frame(
        out,
        domain,
        replace(metadata, seconds={name: sum(parts) for name, parts in seconds.items()}),
    )


def run_alone(stage: Stage, frame: Frame) -> Frame:
    stages = {stage.default_name(): stage}
    return run_stages(stages, inspected(stages, frame), TilePool.of())
