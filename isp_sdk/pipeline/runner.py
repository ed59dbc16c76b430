"""Runs stages over a frame: each resolves its values in turn, and then the tiles are computed."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from isp_sdk.core.errors import about
from isp_sdk.core.frame import BufferFrame, Domain, Frame
from isp_sdk.core.geometry import Rect
from isp_sdk.core.metadata import Applied as Applied
from isp_sdk.core.metadata import Metadata
from isp_sdk.pipeline.chain import Chain
from isp_sdk.pipeline.guard import blaming, guarded
from isp_sdk.pipeline.inspection import inspected, stages_for
from isp_sdk.pipeline.needs import steps_to_meet
from isp_sdk.pipeline.stage import Stage
from isp_sdk.pipeline.statistics import Meter
from isp_sdk.pipeline.step import Source, Step
from isp_sdk.pipeline.tiles import Progress, TilePool


class Prepared(NamedTuple):
    """One stage of a run, with its values resolved."""

    name: str
    stage: Stage
    source: Source
    step: Step
    seconds: list[float]


def run_stages(
    stages: Mapping[str, Stage],
    frame: Frame,
    pool: TilePool,
    progress: Progress | None = None,
    previous: Applied | None = None,
    compact: bool = False,
    cut: bool = True,
    fuse: Callable[[Chain, Sequence[Prepared]], None] | None = None,
) -> Frame:
    """On an inspected frame. With `cut`, RGB comes cut to its crop; a mosaic keeps its border.

    With `compact`, a finished picture comes as 16-bit codes, in half the memory. `fuse` may
    join steps, once all are prepared.
    """
    chain, metadata = Chain(frame, pool, progress), frame.metadata
    meter, seconds = Meter(chain, metadata), dict[str, list[float]]()
    inpainting, prepared = None, []
    with about(metadata.source):
        for name, stage in stages_for(frame, stages).items():
            started, domain = time.perf_counter(), chain.domain
            for step in steps_to_meet(name, stage, domain, metadata):
                chain.add(step, domain)
                metadata = step.metadata
            remembered = (previous or {}).get(name, {})
            source = _source(chain, metadata, meter, remembered, pool)
            with blaming(name, stage):
                step = stage.prepare(source)
                after = _derived(step, source, stage.domains[domain])
            if isinstance(frame, BufferFrame) and domain.is_raw and "white" in step.applied:
                frame.check_white(step.applied["white"])
            if step.refills_holes and chain.steps and chain.steps[-1] is inpainting:
                chain.steps = chain.steps[:-1]

            seconds[name] = [time.perf_counter() - started]
            step = guarded(name, stage, replace(step, metadata=after), source, seconds[name])
            chain.add(step, stage.domains[domain])
            prepared.append(Prepared(name, stage, source, step, seconds[name]))
            if after.events_filled > metadata.events_filled and stage.keeps_statistics:
                inpainting = step
            metadata = replace(after, applied={**metadata.applied, name: step.applied})
            if (step.apply or step.resample) and not stage.keeps_statistics:
                meter = Meter(chain, metadata)

        if fuse:
            fuse(chain, prepared)
        del prepared  # its sources can hold overviews and frames that are no longer needed
        area, worked = chain.bounds, bool(chain.steps) or chain.frame is not frame
        recropped = metadata.crop != frame.metadata.crop
        if cut and metadata.crop and (worked or recropped) and not chain.domain.is_mosaic:
            area, metadata = metadata.crop, metadata.cut()
        samples = chain.compute(area, compact and worked and chain.domain is Domain.DISPLAY)
    totals = {name: sum(parts) for name, parts in seconds.items()}
    return Frame(samples, chain.domain, replace(metadata, seconds=totals))


def run_alone(stage: Stage, frame: Frame) -> Frame:
    stages = {stage.default_name(): stage}
    return run_stages(stages, inspected(stages, frame), TilePool.of())


def _source(
    chain: Chain, metadata: Metadata, meter: Meter, previous: Mapping[str, object], pool: TilePool
) -> Source:
    period = metadata.cfa.shape if metadata.cfa else (1, 1)
    return Source(
        chain.domain,
        metadata,
        overview=cache(lambda: chain.overview(period, (chain.frame, chain.steps))),
        probe=partial(chain.probe, period),
        previous=previous,
        device=pool.device,
        shape=chain.bounds.shape,
        measure=partial(meter.statistics, metadata),
    )


def _derived(step: Step, source: Source, gives: Domain) -> Metadata:
    """What follows from the step's domain and geometry, so that no stage has to say it."""
    before, after, bounds = source.metadata, step.metadata, Rect(0, 0, *source.shape)
    if not gives.is_mosaic:
        after = replace(after, cfa=None, events_filled=False)
    if not gives.is_raw:
        after = replace(after, levels=None)
    if after.cfa != before.cfa and before.captured_cfa is None:
        after = replace(after, captured_cfa=before.cfa)
    shape = step.bounds_from(bounds).shape
    if step.reduction > 1:
        placement = after.placement.within(Rect(0, 0, *shape).enlarged(step.reduction), shape)
        crop = after.crop and after.crop.reduced(step.reduction)
        return replace(after, placement=placement, crop=crop)
    if step.resample and after.placement is before.placement:
        after = replace(
            after, placement=after.placement.within(bounds, shape)._replace(exact=False)
        )
    if step.resample and after.crop and after.crop is before.crop:
        after = replace(after, crop=after.crop.scaled(source.shape, shape))
    return after
