"""Every CPU's inner loops: compiled here for all of them, and run for this one."""

import re

import llvmlite.binding as llvm
import numpy as np
import pytest
from llvmlite import ir

from isp_sdk.kernels import instructions
from isp_sdk.kernels.cpu import target_for
from isp_sdk.kernels.lanes import vectors
from isp_sdk.kernels.simd import FLOAT_LANES, WORD_LANES, kernel
from isp_sdk.network.packed.dense import COARSE, FINE, GROUP, Dense, codes_for, multiply, quantise
from isp_sdk.network.packed.products import group_size, sum_panel

X86, ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
AVX512 = "+avx2,+avx512f,+avx512bw"
CPUS = {
    "haswell": (X86, "+avx2", r"vpmaddubsw\s.*ymm", r"vpmaddwd\s.*ymm", "vpshufb"),
    "alderlake": (X86, "+avx2,+avxvnni", r"vex\}\s+vpdpbusd\s.*ymm", r"vpdpwssd\s.*ymm", "vpshufb"),
    "skylake-avx512": (X86, AVX512, r"vpmaddubsw\s.*zmm", r"vpmaddwd\s.*zmm", "vpshufb"),
    "znver4": (
        X86,
        f"{AVX512},+avx512vnni,+avx512vpopcntdq",
        r"vpdpbusd\s.*zmm",
        r"vpdpwssd\s.*zmm",
        "vpopcntd",
    ),
    # As on a Raspberry Pi 5 and 4, whose features LLVM lists alike.
    "cortex-a76": (ARM, "+neon", r"sdot\s", r"fmla\s", r"\scnt\s"),
    "cortex-a72": (ARM, "+neon", r"smlal\s", r"fmla\s", r"\scnt\s"),
}


def assembly(cpu, emit):
    """Of a function that takes four pointers and a count."""
    triple, features = CPUS[cpu][:2]
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        machine = llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=3)
    except RuntimeError:
        pytest.skip(f"this llvmlite can't compile for {triple}")
    module = ir.Module()
    kind = ir.FunctionType(ir.VoidType(), [ir.IntType(32).as_pointer()] * 4 + [ir.IntType(64)])
    function = ir.Function(module, kind, "loop")
    builder = ir.IRBuilder(function.append_basic_block())
    out = builder.bitcast(function.args[0], FLOAT_LANES.as_pointer())
    for number, result in enumerate(emit(builder, target_for(triple, cpu, features))):
        builder.store(result, builder.gep(out, [ir.IntType(64)(number)]))
    builder.ret_void()
    module.triple, module.data_layout = triple, str(machine.target_data)
    parsed = llvm.parse_assembly(str(module))
    parsed.verify()
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(3))
    passes.getModulePassManager().run(parsed, passes)
    return machine.emit_assembly(parsed)


@pytest.mark.parametrize("fine", [False, True], ids=["coarse", "fine"])
@pytest.mark.parametrize("cpu", CPUS)
def test_products_use_the_cpus_instruction_and_stay_in_registers(cpu, fine):
    def emit(builder, target):
        _, weights, starts, inputs, depth = builder.function.args
        packing = 4 if not fine else 2 if target.family == "x86" else 1
        columns = [builder.gep(inputs, [depth.type(4096 * n)]) for n in range(group_size(target))]
        sums = sum_panel(builder, target, packing, weights, depth, starts, columns)
        return [total for column in sums for total in column]

    text = assembly(cpu, emit)
    assert re.search(CPUS[cpu][2 + fine], text)
    assert not re.search(r"[yz]mm.*\(%r[sb]p\)|\sq\d+.*\[sp", text)


@pytest.mark.parametrize("cpu", CPUS)
def test_bits_are_counted_with_the_cpus_instruction(cpu):
    def emit(builder, target):
        words = builder.load(builder.bitcast(builder.function.args[1], WORD_LANES.as_pointer()))
        counts = instructions.count_bits(builder, target, words)
        return [builder.sitofp(instructions.total_count(builder, target, counts), FLOAT_LANES)]

    assert re.search(CPUS[cpu][4], assembly(cpu, emit))


def test_a_cpu_without_vectors_stays_in_float():
    assert target_for(X86, "generic", "").int8_product is None


@kernel
def apply(layer, values, codes, out):
    for each in range(GROUP):
        quantise(values, layer.packing, codes[each])
    multiply(layer, codes, out, out[:0])


@pytest.mark.parametrize("packing", sorted({COARSE, FINE}))
@pytest.mark.parametrize("inputs", [4, 48, 144, 512])
def test_no_sum_overflows_on_the_inputs_that_match_the_weights_best(inputs, packing):
    """A dot product is largest where its two sides are parallel: here, along the diagonal."""
    weights = np.random.default_rng(0).standard_normal((16, inputs)).astype(np.float32)
    weights[0], weights[1], weights[2] = 1, -1, np.arange(inputs) < 2
    weights[3], weights[4] = np.arange(inputs) % 4 < 2, np.sign(weights[4])
    values, out, layer = vectors(inputs), vectors(GROUP, 16), Dense.of(weights, packing)
    lengths = np.linalg.norm(weights, axis=1)
    for sign in (1, -1):
        values[:] = sign * weights.T
        apply(layer, values, codes_for(inputs, 1, GROUP), out)
        error = np.abs(out - weights @ values) / np.outer(lengths, lengths)
        assert error.max() < (0.1 if packing == 4 else 0.001)
