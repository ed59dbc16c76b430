"""Holds the kernels for highlights, glints and tone to `tests/references/`."""

import numpy as np
import pytest
from references.color.tone_curve import standard_tone
from references.filters.finishing.gain_table import table_gains
from references.filters.finishing.local_tone import local_gains
from references.filters.flaws import glints, highlights

from isp_sdk.color.tone_curve import apply_tone
from isp_sdk.core.framing import Placement
from isp_sdk.core.geometry import Rect
from isp_sdk.core.tone_gains import GainTable
from isp_sdk.filters.finishing.gain_table import apply_table
from isp_sdk.filters.finishing.local_tone import apply_curve
from isp_sdk.filters.flaws.glints import whiten_glints
from isp_sdk.filters.flaws.highlights import rebuild_pixels


def uniform(low, high, *shape):
    return np.random.default_rng(shape).uniform(low, high, shape).astype(np.float32)


@pytest.mark.parametrize("method", ["clipped", "green", "roll_off"])
def test_highlights(method):
    limits = uniform(1, 1.5, 2000, 1) * np.float32([2, 1, 1.5])
    pixels = np.minimum(uniform(-0.1, 3, 2000, 3), limits)
    expected = highlights.rebuild_pixels(pixels, limits, method)
    rebuild_pixels(pixels, limits, method)
    assert np.allclose(pixels, expected, atol=1e-4)


def test_glints():
    pixels = uniform(0.6, 1, 40, 40, 3) * (uniform(0, 1, 40, 40, 1) ** 12 + np.float32(0.01))
    tile, out = np.array([[True, False], [False, False]]), pixels.copy()
    whiten_glints(pixels, tile, 1.0, out)
    assert (out != pixels).sum() > 20
    expected = glints.whiten_glints(pixels, np.tile(tile, (20, 20)))
    assert np.allclose(out[3:-3, 3:-3], expected, atol=1e-5)


@pytest.mark.parametrize(("gamma", "nodes"), [(1, (3, 4, 41)), (1, (1, 1, 1)), (0.4, (2, 5, 9))])
def test_gain_tables(gamma, nodes):
    pixels, to_table = uniform(-0.2, 1.3, 9, 21, 3) ** 5, uniform(-0.1, 0.8, 3, 3)
    weights = 0.1, 0.3, 0.1, 0.2, 0.3
    table = GainTable(uniform(0.5, 4, *nodes), (1.5, -2), (3, 5), weights, gamma)
    expected, before = table_gains(pixels, table, to_table), pixels.copy()
    gains = apply_table(pixels, table, to_table, Placement(), Rect(0, 0, 9, 21))
    assert np.allclose(gains, expected, rtol=1e-3)
    assert np.allclose(pixels, before * gains[..., None])


def test_local_gains():
    pixels, bounds = uniform(-0.2, 1.1, 9, 21, 3) ** 15, np.sort(uniform(-18, 0, 8, 13, 2))
    rows, columns = np.linspace(0, 7, 9, dtype="f4"), np.linspace(0, 12, 21, dtype="f4")
    curve, gains, before = uniform(-1, 6, 41), np.empty((9, 21), np.float32), pixels.copy()
    expected = local_gains(pixels, curve, bounds, rows, columns)
    apply_curve(pixels, curve, bounds, rows, columns, np.empty((3, 26), "f4"), gains)
    assert np.allclose(gains, expected, rtol=1e-3)
    assert np.allclose(pixels, before * gains[..., None])


def test_the_tone_curve():
    pixels = uniform(-0.1, 2.2, 101, 3)
    expected = standard_tone(pixels / 2, 0.2)
    apply_tone(pixels.reshape(-1), np.float32(0.5), True, np.float32(0.2))
    assert np.allclose(pixels, expected, atol=1e-4)
