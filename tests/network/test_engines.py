import json
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
import skimage.data
import torch
from networks import OWN_FILTERS, in_torch, rms
from scenes import BAYER, HYBRID, ROOT

import isp_sdk
from isp_sdk.color.transfer import srgb_decode, srgb_encode
from isp_sdk.core.geometry import Rect
from isp_sdk.filters.borders import Extended
from isp_sdk.filters.demosaicing.linear import covariance_of, fill_linearly
from isp_sdk.kernels.lanes import vectors, words
from isp_sdk.kernels.simd import CPU_FEATURES
from isp_sdk.network.architecture import GRIDS, Grid
from isp_sdk.network.denoising import NOISE_CHANNELS, TileNoise
from isp_sdk.network.model import load_model
from isp_sdk.network.model_file import ModelFile
from isp_sdk.network.packed.binary import pack
from isp_sdk.network.thumbnail import shrunk
from isp_sdk.tools.training.bmtnet.binary import sign
from isp_sdk.tools.training.bmtnet.mamba import precedence_in, selective_scan
from isp_sdk.tools.training.bmtnet.network import Network
from isp_sdk.tools.training.bmtnet.paper import long_scan
from isp_sdk.tools.training.bmtnet.quadtree import Quadtree
from isp_sdk.tools.training.checkpoint import Checkpoint
from isp_sdk.tools.training.simulate import sample_mosaic, unit_range

SHIPPED = sorted(p.stem for p in (ROOT / "models").glob("*.onnx"))


def in_engine(engine, mosaic, cfa, thumbnail, noise):
    whole = Extended.of(srgb_decode(mosaic), cfa, (4, 4), ((0, 0), (0, 0)))
    kept = Rect(0, 0, mosaic.shape[0] - 8, mosaic.shape[1] - 8)
    bands = engine.bands(whole, cfa, kept, engine.look(thumbnail), noise)
    return srgb_encode(np.concatenate(list(bands)))


@pytest.mark.parametrize("name", SHIPPED)
def test_torch_and_both_engines_agree(name):
    """The trainable weights, too, must be those of the shipped model.

    Holes are filled as in a pipeline. With the true samples left in them, the inpainter's "error"
    would be its own small correction, which int8 rounding moves by 0.04 dB.
    """
    network = Checkpoint.load(ROOT / f"models/trainable/{name}.pt").network()
    cfa = BAYER if name.endswith("bayer") else HYBRID
    noise = TileNoise(np.zeros(NOISE_CHANNELS, np.float32)) if network.shape.denoising else None
    losses = {"packed": [], "onnxruntime": []}
    for picture in (skimage.data.chelsea(), skimage.data.astronaut(), skimage.data.coffee()):
        scene = unit_range(picture[:296, :424])
        mosaic, thumbnail = sample_mosaic(scene, cfa).copy(), shrunk(scene)
        truth = (mosaic[..., None] if name.startswith("inpainter") else scene)[4:-4, 4:-4]
        if cfa.events:
            light = srgb_decode(mosaic)
            fill_linearly(light, cfa)
            mosaic = np.where(cfa.holes(*mosaic.shape), srgb_encode(light), mosaic)
        expected = in_torch(
            network, mosaic, cfa.holes(288, 416), thumbnail, noise and noise.by_token(72, 104)
        )
        for kind, decibels in losses.items():
            engine = load_model(ROOT / f"models/{name}.onnx", kind).engine
            result = in_engine(engine, mosaic, cfa, thumbnail, noise)
            # Rounding flips the few signs that lie at a threshold, and later passes spread that.
            assert rms(result - expected) < 0.2 * rms(expected - truth)
            decibels.append(20 * np.log10(rms(result - truth) / rms(expected - truth)))
    for decibels in losses.values():
        assert abs(decibels[0]) < 0.02, losses
        assert abs(np.mean(decibels)) < 0.02, losses
        # Over a demosaicer's many passes, int8 costs up to 0.03 dB on a single picture.
        assert np.abs(decibels).max() < (0.02 if name.startswith("inpainter") else 0.05), losses


@pytest.mark.parametrize("kind", ["conv", *GRIDS])
def test_nothing_beyond_the_halo_matters(kind):
    torch.manual_seed(0)
    shape = OWN_FILTERS.model_copy(update={"passes": ((kind,),) * 2})
    network, mosaic = Network(shape), torch.rand(1, 296, 296, requires_grad=True)
    network.fit_linear_part(covariance_of(False))
    for one_pass in network.passes:
        torch.nn.init.normal_(one_pass.correct.weight)
    network(mosaic, torch.zeros(1, 288, 288))[:, 128:160, 128:160].sum().backward()
    used = mosaic.grad[0].nonzero() - 4
    assert 0 <= shape.halo - max(128 - used.min(), used.max() - 159) <= 8


