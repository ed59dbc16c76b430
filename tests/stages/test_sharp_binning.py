"""The preview's least-squares filter, against the reduced photo and against plain averaging."""

import cv2
import numpy as np
import pytest
from scenes import BAYER, HYBRID, NONA, QUAD, capture, develop, photo

import isp_sdk
from isp_sdk.core.cfa import CFA
from isp_sdk.tools.training.simulate import SENSOR_GAINS, noisy_capture

PATTERNS = [HYBRID, HYBRID.shifted(1, 3), QUAD.shifted(0, 1), BAYER, BAYER.shifted(1, 0)]


def score(frame, **settings):
    reduced = cv2.resize(photo(), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.PSNR(develop(frame, "preview", **settings).to_uint8(), reduced)


@pytest.mark.parametrize("cfa", PATTERNS, ids=str)
def test_it_is_far_closer_to_the_reduced_photo_than_averaging(cfa):
    assert score(capture(cfa)) > max(score(capture(cfa), binning__method="average") + 4, 31)


@pytest.mark.parametrize(
    "cfa", [*PATTERNS, NONA, CFA.parse("RGGGGGGGGGGGGGGB/" + "G" * 16)], ids=str
)
def test_a_flat_colour_is_exact_up_to_the_edges(cfa):
    flat = np.full((23, 37, 3), (200, 60, 30), np.uint8)
    assert (develop(capture(cfa, flat), "preview").to_uint8() == flat[0, 0]).all()


def test_event_pixels_have_no_say():
    frame = capture()
    expected = develop(frame, "preview").to_uint8()
    frame.samples[HYBRID.holes(*frame.samples.shape)] = 16383
    assert np.array_equal(develop(frame, "preview").to_uint8(), expected)


def test_tiles_leave_no_seam():
    wide = develop(capture(picture=np.tile(photo(32, 128), (1, 17, 1))), "preview").to_uint8()
    assert np.array_equal(wide[:, 64:-128], wide[:, 128:-64])


def test_stated_noise_is_smoothed():
    stated, unstated = (
        noisy_capture(photo(), HYBRID, SENSOR_GAINS["high"], stated=known)
        for known in (True, False)
    )
    assert score(stated) > max(score(unstated), score(stated, binning__method="average")) + 0.2


def test_noise_does_not_tint_the_shadows():
    frame = noisy_capture(np.full((256, 256, 3), 20, np.uint8), HYBRID, SENSOR_GAINS["high"])
    pipeline = isp_sdk.Pipeline.load("preview")
    means = pipeline.run(frame, until="binning").samples.mean(axis=(0, 1))
    assert means == pytest.approx([0.007] * 3, rel=0.12)
