"""What a network on a bank promises with any weights: the smooth gain, picking, and no switch."""

import numpy as np
import pytest
from networks import ON_A_BANK, exported, in_torch, random_network, rms
from references.network.brightness import smooth_gain
from scenes import HYBRID, develop, photo

import isp_sdk
from isp_sdk import stages
from isp_sdk.color.transfer import srgb_decode, srgb_encode
from isp_sdk.core.cfa import CFA
from isp_sdk.core.geometry import Rect
from isp_sdk.filters.borders import Extended
from isp_sdk.filters.demosaicing.linear import fill_linearly
from isp_sdk.graph.network import GraphNoise, network_graph
from isp_sdk.graph.onnx_file import to_model
from isp_sdk.graph.tensor import Graph
from isp_sdk.network.brightness import SmoothGain
from isp_sdk.network.catalogue import shipped_model
from isp_sdk.network.cuda import open_session
from isp_sdk.network.denoising import Noise, TileNoise
from isp_sdk.network.model import load_model
from isp_sdk.network.packed import engine as packed_engine
from isp_sdk.network.packed import signals
from isp_sdk.network.packed.dense import FINE
from isp_sdk.network.packed.engine import PackedEngine
from isp_sdk.tools.training.scores import psnr
from isp_sdk.tools.training.simulate import challenge_capture, sample_mosaic, unit_range

NOISE = Noise(np.array([2, 1, 3]) / 1e4, np.array([6, 3, 4]) / 1e4)
IN_GREEN = HYBRID.with_events([(0, 2), (2, 1)])
SPARSE = CFA.from_arrays(HYBRID.colours(12, 12), np.arange(144).reshape(12, 12) == 13)


@pytest.fixture(scope="module")
def network():
    return random_network(ON_A_BANK)


@pytest.fixture(scope="module")
def path(network, tmp_path_factory):
    return exported(network, tmp_path_factory.mktemp("bank") / "random.onnx")


def tiled(height, width):
    return np.tile(photo(), (4, 8, 1))[:height, :width]


def unevenly_lit(height, width, cfa=HYBRID):
    light = 2 ** np.linspace(1, -9, width, dtype=np.float32).clip(max=0)
    return sample_mosaic(srgb_decode(unit_range(tiled(height, width))), cfa) * light


def through(model, mosaic, cfa=HYBRID, noise=None):
    return np.concatenate(list(model.bands(mosaic.copy(), cfa, None, noise)))


@pytest.mark.parametrize("size", [(70, 107), (3, 5), (64, 32)])
def test_the_smooth_gain(size):
    mosaic, holes = unevenly_lit(*size) - np.float32(1e-4), HYBRID.holes(*size)
    expected = smooth_gain(mosaic, holes, 1e-5, 0.06)
    gain = SmoothGain.of(np.where(holes, np.nan, mosaic), HYBRID, 1e-5, 0.06)
    assert np.allclose(gain.at(*map(np.arange, size)), expected, rtol=1e-5)
    lifted = mosaic.copy()
    gain.apply(lifted)
    assert np.allclose(lifted, (mosaic + 1e-5) * expected, rtol=1e-5, atol=1e-7)
    band = lifted[2:, :, None].repeat(3, axis=2)
    gain.remove(band, top=2)
    assert np.allclose(band, mosaic[2:, :, None], rtol=1e-5, atol=1e-9)


def test_without_a_level_there_is_only_the_foot():
    mosaic, pixels = unevenly_lit(8, 12), np.full((8, 12, 3), 1.25, np.float32)
    gain, lifted = SmoothGain.of(mosaic, HYBRID, 0.25, None), mosaic.copy()
    gain.apply(lifted)
    assert np.array_equal(lifted, mosaic + 0.25)
    assert np.array_equal(gain.at(np.arange(8), np.arange(12)), np.ones((8, 12)))
    gain.remove(pixels, top=0)
    assert (pixels == 1).all()


