"""The one graph that a run on CUDA takes, here on ONNX Runtime's CPU provider."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import pytest
import yaml
from scenes import photo

from isp_sdk import Domain, Pipeline, Sensor, Stage, Step, stages
from isp_sdk.api import on_cuda
from isp_sdk.core.cfa import CFA
from isp_sdk.graph import tiling
from isp_sdk.network import model, onnx_engine
from isp_sdk.network.cuda import open_session
from isp_sdk.pipeline.graph_step import GraphStep
from isp_sdk.stages import demosaic
from isp_sdk.tools.training.scores import psnr
from isp_sdk.tools.training.simulate import SENSOR_GAINS, noisy_capture

HYBRID = "GGRE/GGRR/BBGG/BEGG"
FAST = {"demosaic.model": "bmtnet-fast"}


class Device:
    """Counts the sessions that are opened, and the runs, each of which crosses the bus twice."""

    def __init__(self, monkeypatch):
        self._monkeypatch, self.sessions, self.runs = monkeypatch, 0, 0

    def switch_on(self):
        for module in (model, demosaic):
            self._monkeypatch.setattr(module, "uses_cuda", lambda device: True)
        for module in (tiling, onnx_engine):
            self._monkeypatch.setattr(module, "open_session", self._open)

    def _open(self, graph, cuda):
        assert cuda
        self.sessions += 1
        session = open_session(graph, cuda=False)
        run = session.run

        def counted(outputs, inputs):
            self.runs += 1
            self.sent = inputs["raw"].dtype
            return run(outputs, inputs)

        session.run = counted
        return session


@pytest.fixture
def device(monkeypatch):
    yield Device(monkeypatch)
    on_cuda._opened.cache_clear()
    model._load_model.cache_clear()


@pytest.fixture
def frame_of(tmp_path):
    def capture(cfa=HYBRID, noise=(0, 0), size=(86, 70)):
        shading = np.random.default_rng(0).uniform(1, 2.5, (3, 3, 4)).tolist()
        profile = {
            "version": 1,
            "size": "{}x{}".format(*size),
            "bits": 14,
            "cfa": cfa,
            "black": 1024,
            "shading": dict(zip(("red", "green", "blue"), shading, strict=True)),
            "color": [
                {
                    "kelvin": 6500,
                    "gains": [2.6, 1, 1.37],
                    "matrix": [[1.71, -0.7, -0.01], [-0.18, 1.65, -0.47], [0.01, -0.5, 1.49]],
                }
            ],
        } | ({"shot_noise": noise[0], "read_noise": noise[1]} if any(noise) else {})
        (path := tmp_path / "sensor.yaml").write_text(yaml.safe_dump(profile))
        scene = np.tile(photo(), (4, 3, 1))[: size[1], : size[0]]
        codes = noisy_capture(scene, CFA.parse(cfa), noise).samples
        return Sensor.load(path).frame(codes)

    return capture


def assert_same_picture(device, pipeline, frame, runs=1, decibels=45):
    expected = pipeline.run(frame)
    device.switch_on()
    picture = pipeline.run(frame)
    assert (device.sessions, device.runs) == (min(runs, 1), runs)
    assert psnr(picture.to_uint8(), expected.to_uint8()) > decibels
    assert picture.notes == expected.notes


@pytest.mark.parametrize(
    ("name", "cfa", "noise"),
    [
        ("hybridevs", HYBRID, (0, 0)),
        ("hybridevs", HYBRID, SENSOR_GAINS["low"]),
        ("hybridevs", HYBRID, SENSOR_GAINS["high"]),
        ("bayer", "grbg", SENSOR_GAINS["medium"]),
    ],
)
def test_a_frame_takes_one_run_of_one_graph(device, frame_of, name, cfa, noise):
    settings = {"tone.exposure": -0.5, "color_correction.space": "display-p3"}
    assert_same_picture(device, Pipeline.load(name, settings), frame_of(cfa, noise))


@pytest.mark.parametrize(
    "settings", [{"resize.size": 40}, {"crop.box": "9,5,41,33"}, {"demosaic.denoise": 2}]
)
def test_settings_beyond_the_graphs_controls_hold(device, frame_of, settings):
    frame = frame_of(noise=SENSOR_GAINS["high"])
    assert_same_picture(device, Pipeline.load("hybridevs", FAST | settings), frame, decibels=43)


@pytest.mark.parametrize(
    "facts", [{"baseline_exposure": -1.0}, {"output_referred": True}, {"linear_limit": 0.5}]
)
def test_what_only_a_file_states_holds(device, frame_of, facts):
    frame = frame_of()
    frame = replace(frame, metadata=replace(frame.metadata, **facts))
    assert_same_picture(device, Pipeline.load("hybridevs", FAST), frame)


@pytest.mark.parametrize(("settings", "runs"), [({}, 4), ({"crop.box": "300,0,30,40"}, 1)])
def test_a_large_frame_runs_the_tiles_that_are_wanted(
    device, frame_of, monkeypatch, settings, runs
):
    monkeypatch.setattr(on_cuda, "TILE", 300)
    frame = frame_of("rggb", SENSOR_GAINS["high"], size=(346, 330))
    assert_same_picture(device, Pipeline.load("bayer", FAST | settings), frame, runs)


def test_a_stream_keeps_its_session_as_the_controls_move(device, frame_of):
    pipeline = Pipeline.load("hybridevs", FAST | {"demosaic.temporal": False})
    frame = frame_of(noise=SENSOR_GAINS["high"])
    controls = {"gains": (1.5, 1, 2.2), "exposure": -1}
    expected = pipeline.run(frame, **controls).to_uint8()
    device.switch_on()
    stream = pipeline.stream(frame_of())
    stream.process(frame, out := np.empty(stream.shape, np.uint8), **controls)
    assert (device.sessions, device.runs) == (1, 2)
    assert psnr(out, expected) > 45


def test_one_session_serves_frames_of_other_lights_and_exposures(device, frame_of):
    pipeline = Pipeline.load("hybridevs", FAST | {"demosaic.engine": "onnxruntime"})
    frame = frame_of(noise=SENSOR_GAINS["high"])
    changes = {"baseline_exposure": -1.0, "neutral": (0.7, 1, 0.4), "noise": (1e-3, 2e-3)}
    other = replace(frame, metadata=replace(frame.metadata, **changes))
    expected = pipeline.run(other).to_uint8()
    device.switch_on()
    assert psnr(pipeline.run(frame).to_uint8(), expected) < 30
    assert psnr(pipeline.run(other).to_uint8(), expected) > 48
    assert device.sessions == 1


class Dim(Stage):
    domains: ClassVar = {Domain.DISPLAY: Domain.DISPLAY}

    def prepare(self, source):
        return Step(source.metadata, lambda samples, region: samples * 0.5)

    def graph(self, source):
        return GraphStep(source.samples * 0)  # unlike its kernel, so that the picture tells


class DimOnCuda(Dim):
    graph_on_cuda: ClassVar = True


@pytest.mark.parametrize("kind", [Dim, DimOnCuda])
def test_a_plugin_joins_the_graph_only_if_it_says_so(device, frame_of, kind):
    pipeline = Pipeline(Pipeline.load("hybridevs", FAST).stages | {"dim": kind()})
    device.switch_on()
    assert pipeline.run(frame_of()).to_uint8().any() != kind.graph_on_cuda
    assert device.runs == 1


class OwnInpainter(stages.EventInpaint):
    graph_on_cuda: ClassVar = False


def test_an_inpainter_that_stays_out_leaves_the_rest_joined(device, frame_of):
    own = Pipeline.load("hybridevs", FAST).stages | {"event_inpaint": OwnInpainter(model="linear")}
    assert_same_picture(device, Pipeline(own), frame_of())


def test_patterns_of_one_shape_do_not_share_a_session(device, frame_of):
    pipeline, frames = Pipeline.load("bayer", FAST), [frame_of("rggb"), frame_of("gbrg")]
    expected = [pipeline.run(frame).to_uint8() for frame in frames]
    device.switch_on()
    for frame, picture in zip(frames, expected, strict=True):
        assert psnr(pipeline.run(frame).to_uint8(), picture) > 45


@pytest.mark.parametrize(("strength", "sent"), [(0, np.uint16), (1, np.float32)])
def test_the_graph_starts_at_the_codes_unless_the_cpu_seeks_stuck_pixels(
    device, frame_of, strength, sent
):
    frame = frame_of("rggb", SENSOR_GAINS["medium"])
    frame.samples[5:65:5, 41] = 2**14 - 1
    pipeline = Pipeline.load("bayer", FAST | {"stuck_pixels.strength": strength})
    assert_same_picture(device, pipeline, frame)
    assert device.sent == sent


def test_a_model_without_a_graph_runs_by_itself(device, frame_of):
    pipeline = Pipeline.load("hybridevs", {"demosaic.model": "linear"})
    assert_same_picture(device, pipeline, frame_of(), runs=0)
