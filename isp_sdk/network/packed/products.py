"""The innermost loop of a matrix product: a group of columns times a panel of outputs."""

from collections.abc import Callable
from itertools import chain
from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic

from isp_sdk.kernels import instructions
from isp_sdk.kernels.cpu import TARGET, Target
from isp_sdk.kernels.simd import FLOAT_LANES, WORD_LANES, broadcast, call_llvm, helper, vector_of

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


_VECTOR = vector_of(types.float32)
_PANEL = types.UniTuple(_VECTOR, group_size(TARGET) * panel_size(TARGET))


def panel_product(packings: set[int]) -> Any:
    """(layer, panel, codes): one panel of a `dense.Dense`, for each column of a group.

    The result stays in registers, for a function that is `over_panel`.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (kind, _, of_codes), (layer, panel, codes) = signature.args, values
        index, size = cgutils.intp_t, panel_size(TARGET)
        fields = dict(zip(kind.fields, cgutils.unpack_tuple(builder, layer), strict=True))

        def row(array_type: Any, array: Any, number: Any) -> Any:
            view = context.make_array(array_type)(context, builder, array)
            stride = builder.extract_value(view.strides, 0)
            return cgutils.pointer_add(builder, view.data, builder.mul(number, stride))

        weights, span, starts, scales = (
            row(kind[kind.fields.index(name)], fields[name], panel)
            for name in ("weights", "spans", "starts", "scales")
        )
        group = [row(of_codes, codes, index(n)) for n in range(group_size(TARGET))]
        skipped, depth = (
            builder.zext(builder.load(builder.gep(span, [index(n)])), index) for n in range(2)
        )
        weights = builder.gep(weights, [builder.mul(skipped, index(size))])
        columns = [_vector(builder, c, WORD_LANES, builder.add(skipped, index(1))) for c in group]
        result = cgutils.alloca_once(builder, context.get_value_type(_PANEL))
        for packing in sorted(packings):
            is_used = builder.icmp_signed("==", fields["packing"], index(packing))
            with builder.if_then(is_used):
                sums = sum_panel(builder, TARGET, packing, weights, depth, starts, columns)
                builder.store(cgutils.pack_array(builder, [*chain(*sums)]), result)
        totals = cgutils.unpack_tuple(builder, builder.load(result))
        units = [builder.load(builder.bitcast(c, FLOAT_LANES.as_pointer()), align=4) for c in group]
        scaled = [
            builder.fmul(builder.fmul(total, _spread(builder, scales, n % size)), units[n // size])
            for n, total in enumerate(totals)
        ]
        return cgutils.pack_array(builder, scaled)

    def typer(_: Any, layer: Any, panel: Any, codes: Any) -> Any:
        return _PANEL(layer, types.intp, codes), generate

    return intrinsic(typer)


def over_panel(function: Callable[..., None]) -> Any:
    """Unrolls `function(column, output, *operands)` over a panel, as `function(panel, *operands)`.

    Each call gets its own element of the operands that are products. So they are used as they
    leave the registers: a store costs several times what a multiplication does.
    """
    compiled, size = helper(function), panel_size(TARGET)

    def typer(typing: Any, panel: Any, *operands: Any) -> Any:
        callee = types.Dispatcher(compiled)
        kinds = [_VECTOR if kind == _PANEL else kind for kind in operands]
        each_call = typing.resolve_function_type(callee, (types.intp, types.intp, *kinds), {})

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            call, index = context.get_function(callee, each_call), cgutils.intp_t
            first, given = builder.mul(values[0], index(size)), values[1]
            for n in range(len(_PANEL)):
                own = [
                    builder.extract_value(given, [number, n] if kind == _PANEL else number)
                    for number, kind in enumerate(operands)
                ]
                call(builder, [index(n // size), builder.add(first, index(n % size)), *own])

        return types.none(types.intp, types.StarArgTuple.from_types(operands)), generate

    return intrinsic(typer)
