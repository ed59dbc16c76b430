import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
import yaml
from scenes import HYBRID, capture, develop, libraw_linear, linear_light, ramps

import isp_sdk
from isp_sdk import ConfigError, InputError, Layout, Sensor, stages
from isp_sdk.api.develop import Developer
from isp_sdk.color.transfer import srgb_decode
from isp_sdk.core.cfa import CFA
from isp_sdk.sensor.formatting import format_profile
from isp_sdk.sensor.parsing import built_in_profiles, parse_profile

PROFILE = """\
version: 1
size: 96x64
format: u16
bits: 10
offset: 8
cfa: RRGG/ERGG/GGBB/GEBB
black: 64
white: 1000
shot_noise: 1e-4
read_noise: 0.002
color:
  - gains: [2, 1, 1.5]
    matrix: [[1.5, -0.3, -0.2], [-0.3, 1.6, -0.3], [0, -0.5, 1.5]]
imbalance: [[1.05, 0.95], [1, 1]]
shading: {red: [[1, 1.5]], green: [[1, 1.2]], blue: [[1, 1.1]]}
hot_pixels: 10,20 33,40
"""
LINEAR = {"demosaic__model": "linear", "event_inpaint__model": "linear"}


@pytest.fixture(autouse=True)
def files(isp):
    codes = np.full((64, 96), 300, "<u2")
    codes[10, 20] = 1023
    Path("a.raw").write_bytes(bytes(8) + codes.tobytes())
    Path("s.yaml").write_text(PROFILE)


def canonical(contents):
    return format_profile(parse_profile(contents, "s.yaml"))


def test_a_profile_describes_a_dump_and_the_stages_apply_it():
    frame = isp_sdk.read("a.raw", sensor="s.yaml")
    assert frame.metadata.noise == (1e-4, 0.002)
    light, plain = linear_light(frame), 236 / 936
    assert light[0, 48] == pytest.approx(plain * 1.05 * (1 + 0.5 * 48.5 / 96), rel=1e-5)
    assert light[2, 95] == pytest.approx(plain * 0.95 * (1 + 0.1 * 95.5 / 96), rel=1e-5)
    assert light[10, 20] == pytest.approx(light[14, 20], rel=1e-4)
    applied = develop(frame, **LINEAR).applied
    assert applied["white_balance"]["gains"] == (2, 1, 1.5)
    assert applied["event_inpaint"]["sites"] == [(1, 0), (3, 1)]
    assert np.allclose(applied["color_correction"]["matrix"][2], [0, -0.5, 1.5], atol=1e-6)
    buffer = Sensor.load("s.yaml").frame(Path("a.raw").read_bytes())
    assert np.array_equal(linear_light(buffer), light)


def test_a_stored_profile_of_version_1_keeps_its_meaning():
    stored = Path(__file__).parent.parent / "sensor-version-1.yaml"
    row = bytes([75, 75, 75, 75, 0] * 16) + bytes(16)  # RAW10 codes of 300, and padding
    Path("a.raw").write_bytes(bytes(16) + row * 48)
    frame = isp_sdk.read("a.raw", sensor=stored)
    metadata, written = frame.metadata, yaml.safe_load(stored.read_text())
    assert (metadata.camera, metadata.baseline_exposure) == ("Simulated board", 0.5)
    assert metadata.cfa == CFA.parse("GGRR/GGRE/BBGG/EBGG")
    assert metadata.noise == (0.0001009, 0.001058)
    assert metadata.defects.sum() == 8 and metadata.defects[3, 45] and metadata.defects[18, 1]

    def at(grid, y, x):
        rows = [np.interp((x + 0.5) / 64, np.linspace(0, 1, len(row)), row) for row in grid]
        return np.interp((y + 0.5) / 48, np.linspace(0, 1, len(rows)), rows)

    light = linear_light(frame)
    for y, x, name in ((0, 0, "green"), (9, 62, "red"), (46, 5, "blue")):
        level = (300 - written["black"][y % 4][x % 4]) / (1020 - 66.67)
        gain = at(written["shading"][name], y, x) * at(written["imbalance"][y % 4][x % 4], y, x)
        assert light[y, x] == pytest.approx(level * gain, rel=1e-4)
    for entry in written["color"]:
        applied = develop(frame, white_balance__gains=entry["gains"], **LINEAR).applied
        assert np.allclose(applied["color_correction"]["matrix"], entry["matrix"], atol=0.005)


