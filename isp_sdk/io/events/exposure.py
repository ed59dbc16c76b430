"""Takes one frame's events out of a stream, and refuses a stream that is not that frame's."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.cfa import CFA, repeat_tile
from isp_sdk.core.errors import InputError
from isp_sdk.core.event_stream import Events, EventStream
from isp_sdk.filters.deblur.sites import Piece

MAX_EXPOSURE_EVENTS = 100_000_000
_HARMLESS_SHIFT = 0.03  # of the exposure
_BINS = 20
_PLENTY = 1 << 16  # events of one piece, for telling when and where they lie
_LONGEST_SILENCE = 10  # exposures, before the first event or after the last


class Exposure(NamedTuple):
    """In microseconds. The last row starts and ends `readout` later than the first."""

    start: int
    end: int
    readout: int = 0

    @property
    def span(self) -> tuple[int, int]:
        return self.start + min(self.readout, 0), self.end + max(self.readout, 0)


def exposure_of(stream: EventStream, frame: int | None) -> tuple[int, int]:
    """Of the frame with that index, or of the only one."""
    exposures = stream.exposure_us
    if not len(exposures):
        raise InputError(
            "it has no exposure times. Give the frame's, in the stream's microseconds, "
            "with --set deblur.exposure=START,END."
        )
    if len(exposures) > 1 if frame is None else frame >= len(exposures):
        raise InputError(
            f"it has the exposure times of {len(exposures)} frames. Say which this is with "
            f"--set deblur.frame=N, from 0 to {len(exposures) - 1}."
        )
    start, end = exposures[frame or 0].tolist()
    return start, end


def on_own_clock(
    stream: EventStream, times: tuple[int, int], clock: Literal["auto", "file", "metavision"]
) -> tuple[int, int]:
    """An exposure that a person gave, on the file's clock or on that of Prophesee's tools."""
    (start, end), zero = times, stream.metavision_zero_us
    shifted = start + zero, end + zero
    if clock != "auto":
        return shifted if clock == "metavision" else times
    if zero <= _HARMLESS_SHIFT * (end - start):
        return times
    if start < zero:
        return shifted
    if any(events.t[-1] >= shifted[1] for events in stream):
        raise InputError(
            f"Metavision's tools show its times {zero:,} µs lower than it stores them, and the "
            "exposure lies within it on both clocks. Say which is meant, with "
            "--set deblur.clock=metavision or deblur.clock=file."
        )
    return times


def events_of(stream: EventStream, exposure: Exposure, shape: tuple[int, int]) -> list[Piece]:
    """Each event's time becomes a share of its own row's exposure, so no later step sees a roll.

    The whole stream is checked, but only these are kept.
    """
    height, width = shape
    if stream.size and tuple(stream.size) != (width, height):
        raise InputError(
            "its sensor is {}x{}, and the frame is {}x{}. Give events in the frame's own "
            "pixels or, if they have a grid of their own, its sites with --events.".format(
                *stream.size, width, height
            )
        )
    pieces, histogram, times = [], np.zeros(_BINS, np.int64), list[int]()
    for events in stream:
        times = [*(times[:1] or [int(events.t[0])]), int(events.t[-1])]
        _check_inside(events, shape)
        t, x, y, p = events.between(*exposure.span)
        shares = (t - exposure.start).astype(np.float32)
        pixels = y * np.uint32(width) + x
        if exposure.readout:
            shares -= y * np.float32(exposure.readout / max(height - 1, 1))
            kept = (shares >= 0) & (shares <= exposure.end - exposure.start)
            pixels, shares, p = pixels[kept], shares[kept], p[kept]
        shares /= np.float32(exposure.end - exposure.start)
        pieces.append((pixels, (shares + 1) * p))
        step = len(shares) // _PLENTY + 1
        bins = np.minimum(shares[::step] * _BINS, _BINS - 1).astype(np.uint8)
        histogram += step * np.bincount(bins, minlength=_BINS)
        if histogram.sum() > MAX_EXPOSURE_EVENTS:
            raise InputError(
                f"the exposure is past the limit of {MAX_EXPOSURE_EVENTS:,} events. "
                "Check its times, or cut the frame into parts."
            )
    if times:
        _check_times(exposure, times[0], times[1], histogram, len(stream.exposure_us) == 1)
    return pieces


def _check_inside(events: Events, shape: tuple[int, int]) -> None:
    if events.y.max() >= shape[0] or events.x.max() >= shape[1]:
        outside = np.flatnonzero((events.y >= shape[0]) | (events.x >= shape[1]))
        raise InputError(
            f"an event at x={events.x[outside[0]]}, y={events.y[outside[0]]} lies outside the "
            f"{shape[1]}x{shape[0]} frame. Check that the stream is this capture's, and that x "
            "and y are not swapped."
        )


def _check_times(
    exposure: Exposure, first: int, last: int, histogram: NDArray[np.int64], for_one_frame: bool
) -> None:
    """A long recording may well last a thousand exposures. One frame's stream does not."""
    (start, end), count = exposure.span, histogram.sum()
    length = end - start
    spans = f"its events run from {first} to {last} µs, and the exposure from {start} to {end} µs"
    for factor, unit in ((1e-3, "nanoseconds"), (1e3, "milliseconds"), (1e6, "seconds")):
        fits = max(abs(first * factor - start), abs(last * factor - end)) < length / 4
        if fits and (for_one_frame or not count):
            raise InputError(
                f"{spans}, so the events' times seem to be in another unit ({unit}). "
                "Give both in microseconds."
            )
    if max(first - end, start - last) > _LONGEST_SILENCE * length:
        raise InputError(
            f"{spans}, so none lies within it. Check that both are in microseconds on one clock, "
            "and that the stream is this capture's."
        )
    if not count:
        return
    # A scene comes to rest gradually, and stray events go on; a recording stops at full rate.
    for gap, bins in ((end - last, histogram[::-1]), (first - start, histogram)):
        busy = bins[np.flatnonzero(bins)[0] :]
        if gap > length / 10 and len(busy) > 1 and busy[1] > max(100, busy.mean() / 4):
            raise InputError(
                f"{spans}, so the stream is cut short. Copy it again, or check the exposure."
            )


def sites_of(pieces: list[Piece], shape: tuple[int, int], cfa: CFA | None) -> NDArray[np.bool_]:
    """The event pixels: the pattern's or, as on a DAVIS camera, wherever the events repeat."""
    fired = np.zeros(shape, np.bool_)
    for pixels, _ in pieces:
        fired.ravel()[pixels[:: len(pixels) // _PLENTY | 1]] = True
    holes = cfa.holes(*shape) if cfa and cfa.events else None
    if holes is not None and np.count_nonzero(fired & holes) >= 0.9 * np.count_nonzero(fired):
        return holes
    if not fired.any():
        return ~fired
    y, x = np.nonzero(fired)
    phases = np.bincount(y % 4 * 4 + x % 4, minlength=16).reshape(4, 4)
    used = phases > phases.max() / 8
    halved = 2 * y.max() < shape[0] and 2 * x.max() < shape[1]
    if holes is not None and (halved or not used.all()):
        raise InputError(
            "its events don't lie on the frame's event sites. Give x and y in the stored frame's "
            "pixels, counted from 0, or the true sites with --events."
        )
    return repeat_tile(used | (len(y) < 100), *shape)  # so few tell nothing
