"""Companded samples and 32-bit words, in files, buffers, profiles, graphs and simulations."""

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from scenes import photo

from isp_sdk import ConfigError, Frame, InputError, Layout, Pipeline, Sensor, read, write
from isp_sdk.cli.simulate import simulate
from isp_sdk.core.cfa import FAMILIES
from isp_sdk.core.companding import parse_companding
from isp_sdk.graph.tiling import TiledGraph
from isp_sdk.sensor.formatting import format_profile
from isp_sdk.sensor.parsing import parse_profile
from isp_sdk.sensor.sensor import profile_of
from isp_sdk.stages import BlackLevel
from isp_sdk.tools.export.camera import blank_frame, export_camera
from isp_sdk.tools.hdr_scene import exposed, lit
from isp_sdk.tools.training.scores import psnr
from isp_sdk.tools.training.simulate import sample_mosaic

KNEES, BAYER = "0,0;2048,2048;3040,65536;4095,1048575", FAMILIES["bayer"]
SCENE, SIZE = lit(photo(64, 96), 9), (96, 64)
LIGHT = sample_mosaic(SCENE, BAYER)
CODES = exposed(SCENE, BAYER, companding=parse_companding(KNEES), noise=None).samples
PROFILE = f"size: 96x64\nformat: u16\nbits: 12\ncfa: rggb\nblack: 256\ncompanding: {KNEES}\n"


