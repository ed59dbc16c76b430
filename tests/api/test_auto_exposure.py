import camera_loop
import exposure_rig
import numpy as np
import pytest
from exposure_rig import (
    CAT,
    GAINS,
    GREY,
    SCENES,
    TIMES,
    Delays,
    flickering,
    frames_to_follow,
    with_patch,
)

from isp_sdk import AutoExposure, ConfigError, Frame
from isp_sdk.api.statistics import FrameStatistics


def film(scene, lights, late=2, **settings):
    return exposure_rig.film(scene, lights, Delays(late, late, late), **settings).frames


def stops(frames):
    return np.log2([frame.exposure_time * frame.analogue_gain for frame in frames])


def settled(scene, light=1, **settings):
    return film(scene, [light] * 12, late=0, **settings)[-1]


@pytest.mark.parametrize("step", [6, -6])
@pytest.mark.parametrize("name", SCENES)
def test_it_settles_in_twelve_frames_after_six_stops_and_stays(name, step):
    exposure = stops(film(SCENES[name], [2 ** (-step / 2)] * 14 + [2 ** (step / 2)] * 24))
    assert np.abs(exposure[14 + 11 :] - (exposure[13] - step)).max() < 0.2
    assert np.ptp(exposure[-6:]) == 0


@pytest.mark.parametrize(("start", "clipped"), [((1 / 30, 32), 1), ((2e-6, 1), 0)])
def test_it_finds_its_way_from_a_wholly_blown_or_black_frame(start, clipped):
    frames = film(GREY, [1] * 16, start=start)
    assert frames[0].clipped == clipped
    assert frames[0].means.mean() == pytest.approx(clipped, abs=0.001)
    assert np.abs(np.log2([frame.means.mean() / 0.16 for frame in frames[11:]])).max() < 0.2


MISCOUNTS = [Delays(0, 0), Delays(1, 1), Delays(3, 3), Delays(4, 4), Delays(2, 1), Delays(1, 3)]


@pytest.mark.parametrize("delays", [*MISCOUNTS, Delays(said=0), Delays(said=4)], ids=str)
def test_it_settles_and_follows_though_the_app_miscounts(delays):
    # Whole periods of the mains make time and gain move opposite ways.
    dim = exposure_rig.film(CAT, [1 / 10] * 40, delays, flicker=50)
    assert np.ptp(dim.stops[16:]) < 0.1
    assert dim.frames[-1].means.mean() == pytest.approx(settled(CAT).means.mean(), rel=0.1)
    assert max(frames_to_follow(CAT, step, delays) for step in (-3, 3)) <= 12


@pytest.mark.parametrize("passing", [[30], [0.1] * 3, [6] * 3, [0] * 3], ids=str)
def test_a_flash_or_a_passer_by_moves_nothing(passing):
    exposure = stops(film(CAT, [1] * 16 + passing + [1] * 12))
    assert np.ptp(exposure[14:]) < 0.05


@pytest.mark.parametrize(("mains", "rate"), [(50, 30), (50, 24), (60, 25), (60, 29)])
def test_flicker_at_short_times_is_averaged_and_a_change_still_followed(mains, rate):
    lights = flickering(mains, rate, 0.4, 90) * np.repeat([1, 1 / 8], [60, 30])
    exposure = stops(film(GREY, lights))
    assert np.ptp(exposure[24:60]) < 0.2
    assert exposure[59] == pytest.approx(stops([settled(GREY, 4)])[0], abs=0.15)
    assert np.abs(exposure[60 + 12 :] - exposure[59] - 3).max() < 0.4


def test_deep_flicker_that_beats_slowly_is_not_chased():
    exposure = stops(film(SCENES["window"], flickering(60, 29.5, 0.9, 90)))
    assert np.ptp(exposure[30:]) < 0.7
    assert np.ptp(exposure[60:]) < 0.2


def test_a_fade_is_followed():
    lights = 2 ** -np.linspace(0, 3, 60)
    errors = stops(film(GREY, lights)) + np.log2(lights) - stops([settled(GREY)])
    assert np.abs(errors[10:]).max() < 0.6


def test_a_sensor_that_rounds_to_whole_lines_comes_to_rest():
    shot = exposure_rig.film(GREY, [40] * 40, line=3e-5)
    assert np.ptp(shot.stops[20:]) == 0
    assert shot.converged[-1]


def test_a_lower_speed_glides_there():
    exposure = stops(film(GREY, [1] * 30 + [1 / 8] * 40, speed=0.15))
    steps = np.diff(exposure[29:])
    assert steps.min() > -0.03 and 0.3 < steps.max() < 0.5
    assert exposure[-1] - exposure[29] == pytest.approx(3, abs=0.1)


def test_a_lock_holds_the_exposure_and_converged_tells_when_it_is_right():
    control = AutoExposure(TIMES, GAINS)

    def lights():
        for control.locked, light in [(False, 1), (True, 1 / 4), (False, 1 / 4)]:
            yield from [light] * 16

    assert not control.converged
    shot = exposure_rig.film(GREY, lights(), control=control)
    assert np.ptp(shot.stops[15:32]) == 0
    assert shot.stops[-1] - shot.stops[15] == pytest.approx(2, abs=0.1)
    right = np.abs(np.log2([frame.means.mean() / 0.16 for frame in shot.frames])) < 0.15
    assert right[shot.converged].all()
    assert shot.converged[15] and shot.converged[-1]


