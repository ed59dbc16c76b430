"""Where pixels lie: in the frame that was captured, and in the upright picture."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from isp_sdk.core.geometry import Rect

Shape = tuple[int, int]


class Placement(NamedTuple):
    """Where a grid of pixels lies in the captured frame, after binning, cutting and resizing.

    >>> Placement().within(Rect(10, 0, 30, 40), (10, 20)).captured(0, axis=0).item()
    10.5
    """

    scale: tuple[float, float] = (1.0, 1.0)
    """Captured pixels to one of this grid's, down and across."""
    offset: tuple[float, float] = (0.0, 0.0)
    """Of this grid's top left corner."""
    exact: bool = True
    """False once a warp, or a plugin's own geometry, has moved pixels in another way."""

    def within(self, area: Rect, shape: Shape) -> Placement:
        """Of a grid of `shape` that spans `area` of this one."""
        scale = np.multiply(self.scale, area.shape) / shape
        offset = np.multiply(self.scale, area[:2]) + self.offset
        return Placement(tuple(scale.tolist()), tuple(offset.tolist()), self.exact)

    def captured(self, positions: ArrayLike, axis: int) -> NDArray[np.float64]:
        """From rows (axis 0) or columns (axis 1) of this grid. Whole numbers are pixel centres."""
        return np.asarray(np.add(positions, 0.5) * self.scale[axis] + self.offset[axis] - 0.5)

    def own(self, captured: ArrayLike, axis: int) -> NDArray[np.float64]:
        """The inverse of `captured`."""
        return np.asarray((np.add(captured, 0.5) - self.offset[axis]) / self.scale[axis] - 0.5)


class Framing(NamedTuple):
    """From stored pixels to the upright picture: a crop, a stretch to square pixels, a turn.

    >>> portrait = Framing(Rect(0, 0, 30, 40), orientation=6, pixel_aspect=1)
    >>> portrait.shape, portrait.unturned(Rect(0, 0, 5, 10))
    ((40, 30), Rect(top=20, left=0, bottom=30, right=5))
    """

    crop: Rect
    orientation: int
    """TIFF's code."""
    pixel_aspect: float

    @property
    def stretched_shape(self) -> Shape:
        """Of the crop with square pixels, before it is turned."""
        (height, width), aspect = self.crop.shape, self.pixel_aspect
        if abs(aspect - 1) <= 1e-3:
            return height, width
        return round(height * max(1 / aspect, 1)), round(width * max(aspect, 1))

    @property
    def shape(self) -> Shape:
        """Of the upright picture."""
        return self.turned(self.stretched_shape)

    def turned(self, shape: Shape) -> Shape:
        """An upright shape from a stored one, or the reverse."""
        return shape[::-1] if self.orientation > 4 else shape

    def unturned(self, box: Rect) -> Rect:
        """A part of the upright picture, in the stretched crop."""
        (top, left, bottom, right), (height, width) = box, self.stretched_shape
        if self.orientation > 4:
            top, left, bottom, right = left, top, right, bottom
        if self.orientation in (3, 4, 6, 7):
            top, bottom = height - bottom, height - top
        if self.orientation in (2, 3, 7, 8):
            left, right = width - right, width - left
        return Rect(top, left, bottom, right)

    def stored(self, box: Rect) -> Rect:
        """The stored pixels under a part of the upright picture."""
        inner = self.unturned(box).scaled(self.stretched_shape, self.crop.shape)
        return inner.moved(self.crop.top, self.crop.left)
