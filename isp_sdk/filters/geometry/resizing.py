"""Resizes with a Catmull-Rom filter, widened to the output's pixels so that nothing aliases.

Reference: `tests/references/filters/geometry/resizing.py`.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.frame import Samples
from isp_sdk.core.framing import Shape
from isp_sdk.core.geometry import Rect
from isp_sdk.kernels.simd import kernel


class Taps(NamedTuple):
    """For each output row or column."""

    sources: NDArray[np.intp]
    weights: Samples

    @staticmethod
    def of(size: int, new_size: int) -> "Taps":
        scale = size / new_size
        width, middles = max(scale, 1), (np.arange(new_size)[:, None] + 0.5) * scale - 0.5
        sources = np.ceil(middles - 2 * width).astype(np.intp) + np.arange(math.ceil(4 * width))
        x = np.abs(sources - middles) / width
        weights = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, -0.5 * (x - 1) * (x - 2) ** 2)
        weights *= (x < 2) & (sources >= 0) & (sources < size)
        weights /= weights.sum(axis=1, keepdims=True)
        return Taps(sources.clip(0, size - 1), weights.astype(np.float32))

    def part(self, start: int, stop: int, first_source: int) -> "Taps":
        return Taps(self.sources[start:stop] - first_source, self.weights[start:stop])


class Resizer:
    def __init__(self, shape: Shape, new_shape: Shape) -> None:
        self.down, self.across = map(Taps.of, shape, new_shape)

    def input_region(self, wanted: Rect) -> Rect:
        rows, columns = self.down.sources, self.across.sources
        top, bottom = rows[wanted.top, 0], rows[wanted.bottom - 1, -1] + 1
        left, right = columns[wanted.left, 0], columns[wanted.right - 1, -1] + 1
        return Rect(int(top), int(left), int(bottom), int(right))

    def resample(self, samples: Samples, region: Rect, wanted: Rect) -> Samples:
        out, lines = np.empty((*wanted.shape, 3), np.float32), samples.reshape(len(samples), -1)
        down = self.down.part(wanted.top, wanted.bottom, region.top)
        across = self.across.part(wanted.left, wanted.right, region.left)
        _resize(np.ascontiguousarray(lines), down, across, np.empty_like(lines[0]), out)
        return out


@kernel
def _resize(lines: Samples, down: Taps, across: Taps, line: Samples, out: Samples) -> None:
    """Down and then across, one output row at a time, summed in an order that no tiling changes."""
    for y in range(len(out)):
        for x in range(len(line)):
            line[x] = 0
        for tap in range(down.sources.shape[1]):
            source, weight = lines[down.sources[y, tap]], down.weights[y, tap]
            for x in range(len(line)):
                line[x] += weight * source[x]
        for x in range(out.shape[1]):
            red = green = blue = np.float32(0)
            for tap in range(across.sources.shape[1]):
                first, weight = 3 * across.sources[x, tap], across.weights[x, tap]
                red += weight * line[np.uintp(first)]
                green += weight * line[np.uintp(first + 1)]
                blue += weight * line[np.uintp(first + 2)]
            out[y, x, 0], out[y, x, 1], out[y, x, 2] = red, green, blue
