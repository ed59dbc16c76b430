"""Rectangles, orientations and the limit on a frame's size."""

from __future__ import annotations

from typing import Any, NamedTuple

from numpy.typing import NDArray

from isp_sdk.core.errors import InputError

MAX_PIXELS = 400_000_000
MAX_SIDE = 65_500  # the most that a JPEG encoder takes


class Rect(NamedTuple):
    """`bottom` and `right` lie just outside. All are in pixels.

    >>> Rect(top=0, left=10, bottom=30, right=50).shape
    (30, 40)
    """

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        """Its height and width."""
        return self.bottom - self.top, self.right - self.left

    @property
    def is_empty(self) -> bool:
        """Whether it holds no pixel."""
        return min(self.shape) <= 0

    def slices(self, within: Rect | None = None) -> tuple[slice, slice]:
        """Picks this rectangle from an array that holds `within`, or the whole frame."""
        top, left = within[:2] if within else (0, 0)
        return slice(self.top - top, self.bottom - top), slice(self.left - left, self.right - left)

    def intersection(self, other: Rect) -> Rect:
        """What lies in both. It is empty if they don't meet."""
        return Rect(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def held_within(self, bounds: Rect) -> Rect:
        """The intersection or, where they don't meet, the nearest row or column of `bounds`."""
        top, left = (min(max(self[a], bounds[a]), bounds[a + 2] - 1) for a in (0, 1))
        bottom, right = max(self.bottom, top + 1), max(self.right, left + 1)
        return Rect(top, left, min(bottom, bounds.bottom), min(right, bounds.right))

    def moved(self, down: int, across: int) -> Rect:
        """The same size, elsewhere."""
        return Rect(self.top + down, self.left + across, self.bottom + down, self.right + across)

    def scaled(self, shape: tuple[int, int], new_shape: tuple[int, int]) -> Rect:
        """The same part of a picture that is resized from `shape`, to the nearest pixel."""
        edges = (round(n * new_shape[i % 2] / shape[i % 2]) for i, n in enumerate(self))
        return Rect(*edges).held_within(Rect(0, 0, *new_shape))

    def grown(self, margin: int) -> Rect:
        """With this many more pixels on every side."""
        return Rect(
            self.top - margin, self.left - margin, self.bottom + margin, self.right + margin
        )

    def reduced(self, factor: int) -> Rect:
        """In a picture this many times smaller, with at least one pixel."""
        top, left, bottom, right = (n // factor for n in self)
        return Rect(top, left, max(bottom, top + 1), max(right, left + 1))

    def enlarged(self, factor: int) -> Rect:
        """In a picture this many times larger."""
        return Rect(*(n * factor for n in self))

    def aligned(self, step: int) -> Rect:
        """Grown until every side is a multiple of `step`."""
        return Rect(*(n - n % step for n in self[:2]), *(n + -n % step for n in self[2:]))


def check_size(height: int, width: int) -> None:
    """Called with the size that a file claims, before memory is taken for it."""
    if min(height, width) < 1:
        raise InputError(
            f"a size of {width}×{height} holds no pixels. Check the file and its size."
        )
    if height * width > MAX_PIXELS or max(height, width) > MAX_SIDE:
        raise InputError(
            f"{width}×{height} is past the limit of {MAX_PIXELS // 10**6} MP and {MAX_SIDE} pixels "
            "a side. If that is the true size, cut the capture into parts."
        )


def upright(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    """A view of the pixels as they are meant to be seen, by TIFF's orientation code."""
    if orientation in (3, 4, 6, 7):
        pixels = pixels[::-1]
    if orientation in (2, 3, 7, 8):
        pixels = pixels[:, ::-1]
    return pixels.swapaxes(0, 1) if orientation > 4 else pixels
