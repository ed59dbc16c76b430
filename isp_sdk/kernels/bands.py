"""A picture as bands of rows, top to bottom, each small enough to stay in cache."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Band = NDArray[Any]

_BAND_PIXELS = 48_000


def band_height(width: int) -> int:
    return max(1, _BAND_PIXELS // max(width, 1))


def as_bands(result: Band | Iterator[Band]) -> Iterator[Band]:
    return result if isinstance(result, Iterator) else iter([result])


def cut(bands: Iterable[Band]) -> Iterator[Band]:
    """Views, of which none is much too large for the cache."""
    for band in bands:
        step = band_height(band.shape[1])
        step = len(band) if len(band) <= 2 * step else step
        yield from (band[top : top + step] for top in range(0, len(band), step))


def cropped(
    bands: Iterable[Band], height: int, width: int, top: int = 0, left: int = 0
) -> Iterator[Band]:
    """Stops asking for bands once it has all that it needs."""
    for band in bands:
        if len(kept := band[max(top, 0) :][:height, left : left + width]):
            yield kept
        top, height = top - len(band), height - len(kept)
        if not height:
            return


def joined(bands: Iterable[Band], height: int) -> Band:
    """A lone band is not copied."""
    whole, top = np.empty(0), 0
    for band in bands:
        if len(band) == height:
            return band
        if not top:
            whole = np.empty((height, *band.shape[1:]), band.dtype)
        whole[top : top + len(band)] = band
        top += len(band)
    return whole
