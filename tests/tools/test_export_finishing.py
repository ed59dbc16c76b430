"""The graphs of the finishing stages and of the look, against the stages themselves."""

from functools import partial

import numpy as np
import pytest
import yaml
from half_precision import in_float16
from scenes import HYBRID, photo

from isp_sdk import ConfigError, Pipeline, Sensor
from isp_sdk.color.transfer import srgb_decode
from isp_sdk.filters.finishing.local_tone import eased
from isp_sdk.graph.following import following
from isp_sdk.graph.onnx_file import to_model
from isp_sdk.graph.tensor import Graph
from isp_sdk.graph.tiling import TiledGraph
from isp_sdk.network.cuda import open_session
from isp_sdk.tools.export.camera import blank_frame, export_camera
from isp_sdk.tools.training.scores import psnr
from isp_sdk.tools.training.simulate import sample_mosaic

HEIGHT, WIDTH = 110, 150  # no multiple of a block
GAINS = 2.1, 1, 1.6
MATRIX = [[1.71, -0.70, -0.01], [-0.18, 1.65, -0.47], [0.01, -0.50, 1.49]]
PLAIN = {
    "demosaic.model": "linear",
    "event_inpaint.model": "linear",
    "stuck_pixels.strength": 0,
    "sensor_flaws.imbalance": False,
    "sensor_flaws.row_noise": False,
    "denoise.strength": 0,
}


@pytest.fixture(scope="module")
def sensor(tmp_path_factory):
    random = np.random.default_rng(0)
    profile = {
        "version": 2,
        "size": f"{WIDTH}x{HEIGHT}",
        "bits": 14,
        "cfa": str(HYBRID),
        "black": 0,
        "color": [{"kelvin": 6500, "gains": list(GAINS), "matrix": MATRIX}],
        "imbalance": random.uniform(0.97, 1.03, (2, 2, 2, 3)).tolist(),
        "shading": {c: random.uniform(1, 1.3, (3, 4)).tolist() for c in ("red", "green", "blue")},
    }
    path = tmp_path_factory.mktemp("profile") / "sensor.yaml"
    path.write_text(yaml.safe_dump(profile))
    return Sensor.load(path)


def backlit(stops=5):
    """A cat in the shade and in the sun, with a lamp that clips."""
    light = srgb_decode(photo(HEIGHT, WIDTH) / np.float32(255))
    light[:, :90] /= 2**stops
    distance = np.hypot(*np.mgrid[-30 : HEIGHT - 30, -125 : WIDTH - 125])
    light += 12 * np.exp(-((distance / 11) ** 2))[..., None] * (1, 0.8, 0.5)
    return np.rint(sample_mosaic((light / GAINS).clip(0, 1), HYBRID) * 16383).astype(np.uint16)


def graph_of(sensor, settings, **form):
    stages = Pipeline.load("photo", PLAIN | settings).stages
    return TiledGraph(export_camera(stages, blank_frame(sensor), **form).model.SerializeToString())


def developed(sensor, codes, settings):
    return (
        Pipeline.load("photo", PLAIN | settings).run(sensor.frame(codes, detect=False)).to_uint8()
    )


@pytest.mark.parametrize("stops", [0, 4, 8])
def test_photo_agrees(sensor, stops):
    codes = backlit(stops)
    assert psnr(graph_of(sensor, {}).develop(codes), developed(sensor, codes, {})) > 46


