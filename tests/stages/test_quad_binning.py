"""`quad_binning`, and `binned.yaml` on frames, bursts and streams."""

import cv2
import numpy as np
import pytest
from scenes import BAYER, HYBRID, QUAD, photo

import isp_sdk
from isp_sdk import Frame, Pipeline, stages
from isp_sdk.core.cfa import CFA
from isp_sdk.tools.training.scores import psnr
from isp_sdk.tools.training.simulate import SENSOR_GAINS, noisy_capture

BINNING = Pipeline([stages.BlackLevel(), stages.QuadBinning()])
SETTINGS = {"demosaic.model": "bmtnet-fast", "tone.curve": "none"}
SCENE = photo(226, 290)
HALF = cv2.resize(SCENE, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def shot(seed, scene=SCENE):
    return noisy_capture(np.roll(scene, seed, (0, 1)), HYBRID, SENSOR_GAINS["high"], seed)


@pytest.mark.parametrize("phase", [(0, 0), (2, 0), (1, 2), (0, 3), (3, 1)])
@pytest.mark.parametrize("pattern", [HYBRID, QUAD, QUAD.with_events([(0, 1), (5, 6)])], ids=str)
def test_each_quad_gives_the_mean_of_its_measured_samples(pattern, phase):
    cfa, (top, left) = pattern.shifted(*phase), np.remainder(phase, 2)
    samples = np.random.default_rng(0).random((37, 51), np.float32)
    result = BINNING.run(Frame.from_array(samples, cfa, detect=False))
    inner = np.s_[top : top + 36, left : left + 50]
    measured = np.where(cfa.holes(37, 51), np.nan, samples)[inner].reshape(18, 2, 25, 2)
    assert np.allclose(result.samples, np.nanmean(measured, axis=(1, 3)), atol=1e-6)
    colors = cfa.colours(37, 51)[inner][::2, ::2]
    assert np.array_equal(result.metadata.cfa.colours(18, 25), colors)


def test_the_stated_noise_is_that_of_the_binned_samples():
    result = BINNING.run(shot(0, np.full((256, 256, 3), 128, np.uint8)))
    (shot_noise, read), planes = result.metadata.noise, result.samples.reshape(64, 2, 64, 2)
    stated = shot_noise * planes.mean(axis=(0, 2)) + read**2
    assert np.mean(planes.var(axis=(0, 2)) / stated) == pytest.approx(1, abs=0.05)


def test_a_given_noise_is_the_sensors_own():
    given = Pipeline.load("binned", SETTINGS | {"demosaic.noise": SENSOR_GAINS["high"]})
    stated = Pipeline.load("binned", SETTINGS)
    assert np.array_equal(given.run(shot(0)).to_uint8(), stated.run(shot(0)).to_uint8())


@pytest.mark.parametrize("cfa", [BAYER, CFA.parse("RRGG/RRGG/EEBB/EEBB")], ids=str)
def test_a_pattern_that_can_not_be_binned_is_refused(cfa):
    with pytest.raises(isp_sdk.InputError, match=str(cfa)):
        Pipeline.load("binned").run(Frame.from_array(np.zeros((16, 16)), cfa))


def test_a_crop_and_the_threads_change_no_sample():
    frame = noisy_capture(
        np.tile(photo(64, 300), (1, 4, 1)), HYBRID.shifted(1, 3), SENSOR_GAINS["high"]
    )
    one, several = (BINNING.run(frame, threads=count).samples for count in (1, 3))
    assert one.shape == (32, 600) and np.array_equal(one, several)
    whole = Pipeline.load("binned", SETTINGS).run(frame).to_uint8()
    part = Pipeline.load("binned", SETTINGS | {"crop.box": "301,3,40,20"}).run(frame).to_uint8()
    assert np.array_equal(part, whole[3:23, 301:341])


def test_it_beats_the_preview_and_gains_from_a_burst_and_a_stream():
    binned, frames = Pipeline.load("binned", SETTINGS), [shot(seed) for seed in (0, 1, 2, 3, 5)]
    stream = binned.stream(frames[0])
    for frame in frames[::-1]:
        stream.process(frame, streamed := np.empty(stream.shape, np.uint8))
    preview = Pipeline.load("preview", {"tone.curve": "none"}).run(frames[0])
    pictures = [each.to_uint8() for each in (preview, binned.run(frames[0]), binned.run(frames))]
    rough, one, *merged = (psnr(p[8:-8, 8:-8], HALF[8:-8, 8:-8]) for p in (*pictures, streamed))
    assert one > rough + 3
    assert min(merged) > one + 1.5


def test_it_writes_a_dng(isp):
    isp_sdk.write(shot(0), "a.dng")
    isp("run", "a.dng", "-p", "binned", "--set", "demosaic.model=bmtnet-fast", "-o", "b.dng")
    again = Pipeline.load("linear", {"tone.curve": "none"}).run(isp_sdk.read("b.dng"))
    assert psnr(again.to_uint8(), Pipeline.load("binned", SETTINGS).run(shot(0)).to_uint8()) > 45
