"""One profile for every gain, light, window and binned mode of a sensor."""

import inspect
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from scenes import BAYER, HYBRID, QUAD, capture, develop, linear_light, photo
from simulated_board import DAYLIGHT, TUNGSTEN, Board, raw10

import isp_sdk
from isp_sdk import ConfigError, InputError, Pipeline, Sensor
from isp_sdk.core.cfa import CFA
from isp_sdk.sensor.formatting import format_profile
from isp_sdk.sensor.parsing import parse_profile
from isp_sdk.sensor.recognise import recognise
from isp_sdk.stages import BlackLevel, LensShading, WhiteBalance

SIZE = (256, 192)
FLAGS = ["--size", "256x192", "--format", "raw10", "--cfa", "quad-grbg"]
PROFILE = """\
version: 3
size: 96x64
format: u16
bits: 10
cfa: hybridevs
junk_edges: {right: 1}
analogue_gain: 1
black: 64
shot_noise: 0.0001
read_noise: 0.001
other_gains:
- {analogue_gain: 16, black: [[70, 79], [70, 79]], shot_noise: 0.0016, read_noise: 0.005}
shading_white_balance: [2, 1, 1.5]
shading: {red: [[1, 2]], green: [[1, 1]], blue: [[1, 1]]}
other_shading:
- {white_balance: [1, 1, 3], red: [[1, 3]], green: [[1, 1]], blue: [[1, 1]]}
hot_pixels: 10,20 33,40
"""
CODES = np.full((64, 96), 300, np.uint16)


@pytest.fixture(autouse=True)
def folder(isp):
    Path("s.yaml").write_text(PROFILE)


def sensor(text=PROFILE):
    Path("s.yaml").write_text(text)
    return Sensor.load("s.yaml")


def saved():
    return yaml.safe_load(Path("sensor.yaml").read_text())


def board_at(gain):
    """Black drifts with the gain, and most of the read noise comes before the amplifier."""
    read = np.hypot(6e-4, 4e-4 * gain)
    board = Board(size=SIZE, shot_noise=2e-5 * gain, read_noise=read)
    board.black = board.black + gain - 1
    board.random = np.random.default_rng(gain)
    return board


def calibrate(isp, step, board, scene, *flags, light=DAYLIGHT):
    Path("two.raw").write_bytes(b"".join(raw10(board.capture(scene, light)) for _ in range(2)))
    return isp("calibrate", step, "two.raw", *FLAGS, *flags)