@pytest.mark.parametrize(
    "settings",
    [
        {"highlights.method": "clipped", "roll_off.method": "clipped"},
        {"highlights.headroom": 0.3},
        {"sharpen.amount": 3, "sharpen.radius": 1.5},
        {"exposure.stops": 1},
        {"white_balance.kelvin": 3300, "white_balance.tint": 40},
        {"tone.contrast": 1.5, "tone.saturation": 0.4, "tone.points": "0,0.1;0.4,0.6"},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_each_setting_is_built_in(sensor, settings):
    codes, settings = backlit(), settings | {"tone.local": 0}
    picture = graph_of(sensor, settings).develop(codes)
    score = psnr(picture, developed(sensor, codes, settings))
    assert score > 50
    assert score > psnr(picture, developed(sensor, codes, {"tone.local": 0})) + 6


def test_the_controls_move_the_look_and_the_headroom(sensor):
    codes = backlit()
    built = {"tone.local": 0, "tone.contrast": 1.1, "tone.saturation": 1.1}
    built |= {"tone.points": "0,0", "white_balance.kelvin": 5000, "white_balance.tint": 5}
    graph, inverted = graph_of(sensor, built), np.linspace(1, 0, 257)
    for controls, settings in [
        ({"contrast": 0.6}, {"tone.contrast": 0.6}),
        ({"saturation": 0}, {"tone.saturation": 0}),
        ({"curve": inverted}, {"tone.points": "0,1;1,0"}),
        ({"kelvin": 2900}, {"white_balance.kelvin": 2900}),
        ({"tint": -80}, {"white_balance.tint": -80}),
        (
            {"kelvin": 0, "gains": (1.2, 1, 1.1)},
            {"white_balance.kelvin": "none", "white_balance.gains": (1.2, 1, 1.1)},
        ),
    ]:
        moved = graph.develop(codes, controls)
        assert psnr(moved, graph.develop(codes)) < 40
        assert psnr(moved, developed(sensor, codes, built | settings)) > 50


def test_curves_and_a_cube_are_built_in(sensor, tmp_path):
    random, rows = np.random.default_rng(0), 6 + 5**3
    header = "LUT_1D_SIZE 6\nLUT_1D_INPUT_RANGE 0.1 0.9\nLUT_3D_SIZE 5"
    np.savetxt(tmp_path / "a.cube", random.uniform(0, 1, (rows, 3)), header=header, comments="")
    stages = Pipeline.load("preview").stages
    stages["lut"] = Pipeline.load("photo", {"lut.file": tmp_path / "a.cube"}).stages["lut"]
    model = export_camera(stages, blank_frame(sensor)).model
    expected = Pipeline(stages).run(sensor.frame(backlit(), detect=False)).to_uint8()
    assert psnr(TiledGraph(model.SerializeToString()).develop(backlit()), expected) > 55


@pytest.mark.parametrize("accelerator", [False, True])
def test_the_finishing_survives_float16(sensor, accelerator):
    settings = {"tone.contrast": 1.1, "tone.points": "0.5,0.55", "white_balance.kelvin": 5500}
    stages = Pipeline.load("photo", PLAIN | settings).stages
    model = export_camera(stages, blank_frame(sensor), accelerator=accelerator).model
    half, codes = TiledGraph(in_float16(model).SerializeToString()), backlit(6)
    assert psnr(half.develop(codes), developed(sensor, codes, settings)) > 43
    assert not half.develop(codes * 0).any()
    assert half.develop(codes * 0 + 16383).min() >= 254


def test_a_graph_that_remembers_eases_what_it_measures():
    graph = Graph()
    graph.remembers = True
    following(graph.input("wanted", (2,)), "tone", partial(eased, keep=0.9)).map("Identity")
    session, last = open_session(to_model(graph, "now", {}).SerializeToString(), False), [0, 0, 0]
    for wanted, expected in [((1, 2), (1, 2)), ((2, 9), (1.1, 2.125))]:
        inputs = {"wanted": np.float32(wanted), "tone": np.float32(last)}
        now, last = session.run(["now", "next_tone"], inputs)
        assert now == pytest.approx(expected)


def test_tiles_refuse_local_tone_with_the_remedy(sensor):
    with pytest.raises(ConfigError, match=r"tone\.local=0"):
        graph_of(sensor, {}, tile=120)


def test_tiles_give_the_whole_photo_without_local_tone(sensor):
    settings = {"tone.local": 0, "sharpen.amount": 1}
    whole, tiled = (graph_of(sensor, settings, tile=side) for side in (None, 120))
    assert len(tiled.tiling.lefts) > 1
    assert psnr(tiled.develop(backlit()), whole.develop(backlit())) > 60
