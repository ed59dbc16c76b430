"""The innermost loop of a matrix product: a group of columns times a panel of outputs."""

from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic

from isp_sdk.kernels import instructions
from isp_sdk.kernels.cpu import TARGET, Target
from isp_sdk.kernels.simd import FLOAT_LANES, WORD_LANES, broadcast, call_llvm

UNROLLED = 4
"""A layer's depth, in words, is a multiple of it."""


def group_size(target: Target) -> int:
    """The columns that share each load of a weight. With AVX-512, one alone waits on the loads."""
    return 2 if target.register_bits == 512 else 1


def panel_size(target: Target) -> int:
    """As many outputs as the registers hold a group's sums for."""
    return 8 if target.register_bits == 512 else 2 if target.int8_product == "smlal" else 4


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
    builder: Any,
    target: Target,
    packing: int,
    weights: Any,
    depth: Any,
    starts: Any,
    columns: list[Any],
) -> list[list[Any]]:
    """For each column, a vector of floats for each output.

    `weights`, `starts` and each of `columns` point to words.
    """
    panel, index = panel_size(target), depth.type
    # Given several steps of plain additions, LLVM reorders them and runs out of registers.
    fused = packing == 1 or target.int8_product in ("vpdpbusd", "sdot")
    steps = UNROLLED if fused and len(columns) == 1 else 1

    initial = [_spread(builder, starts, output) for output in range(panel)]
    if packing == 4:
        initial = [instructions.int8_sums(builder, target, start) for start in initial]
    sums = [[cgutils.alloca_once_value(builder, start) for start in initial] for _ in columns]
    with cgutils.for_range_slice(builder, index(0), depth, index(steps)) as (start, _):
        first = builder.gep(weights, [builder.mul(start, index(panel))])
        for step in range(steps):
            word = builder.add(start, index(step))
            inputs = [builder.load(_vector(builder, c, WORD_LANES, word), align=4) for c in columns]
            for output in range(panel):
                weight = _spread(builder, first, step * panel + output)
                for values, own in zip(inputs, sums, strict=True):
                    so_far = builder.load(own[output])
                    total = add_product(builder, target, packing, so_far, values, weight)
                    builder.store(total, own[output])

    def as_floats(total: Any) -> Any:
        if packing == 4:
            total = instructions.int8_totals(builder, total)
        return (builder.bitcast if packing == 1 else builder.sitofp)(total, FLOAT_LANES)

    return [[as_floats(builder.load(total)) for total in own] for own in sums]


def _spread(builder: Any, pointer: Any, offset: int) -> Any:
    return broadcast(builder, builder.load(builder.gep(pointer, [cgutils.intp_t(offset)])))


def _vector(builder: Any, pointer: Any, lanes: Any, offset: Any) -> Any:
    return builder.gep(builder.bitcast(pointer, lanes.as_pointer()), [offset])


def panel_product(packing: int) -> Any:
    """(weights, starts, scales, codes, out, first, add): a panel, as `dense.Dense` lays it out.

    `codes` and `out` are a group's, and `first` is the panel's first output.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        weights, starts, scales, codes, out = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:5], values[:5], strict=True)
        )
        index, group = cgutils.intp_t, range(group_size(TARGET))

        def channel(array: Any, column: int, number: Any) -> Any:
            before = builder.mul(builder.extract_value(array.shape, 1), index(column))
            return _vector(builder, array.data, FLOAT_LANES, builder.add(before, number))

        depth = builder.extract_value(weights.shape, 0)
        columns = [channel(codes, column, index(1)) for column in group]
        totals = sum_panel(builder, TARGET, packing, weights.data, depth, starts.data, columns)
        results = []
        for column in group:
            unit = builder.load(channel(codes, column, index(0)), align=4)
            first = channel(out, column, values[5])
            for output, total in enumerate(totals[column]):
                scaled = builder.fmul(total, _spread(builder, scales.data, output))
                results.append((scaled, unit, builder.gep(first, [index(output)])))
        with builder.if_else(values[6]) as (adding, replacing):
            with adding:
                for scaled, unit, place in results:
                    held = builder.load(place, align=4)
                    builder.store(call_llvm(builder, "fmuladd", scaled, unit, held), place, align=4)
            with replacing:
                for scaled, unit, place in results:
                    builder.store(builder.fmul(scaled, unit), place, align=4)

    def typer(
        _: Any, weights: Any, starts: Any, scales: Any, codes: Any, out: Any, first: Any, add: Any
    ) -> Any:
        return types.none(weights, starts, scales, codes, out, types.intp, types.boolean), generate

    return intrinsic(typer)
