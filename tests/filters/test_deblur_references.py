"""Holds the deblurring kernels to `tests/references/filters/deblur/`."""

import numpy as np
import pytest
from references.filters.deblur import deconvolution, levels, path_blur, scatter, sites

from isp_sdk.filters.deblur.deconvolution import Weights, _add_priors
from isp_sdk.filters.deblur.levels import Response, integrate
from isp_sdk.filters.deblur.maps import CELL
from isp_sdk.filters.deblur.path_blur import Factor, PathBlur
from isp_sdk.filters.deblur.scatter import Path, Samples, compare, gather, steadiness
from isp_sdk.filters.deblur.sites import SiteEvents

SHAPES = [(16, 16), (32, 48)]


def uniform(low, high, *shape):
    return np.random.default_rng(shape).uniform(low, high, shape).astype(np.float32)


def close(found, expected, error=1e-4):
    return np.allclose(found, expected, rtol=error, atol=error)


@pytest.mark.parametrize("shape", [(1, 5), (5, 1), (7, 33), *SHAPES])
def test_priors(shape):
    picture, offset, out, *weights = uniform(0, 1, 7, *shape)
    expected = out + deconvolution.priors(picture, offset, Weights(*weights))
    _add_priors(picture, offset, Weights(*weights), out)
    assert close(out, expected, 1e-6)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("reach", [0.4, 6, 20])
@pytest.mark.parametrize("way", [1, -1])
def test_path_blur(shape, reach, way):
    """On a short path, the instants share their taps."""
    shifts = uniform(-reach, reach, shape[0] // 16, shape[1] // 16, 2, 9)
    picture, before, after, out = uniform(0, 1, 4, *shape)
    before[:, 16:32] = after[16:, :16] = 0  # blocks that are skipped
    expected = out + after * path_blur.path_blur(before * picture, way * shifts)
    PathBlur(shifts).add(picture, Factor.of(before), Factor.of(after), out, way)
    assert close(out, expected, 1e-5)


def swept(shape):
    """Of 40 sites, 30 are chosen. Some samples land outside, and many on the same pixel."""
    y, x = (uniform(0, 1, 2, 40) * np.array(shape)[:, None]).astype(np.intp)
    samples = Samples(y, x, uniform(-1, 0, 40), *uniform(0.01, 1, 2, 40, 32))
    shifts = uniform(-4, 4, shape[0] // CELL, shape[1] // CELL, 2, 32)
    return samples, Path(np.arange(5, 35), shifts, uniform(0, 1, 32)), uniform(-2, 2, *shape)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("strictness", "fine", "claimed"), [(0.0, False, True), (0.1, True, True), (0.1, False, False)]
)
def test_gathering(shape, strictness, fine, claimed):
    samples, path, picture = swept(shape)
    arguments = samples, path, picture, np.abs(picture)[: None if claimed else 0], strictness, fine
    sums, fits = np.zeros((*shape, 2), np.float32), np.zeros(40, np.float32)
    gather(*arguments, sums, fits)
    assert all(map(close, (sums, fits[path.chosen]), scatter.gather(*arguments)))


@pytest.mark.parametrize("shape", SHAPES)
def test_comparing(shape):
    arguments = *swept(shape), uniform(-1, 1, 2, 32)
    expected = scatter.compare(*arguments)
    found = [np.zeros(each.shape, np.float32) for each in expected]
    compare(*arguments, *found)
    assert all(close(*pair, 1e-3) for pair in zip(found, expected, strict=True))


def test_steadiness():
    (samples, path, _), found = swept((16, 16)), np.empty(40, np.float32)
    steadiness(samples, path.weights, found)
    assert close(found, scatter.steadiness(samples, path.weights))


@pytest.fixture
def events():
    """About three for each pixel of 6 × 8, in order of time. Some pixels have none."""
    random = np.random.default_rng(0)
    signed_times = (1 + np.sort(random.random(140))) * random.choice([-1, 1], 140)
    return random.integers(2, 48, 140, np.uint32), signed_times.astype(np.float32)


def site_events(pixels, signed_times):
    pieces = zip(np.array_split(pixels, 3), np.array_split(signed_times, 3), strict=True)
    return SiteEvents.of(list(pieces), np.ones((6, 8), np.bool_))


def test_sorting_events(events):
    starts, signed_times = sites.sorted_by_pixel(*events, 48)
    assert np.array_equal(site_events(*events).starts, starts)
    assert np.array_equal(site_events(*events).signed_times, signed_times)


@pytest.mark.parametrize(("imbalance", "refractory"), [(0, 0), (0.16, 0.03)])
def test_levels_between_events(events, imbalance, refractory):
    (pixels, signed_times), times = events, uniform(0, 1, 48, 32)
    expected = [
        levels.levels(signed_times[pixels == pixel], times[pixel], imbalance, refractory)
        for pixel in range(48)
    ]
    response = Response(imbalance=imbalance, refractory=refractory)
    assert close(site_events(*events).levels(np.arange(48), times, response)[0], expected, 1e-3)


def test_lags():
    fired = np.random.default_rng(0).choice([-1, 0, 1], (6, 32), p=[0.2, 0.2, 0.6])
    fired[0] = 0
    tick, site = np.nonzero(fired.T)
    signed_times = np.float32((1 + (tick + 0.5) / 32) * fired[site, tick])
    events = SiteEvents.of([(np.uint32(site), signed_times)], np.ones((1, 6), bool), 1 / 32)
    times, owns = uniform(0, 1, 48), [signed_times[site == each] for each in range(6)]
    lags = np.array([levels.lags(own, times, 1 / 32) for own in owns])
    found, sizes = events.levels(np.arange(6), times[None], Response())
    assert close(found, lags + [levels.levels(own, times, 0, 0) for own in owns], 1e-3)
    assert close(sizes, abs(lags), 1e-3)


@pytest.mark.parametrize("instants", [16, 32])
def test_the_double_integral(instants):
    steps, lags = uniform(-40, 40, 9, instants), uniform(0, 2, 9, instants)
    expected, spans = levels.integrate(steps, lags, 3, 0.2), np.empty(9, np.float32)
    integrate(steps, lags, 3, 0.2, np.zeros(instants + 2, np.float32), spans)
    assert all(map(close, (steps, lags, spans), expected))