def test_a_longer_delay_brings_no_overshoot():
    exposure = stops(film(CAT, [1 / 8] * 30, late=6))
    assert exposure.max() - exposure[-1] < 0.05 < exposure[-1] - exposure[0]


def test_a_little_more_light_on_protected_highlights_brings_no_dip():
    exposure = stops(film(SCENES["window"], [1] * 14 + [1.5] * 14))
    assert exposure[14:].min() > exposure[-1] - 0.2


def test_time_is_used_before_gain_and_limits_hold():
    bright, dim, dark, glare = (settled(GREY, light) for light in (1, 1 / 50, 1e-5, 1e6))
    assert (bright.analogue_gain, dim.exposure_time) == (1, TIMES[1])
    assert 4 < dim.analogue_gain < 6
    assert (dark.exposure_time, dark.analogue_gain) == pytest.approx((TIMES[1], GAINS[1]))
    assert (glare.exposure_time, glare.analogue_gain) == pytest.approx((TIMES[0], GAINS[0]))


@pytest.mark.parametrize("flicker", [None, 50])
def test_digital_gain_makes_up_what_the_sensor_can_not(flicker):
    control, seen = AutoExposure(TIMES, (1, 4), digital_gain=8, flicker=flicker), []

    def lights():
        for light in (1 / 200, 1e-4, 1):
            yield from [light] * 20
            seen.append((control.exposure, control.converged))

    frames = exposure_rig.film(GREY, lights(), control=control).frames
    (dim, dark, bright), converged = zip(*seen, strict=True)
    assert frames[19].analogue_gain == 4
    assert frames[19].means.mean() * 2**dim == pytest.approx(0.16, rel=0.07)
    assert (dark, bright) == pytest.approx((3, 0), abs=0.02)
    assert all(converged)


def test_a_window_is_kept_from_clipping_and_a_small_lamp_is_let_go():
    plain, window = settled(CAT), settled(SCENES["window"])
    assert 1.5 * plain.exposure_time * 2e6 / 8 > 1023
    assert window.clipped == 0
    assert settled(with_patch(4, 500)).exposure_time > 0.85 * plain.exposure_time


def test_metering_modes_weigh_the_middle_as_they_say():
    backlit = with_patch(24, 0.05, GREY)
    middle = np.zeros((8, 8))
    middle[3:5, 3:5] = 1
    modes = ("average", "Center", "spot", middle)
    average, centre, spot, own = (settled(backlit, metering=m).means[6, 8, 1] for m in modes)
    assert 1.1 * average < centre < spot / 2
    assert (spot, own) == pytest.approx((0.16, 0.16), rel=0.07)


@pytest.mark.parametrize("compensation", [-2, 1])
def test_compensation_is_in_stops(compensation):
    usual, other = stops([settled(CAT), settled(CAT, compensation=compensation)])
    assert other - usual == pytest.approx(compensation, abs=0.1)


@pytest.mark.parametrize(("mains", "time"), [(50, 2 / 100), (60, 3 / 120)])
def test_long_times_are_whole_periods_of_the_flicker(mains, time):
    frame = settled(GREY, 0.12, flicker=mains)
    assert frame.exposure_time == pytest.approx(time)
    assert frame.means.mean() == pytest.approx(0.16, rel=0.06)
    assert settled(GREY, flicker=mains).exposure_time < 1 / 120


@pytest.mark.parametrize(
    "wrong",
    [
        {"exposure_time": (0.1, 0.01)},
        {"exposure_time": (0, 1)},
        {"analogue_gain": 4},
        {"analogue_gain": (1, float("nan"))},
        {"metering": "matrix"},
        {"metering": [[0, 0]]},
        {"compensation": "1"},
        {"flicker": 100},
        {"speed": 0},
        {"speed": 2},
        {"digital_gain": 0.5},
        {"locked": "no"},
    ],
)
def test_a_wrong_setting_is_named(wrong):
    with pytest.raises(ConfigError, match=next(iter(wrong))):
        AutoExposure(**{"exposure_time": TIMES, "analogue_gain": GAINS} | wrong)


def test_a_frame_must_state_what_can_change():
    statistics = FrameStatistics(Frame.from_array(GREY, "rggb", exposure_time=0.01))
    with pytest.raises(ConfigError, match="analogue_gain"):
        AutoExposure(TIMES, GAINS).update(statistics)
    assert AutoExposure(TIMES, (2, 2)).update(statistics).analogue_gain == 2


def test_the_example_follows_the_light(capsys):
    camera_loop.main()
    _, time, gain, luma, _, blue = np.loadtxt(
        capsys.readouterr().out.replace("%", "").splitlines(), skiprows=1
    ).T
    assert time[19] * gain[19] == pytest.approx(64 * time[7] * gain[7], rel=0.15)
    assert np.ptp(luma[[7, 19, -1]]) < 8
    assert blue[-1] > 1.2 * blue[0]