def test_the_packed_engine_picks_torchs_windows(network, monkeypatch):
    """Over several bands, and more windows than it takes at a time."""
    monkeypatch.setattr(packed_engine, "_TOKENS_A_STEP", 2500)
    monkeypatch.setattr(signals, "COARSE", FINE)  # int8's rounding would hide a slip
    mosaic = sample_mosaic(unit_range(tiled(200, 808)), HYBRID)
    noise = TileNoise(ON_A_BANK.denoising.noise_input(*NOISE[:2]))
    whole = Extended.of(srgb_decode(mosaic), HYBRID, (4, 4), ((0, 0), (0, 0)))
    results = []
    for price in (0.55, 1e9):
        priced = random_network(ON_A_BANK)
        priced.predictor.price.fill_(price)
        for one_pass in priced.passes:  # so that the bank's rounding flips no sign
            one_pass.sense.weight.data.zero_()
        weights = {name: value.numpy() for name, value in priced.state_dict().items()}
        bands = PackedEngine(ON_A_BANK, weights).bands(
            whole, HYBRID, Rect(0, 0, 192, 800), None, noise
        )
        expected = in_torch(priced, mosaic, HYBRID.holes(192, 800), None, noise.by_token(48, 200))
        results.append((srgb_encode(np.concatenate(list(bands))), expected))
    added, expected = np.subtract(*results)
    ours, torchs = (
        np.abs(x).reshape(12, 16, 50, -1).max(axis=(1, 3)) > 0 for x in (added, expected)
    )
    assert 0.2 < torchs.mean() < 0.8
    assert np.mean(ours != torchs) < 0.04  # rounding moves a few across the foot of the ramp
    assert rms(added - expected) < 0.1 * rms(expected)


@pytest.mark.parametrize(
    "cfa", [HYBRID, HYBRID.shifted(1, 2), IN_GREEN.shifted(3, 1)], ids=["red", "moved", "in green"]
)
def test_a_tile_with_its_halo_is_the_whole(path, cfa):
    model, mosaic = load_model(path, "packed"), unevenly_lit(288, 400, cfa)
    halo, alignment = model.tiling(cfa, refills=True)
    assert halo % alignment == 0
    tile = through(model, mosaic[144 - halo :, 176 - halo : 208 + halo], cfa, NOISE)
    whole = through(model, mosaic, cfa, NOISE)
    assert np.array_equal(tile[halo:, halo:-halo], whole[144:, 176:208])


@pytest.mark.parametrize("stops", [8, 14])
def test_a_dark_scene_gives_the_same_picture_at_any_scale(path, stops):
    model, mosaic = load_model(path, "onnxruntime"), unevenly_lit(96, 160) + np.float32(0.02)
    first, second = (
        srgb_encode(through(model, mosaic * by, noise=Noise(NOISE.shot * by, NOISE.read * by)) / by)
        for by in (2.0**-7, 2.0**-stops)
    )
    assert np.median(np.abs(first - second)) < 0.02 / 255


def test_denoising_acts_smoothly_from_nothing(path):
    model, mosaic = load_model(path, "packed"), unevenly_lit(96, 160)
    holes, moved = HYBRID.holes(96, 160), []
    for strength in (0, 1e-3, 1e-2, 1e-1, 1):
        noise = Noise(NOISE.shot * strength**2, NOISE.read * strength) if strength else None
        kept = sample_mosaic(through(model, mosaic, noise=noise), HYBRID)
        moved.append(rms((srgb_encode(kept) - srgb_encode(mosaic))[~holes]))
    assert moved[0] < 1e-6
    assert moved[1] < 0.02 * moved[-1]
    assert moved == sorted(moved)


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize(
    "cfa", [HYBRID.shifted(2, 1), SPARSE, IN_GREEN], ids=["moved", "period 12", "in green"]
)
def test_a_pipelines_graph_does_what_the_model_does(path, cfa, noisy):
    mosaic, graph = unevenly_lit(90, 150, cfa), Graph()
    told = (
        graph.control(name, v.reshape(1, 3, 1, 1)) for name, v in zip("sr", NOISE, strict=False)
    )
    network_graph(
        graph.input("x", (1, 1, 90, 150)), cfa, path, GraphNoise(*told, None) if noisy else None
    )
    session = open_session(to_model(graph, "y", {}).SerializeToString(), cuda=False)
    result = session.run(None, {"x": mosaic[None, None]})[0][0].transpose(1, 2, 0)
    expected = through(load_model(path, "onnxruntime"), mosaic, cfa, NOISE if noisy else None)
    difference = np.abs(srgb_encode(result) - srgb_encode(expected))
    assert np.median(difference) < 1e-5
    assert rms(difference) < 3e-4