def test_the_quadtree_walks_the_chosen_quadrant_finely():
    tree, places = Quadtree(32, Grid(8)), torch.arange(64.0).reshape(1, 64, 1)
    chosen = (places // 16 == 1).float()
    sequence = tree.to_sequence(places, chosen)
    assert sequence[0, :6, 0].tolist() == [0, 1, 2, 3, 8, 9]
    assert sequence[0, 16:22, 0].tolist() == [4, 5, 12, 13, 6, 7]
    assert torch.equal(tree.to_windows(sequence, chosen), places)


def test_a_long_scan_is_one_sequence():
    generator = torch.Generator().manual_seed(0)
    stream, step, write, read = (torch.rand(1, 192, n, generator=generator) for n in (5, 1, 3, 3))
    state, expected = torch.zeros(3, 5), []
    for x, delta, b, c in zip(stream[0], step[0], write[0], read[0], strict=True):
        state = torch.exp(-0.02 * delta) * state + delta * torch.outer(b, x)
        expected.append(c @ state)
    result = long_scan(stream, step, torch.tensor([0.02]), write, read)[0]
    assert torch.allclose(result, torch.stack(expected), rtol=1e-4)


@pytest.mark.parametrize(
    ("cpu", "features"), [("generic", ""), ("haswell", "+avx,+avx2,+fma")], ids=["plain", "avx2"]
)
def test_the_engine_is_right_on_a_lesser_cpu(tmp_path, cpu, features):
    if features and "avx512f" not in CPU_FEATURES:
        pytest.skip("this CPU is no better")
    raw, settings = ROOT / "examples/raw.dng", {"demosaic.model": "bmtnet-fast"}
    script = (
        "import sys, isp_sdk; frame = isp_sdk.read(sys.argv[1]);"
        f"isp_sdk.Pipeline.load('hybridevs', {settings}).run(frame).save(sys.argv[2])"
    )
    lesser = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}  # part of the cache's key
    command = [sys.executable, "-c", script, raw, tmp_path / "lesser.npy"]
    subprocess.run(command, env=os.environ | lesser, check=True)
    isp_sdk.Pipeline.load("hybridevs", settings).run(isp_sdk.read(raw)).save(
        tmp_path / "native.npy"
    )
    difference = np.abs(np.load(tmp_path / "native.npy") - np.load(tmp_path / "lesser.npy"))
    # The two round differently, by under half an 8-bit code. With no difference at all, the same
    # machine code would have run twice.
    assert 0 < difference.mean() < 0.5 / 255


def test_the_sign_of_zero_is_plus_one():
    assert sign(torch.tensor([0.0, -0.0, -1e-30])).tolist() == [1, 1, -1]
    values, bits = vectors(32), words(1)
    values[::2] = -0.0
    pack(np.zeros(32, np.float32), values, bits)
    assert (bits == 2**32 - 1).all()


def test_the_mixing_matrix_is_the_selective_scan():
    generator = torch.Generator().manual_seed(0)
    stream, step, rate, write, read = (
        torch.rand(shape, generator=generator)
        for shape in ((1, 16, 5), (1, 4, 16), (4,), (1, 4, 16, 3), (1, 4, 16, 3))
    )
    expected = torch.zeros(16, 5)
    rows, columns = list(range(16)), [4 * y + x for x in range(4) for y in range(4)]
    for d, order in enumerate((rows, columns, rows[::-1], columns[::-1])):
        state = torch.zeros(3, 5)
        for t in order:
            state = torch.exp(-step[0, d, t] * rate[d]) * state + step[0, d, t] * torch.outer(
                write[0, d, t], stream[0, t]
            )
            expected[t] += read[0, d, t] @ state
    assert torch.allclose(
        selective_scan(stream, step, rate, write, read, precedence_in(Grid(4)))[0],
        expected,
        atol=1e-5,
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda stated: stated.update(version=4), "Upgrade"),
        (lambda stated: stated["architecture"].update(filters=256), "not a whole"),
        (lambda stated: stated.pop("architecture"), "not a whole"),
    ],
)
def test_a_model_is_held_to_its_contract(tmp_path, change, message):
    model = onnx.load(ROOT / "models/inpainter.quad.onnx")
    stated = json.loads(model.metadata_props[0].value)
    change(stated)
    model.metadata_props[0].value = json.dumps(stated)
    onnx.save(model, tmp_path / "a.onnx")
    with pytest.raises(isp_sdk.ConfigError, match=message):
        ModelFile.load(tmp_path / "a.onnx")
