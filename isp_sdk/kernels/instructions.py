"""Integer operations on 16 words, as LLVM code for a given target.

LLVM splits plain arithmetic to fit any register. It does not find these instructions reliably,
so they are called by name, one register at a time.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from isp_sdk.kernels.cpu import Target

_I8, _I16, _I32 = (ir.IntType(bits) for bits in (8, 16, 32))
_WORDS, _HALVES, _BYTES = ir.VectorType(_I32, 16), ir.VectorType(_I16, 32), ir.VectorType(_I8, 64)

_PMADDUBSW = {256: "x86.avx2.pmadd.ub.sw", 512: "x86.avx512.pmaddubs.w.512"}
_PMADDWD = {256: "x86.avx2.pmadd.wd", 512: "x86.avx512.pmaddw.d.512"}


def int8_sums(builder: Any, target: Target, start: Any) -> Any:
    """The running sums of `add_int8_products`, from a word for each lane."""
    if target.int8_product == "smlal":  # four int16 a lane; its inputs are signed, so start at 0
        return ir.VectorType(_I16, 64)(None)
    return builder.bitcast(start, _HALVES) if target.int8_product == "vpmaddubsw" else start


def add_int8_products(builder: Any, target: Target, sums: Any, values: Any, weights: Any) -> Any:
    """Multiplies each word's four bytes, and adds them up. On x86, `values` are unsigned."""
    bits = target.register_bits
    if target.int8_product == "vpdpbusd":
        name = f"x86.avx512.vpdpbusd.{bits}"
        return _by_register(builder, bits, name, _WORDS, sums, values, weights)
    values, weights = (builder.bitcast(words, _BYTES) for words in (values, weights))
    if target.int8_product == "sdot":
        name = "aarch64.neon.sdot.v4i32.v16i8"
        return _by_register(builder, bits, name, _WORDS, sums, values, weights)
    if target.int8_product == "vpmaddubsw":
        products = _by_register(builder, bits, _PMADDUBSW[bits], _HALVES, values, weights)
    else:
        products = _by_register(builder, 64, "aarch64.neon.smull.v8i16", sums.type, values, weights)
    return builder.add(sums, products)


def int8_totals(builder: Any, sums: Any) -> Any:
    """One int32 for each lane."""
    if sums.type.count == 64:
        sums = builder.add(*(_picked(builder, sums, range(first, 64, 2)) for first in (0, 1)))
    if sums.type == _WORDS:
        return sums
    pairs, half = builder.bitcast(sums, _WORDS), _WORDS(16)
    return builder.add(builder.ashr(builder.shl(pairs, half), half), builder.ashr(pairs, half))


def add_int16_products(builder: Any, target: Target, sums: Any, values: Any, weights: Any) -> Any:
    """Multiplies each word's two halves, and adds them up. For x86 alone."""
    bits = target.register_bits
    if target.int8_product == "vpdpbusd":
        name = f"x86.avx512.vpdpwssd.{bits}"
        return _by_register(builder, bits, name, _WORDS, sums, values, weights)
    values, weights = (builder.bitcast(words, _HALVES) for words in (values, weights))
    return builder.add(sums, _by_register(builder, bits, _PMADDWD[bits], _WORDS, values, weights))


def count_bits(builder: Any, target: Target, words: Any) -> Any:
    """Of each word or, unless the target counts words, of each byte."""
    kind = _WORDS if target.counts_words else _BYTES
    name = f"ctpop.v{kind.count}{kind.element}"
    counts = _by_register(builder, 512, name, kind, builder.bitcast(words, kind))
    return builder.bitcast(counts, _WORDS)


def total_count(builder: Any, target: Target, counts: Any) -> Any:
    """One int32 for each lane, from a sum of the results of `count_bits`."""
    bits, each_byte = target.register_bits, builder.bitcast(counts, _BYTES)
    if target.counts_words:
        return counts
    if target.family == "x86":
        pairs = _by_register(builder, bits, _PMADDUBSW[bits], _HALVES, each_byte, _BYTES(1))
        return _by_register(builder, bits, _PMADDWD[bits], _WORDS, pairs, _HALVES(1))
    if target.family == "arm":
        pairs = _by_register(builder, bits, "aarch64.neon.uaddlp.v8i16.v16i8", _HALVES, each_byte)
        return _by_register(builder, bits, "aarch64.neon.uaddlp.v4i32.v8i16", _WORDS, pairs)
    for shift, mask in ((8, 0x00FF00FF), (16, 0x0000FFFF)):
        upper = builder.lshr(counts, _WORDS(shift))
        counts = builder.add(*(builder.and_(part, _WORDS(mask)) for part in (counts, upper)))
    return counts


def _by_register(builder: Any, bits: int, name: str, result: Any, *operands: Any) -> Any:
    """Calls an LLVM intrinsic on each `bits` of the operands, and joins the results."""
    count, parts = 512 // bits, []
    for part in range(count):
        sizes = [operand.type.count // count for operand in operands]
        pieces = [
            _picked(builder, operand, range(part * size, (part + 1) * size))
            for operand, size in zip(operands, sizes, strict=True)
        ]
        kind = ir.FunctionType(
            ir.VectorType(result.element, result.count // count), [piece.type for piece in pieces]
        )
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
        parts.append(builder.call(function, pieces))
    while len(parts) > 1:
        both = _indices(range(2 * parts[0].type.count))
        parts = [builder.shuffle_vector(*parts[n : n + 2], both) for n in range(0, len(parts), 2)]
    return parts[0]


def _picked(builder: Any, vector: Any, lanes: range) -> Any:
    return builder.shuffle_vector(vector, vector, _indices(lanes))


def _indices(lanes: range) -> Any:
    return ir.VectorType(_I32, len(lanes))(list(lanes))
