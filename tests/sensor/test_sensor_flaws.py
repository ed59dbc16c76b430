"""Focus pixels and early clipping: found where they are, and nowhere else."""

from dataclasses import replace

import numpy as np
import pytest
import skimage.data
from scenes import BAYER, HYBRID, QUAD, X_TRANS, capture, develop, photo

import isp_sdk
from isp_sdk.core.cfa import repeat_tile
from isp_sdk.core.layers import Layers, own_events
from isp_sdk.sensor.recognise import recognise
from isp_sdk.stages.black_level import BlackLevel
from isp_sdk.tools.training.scores import psnr

BLACK, WHITE, CLIP = 512, 16383, 11900
CAT = skimage.data.chelsea()
Y, X = np.indices((192, 256))


def shot(cfa, scene=CAT, gain=1, noise=0, clip=WHITE):
    """`noise` is the shot noise at white, in codes."""
    frame = capture(cfa, scene)
    light = (frame.samples - float(BLACK)).clip(0) * gain
    light += np.random.default_rng(0).normal(0, noise * np.sqrt(light / WHITE))
    codes = np.rint(light + BLACK).clip(0, clip).astype(np.uint16)
    return replace(frame, samples=codes, metadata=replace(frame.metadata, layers=Layers()))


def grid(period, sites):
    tile = np.zeros(period, bool)
    tile[tuple(np.transpose(sites))] = True
    return repeat_tile(tile, *CAT.shape[:2]).copy()


def pixels(frame, **settings):
    return develop(frame, "bayer", demosaic__model="linear", **settings).to_uint8()


@pytest.mark.parametrize("cfa", [BAYER, QUAD])
@pytest.mark.parametrize(
    ("period", "sites", "gain"),
    [
        ((16, 16), [(2, 1), (10, 9)], 0.5),
        ((8, 8), [(0, 1)], 0.5),
        ((12, 20), [(3, 2), (9, 14)], 0.6),
        ((32, 32), [(4, 4), (4, 5)], 0.4),
        ((24, 8), [(5, 4)], 1.6),
        ((36, 4), [(7, 0)], 0.5),
    ],
)
def test_focus_pixels_on_any_grid(cfa, period, sites, gain):
    masked = grid(period, sites)
    metadata = recognise(shot(cfa, gain=np.where(masked, gain, 1), noise=100))
    assert np.array_equal(metadata.defects, masked)
    assert metadata.cfa == cfa  # they are not event sites
    assert "focus pixels" in metadata.notes[0]


def test_focus_pixels_are_repaired_only_where_their_grid_lies():
    masked = grid((16, 16), [(2, 1), (10, 9)])
    masked[:48] = masked[:, -64:] = False
    frame = shot(BAYER, gain=np.where(masked, 0.5, 1))
    assert np.array_equal(recognise(frame).defects, masked)
    assert psnr(pixels(frame), pixels(shot(BAYER))) > 50


def test_focus_pixels_beside_event_sites():
    masked = grid((16, 16), [(2, 1), (10, 9)])
    frame = shot(HYBRID, gain=np.where(masked, 0.5, 1))
    metadata = recognise(replace(frame, metadata=replace(frame.metadata, cfa=QUAD)))
    assert metadata.cfa == HYBRID
    assert np.array_equal(metadata.defects, masked)


@pytest.mark.parametrize("noise", [0, 150])
@pytest.mark.parametrize("cfa", [BAYER, QUAD, X_TRANS])
def test_a_sensor_that_clips_early_gives_neutral_highlights(cfa, noise):
    gain = np.ones((96, 128))
    gain[20:60, 20:80] = 1000
    frame = shot(cfa, photo().clip(40) // 2, gain, noise, CLIP)
    frame.samples[80, 100] = WHITE  # a hot pixel
    assert f"clip at {CLIP}" in recognise(frame).notes[0]
    picture, unblown = pixels(frame), pixels(shot(cfa, photo().clip(40) // 2, 1, noise))
    assert np.ptp(picture[30:50, 30:70], axis=2).max() <= 1
    assert np.abs(picture[75:, :90].mean() - unblown[75:, :90].mean()) < 0.5
    assert pixels(frame, tone__curve="standard")[30:50, 30:70].min() >= 254


def test_green_alone_may_clip():
    scene = np.dstack([X.astype(np.uint8)] * 3)
    assert recognise(shot(BAYER, scene, 0.95, 100, CLIP)).levels.white == CLIP


def test_a_given_white_level_stands(tmp_path):
    isp_sdk.write(shot(BAYER, gain=8, clip=CLIP), tmp_path / "a.dng")

    def white(given=None, **settings):
        frame = isp_sdk.read(tmp_path / "a.dng", white=given)
        return BlackLevel(**settings)(frame).metadata.applied["black_level"]["white"]

    assert (white(), white(WHITE), white(white=WHITE)) == (CLIP, WHITE, WHITE)


@pytest.mark.parametrize("noise", [0, 30, 1000])
@pytest.mark.parametrize("cfa", [BAYER, QUAD])
@pytest.mark.parametrize(
    "scene",
    [
        skimage.data.brick()[:192, :256],
        np.full(X.shape, 250),
        np.where(X > 128, 255, Y),
        220 - 70 * ((Y % 16 == 0) | (X % 16 == 0)),
        220 - 70 * (Y % 8 == 3),
        220 - 70 * ((Y % 16 < 3) & (X % 16 < 3)),
        60 + 160 * ((Y // 8 + X // 8) % 2),
    ],
    ids=["bricks", "flat", "white patch", "graph paper", "rules", "dots", "chessboard"],
)
def test_charts_and_flat_fields_raise_no_alarm(cfa, noise, scene):
    frame = shot(cfa, np.dstack([scene] * 3).astype(np.uint8), 0.8, noise)
    frame = replace(frame, metadata=replace(frame.metadata, layers=own_events(cfa)))
    assert recognise(frame).notes == ()
