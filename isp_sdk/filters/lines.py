"""Transposes lines of pixels into the layout of `kernels/lanes.py`, and back.

A line is cut into 16 stretches, and vector x holds pixel x of each.

Reference: `tests/references/filters/lines.py`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.color.transfer import decoded, encoded
from isp_sdk.filters.borders import Extended
from isp_sdk.kernels.lanes import Floats, get, put, transpose, vectors
from isp_sdk.kernels.simd import LANES, kernel, load, store


class Lines(NamedTuple):
    """A ring buffer of the last few lines of a mosaic. The first three fields are `Extended`'s."""

    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    left: int
    stretch: int
    """Pixels from one lane to the next."""
    encode: bool
    """Whether samples are gamma-encoded as they are read."""
    line: Floats
    """Room for one line, with its borders."""
    ring: Floats
    """(lines, pixels, lanes). Each lane has its stretch, and the margin that follows."""

    @staticmethod
    def of(mosaic: Extended, stretch: int, margin: int, kept: int, encode: bool) -> "Lines":
        length = stretch + margin + -(stretch + margin) % LANES
        line = np.zeros(LANES * stretch + length, np.float32)
        ring = vectors(kept, length)
        return Lines(mosaic.rows, mosaic.columns, mosaic.left, stretch, encode, line, ring)


@kernel
def read_lines(samples: Floats, lines: Lines, start: int, stop: int) -> None:
    """Puts each line y of the extended mosaic, from `start` up to `stop`, in slot y of the ring."""
    line, ring, length = lines.line, lines.ring, lines.ring.shape[1]
    whole = samples.shape[1] - samples.shape[1] % LANES
    for y in range(start, stop):
        row, slot = lines.rows[y], y % len(ring)
        for x in range(lines.left):
            line[x] = samples[row, lines.columns[x]]
        for x in range(0, min(whole, len(lines.columns) - lines.left), LANES):
            store(line, (lines.left + x,), load(samples, (row, x)))
        for x in range(lines.left + whole, len(lines.columns)):
            line[x] = samples[row, lines.columns[x]]
        for x in range(0, length, LANES):
            transpose(line, x, lines.stretch, ring, (slot * length + x) * LANES, LANES)
        if lines.encode:
            for x in range(length):
                put(ring, slot, x, encoded(get(ring, slot, x)))


@kernel
def write_line(values: Floats, decode: bool, line: Floats, skipped: int, out: Floats) -> None:
    """Lays the lanes of `values` end to end in `line`, and copies it to `out` from `skipped` on.

    `values` has a multiple of 16 vectors. `decode` first takes them from gamma, in place.
    """
    if decode:
        for x in range(len(values)):
            put(values, x, decoded(get(values, x)))
    for x in range(0, len(values), LANES):
        transpose(values, x * LANES, LANES, line, x, len(values))
    whole = len(out) - len(out) % LANES
    for x in range(0, whole, LANES):
        store(out, (x,), load(line, (skipped + x,)))
    for x in range(whole, len(out)):
        out[x] = line[skipped + x]
