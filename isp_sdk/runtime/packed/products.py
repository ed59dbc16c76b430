"""The innermost loop of a matrix product: a few tokens times 16 outputs, summed in registers."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from isp_sdk.simd import CPU_FEATURES, FLOAT_LANES, LANES, WORD_LANES, broadcast, call_llvm

BLOCK_TOKENS = 8 if "avx512f" in CPU_FEATURES else 6  # as many sums as the registers hold
CODE_PITCH = 272
"""Words from one token's int16 codes to the next: room for the deepest layer, off a power of 2."""

_HALVES = ir.VectorType(ir.IntType(16), 2 * LANES)


def _add_product(builder: Any, value: Any, weights: Any, total: Any) -> Any:
    """Floats, or words that each hold two int16, whose two products are summed (`pmaddwd`)."""
    if total.type == FLOAT_LANES:
        return call_llvm(builder, "fmuladd", value, weights, total)
    wide = ir.VectorType(ir.IntType(32), 2 * LANES)
    products = builder.mul(
        *(builder.sext(builder.bitcast(x, _HALVES), wide) for x in (value, weights))
    )
    even, odd = (
        builder.shuffle_vector(products, products, WORD_LANES(list(range(start, 2 * LANES, 2))))
        for start in (0, 1)
    )
    return builder.add(total, builder.add(even, odd))


def _typer(_: Any, source: Any, panels: Any, out: Any, first: Any, panel: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        arrays = [
            (kind, context.make_array(kind)(context, builder, value))
            for kind, value in zip(signature.args[:3], values[:3], strict=True)
        ]
        first, panel = values[3:]
        index = first.type
        exact = panels.dtype == types.float32
        lanes = FLOAT_LANES if exact else WORD_LANES

        def pointer(kind: Any, array: int, *indices: Any) -> Any:
            address = cgutils.get_item_pointer(context, builder, *arrays[array], indices)
            return builder.bitcast(address, kind.as_pointer())

        tokens = [builder.add(first, index(offset)) for offset in range(BLOCK_TOKENS)]
        sums = [cgutils.alloca_once_value(builder, lanes(None)) for _ in tokens]
        # A known pitch and a known multiple of steps leave the loop next to no address arithmetic.
        unrolled, depth = 1 if exact else LANES // 2, builder.extract_value(arrays[1][1].shape, 1)
        with cgutils.for_range_slice(builder, index(0), depth, index(unrolled)) as (start, _):
            first_weights = pointer(lanes, 1, panel, start, index(0))
            first_value = pointer(lanes.element, 0, first, start)
            for step in range(unrolled):
                weights = builder.load(builder.gep(first_weights, [index(step)]), align=4)
                for offset, total in enumerate(sums):
                    place = (
                        pointer(lanes.element, 0, tokens[offset], start)
                        if exact
                        else builder.gep(first_value, [index(offset * CODE_PITCH + step)])
                    )
                    value = broadcast(builder, builder.load(place))
                    builder.store(_add_product(builder, value, weights, builder.load(total)), total)
        for token, total in zip(tokens, sums, strict=True):
            result = builder.load(total)
            result = result if exact else builder.sitofp(result, FLOAT_LANES)
            builder.store(
                result, pointer(FLOAT_LANES, 2, token, builder.mul(panel, index(LANES))), align=4
            )

    return types.none(source, panels, out, types.intp, types.intp), generate


multiply_block: Any = intrinsic(_typer)
"""(source, panels, out, first, panel): writes BLOCK_TOKENS tokens from `first` on, 16 outputs."""
