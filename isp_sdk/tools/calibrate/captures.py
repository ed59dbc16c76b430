"""The frames that a step measures."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.errors import InputError, about
from isp_sdk.core.frame import Frame
from isp_sdk.core.levels import Levels
from isp_sdk.tools.calibrate.matching import check_one_camera

Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]
Reader = Callable[[Path, int | None], Frame]

MAX_FRAMES = 64
MAX_SAMPLES = 10**9
SMALLEST_SIDE = 32
NEARLY_WHITE = 0.985


def read_frames(paths: Sequence[Path], read: Reader, only: int | None) -> list[Frame]:
    """Every frame of every file, unless `only` picks one. All must be of one kind."""
    frames: list[Frame] = []
    for path in paths:
        first = read(path, only or 0)
        count = first.metadata.frames_in_file if only is None else 1
        # A kit's recording can't be cut short as a file can, so its frames are thinned out.
        room = max(min(MAX_FRAMES, MAX_SAMPLES // first.samples.size) // len(paths), 1)
        indices = range(0, count, -(-count // room) if path.is_dir() else 1)
        total = len(frames) + len(indices)
        with about(path):
            _check(first, frames[0] if frames else first)
            if total > MAX_FRAMES or total * first.samples.size > MAX_SAMPLES:
                raise InputError(
                    f"{total} frames are past the limit of {MAX_FRAMES} frames and "
                    f"{MAX_SAMPLES // 10**6} MP in all. Give fewer, or pick one with --frame."
                )
        frames.append(first)
        for index in indices[1:]:
            frame = read(path, index)
            source = f"{frame.metadata.source}: frame {index}"
            frames.append(replace(frame, metadata=replace(frame.metadata, source=source)))
    check_one_camera(frames)
    return frames


def without_repeats(frames: Sequence[Frame], notes: list[str]) -> list[Frame]:
    """A copy would weigh twice in the mean, and has no noise against its original."""
    kept: list[Frame] = []
    for frame in frames:
        if original := next((one for one in kept if _same_samples(one, frame)), None):
            notes.append(
                f"{frame.metadata.source} repeats {original.metadata.source}, and is left out."
            )
        else:
            kept.append(frame)
    return kept


def _same_samples(one: Frame, other: Frame) -> bool:
    return all(map(np.array_equal, one.samples, other.samples))  # stops at the first unlike row


def _check(frame: Frame, first: Frame) -> None:
    if frame.metadata.gamma_encoded:
        raise InputError("its samples are gamma-encoded. Calibrate from linear captures.")
    if min(frame.bounds.shape) < SMALLEST_SIDE:
        raise InputError(f"it is too small to measure. Give {SMALLEST_SIDE} pixels a side or more.")
    own, wanted = (
        (f.samples.shape, f.metadata.depth, f.metadata.cfa and f.metadata.cfa.without_events())
        for f in (frame, first)
    )
    if own != wanted:
        raise InputError(
            f"its size, depth or pattern is not that of {first.metadata.source}. "
            "Give captures from one sensor in one mode."
        )


def levels_of(frame: Frame) -> Levels:
    assert frame.metadata.levels
    return frame.metadata.levels


def light_of(frame: Frame) -> Floats:
    """With black at 0 and white at 1."""
    return levels_of(frame).normalise(frame.samples, frame.bounds)


def codes_of(frame: Frame) -> Floats:
    """Linearised, with no black level taken off."""
    table = levels_of(frame).table
    codes = frame.samples if table is None else table.take(frame.samples, mode="clip")
    return np.nan_to_num(codes.astype(np.float32), copy=False, posinf=0, neginf=0)


def clipped(frame: Frame, usable: Mask) -> Mask:
    """At the white level, or at a lower one where noisy samples pile up."""
    blown, codes = light_of(frame) >= NEARLY_WHITE, frame.samples
    if codes.dtype.kind == "f":
        return blown
    kept = codes[usable]
    top = int(np.percentile(kept, 99.9, method="higher"))
    below = np.count_nonzero((kept < top) & (kept >= top - max(2, top // 200)))
    period = frame.metadata.cfa.shape[1] if frame.metadata.cfa else 1
    rows = codes[::5].astype(np.float32)
    bends = rows[:, : -2 * period] - 2 * rows[:, period:-period] + rows[:, 2 * period :]
    # A simulated patch piles up too, but among patches that have no noise either.
    unpiled = np.abs(bends[(usable & (codes < top))[::5, period:-period]])
    noisy = (unpiled > 1).sum() > 0.7 * unpiled.size
    return blown | (codes >= top) if noisy and np.count_nonzero(kept == top) > 2 * below else blown
