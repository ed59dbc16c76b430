"""Holds the packed engine's kernels, and torch, to `tests/references/network/packed/`.

Weights are strong and random, so that a wrong order or window shows. A value that lies within
rounding of a threshold may take the other sign, so a few tokens are allowed to differ.
"""

import numpy as np
import pytest
import torch
from networks import ON_A_BANK, OWN_FILTERS
from references.color.transfer import srgb_decode, srgb_encode
from references.network.packed import engine as reference
from references.network.packed.binary import binary_layer, layer_norm
from references.network.packed.dense import dense_product
from references.network.packed.encoder import embedding
from scenes import HYBRID, photo

from isp_sdk.core.geometry import Rect
from isp_sdk.filters.borders import Extended
from isp_sdk.filters.demosaicing.linear import covariance_of
from isp_sdk.kernels.lanes import vectors, words
from isp_sdk.kernels.simd import kernel
from isp_sdk.network.architecture import GRIDS
from isp_sdk.network.denoising import Denoising, TileNoise
from isp_sdk.network.packed import dense
from isp_sdk.network.packed.binary import Binary, normalise, project
from isp_sdk.network.packed.blocks import block_parts
from isp_sdk.network.packed.encoder import Encoder as PackedEncoder
from isp_sdk.network.packed.engine import PackedEngine
from isp_sdk.network.packed.wavefront import Rows, advance
from isp_sdk.network.thumbnail import shrunk
from isp_sdk.tools.training.bmtnet.binary import BinaryLayer
from isp_sdk.tools.training.bmtnet.blocks import make_block
from isp_sdk.tools.training.bmtnet.encoder import Encoder
from isp_sdk.tools.training.bmtnet.network import Network
from isp_sdk.tools.training.simulate import sample_mosaic, unit_range


@pytest.fixture(autouse=True)
def seeded_and_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def randomised(module, strength, prefix=""):
    for parameter in module.parameters():
        parameter.add_(strength * torch.randn_like(parameter))
    return {name: value.numpy() for name, value in module.state_dict(prefix=prefix).items()}


def random_tokens(channels):
    values = vectors(channels)
    values[:] = torch.randn(values.shape).numpy()
    return values


@pytest.mark.parametrize(("inputs", "outputs"), [(32, 1), (64, 6), (32, 96)])
def test_a_norm_and_a_binary_layer(inputs, outputs):
    weights = randomised(BinaryLayer(inputs, outputs), 0.3, "layer.")
    values, out = random_tokens(inputs), vectors(96)
    normalised = layer_norm(values.T)
    normalise(values, values)
    assert np.allclose(values.T, normalised, atol=1e-5)
    project(Binary.of(weights, "layer"), values, words(2), out)
    assert np.allclose(out[:outputs].T, binary_layer(weights, "layer", values.T), atol=1e-5)


@kernel
def multiply_twice(layer, codes, out):
    dense.multiply(layer, codes, out, out)
    dense.add_product(layer, codes, out, out)


@pytest.mark.parametrize("packing", sorted({dense.COARSE, dense.FINE}))
@pytest.mark.parametrize("channels", [16, 144])
def test_the_dense_product(packing, channels):
    """In the packings that this CPU uses: 4 int8, 2 int16 or 1 float32 to a word."""
    weights, out = torch.randn(32, channels).numpy(), vectors(dense.GROUP, 32)
    group = [random_tokens(channels) for _ in range(dense.GROUP)]
    layer, codes = dense.Dense.of(weights, packing), dense.codes_for(channels, packing, dense.GROUP)
    for values, own in zip(group, codes, strict=True):
        values *= np.geomspace(0.01, 100, 16, dtype=np.float32)
        dense.quantise(values, packing, own)
    multiply_twice(layer, codes, out)

    for values, own, result in zip(group, codes, out.swapaxes(1, 2) / 2, strict=True):
        exact = values.T.astype(float) @ weights.T
        steps = layer.scales.ravel(), own[0].view(np.float32)
        expected = dense_product(weights, values.T, *steps) if packing > 1 else exact
        size = exact.std(axis=1, keepdims=True)
        assert np.median(np.abs(result - expected) / size) < 1e-6  # a tie may round the other way
        assert np.max(np.abs(result - exact) / size) < {4: 0.1, 2: 2e-3, 1: 1e-5}[packing]


