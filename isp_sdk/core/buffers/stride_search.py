"""Finds the stride at which a buffer's rows line up, whatever its length."""

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.buffers.layout import GROUPS, Layout
from isp_sdk.core.buffers.layout_search import Bytes, Period

_SAMPLES = 1024
_WIDEST = 4  # times the stated stride
_SIDESTEP = 24  # pixels: a whole number of every format's groups, and of the usual patterns
_PLAINLY_BETTER = 0.2  # in the mean logarithm of the differences; chance gives about 0.04


def wider_stride(data: Bytes, layout: Layout, period: Period) -> int | None:
    """A larger mode's stride, if each sample resembles the one below it there, and not here.

    It must also resemble that one more than those further along the row, or stripes would pass.
    """
    assert layout.size and layout.format
    (width, height), (pixels, size) = layout.size, GROUPS[layout.format]
    data, own = data[layout.offset :], layout.stride or layout.row_bytes
    widest = min(len(data) // height, _WIDEST * own)
    sidestep = max(width // (8 * _SIDESTEP), 1) * _SIDESTEP // pixels * size
    room = height * own - period[0] * widest - sidestep - 2
    if widest <= own or room < 4 * _SAMPLES or period[0] * own <= sidestep:
        return None
    unit = 2 if layout.format in ("u16", "u16be") else 1
    kind = {"u16": "<u2", "u16be": ">u2"}.get(layout.format, "u1")
    values = data[: len(data) // unit * unit].view(kind)
    starts = np.random.default_rng(0).integers(0, room // unit, _SAMPLES)

    def mismatch(distances: NDArray[np.intp]) -> NDArray[np.float32]:
        below = values[starts + distances[:, None] // unit].astype(np.float32)
        return np.asarray(np.log1p(np.abs(below - values[starts])).mean(axis=1))

    def lines_up(stride: int) -> bool:
        straight, *aside = mismatch(period[0] * stride + np.array([0, -sidestep, sidestep]))
        return bool(straight < min(aside) - _PLAINLY_BETTER)

    # A camera app pays for this with every frame. Rows that line up leave only the multiples.
    strides = np.arange(own, widest + 1, own if lines_up(own) else 1)
    strides = strides[(strides == own) | (strides % size == 0) | (strides % 16 == 0)]
    scores = mismatch(period[0] * strides)
    best = int(strides[scores.argmin()])
    return best if scores.min() < scores[0] - _PLAINLY_BETTER and lines_up(best) else None
