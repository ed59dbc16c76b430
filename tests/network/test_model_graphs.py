"""The one graph builder against torch, in float32, at another size than it was traced on."""

import numpy as np
import onnx
import pytest
import torch
from networks import ON_A_BANK, OWN_FILTERS, exported, in_torch, random_network
from scenes import HYBRID, photo

from isp_sdk.network.cuda import open_session
from isp_sdk.network.denoising import Denoising, TileNoise
from isp_sdk.network.model_file import ModelFile
from isp_sdk.network.thumbnail import shrunk
from isp_sdk.tools.training.export import import_model
from isp_sdk.tools.training.simulate import sample_mosaic, unit_range

SHAPES = {
    "inpainter": {"task": "inpaint", "reach": 2},
    "flat tokens": {"passes": (("conv",),) * 3, "flat_contrast": 0.2},
    "denoising": {"passes": (("conv",),) * 2, "denoising": Denoising(smoothing=(1, 3))},
    "faint": {"denoising": Denoising(smoothing=(0,), corrects_measured=False)},
    "bank": dict(ON_A_BANK),
    "bmt_shifted": {"passes": (("bmt_shifted",),)},
    "encoder": {"passes": (("quadtree",),), "encoder": True},
    "quadtree_ne": {"passes": (("quadtree_ne",),)},
}


def inputs_for(shape):
    scene, noise = unit_range(photo(104, 168)), None
    if shape.denoising:
        stated = shape.denoising.noise_input(np.array([2, 1, 3]) / 1e3, np.array([6, 3, 4]) / 1e3)
        noise = TileNoise(stated, 1 + torch.rand(24, 40, 3).numpy()).by_token(24, 40)
    return {
        "mosaic": sample_mosaic(scene, HYBRID),
        "holes": HYBRID.holes(96, 160).astype(np.float32),
        "thumbnail": shrunk(scene) if shape.encoder else None,
        "noise": noise,
    }


def in_onnx_runtime(path, inputs):
    given = {name: value[None] for name, value in inputs.items() if value is not None}
    return open_session(path.read_bytes(), cuda=False).run(None, given)[0][0]


def share_that_differs(first, second):
    """A value within rounding of a threshold may take the other sign, so a few pixels may."""
    return np.mean(np.abs(first - second).max(axis=-1) > 2e-5)


@pytest.mark.parametrize("name", SHAPES)
def test_a_model_files_graph_gives_torchs_picture(name, tmp_path):
    network = random_network(OWN_FILTERS.model_copy(update=SHAPES[name]), 0.05)
    inputs = inputs_for(network.shape)
    result = in_onnx_runtime(exported(network, tmp_path / "a.onnx"), inputs)
    assert share_that_differs(result, in_torch(network, *inputs.values())) < 0.01

    # The bound is tight enough to miss any one part.
    parts = "mamba.select", "swin.qkv", "quadtree.score", "adapter", "conv", "predictor.embed"
    for part in [*parts, "smoothing", "merging"]:
        changed = random_network(network.shape, 0.05)
        found = [value for key, value in changed.named_parameters() if f".{part}." in f".{key}"]
        for value in found:
            value.data *= -1
        if found:
            assert share_that_differs(result, in_torch(changed, *inputs.values())) > 0.03, part


def test_a_model_keeps_its_signs_as_bits_and_trains_on(tmp_path):
    network = random_network(ON_A_BANK)
    path = exported(network, tmp_path / "a.onnx")
    assert ModelFile.load(path).contract.version == 3
    stored = {tensor.name: len(tensor.raw_data) for tensor in onnx.load(path).graph.initializer}
    assert stored["passes.0.blocks.0.conv.signs"] == 64 * 9 * 64 // 8
    weights = sum(stored.pop(name) for name in ON_A_BANK.weight_shapes())
    assert sum(stored.values()) < 0.25 * weights  # the nodes hold no second copy

    inputs = inputs_for(ON_A_BANK).values()
    imported = import_model(path).network()
    assert np.allclose(in_torch(imported, *inputs), in_torch(network, *inputs), atol=1e-6)
