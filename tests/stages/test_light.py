"""Highlights, glints, deep shadows and local tone."""

from dataclasses import replace

import numpy as np
import pytest
import skimage.data
from scenes import BAYER, HYBRID, capture, develop, photo

from isp_sdk import Domain, Frame, Pipeline, stages
from isp_sdk.core.corrections import Area, GainMap, Opcode
from isp_sdk.core.metadata import Metadata
from isp_sdk.tools.training.simulate import noisy_capture, sample_mosaic

DAYLIGHT, TUNGSTEN = (0.48, 1, 0.66), (0.77, 1, 0.41)
PLAIN = {"demosaic__model": "linear", "sharpen__amount": 0, "denoise__strength": 0}
CURVED = {**PLAIN, "tone__curve": "standard"}


def exposed(light, neutral=DAYLIGHT, shading=1.0, cfa=BAYER):
    """A capture of balanced camera RGB, which clips where the sensor does."""
    frame = capture(cfa, np.zeros(light.shape, np.uint8))
    mosaic = sample_mosaic((light * neutral / shading).clip(0, 1), cfa)
    codes = np.rint(512 + mosaic * (16383 - 512)) * ~cfa.holes(*mosaic.shape)
    area, grid = Area(frame.bounds, range(1), (1, 1)), np.full((1, 1, 1), shading, np.float32)
    opcode = Opcode("", False, b"", GainMap(area, mosaic.shape, grid, (0, 0), (1, 1)))
    metadata = replace(frame.metadata, neutral=neutral, opcodes=(opcode,))
    return Frame.raw(codes.astype(np.uint16), metadata)


def largest_step(pixels):
    return max(np.abs(np.diff(pixels.astype(int), axis=axis)).max() for axis in (0, 1))


@pytest.mark.parametrize(("neutral", "shading"), [(DAYLIGHT, 1), (TUNGSTEN, 1), (DAYLIGHT, 1.7)])
@pytest.mark.parametrize(
    "color", [(1, 0.5, 0.26), (0.42, 0.56, 1), (0.6, 1, 0.6), (1, 0.6, 0.9), (0.65, 1, 1)], ids=str
)
def test_a_lamp_shows_no_ring(color, neutral, shading):
    distance = np.hypot(*np.mgrid[-16:16, -16:80])
    frame = exposed(10 * np.exp(-distance / 20)[..., None] * color, neutral, shading, HYBRID)
    pixels = develop(frame, "photo", **CURVED | {"demosaic__model": "bmtnet"}).to_uint8()
    assert largest_step(pixels[4:-4, 4:-4]) <= 20


@pytest.mark.parametrize("curve", ["standard", "none"])
def test_the_lamps_from_the_field(data, curve):
    pixels = develop(data / "cases/field/lamps.dng", "photo", tone__curve=curve).to_uint8()
    # The largest are single pixels where the blue lamp clips. Under `linear` they reach 45.
    assert max(largest_step(lamp[:, 8:-8]) for lamp in np.hsplit(pixels, 6)) <= 24


def test_shading_raises_the_level_at_which_samples_clip():
    frame = exposed(np.tile([1.9, 1.2, 1.5], (24, 24, 1)), shading=2)
    picture = Pipeline.load("photo", {"highlights.headroom": 0}).run(frame, until="roll_off")
    assert np.allclose(picture.samples[8:-8, 8:-8], [1.9, 1.2, 1.5], atol=0.02)


@pytest.mark.parametrize("pipeline", ["hybridevs", "photo"])
def test_glints_on_red_are_not_cyan(pipeline):
    frame = capture(HYBRID, skimage.data.coffee()[260:324, 188:252])
    red, green, blue = develop(frame, pipeline, glints__enabled=True).to_uint8().astype(int).T
    assert (np.minimum(green, blue) - red).max() <= 20  # over 100 without the stage


def test_cyan_lines_and_corners_keep_their_colour():
    pixels = np.full((32, 32, 3), 0.02, np.float32)
    pixels[5], pixels[16:, 16:] = (0.1, 0.8, 0.8), (0.1, 0.8, 0.8)
    frame = Frame(pixels, Domain.CAMERA_RGB, Metadata(captured_cfa=BAYER))
    assert np.array_equal(stages.Glints()(frame).samples, pixels)


@pytest.mark.parametrize("stated", [True, False])
def test_noise_below_black_is_not_taken_for_dead_pixels(stated):
    frame = noisy_capture(np.full((96, 96, 3), 16, np.uint8), BAYER, (1e-3, 0.02), stated=stated)
    frame.samples[40, 40] = 16383
    levelled = stages.BlackLevel()(frame)
    repaired = stages.StuckPixels()(levelled).samples
    assert repaired[40, 40] < 0.1
    assert repaired.mean() == pytest.approx(levelled.samples.mean(), abs=3e-4)


@pytest.mark.parametrize("pipeline", ["bayer", "photo"])
def test_a_noisy_shadow_stays_neutral(data, pipeline):
    pixels = develop(data / "cases/field/high_iso_shadow.dng", pipeline).to_uint8()
    assert pixels.mean(axis=(0, 1)) == pytest.approx([16] * 3, abs=4)


def backlit(shadow=0.008):
    light = np.full((96, 192, 3), shadow)
    light[:, 96:], light[:24, 160:] = 0.6, 5
    return exposed(light)


def test_local_tone_lifts_shadows_and_holds_highlights_without_a_halo():
    flat, local = (
        develop(backlit(), "photo", tone__local=amount, **CURVED).to_uint8()[..., 1].astype(int)
        for amount in (0, 0.8)
    )
    assert local[60, 10] > 2 * flat[60, 10]
    assert local[60, 150] < flat[60, 150] - 4
    assert local[8, 180] == 255
    assert max(np.ptp(local[60, 4:88]), np.ptp(local[60, 104:-4])) <= 2


def test_local_tone_leaves_an_ordinary_scene_and_the_colorimetric_picture():
    for frame, settings in ((capture(BAYER, photo()), CURVED), (backlit(), PLAIN)):
        off, on = (develop(frame, "photo", tone__local=n, **settings).samples for n in (0, 1))
        assert np.array_equal(off, on)


def test_a_crop_gets_the_local_tone_of_the_whole():
    whole = develop(backlit(), "photo", **CURVED).samples
    part = develop(backlit(), "photo", crop__box="11,21,60,40", **CURVED).samples
    assert np.array_equal(part, whole[21:61, 11:71])


def test_a_stream_changes_its_lift_gradually():
    stream = Pipeline.load("photo", {"demosaic.model": "linear"}).stream(backlit(0.1))
    out = np.empty(stream.shape, np.uint8)
    lifts = [stream.process(backlit(), out)["tone"]["lift"] for _ in range(3)]
    assert 0 < lifts[0] < lifts[1] < lifts[2] < 1
