"""The stuck_pixels stage alone. test_pipeline.py has what it does for whole pictures."""

from dataclasses import replace

import numpy as np
import pytest
import skimage.data
from scenes import BAYER, HYBRID, NONA, QUAD, X_TRANS, capture, photo, ramps

from isp_sdk import Pipeline, stages
from isp_sdk.color.transfer import srgb_encode
from isp_sdk.core.geometry import Rect
from isp_sdk.pipeline import chain
from isp_sdk.tools.training.simulate import challenge_capture

PATTERNS = pytest.mark.parametrize("cfa", [HYBRID.shifted(1, 2), QUAD, BAYER], ids=str)
CAPTURES = pytest.mark.parametrize(
    "shoot", [lambda p, cfa: capture(cfa, p), challenge_capture], ids=["linear", "gamma"]
)


def light(frame):
    return stages.BlackLevel()(frame)


def damaged(frame, share=0.007):
    chance = np.random.default_rng(0).random(frame.samples.shape)
    samples = np.where(chance < share, chance < share / 2, frame.samples)
    return replace(frame, samples=samples.astype(np.float32))


def errors(frame, truth):
    """After repair, in 8-bit codes."""
    repaired = stages.StuckPixels()(frame).samples
    difference = srgb_encode(repaired) - srgb_encode(truth.samples)
    return 255 * np.abs(difference) * ~truth.metadata.cfa.holes(*difference.shape)


@PATTERNS
@CAPTURES
def test_stuck_samples_come_back_and_others_stay(cfa, shoot):
    truth = light(shoot(photo(200, 300), cfa))
    frame = damaged(truth)
    stuck, error = frame.samples != truth.samples, errors(frame, truth)
    assert np.sqrt(np.mean(error[stuck] ** 2)) < 7
    assert np.mean(error[~stuck] > 2) < 2e-4


@PATTERNS
@CAPTURES
def test_a_clean_capture_is_left_alone(cfa, shoot):
    truth = light(shoot(skimage.data.astronaut(), cfa))
    assert np.mean(errors(truth, truth) > 2) < 2e-5


@PATTERNS
@pytest.mark.parametrize(("scene", "value"), [(20, 0.3), (20, 1), (150, 0)])
def test_one_bad_sample_on_a_good_sensor_is_repaired(cfa, scene, value):
    truth = light(capture(cfa, np.full((600, 600, 3), scene, np.uint8)))
    frame = replace(truth, samples=truth.samples.copy())
    frame.samples[140, 140] = value  # between the squares that the stage counts in
    assert errors(frame, truth).max() < 2


@PATTERNS
@pytest.mark.parametrize("value", [0, 1])
def test_neighbours_that_are_both_stuck_are_repaired(cfa, value):
    truth = light(capture(cfa, ramps(128, 128)))
    frame = damaged(truth)
    for index in range(4):
        frame.samples[21 + 17 * index, 30 + index : 32 + index] = value
        frame.samples[21 + 17 * index : 23 + 17 * index, 90 + index] = value
    assert errors(frame, truth).max() < 8


@PATTERNS
@pytest.mark.parametrize("axis", [0, 1])
def test_a_black_line_survives_among_stuck_pixels(cfa, axis):
    scene = np.full((128, 128, 3), 200, np.uint8)
    scene.swapaxes(0, axis)[10::13] = 0
    truth = light(challenge_capture(scene, cfa))
    frame = damaged(truth)
    assert errors(frame, truth)[(scene[..., 0] == 0) & (frame.samples == 0)].max() < 8


@PATTERNS
@pytest.mark.parametrize("sky", [0.003, 0.2], ids=["stars", "glints"])
def test_points_of_light_survive_among_stuck_pixels(cfa, sky):
    y, x = np.mgrid[:255, :255] % 17
    points = sky + 1.5 * np.exp(-((y - 8.2) ** 2 + (x - 7.9) ** 2) / (2 * 0.65**2))
    grey = np.rint(255 * srgb_encode(np.dstack([points.clip(0, 1)] * 3))).astype(np.uint8)
    truth = light(capture(cfa, grey))
    assert np.mean(errors(damaged(truth), truth)[8::17, 8::17] > 20) < 0.03


@pytest.mark.parametrize("cfa", [HYBRID.shifted(3, 1), BAYER, X_TRANS, NONA], ids=str)
def test_tiles_change_nothing_where_stuck_pixels_crowd(monkeypatch, cfa):
    frame = damaged(light(capture(cfa, photo(150, 171))), share=0.05)
    pipeline = Pipeline([stages.StuckPixels()])
    whole = pipeline.run(frame, threads=1).samples
    tiles = [Rect(y, x, y + 25, x + 19) for y in range(0, 150, 25) for x in range(0, 171, 19)]
    monkeypatch.setattr(chain, "split_into_tiles", lambda *_: tiles)
    assert np.array_equal(pipeline.run(frame, threads=2).samples, whole)
    assert np.mean(whole != frame.samples) > 0.03
