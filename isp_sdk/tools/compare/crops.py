"""Where to look closely."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from isp_sdk.core.errors import ConfigError
from isp_sdk.core.geometry import Rect
from isp_sdk.tools.compare.entries import Pixels

_BLACK, _WHITE = 8, 247


class Crop(NamedTuple):
    title: str
    rect: Rect


def crop_around(x: int, y: int, side: int, shape: tuple[int, int]) -> Crop:
    if x >= shape[1] or y >= shape[0]:
        raise ConfigError(
            f"--crop {x},{y} lies outside the {shape[1]}×{shape[0]} picture. "
            "Count from its top left corner."
        )
    height, width = (min(side, size) for size in shape)
    top = min(max(y - height // 2, 0), shape[0] - height)
    left = min(max(x - width // 2, 0), shape[1] - width)
    return Crop("as asked", Rect(top, left, top + height, left + width))


def cut(pixels: Pixels, rect: Rect, shape: tuple[int, int]) -> Pixels:
    """From a picture of any size, the same part of the scene. A smaller one repeats its pixels."""
    rows, columns = (
        np.arange(rect[axis], rect[axis + 2]) * pixels.shape[axis] // shape[axis] for axis in (0, 1)
    )
    return np.asarray(pixels.take(rows, axis=0).take(columns, axis=1))


def telling_crops(pictures: Sequence[Pixels], side: int, shape: tuple[int, int]) -> list[Crop]:
    """Up to three that don't overlap: false colour, detail and noise show in different places."""
    height, width = (min(side, size) for size in shape)
    top, left = shape[0] % height // 2, shape[1] % width // 2
    cells = [
        Rect(y, x, y + height, x + width)
        for y in range(top, shape[0] - height + 1, height)
        for x in range(left, shape[1] - width + 1, width)
    ]
    merits = np.array([_merits([cut(p, cell, shape) for p in pictures]) for cell in cells])
    crops = []
    titles = ["where they differ most", "the most detail", "the plainest area"]
    for column, title in list(enumerate(titles))[len(pictures) < 2 :][: len(cells)]:
        best = int(merits[:, column].argmax())
        crops.append(Crop(title, cells[best]))
        merits[best] = -np.inf
    return crops


def _merits(cuts: list[Pixels]) -> tuple[float, float, float]:
    """From steps between neighbours, so that a difference of tone counts for little."""
    values = np.array(cuts, np.float32)
    steps = values - np.roll(values, (1, 1), axis=(1, 2))
    detail = float(np.abs(steps[0]).mean())
    lit = _BLACK < values[0].mean() < _WHITE
    return float(steps.var(axis=0).mean()), detail, -detail - 255 * (not lit)
