"""Finds the layouts under which some bytes look like a picture, to suggest them in a refusal."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.buffers.layout import GROUPS, Layout
from isp_sdk.core.buffers.packing import view_rows
from isp_sdk.core.geometry import MAX_SIDE

Bytes = NDArray[np.uint8]
Period = tuple[int, int]

PAGE = 4096
_SMALLEST_SIDE, _WIDEST_ASPECT = 16, 4
_SAMPLED_ROWS, _SAMPLED_COLUMNS = 12, 1024
_PICTURE_LIKE = 0.6  # noise has a roughness of 1
_NEARLY_AS_GOOD, _CLEARLY_SMOOTHER = 1.3, 0.7
_MISPACKED_PERIODS = (24, 40, 56)  # pixels, for groups of 3, 5 and 7 bytes
_MOST_SUGGESTED = 3


def suggestion(data: Bytes, stated: Layout, period: Period) -> str:
    """A sentence, after a space, on the smoothest layouts that fit; empty if there are none."""
    scores = {layout: _roughness(data, layout, period) for layout in _candidates(data, stated)}
    return _sentence(data, scores, _PICTURE_LIKE)


def better_suggestion(data: Bytes, stated: Layout, period: Period) -> str:
    """The same, for layouts under which the first frame's bytes are clearly smoother."""
    assert stated.size
    stride = stated.stride or stated.row_bytes
    has_spare_bytes, scores = len(data) > (stated.offset or 0) + stated.size[1] * stride, {}
    for layout in _candidates(data, stated):
        assert layout.size and layout.stride
        # Stripes can line up under a wider stride, but a larger mode has no fewer rows.
        too_short = has_spare_bytes and layout.size[1] < stated.size[1]
        if too_short or (layout.format, layout.stride) == (stated.format, stride):
            continue
        # Later frames may be brighter, which would flatter a layout that takes them in.
        rows = min(max(stated.size[1] * stride // layout.stride, 1), layout.size[1])
        scores[layout] = _roughness(data, replace(layout, size=(layout.size[0], rows)), period)
    own = _roughness(data, replace(stated, frame=None), period)
    return _sentence(data, scores, min(_PICTURE_LIKE, _CLEARLY_SMOOTHER * own) * (own < math.inf))


def _sentence(data: Bytes, scores: dict[Layout, float], limit: float) -> str:
    limit = min(limit, _NEARLY_AS_GOOD * min(scores.values(), default=0))
    best = sorted((layout for layout in scores if scores[layout] < limit), key=scores.__getitem__)
    listed = ", or ".join(_flags(data, layout) for layout in best[:_MOST_SUGGESTED])
    return listed and f" By its length and its rows, {listed} would fit."


def _roughness(data: Bytes, layout: Layout, period: Period) -> float:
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


def _candidates(data: Bytes, stated: Layout) -> Iterator[Layout]:
    start = stated.offset or 0
    length = len(data) - start
    if length <= 0:
        return
    strides = np.arange(_SMALLEST_SIDE, min(length // _SMALLEST_SIDE, 2 * MAX_SIDE) + 1)
    left_over = length % strides
    # Drivers align their rows, and round a buffer up to whole pages.
    paged = (length % PAGE == 0) & (left_over < PAGE) & (strides % 32 == 0)
    for stride in strides[(left_over == 0) | paged].tolist():
        for name, (pixels, size) in GROUPS.items():
            width, height = stride // size * pixels, length // stride
            if length % stride and name != stated.format:
                continue
            if stated.size and stated.size[1] == height and stated.size[0] <= width:
                yield Layout(size=stated.size, format=name, stride=stride, offset=start)
            elif max(width, height) <= min(_WIDEST_ASPECT * min(width, height), MAX_SIDE):
                whole = Layout(size=(width, height), format=name, stride=stride, offset=start)
                yield replace(whole, size=(_width_without_padding(data, whole), height))
    if stated.size and stated.format and not start:
        frame_size = stated.size[1] * (stated.stride or stated.row_bytes)
        if 0 < (header := length - frame_size) < min(frame_size // 8, PAGE * 16):
            yield replace(stated, stride=frame_size // stated.size[1], offset=header, frame=None)


def _width_without_padding(data: Bytes, layout: Layout) -> int:
    """Padding starts with bytes that are the same in every row. Stale data may follow them."""
    assert layout.size and layout.stride and layout.format
    (pixels, size), (width, height) = GROUPS[layout.format], layout.size
    rows = data[layout.offset :][: height * layout.stride].reshape(height, -1)
    constant = np.ptp(rows[:: height // 32 | 1], axis=0) == 0
    starts = np.flatnonzero(constant[:-1] & constant[1:])
    starts = starts[(starts % size == 0) & (starts > layout.stride // 2)]
    return min(width, int(starts[0]) // size * pixels) if starts.size else width


def _flags(data: Bytes, layout: Layout) -> str:
    flags: dict[str, Any] = {"size": "{}x{}".format(*layout.size or ()), "format": layout.format}
    if layout.format in ("u16", "u16be"):
        peak = int(view_rows(data, layout).max())
        flags["bits"] = next(bits for bits in (10, 12, 14, 16) if peak < 2**bits)
    flags["offset"] = layout.offset
    flags["stride"] = layout.stride != layout.row_bytes and layout.stride
    return " ".join(f"--{name} {value}" for name, value in flags.items() if value)
