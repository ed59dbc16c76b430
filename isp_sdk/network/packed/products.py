"""The innermost loop of a matrix product: 16 tokens times a panel of outputs, in registers."""

from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic

from isp_sdk.kernels import instructions
from isp_sdk.kernels.cpu import TARGET, Target
from isp_sdk.kernels.simd import FLOAT_LANES, WORD_LANES, broadcast, call_llvm

UNROLLED = 4
"""A layer's depth, in words, is a multiple of it."""


def panel_size(target: Target) -> int:
    """As many outputs as the registers hold sums for."""
    return 16 if target.register_bits == 512 else 2 if target.int8_product == "smlal" else 4


def add_product(
    builder: Any, target: Target, packing: int, sums: Any, values: Any, weights: Any
) -> Any:
    """A word holds `packing` values: 4 int8, 2 int16 or 1 float32."""
    if packing == 4:
        return instructions.add_int8_products(builder, target, sums, values, weights)
    if packing == 2:
        return instructions.add_int16_products(builder, target, sums, values, weights)
    operands = (builder.bitcast(x, FLOAT_LANES) for x in (values, weights, sums))
    return builder.bitcast(call_llvm(builder, "fmuladd", *operands), WORD_LANES)


def sum_panel(
    builder: Any, target: Target, packing: int, weights: Any, depth: Any, starts: Any, inputs: Any
) -> list[Any]:
    """A vector of floats for each output. `weights`, `starts` and `inputs` point to words."""
    panel, index = panel_size(target), depth.type
    # Given several steps of plain additions, LLVM reorders them and runs out of registers.
    fused = packing == 1 or target.int8_product in ("vpdpbusd", "sdot")
    steps = UNROLLED if fused else 1

    sums = [_spread(builder, starts, output) for output in range(panel)]
    if packing == 4:
        sums = [instructions.int8_sums(builder, target, start) for start in sums]
    sums = [cgutils.alloca_once_value(builder, start) for start in sums]
    with cgutils.for_range_slice(builder, index(0), depth, index(steps)) as (start, _):
        first = builder.gep(weights, [builder.mul(start, index(panel))])
        for step in range(steps):
            place = _vector(builder, inputs, WORD_LANES, builder.add(start, index(step)))
            values = builder.load(place, align=4)
            for output, total in enumerate(sums):
                weight = _spread(builder, first, step * panel + output)
                so_far = builder.load(total)
                builder.store(add_product(builder, target, packing, so_far, values, weight), total)

    totals = [builder.load(total) for total in sums]
    if packing == 4:
        totals = [instructions.int8_totals(builder, total) for total in totals]
    convert = builder.bitcast if packing == 1 else builder.sitofp
    return [convert(total, FLOAT_LANES) for total in totals]


def _spread(builder: Any, pointer: Any, offset: int) -> Any:
    return broadcast(builder, builder.load(builder.gep(pointer, [cgutils.intp_t(offset)])))


def _vector(builder: Any, pointer: Any, lanes: Any, offset: Any) -> Any:
    return builder.gep(builder.bitcast(pointer, lanes.as_pointer()), [offset])


def panel_product(packing: int) -> Any:
    """(weights, starts, scales, codes, out, add): for one panel, as `dense.Dense` lays it out."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        weights, starts, scales, codes, out = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:5], values[:5], strict=True)
        )
        index, depth = cgutils.intp_t, builder.extract_value(weights.shape, 0)
        inputs = _vector(builder, codes.data, WORD_LANES, index(1))
        totals = sum_panel(builder, TARGET, packing, weights.data, depth, starts.data, inputs)
        unit = builder.load(_vector(builder, codes.data, FLOAT_LANES, index(0)), align=4)
        results = [
            builder.fmul(total, _spread(builder, scales.data, output))
            for output, total in enumerate(totals)
        ]
        places = [_vector(builder, out.data, FLOAT_LANES, index(n)) for n in range(len(totals))]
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
