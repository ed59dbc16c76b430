"""Moves all the layers down a tile together, each a few rows behind the last.

Only the rows in flight are kept, in rings, so they stay in cache and height costs no memory.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numba
import numpy as np

from isp_sdk.kernels.lanes import (
    Floats,
    Words,
    from_left,
    from_right,
    get,
    put,
    vectors,
    words,
)
from isp_sdk.kernels.simd import LANES, helper, kernel
from isp_sdk.network.architecture import TRUNK_WIDTH, Grid


class Rows(NamedTuple):
    """Rings of (rows, columns, channels). See `slot`."""

    height: int
    columns: int
    margin: int
    """The columns at each side of `real`, and of a ring of signs."""
    real: Words
    """All ones in the lanes where a column lies on the map."""
    trunk: Floats

    @staticmethod
    def of(height: int, tokens: int, margin: int, ring: int) -> "Rows":
        """Each lane gets whole windows, as wide as `margin`."""
        columns = margin * -(-tokens // (LANES * margin))
        places = np.arange(-margin, columns + margin)[:, None] + columns * np.arange(LANES)
        real = np.where((places >= 0) & (places < tokens), 2**32 - 1, 0).astype(np.uint32)
        return Rows(height, columns, margin, real, vectors(ring, columns, TRUNK_WIDTH))

    def ring_of_signs(self, count: int) -> Words:
        return words(len(self.trunk), self.columns + 2 * self.margin, count)


class Operation(NamedTuple):
    run: Callable[[int, int], None]
    """Does the rows from a start up to a stop."""
    looks_below: int = 0
    """How many rows below its own it reads."""
    grid: Grid | None = None
    """For one that takes whole bands of windows."""


_compiled: dict[object, Callable[..., None]] = {}


def bound(kernel: Any, *arguments: Any) -> Callable[[int, int], None]:
    """A kernel with all but its start and stop. Numba would work out their types at every call."""
    key = kernel, _outline(arguments)
    if key not in _compiled:
        _compiled[key] = kernel.compile((*map(numba.typeof, arguments), numba.intp, numba.intp))
    return partial(_compiled[key], *arguments)


def _outline(value: Any) -> object:
    """All that numba's type for it rests on. Asking numba would cost each tile milliseconds."""
    if isinstance(value, tuple):
        return type(value), *map(_outline, value)
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num
    return type(value)


def advance(operations: Sequence[Operation], height: int, step: int) -> Iterator[int]:
    """Yields how many rows are finished. They must be used before the next step."""
    done, front = [0] * len(operations), 0
    while done[-1] < height:
        front = ready = front + step
        for index, operation in enumerate(operations):
            ready -= operation.looks_below
            if operation.grid:
                ready -= (ready + operation.grid.top) % operation.grid.side
            if (stop := min(ready, height)) > done[index]:
                operation.run(done[index], stop)
                done[index] = stop
        yield done[-1]


@helper
def slot(rows: Rows, y: int) -> int:
    """Where a row is in every ring. Those beyond the map are the row of zeros."""
    spare = len(rows.trunk) - 1
    return y % spare if 0 <= y < rows.height else spare


@helper
def slots_around(rows: Rows, y: int) -> tuple[int, int, int]:
    return slot(rows, y - 1), slot(rows, y), slot(rows, y + 1)


@kernel
def finish_signs(rows: Rows, signs: Words) -> None:
    """Clears a row beyond the map, and fills its margins from the neighbouring lanes."""
    first, end = rows.margin, rows.margin + rows.columns
    for word in range(signs.shape[1]):
        for column in range(first, end):
            put(signs, column, word, get(signs, column, word) & get(rows.real, column))
        for column in range(rows.margin):
            put(signs, column, word, from_left(get(signs, rows.columns + column, word)))
            put(signs, end + column, word, from_right(get(signs, first + column, word)))
