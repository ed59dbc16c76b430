"""The finishing stages, and photo.yaml as a whole."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import skimage.data
from scenes import BAYER, HYBRID, QUAD, X_TRANS, capture, develop, linear_light, photo, ramps

import isp_sdk
from isp_sdk import Domain, Frame, Pipeline, stages
from isp_sdk.core.corrections import Area, GainMap, Opcode
from isp_sdk.core.metadata import Metadata
from isp_sdk.pipeline import chain
from isp_sdk.tools.training.scores import psnr
from isp_sdk.tools.training.simulate import camera_capture, noisy_capture

LOW_GAIN, HIGH_GAIN = (5e-5, 1e-4), (5e-3, 8e-3)
FAST = {"demosaic__model": "bmtnet-fast"}


def noisy(frame, noise, stated=True):
    (shot, read), random = noise, np.random.default_rng(0)
    light = shot * random.poisson(linear_light(frame).clip(0) / shot)
    light += random.normal(0, read, light.shape)
    codes = np.rint(512 + light * (16383 - 512)).clip(0, 16383).astype(np.uint16)
    return Frame.raw(codes, replace(frame.metadata, noise=noise if stated else None))


def finished(pixels):
    return Frame(np.float32(pixels), Domain.DISPLAY, Metadata())


@pytest.mark.parametrize("stated", [True, False], ids=["stated", "estimated"])
@pytest.mark.parametrize("cfa", [HYBRID.shifted(1, 2), BAYER, X_TRANS], ids=str)
@pytest.mark.parametrize(
    ("noise", "least"), [(HIGH_GAIN, 3), (LOW_GAIN, -0.05)], ids=["high", "low"]
)
def test_denoising_gains_at_high_gain_and_does_no_harm_at_low(cfa, noise, least, stated):
    scene = photo(160, 200)  # all fur, which an estimate could take for noise
    frame = noisy(capture(cfa, scene), noise, stated)
    plain = develop(frame, "bayer", demosaic__denoise=0, **FAST)
    picture = develop(frame, "photo", **FAST)
    assert psnr(picture.to_uint8(), scene) >= psnr(plain.to_uint8(), scene) + least
    assert any("no noise profile" in note for note in picture.notes) != stated


@pytest.mark.parametrize("cfa", [HYBRID, BAYER, X_TRANS], ids=str)
def test_noise_is_estimated_through_detail(cfa):
    frame = noisy(capture(cfa, skimage.data.coffee()), (1e-3, 4e-3), stated=False)
    found = develop_until(frame, "denoise").applied["denoise"]
    for level in (0.01, 0.3):
        variance = found["shot"] * level + found["read"] ** 2
        assert variance == pytest.approx(1e-3 * level + 4e-3**2, rel=0.3)


def develop_until(frame, stage, **settings):
    overrides = {key.replace("__", "."): value for key, value in settings.items()}
    return Pipeline.load("photo", overrides).run(frame, until=stage)


def test_a_given_noise_outranks_the_captures():
    applied = develop_until(noisy(capture(), HIGH_GAIN), "denoise", denoise__noise="1e-4, 0.002")
    assert applied.applied["denoise"] == {"shot": 1e-4, "read": 0.002, "origin": "given"}


def test_a_clean_capture_is_left_alone():
    frame = capture(picture=ramps())
    picture = develop_until(frame, "denoise")
    assert np.array_equal(picture.samples, linear_light(frame))
    assert "too faint" in picture.notes[0]


@pytest.mark.parametrize("code", [0, 25, 120])
def test_denoising_keeps_the_level_of_shadows(code):
    frame = capture(BAYER, np.full((192, 192, 3), code, np.uint8))
    rough = noisy(frame, HIGH_GAIN)
    samples = stages.Denoise()(stages.BlackLevel()(rough)).samples
    assert samples.mean() == pytest.approx(linear_light(rough).mean(), abs=4e-4)
    assert (samples - linear_light(frame)).std() < 0.2 * np.std(
        linear_light(rough) - linear_light(frame)
    )


def test_denoising_leaves_a_quads_imbalance_for_lens_shading_to_correct():
    frame = capture(QUAD, np.full((96, 96, 3), 160, np.uint8))
    frame.samples[::2, ::2] = 512 + (frame.samples[::2, ::2] - 512) / 1.06
    lattice = Area(frame.bounds, range(1), (2, 2))
    gain = GainMap(lattice, (96, 96), np.full((1, 1, 1), 1.06, np.float32), (0, 0), (1, 1))
    metadata = replace(frame.metadata, noise=HIGH_GAIN, opcodes=(Opcode("", False, b"", gain),))
    result = develop_until(replace(frame, metadata=metadata), "lens_shading")
    assert np.abs(result.samples[::2, ::2] / result.samples[1::2, 1::2] - 1).max() < 0.02


def test_denoising_is_the_same_before_and_after_white_balance():
    frame = noisy_capture(photo(), BAYER, (5e-3, 8e-3))
    steps = [stages.Denoise(), stages.WhiteBalance(clip=False)]
    before, after = (
        isp_sdk.Pipeline([stages.BlackLevel(), *order]).run(frame).samples
        for order in (steps, steps[::-1])
    )
    assert np.allclose(before, after, atol=1e-3)


@pytest.mark.parametrize("cfa", [HYBRID.shifted(1, 2), X_TRANS], ids=str)
def test_tiles_leave_no_seams(monkeypatch, cfa):
    bright = camera_capture(skimage.data.coffee()[:301, :333], cfa, underexposure=-1)
    frame = noisy(bright, HIGH_GAIN)

    def in_tiles(rows, columns):
        tiles = [isp_sdk.Rect(t, left, b, right) for t, b in rows for left, right in columns]
        monkeypatch.setattr(chain, "split_into_tiles", lambda *_: tiles)
        linear = {"demosaic__model": "linear", "event_inpaint__model": "linear"}
        return develop(frame, "photo", sharpen__amount=1, **linear).samples

    whole = in_tiles([(0, 301)], [(0, 333)])
    assert np.array_equal(in_tiles([(0, 144), (144, 301)], [(0, 171), (171, 333)]), whole)


@pytest.mark.parametrize("noise", ["auto", "0.005,0.008"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 37), (2, 3), (9, 7), (33, 17)], ids=str)
def test_tiny_and_odd_frames(shape, noise):
    frame = capture(HYBRID, np.full((*shape, 3), 128, np.uint8))
    settings = {"denoise__noise": noise, "exposure__stops": "auto", "sharpen__amount": 1, **FAST}
    pixels = develop(frame, "photo", **settings).to_uint8()
    assert pixels.shape == (*shape, 3)
    if min(shape) > 4:
        assert np.abs(pixels.astype(int) - 128).max() <= 3


def test_auto_exposure_lifts_only_a_dark_frame():
    def lifted(stops_under, baseline):
        frame = camera_capture(np.full((32, 32, 3), 118, np.uint8), HYBRID, 14, stops_under)
        frame = replace(frame, metadata=replace(frame.metadata, baseline_exposure=baseline))
        picture = develop(frame, "photo", exposure__stops="auto", **FAST)
        return picture.applied["exposure"]["stops"], picture.to_uint8().mean()

    assert lifted(3, 0) == pytest.approx((3, 118), rel=0.01)
    assert lifted(3, 2) == pytest.approx((1, 118), rel=0.01)
    assert lifted(0, 1)[0] == 0


def test_auto_exposure_spares_a_bright_subject():
    night = np.full((64, 64, 3), 10, np.uint8)
    night[16:32, 16:32] = 188  # half of white
    applied = develop_until(capture(picture=night), "exposure", exposure__stops="auto").applied
    assert applied["exposure"]["stops"] == pytest.approx(1, abs=0.02)


def test_exposure_multiplies_rgb():
    frame = Frame(np.full((2, 2, 3), 0.2, np.float32), Domain.LINEAR_RGB, Metadata())
    assert np.allclose(stages.Exposure(stops=1.5)(frame).samples, 0.2 * 2**1.5)


@pytest.mark.parametrize("cfa", [HYBRID, BAYER], ids=str)
def test_highlights_come_back_from_the_colours_that_did_not_clip(cfa):
    grey = np.tile(np.linspace(120, 255, 96).astype(np.uint8)[:, None], (32, 1, 3))
    frame = camera_capture(grey, cfa, underexposure=-0.8)
    plain, recovered = (develop(frame, name, **FAST).to_uint8() for name in ("bayer", "photo"))
    assert plain.max() < 205
    assert np.abs(recovered.astype(int) - grey)[:, 8:-8].max() <= 4


@pytest.mark.parametrize("curve", ["none", "standard"])
def test_what_is_wholly_blown_is_white(curve):
    frame = camera_capture(np.full((32, 32, 3), 255, np.uint8), HYBRID, underexposure=-3)
    frame = replace(frame, metadata=replace(frame.metadata, baseline_exposure=0.0))
    assert develop(frame, "photo", tone__curve=curve, **FAST).to_uint8().min() >= 254


def test_sharpening_undoes_some_blur_and_leaves_a_sharp_picture_be():
    sharp = skimage.data.coffee()[:200, 150:400] / np.float32(255)
    soft = cv2.GaussianBlur(sharp, (0, 0), 1.2)
    restored = stages.Sharpen()(finished(soft)).samples
    assert np.square(restored - sharp).mean() < 0.92 * np.square(soft - sharp).mean()
    assert np.array_equal(stages.Sharpen()(finished(sharp)).samples, sharp)


def test_sharpening_holds_back_halos_and_faint_noise():
    step = np.tile(np.repeat([0.3, 0.7], 16)[:, None], (16, 1, 3))
    assert 0.7 < stages.Sharpen(amount=1)(finished(step)).samples.max() < 0.74
    faint = finished(0.5 + np.random.default_rng(0).uniform(-0.002, 0.002, (16, 16, 3)))
    assert np.array_equal(stages.Sharpen(amount=5)(faint).samples, faint.samples)
