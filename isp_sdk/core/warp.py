"""A lens's distortion and lateral colour, as DNG's three Warp opcodes state them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import ArrayLike, NDArray

Positions = NDArray[np.float64]


class PlaneWarp(NamedTuple):
    """One colour's figures. The radius r is 1 at the corner farthest from the optical centre."""

    radial: tuple[float, ...]
    """Of 1, r, r² and so on; for a fisheye, of the same powers of atan(r)."""
    tangential: tuple[float, float] = (0.0, 0.0)
    """The specification's kt0 and kt1."""
    valid_radii: tuple[float, float] = (0.0, 1.0)
    """Outside these, the radial factor keeps the value that it has at the nearer one."""


@dataclass(frozen=True)
class Warp:
    """Says where in the captured frame each pixel of the corrected one is found."""

    planes: tuple[PlaneWarp, ...]
    """For red, green and blue, or one for all."""
    centre: tuple[float, float] = (0.5, 0.5)
    """The optical centre, as fractions of the frame's height and width."""
    fisheye: bool = False
    reciprocal: bool = False
    """Whether the radial polynomial divides, in place of multiplying."""

    def source_positions(
        self,
        rows: ArrayLike,
        columns: ArrayLike,
        plane: int,
        shape: tuple[int, int],
        pixel_aspect: float = 1.0,
    ) -> tuple[Positions, Positions]:
        """The rows and columns to sample, for these of the corrected frame. They broadcast.

        Whole numbers are pixels. `shape` is the frame's before any crop, and `pixel_aspect` is a
        pixel's width over its height. Results may lie outside the frame. As in Adobe's DNG SDK,
        a centre of 0.5 lies at index `size / 2`, half a pixel past the frame's middle.

        >>> barrel = Warp((PlaneWarp(radial=(1, 0, -0.1)),))
        >>> np.round(barrel.source_positions(0, 0, plane=1, shape=(60, 80)), 3).tolist()
        [3.0, 4.0]
        """
        figures = self.planes[plane if len(self.planes) > 1 else 0]
        centre = np.multiply(shape, self.centre)
        square_shape = np.array([np.floor(shape[0] / pixel_aspect + 0.5), shape[1]])
        reach = np.maximum(self.centre, np.subtract(1, self.centre))
        farthest = np.hypot(*(square_shape * reach))
        y = np.subtract(rows, centre[0]) / (farthest * pixel_aspect)
        x = np.subtract(columns, centre[1]) / farthest
        squared = np.minimum(x * x + y * y, 1)

        radius = np.sqrt(squared).clip(*figures.valid_radii)
        if self.fisheye:
            factor = polyval(np.arctan(radius), figures.radial) / np.maximum(radius, 1e-12)
        else:
            factor = polyval(radius, figures.radial) ** (-1.0 if self.reciprocal else 1.0)
        kt0, kt1 = figures.tangential
        source_y = y * factor + kt0 * (squared + 2 * y * y) + 2 * kt1 * x * y
        source_x = x * factor + kt1 * (squared + 2 * x * x) + 2 * kt0 * x * y
        return centre[0] + source_y * farthest * pixel_aspect, centre[1] + source_x * farthest
