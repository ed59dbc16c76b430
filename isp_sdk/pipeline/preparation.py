"""Takes a frame through its stages' `prepare`, one stage after another."""

import time
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from isp_sdk.core.frame import BufferFrame, Frame, Samples
from isp_sdk.core.geometry import Rect
from isp_sdk.pipeline.chain import Chain
from isp_sdk.pipeline.guard import blaming, guarded
from isp_sdk.pipeline.needs import noting_holes, steps_to_meet
from isp_sdk.pipeline.stage import Stage
from isp_sdk.pipeline.statistics import Meter
from isp_sdk.pipeline.step import Source, Step


class Prepared(NamedTuple):
    """One stage of a run, with its values resolved."""

    name: str
    stage: Stage
    source: Source
    step: Step
    seconds: list[float]


class Preparation:
    """Each stage gets a source and gives a step, which joins the chain."""

    def __init__(self, chain: Chain) -> None:
        self.chain, self.metadata, self._captured = chain, chain.frame.metadata, chain.frame
        self._meter = Meter(chain, self.metadata)
        self._inpainting: Step | None = None

    def source_for(self, name: str, stage: Stage) -> Source:
        """The next stage's input, once its needs are met."""
        chain = self.chain
        for step in steps_to_meet(name, stage, chain.domain, self.metadata):
            chain.add(step, chain.domain)
            self.metadata = step.metadata
        period = self.metadata.cfa.shape if self.metadata.cfa else (1, 1)
        return Source(
            domain=chain.domain,
            metadata=self.metadata,
            shape=chain.bounds.shape,
            read=partial(self._read, chain.frame, chain.steps, chain.bounds),
            overview=lambda: chain.overview(period, (chain.frame, chain.steps)),
            probe=partial(chain.probe, period),
            statistics=partial(self._meter.statistics, self.metadata),
            measured=self._meter.frame,
            device=chain.pool.device,
            threads=chain.pool.threads,
        )

    def add(self, name: str, stage: Stage, source: Source) -> Prepared:
        chain, gives, started = self.chain, stage.domains[source.domain], time.perf_counter()
        with blaming(name, stage):
            step = noting_holes(name, stage.prepare(source), source, gives)
            after = step.metadata_after(source, gives)
        has_levels = source.domain.is_raw and "white" in step.applied
        if has_levels and isinstance(self._captured, BufferFrame):
            self._captured.check_white(step.applied["white"])
        if source.memory:
            source.memory.halo = step.halo
        if step.refills_holes and chain.steps and chain.steps[-1] is self._inpainting:
            chain.steps = chain.steps[:-1]

        seconds = [time.perf_counter() - started]
        step = guarded(name, stage, replace(step, metadata=after), source, seconds)
        chain.add(step, gives)
        if after.events_filled > self.metadata.events_filled and stage.keeps_statistics:
            self._inpainting = step
        self.metadata = replace(after, applied={**self.metadata.applied, name: step.applied})
        widens = after.hdr_stops != source.metadata.hdr_stops  # as a bracket's merge does
        if (step.apply or step.resample) and (widens or not stage.keeps_statistics):
            self._meter = Meter(chain, self.metadata)
        return Prepared(name, stage, source, step, seconds)

    def _read(
        self,
        frame: Frame,
        steps: tuple[Step, ...],
        bounds: Rect,
        region: Rect,
        repaired: bool = True,
    ) -> Samples:
        region = Rect(*map(int, region))
        if region.is_empty or region.intersection(bounds) != region:
            raise ValueError(f"it asked to read {region}, of an input that is {bounds}")
        return self.chain.pool.read(frame, steps if repaired else _without_repairs(steps), region)


def _without_repairs(steps: tuple[Step, ...]) -> tuple[Step, ...]:
    """Those stay after which a step would carry a wrong sample to its neighbours."""
    spreading = (n for n, step in enumerate(steps, 1) if not (step.repairs or step.is_pointwise))
    kept = max(spreading, default=0)
    return steps[:kept] + tuple(step for step in steps[kept:] if not step.repairs)
