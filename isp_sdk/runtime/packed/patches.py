"""Between a picture and its blocks."""

import numpy as np

from isp_sdk.runtime.packed.dense import (
    CHUNK,
    Floats,
    aligned_zeros,
    multiply_exactly,
    whole_vectors,
)
from isp_sdk.simd import LANES, helper, kernel, load, store


@helper
def _copy(
    source: Floats, start: tuple[int, int], target: Floats, place: tuple[int, int], count: int
) -> None:
    """May spill up to a vector further along the target's row, which must be written later."""
    if start[1] + count + LANES <= source.shape[1] and place[1] + count + LANES <= target.shape[1]:
        for offset in range(0, count, LANES):
            store(
                target, (place[0], place[1] + offset), load(source, (start[0], start[1] + offset))
            )
    else:
        for offset in range(count):
            target[place[0], place[1] + offset] = source[start[0], start[1] + offset]


def chunk_of(channels: int) -> Floats:
    """Room for a chunk of tokens, with a vector to spare for `_copy`."""
    return aligned_zeros((CHUNK, whole_vectors(channels) + LANES))


@kernel
def gather(
    mosaic: Floats, top: int, left: int, step: int, shape: tuple[int, int], count: int, out: Floats
) -> None:
    """`count` patches of this shape, `step` apart, each as one token."""
    for token in range(count):
        for y in range(shape[0]):
            _copy(mosaic, (top + y, left + token * step), out, (token, y * shape[1]), shape[1])


@kernel
def scatter(
    tokens: Floats, count: int, shape: tuple[int, int], picture: Floats, top: int, left: int
) -> None:
    """Lays tokens side by side as blocks of this shape. Go from left to right."""
    for token in range(count):
        for y in range(shape[0]):
            _copy(
                tokens, (token, y * shape[1]), picture, (top + y, left + token * shape[1]), shape[1]
            )


def filter_blocks(
    panels: Floats,
    padded: Floats,
    block: tuple[int, int],
    reach: int,
    channels: int,
    reduction: int = 1,
) -> Floats:
    """H × W × channels, from whole blocks with a margin of `reach` and an `exact_layer`."""
    height, width = ((size - 2 * reach) // reduction for size in padded.shape)
    out = np.empty((height, width * channels), np.float32)
    chunks = chunk_of(panels.shape[1]), chunk_of(len(panels) * LANES)
    _filter_blocks(
        panels,
        padded,
        block,
        reach,
        (block[0] // reduction, block[1] // reduction * channels),
        *chunks,
        out,
    )
    return out.reshape(height, width, channels)


@kernel
def _filter_blocks(
    panels: Floats,
    padded: Floats,
    block: tuple[int, int],
    reach: int,
    result: tuple[int, int],
    patches: Floats,
    values: Floats,
    out: Floats,
) -> None:
    height, width = block
    blocks = out.shape[1] // result[1]
    for row in range(len(out) // result[0]):
        for first in range(0, blocks, CHUNK):
            count = min(CHUNK, blocks - first)
            gather(
                padded,
                row * height,
                first * width,
                width,
                (height + 2 * reach, width + 2 * reach),
                count,
                patches,
            )
            multiply_exactly(panels, patches, values)
            scatter(values, count, result, out, row * result[0], first * result[1])
