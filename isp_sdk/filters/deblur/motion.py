"""How one layer of a region moved: a path for each cell, which starts out affine."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.filters.deblur.maps import CELL, Floats, halved, smooth
from isp_sdk.filters.deblur.path_blur import PathBlur

_POWERS = np.arange(1, 6)[:, None]
_STIFFNESS = 20  # the precision of a path as it is, in 1 / pixels²
_OVERSTEP = 1.5  # the picture has followed the wrong path a part of the way
_FITTED = np.linspace(0, 1, 12)


@dataclass(frozen=True)
class Motion:
    curves: Floats
    """Rows × columns of cells × 2 × powers of the time since `time`: x and y, from a pixel to
    where the point that it sees lies at `time`."""
    time: float

    @classmethod
    def of(cls, curves: NDArray[Any], time: float) -> "Motion":
        """From the first few powers."""
        margins = (0, 0), (0, 0), (0, 0), (0, len(_POWERS) - curves.shape[3])
        return cls(np.pad(curves, margins).astype(np.float32), time)

    @classmethod
    def affine(cls, curves: NDArray[Any], shape: tuple[int, ...], time: float) -> "Motion":
        """`curves` is terms × 2 × 3: the shift of a point (x, y, 1), as a polynomial in time."""
        shifts = np.moveaxis(np.polynomial.polynomial.polyval([time, *_FITTED], curves), -1, 0)
        places = np.pad(shifts, ((0, 0), (0, 1), (0, 0))) + np.eye(3)
        back = (places[0] @ np.linalg.inv(places[1:]) - np.eye(3))[:, :2]
        terms = np.tensordot(back, np.linalg.pinv((_FITTED - time) ** _POWERS), (0, 0))
        y, x = np.mgrid[: shape[0] // CELL, : shape[1] // CELL] * CELL + (CELL - 1) / 2
        middles = np.dstack([x, y, np.ones_like(x)])
        return cls(np.tensordot(middles, terms, (2, 1)).astype(np.float32), time)

    def shifts(self, times: Floats) -> Floats:
        """Rows × columns × 2 × times."""
        powers = ((times - self.time) ** _POWERS).astype(np.float32)
        return (self.curves.reshape(-1, len(powers)) @ powers).reshape(*self.curves.shape[:3], -1)

    @cached_property
    def reach(self) -> int:
        """The longest shift, in pixels."""
        return int(np.abs(self.shifts(np.linspace(0, 1, 5))).max()) + 1

    def unevenness(self) -> Floats:
        """For each cell, how far the ends of its path lie from its neighbours', in pixels."""
        ends = self.shifts(np.arange(2))
        squares = sum(np.square(np.gradient(ends, axis=axis)) for axis in (0, 1))
        return np.asarray(np.sqrt(np.mean(squares, axis=(2, 3))))

    def blur(self) -> PathBlur:
        """What turns the picture at `time` into the frame."""
        rows, columns = self.curves.shape[:2]
        blocks = halved(self.curves.reshape(rows, columns, -1))
        blocks = blocks.reshape(rows // 2, columns // 2, 2, -1)
        count = max(16, 2 * self.reach)
        return PathBlur(Motion(blocks, self.time).shifts((np.arange(count) + 0.5) / count))

    def distance(self, other: "Motion") -> Floats:
        """For each cell, how far apart the two paths get."""
        times = np.linspace(0, 1, 3)
        return np.asarray(np.abs(self.shifts(times) - other.shifts(times)).max(axis=(2, 3)))

    def towards(self, other: "Motion", shares: Floats) -> "Motion":
        return Motion(
            self.curves + shares[..., None, None] * (other.curves - self.curves), self.time
        )

    def bent(self, normal: Floats, bends: "Bends") -> tuple["Motion", float]:
        """After a step of Gauss and Newton, and that step's usual length in pixels.

        `normal` holds the equations of `compare`, which nearby cells pool.
        """
        normal = smooth(normal, 2)
        xx, xy, yy = (normal[..., [part]] / 2 for part in range(3))  # the two bends share them
        by_x, by_y, weight = normal[..., 3::2], normal[..., 4::2], 2 * (xx + yy).sum()
        xx, yy = xx + _STIFFNESS, yy + _STIFFNESS
        steps = np.stack([yy * by_x - xy * by_y, xx * by_y - xy * by_x], axis=2)
        steps = (_OVERSTEP * steps / (xx * yy - xy * xy)[..., None]).clip(-1, 1)
        gain = float(np.vdot(steps[:, :, 0], by_x) + np.vdot(steps[:, :, 1], by_y))
        change = (steps.reshape(-1, 2) @ bends.terms).reshape(self.curves.shape)
        return Motion(self.curves + change, self.time), math.sqrt(
            2 * max(gain, 0) / (weight + 1e-6)
        )


class Bends(NamedTuple):
    """A line and a parabola in time, by which a path may change."""

    values: Floats
    """At the instants, less their means: a picture that is shifted as a whole fits as well."""
    terms: Floats
    """As powers of the time since the wanted instant."""

    @classmethod
    def of(cls, times: Floats, weights: Floats, time: float) -> "Bends":
        """Orthonormal under the weights."""
        powers, shares = (times - time) ** _POWERS[:2], weights / weights.sum()
        powers = powers - (powers @ shares)[:, None]
        terms = np.linalg.inv(np.linalg.cholesky(powers * shares @ powers.T))
        padded = np.pad(terms, ((0, 0), (0, len(_POWERS) - 2)))
        return cls((terms @ powers).astype(np.float32), padded.astype(np.float32))
