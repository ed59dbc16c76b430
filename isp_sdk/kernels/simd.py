"""Vectors of 16 lanes for numba kernels. LLVM maps them to AVX-512, AVX2, NEON or scalars.

Kernels allocate nothing and check no bounds: callers pass C-contiguous arrays of the right size.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

from isp_sdk.kernels import instructions
from isp_sdk.kernels.compiling import helper as helper
from isp_sdk.kernels.compiling import kernel as kernel
from isp_sdk.kernels.cpu import CPU_FEATURES as CPU_FEATURES
from isp_sdk.kernels.cpu import TARGET

LANES = 16
Vector: TypeAlias = Any

_I32 = ir.IntType(32)
FLOAT_LANES = ir.VectorType(ir.FloatType(), LANES)
WORD_LANES = ir.VectorType(_I32, LANES)


class _VectorType(types.Type):
    def __init__(self, scalar: Any, lanes: Any) -> None:
        self.scalar, self.lanes = scalar, lanes
        super().__init__(name=f"{scalar}x{LANES}")


class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        super().__init__(manager, vector, vector.lanes)


register_model(_VectorType)(_VectorModel)
_FLOATS = _VectorType(types.float32, FLOAT_LANES)
_WORDS = _VectorType(types.uint32, WORD_LANES)


def vector_of(scalar: Any) -> _VectorType:
    return {types.float32: _FLOATS, types.uint32: _WORDS}[scalar]


def call_llvm(builder: Any, name: str, *operands: Any) -> Any:
    """An LLVM intrinsic whose result has the type of its first operand."""
    kind = operands[0].type
    element = "f32" if kind == FLOAT_LANES else str(kind.element)
    signature = ir.FunctionType(kind, [operand.type for operand in operands])
    symbol = f"llvm.{name}.v{kind.count}{element}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, symbol), operands)


def broadcast(builder: Any, scalar: Any) -> Any:
    empty = ir.VectorType(scalar.type, LANES)(ir.Undefined)
    return builder.shuffle_vector(
        builder.insert_element(empty, scalar, _I32(0)), empty, WORD_LANES(None)
    )


def _lanewise(takes: _VectorType, gives: Any, emit: Callable[..., Any]) -> Any:
    """An operation on any number of vectors. A scalar operand stands for itself in every lane."""

    def typer(_: Any, *operands: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            vectors = [
                value
                if isinstance(kind, _VectorType)
                else broadcast(builder, context.cast(builder, value, kind, takes.scalar))
                for kind, value in zip(
                    operands, cgutils.unpack_tuple(builder, values[0]), strict=True
                )
            ]
            return emit(builder, *vectors)

        return gives(types.StarArgTuple.from_types(operands)), generate

    return intrinsic(typer)


def _address(context: Any, builder: Any, signature: Any, values: Any, lanes: Any) -> Any:
    array, kinds = signature.args[0], signature.args[1]
    indices = [
        context.cast(builder, index, kind, types.intp)
        for kind, index in zip(kinds, cgutils.unpack_tuple(builder, values[1]), strict=True)
    ]
    view = context.make_array(array)(context, builder, values[0])
    pointer = cgutils.get_item_pointer(context, builder, array, view, indices)
    return builder.bitcast(pointer, lanes.as_pointer())


def _load(_: Any, array: Any, index: Any) -> Any:
    vector = vector_of(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, vector.lanes), align=4)

    return vector(array, index), generate


def _store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(
            values[2], _address(context, builder, signature, values, vector.lanes), align=4
        )

    return types.none(array, index, vector), generate


def _reduce(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    for distance in (8, 4, 2, 1):
        partner = WORD_LANES([lane ^ distance for lane in range(LANES)])
        vector = combine(vector, builder.shuffle_vector(vector, vector, partner))
    return builder.extract_element(vector, _I32(0))


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _at_least_bits(builder: Any, a: Any, b: Any) -> Any:
    return builder.zext(builder.bitcast(builder.fcmp_ordered(">=", a, b), ir.IntType(LANES)), _I32)


def _is_set(builder: Any, mask: Any) -> Any:
    return builder.icmp_signed("<", mask, WORD_LANES(None))


def _any_set(builder: Any, mask: Any) -> Any:
    bits = builder.bitcast(_is_set(builder, mask), ir.IntType(LANES))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


def _overload(symbol: Any, vector: _VectorType, instruction: str) -> None:
    operation = _lanewise(vector, vector, lambda b, x, y: getattr(b, instruction)(x, y))

    def implementation(x: Any, y: Any) -> Any:
        return operation(x, y)

    # Symbols are named after functions, and code from several processes gets linked together.
    implementation.__qualname__ = f"vector_{instruction}"

    def select(x: Any, y: Any) -> Any:
        return implementation if vector in (x, y) else None

    overload(symbol, jit_options={"forceinline": True})(select)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _overload(getattr(operator, _name), _FLOATS, _instruction)
for _name, _instruction in {
    "add": "add",
    "sub": "sub",
    "xor": "xor",
    "and_": "and_",
    "or_": "or_",
    "lshift": "shl",
    "rshift": "lshr",
}.items():
    _overload(getattr(operator, _name), _WORDS, _instruction)

load: Any = intrinsic(_load)
"""load(array, index): the 16 values that start at a tuple of indices."""
store: Any = intrinsic(_store)
floats = _lanewise(_FLOATS, _FLOATS, lambda b, x: x)
words = _lanewise(_WORDS, _WORDS, lambda b, x: x)
multiply_add = _lanewise(_FLOATS, _FLOATS, lambda b, *x: call_llvm(b, "fmuladd", *x))
magnitude = _lanewise(_FLOATS, _FLOATS, lambda b, x: call_llvm(b, "fabs", x))
square_root = _lanewise(_FLOATS, _FLOATS, lambda b, x: call_llvm(b, "sqrt", x))
maximum = _lanewise(_FLOATS, _FLOATS, _larger)
minimum = _lanewise(_FLOATS, _FLOATS, lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
if_at_least = _lanewise(
    _FLOATS, _FLOATS, lambda b, x, y, *then: b.select(b.fcmp_ordered(">=", x, y), *then)
)
"""if_at_least(x, y, then, otherwise)"""
at_least = _lanewise(
    _FLOATS, _WORDS, lambda b, x, y: b.sext(b.fcmp_ordered(">=", x, y), WORD_LANES)
)
"""A mask: all ones in the lanes where it holds."""
choose = _lanewise(_FLOATS, _FLOATS, lambda b, mask, *then: b.select(_is_set(b, mask), *then))
"""choose(mask, then, otherwise)"""
any_set = _lanewise(_WORDS, types.boolean, _any_set)
at_least_bits = _lanewise(_FLOATS, types.uint32, _at_least_bits)
"""Bit i is set where lane i of the first operand is at least that of the second."""
lane_sum = _lanewise(_FLOATS, types.float32, lambda b, x: _reduce(b, x, b.fadd))
lane_max = _lanewise(
    _FLOATS, types.float32, lambda b, x: _reduce(b, x, lambda p, q: _larger(b, p, q))
)
count_bits = _lanewise(_WORDS, _WORDS, lambda b, x: instructions.count_bits(b, TARGET, x))
"""Partial counts, by byte unless the CPU counts whole words. At most 31 may be added up."""
total_count = _lanewise(
    _WORDS, _FLOATS, lambda b, x: b.sitofp(instructions.total_count(b, TARGET, x), FLOAT_LANES)
)
truncated = _lanewise(_FLOATS, _WORDS, lambda b, x: b.fptosi(x, WORD_LANES))
as_words = _lanewise(_FLOATS, _WORDS, lambda b, x: b.bitcast(x, WORD_LANES))
as_floats = _lanewise(_WORDS, _FLOATS, lambda b, x: b.bitcast(x, FLOAT_LANES))
_to_floats = _lanewise(_WORDS, _FLOATS, lambda b, x: b.sitofp(x, FLOAT_LANES))

# Passing a constant through these keeps numba from compiling the callee again for each value.
variable_int: Any = np.intp
variable_bool: Any = np.bool_

_LN2 = 0.6931471805599453


@helper
def exp(x: Vector) -> Vector:
    """2ⁿ·eʳ with a whole n and |r| ≤ ln 2 / 2, where Taylor's series is good to 2e-7."""
    x = minimum(maximum(x, -80.0), 80.0)
    exponent = truncated(multiply_add(x, 1 / _LN2, 127.5))
    r = multiply_add(_to_floats(exponent) - 127.0, -_LN2, x)
    series = multiply_add(multiply_add(multiply_add(r, 1 / 720, 1 / 120), r, 1 / 24), r, 1 / 6)
    series = multiply_add(multiply_add(multiply_add(series, r, 0.5), r, 1.0), r, 1.0)
    return series * as_floats(exponent << 23)


@helper
def log(x: Vector) -> Vector:
    """For x > 0: splits off the power of 2 nearest to x, and sums the series of atanh."""
    exponent = as_words(x * 1.4142135) >> 23
    mantissa = as_floats(as_words(x) - (exponent << 23) + (127 << 23))
    t = (mantissa - 1.0) / (mantissa + 1.0)
    square = t * t
    series = multiply_add(
        multiply_add(multiply_add(square, 2 / 7, 2 / 5), square, 2 / 3), square, 2.0
    )
    return multiply_add(_to_floats(exponent) - 127.0, _LN2, series * t)
