"""The crops that a network trains on, and the predictor that learns beside it."""

import numpy as np
import pytest
import torch
from networks import ON_A_BANK, random_network
from scenes import photo

from isp_sdk.color.transfer import srgb_decode, srgb_encode
from isp_sdk.core.cfa import FAMILIES
from isp_sdk.filters.demosaicing.linear import covariance_of
from isp_sdk.network.denoising import FOOT, READ_VARIANCE, SHOT
from isp_sdk.tools.training import drawing
from isp_sdk.tools.training.batches import MARGIN, CropSource, Example
from isp_sdk.tools.training.bmtnet.picking import Predictor
from isp_sdk.tools.training.objective import Objective
from isp_sdk.tools.training.recipe import Recipe, Run
from isp_sdk.tools.training.simulate import sample_mosaic

RECIPE = Recipe(
    cfa="hybridevs",
    minutes=None,
    steps=20000,
    seed=0,
    rate=1,
    crops=150,
    side=32,
    camera_share=0.82,
    other_sites_share=0.5,
)


@pytest.fixture(scope="module")
def batch():
    return CropSource([Example(photo())], ON_A_BANK, covariance_of(False), RECIPE).batch(0)


def test_a_batch_has_every_kind_of_crop(batch):
    assert set(batch.holes.sum(axis=(1, 2))) == {0, 1, 2, 4}
    assert 0.2 < np.mean(batch.noise.max(axis=(1, 2, 3)) == 0) < 0.3
    assert batch.scale.min() < 1 / 4  # a deep shadow has been lifted


def test_the_stated_noise_is_that_of_the_samples(batch):
    """After the smooth gain, the foot and shading, and with the way back to the scene."""
    ratios, quad = [], FAMILIES["quad"]
    for mosaic, noise, scale, offset, to_display, target in zip(
        *(batch.mosaic, batch.noise, batch.scale, batch.offset),
        *(batch.to_display, batch.target),
        strict=True,
    ):
        camera = srgb_decode(target) @ np.linalg.inv(to_display).T
        expected = (sample_mosaic(camera, quad) + offset) / scale
        error = srgb_decode(mosaic[MARGIN:-MARGIN, MARGIN:-MARGIN]) - expected
        noise = noise.repeat(4, axis=0).repeat(4, axis=1)
        shot, read = (sample_mosaic(noise[..., part], quad) for part in (SHOT, READ_VARIANCE))
        if noise.max() > 0:
            variance = shot * (expected - noise[..., FOOT]).clip(0) + read
            ratios.append(np.sqrt(np.mean(error**2 / variance)))
    assert len(ratios) > 80
    assert np.percentile(ratios, [10, 80]) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("draw", [drawing.with_text, drawing.with_points, drawing.with_grating])
def test_drawn_scenes_stay_in_range_and_have_detail(draw):
    flat = np.full((56, 56, 3), 0.2, np.float32)
    for seed in range(5):
        scene = draw(flat, np.random.default_rng(seed))
        assert (scene.dtype, scene.shape) == (np.float32, flat.shape)
        assert 0 <= scene.min() <= scene.max() <= 1
        assert srgb_encode(scene).std(axis=(0, 1)).max() > 0.005


def test_the_price_settles_where_the_share_is_picked():
    predictor, benefit = Predictor(), torch.linspace(0.01, 4, 400)
    for _ in range(600):
        assert len(predictor.pick_share(benefit, 0.25)[0]) == 100
    assert predictor.pick(benefit)[1].sum() == pytest.approx(100, abs=3)


def test_every_weight_gets_a_gradient(batch):
    network = random_network(ON_A_BANK)
    Objective(network, None)(batch, 0.5).loss.backward()
    assert [name for name, value in network.named_parameters() if not value.grad.any()] == []


def test_the_rate_warms_up_settles_and_ends_at_nothing():
    rates = [Run(command="", recipe=RECIPE, step=step).rate for step in (0, 39, 15000, 20000)]
    assert rates == pytest.approx([1 / 40, 1, 1 / 8, 0], abs=0.01)
