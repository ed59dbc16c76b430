"""Runs stages over a frame: each resolves its values in turn, and then the tiles are computed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

from numpy.typing import DTypeLike

from isp_sdk.core.errors import ConfigError, about
from isp_sdk.core.frame import Domain, Frame
from isp_sdk.core.metadata import Applied as Applied
from isp_sdk.core.threads import single_threaded_blas
from isp_sdk.pipeline.chain import Chain
from isp_sdk.pipeline.guard import blaming
from isp_sdk.pipeline.inspection import inspected, stages_for
from isp_sdk.pipeline.memory import Arrays, Memory
from isp_sdk.pipeline.preparation import Preparation
from isp_sdk.pipeline.preparation import Prepared as Prepared
from isp_sdk.pipeline.stage import Stage
from isp_sdk.pipeline.step import Source
from isp_sdk.pipeline.tiles import Progress, TilePool


@dataclass
class Past:
    """What a stream's frames leave to the next one, by the stage's name."""

    applied: Applied = field(default_factory=dict)
    arrays: Mapping[str, Arrays] = field(default_factory=dict)


@single_threaded_blas
def run_stages(
    stages: Mapping[str, Stage],
    frame: Frame,
    pool: TilePool,
    progress: Progress | None = None,
    *,
    others: Sequence[Frame] = (),
    past: Past | None = None,
    codes: DTypeLike | None = None,
    cut: bool = True,
    fuse: Callable[[Chain, Sequence[Prepared]], None] | None = None,
) -> Frame:
    """On inspected frames. With `cut`, RGB comes cut to its crop; a mosaic keeps its border.

    `others` are the rest of a burst. A stream's `past` is brought up to date if the run succeeds.
    A finished picture comes as `codes` of that type. `fuse` may join steps, once all are prepared.
    """
    stages, chain = stages_for(frame, stages), Chain(frame, pool, progress)
    run, prepared = Preparation(chain), list[Prepared]()
    memories, merging = dict[str, Memory](), set[str]()

    def brought_to(name: str) -> list[Source]:
        if len(prepared) != list(stages).index(name):
            raise ValueError("it asked for the other frames after `prepare`")
        merging.add(name)
        return [_source_of(other, pool, prepared, name, stages[name]) for other in others]

    with about(frame.metadata.source):
        for name, stage in stages.items():
            source = run.source_for(name, stage)
            burst = cache(partial(brought_to, name))
            source = replace(source, overview=cache(source.overview), others=burst)
            if past:
                memories[name] = Memory(past.arrays.get(name, {}), chain.bounds)
                source = replace(source, previous=past.applied.get(name, {}), memory=memories[name])
            prepared.append(run.add(name, stage, source))
        if others and not merging:
            raise ConfigError(
                f"No stage of this pipeline merges frames, so {len(others)} of the burst's "
                f"{len(others) + 1} would be ignored. Give one frame, or add a stage that merges."
            )
        if fuse:
            fuse(chain, prepared)
        metadata, seconds = run.metadata, {each.name: each.seconds for each in prepared}
        prepared.clear()  # its sources can hold overviews and frames that are no longer needed

        area, worked = chain.bounds, bool(chain.steps) or chain.frame is not frame
        recropped = metadata.crop != frame.metadata.crop
        if cut and metadata.crop and (worked or recropped) and not chain.domain.is_mosaic:
            area, metadata = metadata.crop, metadata.cut()
        samples = chain.compute(area, codes if worked and chain.domain is Domain.DISPLAY else None)

    if past:
        past.arrays = {name: memory.handed_on() for name, memory in memories.items()}
        past.applied = dict(past.applied) | {
            name: metadata.applied[name]
            for name, stage in stages.items()
            if stage.remembers(metadata.applied[name])
        }
    totals = {name: sum(parts) for name, parts in seconds.items()}
    return Frame(samples, chain.domain, replace(metadata, seconds=totals))


def run_alone(stage: Stage, frame: Frame) -> Frame:
    stages = {stage.default_name(): stage}
    return run_stages(stages, inspected(stages, frame), TilePool.of())


def _source_of(
    other: Frame, pool: TilePool, earlier: Sequence[Prepared], name: str, stage: Stage
) -> Source:
    """A burst's other frame at this stage. It has its own steps, and holds no result."""
    run = Preparation(Chain(other, pool, keeps=False))
    with about(other.metadata.source):
        for each in earlier:
            with blaming(each.name, each.stage):
                own = each.stage.for_burst(each.step.applied)
            run.add(each.name, own, run.source_for(each.name, own))
        return run.source_for(name, stage)
