import numpy as np
import pytest
import torch
from networks import ON_A_BANK, in_torch, random_network

from isp_sdk.core.errors import ConfigError
from isp_sdk.network.denoising import Denoising
from isp_sdk.tools.training.checkpoint import Checkpoint
from isp_sdk.tools.training.growth import grown


def start():
    network = random_network(ON_A_BANK)
    network.predictor.price.fill_(1e-6)
    return Checkpoint(
        architecture=ON_A_BANK, weights=network.state_dict(), covariance=torch.zeros(1), runs=[]
    )


def larger(full, smoothing, picked=2):
    passes = *ON_A_BANK.passes[:2], *((block,) for block in full), *(("conv",),) * picked
    denoising = Denoising(smoothing=smoothing + (0,) * (len(passes) - len(smoothing)), fading=0.5)
    changes = {"passes": passes, "picked_passes": picked, "denoising": denoising}
    return ON_A_BANK.model_copy(update=changes)


@pytest.mark.parametrize(
    "shape",
    [larger([], (2, 3)), larger(["conv", "bmt"], (2, 0, 4)), larger([], (2,), picked=3)],
    ids=["smoothing", "full passes", "picked passes"],
)
def test_new_parts_leave_the_picture_as_it_is(shape):
    mosaic = np.random.default_rng(0).uniform(0.4, 0.6, (40, 40))
    noise = ON_A_BANK.denoising.noise_input(np.full(3, 1e-3), np.full(3, 1e-2))
    inputs = mosaic, np.zeros((32, 32)), None, np.tile(noise, (8, 8, 1))
    before, after = (in_torch(c.network(), *inputs) for c in (start(), grown(start(), shape, 0)))
    np.testing.assert_allclose(after, before, atol=1e-6)


def test_trained_smoothing_keeps_its_spacing():
    with pytest.raises(ConfigError, match="not the start"):
        grown(start(), larger([], (3,)), 0)
