"""Finds the layouts under which some bytes look like a picture."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.buffers.layout import GROUPS, Layout
from isp_sdk.core.buffers.layout_checks import has_row_ends
from isp_sdk.core.buffers.packing import view_rows
from isp_sdk.core.errors import InputError

Bytes = NDArray[np.uint8]
Period = tuple[int, int]
Strides = NDArray[np.intp]

PAGE = 4096

_WIDEST_MODE = 4  # times the stated stride
_SAMPLED_BYTES, _SAMPLED_ROWS, _SAMPLED_COLUMNS = 512, 12, 1024
_BEST_STRIDES = 4
_PLAINLY_CLOSER = 0.1  # in the mean logarithm of the differences
_PICTURE_LIKE = 0.7  # noise has a roughness of 1
_SMOOTHER = 0.8
_BLOCK = 16  # pixels a side, over which a texture evens out
_SAME_SCENE = 0.3  # of the step from row to row
_MISPACKED_PERIODS = (24, 40, 56)  # pixels, for groups of 3, 5 and 7 bytes


def check_other_layouts(data: Bytes, layout: Layout, period: Period) -> None:
    """Refuses bytes that are more than one frame, if they are a picture only in wider rows."""
    assert layout.size
    height, stride = layout.size[1], layout.stride or layout.row_bytes
    data, layout = data[layout.offset :], replace(layout, stride=stride, offset=0, frame=0)
    # Later frames may be brighter, so only the first is judged. A larger mode has no fewer rows.
    first, rest = data[: height * stride], data[height * stride :]
    wider = np.arange(stride + 1, min(len(data) // height, _WIDEST_MODE * stride) + 1)
    if not (wider.size and np.ptp(rest[: 2 * stride])):
        return
    others = layouts_at(first, lining_up(first, wider, period, closer_than=stride))
    if not (scores := {one: relative_roughness(first, one, period) for one in others}):
        return
    best, own = min(scores, key=scores.__getitem__), relative_roughness(first, layout, period)
    if _bears_itself_out(data, layout, period):
        # Only the same width in another format is left, and it must beat ours at any stride.
        if best.row_bytes != Layout(size=layout.size, format=best.format).row_bytes:
            return
        own = min([own, *(score for one, score in scores.items() if one.format == layout.format)])
    if scores[best] < min(_PICTURE_LIKE, _SMOOTHER * own) and own < math.inf:
        raise InputError(
            f"its {len(data):,} bytes are more than a frame of this layout, and its rows line up "
            f"only {best.stride} bytes apart. Check the size, the format and the stride; "
            "if they are right, name a frame: --frame 0."
        )


def _bears_itself_out(data: Bytes, layout: Layout, period: Period) -> bool:
    """A texture lines up at many strides, so what speaks for the stated one comes first.

    Its rows end where the picture's do, or it gives whole frames that show much the same.
    """
    assert layout.size and layout.format and layout.stride
    (pixels, size), height = GROUPS[layout.format], layout.size[1]
    with_padding = replace(layout, size=(layout.stride // size * pixels, height))
    if has_row_ends(view_rows(data, with_padding), period):
        return True
    if -len(data) % (height * layout.stride) > layout.stride - layout.row_bytes:
        return False
    down, across = height // _BLOCK, layout.size[0] // _BLOCK
    first, second = (
        np.array(
            [
                view_rows(data, replace(layout, frame=frame))[top : top + _BLOCK, : across * _BLOCK]
                for top in range(0, down * _BLOCK, _BLOCK * (down // _SAMPLED_ROWS or 1))
            ],
            np.float32,
        )
        for frame in (0, 1)
    )
    change = (first - second).reshape(len(first), _BLOCK, -1, _BLOCK).mean(axis=(1, 3))
    steps = first[:, period[0] % _BLOCK :] - first[:, : _BLOCK - period[0] % _BLOCK]
    return bool(np.abs(change).mean() < _SAME_SCENE * np.abs(steps).mean())


def lining_up(data: Bytes, strides: Strides, period: Period, closer_than: int = 0) -> list[int]:
    """The few strides at which bytes most resemble those of the same colour below them."""
    strides = np.append(strides[2 * period[0] * strides < len(data)], closer_than)
    if (room := len(data) - period[0] * strides.max()) <= 0:
        return []
    starts = np.random.default_rng(0).integers(0, room, _SAMPLED_BYTES)
    below = data[starts + period[0] * strides[:, None]].astype(np.float32)
    *mismatch, own = np.log1p(np.abs(below - data[starts])).mean(axis=1)
    best = np.argsort(mismatch)[:_BEST_STRIDES]
    return [int(strides[n]) for n in best if not closer_than or mismatch[n] < own - _PLAINLY_CLOSER]


def layouts_at(data: Bytes, strides: list[int]) -> Iterator[Layout]:
    """In every format, with all the whole rows and groups that there is room for."""
    for stride, (name, (pixels, size)) in product(strides, GROUPS.items()):
        # gige10 reads as gige12 does, less two bits, and any u16 is as smooth when read as u32.
        if stride >= size and name not in ("gige10", "u32", "u32be"):
            width, height = stride // size * pixels, len(data) // stride
            yield Layout(size=(width, height), format=name, stride=stride)


def relative_roughness(data: Bytes, layout: Layout, period: Period) -> float:
    """The steps between neighbours of one colour, over those between far samples of one colour."""
    codes, (down, across) = view_rows(data, layout), period
    height, width = codes.shape
    if height <= 2 * down or width <= 2 * across:
        return math.inf
    step = down * max(height // (_SAMPLED_ROWS * down), 1)
    upper = codes[:-down:step, :_SAMPLED_COLUMNS].astype(np.float32)
    lower = codes[down::step, :_SAMPLED_COLUMNS]
    near = max(np.abs(upper - lower).mean(), np.abs(upper[:, across:] - upper[:, :-across]).mean())
    # A wrong packing makes a pattern of its own, which must not pass for a picture's contrast.
    repeats = (math.lcm(across, pixels) for pixels in _MISPACKED_PERIODS)
    shifts = (max(upper.shape[1] // (2 * repeat), 1) * repeat for repeat in repeats)
    far = np.roll(upper, len(upper) // 2, axis=0)
    spread = min(
        (np.abs(upper[:, n:] - far[:, :-n]).mean() for n in shifts if n < upper.shape[1]), default=0
    )
    return float(near / spread) if spread else math.inf
