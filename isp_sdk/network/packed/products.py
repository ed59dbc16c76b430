"""The innermost loop of a matrix product: 16 tokens times a panel of outputs, in registers."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from isp_sdk.kernels.simd import CPU_FEATURES, FLOAT_LANES, LANES, WORD_LANES, broadcast, call_llvm

PANEL = 16 if "avx512f" in CPU_FEATURES else 4  # as many sums as the registers hold
UNROLLED = 4
"""A layer's depth, in words, is a multiple of it."""
PACKING = 4 if "avx512vnni" in CPU_FEATURES else 2 if "avx2" in CPU_FEATURES else 1
"""The most values in a word that this CPU multiplies quickly: 4 int8, 2 int16 or 1 float."""

# Given several steps of plain additions, LLVM reorders them and runs out of registers.
_STEPS = 1 if PACKING == 2 else UNROLLED
_HALVES = ir.VectorType(ir.IntType(16), 2 * LANES)
_BYTES = ir.VectorType(ir.IntType(8), 4 * LANES)


def _add_product(builder: Any, packing: int, values: Any, weights: Any, total: Any) -> Any:
    if packing == 1:
        operands = (builder.bitcast(x, FLOAT_LANES) for x in (values, weights, total))
        return builder.bitcast(call_llvm(builder, "fmuladd", *operands), WORD_LANES)
    if PACKING == 4:
        name = f"llvm.x86.avx512.{'vpdpbusd' if packing == 4 else 'vpdpwssd'}.512"
        signature = ir.FunctionType(WORD_LANES, [WORD_LANES] * 3)
        function = cgutils.get_or_insert_function(builder.module, signature, name)
        return builder.call(function, [total, values, weights])
    # LLVM makes `pmaddwd` of this, at any vector width.
    wide = ir.VectorType(ir.IntType(32), 2 * LANES)
    products = builder.mul(
        *(builder.sext(builder.bitcast(x, _HALVES), wide) for x in (values, weights))
    )
    even, odd = (
        builder.shuffle_vector(products, products, WORD_LANES(list(range(start, 2 * LANES, 2))))
        for start in (0, 1)
    )
    return builder.add(total, builder.add(even, odd))


def panel_product(packing: int) -> Any:
    """(weights, starts, scales, codes, out, add): for one panel, as `dense.Dense` lays it out."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        weights, starts, scales, codes, out = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:5], values[:5], strict=True)
        )
        index = ir.IntType(64)

        def spread(pointer: Any, offset: int) -> Any:
            return broadcast(builder, builder.load(builder.gep(pointer, [index(offset)])))

        def vector(array: Any, lanes: Any, offset: Any) -> Any:
            return builder.gep(builder.bitcast(array.data, lanes.as_pointer()), [offset])

        sums = [cgutils.alloca_once_value(builder, spread(starts.data, n)) for n in range(PANEL)]
        depth = builder.extract_value(weights.shape, 0)
        with cgutils.for_range_slice(builder, index(0), depth, index(_STEPS)) as (start, _):
            first = builder.gep(weights.data, [builder.mul(start, index(PANEL))])
            for step in range(_STEPS):
                place = builder.add(start, index(step + 1))
                inputs = builder.load(vector(codes, WORD_LANES, place), align=4)
                for number, total in enumerate(sums):
                    weight = spread(first, step * PANEL + number)
                    product = _add_product(builder, packing, inputs, weight, builder.load(total))
                    builder.store(product, total)

        unit = builder.load(vector(codes, FLOAT_LANES, index(0)), align=4)
        convert = builder.bitcast if packing == 1 else builder.sitofp
        results = [
            builder.fmul(convert(builder.load(total), FLOAT_LANES), spread(scales.data, number))
            for number, total in enumerate(sums)
        ]
        places = [vector(out, FLOAT_LANES, index(number)) for number in range(PANEL)]
        with builder.if_else(values[5]) as (adding, replacing):
            with adding:
                for result, place in zip(results, places, strict=True):
                    held = builder.load(place, align=4)
                    builder.store(call_llvm(builder, "fmuladd", result, unit, held), place, align=4)
            with replacing:
                for result, place in zip(results, places, strict=True):
                    builder.store(builder.fmul(result, unit), place, align=4)

    def typer(
        _: Any, weights: Any, starts: Any, scales: Any, codes: Any, out: Any, add: Any
    ) -> Any:
        return types.none(weights, starts, scales, codes, out, types.boolean), generate

    return intrinsic(typer)
