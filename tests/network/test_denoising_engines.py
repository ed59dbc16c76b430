"""Torch tells the denoising network's method, and both engines are held to it."""

import numpy as np
import pytest
import skimage.data
import torch
from scenes import BAYER, HYBRID, QUAD, ROOT, photo

from isp_sdk.color.transfer import srgb_decode, srgb_encode
from isp_sdk.core.geometry import Rect
from isp_sdk.filters.borders import Extended
from isp_sdk.filters.linear import covariance_of
from isp_sdk.network.denoising import FOOT, Denoising, TileNoise
from isp_sdk.network.model import Model, load_model
from isp_sdk.network.model_file import ModelFile
from isp_sdk.network.packed import passes
from isp_sdk.network.packed.dense import FINE
from isp_sdk.tools.training.bmtnet.network import Network
from isp_sdk.tools.training.checkpoint import Checkpoint
from isp_sdk.tools.training.export import export_model, import_model
from isp_sdk.tools.training.noisy import captured, usual_exposure
from isp_sdk.tools.training.presets import preset_architecture
from isp_sdk.tools.training.simulate import SENSOR_GAINS, unit_range

SHIPPED = sorted(p.stem for p in (ROOT / "models").glob("*.*.*.onnx"))
CONSTANTS = Denoising(smoothing=(2, 4, 0))


def rms(values):
    return np.sqrt(np.mean(values**2))


@pytest.fixture(scope="module")
def network():
    """Random weights throughout, so that every layer shows in the picture."""
    torch.manual_seed(0)
    changes = {"passes": (("conv",),) * 3, "denoising": CONSTANTS, "flat_contrast": 0.0}
    network = Network(preset_architecture("bmtnet-fast", "quad").model_copy(update=changes))
    network.fit_linear_part(covariance_of(False))
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.add_(0.02 * torch.randn_like(parameter))
    return network


@pytest.fixture(scope="module")
def exported(network, tmp_path_factory):
    path = tmp_path_factory.mktemp("denoising") / "random.onnx"
    checkpoint = Checkpoint(
        architecture=network.shape,
        weights=network.state_dict(),
        covariance=torch.tensor(covariance_of(False)),
        runs=[],
        earlier_pattern="hybridevs",
    )
    export_model(checkpoint, path)
    return path


@pytest.mark.parametrize("engine", ["packed", "onnxruntime"])
@pytest.mark.parametrize("gain", ["low", "high"])
def test_an_engine_gives_torchs_picture(network, exported, engine, gain, monkeypatch):
    """Without int8, whose rounding would hide a slip. The next test bounds what that costs."""
    monkeypatch.setattr(passes, "pass_packing", lambda shape: FINE)
    scene, random = unit_range(np.tile(photo(), (8, 3, 1))[:648, :296]), np.random.default_rng(0)
    crop = captured(scene, HYBRID, usual_exposure(*SENSOR_GAINS[gain]), CONSTANTS, random)
    noise = TileNoise(crop.noise, random.uniform(0.5, 3, (160, 72, 3)).astype(np.float32))
    mosaic, holes, tokens = (
        torch.tensor(x).float()[None]
        for x in (crop.mosaic, HYBRID.holes(640, 288), noise.by_token(160, 72))
    )
    with torch.no_grad():
        expected = network(mosaic, holes, None, tokens)[0].numpy()
        unshaded = network(mosaic, holes, None, torch.tensor(crop.noise)[None, None, None])
    whole = Extended.of(srgb_decode(crop.mosaic), HYBRID, (4, 4), ((0, 0), (0, 0)))
    bands = Model(ModelFile.load(exported), engine, cuda=False).engine.bands(
        whole, HYBRID, Rect(0, 0, 640, 288), None, noise
    )
    error = srgb_encode(np.concatenate(list(bands))) - expected
    assert rms(error) < 0.2 * rms(unshaded[0].numpy() - expected)
    assert np.median(np.abs(error)) < 1e-4


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_weights_score_as_in_torch(name):
    """The trainable weights, too, must be those of the shipped model."""
    network = Checkpoint.load(ROOT / f"models/trainable/{name}.pt").network()
    cfa, gain = BAYER if "bayer" in name else QUAD, "low" if "faint" in name else "medium"
    scene, random = unit_range(skimage.data.astronaut()[:296, :424]), np.random.default_rng(0)
    exposure = usual_exposure(*SENSOR_GAINS[gain])
    crop = captured(scene, cfa, exposure, network.shape.denoising, random)
    mosaic, noise = torch.tensor(crop.mosaic).float()[None], torch.tensor(crop.noise)
    with torch.no_grad():
        expected = network(mosaic, torch.zeros(1, 288, 416), None, noise[None, None, None])[0]
    whole = Extended.of(srgb_decode(crop.mosaic), cfa, (4, 4), ((0, 0), (0, 0)))
    engine = load_model(ROOT / f"models/{name}.onnx", "packed").engine
    bands = engine.bands(whole, cfa, Rect(0, 0, 288, 416), None, TileNoise(crop.noise))
    ours, torchs = (
        rms(
            srgb_encode((light - crop.noise[FOOT]) @ crop.to_display.T).clip(0, 1)
            - scene[4:-4, 4:-4]
        )
        for light in (np.concatenate(list(bands)), srgb_decode(expected.numpy()))
    )
    assert abs(20 * np.log10(ours / torchs)) < 0.05


def test_a_denoising_model_is_version_2_and_trains_on(network, exported):
    assert ModelFile.load(exported).contract.version == 2
    imported = import_model(exported).network()
    mosaic, noise = torch.rand(1, 40, 40), torch.full((1, 8, 8, 7), 1e-3)
    with torch.no_grad():
        a, b = (n(mosaic, torch.zeros(1, 32, 32), None, noise) for n in (network, imported))
    assert torch.allclose(a, b, atol=1e-6)


def test_nothing_beyond_the_halo_matters(network):
    mosaic = (0.5 + 0.01 * torch.randn(1, 232, 232)).requires_grad_()
    noise = torch.tensor([1e-2] * 3 + [1e-4] * 3 + [0.05])[None, None, None]
    network(mosaic, torch.zeros(1, 224, 224), None, noise)[:, 96:128, 96:128].sum().backward()
    used = mosaic.grad[0].nonzero() - 4
    assert 0 <= network.shape.halo - max(96 - used.min(), used.max() - 127) <= 8


@pytest.mark.parametrize("name", sorted(p.stem for p in (ROOT / "models").glob("*.*.*.onnx")))
def test_shipped_weights_score_the_same_in_torch_and_both_engines(name):
    """The trainable weights, too, must be those of the shipped model."""
    network = Checkpoint.load(ROOT / f"models/trainable/{name}.pt").network()
    cfa, scene = BAYER if "bayer" in name else QUAD, unit_range(photo(200, 296))
    exposure = usual_exposure(*SENSOR_GAINS["low" if "faint" in name else "medium"])
    crop = captured(scene, cfa, exposure, network.shape.denoising, np.random.default_rng(0))
    truth = srgb_encode(srgb_decode(scene) @ exposure.mixing.T + crop.noise[FOOT])[4:-4, 4:-4]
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