def binned(codes, events):
    """Each quad's mean, without its event pixels."""
    height, width = codes.shape
    sums = (np.where(events, 0, part).reshape(height // 2, 2, width // 2, 2) for part in (codes, 1))
    return np.rint(np.divide(*(part.sum(axis=(1, 3)) for part in sums))).astype(np.uint16)


def test_one_calibration_develops_a_grey_field_at_every_gain_and_in_every_mode(isp):
    for gain in (1, 16):
        board = board_at(gain)
        calibrate(isp, "dark", board, [0] * 3, "--analogue-gain", gain)
        calibrate(isp, "flat", board, [0.75] * 3, "--analogue-gain", gain)
    corner = np.s_[94:190, 126:254]
    settings = {"demosaic__model": "linear", "event_inpaint__model": "linear"}
    settings["white_balance__gains"] = 1 / DAYLIGHT.sum(axis=1)
    for gain in (1, 4, 16):
        board = board_at(gain)
        noise = np.array([board.shot_noise, board.read_noise])
        board.shot_noise = board.read_noise = 0
        codes = board.capture([0.18] * 3)
        modes = {
            None: (codes, 1),
            "126,94,128,96": (codes[corner], 1),
            "0,0,256,192": (binned(codes, board.events), 3.5),
            (126, 94, 128, 96): (binned(codes[corner], board.events[corner]), 3.5),
        }
        for window, (samples, averaged) in modes.items():
            Path("grey.raw").write_bytes(raw10(samples))
            frame = isp_sdk.read(
                "grey.raw", sensor="sensor.yaml", window=window, analogue_gain=gain
            )
            assert frame.metadata.noise == pytest.approx(noise / [averaged, averaged**0.5], rel=0.1)
            pixels = develop(frame, "bayer", **settings).to_uint8().astype(float)
            blocks = pixels.reshape(len(pixels) // 8, 8, -1, 8, 3).mean(axis=(1, 3))
            assert np.ptp(blocks) < 4 and abs(blocks.mean() - 118) < 1.5  # 18% grey is code 118
            assert np.abs(pixels - 118).max() <= 5  # no bad pixel is left


def test_a_flat_under_another_light_adds_its_shading(isp):
    board = board_at(1)
    calibrate(isp, "dark", board, [0] * 3)
    lens = {"day": board.response, "warm": board.response.copy()}
    lens["warm"][board.colours == 0] **= 1.25
    lights = {"day": DAYLIGHT, "warm": TUNGSTEN}
    for name in ("day", "warm", "day"):
        board.response = lens[name]
        calibrate(isp, "flat", board, [0.75] * 3, light=lights[name])
    assert len(saved()["other_shading"]) == 1
    for name, light in lights.items():
        board.response = lens[name]
        for gains in (None, 1 / light.sum(axis=1)):
            frame = Sensor.load("sensor.yaml").frame(board.capture([0.5] * 3, light), gains=gains)
            red = linear_light(frame)[0::4, 2::4]
            assert red[:4, :4].mean() / red[22:26, 30:34].mean() == pytest.approx(1, abs=0.015)


def test_shading_is_interpolated_for_the_white_balance():
    def red_gain(gains, *later):
        stages = [BlackLevel(), LensShading(), *later]
        light = Pipeline(stages).run(sensor().frame(CODES, gains=gains)).samples
        return (light[0, 48] / light[0, 0] - 1) * 2

    steps = [red_gain(gains) for gains in ([3, 1, 1], [2, 1, 1.5], [2, 1, 3], [1, 1, 3], [1, 1, 5])]
    assert steps == pytest.approx([1, 1, 1.5, 2, 2], abs=0.03)
    assert red_gain([2, 1, 1.5], WhiteBalance(gains=(1, 1, 3), clip=False)) == pytest.approx(
        2, abs=0.03
    )


def test_black_and_noise_follow_the_gain():
    def at(gain):
        metadata = sensor().frame(CODES, analogue_gain=gain).metadata
        return metadata.levels.black[0, :, 0].tolist(), metadata.noise, metadata.notes

    assert at(1) == ([64, 64], pytest.approx((1e-4, 1e-3)), ())
    assert at(6) == ([66, 69], pytest.approx((6e-4, 1e-3 * (1 + 24 * 35 / 255) ** 0.5)), ())
    assert at(32)[:2] == ([70, 79], pytest.approx((32e-4, 0.00986), rel=1e-3))
    assert at(None)[:2] == at(1)[:2] and "--analogue-gain" in at(None)[2][0]


@pytest.mark.parametrize(
    ("text", "gain", "wanted"),
    [
        (PROFILE, 16, (0.0016, 0.005)),
        (PROFILE, 4, None),
        (PROFILE, None, None),
        ("shot_noise: 0.0001\nread_noise: 0.001", 1, None),
    ],
)
def test_a_captures_noise_yields_only_to_a_measurement_at_its_gain(text, gain, wanted):
    frame = capture(HYBRID, photo(64, 96))
    isp_sdk.write(replace(frame, metadata=replace(frame.metadata, noise=(0.004, 0.02))), "a.dng")
    noise = isp_sdk.read("a.dng", sensor=sensor(text), analogue_gain=gain).metadata.noise
    assert noise == pytest.approx(wanted or (0.004, 0.02))


def test_noise_of_an_unknown_gain_is_not_scaled():
    text = "cfa: rggb\nbits: 10\nshot_noise: 0.0001\nread_noise: 0.001"
    metadata = sensor(text).frame(CODES, analogue_gain=16).metadata
    assert metadata.noise == (1e-4, 1e-3) and "unscaled" in metadata.notes[0]


@pytest.mark.parametrize(
    ("cfa", "window", "shape", "pattern", "defects"),
    [
        ("hybridevs", (17, 7, 32, 32), (32, 32), None, None),
        ("hybridevs", (18, 8, 32, 32), (16, 16), "GR/BG", [[1, 1], [12, 11]]),
        ("hybridevs", (0, 0, 96, 64), (16, 24), "RG/GB", [[3, 4], [8, 10]]),
        ("rggb", (1, 0, 64, 64), (32, 32), "GR/BG", [[4, 9], [17, 19]]),
    ],
)
def test_pattern_and_defects_follow_the_mode(cfa, window, shape, pattern, defects):
    text = f"size: 96x64\nbits: 10\ncfa: {cfa}\nhot_pixels: 10,20 33,40"
    metadata = sensor(text).frame(CODES[: shape[0], : shape[1]], window=window).metadata
    assert metadata.cfa == (CFA.parse(pattern) if defects else HYBRID.shifted(7, 17))
    assert np.argwhere(metadata.defects).tolist() == (defects or [[3, 3], [26, 23]])
    assert not metadata.notes


def test_a_modes_buffer_tells_its_binning():
    for shape in ((32, 48), (16, 24)):
        codes = np.ascontiguousarray(CODES[: shape[0], : shape[1]])
        padded = np.pad(codes.view(np.uint8), ((0, 0), (0, 16)))
        for buffer in (codes, codes.tobytes(), padded):
            frame = sensor().frame(buffer, window="(48, 32)/48x32")
            assert np.array_equal(frame.samples, codes)
            assert frame.metadata.defects.all(axis=0).nonzero()[0].tolist() == [shape[1] - 1]
    assert not sensor().frame(CODES[:32, :48], window=(0, 32, 48, 32)).metadata.defects[:, -1].any()


@pytest.mark.parametrize(
    ("window", "shape", "message"),
    [
        (None, (32, 48), "--window X,Y,W,H, which is 0,0,96,64"),
        ("64,0,48,32", (32, 48), "outside the profile's 96x64"),
        ("0,0,72,48", (32, 48), "whole number"),
        ("1,0,48,32", (16, 24), "mix the colours"),
        ("0,0,72,48", (16, 24), "mix the colours"),
        ("0,0,48", (32, 48), "window can't be"),
        ("0,0,48,-32", (32, 48), "window can't be"),
        ((0, 0, 48.5, 32), (32, 48), "window can't be"),
    ],
)
def test_a_window_that_cannot_be_is_refused(window, shape, message):
    np.save("a.npy", CODES[: shape[0], : shape[1]])
    with pytest.raises((ConfigError, InputError), match=message):
        isp_sdk.read("a.npy", sensor="s.yaml", window=window)


def test_a_window_needs_a_profile_with_a_size(isp):
    np.save("a.npy", CODES)
    command = ["info", "a.npy", "--cfa", "rggb", "--bits", 10]
    assert "--sensor" in isp(*command, "--window", "0,0,96,64", status=2).stderr
    sensor("shading: {red: [[1, 2]], green: [[1, 1]], blue: [[1, 1]]}")
    assert "stretched" in isp(*command, "--sensor", "s.yaml").stdout
    refusal = isp(*command, "--sensor", "s.yaml", "--window", "0,0,96,64", status=1)
    assert "has no size" in refusal.stderr


def test_a_tuning_file_gives_shading_by_light_and_by_mode_and_noise_by_gain(isp):
    ramp = np.tile(1 + (np.arange(16) + 0.5) / 16, 12)
    tuning = {
        "rpi.noise": {"reference_constant": 100, "reference_slope": 2.0},
        "rpi.awb": {"ct_curve": [3000, 0.8, 0.4, 6000, 0.5, 0.625]},
        "rpi.alsc": {
            "luminance_lut": ramp.tolist(),
            "calibrations_Cr": [
                {"ct": 3000, "table": ramp.tolist()},
                {"ct": 6000, "table": [1] * 192},
            ],
        },
    }
    Path("t.json").write_text(json.dumps(tuning))
    isp("calibrate", "import", "t.json", "--cfa", "rggb", "--bits", 10, "--size", "384x256")
    imported = Sensor.load("sensor.yaml")
    green = 1 + (96 + 4 * 23.5) / 384  # at the middle of the binned pixel
    for gains, red in (([2, 1, 1.6], green), ([1.25, 1, 2.5], green**2 / ramp.min())):
        frame = imported.frame(CODES[:48, :48], window=(96, 0, 192, 192), gains=gains)
        light = linear_light(frame) * 1023 / 300
        assert (light[0, 23], light[0, 22:25:2].mean()) == pytest.approx((green, red), rel=0.01)
    # libcamera multiplies the deviation by the root of the gain, and halves it for binning by 2.
    unit = imported.frame(CODES, window=(0, 0, 96, 64), analogue_gain=1).metadata.noise
    other = imported.frame(CODES, window=(0, 0, 192, 128), analogue_gain=16).metadata.noise
    assert other == pytest.approx((4 * unit[0], 2 * unit[1]))


def with_junk(codes):
    codes = codes.copy()
    codes[0], codes[:, -1] = 0, np.random.default_rng(0).integers(0, codes.max(), len(codes))
    return codes


@pytest.mark.parametrize(("step", "scene"), [("dark", [0] * 3), ("flat", [0.75] * 3)])
def test_calibration_finds_junk_edges(isp, step, scene):
    board = board_at(1)
    for spoil, wanted in ((np.copy, None), (with_junk, {"top": 1, "right": 1})):
        Path("a.raw").write_bytes(raw10(spoil(board.capture(scene))))
        isp("calibrate", step, "a.raw", *FLAGS)
        assert saved().get("junk_edges") == wanted


@pytest.mark.parametrize("cfa", [BAYER, QUAD, HYBRID])
def test_scrambled_edges_are_masked_without_a_profile_and_a_plain_border_is_not(cfa):
    frame = capture(cfa, photo() // 2 + 40)
    frame.samples[8, 8] = 16383
    junk = replace(frame, samples=with_junk(frame.samples))
    assert "top 1, right 1" in recognise(junk).notes[-1]
    errors = (linear_light(junk) - linear_light(frame))[~cfa.holes(96, 128)]
    assert np.abs(errors).max() < 0.06
    frame.samples[0] = 0
    assert not recognise(frame).notes


def test_the_real_charts_edges_are_masked(isp, data):
    chart = data / "raw/chart_1920x1080_12bit_bggr.raw"
    layout = isp_sdk.Layout(size=(1920, 1080), format="BG12")
    for given in ({"sensor": "infinite-isp"}, {"layout": layout}):
        light = linear_light(isp_sdk.read(chart, **given))
        assert np.abs(light[:, -1] - light[:, -3]).mean() < 0.01
        assert np.abs(light[0] - light[2]).mean() < 0.01


def test_a_profile_survives_writing_which_is_always_in_version_2():
    text = format_profile(parse_profile(PROFILE.encode(), "s.yaml"))
    assert yaml.safe_load(text) == yaml.safe_load(PROFILE) | {
        "cfa": str(HYBRID),
        "hot_pixels": "10,20 33,40\n",
    }
    assert format_profile(parse_profile(b"black: 64", "s.yaml")) == "version: 3\nblack: 64\n"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{right: 1}", "{right: 7}", "line 6: right: give a whole number from 0 to 6"),
        ("analogue_gain: 16, ", "", "line 11: .*its analogue_gain"),
        ("analogue_gain: 16", "analogue_gain: 1", "repeats a gain"),
        ("[70, 79]]", "[70, 7900]]", "below the white"),
        ("white_balance: [1, 1, 3], ", "", "line 15: .*white_balance of its light"),
        ("shading_white_balance: [2, 1, 1.5]", "", "needs 'shading' and"),
        (
            "[[1, 3]], green: [[1, 1]], blue: [[1, 1]]",
            "[[1]], green: [[1]], blue: [[1]]",
            "one size",
        ),
    ],
)
def test_a_bad_profile_of_version_2_is_named(old, new, message):
    with pytest.raises(ConfigError, match=f"s.yaml.*{message}"):
        sensor(PROFILE.replace(old, new))


def test_a_formats_name_fills_the_profile(isp):
    frame = sensor("size: 96x64\nformat: BG10").frame(CODES.tobytes())
    assert (frame.metadata.cfa, frame.metadata.levels.white) == (CFA.parse("bggr"), 1023)
    Path("dark.raw").write_bytes((CODES // 5).tobytes())
    isp("calibrate", "dark", "dark.raw", "--size", "96x64", "--format", "BG10")
    assert (saved()["cfa"], saved()["bits"], saved()["black"]) == ("BG/GR", 10, 60)


@pytest.mark.parametrize("keys", ["format: Y10", "format: u16\nbits: 10\ncfa: Mono"])
def test_a_monochrome_profile(keys):
    mono = sensor(f"size: 96x64\nblack: 64\nhot_pixels: 10,20\n{keys}")
    codes = CODES.copy()
    codes[10, 20] = 1000
    Path("a.raw").write_bytes(codes.tobytes())
    for frame in (mono.frame(codes.tobytes()), isp_sdk.read("a.raw", sensor=mono)):
        assert linear_light(frame) == pytest.approx(np.full((64, 96, 3), 236 / 959))
    assert "cfa: mono\n" in format_profile(parse_profile(Path("s.yaml").read_bytes(), "s.yaml"))


def test_a_sensors_frame_takes_all_that_from_array_takes_and_that_outranks_the_profile():
    own, plain = (inspect.signature(f).parameters for f in (Sensor.frame, isp_sdk.Frame.from_array))
    assert set(plain) < set(own)
    padded = np.pad(CODES, ((0, 0), (0, 8))).tobytes()
    keywords = {"layout": isp_sdk.Layout(stride=208), "event_stream": "a.npz"}
    frame = sensor().frame(padded, "quad-bggr", 100, 900, **keywords)
    assert frame.metadata.side_inputs == {"event_stream": "a.npz"}
    assert frame.metadata.cfa.rows[0] == "BBGG"
    assert np.allclose(Pipeline([BlackLevel(black=0)]).run(frame).samples[8:16, 8:16], 0.25)
