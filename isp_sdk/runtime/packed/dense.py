"""Float layers. Each output is summed in one fixed order, so results don't depend on tiling."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from isp_sdk.simd import CPU_FEATURES, FLOAT_LANES, LANES, broadcast, call_llvm, kernel

Floats = NDArray[np.float32]

_BLOCK_ROWS = 8 if "avx512f" in CPU_FEATURES else 6  # as many sums as the registers hold
_CACHED_ROWS = 24  # their inputs stay in the first cache while the panels go by


def in_panels(matrix: NDArray[Any]) -> NDArray[Any]:
    """(outputs, depth) as (panels, depth, LANES), padded with zeros and aligned to cache lines."""
    padded = np.pad(matrix, ((0, -len(matrix) % LANES), (0, 0)))
    spare = np.empty(padded.size + LANES, matrix.dtype)
    start = -spare.ctypes.data % 64 // spare.itemsize
    panels = spare[start : start + padded.size].reshape(-1, matrix.shape[1], LANES)
    panels[:] = padded.reshape(-1, LANES, matrix.shape[1]).swapaxes(1, 2)
    return panels


class Dense:
    """A linear map of each token, from weights of shape (outputs, ...)."""

    def __init__(self, weights: NDArray[np.floating]) -> None:
        self._panels = in_panels(weights.reshape(len(weights), -1).astype(np.float32))
        self.outputs = len(self._panels) * LANES

    def __call__(self, row: Floats, add_to: Floats | None = None) -> Floats:
        """Channels past the weights' depth are ignored."""
        out = np.empty((len(row), self.outputs), np.float32) if add_to is None else add_to
        _multiply(row, self._panels, out, add_to is not None)
        return out


class DenseConvolution:
    """A 3×3 convolution, from weights of shape (outputs, 3, 3, inputs)."""

    def __init__(self, weights: Floats) -> None:
        self._lines = [in_panels(weights[:, line].reshape(len(weights), -1)) for line in range(3)]

    def __call__(self, rows: Sequence[Floats]) -> Floats:
        """Three rows, each with a token of padding at both ends."""
        out = np.empty((len(rows[0]) - 2, len(self._lines[0]) * LANES), np.float32)
        for line, (row, panels) in enumerate(zip(rows, self._lines, strict=True)):
            _multiply(row, panels, out, line > 0)  # the depth runs on over three tokens
        return out


class BlockFilter:
    """A linear map of the patch around each block of a mosaic; weights are (outputs, h, w)."""

    def __init__(self, weights: NDArray[np.floating], block_width: int) -> None:
        self._dense = Dense(weights)
        self._patch_shape = weights.shape[-2:]
        self._block_width = block_width

    def __call__(self, mosaic: Floats, top: int, left: int, blocks: int) -> Floats:
        """One row of blocks, whose first patch starts at (top, left)."""
        patches = np.empty((blocks, *self._patch_shape), np.float32)
        _gather_patches(mosaic, top, left, self._block_width, patches)
        return self._dense(patches.reshape(blocks, -1))


@kernel
def _gather_patches(mosaic: Floats, top: int, left: int, step: int, patches: Floats) -> None:
    blocks, height, width = patches.shape
    for block in range(blocks):
        for y in range(height):
            line, start = np.uintp(top + y), np.uintp(left + block * step)
            for x in range(width):
                patches[block, y, x] = mosaic[line, start + np.uintp(x)]


def _block_typer(_: Any, row: Any, panels: Any, out: Any, first: Any, panel: Any, add: Any) -> Any:
    """_BLOCK_ROWS tokens times one panel, with the sums held in registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        arrays = [
            (kind, context.make_array(kind)(context, builder, value))
            for kind, value in zip(signature.args[:3], values[:3], strict=True)
        ]
        first, panel, add = values[3:]
        index = first.type

        def pointer(which: int, *indices: Any) -> Any:
            return cgutils.get_item_pointer(context, builder, *arrays[which], indices)

        def vector_at(which: int, *indices: Any) -> Any:
            return builder.bitcast(pointer(which, *indices), FLOAT_LANES.as_pointer())

        # A block that overhangs the row repeats its last token.
        last = builder.sub(builder.extract_value(arrays[2][1].shape, 0), index(1))
        tokens = [builder.add(first, index(offset)) for offset in range(_BLOCK_ROWS)]
        tokens = [builder.select(builder.icmp_signed("<", t, last), t, last) for t in tokens]
        targets = [vector_at(2, token, builder.mul(panel, index(LANES))) for token in tokens]
        sums = [cgutils.alloca_once_value(builder, FLOAT_LANES(None)) for _ in tokens]
        with builder.if_then(add):
            for total, target in zip(sums, targets, strict=True):
                builder.store(builder.load(target, align=4), total)
        with cgutils.for_range(builder, builder.extract_value(arrays[1][1].shape, 1)) as loop:
            weights = builder.load(vector_at(1, panel, loop.index, index(0)), align=4)
            for token, total in zip(tokens, sums, strict=True):
                value = broadcast(builder, builder.load(pointer(0, token, loop.index)))
                builder.store(
                    call_llvm(builder, "fmuladd", value, weights, builder.load(total)), total
                )
        for total, target in zip(sums, targets, strict=True):
            builder.store(builder.load(total), target, align=4)

    return types.none(row, panels, out, types.intp, types.intp, types.boolean), generate


_multiply_block: Any = intrinsic(_block_typer)


@kernel
def _multiply(row: Floats, panels: Floats, out: Floats, add: bool) -> None:
    for start in range(0, len(out), _CACHED_ROWS):
        for panel in range(len(panels)):
            for first in range(start, min(start + _CACHED_ROWS, len(out)), _BLOCK_ROWS):
                _multiply_block(row, panels, out, first, panel, add)
