"""A picture as strips of upright rows, so that an encoder never holds a second copy of it."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from isp_sdk.core.frame import Frame
from isp_sdk.core.geometry import upright
from isp_sdk.core.threads import available_threads
from isp_sdk.io.pixels import picture_pixels

_Result = TypeVar("_Result")

_STRIP_PIXELS = 2**20
_JPEG_BLOCK = 8


class Strips:
    """What `picture_pixels` gives, converted a strip at a time."""

    def __init__(self, frame: Frame, dtype: DTypeLike) -> None:
        self.dtype, self._frame = np.dtype(dtype), frame
        metadata, shape = replace(frame.metadata, crop=None), frame.samples.shape[:2]
        self._plain = replace(metadata, orientation=1, pixel_aspect=1.0)
        # Stretching needs the rows around a strip, and is rare. What is no picture is refused.
        self._converted = (
            metadata.framing(shape).stretched_shape != shape
            or frame.domain.is_mosaic
            or metadata.levels is not None
        )
        self._samples = (
            picture_pixels(frame, dtype)
            if self._converted
            else upright(frame.samples, metadata.orientation)
        )
        self.height, self.width = self._samples.shape[:2]
        self.rows = _JPEG_BLOCK * max(1, _STRIP_PIXELS // (_JPEG_BLOCK * self.width))
        """Of each strip but the last."""

    def map(self, encode: Callable[[int, NDArray[Any]], _Result]) -> Iterator[_Result]:
        """In order, though computed on several threads.

        `encode` takes a strip's number and its pixels, which it may overwrite.
        """
        threads = _threads()
        with ThreadPoolExecutor(threads) as pool:
            pending: deque[Future[_Result]] = deque()
            for number in range(-(-self.height // self.rows)):
                pending.append(pool.submit(lambda n: encode(n, self._strip(n)), number))
                if len(pending) > threads:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)

    def _strip(self, number: int) -> NDArray[Any]:
        rows = self._samples[number * self.rows :][: self.rows]
        if self._converted:
            return rows
        return picture_pixels(Frame(rows, self._frame.domain, self._plain), self.dtype)


def _threads() -> int:
    """Keeps to the limit that `--threads` and batch workers set for the libraries."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return (
        max(1, min(int(limit), available_threads())) if limit.isdecimal() else available_threads()
    )
