"""What each source says of a capture, kept apart so that precedence is worked out in one place."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.cfa import CFA, Site
from isp_sdk.core.companding import Companding
from isp_sdk.core.quad_exposures import QuadExposures

Origin = Literal["caller", "pipeline", "profile", "samples", "file"]
Part = Literal["cfa", "events", "black", "white", "companding", "quad_exposures"]


class Layer(NamedTuple):
    """One source's word. It is silent on each part that is None."""

    cfa: CFA | None = None
    """Event sites in it count as the layer's, unless `events` gives others."""
    events: tuple[Site, ...] | None = None
    """Counted from a red quad, so they can be placed only once the true pattern is known."""
    black: float | NDArray[np.float64] | None = None
    """In codes: one level, or (rows, columns, planes) as `Levels` holds it."""
    white: float | None = None
    assumed_events: tuple[Site, ...] | None = None
    """For quads on which no layer states event sites and the samples show none."""
    gains: tuple[float, float, float] | None = None
    """A white balance that the pipeline will apply, which tells the light."""
    noise: tuple[float, float] | None = None
    """The (shot, read) that a later stage is given, which weighs a quad's exposures too."""
    companding: Companding | None = None
    quad_exposures: QuadExposures | None = None

    def states(self, part: Part) -> bool:
        marked = part == "events" and self.cfa is not None and bool(self.cfa.events)
        return marked or getattr(self, part) is not None

    def over(self, lower: Layer) -> Layer:
        """This layer, completed from another."""
        return lower._replace(**{k: v for k, v in self._asdict().items() if v is not None})


class Layers(NamedTuple):
    """From the highest rank down. The samples speak only where the file is silent or wrong.

    >>> Layers(pipeline=Layer(black=60), profile=Layer(black=64, white=1000)).origin("black")
    'pipeline'
    """

    caller: Layer = Layer()
    pipeline: Layer = Layer()
    profile: Layer = Layer()
    samples: Layer = Layer()
    file: Layer = Layer()
    """A file's own metadata, or the levels that came with a buffer."""

    def origin(self, part: Part) -> Origin | None:
        """The source that decides a part. None if no layer states it."""
        return next((name for name in _ORIGINS if getattr(self, name).states(part)), None)

    def is_given(self, part: Part) -> bool:
        """Whether a person has stated it, so that the samples may not overrule it."""
        return self.origin(part) in ("caller", "pipeline", "profile")

    def adding(self, origin: Origin, layer: Layer) -> Layers:
        return self._replace(**{origin: layer.over(getattr(self, origin))})

    def as_read(self) -> Layers:
        """What a reader passed to `Frame.from_array` is the file's word, not the caller's."""
        return self._replace(caller=Layer(), file=self.caller.over(self.file))

    @property
    def unplaced_events(self) -> tuple[Site, ...] | None:
        """The sites that a flag or the pipeline gives, which reading leaves out of the pattern."""
        origin = self.origin("events")
        return {"caller": self.caller.events, "pipeline": self.pipeline.events}.get(origin or "")


_ORIGINS: tuple[Origin, ...] = ("caller", "pipeline", "profile", "samples", "file")


def own_events(cfa: CFA) -> Layers:
    """For a file that states its event sites, or that it has none."""
    return Layers(file=Layer(events=tuple(cfa.event_sites())))
