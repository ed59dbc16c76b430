"""Holds the colour kernels to `tests/references/color/`."""

import numpy as np
import pytest
from references.color import codes, conversion, lookup, transfer

from isp_sdk.color.codes import quantise
from isp_sdk.color.conversion import converter
from isp_sdk.color.lookup import through_cube, through_curves
from isp_sdk.color.transfer import srgb_decode, srgb_encode
from isp_sdk.core.capture import HueSatMap

DOMAIN = np.float32([[0, -0.1, 0.1], [1, 1.2, 0.8]])


def uniform(low, high, *shape):
    return np.random.default_rng(shape).uniform(low, high, shape).astype(np.float32)


@pytest.mark.parametrize("count", [1, 15, 16, 10007])
def test_the_transfer_function(count):
    light = np.linspace(-0.1, 4, count) ** 3
    encoded = transfer.srgb_encode(light)
    assert np.allclose(srgb_encode(light), encoded, rtol=2e-6, atol=1e-6)
    assert np.allclose(srgb_decode(encoded), transfer.srgb_decode(encoded), rtol=5e-6, atol=1e-7)
    assert np.allclose(transfer.srgb_decode(encoded), light)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_codes(dtype):
    # Multiples of 2⁻⁷, whose products are exact in float32, halves included.
    floats = np.float32([*np.arange(-9, 140) / 128, np.nan, np.inf, -np.inf])
    for samples in (floats, np.arange(65536, dtype=np.uint16)):
        out = np.empty(2 * len(samples), dtype)[::2]
        quantise(out, samples)
        assert np.array_equal(out, codes.quantise(samples, dtype))


@pytest.mark.parametrize("size", [2, 5])
def test_curves(size):
    pixels, entries = uniform(-0.3, 1.4, 200, 3), uniform(0, 1, size, 3)
    expected = lookup.through_curves(pixels, entries, DOMAIN)
    through_curves(pixels, entries, size, DOMAIN)
    assert np.allclose(pixels, expected, atol=1e-5)


@pytest.mark.parametrize("size", [2, 5])
def test_a_cube(size):
    """Clipped channels have equal fractions, so ties are among the cases."""
    pixels, entries = uniform(-0.3, 1.4, 200, 3), uniform(0, 1, size**3, 3)
    expected = lookup.through_cube(
        pixels, entries.reshape(size, size, size, 3).swapaxes(0, 2), DOMAIN
    )
    through_cube(pixels, entries, size, DOMAIN)
    assert np.allclose(pixels, expected, atol=1e-5)


@pytest.mark.parametrize("count", [1, 16, 37])
@pytest.mark.parametrize("mapped", [False, True])
def test_conversion(count, mapped):
    pixels, matrix = uniform(0, 2, count, 3), np.eye(3) + uniform(-0.2, 0.2, 3, 3)
    table = np.float32([0, 1, 1]) + np.float32([20, 0.2, 0.2]) * uniform(-1, 1, 2, 6, 3, 3)
    expected = conversion.convert(pixels, matrix, table if mapped else None, "srgb", 2.0)
    converter(matrix, HueSatMap(table) if mapped else None, "srgb", 2.0)(pixels.reshape(-1))
    assert np.allclose(pixels, expected, atol=1e-4)
