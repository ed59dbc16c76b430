"""The one place that picks the kernels' instructions for a CPU.

That is the CPU that numba compiles for: this one, or the one that `NUMBA_CPU_NAME` and
`NUMBA_CPU_FEATURES` describe.
"""

from typing import Literal, NamedTuple

import llvmlite.binding as llvm
import numba
from numba.core.codegen import get_host_cpu_features, initialize_llvm


class Target(NamedTuple):
    name: str
    family: Literal["x86", "arm", "any"]
    register_bits: int
    int8_product: Literal["vpdpbusd", "vpmaddubsw", "sdot", "smlal"] | None
    """The instruction that multiplies filters. Without one, they stay in float32."""
    counts_words: bool = False
    """Whether one instruction counts the bits of each 32-bit lane. Otherwise bytes are counted."""


def target_for(triple: str, cpu: str, features: str) -> Target:
    """From LLVM's names for them.

    >>> target_for("x86_64-linux-gnu", "haswell", "+avx2,+fma,-avx512f").int8_product
    'vpmaddubsw'
    """
    has = _enabled(features)
    if triple.startswith(("aarch64", "arm64")):
        if _has_sdot(triple, cpu, features):
            return Target("NEON with dot products", "arm", 128, "sdot")
        return Target("NEON", "arm", 128, "smlal")
    counts_words = "avx512vpopcntdq" in has
    if {"avx512bw", "avx512vnni"} <= has:
        return Target("AVX-512 VNNI", "x86", 512, "vpdpbusd", counts_words)
    if "avx512bw" in has:
        return Target("AVX-512", "x86", 512, "vpmaddubsw", counts_words)
    if "avxvnni" in has:
        return Target("AVX-VNNI", "x86", 256, "vpdpbusd")
    if "avx2" in has:
        return Target("AVX2", "x86", 256, "vpmaddubsw")
    return Target("generic", "any", 128, None)


def _enabled(features: str) -> set[str]:
    return {name[1:] for name in features.split(",") if name.startswith("+")}


_BYTE_SUM = """
declare i32 @llvm.vector.reduce.add.v16i32(<16 x i32>)
define i32 @sum(<16 x i8> %bytes) {
  %words = sext <16 x i8> %bytes to <16 x i32>
  %squares = mul <16 x i32> %words, %words
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %squares)
  ret i32 %sum
}
"""


def _has_sdot(triple: str, cpu: str, features: str) -> bool:
    """LLVM infers `dotprod` from the CPU's name and leaves it out of the features, so ask it."""
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu=cpu, features=features)
    return "sdot" in machine.emit_assembly(llvm.parse_assembly(_BYTE_SUM))


initialize_llvm()
CPU_NAME: str = numba.config.CPU_NAME or llvm.get_host_cpu_name()
_STATED = numba.config.CPU_FEATURES
_FEATURES: str = get_host_cpu_features() if _STATED is None else _STATED
CPU_FEATURES = _enabled(_FEATURES)
TARGET = target_for(llvm.get_process_triple(), CPU_NAME, _FEATURES)
