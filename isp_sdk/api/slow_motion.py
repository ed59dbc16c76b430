"""One blurred frame and its events, as a clip of sharp instants."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, repeat
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from isp_sdk.api.develop import Developer
from isp_sdk.api.pipeline import Picture, Pipeline
from isp_sdk.core.errors import ConfigError, InputError
from isp_sdk.core.frame import Frame
from isp_sdk.io.clip_frame import no_such_frame
from isp_sdk.io.events.reading import is_event_stream
from isp_sdk.io.kit.recording import recording_at
from isp_sdk.io.sequence import Gaps
from isp_sdk.io.shots import Shots
from isp_sdk.pipeline.tiles import Progress

_log = logging.getLogger(__name__)

_USUAL_INSTANTS = 24


class SlowMotionClip:
    """Each capture as several pictures: by default 24 of a lone one, and otherwise 1."""

    def __init__(
        self,
        developer: Developer,
        files: Sequence[Path],
        shots: Shots,
        instants: int | None,
        threads: int | None,
    ) -> None:
        if not developer.deblurs:
            raise ConfigError("--instants needs a deblur stage. Use --pipeline deblur.yaml.")
        self._developer, self._threads = developer, threads
        self._files = [path for path in files if not is_event_stream(path)]
        if not self._files:
            raise ConfigError(f"{files[0]} is an event stream. Name the capture that it goes with.")
        developer.check_count(len(self._files))
        self._shots, self._numbers = shots, {path: n for n, path in enumerate(self._files)}
        layout = developer.read_options.get("layout")
        if (
            layout and layout.frame is not None and recording_at(self._files[0])
        ):  # a kit has a file a frame
            if layout.frame >= len(self._files):
                raise no_such_frame(self._files[0].parent, layout.frame, len(self._files))
            options = {**developer.read_options, "layout": replace(layout, frame=None)}
            self._developer = replace(developer, read_options=options)
            self._files = self._files[layout.frame :][: 1 if instants else None]
        self._instants = instants or (_USUAL_INSTANTS if len(self._files) == 1 else 1)
        self.seconds = Counter[str]()
        """The time that each stage has taken so far."""
        self._pictures = self._developed()
        self._first = next(self._pictures)
        self.space = self._first.metadata.space

    def pictures(self, progress: Progress) -> Iterator[NDArray[np.uint8]]:
        """H × W × 3 codes."""
        gaps, pixels = Gaps(self._files), self._first.to_uint8()
        shape = pixels.shape
        for number, picture in enumerate(chain([self._first], self._pictures)):
            place, instant = divmod(number, self._instants)
            yield from repeat(pixels, 0 if instant else gaps.before(place) * self._instants)
            if (pixels := picture.to_uint8()).shape != shape:
                raise InputError(
                    f"{picture.metadata.source}: its size is not the first capture's. "
                    "Make a video of each size."
                )
            yield pixels
            progress((number + 1) / (self._instants * len(self._files)))
        for note in (*gaps.notes(), *self._shots.notes(len(self._numbers))):
            _log.info("%s", note)

    def _developed(self) -> Iterator[Picture]:
        noted = set[str]()
        for path in self._files:
            options = self._shots.completing(self._developer.read_options, self._numbers[path])
            frame = replace(self._developer, read_options=options).read(path)
            pipeline = self._developer.pipelines[self._developer.pick(frame)]
            for picture in slow_motion(pipeline, frame, self._instants, self._threads):
                self.seconds.update(picture.seconds)
                for note in picture.notes:
                    if note not in noted:
                        noted.add(note)
                        _log.info("%s: %s", path, note)
                yield picture


def slow_motion(
    pipeline: Pipeline, frame: Frame, instants: int, threads: int | None = None
) -> Iterator[Picture]:
    """The pictures at the middles of that many equal parts of the exposure.

    Successive frames' clips then join without showing an instant twice. A lone one is at
    `deblur.time`.
    """
    stages = pipeline.stages
    name = next(name for name, stage in stages.items() if "time" in stage.controls)
    for instant in range(instants):
        if instants > 1:
            time = (instant + 0.5) / instants
            stages = stages | {name: stages[name].model_copy(update={"time": time})}
        yield Pipeline(stages, device=pipeline.device).run(frame, threads=threads)
