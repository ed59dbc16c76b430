"""Moves all the layers down a tile together, each a few rows behind the last.

Only the rows in flight are kept, in rings, so they stay in cache and height costs no memory.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from isp_sdk.heartbeat import beat
from isp_sdk.runtime.architecture import WINDOW
from isp_sdk.runtime.packed.dense import Floats
from isp_sdk.simd import helper


class Rows(NamedTuple):
    """Rings of (rows, tokens, ...). See `slot`."""

    height: int
    tokens: int
    inputs: Floats
    """The normalised detail, and then the feedback."""
    contrast: Floats
    """And its logarithm."""
    trunk: Floats
    correction: Floats
    """Has a token of zeros at both ends."""


class Operation(NamedTuple):
    run: Callable[[int, int], None]
    """Does the rows from a start up to a stop."""
    looks_below: bool = False
    window_shift: int | None = None
    """For one that takes whole bands of windows."""


def advance(operations: Sequence[Operation], height: int, step: int) -> None:
    done = [0] * len(operations)
    while done[-1] < height:
        ready = min(done[0] + step, height)
        for index, operation in enumerate(operations):
            if ready < height:
                ready -= operation.looks_below
                if operation.window_shift is not None:
                    ready -= (ready + operation.window_shift) % WINDOW
            if ready > done[index]:
                operation.run(done[index], ready)
                done[index] = ready
        beat(done[-1] / height)


@helper
def slot(rows: Rows, y: int) -> int:
    """Where a row is in every ring. Those beyond the map are the row of zeros."""
    spare = len(rows.trunk) - 1
    return y % spare if 0 <= y < rows.height else spare


@helper
def slots_around(rows: Rows, y: int) -> tuple[int, int, int]:
    return slot(rows, y - 1), slot(rows, y), slot(rows, y + 1)
