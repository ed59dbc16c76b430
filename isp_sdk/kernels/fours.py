"""Between 16 lanes of pixels, and the four cells of four pixels that they lie in."""

from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from isp_sdk.kernels import simd
from isp_sdk.kernels.simd import LANES

_FOUR = ir.VectorType(ir.FloatType(), 4)


def _picked(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(lanes))(lanes))


def _load_fours(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        cells = builder.load(simd._address(context, builder, signature, values, _FOUR), align=4)
        return _picked(builder, cells, [lane // 4 for lane in range(LANES)])

    return simd.vector_of(types.float32)(array, index), generate


def _store_fours(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        sums = values[2]
        for distance in (1, 2):
            partners = _picked(builder, sums, [lane ^ distance for lane in range(LANES)])
            sums = builder.fadd(sums, partners)
        place = simd._address(context, builder, signature, values, _FOUR)
        builder.store(_picked(builder, sums, list(range(0, LANES, 4))), place, align=4)

    return types.none(array, index, vector), generate


load_fours: Any = intrinsic(_load_fours)
"""(array, index): the four values that start at a tuple of indices, each in four lanes."""
store_fours: Any = intrinsic(_store_fours)
"""(array, index, vector): stores the sum of each four lanes."""
