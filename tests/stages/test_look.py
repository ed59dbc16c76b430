"""Contrast, saturation, a curve of one's own, kelvin, tint and grey world."""

from dataclasses import replace

import numpy as np
import pytest
from scenes import BAYER, capture, photo

from isp_sdk import ConfigError, Domain, Frame, Pipeline
from isp_sdk.color.spaces import xy_to_xyz
from isp_sdk.core.metadata import Metadata
from isp_sdk.stages import Tone, WhiteBalance
from isp_sdk.tools.training.simulate import XYZ_TO_CAMERA

GREYS = np.linspace(0, 1, 101)[None, :, None].repeat(3, axis=2)


def shown(light, **look):
    return Tone(**look)(Frame(np.float32(light), Domain.LINEAR_RGB, Metadata())).samples


def balance(frame, **settings):
    overrides = {f"white_balance.{key}": value for key, value in settings.items()}
    return Pipeline.load("preview", overrides).run(frame).applied["white_balance"]


@pytest.mark.parametrize("contrast", [0.5, 2])
def test_contrast_turns_about_grey_and_keeps_the_ends(contrast):
    plain, changed = (shown(GREYS, contrast=c)[0, :, 1] for c in (1, contrast))
    assert changed[[0, 18, 100]] == pytest.approx(plain[[0, 18, 100]], abs=0.002)
    assert np.ptp(changed[17:20]) / np.ptp(plain[17:20]) == pytest.approx(contrast, rel=0.06)
    assert np.diff(changed).min() > 0


@pytest.mark.parametrize("saturation", [0, 1.5])
def test_saturation_keeps_luma(saturation):
    plain, changed = (shown([[[0.3, 0.2, 0.1]]], saturation=s)[0, 0] for s in (1, saturation))
    luma = plain @ (0.2126, 0.7152, 0.0722)
    assert changed - luma == pytest.approx(saturation * (plain - luma), abs=1e-3)


@pytest.mark.parametrize(
    "points", ["0.25,0.1;0.5,0.6", " 0.25 0.1, 0.5 0.6", [[0.25, 0.1], [0.5, 0.6]]]
)
def test_a_curve_goes_through_its_points(points):
    plain, changed = shown(GREYS)[0, :, 1], shown(GREYS, points=points)[0, :, 1]
    assert np.interp([0, 0.25, 0.5, 1], plain, changed) == pytest.approx([0, 0.1, 0.6, 1], abs=0.01)
    assert np.diff(changed).min() >= 0


@pytest.mark.parametrize(
    ("points", "cause"),
    [("0.5,0.5;0.2,0.2", "above the one"), ("0.5,0.5;1", "each point"), ("128,140", "equal to 1")],
)
def test_a_bad_curve_is_explained(points, cause):
    with pytest.raises(ConfigError, match=cause):
        Tone(points=points)


def test_the_colorimetric_picture_has_no_look():
    assert np.array_equal(shown(GREYS, curve="none", contrast=2), shown(GREYS, curve="none"))


@pytest.mark.parametrize(
    ("kelvin", "xy"),
    [(2856, (0.4476, 0.4074)), ("5003K", (0.3457, 0.3585)), (6504, (0.3127, 0.329))],
)
def test_kelvin_makes_that_light_neutral(kelvin, xy):
    balanced = XYZ_TO_CAMERA @ xy_to_xyz(xy) * balance(capture(BAYER), kelvin=kelvin)["gains"]
    assert balanced / balanced[1] == pytest.approx([1, 1, 1], abs=0.005)


def test_kelvin_without_a_matrix_says_what_it_assumes():
    frame = Frame(np.ones((4, 4, 3), np.float32), Domain.CAMERA_RGB, Metadata())
    daylight, lamp = (WhiteBalance(kelvin=kelvin)(frame).metadata for kelvin in (6504, 3000))
    assert daylight.gains == pytest.approx([1, 1, 1], abs=0.005)
    assert lamp.gains[2] > lamp.gains[1] > lamp.gains[0]
    assert "6500 K" in lamp.notes[0]


def test_tint_moves_green_alone():
    plain, magenta = (np.array(balance(capture(BAYER), tint=t)["gains"]) for t in (0, 100))
    assert magenta / magenta[1] == pytest.approx(plain / plain[1] * [2**0.5, 1, 2**0.5], rel=1e-4)


@pytest.mark.parametrize("word", ["grey_world", "Gray-World"])
def test_grey_world_makes_the_mean_grey(word):
    pipeline = Pipeline.load("preview", {"white_balance.gains": word, "white_balance.clip": False})
    means = pipeline.run(capture(BAYER), until="binning").samples.mean(axis=(0, 1))
    assert means / means[1] == pytest.approx([1, 1, 1], abs=0.01)


@pytest.mark.parametrize(
    "look",
    [{"contrast": 1.5}, {"saturation": 0}, {"points": [(0.5, 0.7)]}, {"kelvin": 3000, "tint": 30}],
    ids=lambda look: next(iter(look)),
)
def test_a_streams_look_holds_for_one_frame(look):
    frame, pipeline = capture(BAYER), Pipeline.load("preview")
    stream, stage = pipeline.stream(frame), "white_balance" if "tint" in look else "tone"
    stream.process(frame, out := np.empty(stream.shape, np.uint8), **look)
    fixed = Pipeline.load("preview", {f"{stage}.{name}": value for name, value in look.items()})
    assert np.array_equal(out, fixed.run(frame).to_uint8())
    assert np.array_equal(out, pipeline.run(frame, **look).to_uint8())
    assert not np.array_equal(out, plain := pipeline.run(frame).to_uint8())
    stream.process(frame, out)
    assert np.array_equal(out, plain)


def test_a_tint_does_not_pile_up_on_a_streams_estimate_or_on_its_still():
    frame = capture(BAYER, photo())
    frame = replace(frame, metadata=replace(frame.metadata, neutral=None))
    pipeline = Pipeline.load("preview", {"white_balance.tint": 60})
    stream, expected = pipeline.stream(frame), pipeline.run(frame)
    for _ in range(3):
        applied = stream.process(frame, np.empty(stream.shape, np.uint8))["white_balance"]
    assert applied["gains"] == pytest.approx(expected.applied["white_balance"]["gains"], rel=1e-4)
    still = pipeline.run(frame, gains=applied["gains"])
    assert np.allclose(still.samples, expected.samples, atol=1e-3)
