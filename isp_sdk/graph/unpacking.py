"""From a driver's bytes to codes: the nodes of `core.buffers.packing`."""

import numpy as np

from isp_sdk.core.buffers import pisp
from isp_sdk.core.buffers.layout import CONTAINER_BITS, GROUPS, Layout
from isp_sdk.core.buffers.packing import view_rows
from isp_sdk.core.buffers.wrapping import alignment_of, depth_of_layout
from isp_sdk.graph.operators import at_least, blend, concatenate, maximum
from isp_sdk.graph.tensor import Array, Tensor


def unpacked(raw: Tensor, layout: Layout) -> Tensor:
    """H × W float codes, from rows × stride bytes."""
    assert layout.size
    assert layout.format
    (width, height), (pixels, size) = layout.size, GROUPS[layout.format]
    room = CONTAINER_BITS[layout.format]
    bits = depth_of_layout(layout) or room
    shift = {"high": room, "high14": max(min(room, 14), bits)}.get(str(alignment_of(layout)), bits)
    groups = raw.astype(np.float32)[:, : layout.row_bytes].reshape(height, -1, size)
    if layout.format == "pisp_comp1":
        codes = _floor(_decompressed(groups) * 2.0 ** (bits - shift))
    else:
        # Every other format only moves bits, so `view_rows` can tell where each one goes.
        single_bits = np.packbits(np.eye(8 * size, dtype=np.uint8), axis=1, bitorder="little")
        worths = view_rows(single_bits, Layout(size=(pixels, 8 * size), format=layout.format))
        codes = _fields(groups, (np.asarray(worths, np.int64) >> (shift - bits)) % 2**bits)
    return codes.reshape(height, -1)[:, :width]


def _floor(values: Tensor) -> Tensor:
    return -(-values).map("Ceil")


def _fields(groups: Tensor, worths: Array) -> Tensor:
    """The sums of the bytes' bits, each times its row of `worths`, from the lowest bit on.

    Bit k is ⌊byte / 2^k⌋ − 2·⌊byte / 2^(k+1)⌋, and within a field all but the ends cancel.
    """
    by_byte = worths.reshape(groups.shape[-1], 8, -1).astype(float)
    weights = by_byte - 2 * np.pad(by_byte[:, :-1], ((0, 0), (1, 0), (0, 0)))
    bytes_, shifts = np.nonzero(weights.any(axis=2))
    if not shifts.any():
        return groups @ np.asarray(weights[:, 0])
    shifting: Array = np.eye(len(weights))[:, bytes_] * -(0.5**shifts)
    return (groups @ shifting).map("Ceil") @ np.asarray(-weights[bytes_, shifts])


def _decompressed(groups: Tensor) -> Tensor:
    """As `pisp.decode_groups`."""
    height = groups.shape[0]
    words = groups.reshape(height, -1, 4)

    def field(first: int, count: int) -> Tensor:
        worths = np.zeros(32)
        worths[first : first + count] = 2 ** np.arange(count)
        return _fields(words, worths)

    quantiser, lower, difference = field(0, 2), field(2, 9), field(11, 7) - 64
    is_0, _, is_2, is_3 = ((1 - abs(quantiser - each)).clip(0) for each in range(4))
    highest_base = 1023 - (1023 - 384) * is_2
    near_top = at_least(lower, highest_base)
    second = blend(lower + (-difference).clip(0), lower, near_top)
    third = blend(lower + difference.clip(0), 448 + difference, near_top)
    first, fourth = (
        field(start, 7) - maximum(-(inner - 64).clip(0), -highest_base)
        for start, inner in ((18, second), (25, third))
    )
    paired = []
    for start in (2, 17):
        number = field(start + 4, 11)
        high = at_least(number, 176.0 * np.arange(1, 12)) @ np.ones((11, 1))
        paired += [16 * high + field(start, 4), number - 176 * high]
    levels = blend(concatenate([first, second, third, fourth], 2), concatenate(paired, 2), is_3)
    step = 32 * (quantiser + 1) + 32 * is_2 + 128 * is_3 - 16 * is_0
    knee = 1023 - (1023 - 320) * is_0 - (1023 - 94) * is_3  # from which the step is doubled
    codes = ((levels + (levels - knee).clip(0)) * step + pisp.OFFSET).clip(high=65535)
    return codes.reshape(height, -1, 2, 4).transpose(0, 1, 3, 2)
