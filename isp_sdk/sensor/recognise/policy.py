"""When the samples are searched, and how long a finding holds. A still is a stream of one frame."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from isp_sdk.core.frame import Frame
from isp_sdk.core.metadata import Metadata
from isp_sdk.sensor.recognise.cells import Cells
from isp_sdk.sensor.recognise.clipping import EarlyClipping
from isp_sdk.sensor.recognise.edges import JunkLines
from isp_sdk.sensor.recognise.events import EventSites
from isp_sdk.sensor.recognise.exposures import Exposures
from isp_sdk.sensor.recognise.finding import Finding, Search
from isp_sdk.sensor.recognise.focus import FocusPixels
from isp_sdk.sensor.recognise.misstated import MissingBlack, WrongPhase
from isp_sdk.sensor.recognise.patches import SMALLEST_PATCH
from isp_sdk.sensor.recognise.view import View

SEARCHES: tuple[Search[Any], ...] = (
    Exposures(),
    Cells(),
    FocusPixels(),
    EventSites(),
    JunkLines(),
    EarlyClipping(),
    WrongPhase(),
    MissingBlack(),
)
"""Each rests on those before it: all go by the true colours, and focus pixels pass for events."""

_VIEWS = 3  # that are searched in full
_FRAMES_A_TURN = 20  # after that, between one search and the next


@dataclass(frozen=True, eq=False)
class Findings:
    """What the frames so far have shown of their sensor.

    A flaw stays while the scene changes. So a finding is held until a frame contradicts it, and
    a flaw that one scene hides is sought again in the next few, and now and then ever after.
    """

    held: Mapping[str, Finding[Any]] = field(default_factory=dict)
    """By the search's name."""
    frames: int = 0
    views: int = 0
    """The different, well lit scenes that have been searched."""
    last_view: View | None = None
    final: bool = False
    """Whether later frames take what is held as it is, as a burst's take their reference's."""

    def after(
        self, frame: Frame, searches: Sequence[Search[Any]] = SEARCHES
    ) -> tuple[Metadata, Findings]:
        """The frame's metadata under all that is certain, and what is known with this frame."""
        wanted = frame.metadata.detect and min(frame.bounds.shape) >= SMALLEST_PATCH
        view = self._new_view(frame)
        turn, wait = divmod(self.frames, _FRAMES_A_TURN)
        in_turn = None if wait else searches[turn % len(searches)]
        held, afresh = dict[str, Finding[Any]](), view is not None
        for search in searches:
            metadata = frame.metadata
            fits = wanted and (search.takes_quad_exposures or not metadata.has_quad_exposures)
            if fits and search.name not in metadata.looked_for and search.is_open(frame):
                before = self.held.get(search.name)
                due = afresh or search is in_turn or not search.shows_in_any_scene
                finding = before if self.final else _reviewed(search, frame, before, due)
                afresh |= finding is not before and any(f and f.certain for f in (finding, before))
                metadata = replace(metadata, looked_for=metadata.looked_for | {search.name})
                if finding:
                    held[search.name] = finding
                    if finding.certain:
                        metadata = search.apply(metadata, finding.value)
                    metadata = metadata.noting(finding.note)
            frame = replace(frame, metadata=search.settle(metadata))
        views = self.views + bool(view and view.is_well_lit)
        return frame.metadata, replace(
            self, held=held, frames=self.frames + 1, views=views, last_view=view or self.last_view
        )

    def has_news_over(self, earlier: Findings) -> bool:
        """Whether a finding has come or gone since, or the first well lit frame."""
        return self.held != earlier.held or bool(self.views) != bool(earlier.views)

    def _new_view(self, frame: Frame) -> View | None:
        if self.final or self.views >= _VIEWS:
            return None
        view = View.of(frame)
        return None if self.last_view and view.is_like(self.last_view) else view


def _reviewed(
    search: Search[Any], frame: Frame, held: Finding[Any] | None, due: bool
) -> Finding[Any] | None:
    if not (held and held.certain):
        return search.seek(frame) if due else held
    if search.contradicts(frame, held.value):
        return search.seek(frame)
    found = search.seek(frame) if due else None
    return found if found and found.certain and search.supersedes(found.value, held.value) else held
