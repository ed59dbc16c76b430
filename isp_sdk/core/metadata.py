"""All that is known about a frame besides its samples, in three parts by how long each holds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from isp_sdk.core.capture import CaptureFacts
from isp_sdk.core.sample_state import SampleState

Applied = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True, eq=False, kw_only=True)
class RunReport:
    """What one run has to tell."""

    notes: tuple[str, ...] = ()
    """What was assumed, found or skipped."""
    applied: Applied = field(default_factory=dict)
    """The values that each stage resolved, by the stage's name."""
    seconds: Mapping[str, float] = field(default_factory=dict)
    """The time that each stage took, summed over the threads."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Metadata(CaptureFacts, SampleState, RunReport):
    """The parts are bases, not members, since plugins call `replace(metadata, cfa=None)`."""

    def noting(self, note: str) -> Metadata:
        """A copy with a note for the user, which is given once however often it is made."""
        return self if note in self.notes else replace(self, notes=(*self.notes, note))
