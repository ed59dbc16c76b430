"""The raw frames that another program writes to a pipe."""

import logging
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain, count
from pathlib import Path
from tempfile import gettempdir
from typing import IO, Any

from isp_sdk.core.errors import ConfigError, InputError, about
from isp_sdk.core.frame import Frame
from isp_sdk.core.geometry import check_size
from isp_sdk.io.atomic import writing
from isp_sdk.io.clip_frame import (
    ClipFrame,
    cut_off,
    frame_bytes,
    no_such_frame,
    read_alone,
    whole_layout,
)
from isp_sdk.io.shots import Shots

_log = logging.getLogger(__name__)

_LARGEST_FRAME = 2 << 30  # bytes, which are set aside before any arrive


class PipedClip:
    """A dump that can be read only once. What `opening` has seen waits in the file `spool`."""

    def __init__(
        self,
        pipe: IO[bytes],
        name: str,
        read_options: Mapping[str, Any],
        shots: Shots,
        spool: IO[bytes],
    ) -> None:
        self._pipe, self._name, self._options, self._spool = pipe, name, read_options, spool
        self._layout = layout = whole_layout(read_options)
        self._shots, self._start = shots, layout.frame or 0
        if not (layout.size and layout.format):
            raise ConfigError(
                f"{name}: a pipe holds headerless frames. Give their --size and --format, "
                "or a --sensor that has them."
            )
        self._frame_bytes, self._spare_bytes = frame_bytes(layout), 0
        with about(name):
            check_size(*layout.size[::-1])
            if self._frame_bytes > _LARGEST_FRAME:
                raise InputError("a frame is past the limit of 2 GiB. Check --size and --stride.")
            left = layout.offset or 0
            while left and (header := pipe.read(min(left, self._frame_bytes))):
                left -= len(header)
        skipped = sum(1 for _ in zip(range(self._start), self._arriving(), strict=False))
        if not (first := next(self._arriving(), None)):
            if skipped:
                raise no_such_frame(name, self._start, skipped)
            raise InputError(
                f"{name}: it ended after {self._spare_bytes:,} bytes, and a frame takes "
                f"{self._frame_bytes:,}. Check --size and --format, and the program that feeds it."
            )
        self._keep(first)

    def opening(self) -> Iterator[Frame]:
        numbers = count(self._start)
        yield from map(self._frame, self._kept(), numbers)
        for contents in self._arriving():
            self._keep(contents)
            yield self._frame(contents, next(numbers))

    def frames(self) -> Iterator[ClipFrame]:
        numbers = count(self._start)
        for frame in map(self._frame, chain(self._kept(), self._arriving()), numbers):
            yield ClipFrame(frame, 0)
        cut = [cut_off(self._name, self._spare_bytes)] if self._spare_bytes else []
        for note in (*cut, *self._shots.notes(next(numbers))):
            _log.info("%s", note)

    def _arriving(self) -> Iterator[bytes]:
        with about(self._name):
            while len(contents := self._pipe.read(self._frame_bytes)) == self._frame_bytes:
                yield contents
        self._spare_bytes += len(contents)

    def _keep(self, contents: bytes) -> None:
        with writing(Path(gettempdir())):
            self._spool.write(contents)

    def _kept(self) -> Iterator[bytes]:
        self._spool.seek(0)
        return iter(partial(self._spool.read, self._frame_bytes), b"")

    def _frame(self, contents: bytes, number: int) -> Frame:
        options = self._shots.completing(self._options, number)
        return read_alone(contents, self._name, self._layout, options)
