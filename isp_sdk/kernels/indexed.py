"""Vectors from and to scattered places of a flat float32 array. No index is checked."""

from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from isp_sdk.kernels.simd import FLOAT_LANES, LANES, vector_of

_PAIR, _I32 = ir.VectorType(ir.FloatType(), 2), ir.IntType(32)


def _places(context: Any, builder: Any, signature: Any, values: Any, kind: Any) -> list[Any]:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    start = builder.bitcast(data, kind.as_pointer())
    indices = (builder.extract_element(values[1], _I32(lane)) for lane in range(LANES))
    return [builder.gep(start, [builder.zext(index, ir.IntType(64))]) for index in indices]


def _take(_: Any, array: Any, indices: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = FLOAT_LANES(ir.Undefined)
        for lane, place in enumerate(_places(context, builder, signature, values, ir.FloatType())):
            vector = builder.insert_element(vector, builder.load(place), _I32(lane))
        return vector

    return vector_of(types.float32)(array, indices), generate


def _add_pairs(_: Any, array: Any, indices: Any, firsts: Any, seconds: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        in_turn = [lane + side for lane in range(LANES) for side in (0, LANES)]
        pairs = builder.shuffle_vector(*values[2:], ir.VectorType(_I32, 2 * LANES)(in_turn))
        pairs = builder.bitcast(pairs, ir.VectorType(ir.DoubleType(), LANES))
        for lane, place in enumerate(_places(context, builder, signature, values, _PAIR)):
            pair = builder.bitcast(builder.extract_element(pairs, _I32(lane)), _PAIR)
            builder.store(builder.fadd(builder.load(place, align=4), pair), place, align=4)

    return types.none(array, indices, firsts, seconds), generate


take: Any = intrinsic(_take)
"""take(array, indices)"""
add_pairs: Any = intrinsic(_add_pairs)
"""add_pairs(array, indices, firsts, seconds): to an array of pairs. Indices may repeat."""