def test_flag_then_pipeline_then_profile_then_capture():
    isp_sdk.write(own := capture(HYBRID, ramps()), "a.dng")
    piped = {"black_level__black": 30, "event_inpaint__sites": "0,0"}

    def used(settings, **flags):
        applied = develop(isp_sdk.read("a.dng", **flags), **LINEAR, **settings).applied
        gains = pytest.approx(max(own.metadata.neutral) / np.array(own.metadata.neutral))
        assert applied["white_balance"]["gains"] == gains  # as shot, whatever the profile says
        return applied["black_level"]["black"], applied["event_inpaint"]["sites"]

    assert used({}) == (512, [(1, 1), (3, 3)])
    assert used({}, sensor="s.yaml") == (1024, [(1, 0), (3, 1)])  # 10 bits, scaled to 14
    assert used(piped, sensor="s.yaml") == (30, [(0, 0)])
    assert used(piped, sensor="s.yaml", black=7, events="2,2") == (7, [(2, 2)])
    assert used(piped, sensor="s.yaml", cfa="hybridevs") == (30, [(1, 1), (3, 3)])


def test_flags_change_one_thing_of_a_profile():
    Path("bare.raw").write_bytes(Path("a.raw").read_bytes()[8:])
    frame = isp_sdk.read("bare.raw", sensor="s.yaml", layout=Layout(offset=0), cfa="quad-bggr")
    assert frame.samples[10, 20] == 1023
    assert frame.metadata.cfa == CFA.parse("quad-bggr").with_events([(1, 0), (3, 1)])
    with pytest.raises(InputError, match=r"a\.raw: it is 96x32, .* s\.yaml are for 96x64"):
        isp_sdk.read("a.raw", sensor="s.yaml", layout=Layout(size=(96, 32)))


def test_a_profiles_shading_replaces_the_captures_and_dngs_carry_it():
    frame = isp_sdk.read("a.raw", sensor="s.yaml")
    isp_sdk.write(frame, "a.dng")
    assert tifffile.TiffFile("a.dng").pages[0].tags[51041].value == pytest.approx((1e-4, 4e-6))
    for again in (isp_sdk.read("a.dng"), isp_sdk.read("a.dng", sensor="s.yaml")):
        assert again.metadata.noise == pytest.approx((1e-4, 0.002))
        assert np.array_equal(develop(again, **LINEAR).samples, develop(frame, **LINEAR).samples)


def test_a_remosaiced_dng_has_the_colour_of_many_lights_for_libraw_too(isp):
    lights = "".join(
        f"\n- {{kelvin: {3000 + 900 * n}, gains: [{1.3 + n / 4}, 1, {2.4 - n / 4}], "
        f"matrix: [{1.2 + n / 10}, {-0.2 - n / 10}, 0, 0, 1, 0, 0, -0.5, 1.5]}}"
        for n in range(5)
    )
    start, end = PROFILE.index("color:"), PROFILE.index("shading")
    Path("s.yaml").write_text(PROFILE[:start] + f"color:{lights}\n" + PROFILE[end:])
    settings = ["--set", "remosaic.model=linear", "--set", "white_balance.gains=2.2,1,1.5"]
    isp("run", "a.raw", "--sensor", "s.yaml", "-p", "remosaic", *settings, "-o", "a.dng")
    frame = isp_sdk.read("a.raw", sensor="s.yaml")
    direct = develop(frame, white_balance__gains=(2.2, 1, 1.5), **LINEAR).samples
    middle = np.s_[16:48, 32:64]
    wanted = pytest.approx(srgb_decode(direct)[middle].mean(axis=(0, 1)), abs=0.006)
    again = develop("a.dng", "bayer", **LINEAR).samples
    assert srgb_decode(again)[middle].mean(axis=(0, 1)) == wanted
    assert libraw_linear("a.dng")[middle].mean(axis=(0, 1)) / 65535 == wanted


def test_a_known_defect_is_repaired_along_an_edge():
    picture = np.full((64, 96, 3), 60, np.uint8)
    picture[:, 41:] = 200
    frame = capture(CFA.parse("quad-rggb"), picture)
    bad = np.zeros((64, 96), np.bool_)
    bad[20, 40] = True
    marked = replace(frame, metadata=replace(frame.metadata, defects=bad))
    clean, repaired = (stages.BlackLevel()(one).samples[20, 40:42] for one in (frame, marked))
    # Its quad's mean would be off by half the step.
    assert abs(repaired[0] - clean[0]) < 0.1 * (clean[1] - clean[0])


