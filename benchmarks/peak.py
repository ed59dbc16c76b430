"""The packed engine's two kinds of layer, against their instructions with nothing else to do."""

import timeit
from collections.abc import Callable

import numba
import numpy as np

from isp_sdk.kernels import simd
from isp_sdk.kernels.lanes import get, put, vectors, words
from isp_sdk.network.packed import products
from isp_sdk.network.packed.binary import WORD, Binary, weigh
from isp_sdk.network.packed.dense import Dense, codes_for, multiply

TURNS = 20_000


@numba.njit(_nrt=False)
def dense_layers(layer, codes, out):
    for _ in range(TURNS):
        multiply(layer, codes, out, out[:0])


@numba.njit(_nrt=False)
def binary_layers(layer, bits, out):
    for _ in range(TURNS):
        weigh(layer, bits, out)


@numba.njit(_nrt=False)
def bare_popcounts(state):
    """Twelve chains of XOR, popcount and add that never leave the registers."""
    key = get(state, 12)
    a, b, c, d = get(state, 0), get(state, 1), get(state, 2), get(state, 3)
    e, f, g, h = get(state, 4), get(state, 5), get(state, 6), get(state, 7)
    i, j, k, m = get(state, 8), get(state, 9), get(state, 10), get(state, 11)
    for _ in range(100 * TURNS):
        a, b = a + simd.count_bits(a ^ key), b + simd.count_bits(b ^ key)
        c, d = c + simd.count_bits(c ^ key), d + simd.count_bits(d ^ key)
        e, f = e + simd.count_bits(e ^ key), f + simd.count_bits(f ^ key)
        g, h = g + simd.count_bits(g ^ key), h + simd.count_bits(h ^ key)
        i, j = i + simd.count_bits(i ^ key), j + simd.count_bits(j ^ key)
        k, m = k + simd.count_bits(k ^ key), m + simd.count_bits(m ^ key)
    put(state, 0, a + b + c + d + e + f + g + h + i + j + k + m)


@numba.extending.intrinsic
def add_product(_, values, weights, total):
    def generate(context, builder, signature, operands):
        return products._add_product(builder, products.PACKING, *operands)

    return total(values, weights, total), generate


@numba.njit(_nrt=False)
def bare_products(state):
    """Twelve chains of the widest multiply-add, likewise."""
    key = get(state, 12)
    a, b, c, d = get(state, 0), get(state, 1), get(state, 2), get(state, 3)
    e, f, g, h = get(state, 4), get(state, 5), get(state, 6), get(state, 7)
    i, j, k, m = get(state, 8), get(state, 9), get(state, 10), get(state, 11)
    for _ in range(100 * TURNS):
        a, b, c = add_product(a, key, a), add_product(b, key, b), add_product(c, key, c)
        d, e, f = add_product(d, key, d), add_product(e, key, e), add_product(f, key, f)
        g, h, i = add_product(g, key, g), add_product(h, key, h), add_product(i, key, i)
        j, k, m = add_product(j, key, j), add_product(k, key, k), add_product(m, key, m)
    put(state, 0, a + b + c + d + e + f + g + h + i + j + k + m)


def rate(each_turn: int, work: Callable[[], None]) -> float:
    return simd.LANES * TURNS * each_turn / min(timeit.repeat(work, number=1, repeat=7))


def peak() -> dict[str, tuple[float, float]]:
    """Multiply-adds a second of each layer, and of its bare instructions."""
    random = np.random.default_rng(0).standard_normal
    dense, codes, out = Dense.of(random((128, 144))), codes_for(144, 1), vectors(128)
    binary = Binary.of(
        {
            "a.signs": random((64, 3, 3, 64)),
            **{f"a.{name}": np.ones(64, np.float32) for name in ("threshold", "scale", "bias")},
        },
        "a",
    )
    bits, state = words(18), words(13)
    kind = {4: "int8", 2: "int16", 1: "float32"}[products.PACKING]
    return {
        f"{kind} filters, 144 to 128": (
            rate(128 * 144, lambda: dense_layers(dense, codes, out)),
            rate(1200 * products.PACKING, lambda: bare_products(state)),
        ),
        "binary 3×3 convolution, 64 to 64": (
            rate(64 * 9 * 64, lambda: binary_layers(binary, bits, out)),
            rate(1200 * WORD, lambda: bare_popcounts(state)),
        ),
    }
