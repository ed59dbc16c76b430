"""The exported graph, in ONNX Runtime, against the pipeline itself."""

from dataclasses import replace
from functools import cache
from typing import ClassVar

import numpy as np
import onnx
import pytest
import yaml
from onnxruntime.tools.mobile_helpers import usability_checker
from scenes import photo

from isp_sdk import ConfigError, Domain, Pipeline, Sensor, Stage, Step
from isp_sdk.core.cfa import CFA
from isp_sdk.graph import strips
from isp_sdk.graph.onnx_file import to_model
from isp_sdk.graph.tensor import Graph
from isp_sdk.graph.tiling import Reach, TiledGraph, Tiling
from isp_sdk.network.catalogue import shipped_model
from isp_sdk.network.cuda import open_session
from isp_sdk.pipeline.graph_step import GraphStep
from isp_sdk.stages import Crop, Tone, WhiteBalance
from isp_sdk.tools.export.camera import blank_frame, export_camera
from isp_sdk.tools.training.simulate import noisy_capture

HYBRID = "RRGG/REGG/GGBB/GGBE"
SIZE = 86, 70  # no multiple of any alignment
STRONG, FAINT = (0.005, 0.008), (0.00005, 0.0001)
DAYLIGHT = {
    "kelvin": 6500,
    "gains": [2.6, 1, 1.37],
    "matrix": [[1.71, -0.70, -0.01], [-0.18, 1.65, -0.47], [0.01, -0.50, 1.49]],
}
TUNGSTEN = {
    "kelvin": 2850,
    "gains": [1.5, 1, 2.6],
    "matrix": [[1.45, -0.25, -0.20], [-0.35, 1.55, -0.20], [0.05, -0.95, 1.90]],
}
# They judge each frame by itself, and the export says that the graph does not.
BY_FRAME = {"stuck_pixels", "sensor_flaws"}


def flawed(cfa=HYBRID, size=SIZE, **parts):
    """A profile with every part that the graph builds in."""
    random = np.random.default_rng(0)
    pixels = random.integers(0, min(size), (12, 2)).tolist()
    return {
        "version": 2,
        "size": "{}x{}".format(*size),
        "bits": 14,
        "cfa": cfa,
        "black": [[1024, 1040], [1008, 1024]],
        "junk_edges": {"top": 2},
        "color": [DAYLIGHT],
        "imbalance": random.uniform(0.96, 1.04, (2, 2, 2, 3)).tolist(),
        "shading": {c: random.uniform(1, 1.5, (3, 4)).tolist() for c in ("red", "green", "blue")},
        "hot_pixels": " ".join(f"{row},{column}" for row, column in pixels),
    } | parts


@pytest.fixture
def sensor_of(tmp_path):
    def load(profile):
        (path := tmp_path / "sensor.yaml").write_text(yaml.safe_dump(profile))
        return Sensor.load(path)

    return load


@cache
def codes_of(cfa=HYBRID, size=SIZE, noise=(0, 0)):
    return noisy_capture(photo(*size[::-1]), CFA.parse(cfa), noise).samples


def graph_of(pipeline, sensor, settings=None, **form):
    camera = export_camera(Pipeline.load(pipeline, settings).stages, blank_frame(sensor), **form)
    return TiledGraph(camera.model.SerializeToString())


def developed(pipeline, sensor, codes, settings=None):
    stages = Pipeline.load(pipeline, settings).stages
    kept = {name: stage for name, stage in stages.items() if name not in BY_FRAME}
    return Pipeline(kept).run(sensor.frame(codes)).to_uint8()


def psnr(picture, expected):
    assert picture.shape == expected.shape
    assert picture.dtype == np.uint8
    return 10 * np.log10(255**2 / max(np.mean((picture - expected.astype(float)) ** 2), 1e-6))


