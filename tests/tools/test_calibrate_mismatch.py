"""Captures that don't belong together are refused, and ordinary sets are not."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from simulated_board import DAYLIGHT, TUNGSTEN, Board

import isp_sdk
from isp_sdk.core.capture import Exif
from isp_sdk.io.tiff_reader import RATIONAL, SHORT
from isp_sdk.io.tiff_writer import field, text_field

BOARD = Board(size=(128, 96), defect_share=0.01, bits=12)
BLACK, GREY = np.zeros(3), np.full(3, 0.6)
FLAGS = ["--bits", 12, "--cfa", BOARD.tile]
EARLIER = "black: 256\n"


def board(**traits):
    return replace(BOARD, **traits)


def second(scene, light=DAYLIGHT, leak=1, **traits):
    """The same sensor's next frame, with noise of its own."""
    own = board(**traits)
    own.random, own.leak = np.random.default_rng(7), own.leak * leak
    return own.capture(scene, light)


@pytest.fixture
def step(isp):
    def call(name, *captures, flags=(), status=0):
        Path("sensor.yaml").write_text(EARLIER)
        files = []
        for stem, capture in zip("abc", captures, strict=False):
            if isinstance(capture, isp_sdk.Frame):
                files.append(f"{stem}.dng")
                isp_sdk.write(capture, files[-1])
            else:
                files.append(f"{stem}.npy")
                np.save(files[-1], capture)
        said = isp("calibrate", name, *files, *FLAGS, *flags, status=status).stderr
        if status:
            assert Path("sensor.yaml").read_text() == EARLIER and not list(Path().glob("*.html"))
        return said

    return call


def saved():
    return yaml.safe_load(Path("sensor.yaml").read_text())


def dng(codes, camera="Acme One", iso=100, seconds=0.01, aperture=2.0, serial="17"):
    frame = isp_sdk.Frame.from_array(codes, BOARD.tile, 256, 4095)
    photo = {
        34855: field(SHORT, iso),
        33434: field(RATIONAL, seconds),
        33437: field(RATIONAL, aperture),
        42033: text_field(serial),
    }
    return replace(frame, metadata=replace(frame.metadata, camera=camera, exif=Exif(photo=photo)))


@pytest.mark.parametrize(
    ("name", "other", "reason"),
    [
        ("dark", lambda: second(BLACK, read_noise=1.5e-3), "another gain"),
        ("dark", lambda: second(BLACK, read_noise=4e-3), "another gain"),
        ("dark", lambda: second(BLACK, read_noise=5e-4), "another gain"),
        ("dark", lambda: second(BLACK, leak=0.5), "another exposure time"),
        ("dark", lambda: second(BLACK, leak=0), "another exposure time"),
        ("dark", lambda: board(seed=1, black_spread=0).capture(BLACK), "hot pixels lie elsewhere"),
        ("flat", lambda: second(GREY, TUNGSTEN), "another light"),
        ("flat", lambda: second(GREY * (1.08, 1, 0.92)), "another light"),
        ("flat", lambda: second(GREY, shot_noise=2e-4), "more noisy, as at another gain"),
        ("flat", lambda: second(GREY / 2, shot_noise=5e-5), "less noisy, as at another gain"),
        ("flat", lambda: board(seed=1).capture(GREY), "dead pixels lie elsewhere"),
    ],
)
def test_the_samples_give_a_stranger_away(step, name, other, reason):
    first = board().capture(BLACK if name == "dark" else GREY)
    said = step(name, first, other(), status=1)
    assert re.search(f"b.npy: it doesn't belong with a.npy: .*{reason}", said), said


def test_a_stranger_late_in_one_file_is_named(step):
    frames = [board().capture(GREY), second(GREY), second(GREY, TUNGSTEN)]
    assert "a.npy: frame 2: it doesn't belong with a.npy" in step("flat", frames, status=1)


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("dark", {"iso": 200}, "gain (ISO) is 200, not 100"),
        ("dark", {"camera": "Acme Two"}, "camera is 'Acme Two', not 'Acme One'"),
        ("flat", {"iso": 125}, "gain (ISO)"),
        ("flat", {"aperture": 8}, "aperture is 8, not 2"),
        ("flat", {"serial": "18"}, "serial number"),
        ("color", {"camera": "Acme Two"}, "camera is"),
        ("import", {"camera": "Acme Two"}, "camera is"),
    ],
)
def test_the_metadata_gives_a_stranger_away(step, name, change, reason):
    scene = BLACK if name == "dark" else GREY
    assert reason in step(name, dng(board().capture(scene)), dng(second(scene), **change), status=1)


