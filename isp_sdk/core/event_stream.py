"""The changes of brightness that a sensor's event pixels report, and when frames were exposed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from isp_sdk.core.errors import InputError

PIECE = 1 << 20
"""About how many events a reader gives at a time."""
MAX_EVENTS = 1_000_000_000
MAX_DISORDER_US = 1000
"""How late an event may come. A sensor reads its rows in turn, and stamps them out of order."""

Ticks = tuple[int, float]
"""The time of the first frame of events, and from each to the next, in microseconds."""


class Events(NamedTuple):
    """Four arrays of one length. `Events.of` checks and converts them."""

    t: NDArray[np.int64]
    """Microseconds, from any origin."""
    x: NDArray[np.uint16]
    y: NDArray[np.uint16]
    """In the stored frame's pixels, or on the sites' own grid."""
    p: NDArray[np.int8]
    """+1 for brighter, −1 for darker."""

    @classmethod
    def of(cls, t: ArrayLike, x: ArrayLike, y: ArrayLike, p: ArrayLike) -> Events:
        """From arrays of any numeric type. A polarity of 0 is darker too.

        >>> Events.of([10, 25], [1, 3], [1, 3], [1, 0]).p.tolist()
        [1, -1]
        """
        t, x, y, p = map(_numbers, "txyp", (t, x, y, p))
        if not len(t) == len(x) == len(y) == len(p):
            raise InputError(
                f"t, x, y and p hold {len(t)}, {len(x)}, {len(y)} and {len(p)} values. "
                "Give each one value for every event."
            )
        if not ((p == 1) | (p == 0) | (p == -1)).all():
            raise InputError(
                f"p runs from {p.min():g} to {p.max():g}. Give 1 for brighter and −1 or 0 for "
                "darker, and check that the order is t, x, y, p."
            )
        signs = (p > 0).astype(np.int8) * np.int8(2) - np.int8(1)
        return cls(_microseconds("t", t), _coordinates("x", x), _coordinates("y", y), signs)

    def between(self, start: int, end: int) -> Events:
        """Views of those from `start` to `end`, both included."""
        part = slice(self.t.searchsorted(start), self.t.searchsorted(end, "right"))
        return Events(self.t[part], self.x[part], self.y[part], self.p[part])


@dataclass(frozen=True, eq=False)
class EventStream:
    """A recording, read piece by piece so that its length costs no memory."""

    read: Callable[[], Iterable[Events]]
    """Gives the events from the beginning, each time that it is called."""
    exposures: ArrayLike = ()
    """A start and an end in microseconds for each frame: of its first row, if the shutter rolls."""
    size: tuple[int, int] | None = None
    """The sensor's width and height, if the recording states them."""
    readout_us: int = 0
    """How much later than the first row the last is exposed."""
    _: KW_ONLY
    metavision_zero_us: int = 0
    """The time that Prophesee's own tools show as 0."""
    around: Callable[[tuple[int, int], Ticks | None], EventStream] | None = None
    """For a recording in many files: the stream of just those that a span of time needs."""
    tick_us: int = 0
    """For frames of events: the time between two, in which a site fires once at most."""
    filtered: bool = False
    """Whether each site sees the colour of its filter, and not luminance."""
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, events: Events, exposures: ArrayLike, *, readout_us: int = 0) -> EventStream:
        """From events in memory.

        >>> stream = EventStream.of(Events.of([10, 25], [1, 3], [1, 3], [1, 0]), [(0, 40)])
        >>> [len(events.t) for events in stream], stream.exposure_us.tolist()
        ([2], [[0, 40]])
        """
        return cls(lambda: [events], exposures, readout_us=readout_us)

    @property
    def exposure_us(self) -> NDArray[np.int64]:
        """`exposures`, checked, as frames × 2."""
        times = np.asarray(self.exposures)
        if times.size and (times.ndim > 2 or times.shape[-1:] != (2,)):
            raise InputError(
                f"exposure_us has the shape {times.shape}. Give a row of start and end for each "
                "frame."
            )
        times = _microseconds("exposure_us", _numbers("exposure_us", times.ravel())).reshape(-1, 2)
        if len(backwards := times[times[:, 1] <= times[:, 0]]):
            raise InputError(
                "an exposure starts at {} µs and ends at {} µs. Give its start and its end, "
                "not its length.".format(*backwards[0])
            )
        return times

    def __iter__(self) -> Iterator[Events]:
        """The pieces that hold events, in the order of time."""
        count, latest = 0, np.empty(0, np.int64)
        for events in self.read():
            if not len(events.t):
                continue
            if (events.t[1:] < events.t[:-1]).any() or (events.t[0] < latest).any():
                _check_order(np.concatenate([latest, events.t]), count - len(latest))
                order = np.argsort(events.t, kind="stable")
                t = np.maximum(events.t[order], latest) if count else events.t[order]
                events = Events(t, events.x[order], events.y[order], events.p[order])
            count, latest = count + len(events.t), events.t[-1:]
            check_length(count)
            yield events


def _check_order(times: NDArray[np.int64], before: int) -> None:
    reached = np.maximum.accumulate(times)
    if len(late := np.flatnonzero(reached - times > MAX_DISORDER_US)):
        raise InputError(
            f"its times are out of order: event {before + late[0] + 1} is at {times[late[0]]} µs, "
            f"after one at {reached[late[0]]} µs. Sort them by time."
        )


def check_length(count: int) -> None:
    """Also called with the count that a file claims, before any of it is read."""
    if count > MAX_EVENTS:
        raise InputError(
            f"it is past the limit of {MAX_EVENTS:,} events. Cut out the part around the frame."
        )


def _numbers(name: str, values: ArrayLike) -> NDArray[Any]:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" or np.squeeze(array).ndim > 1:
        raise InputError(
            f"{name} holds {array.dtype} in the shape {array.shape}. Give one row of numbers."
        )
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise InputError(f"{name} holds values that are not finite. Remove those events.")
    return array.ravel()


def _microseconds(name: str, times: NDArray[Any]) -> NDArray[np.int64]:
    if times.dtype.kind == "f" and ((times % 1).any() or (np.abs(times) >= 2**63).any()):
        raise InputError(
            f"{name} is not in whole microseconds. If it is in seconds, multiply it by 1e6 and "
            "round it."
        )
    return times.astype(np.int64, copy=False)


def _coordinates(name: str, values: NDArray[Any]) -> NDArray[np.uint16]:
    if values.dtype == np.uint16 or not len(values):
        return values.astype(np.uint16, copy=False)
    if values.min() < 0 or values.max() > 0xFFFF or (values % 1).any():
        raise InputError(
            f"{name} runs from {values.min():g} to {values.max():g}. Give whole pixels of the "
            "stored frame, counted from 0, and check that the order is t, x, y, p."
        )
    return values.astype(np.uint16)
