import json
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from scenes import BAYER, HYBRID, ROOT, photo

import isp_sdk
from isp_sdk.bmtnet.binary import sign
from isp_sdk.bmtnet.mamba import raster_precedence, selective_scan
from isp_sdk.color.transfer import srgb_decode, srgb_encode
from isp_sdk.runtime.model import load_model
from isp_sdk.runtime.model_file import ModelFile
from isp_sdk.runtime.packed.binary import _pack
from isp_sdk.training.checkpoint import Checkpoint
from isp_sdk.training.simulate import sample_mosaic, unit_range

SHIPPED = sorted(path.stem for path in (ROOT / "models").glob("*.onnx"))


def rms(values):
    return np.sqrt(np.mean(values**2))


@pytest.mark.parametrize("name", SHIPPED)
def test_torch_and_both_engines_agree(name):
    """The trainable weights, too, must be those of the shipped model."""
    network = Checkpoint.load(ROOT / f"models/trainable/{name}.pt").network()
    cfa = BAYER if name.endswith("bayer") else HYBRID
    mosaic = sample_mosaic(unit_range(photo(104, 168)), cfa.shifted(-4, -4)).copy()
    holes = cfa.holes(96, 160)
    whole = mosaic[..., None] if name.startswith("inpainter") else unit_range(photo(104, 168))
    truth = whole[4:-4, 4:-4]
    with torch.no_grad():
        expected = network(torch.tensor(mosaic)[None], torch.tensor(holes).float()[None])[0].numpy()
    for engine in ("packed", "onnxruntime"):
        result = load_model(ROOT / f"models/{name}.onnx", engine).engine(mosaic, holes)
        # int16 rounding flips the few signs that lie at a threshold, and later passes spread that.
        assert rms(result - expected) < 5e-4
        assert abs(20 * np.log10(rms(result - truth) / rms(expected - truth))) < 0.02


def test_the_engine_is_right_on_a_cpu_without_vector_extensions(tmp_path):
    script = (
        "import sys, numpy, isp_sdk; frame = isp_sdk.read(sys.argv[1]);"
        "isp_sdk.Pipeline.load('hybridevs', "
        "{'demosaic.model': 'bmtnet-fast'}).run(frame).save(sys.argv[2])"
    )
    generic = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    for name, changes in (("native.npy", {}), ("generic.npy", generic)):
        command = [sys.executable, "-c", script, ROOT / "examples/raw.dng", tmp_path / name]
        subprocess.run(command, env=os.environ | changes, check=True)
    assert (
        np.abs(np.load(tmp_path / "native.npy") - np.load(tmp_path / "generic.npy")).mean() < 2e-4
    )


def test_the_sign_of_zero_is_plus_one():
    assert sign(torch.tensor([0.0, -0.0, -1e-30])).tolist() == [1, 1, -1]
    bits = np.zeros((1, 1), np.uint32)
    _pack(np.zeros(32, np.float32), np.float32([[0.0, -0.0] * 16]), 0, False, bits)
    assert bits.item() == 2**32 - 1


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
        selective_scan(stream, step, rate, write, read, raster_precedence())[0], expected, atol=1e-5
    )


@pytest.mark.parametrize("count", [1, 15, 16, 10007])
def test_the_transfer_function(count):
    x = np.linspace(-0.1, 4, count) ** 3
    exact = np.where(x <= 0.0031308, 12.92 * x, 1.055 * np.abs(x) ** (1 / 2.4) - 0.055)
    assert np.allclose(srgb_encode(x), exact, rtol=2e-6, atol=1e-6)
    assert np.allclose(srgb_decode(exact), x, rtol=5e-6, atol=1e-7)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda stated: stated.update(version=2), "Upgrade"),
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
