"""The packed engine's two kinds of layer, against their instructions with nothing else to do."""

import time
import timeit
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

from isp_sdk.kernels import instructions, simd
from isp_sdk.kernels.cpu import TARGET
from isp_sdk.kernels.lanes import vectors, words
from isp_sdk.network.packed import products
from isp_sdk.network.packed.binary import WORD, Binary, weigh
from isp_sdk.network.packed.dense import COARSE, GROUP, Dense, codes_for, multiply

TURNS = 2000
CHAINS = 12 if TARGET.register_bits == 512 else 4
BARE_STEPS = 1200 * TURNS


@numba.njit(_nrt=False)
def dense_layers(layer, codes, out):
    for _ in range(TURNS):
        multiply(layer, codes, out, out[:0])


@numba.njit(_nrt=False)
def binary_layers(layer, bits, out):
    for _ in range(TURNS):
        weigh(layer, bits, out)


def bare_loop(step: Callable[..., Any], start: Callable[..., Any]) -> Callable[[], None]:
    """Repeats `step` on sums that never leave the registers."""

    @intrinsic
    def repeat(_, state):
        def generate(context, builder, signature, operands):
            data = context.make_array(state)(context, builder, operands[0]).data
            first = builder.bitcast(data, simd.WORD_LANES.as_pointer())
            places = [builder.gep(first, [cgutils.intp_t(n)]) for n in range(CHAINS + 1)]
            key, *chains = (builder.load(place, align=4) for place in places)
            sums = [cgutils.alloca_once_value(builder, start(builder, x)) for x in chains]
            with cgutils.for_range(builder, cgutils.intp_t(BARE_STEPS // CHAINS)) as loop:
                # An input that changes, so that LLVM can't move the products out of the loop.
                turn = simd.broadcast(builder, builder.trunc(loop.index, cgutils.int32_t))
                changed = builder.xor(key, turn)
                for total, weights in zip(sums, chains, strict=True):
                    builder.store(step(builder, builder.load(total), changed, weights), total)
            for total, place in zip(sums, places, strict=False):
                builder.store(builder.load(total), builder.bitcast(place, total.type), align=4)

        return numba.none(state), generate

    run, state = numba.njit(_nrt=False)(lambda state: repeat(state)), words(2 * CHAINS)
    return lambda: run(state)


def add_popcount(builder, total, values, _weights):
    counts = instructions.count_bits(builder, TARGET, builder.xor(values, total))
    return builder.add(total, counts)


def add_product(builder, total, values, weights):
    return products.add_product(builder, TARGET, COARSE, total, values, weights)


def product_sums(builder, start):
    return instructions.int8_sums(builder, TARGET, start) if COARSE == 4 else start


def rate(each_turn: int, work: Callable[[], None]) -> float:
    seconds = min(timeit.repeat(work, timer=time.thread_time, number=1, repeat=7))
    return simd.LANES * TURNS * each_turn / seconds


def peak() -> dict[str, tuple[float, float]]:
    """Multiply-adds a second of each layer, and of its bare instructions."""
    random = np.random.default_rng(0).standard_normal
    dense, codes, out = Dense.of(random((128, 144))), codes_for(144, 1, GROUP), vectors(GROUP, 128)
    binary = Binary.of(
        {
            "a.signs": random((64, 3, 3, 64)),
            **{f"a.{name}": np.ones(64, np.float32) for name in ("threshold", "scale", "bias")},
        },
        "a",
    )
    bits, kind = words(18), "int8" if COARSE == 4 else "float32"
    return {
        f"{kind} filters, 144 to 128": (
            rate(GROUP * 128 * 144, lambda: dense_layers(dense, codes, out)),
            rate(BARE_STEPS // TURNS * COARSE, bare_loop(add_product, product_sums)),
        ),
        "binary 3×3 convolution, 64 to 64": (
            rate(64 * 9 * 64, lambda: binary_layers(binary, bits, out[0])),
            rate(BARE_STEPS // TURNS * WORD, bare_loop(add_popcount, lambda _, start: start)),
        ),
    }