@pytest.mark.parametrize(
    ("pipeline", "cfa"),
    [
        ("hybridevs", HYBRID),
        ("hybridevs", "GGRE/GGRR/BBGG/BEGG"),
        ("quad_bayer", "quad-gbrg"),
        ("bayer", "grbg"),
        ("preview", HYBRID),
        ("preview", "bggr"),
        ("binned", "RGGR/GBBG/GBEG/RGGR"),
    ],
)
def test_each_built_in_agrees_under_every_noise(sensor_of, pipeline, cfa):
    sensor = sensor_of(flawed(cfa))
    graph, codes = graph_of(pipeline, sensor), codes_of(cfa)
    assert psnr(graph.develop(codes), developed(pipeline, sensor, codes)) > 45
    for shot, read in (FAINT, STRONG):
        noisy = sensor_of(flawed(cfa, shot_noise=shot, read_noise=read))
        codes = codes_of(cfa, noise=(shot, read))
        picture = graph.develop(codes, {"noise": (shot, read)})
        assert psnr(picture, developed(pipeline, noisy, codes)) > 45


def test_each_control_moves_the_picture_as_its_setting_does(sensor_of):
    profile = flawed(color=[DAYLIGHT, TUNGSTEN], shading_white_balance=DAYLIGHT["gains"])
    warm = {color: np.flip(grid).tolist() for color, grid in profile["shading"].items()}
    sensor = sensor_of(profile | {"other_shading": [{"white_balance": [1.5, 1, 2.6], **warm}]})
    fixed = {"demosaic.model": "linear", "white_balance.gains": DAYLIGHT["gains"]}
    graph, codes = graph_of("hybridevs", sensor, fixed), codes_of()
    usual = graph.develop(codes)
    assert psnr(usual, developed("hybridevs", sensor, codes, fixed)) > 55
    for control, setting, value in [
        ("gains", "white_balance.gains", [4.0, 2.1, 3.6]),
        ("gains", "white_balance.gains", [0.8, 1, 3]),
        ("matrix", "color_correction.matrix", [[1.2, -0.2, 0], [0, 1, 0], [0.1, -0.4, 1.3]]),
        ("exposure", "tone.exposure", 1.5),
        ("exposure", "tone.exposure", -1),
    ]:
        moved = graph.develop(codes, {control: value})
        assert psnr(moved, usual) < 35
        assert psnr(moved, developed("hybridevs", sensor, codes, fixed | {setting: value})) > 50


@pytest.mark.parametrize(
    "settings",
    [
        {"crop.box": "3,5,40,30"},
        {"crop.box": "3,5,60,50", "resize.size": "33"},
        {"tone.curve": "none", "color_correction.space": "display-p3"},
        {"black_level.black": 900, "event_inpaint.model": "linear"},
    ],
)
def test_settings_are_built_in(sensor_of, settings):
    sensor, settings = sensor_of(flawed()), settings | {"demosaic.model": "linear"}
    picture = graph_of("hybridevs", sensor, settings).develop(codes_of())
    assert psnr(picture, developed("hybridevs", sensor, codes_of(), settings)) > 55


@pytest.mark.parametrize(
    ("pipeline", "settings", "tile"),
    [("preview", {}, 100), ("hybridevs", {"demosaic.model": "bmtnet-fast"}, 288)],
)
def test_tiles_give_the_whole_picture(sensor_of, pipeline, settings, tile):
    size = (302, 110) if settings else (302, 150)
    sensor = sensor_of(flawed(size=size, shot_noise=STRONG[0], read_noise=STRONG[1]))
    codes = codes_of(size=size, noise=STRONG)
    whole, tiled = (graph_of(pipeline, sensor, settings, tile=side) for side in (None, tile))
    assert len(tiled.tiling.lefts) > 1
    assert psnr(tiled.develop(codes), whole.develop(codes)) > 60


@pytest.mark.parametrize("size", [417, 1080, 1081, 3000, 4095])
def test_tiles_start_aligned_overlap_by_two_halos_and_end_at_the_edge(size):
    tiling = Tiling.of((size, size), [Reach("network", 90, 16, 1, False)], 416)
    tops, (length, _) = np.array(tiling.tops), tiling.tile
    assert (tiling.halo, tops[0], tops[-1] + length) == (96, 0, size)
    assert length <= 416
    assert not (tops % 16).any()
    assert 0 < np.diff(tops).min() <= np.diff(tops).max() <= length - 2 * 96


