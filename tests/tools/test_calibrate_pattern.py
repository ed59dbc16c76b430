"""Fixed-pattern noise: measured by `isp calibrate dark`, and removed by `black_level`."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from kits import write_frames

import isp_sdk
from isp_sdk.graph.tiling import TiledGraph
from isp_sdk.stages import BlackLevel
from isp_sdk.tools.export.camera import blank_frame, export_camera

SHAPE, BLACK, WHITE, NOISE = (96, 128), 64, 1023, 1.5
FLAGS = "--bits", 10, "--cfa", "rggb"
_random = np.random.default_rng(0)
OFFSETS = sum(_random.normal(0, 2, shape) for shape in (SHAPE, (SHAPE[0], 1), SHAPE[1]))
CURRENTS = _random.gamma(9, 25, SHAPE) + _random.uniform(0, 100, SHAPE[1])  # codes a second


def captured(seconds, count=1, light=0, fixed=1):
    noise = np.random.default_rng([round(seconds * 1e6), count]).normal(0, NOISE, (count, *SHAPE))
    codes = BLACK + light + fixed * (OFFSETS + seconds * CURRENTS) + noise
    return np.rint(codes).clip(0, WHITE).astype(np.uint16)


@pytest.fixture
def calibrate(isp):
    def call(seconds, *flags, count=8, fixed=1):
        np.save("dark.npy", captured(seconds, count, fixed=fixed))
        isp("calibrate", "dark", "dark.npy", *FLAGS, "--exposure-time", seconds, *flags)
        return isp_sdk.Sensor.load("sensor.yaml")

    return call


def left_in(frame):
    """The root mean square of a dark frame after `black_level`, in codes."""
    return np.sqrt(np.mean(np.square(BlackLevel()(frame).samples))) * (WHITE - BLACK)


@pytest.mark.parametrize("order", [1, -1])
def test_two_steps_give_the_pattern_at_any_exposure_time(calibrate, order):
    sensor = [calibrate(seconds) for seconds in (0.002, 0.04)[::order]][-1]
    for seconds in (0.001, 0.02, 0.05):
        assert captured(seconds).std() > 2.4 * NOISE
        assert left_in(sensor.frame(captured(seconds)[0], exposure_time=seconds)) < 1.17 * NOISE
    assert "Give --exposure-time" in sensor.frame(captured(0.02)[0]).metadata.notes[-1]


def test_a_kit_states_its_exposure_times(isp):
    for name, seconds, count in (("short", 0.002, 70), ("long", 0.04, 6), ("take", 0.02, 1)):
        write_frames(Path(name), captured(seconds, count), exposure=round(seconds * 1e6))
    said = isp("calibrate", "dark", "long", "short").output
    assert "from 0.002 to 0.04 s" in said and "columns" in said
    assert left_in(isp_sdk.read("take", sensor="sensor.yaml")) < 1.2 * NOISE


@pytest.mark.parametrize("count", [1, 2, 8])
def test_noise_is_not_taken_for_a_pattern(calibrate, count):
    calibrate(0.01, count=count, fixed=0)
    assert "fixed_pattern" not in Path("sensor.yaml").read_text() and not list(Path().glob("*.npz"))


def test_a_faint_pattern_from_two_frames_adds_no_noise(calibrate):
    sensor, codes = calibrate(0.001, count=2, fixed=0.2), captured(0.001, fixed=0.2)[0]
    assert left_in(sensor.frame(codes)) < codes.std()


def test_clipped_samples_stay_clipped(calibrate):
    frame = calibrate(0.01).frame(captured(0.01, light=2000)[0])
    assert BlackLevel()(frame).samples.min() >= 0.9999


def test_it_follows_a_window_binning_and_the_depth(calibrate):
    sensor, codes = calibrate(0.01), captured(0.01)[0]
    assert left_in(sensor.frame(codes[8:72, 16:112].copy(), window=(16, 8, 96, 64))) < 1.15 * NOISE
    binned = codes.reshape(24, 2, 2, 32, 2, 2).mean(axis=(1, 4)).reshape(48, 64)
    frame = sensor.frame(np.rint(binned).astype(np.uint16), window=(0, 0, 128, 96))
    assert left_in(frame) < 0.65 * NOISE
    isp_sdk.write(isp_sdk.Frame.from_array(codes * 4, "rggb", 0, 4095), "deep.dng")
    assert left_in(isp_sdk.read("deep.dng", sensor=sensor)) < 1.15 * NOISE


def test_each_gain_has_its_own(calibrate):
    calibrate(0.01, "--analogue-gain", 1)
    sensor = calibrate(0.01, "--analogue-gain", 4, fixed=3)
    for gain, fixed in ((1, 1), (4, 3)):
        frame = sensor.frame(captured(0.01, fixed=fixed)[0], analogue_gain=gain)
        assert left_in(frame) < 1.15 * NOISE


def test_a_dng_is_written_without_it(calibrate):
    isp_sdk.write(calibrate(0.01).frame(captured(0.01, light=100)[0]), "a.dng")
    assert BlackLevel()(isp_sdk.read("a.dng")).samples.std() * (WHITE - BLACK) < 1.15 * NOISE


@pytest.mark.parametrize("tile", [None, 64])
def test_the_graph_removes_it_too(calibrate, tile):
    sensor = [calibrate(seconds) for seconds in (0.002, 0.04)][-1]
    settings = {"demosaic.model": "linear", "white_balance.gains": "1,1,1"}
    stages = isp_sdk.Pipeline.load("bayer", settings).stages
    stages = {name: stages[name] for name in stages if name not in ("stuck_pixels", "sensor_flaws")}
    graph = TiledGraph(
        export_camera(stages, blank_frame(sensor), tile=tile).model.SerializeToString()
    )
    codes = captured(0.03, light=np.where(np.arange(128) < 96, 20, 2000))[0]
    picture = isp_sdk.Pipeline(stages).run(sensor.frame(codes, exposure_time=0.03)).to_uint8()
    assert np.abs(graph.develop(codes, {"exposure_time": 0.03}) - picture.astype(int)).max() <= 1


def test_a_profile_made_from_another_finds_its_pattern(calibrate, isp):
    calibrate(0.002)
    Path("other").mkdir()
    np.save("long.npy", captured(0.04, 8))
    flags = "--sensor", "sensor.yaml", "--exposure-time", 0.04
    assert (
        "from 0.002 to 0.04 s"
        in isp("calibrate", "dark", "long.npy", *flags, "-o", "other/").output
    )


@pytest.mark.parametrize("fault", ["missing", "cut", "other size"])
def test_a_faulty_file_is_named_and_can_be_measured_again(calibrate, fault):
    calibrate(0.01)
    path = Path(yaml.safe_load(Path("sensor.yaml").read_text())["fixed_pattern"])
    if fault == "other size":
        np.savez(path, version=1, maps=np.zeros((1, 4, 4)), seconds=[])
    else:
        path.unlink() if fault == "missing" else path.write_bytes(path.read_bytes()[:999])
    with pytest.raises(isp_sdk.ConfigError, match=f"{path.name}.*calibrate dark"):
        isp_sdk.Sensor.load("sensor.yaml").frame(captured(0.01)[0])
    assert left_in(calibrate(0.01).frame(captured(0.01)[0])) < 1.15 * NOISE
