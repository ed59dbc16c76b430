"""Between lines of pixels and the lanes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.color.transfer import decoded, encoded
from isp_sdk.filters.borders import Extended
from isp_sdk.kernels.lanes import Floats, get, put, transpose, vectors
from isp_sdk.kernels.simd import LANES, kernel, load, store


class Lines(NamedTuple):
    """The last few lines of a mosaic. Each lane has its stretch, and the margin that follows."""

    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    left: int
    stretch: int
    encode: bool
    line: Floats
    ring: Floats

    @staticmethod
    def of(mosaic: Extended, stretch: int, margin: int, kept: int, encode: bool) -> "Lines":
        length = stretch + margin + -(stretch + margin) % LANES
        line = np.zeros(LANES * stretch + length, np.float32)
        ring = vectors(kept, length)
        return Lines(mosaic.rows, mosaic.columns, mosaic.left, stretch, encode, line, ring)


@kernel
def read_lines(samples: Floats, lines: Lines, start: int, stop: int) -> None:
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
    """`values` holds a stretch in whole blocks of 16. `out` gets what follows the skipped ones."""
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