def test_settings_that_jitter_or_do_not_matter_are_accepted(step):
    darks = dng(board().capture(BLACK)), dng(second(BLACK), iso=102, seconds=0.0101, aperture=8)
    step("dark", *darks)
    assert saved()["camera"] == "Acme One"
    step("flat", dng(board().capture(GREY)), dng(second(GREY / 2), "ONE", seconds=0.005))


def test_a_later_step_from_another_camera_gets_a_note(step, isp):
    step("dark", dng(board().capture(BLACK)))
    isp_sdk.write(dng(second(GREY), "Acme Two"), "flat.dng")
    assert (
        "'Acme One', and the capture's is 'Acme Two'" in isp("calibrate", "flat", "flat.dng").stderr
    )


@pytest.mark.parametrize(
    "scene",
    [
        GREY / 3,
        GREY * 1.3,
        GREY * (1.025, 1, 0.985),
        GREY * (1 + 0.02 * np.sin(np.arange(96) / 3))[:, None, None],
    ],
    ids=["shorter", "brighter", "a lamp that warms up", "flicker"],
)
def test_ordinary_changes_between_flats_leave_the_noise_right(step, scene):
    step("flat", board().capture(GREY), second(scene))
    profile = saved()
    variance = profile["shot_noise"] * 0.3 + profile["read_noise"] ** 2
    assert variance == pytest.approx(BOARD.shot_noise * 0.3, rel=0.12)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("noise", [0.2, 1, 10])
def test_small_frames_of_one_set_are_not_refused_by_chance(step, seed, noise):
    own = board(size=(64, 48), seed=seed, read_noise=noise * 1e-3, shot_noise=noise * 1e-4)
    own.response *= own.random.normal(1, 0.01, own.response.shape)
    step("dark", [own.capture(BLACK) for _ in range(6)])
    step("flat", [own.capture(GREY) for _ in range(6)])


def test_a_repeated_frame_is_left_out(step):
    one, other = board().capture(GREY), second(GREY)
    step("flat", one, other)
    wanted = saved()
    assert "b.npy repeats a.npy" in step("flat", one, one, other)
    assert saved() == wanted and "shot_noise" in wanted


def chart(light=DAYLIGHT, degrees=0):
    own = board(size=(192, 128), corner_light=1, imbalance=0, defect_share=0, black_spread=0)
    own.random = np.random.default_rng(degrees)
    return own.capture(0.9 * own.chart(degrees, share=0.75), light)


@pytest.mark.parametrize(
    ("light", "names", "reason"),
    [
        (TUNGSTEN, ["D65"], "both are given as 6504 K"),
        (TUNGSTEN, ["A", "D65"], "the warmer is the bluer"),
        (0.8 * DAYLIGHT, ["D65", "A"], "show one light"),
    ],
)
def test_charts_that_belie_their_lights_are_refused(step, light, names, reason):
    flags = [word for name in names for word in ("--illuminant", name)]
    assert reason in step("color", chart(), chart(light), flags=flags, status=1)


@pytest.mark.parametrize("change", [{"degrees": 180}, {"degrees": 25}, {"light": TUNGSTEN}])
def test_a_chart_that_changes_within_one_file_is_refused(step, change):
    assert "don't belong together" in step("color", [chart(), chart(**change)], status=1)


def test_charts_may_move_between_files_and_tremble_within_one(step):
    step(
        "color",
        [chart(), chart(0.9 * DAYLIGHT, 1)],
        chart(degrees=180),
        flags=["--illuminant", "D65"],
    )
    (light,) = saved()["color"]
    assert light["gains"] == pytest.approx(1 / DAYLIGHT.sum(axis=1), rel=0.01)
