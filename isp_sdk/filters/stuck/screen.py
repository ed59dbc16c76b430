"""Picks the few samples that are worth a closer look, from the linear samples as they lie."""

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.frame import Samples
from isp_sdk.filters.stuck.model import OFFSETS, PEERS, Tables
from isp_sdk.kernels.simd import (
    LANES,
    Vector,
    at_least_bits,
    helper,
    if_at_least,
    kernel,
    load,
    maximum,
    minimum,
)

Pair = tuple[int, int]

BLACK, WHITE = np.float32(1.5e-4), np.float32(0.9955)  # half an 8-bit code from either end
_RATIO, _GAP = np.float32(1.6), np.float32(0.02)  # together, far from its peers


@helper
def neighbour(mosaic: Samples, y: int, x: int, index: int, period: Pair) -> np.float32:
    """Past an edge, the same site a period further in."""
    row, column = y + OFFSETS[index, 0], x + OFFSETS[index, 1]
    row += period[0] * ((row < 0) - (row >= mosaic.shape[0]))
    column += period[1] * ((column < 0) - (column >= mosaic.shape[1]))
    return np.float32(mosaic[np.uintp(row), np.uintp(column)])


@helper
def are_fellows(one: np.float32, other: np.float32) -> bool:
    return bool(min(one, other) >= WHITE or max(one, other) <= BLACK)


@kernel
def find_suspects(
    mosaic: Samples,
    tables: Tables,
    phase: Pair,
    period: Pair,
    step: Pair,
    thorough: bool,
    out: NDArray[np.int32],
) -> int:
    """Fills `out` with rows and columns, and counts them. `step` is the period of the colours.

    `thorough` also takes black and white samples that don't stand clear of their peers.
    """
    (height, width), (rows, columns, _) = mosaic.shape, tables.colours.shape
    count, most_alike = 0, np.float32(2 if thorough else 0)
    for y in range(height):
        inside, x = step[0] <= y < height - step[0] and width >= LANES + 2 * step[1], 0
        row = (y + phase[0]) % rows
        while x < width:
            span, bits = 1, np.intp(1)
            if inside and step[1] <= x < width - step[1]:
                start = min(x, width - step[1] - LANES)
                span = LANES - (x - start)
                bits = np.intp(_outliers(mosaic, y, start, step, most_alike)) >> x - start
            while bits:
                lane = _lowest_bit(bits)
                bits &= bits - 1
                column = np.uint32(x + lane + phase[1]) % np.uint32(columns)
                if tables.colours[row, column, -1] < 3 and _stands_out(
                    mosaic, y, x + lane, tables.peers[row, column], period, thorough
                ):
                    out[count, 0], out[count, 1] = y, x + lane
                    count += 1
            x += span
    return count


@helper
def _lowest_bit(bits: np.intp) -> int:
    bit = int(bits & -bits)
    return (
        (bit & 0xAAAA != 0) + 2 * (bit & 0xCCCC != 0) + 4 * (bit & 0xF0F0 != 0) + 8 * (bit > 0xFF)
    )


@helper
def _outliers(mosaic: Samples, y: int, x: int, step: Pair, most_alike: np.float32) -> Vector:
    """A bit for each of 16 samples, from the same site in the four tiles around."""
    own = load(mosaic, (y, x))
    up, down = load(mosaic, (y - step[0], x)), load(mosaic, (y + step[0], x))
    left, right = load(mosaic, (y, x - step[1])), load(mosaic, (y, x + step[1]))
    low = minimum(minimum(up, down), minimum(left, right))
    high = maximum(maximum(up, down), maximum(left, right))
    bits = at_least_bits(maximum(own - high * _RATIO, low - own * _RATIO), _GAP)
    railed = at_least_bits(maximum(own - WHITE, BLACK - own), 0.0)
    if railed != 0:
        # Mirrors black onto white.
        sign, rail = if_at_least(own, 0.5, 1.0, -1.0), if_at_least(own, 0.5, WHITE, -BLACK)
        alike = if_at_least(up * sign, rail, 1.0, 0.0) + if_at_least(down * sign, rail, 1.0, 0.0)
        alike = alike + if_at_least(left * sign, rail, 1.0, 0.0)
        alike = alike + if_at_least(right * sign, rail, 1.0, 0.0)
        bits |= railed & at_least_bits(most_alike, alike)
    return bits


@helper
def _stands_out(
    mosaic: Samples, y: int, x: int, peers: NDArray[np.intp], period: Pair, thorough: bool
) -> bool:
    value, low, high, alike = mosaic[y, x], np.float32(np.inf), np.float32(-np.inf), 0
    for peer in range(PEERS):
        other = neighbour(mosaic, y, x, peers[peer], period)
        low, high = min(low, other), max(high, other)
        alike += are_fellows(value, other)
    clear = max(value - high, low - value) > high - low
    far = max(value - high * _RATIO, low - value * _RATIO) >= _GAP
    if BLACK < value < WHITE:
        return bool(clear and far)
    return bool(clear or far or (thorough and alike <= PEERS // 2))