def test_for_an_accelerator_it_is_one_piece_by_core_mls_list(sensor_of):
    profile = flawed(shot_noise=STRONG[0], read_noise=STRONG[1])
    del profile["hot_pixels"], profile["junk_edges"]
    stages = Pipeline.load("hybridevs", {"demosaic.model": "bmtnet-fast"}).stages
    model = export_camera(stages, blank_frame(sensor_of(profile)), accelerator=True).model
    found = usability_checker.check_coreml_partitions(
        model, True, "coreml_supported_mlprogram_ops.md"
    )
    assert (found.num_partitions, found.unsupported_ops) == (1, set())


def test_int8_makes_a_smaller_file_of_nearly_the_same_picture(sensor_of):
    frame = blank_frame(sensor_of(flawed(shot_noise=STRONG[0], read_noise=STRONG[1])))
    stages, codes = (
        Pipeline.load("hybridevs", {"demosaic.model": "bmtnet-fast"}).stages,
        codes_of(noise=STRONG),
    )
    files = [
        export_camera(stages, frame, int8=int8).model.SerializeToString() for int8 in (False, True)
    ]
    assert len(files[1]) < 0.95 * len(files[0])
    assert psnr(*(TiledGraph(file).develop(codes) for file in files)) > 42


@pytest.mark.parametrize(
    ("values", "dtype"), [((-1, 1), np.int8), (range(-7, 8), np.int8), (range(-511, 512), "i4")]
)
def test_a_table_of_small_integers_is_stored_in_fewer_bytes_and_read_exactly(values, dtype):
    table, graph = np.random.default_rng(0).choice(values, (101, 199)), Graph(for_cpu=True)
    graph.input("zero", (1,)) + graph.constant(table, dtype).astype(np.float32)
    file = to_model(graph, "table", {}).SerializeToString()
    (read,) = open_session(file, cuda=False).run(None, {"zero": np.zeros(1, np.float32)})
    assert np.array_equal(read, table)
    assert len(file) < 1000 + table.size * 4 / (30 // np.ceil(np.log2(len(values))))


def test_the_default_graph_of_720p_is_under_3_mb(sensor_of):
    frame = blank_frame(sensor_of(flawed(size=(1280, 720))))
    assert export_camera(Pipeline.load("hybridevs").stages, frame).model.ByteSize() < 3e6


def test_strips_change_no_pixel(sensor_of, monkeypatch):
    sensor = sensor_of(flawed(size=(96, 128), shot_noise=STRONG[0], read_noise=STRONG[1]))
    settings = {"demosaic.model": shipped_model("bmtnet-fast", "quad"), "sharpen.amount": 1}
    codes = codes_of(size=(96, 128), noise=STRONG)
    whole = graph_of("photo", sensor, settings).develop(codes)
    monkeypatch.setattr(strips, "STRIP_BYTES", 30_000)
    assert psnr(graph_of("photo", sensor, settings).develop(codes), whole) > 60


def test_glints_are_whitened_as_the_stage_does(sensor_of):
    sensor, settings = sensor_of(flawed()), {"demosaic.model": "linear", "glints.enabled": True}
    codes = (1024 + (codes_of() - 1024.0) / 8).astype(np.uint16)
    for y, x in np.ndindex(6, 7):
        codes[9 * y + 8 : 9 * y + 10, 11 * x + 6 : 11 * x + 8] = 7000
    picture = graph_of("hybridevs", sensor, settings).develop(codes)
    assert psnr(picture, developed("hybridevs", sensor, codes, settings)) > 55
    without = developed("hybridevs", sensor, codes, settings | {"glints.enabled": False})
    assert psnr(picture, without) < 50


class Halve(Stage):
    domains: ClassVar = {Domain.DISPLAY: Domain.DISPLAY}

    def prepare(self, source):
        return Step(source.metadata, lambda samples, region: samples / 2)


class HalveWithGraph(Halve):
    def graph(self, source):
        return GraphStep(source.samples / 2)


def test_a_plugin_gives_a_graph_or_is_refused_by_name(sensor_of):
    sensor, stages = sensor_of(flawed()), Pipeline.load("preview").stages
    with pytest.raises(ConfigError, match=r"'dim' has no graph.*graph method"):
        export_camera(stages | {"dim": Halve()}, blank_frame(sensor))
    stages["dim"] = HalveWithGraph()
    graph = TiledGraph(export_camera(stages, blank_frame(sensor)).model.SerializeToString())
    expected = Pipeline(stages).run(sensor.frame(codes_of())).to_uint8()
    assert psnr(graph.develop(codes_of()), expected) > 55


def exported_and_run(stages, sensor, codes):
    model = export_camera(stages, blank_frame(sensor)).model
    picture = TiledGraph(model.SerializeToString()).develop(codes)
    return picture, Pipeline(stages).run(sensor.frame(codes)).to_uint8()


class Renamed(Tone):
    exposure: float = -1


class Brighter(Tone):
    def prepare(self, source):
        return super().prepare(
            replace(source, metadata=replace(source.metadata, baseline_exposure=1))
        )


class Dimmed(Tone):
    def prepare(self, source):
        step = super().prepare(source)
        return replace(step, apply=lambda samples, region: step.apply(samples, region) / 2)


class DimmedWithGraph(Tone):
    def prepare(self, source):
        step = super().prepare(source)
        return Step(step.metadata, lambda samples, region: step.apply(samples, region) / 2)

    def graph(self, source):
        return GraphStep(super().graph(source).samples / 2)


@pytest.mark.parametrize("kind", [Renamed, Brighter, DimmedWithGraph])
def test_a_subclass_of_a_built_in_exports_what_it_runs(sensor_of, kind):
    sensor, stages = sensor_of(flawed()), Pipeline.load("preview").stages
    picture, expected = exported_and_run(stages | {"tone": kind()}, sensor, codes_of())
    assert psnr(picture, expected) > 55
    assert psnr(picture, developed("preview", sensor, codes_of())) < 35


def test_a_subclass_with_other_arithmetic_does_not_inherit_the_graph(sensor_of):
    stages = Pipeline.load("preview").stages | {"tone": Dimmed()}
    with pytest.raises(ConfigError, match="'tone' has no graph"):
        export_camera(stages, blank_frame(sensor_of(flawed())))


def test_a_second_white_balance_keeps_its_own_gains(sensor_of):
    listed = list(Pipeline.load("preview").stages.items())
    stages = dict([*listed[:4], ("warmer", WhiteBalance(gains=(1.3, 1.1, 1))), *listed[4:]])
    assert psnr(*exported_and_run(stages, sensor_of(flawed()), codes_of())) > 50


def test_a_preview_of_an_odd_size_keeps_its_crop(sensor_of):
    size, stages = (87, 71), {"early": Crop(box=(4, 6, 40, 30))} | Pipeline.load("preview").stages
    sensor = sensor_of(flawed(size=size))
    assert psnr(*exported_and_run(stages, sensor, codes_of(size=size))) > 55


def test_the_command_states_the_interface_and_what_it_leaves_out(isp):
    options = "--pipeline", "hybridevs.yaml", "--set", "demosaic.model=linear", "-o", "camera.onnx"
    said = isp("export", *options, "--sensor", "simulated-hybridevs", "--size", "64x48").stderr
    assert "'stuck_pixels' needs the whole frame first" in said
    graph = onnx.load("camera.onnx").graph
    shapes = {
        value.name: [side.dim_value for side in value.type.tensor_type.shape.dim]
        for value in (*graph.input, *graph.output)
    }
    controls = {"gains": [3], "matrix": [3, 3], "exposure": [], "noise": [2]}
    assert shapes == {"raw": [48, 64], "pixels": [48, 64, 3]} | controls
    assert set(controls) <= {tensor.name for tensor in graph.initializer}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-p remosaic --sensor infinite-isp", "from a raw mosaic to a picture"),
        ("-p hybridevs --sensor infinite-isp", "Use bayer.yaml"),
        ("-p preview --sensor infinite-isp --tile 8", "--tile of at least"),
        ("-p preview --sensor infinite-isp --tile 512 --set resize.size=64", "'resize' needs the"),
        (
            "-p hybridevs --sensor simulated-hybridevs --size 64x64 "
            "--set demosaic.model=bmtnet-large",
            "Use bmtnet or bmtnet-fast",
        ),
        ("-p preview", "Give either"),
        ("bmtnet --tile 512", "Give either"),
    ],
)
def test_what_has_no_graph_is_refused_with_a_remedy(isp, tmp_path, options, message):
    assert message in isp("export", *options.split(), "-o", "camera.onnx", status=2).stderr
    assert not list(tmp_path.iterdir())
