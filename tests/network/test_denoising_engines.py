"""Torch tells the denoising network's method, and both engines are held to it."""

from types import SimpleNamespace

import numpy as np
import pytest
import skimage.data
import torch
from networks import OWN_FILTERS, exported, random_network, rms
from scenes import BAYER, HYBRID, QUAD, ROOT, photo

from isp_sdk.color.transfer import srgb_decode, srgb_encode
from isp_sdk.core.geometry import Rect
from isp_sdk.filters.borders import Extended
from isp_sdk.network.denoising import FOOT, Denoising, TileNoise
from isp_sdk.network.model import Model, load_model
from isp_sdk.network.model_file import ModelFile
from isp_sdk.network.packed import signals
from isp_sdk.network.packed.dense import FINE
from isp_sdk.tools.training.checkpoint import Checkpoint
from isp_sdk.tools.training.exposures import captured, usual_exposure
from isp_sdk.tools.training.simulate import SENSOR_GAINS, unit_range

SHIPPED = [f"{name}.{family}" for name in ("bmtnet", "bmtnet-fast") for family in ("quad", "bayer")]
CONSTANTS = Denoising(smoothing=(2, 4, 0))


@pytest.fixture(scope="module")
def network():
    changes = {"passes": (("conv",),) * 3, "denoising": CONSTANTS, "flat_contrast": 0.0}
    network = random_network(OWN_FILTERS.model_copy(update=changes))
    for one_pass in network.passes:  # so that rounding the probes to bfloat16 flips no sign
        one_pass.sense.weight.data.zero_()
    return network


@pytest.fixture(scope="module")
def path(network, tmp_path_factory):
    return exported(network, tmp_path_factory.mktemp("denoising") / "random.onnx")


def noisy(scene, cfa, gain, constants):
    """The network's samples, its noise input, and the matrix from sRGB to its colours."""
    exposure = usual_exposure(*SENSOR_GAINS[gain])
    noise = constants.noise_input(exposure.shot * exposure.gains, exposure.read * exposure.gains)
    mosaic = captured(srgb_decode(scene), cfa, exposure, np.random.default_rng(0))
    return SimpleNamespace(
        mosaic=srgb_encode(mosaic + noise[FOOT]), noise=noise, mixing=exposure.mixing
    )


@pytest.mark.parametrize("engine", ["packed", "onnxruntime"])
@pytest.mark.parametrize("gain", ["low", "high"])
def test_an_engine_gives_torchs_picture(network, path, engine, gain, monkeypatch):
    """Without int8, whose rounding would hide a slip. The next test bounds what that costs."""
    monkeypatch.setattr(signals, "COARSE", FINE)
    scene, random = unit_range(np.tile(photo(), (8, 3, 1))[:648, :296]), np.random.default_rng(0)
    crop = noisy(scene, HYBRID, gain, CONSTANTS)
    noise = TileNoise(crop.noise, random.uniform(0.5, 3, (160, 72, 3)).astype(np.float32))
    mosaic, holes, tokens = (
        torch.tensor(x).float()[None]
        for x in (crop.mosaic, HYBRID.holes(640, 288), noise.by_token(160, 72))
    )
    with torch.no_grad():
        expected = network(mosaic, holes, None, tokens)[0].numpy()
        unshaded = network(mosaic, holes, None, torch.tensor(crop.noise)[None, None, None])
    whole = Extended.of(srgb_decode(crop.mosaic), HYBRID, (4, 4), ((0, 0), (0, 0)))
    bands = Model(ModelFile.load(path), engine, cuda=False).engine.bands(
        whole, HYBRID, Rect(0, 0, 640, 288), None, noise
    )
    error = srgb_encode(np.concatenate(list(bands))) - expected
    assert rms(error) < 0.2 * rms(unshaded[0].numpy() - expected)
    assert np.median(np.abs(error)) < 1e-4


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_weights_score_as_in_torch(name):
    """The trainable weights, too, must be those of the shipped model."""
    network = Checkpoint.load(ROOT / f"models/trainable/{name}.pt").network()
    cfa = BAYER if "bayer" in name else QUAD
    scene = unit_range(skimage.data.astronaut()[:296, :424])
    crop = noisy(scene, cfa, "medium", network.shape.denoising)
    mosaic, noise = torch.tensor(crop.mosaic).float()[None], torch.tensor(crop.noise)
    with torch.no_grad():
        expected = network(mosaic, torch.zeros(1, 288, 416), None, noise[None, None, None])[0]
    whole = Extended.of(srgb_decode(crop.mosaic), cfa, (4, 4), ((0, 0), (0, 0)))
    engine = load_model(ROOT / f"models/{name}.onnx", "packed").engine
    bands = engine.bands(whole, cfa, Rect(0, 0, 288, 416), None, TileNoise(crop.noise))
    ours, torchs = (
        rms(
            srgb_encode((light - crop.noise[FOOT]) @ np.linalg.inv(crop.mixing).T).clip(0, 1)
            - scene[4:-4, 4:-4]
        )
        for light in (np.concatenate(list(bands)), srgb_decode(expected.numpy()))
    )
    assert abs(20 * np.log10(ours / torchs)) < 0.05


def test_nothing_beyond_the_halo_matters(network):
    mosaic = (0.5 + 0.01 * torch.randn(1, 232, 232)).requires_grad_()
    noise = torch.tensor([1e-2] * 3 + [1e-4] * 3 + [0.05])[None, None, None]
    network(mosaic, torch.zeros(1, 224, 224), None, noise)[:, 96:128, 96:128].sum().backward()
    used = mosaic.grad[0].nonzero() - 4
    assert 0 <= network.shape.halo - max(96 - used.min(), used.max() - 127) <= 8


@pytest.mark.parametrize("gain", ["low", "medium"])
@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_weights_score_the_same_in_torch_and_both_engines(name, gain):
    """The trainable weights, too, must be those of the shipped model."""
    network = Checkpoint.load(ROOT / f"models/trainable/{name}.pt").network()
    cfa, scene = BAYER if "bayer" in name else QUAD, unit_range(photo(200, 296))
    crop = noisy(scene, cfa, gain, network.shape.denoising)
    truth = srgb_encode(srgb_decode(scene) @ crop.mixing.T + crop.noise[FOOT])[4:-4, 4:-4]
    with torch.no_grad():
        mosaic, noise = torch.tensor(crop.mosaic)[None], torch.tensor(crop.noise)[None, None, None]
        expected = network(mosaic, torch.zeros(1, 192, 288), None, noise)[0].numpy()
    whole = Extended.of(srgb_decode(crop.mosaic), cfa, (4, 4), ((0, 0), (0, 0)))
    for kind in ("packed", "onnxruntime"):
        engine = load_model(ROOT / f"models/{name}.onnx", kind).engine
        bands = engine.bands(whole, cfa, Rect(0, 0, 192, 288), None, TileNoise(crop.noise))
        result = srgb_encode(np.concatenate(list(bands)))
        assert rms(result - expected) < 0.2 * rms(expected - truth)
        assert abs(20 * np.log10(rms(result - truth) / rms(expected - truth))) < 0.05
