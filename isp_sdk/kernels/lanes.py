"""The engine's layout: a row is cut into 16 equal stretches, one for each lane of a vector.

A vector holds one channel of 16 tokens that lie far apart. Neighbours are then whole vectors,
and every norm, window and scan is plain arithmetic, with no sums across lanes. A "column" is a
place within a stretch. Columns just outside it are the next lane's, moved over.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from isp_sdk.kernels import simd
from isp_sdk.kernels.simd import FLOAT_LANES, LANES, WORD_LANES

Floats = NDArray[np.float32]
Words = NDArray[np.uint32]


def vectors(*shape: int, dtype: Any = np.float32) -> NDArray[Any]:
    """Zeros of this shape and 16 lanes, starting on a cache line."""
    size = int(np.prod(shape)) * LANES
    spare = np.zeros(size + LANES, dtype)
    start = -spare.ctypes.data % 64 // spare.itemsize
    return spare[start : start + size].reshape(*shape, LANES)


def words(*shape: int) -> Words:
    return vectors(*shape, dtype=np.uint32)


def _vector_at(context: Any, builder: Any, array: Any, value: Any, indices: list[Any]) -> Any:
    """Knowing the last axis's length lets LLVM fold channels into the addresses."""
    view = context.make_array(array)(context, builder, value)
    offset, sizes = indices[0], cgutils.unpack_tuple(builder, view.shape)
    for index, size in zip(indices[1:], sizes[1:-1], strict=True):
        offset = builder.add(builder.mul(offset, size), index)
    lanes = simd.vector_of(array.dtype).lanes
    return builder.gep(builder.bitcast(view.data, lanes.as_pointer()), [offset], inbounds=True)


def _access(stores: bool) -> Any:
    def typer(_: Any, array: Any, *rest: Any) -> Any:
        vector = simd.vector_of(array.dtype)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            given = cgutils.unpack_tuple(builder, values[1])
            indices = [
                context.cast(builder, given[axis], rest[axis], types.intp)
                for axis in range(array.ndim - 1)
            ]
            pointer = _vector_at(context, builder, array, values[0], indices)
            if not stores:
                return builder.load(pointer, align=4)
            builder.store(given[-1], pointer, align=4)
            return None

        if array.layout != "C" or rest[array.ndim - 1 :] != (vector,) * stores:
            return None
        result = types.none if stores else vector
        return result(array, types.StarArgTuple.from_types(rest)), generate

    return intrinsic(typer)


def _moved(step: int) -> Any:
    sources = WORD_LANES([(lane + step) % (2 * LANES) for lane in range(LANES)])

    def typer(_: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.shuffle_vector(values[0], vector.lanes(None), sources)

        return vector(vector), generate

    return intrinsic(typer)


def _transpose(_: Any, source: Any, at: Any, pitch: Any, target: Any, to: Any, step: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def row(first: int, number: int) -> Any:
            data = context.make_array(signature.args[first])(context, builder, values[first]).data
            offset = builder.mul(values[first + 2], ir.IntType(64)(number))
            address = builder.gep(data, [builder.add(values[first + 1], offset)])
            return builder.bitcast(address, FLOAT_LANES.as_pointer())

        half, rows = LANES // 2, [builder.load(row(0, n), align=4) for n in range(LANES)]
        for _ in range(4):  # four perfect shuffles of 16 × 16 values transpose them
            rows = [
                builder.shuffle_vector(
                    rows[n // 2],
                    rows[n // 2 + half],
                    WORD_LANES([n % 2 * half + i // 2 + i % 2 * LANES for i in range(LANES)]),
                )
                for n in range(LANES)
            ]
        for number, vector in enumerate(rows):
            builder.store(vector, row(3, number), align=4)

    return types.none(source, types.intp, types.intp, target, types.intp, types.intp), generate


def _prefetch(_: Any, address: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = builder.gep(builder.inttoptr(values[0], WORD_LANES.as_pointer()), [values[1]])
        read, keep, data = (cgutils.int32_t(flag) for flag in (0, 3, 1))
        operands = [builder.bitcast(vector, cgutils.voidptr_t), read, keep, data]
        kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, operands)

    return types.none(types.intp, types.intp), generate


get: Any = _access(stores=False)
"""get(array, *indices): the vector along the last axis."""
put: Any = _access(stores=True)
"""put(array, *indices, vector)"""
prefetch: Any = intrinsic(_prefetch)
"""(address, number): brings that vector into the cache. A hint, which never faults."""
from_left: Any = _moved(-1)
"""Each lane takes the value of the lane before it, and the first takes zero."""
from_right: Any = _moved(1)
transpose: Any = intrinsic(_transpose)
"""(source, start, pitch, target, start, pitch): 16 × 16 floats, by their flat offsets."""