@pytest.fixture
def saved(tmp_path):
    def save(name, contents):
        (tmp_path / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return tmp_path / name

    return save


def assert_is_the_scene(frame, stops=8):
    result = BlackLevel()(frame)
    np.testing.assert_allclose(result.samples, LIGHT, rtol=0.02, atol=1e-6)
    assert result.metadata.hdr_stops == stops


@pytest.mark.parametrize(
    ("shift", "layout"), [(0, {}), (0, {"bits": 12}), (4, {}), (4, {"bits": 12, "align": "high"})]
)
def test_companded_dumps_and_buffers(saved, shift, layout):
    data, layout = (CODES << shift).tobytes(), Layout(size=SIZE, format="u16", **layout)
    assert_is_the_scene(Frame.from_array(data, "rggb", 256, layout=layout, companding=KNEES))
    if layout.bits or not shift:
        path = saved("a.raw", data)
        assert_is_the_scene(read(path, cfa="rggb", black=256, layout=layout, companding=KNEES))


def test_a_profile_holds_the_knees(saved):
    sensor = Sensor.load(saved("sensor.yaml", PROFILE + "shot_noise: 1e-7\nread_noise: 1e-6\n"))
    frames = sensor.frame(CODES.tobytes()), read(saved("a.raw", CODES.tobytes()), sensor=sensor)
    for frame in frames:
        assert_is_the_scene(frame)
    # Each code of the second and third segments adds its step² / 12, over its own value.
    assert BlackLevel()(frames[0]).metadata.noise[0] - 1e-7 == pytest.approx(5.3e-8, rel=0.05)
    text = format_profile(profile_of(sensor)).encode()
    assert str(parse_profile(text, "again").companding) == KNEES
    assert sensor.frame(CODES, white=500_000).metadata.levels.white.item() == 500_000


def test_knees_may_be_typed_as_datasheets_give_them():
    pairs = [[2048, 2048], [3040, 65536], [4095, 1048575]]
    for given in (
        pairs,
        "(0, 0) (0x800, 0x800) (3040, 65536) (4095, 0xFFFFF)",
        "2048 -> 2^11, 3040→2**16, 4095=2^20-1",
        KNEES + ";",
    ):
        assert str(parse_companding(given)) == KNEES
    assert len(parse_companding("2048,2048;4096,1048576").table) == 4096


@pytest.mark.parametrize(
    ("knees", "named"),
    [
        ("0,0;2048,-5;4095,9000", "2048,-5"),
        ("0,0;3000,4000;2048,5000", "2048,5000"),
        ("0,0;2048,2048;4095,2048", "4095,2048"),
        ("0,0;2048,2048;1048575,4095", "1048575,4095"),
        ("0,0;2048,2048;65535,4095", "code first"),
        ("0,0;4095,nan", "nan"),
        ("0,0;4095", "3 numbers"),
        ("0,0;x,y", "not all numbers"),
    ],
)
def test_bad_knees_are_named(knees, named):
    with pytest.raises(ConfigError, match=named):
        Frame.from_array(CODES, "rggb", companding=knees)


def test_knees_that_the_frame_contradicts_are_named(saved):
    path, short = saved("a.raw", CODES.tobytes()), "0,0;512,512;1023,65535"
    layout = Layout(size=SIZE, format="u16", bits=12)
    with pytest.raises(InputError, match=f"past the last knee of the companding {short}"):
        BlackLevel()(read(path, cfa="rggb", layout=layout, companding=short))
    with pytest.raises(InputError, match="12 bits, and the companding 0,0;16383"):
        read(path, cfa="rggb", layout=layout, companding="16383,1048575")
    with pytest.raises(InputError, match=r"4095, is a code .* the linear value, 1048575,"):
        BlackLevel()(read(path, cfa="rggb", layout=layout, companding=KNEES, white=4095))
    with pytest.raises(ConfigError, match="past the last code of 10 bits"):
        Sensor.load(saved("sensor.yaml", PROFILE.replace("12", "10")))


@pytest.mark.parametrize(("bits", "shift"), [(20, 0), (20, 12), (24, 0), (24, 8)])
@pytest.mark.parametrize(
    ("kind", "name", "other"), [("<u4", "u32", "u32be"), (">u4", "u32be", "u32")]
)
def test_32_bit_words(saved, bits, shift, kind, name, other):
    codes = (exposed(SCENE, BAYER, bits=bits, noise=None).samples << shift).astype(kind)
    data, layout = codes.tobytes(), Layout(size=SIZE, format=name, bits=bits)
    align = "high" if shift else "low"
    profile = f"size: 96x64\nformat: {name}\nbits: {bits}\ncfa: rggb\nblack: 256\n"
    for frame in (
        read(saved("a.raw", data), cfa="rggb", black=256, layout=layout),
        Frame.from_array(data, "rggb", 256, layout=layout),
        Frame.from_array(codes, "rggb", 256, layout=Layout(bits=bits)),
        Frame.from_array(codes, "rggb", 256, layout=Layout(bits=bits, align=align)),
        Sensor.load(saved("sensor.yaml", profile)).frame(data),
    ):
        assert_is_the_scene(frame, bits - 12)
    with pytest.raises(InputError, match=f"bytes swapped. Use --format {name}[.]"):
        Frame.from_array(data, "rggb", layout=Layout(size=SIZE, format=other, bits=bits))
    with pytest.raises(ConfigError, match="--bits"):
        read(saved("a.raw", data), cfa="rggb", layout=Layout(size=SIZE, format="u32"))


def test_a_dng_loses_no_shadows(tmp_path):
    frame = Frame.from_array(CODES, "rggb", 256, companding=KNEES)
    for name, stored in {"raw.dng": frame, "linear.dng": BlackLevel()(frame)}.items():
        write(stored, tmp_path / name)
        assert_is_the_scene(read(tmp_path / name))
    np.testing.assert_array_equal(read(tmp_path / "raw.dng").samples, CODES)
    assert_is_the_scene(read(tmp_path / "raw.dng", companding=KNEES))


def test_the_graph_expands_codes(saved):
    sensor = Sensor.load(saved("sensor.yaml", PROFILE))
    settings = {"tone.curve": "none", "tone.exposure": 6, "white_balance.gains": "1,1,1"}
    pipeline = Pipeline.load("preview", settings)
    model = export_camera(pipeline.stages, blank_frame(sensor)).model
    pixels = TiledGraph(model.SerializeToString()).develop(CODES)
    assert psnr(pixels, pipeline.run(sensor.frame(CODES)).to_uint8()) > 52


@pytest.mark.parametrize(
    ("flags", "stops"),
    [(["--quad-exposures", "16,4,4,1"], 4), (["--companding", KNEES], 8), (["--bits", "24"], 12)],
)
def test_each_kind_is_simulated(tmp_path, picture_file, flags, stops):
    arguments = [picture_file, "-o", tmp_path / "a.dng", "--shade", 7, "--noise", "low", *flags]
    assert CliRunner().invoke(simulate, list(map(str, arguments))).exit_code == 0
    result = BlackLevel()(read(tmp_path / "a.dng"))
    assert result.metadata.hdr_stops == stops
    sun, shade = result.samples[:, :28].mean(), result.samples[:, -28:].mean()
    assert 6 < np.log2(sun / shade) < 8


def test_a_bracket_is_simulated_with_its_exposure_times(tmp_path, picture_file):
    arguments = [picture_file, "-o", tmp_path / "a.dng", "--exposures", "4,1,16"]
    assert CliRunner().invoke(simulate, list(map(str, arguments))).exit_code == 0
    times = [read(tmp_path / f"a-{n}.dng").metadata.exposure_time for n in range(3)]
    assert times == pytest.approx([0.004, 0.001, 0.016])


@pytest.fixture
def picture_file(tmp_path):
    cv2.imwrite(str(path := tmp_path / "photo.png"), photo(64, 96))
    return path
