"""What a stream learns of its sensor from the samples, and holds for later frames."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from isp_sdk.api.statistics import FrameStatistics
from isp_sdk.core.buffers.layout_checks import sampled_rows
from isp_sdk.core.frame import BufferFrame, Frame
from isp_sdk.core.metadata import Metadata
from isp_sdk.pipeline.inspection import inspected
from isp_sdk.pipeline.stage import Stage
from isp_sdk.sensor.recognise.cells import spread_over_cells
from isp_sdk.sensor.recognise.clipping import with_white_at

_WELL_LIT = (0.02, 0.95)  # of white
_SOUGHT_ONCE = frozenset({"quads", "focus", "events", "edges"})
_PAST_CLIPPING = 1.03  # of the level: a sensor's columns clip a little apart
_HOT_SHARE = 0.001  # as many samples may pass that for being hot


@dataclass(frozen=True, eq=False)
class Findings:
    """The pattern is settled once. Clipping shows only in a blown area, so it is always sought."""

    settled: Metadata | None = None
    """Of the first frame that showed its pattern."""
    defects: NDArray[np.bool_] | None = None
    """The focus pixels and junk lines that were found in it."""
    clipping: tuple[float, float] | None = None
    """A white level as the frames state it, and the lower one at which they clip, in codes."""

    def inspect(self, stages: Mapping[str, Stage], frame: Frame) -> tuple[Frame, Findings]:
        """The frame, ready to run with its own levels and opcodes, and what is known after it."""
        ready = inspected(stages, self._with_clipping(self._with_pattern(frame)))
        known, found, levels = self, ready.metadata, frame.metadata.levels
        if levels and (level := found.layers.samples.white) is not None:
            known = replace(known, clipping=(float(levels.white.min()), level))
        else:
            known = replace(known, clipping=None)
        if self.settled is None and shows_its_pattern(ready):
            own, added = frame.metadata.defects, None
            if found.defects is not None and found.defects is not own:
                added = found.defects if own is None else found.defects & ~own
            known = replace(known, settled=found, defects=added)
        return ready, known

    def _with_pattern(self, frame: Frame) -> Frame:
        metadata, settled = frame.metadata, self.settled
        if settled is None:
            return frame
        seen = settled.layers.samples._replace(white=None)
        if seen.cfa:
            metadata = spread_over_cells(metadata, seen.cfa)
        if (found := self.defects) is not None:
            own = metadata.defects
            metadata = replace(metadata, defects=found if own is None else own | found)
        metadata = replace(
            metadata,
            cfa=settled.cfa,
            layers=metadata.layers.adding("samples", seen),
            looked_for=metadata.looked_for | _SOUGHT_ONCE,
        )
        if isinstance(frame, BufferFrame):  # a lit frame has borne out its white level
            frame = replace(frame, white_assumed=False)
        return replace(frame, metadata=metadata)

    def _with_clipping(self, frame: Frame) -> Frame:
        """Held through frames without a blown area, or the highlights' tone would flicker."""
        metadata, levels = frame.metadata, frame.metadata.levels
        if not (self.clipping and levels) or metadata.layers.is_given("white"):
            return frame
        white, level = self.clipping
        if levels.white.min() != white or white - level >= levels.span.min():
            return frame
        held = replace(frame, metadata=with_white_at(level, levels, metadata))
        # At another gain the sensor may reach further, and the old level would cut off highlights.
        return frame if FrameStatistics(held)._share_from(_PAST_CLIPPING) > _HOT_SHARE else held


def shows_its_pattern(frame: Frame) -> bool:
    """In a black, blown or blank frame, event sites and quads look like any other pixel."""
    light, levels = sampled_rows(frame.samples).astype(np.float32), frame.metadata.levels
    if levels:
        if levels.table is not None:
            light = levels.table.take(light.astype(np.intp), mode="clip").astype(np.float32)
        light = (light - levels.black.mean()) / levels.span.mean()
    darkest, lightest = _WELL_LIT
    return bool(np.mean((light > darkest) & (light < lightest)) > 0.5 and np.ptp(light) > darkest)
