"""Rows of tokens flow through the layers, which hold back only the few that they still need.

So the working set stays in cache, and a tile's height costs no memory.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from isp_sdk.runtime.architecture import WINDOW
from isp_sdk.runtime.packed.dense import Floats

_Item = TypeVar("_Item")


@dataclass(slots=True)
class Row:
    detail: Floats
    contrast: Floats
    trunk: Floats
    correction: Floats
    """Has a token of zeros at both ends, for the feedback convolution."""
    responses: Floats = field(init=False)


def with_neighbours(
    items: Iterable[_Item], view: Callable[[_Item], NDArray[Any]]
) -> Iterator[tuple[_Item, list[NDArray[Any]]]]:
    """Each item with the views of the row above, itself and the row below; zeros past the ends.

    A view is taken when its item arrives, before the caller can change it.
    """
    views: list[NDArray[Any]] = []
    waiting: list[_Item] = []
    for item in items:
        latest = view(item)
        views = [*(views[-2:] or [np.zeros_like(latest)]), latest]
        if waiting:
            yield waiting.pop(), views
        waiting.append(item)
    yield waiting.pop(), [*views[-2:], np.zeros_like(views[-1])]


def in_windows(items: Iterable[_Item], shift: int) -> Iterator[tuple[int, list[_Item]]]:
    """The rows of each band of windows, and the line of the window on which they start."""
    first_line = shift
    band: list[_Item] = []
    for item in items:
        band.append(item)
        if first_line + len(band) == WINDOW:
            yield first_line, band
            first_line, band = 0, []
    if band:
        yield first_line, band


def stack_band(rows: list[Floats], first_line: int, shift: int) -> Floats:
    """(WINDOW, tokens in whole windows, channels), with zeros where shifted windows overhang."""
    tokens, channels = rows[0].shape
    band = np.zeros((WINDOW, tokens + (WINDOW if shift else 0), channels), np.float32)
    for line, row in enumerate(rows, first_line):
        band[line, shift : shift + tokens] = row
    return band
