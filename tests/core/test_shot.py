import numpy as np
import pytest

from isp_sdk import ConfigError, Frame, Layout, Sensor, read
from isp_sdk.core.capture import Exif
from isp_sdk.io.exif import exposure_time_in
from isp_sdk.io.tiff_reader import RATIONAL
from isp_sdk.io.tiff_writer import field

CODES = np.random.default_rng(0).integers(64, 1023, (16, 16), np.uint16)


def test_every_way_in_takes_the_exposure(tmp_path):
    np.save(path := tmp_path / "a.npy", CODES)
    (profile := tmp_path / "s.yaml").write_text("cfa: rggb\nbits: 10\n")
    shot = {"exposure_time": 0.01, "analogue_gain": np.float32(4)}
    for frame in (
        Frame.from_array(CODES, "rggb", white=1023, **shot),
        Sensor.load(profile).frame(CODES, **shot),
        read(path, cfa="rggb", layout=Layout(bits=10), **shot),
    ):
        assert (frame.metadata.exposure_time, frame.metadata.analogue_gain) == (0.01, 4)
    plain = Frame.from_array(CODES, "rggb", white=1023).metadata
    assert (plain.exposure_time, plain.analogue_gain, plain.side_inputs) == (None, None, {})


def test_an_event_stream_is_kept_unopened(tmp_path):
    np.save(path := tmp_path / "a.npy", CODES)
    frame = read(path, cfa="rggb", white=1023, event_stream="missing.npz")
    assert frame.metadata.side_inputs == {"event_stream": "missing.npz"}
    frame = Frame.from_array(CODES, "rggb", white=1023, event_stream=CODES)
    assert frame.metadata.side_inputs["event_stream"] is CODES


@pytest.mark.parametrize("name", ["exposure_time", "analogue_gain"])
@pytest.mark.parametrize("value", [0, -1, float("nan"), float("inf"), "1/60", [1]])
def test_an_impossible_exposure_is_named(name, value):
    with pytest.raises(ConfigError, match=name):
        Frame.from_array(CODES, "rggb", white=1023, **{name: value})


def test_exif_gives_the_exposure_time():
    assert exposure_time_in(Exif(photo={33434: field(RATIONAL, 0.004)})) == pytest.approx(0.004)
    assert exposure_time_in(Exif(photo={33434: field(RATIONAL, 0)})) is None
    assert exposure_time_in(Exif()) is None


@pytest.mark.parametrize("text", ["1/250", "0.004"])
def test_the_commands_take_the_exposure(isp, tmp_path, text):
    np.save(path := tmp_path / "a.npy", CODES)
    flags = ["--cfa", "rggb", "--bits", "10", "--exposure-time", text, "--analogue-gain", "4"]
    assert "1/250 s at gain 4" in isp("info", path, *flags).stdout