@pytest.mark.parametrize(
    ("cfa", "is_inpainted"),
    [(HYBRID.shifted(1, 2), False), (SPARSE, False), (IN_GREEN, True)],
    ids=["its own", "some of its own", "others"],
)
def test_the_inpainter_refines_only_sites_that_a_network_seldom_saw(monkeypatch, cfa, is_inpainted):
    model = load_model(shipped_model("bmtnet", "quad"), "packed")
    scene = srgb_decode(unit_range(tiled(192, 288))) / 256
    mosaic = sample_mosaic(scene, cfa)
    errors = [rms(through(model, mosaic, cfa) - scene)]
    monkeypatch.setattr("isp_sdk.network.model.inpainter_for", lambda contract, cfa: None)
    errors.append(rms(through(model, mosaic, cfa) - scene))
    assert errors[0] < errors[1] if is_inpainted else errors[0] == errors[1]


def of_merged(model, mosaic, cfa, frames):
    noise = NOISE._replace(frames=lambda rows, columns: frames[np.ix_(rows, columns)])
    return np.concatenate(list(model.bands(mosaic.copy(), cfa, None, noise)))


def test_a_pipelines_graph_counts_merged_frames_as_the_model_does(path):
    cfa, graph = HYBRID.without_events().shifted(1, 2), Graph()
    scene, frames = srgb_decode(unit_range(tiled(90, 150))) / 8, np.full((90, 150), 5, np.float32)
    mosaic, model = sample_mosaic(scene, cfa), load_model(path, "onnxruntime")
    given = {"x": mosaic[None, None], "frames": frames[None, None]}
    samples, count = (graph.input(name, each.shape) for name, each in given.items())
    told = (graph.variable(each.reshape(1, 3, 1, 1)) for each in NOISE[:2])
    network_graph(samples, cfa, path, GraphNoise(*told, None, count))
    session = open_session(to_model(graph, "y", {}).SerializeToString(), cuda=False)
    (result,) = session.run(None, given)
    right, of_one = (of_merged(model, mosaic, cfa, each) for each in (frames, frames / 5))
    assert rms(result[0].transpose(1, 2, 0) - right) < 0.1 * rms(of_one - right)


def test_it_is_portable(network, tmp_path):
    path = exported(network, tmp_path / "mobile.onnx", portable=True)
    mine = stages.OnnxModel(
        model=str(path), takes="mosaic", gives="camera_rgb", encoding="srgb", alignment=16
    )
    frame = challenge_capture(photo(96, 160) // 4, HYBRID)
    pixels = isp_sdk.Pipeline([stages.BlackLevel(), mine]).run(frame).to_uint8()
    assert psnr(pixels, develop(frame, "mipi2024", demosaic__model=str(path)).to_uint8()) > 55


@pytest.mark.parametrize("views", [1, 4])
def test_merged_frames_count_only_where_there_are_several(tmp_path, views):
    network = random_network(ON_A_BANK.model_copy(update={"views": views}))
    path = exported(network, tmp_path / "random.onnx")
    cfa, scene = HYBRID.shifted(1, 2), srgb_decode(unit_range(tiled(90, 302))) / 8
    mosaic, frames = sample_mosaic(scene, cfa), np.ones((90, 302), np.float32)
    frames[:, :40] = 6
    fill_linearly(mosaic, cfa)  # as a merge does
    results = []
    for engine in ("packed", "onnxruntime"):
        model = load_model(path, engine)
        merged, alone = (of_merged(model, mosaic, cfa, each) for each in (frames, 0 * frames + 1))
        results.append(merged - alone)
        assert np.abs(results[-1][:, 160:]).max() < 1e-6
    packed, exact = (result[:, :40] for result in results)
    assert rms(packed - exact) < 0.3 * rms(exact)
