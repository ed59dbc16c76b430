"""How a sensor's stored codes map to light."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.cfa import repeat_tile
from isp_sdk.core.companding import DEEPEST, Companding
from isp_sdk.core.errors import InputError
from isp_sdk.core.fixed_pattern import FixedPattern
from isp_sdk.core.geometry import Rect

_BRIGHTEST = 1e4  # float samples past this many whites would overflow later squares
_ORDINARY_BITS = 12


@dataclass(frozen=True, eq=False)
class Levels:
    """The DNG model: a table, then a black level that may vary by site, row and column."""

    black: NDArray[np.float64]
    """(rows, columns, planes), repeated from the frame's corner."""
    white: NDArray[np.float64]
    """(planes,)"""
    table: NDArray[np.uint16] | NDArray[np.float32] | None = None
    row_deltas: NDArray[np.float64] | None = None
    column_deltas: NDArray[np.float64] | None = None
    fixed_pattern: FixedPattern | None = None
    """Beyond DNG's model: each pixel's own black."""
    companding: Companding | None = None
    """The knees that `table` was made from, if it was."""

    def __post_init__(self) -> None:
        span = self.span
        if not (np.isfinite(self.black).all() and np.isfinite(span).all() and span.min() > 1e-12):
            raise InputError(
                f"the white level ({self.white.min():g}) is not above the black level "
                f"({self.black.max():g}). Give the right ones with --black and --white."
            )

    @classmethod
    def uniform(cls, black: float, white: float) -> Levels:
        return cls(np.full((1, 1, 1), black, np.float64), np.full(1, white, np.float64))

    @cached_property
    def span(self) -> NDArray[np.float64]:
        """White less the largest black, so that every saturated sample reaches 1."""
        largest = self.black
        for axis, deltas in enumerate((self.row_deltas, self.column_deltas)):
            if deltas is not None:
                period = largest.shape[axis]
                peaks = [deltas[phase::period].max(initial=-np.inf) for phase in range(period)]
                largest = largest + np.expand_dims(peaks, (1 - axis, 2))
        return np.asarray(self.white - largest.max(axis=(0, 1)))

    @property
    def hdr_stops(self) -> float:
        """Those beyond an ordinary sensor's, for linear values of over 16 bits, or 15 companded."""
        bits = min(round(float(np.log2(self.span.min()))), DEEPEST)
        return float(bits - _ORDINARY_BITS if bits > (15 if self.companding else 16) else 0)

    def with_companding(self, curve: Companding, keep_black: bool, keep_white: bool) -> Levels:
        """Levels that are codes go through the curve. Those that are kept are linear already."""
        black, white = self.black, self.white
        if self.table is None and not keep_black:
            black = curve.expanded(black)
        if not keep_white:
            top = white if self.table is None else np.full(1, curve.top_code)
            if curve.top_code.bit_length() > (bits := int(top.max()).bit_length()):
                raise InputError(
                    f"its samples have {bits} bits, and the companding {curve} goes on to code "
                    f"{curve.top_code}. Check the knees and --bits."
                )
            white = curve.table[top.clip(max=curve.top_code).astype(np.intp)].astype(np.float64)
        return replace(self, black=black, white=white, table=curve.table, companding=curve)

    def normalise(self, codes: NDArray[Any], region: Rect) -> NDArray[np.float32]:
        """The codes of a region, with black at 0 and white at 1. Nothing is clipped.

        This is also the reference of the quicker kernel in `filters/levels.py`.
        """
        linear = codes if self.table is None else self.table.take(codes, mode="clip")
        values = linear.astype(np.float32, order="C")
        planes = values.reshape(*region.shape, -1)
        if self.fixed_pattern:  # a clipped sample has lost it, and must stay clipped
            planes -= self.fixed_pattern.codes(region)[..., None] * (planes < self.white)
        if self.black.size == 1 and self.column_deltas is None:
            planes -= np.float32(self.black.item())
        else:
            black = self.black_lines(region.left, region.right)
            for phase in range(len(black)):
                planes[phase :: len(black)] -= black[(region.top + phase) % len(black)]
        if self.row_deltas is not None:
            planes -= self.row_deltas[region.top : region.bottom, None, None].astype(np.float32)
        with np.errstate(over="ignore"):
            planes *= (1 / self.span).astype(np.float32)
        if codes.dtype.kind == "f":
            np.nan_to_num(values, copy=False, posinf=1, neginf=0)
            np.clip(values, -_BRIGHTEST, _BRIGHTEST, out=values)
        return values

    @lru_cache(maxsize=16)
    def black_lines(self, left: int, right: int) -> NDArray[np.float32]:
        """Between two columns, for each row of the pattern."""
        black = np.roll(self.black, -left, axis=1).astype(np.float32)
        black = repeat_tile(black, len(black), right - left)
        if self.column_deltas is None:
            return black
        return black + self.column_deltas[left:right, None].astype(np.float32)