def test_a_batch_follows_the_profiles_content_and_workers_get_it_whole(isp):
    Path("shoot").mkdir()
    Path("a.raw").rename("shoot/a.raw")
    command = ["batch", "shoot", "-o", "out", "--sensor", "s.yaml", "-p", "preview", "--threads", 1]
    assert "1 done" in isp(*command).output
    Path("s.yaml").write_text("# a remark\n" + PROFILE)
    assert "1 up to date" in isp(*command).output
    Path("s.yaml").write_text(PROFILE.replace("33,40", "33,41"))
    assert "1 done" in isp(*command).output

    sent = pickle.dumps(Developer.of("preview", {}, {"sensor": "s.yaml"}, "cpu"))
    Path("s.yaml").unlink()
    assert pickle.loads(sent).read(Path("shoot/a.raw")).metadata.defects[33, 41]


@pytest.mark.parametrize(
    "contents",
    [
        PROFILE.replace("\n", "\r\n").encode("utf-8-sig"),
        PROFILE.encode("utf-16"),
        PROFILE.upper().replace("_", "-").encode(),
        PROFILE.replace("version: 1\n", "").replace("96x64", "[96, 64]").encode(),
        PROFILE.replace("10,20 33,40", "[[10, 20], [33, 40]]").encode(),
        PROFILE.replace("[2, 1, 1.5]", "2, 1, 1.5").replace("  - gains", "    gains").encode(),
        PROFILE.replace("RRGG/ERGG/GGBB/GEBB", "[RRGG, ERGG, GGBB, GEBB]").encode(),
        canonical(PROFILE.encode()).encode(),
    ],
)
def test_a_profile_as_people_type_it(contents):
    assert canonical(contents) == canonical(PROFILE.encode())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version: 1", "version: 4", "line 1: .*upgrade"),
        ("black", "blak", "line 7: blak: .*Did you mean 'black'[?]$"),
        ("black: 64", "black: 2000", "below the white"),
        ("black: 64", "black: 6,4", "line 7: black: give a number"),
        ("black: 64", "black: .nan", "line 7"),
        ("black: 64", "black: [1, 2, 3, 4]", "tile's rows"),
        ("u16", "raw11", "line 3: .*Did you mean"),
        ("offset: 8", "stride: 96", "stride is in bytes"),
        ("[1.5, -0.3", "[2.5, -0.3", "line 13: matrix: .*sum to 1"),
        ("[2, 1, 1.5]", "[2, 0, 1]", "line 12: gains"),
        ("[[1, 1.2]]", "[[1]]", "all of one size"),
        ("33,40", "70,40", "70,40 lies outside"),
        ("33,40", "-3,40", "row,column pairs"),
        ("size: 96x64", "", "needs the frame's size"),
        (PROFILE, "", "empty"),
        (PROFILE, "stages: []", "not a sensor profile"),
    ],
)
def test_a_bad_profile_is_the_calls_fault(isp, old, new, message):
    Path("s.yaml").write_text(PROFILE.replace(old, new))
    with pytest.raises(ConfigError, match=f"s.yaml.*{message}"):
        Sensor.load("s.yaml")
    isp("run", "a.raw", "--sensor", "s.yaml", status=2)


def test_built_in_profiles_go_by_name(isp):
    assert all(Sensor.load(name.upper() + ".yaml") for name in built_in_profiles())
    frame = capture(HYBRID, ramps())
    np.save("a.npy", frame.samples)
    named = develop(isp_sdk.read("a.npy", sensor="simulated-hybridevs"), **LINEAR)
    assert np.abs(named.samples - develop(frame, **LINEAR).samples).max() < 0.002
    assert "(from the profile)" in isp("info", "a.npy", "--sensor", "simulated-hybridevs").output
    assert "simulated-hybridevs" in isp("info", "a.npy", "--sensor", "nope", status=2).stderr


def test_a_cameras_noise_profile_is_read(data):
    with tifffile.TiffFile(path := data / "raw/sony_jpegxl.dng") as tiff:
        shot, floor = np.reshape(tiff.pages[0].tags[51041].value, (3, 2)).mean(axis=0)
    assert isp_sdk.read(path).metadata.noise == pytest.approx((shot, floor**0.5))