@pytest.mark.parametrize("kind", ["conv", *GRIDS])
def test_a_block(kind):
    block, features, seen = (
        make_block(kind, 64, guided=True),
        torch.randn(16, 136, 64),
        torch.randn(64),
    )
    weights = randomised(block, 0.3, "b.")
    expected = reference.block(weights, "b", kind, features.double().numpy(), seen.numpy())

    rows = Rows.of(height=16, tokens=136, margin=8, ring=17)
    by_lane = np.pad(features, ((0, 1), (0, 16 * rows.columns - 136), (0, 0)))
    rows.trunk[:] = by_lane.reshape(17, 16, -1, 64).transpose(0, 2, 3, 1)
    parts = block_parts(kind, weights, "b")
    list(advance([o for part in parts for o in part.operations(rows, seen.numpy())], 16, 5))
    packed = rows.trunk.transpose(0, 3, 1, 2).reshape(17, -1, 64)[:16, :136]
    for result in (packed, block(features[None], seen[None])[0].numpy()):
        assert np.mean(np.abs(result - expected).max(axis=-1) > 1e-4) < 0.005


def test_the_encoder():
    encoder, thumbnail = Encoder(), shrunk(unit_range(photo()))
    weights = randomised(encoder, 0.1, "encoder.")
    for result in (PackedEncoder(weights)(thumbnail), encoder(torch.tensor(thumbnail)[None])[0]):
        assert np.allclose(np.asarray(result), embedding(weights, thumbnail), atol=0.01)


@pytest.mark.parametrize(
    "changes",
    [
        {"task": "inpaint", "reach": 2},
        {"passes": (("conv",),) * 3, "flat_contrast": 0.2},
        {"denoising": Denoising(smoothing=(0,))},
        {"denoising": Denoising(smoothing=(1, 3)), "passes": (("conv",),) * 2},
        dict(ON_A_BANK) | {"passes": (("conv",),) * 4},
    ],
    ids=["inpainter", "feedback", "shrinkage", "smoothing", "bank"],
)
def test_a_whole_network(changes):
    """Rounding flips signs, so the binary layers are silenced. `test_a_block` has them."""
    shape = OWN_FILTERS.model_copy(update=changes)
    network = Network(shape)
    network.fit_linear_part(covariance_of(False))
    weights = randomised(network, 0.05)

    mosaic, holes = sample_mosaic(unit_range(photo(56, 168)), HYBRID), HYBRID.holes(48, 160)
    noise = by_token = None
    frames = 1 + 7 * torch.rand(12, 40).numpy()
    if shape.denoising:
        stated = shape.denoising.noise_input(np.array([2, 1, 3]) / 1e3, np.array([6, 3, 4]) / 1e3)
        noise = TileNoise(stated, 1 + 2 * torch.rand(12, 40, 3).numpy(), None, frames)
        by_token = noise.by_token(12, 40)
    whole = Extended.of(np.float32(srgb_decode(mosaic)), HYBRID, (4, 4), ((0, 0), (0, 0)))
    inputs = [
        x if x is None else torch.tensor(x).float()[None] for x in (mosaic, holes, None, by_token)
    ]

    def packed_and_expected_without(*silenced):
        for name, values in weights.items():
            if name.endswith(silenced):
                values[:] = 0  # torch's parameters share this memory
        expected = reference.network(shape, weights, mosaic, holes, None, by_token)
        assert np.allclose(network(*inputs)[0].numpy(), expected, atol=1e-5)
        bands = PackedEngine(shape, weights).bands(whole, HYBRID, Rect(0, 0, 48, 160), None, noise)
        return srgb_encode(np.concatenate(list(bands))), expected

    packed, expected = packed_and_expected_without("conv.scale")
    # What is left without the passes' filters is never rounded to int8.
    packed_rest, expected_rest = packed_and_expected_without("sense.weight", "correct.weight")
    assert np.abs(packed_rest - expected_rest).max() < 3e-4
    share = 0.08 if dense.COARSE == 4 else 0.005
    assert np.std(packed - expected) < share * np.std(expected - expected_rest)
