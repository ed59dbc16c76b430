"""Bursts of different exposures."""

from dataclasses import replace

import numpy as np
import pytest
from scenes import BAYER, HYBRID, QUAD, photo

import isp_sdk
from isp_sdk import ConfigError, Frame, InputError, Pipeline
from isp_sdk.color.transfer import srgb_encode
from isp_sdk.core.capture import Exif
from isp_sdk.io.tiff_reader import SHORT
from isp_sdk.io.tiff_writer import field
from isp_sdk.stages import bracketing
from isp_sdk.tools.hdr_scene import bracket, exposed, lit, uneven_light
from isp_sdk.tools.training.scores import psnr

PHOTO, FAST = photo(160, 240), {"demosaic.model": "bmtnet-fast"}
SCENE = lit(PHOTO, 7)
SUN, SHADE = np.s_[8:-8, 8:80], np.s_[8:-8, 160:-8]


def linear(frames, name="quad_bayer", **keywords):
    return Pipeline.load(name, FAST).run(frames, until="color_correction", **keywords)


def scores(picture, parts=(SUN, SHADE)):
    shown = np.rint(255 * srgb_encode((picture.samples / uneven_light(240, 7)).clip(0, 1)))
    return np.array([psnr(shown[part].astype(np.uint8), PHOTO[part]) for part in parts])


def untagged(frames):
    return [
        Frame.raw(f.samples, replace(f.metadata, exposure_time=None, exif=Exif())) for f in frames
    ]


@pytest.mark.parametrize(
    ("exposures", "cfa", "name"),
    [
        ((1, 4, 16), QUAD, "quad_bayer"),
        ((16, 1, 4), BAYER, "bayer"),
        ((4, 4, 1, 16), HYBRID, "hybridevs"),
    ],
)
def test_sun_and_shade_are_kept_on_the_shortest_exposures_scale(exposures, cfa, name):
    merged = linear(bracket(SCENE, cfa, exposures), name)
    sun, shade = scores(merged) - scores(linear(exposed(SCENE, cfa), name))
    assert sun > (-0.1 if exposures[0] == 1 else -2.5)
    assert shade > 4
    assert merged.samples[SUN].mean() == pytest.approx(SCENE[SUN].mean(), rel=0.015)
    assert merged.metadata.hdr_stops == pytest.approx(4, abs=0.05)
    assert merged.applied["demosaic"]["frames"] == len(exposures)


def test_what_moves_leaves_no_ghost():
    moved = SCENE.copy()
    moved[40:100, 180:220] = SCENE[70:130, 170:210, ::-1]
    frames = [exposed(SCENE, QUAD), exposed(moved, QUAD, 16)]
    parts = np.s_[40:100, 180:220], np.s_[115:, 170:]
    merged = linear(frames, exposures=(1, 16))
    ghost, still = scores(merged, parts) - scores(linear(frames[0]), parts)
    assert ghost > -0.1 and still > 3


def test_exposures_or_any_tag_make_a_bracket():
    tagged = bracket(SCENE, QUAD, (1, 8))
    plain, expected = untagged(tagged), linear(tagged).samples
    assert np.array_equal(linear(plain, exposures="1/800,1/100").samples, expected)
    by_iso = [
        Frame.raw(f.samples, replace(f.metadata, exif=Exif(photo={34855: field(SHORT, iso)})))
        for f, iso in zip(plain, (100, 800), strict=True)
    ]
    assert np.array_equal(linear(by_iso).samples, expected)


@pytest.mark.parametrize("exposures", [(1, 8), (16, 1)])
def test_without_exposures_or_tags_a_note_asks_for_them(exposures):
    ordinary = linear(untagged(bracket(SCENE, QUAD, exposures)))
    assert ordinary.metadata.hdr_stops == 0
    (note,) = ordinary.notes
    assert "give --exposures" in note


@pytest.mark.parametrize("exposures", ["0,4", "1,-4", "1,nan", "1,inf", "1", "a,b", "1/0,2", 4, ""])
def test_exposures_must_be_positive(exposures):
    with pytest.raises(ConfigError, match=r"exposures.*positive"):
        Pipeline.load("bayer", {"demosaic.exposures": exposures})


@pytest.mark.parametrize(
    ("exposures", "cause"),
    [
        ((1, 4, 16), "1,4,16 are for 3 frames, and the burst has 2"),
        ((4, 1), r"4,1 give frame 1 0.25 times .* it has (4|3.9)"),
        ((1, 16), "1,16 give frame 1 16 times"),
        ((1, 1), "1,1 give frame 1 1 times"),
    ],
)
def test_exposures_that_the_frames_contradict_are_named(exposures, cause):
    with pytest.raises(InputError, match=cause):
        linear(bracket(SCENE, QUAD, (1, 4)), exposures=exposures)


def test_the_tiling_changes_nothing(monkeypatch):
    frames = bracket(lit(photo(224, 320), 7), QUAD, (4, 1, 16))
    pipeline = Pipeline.load("quad_bayer", FAST)
    whole = pipeline.run(frames, threads=1).to_uint8().astype(int)
    monkeypatch.setattr(bracketing, "_LARGEST_TILE", 112)
    assert np.mean(np.abs(pipeline.run(frames, threads=1).to_uint8() - whole) > 1) < 1e-3


def test_the_command_takes_exposures_in_the_files_order(isp):
    frames = bracket(SCENE, QUAD, (4, 1, 16))
    for name, frame in zip("bac", untagged(frames), strict=True):
        isp_sdk.write(frame, f"{name}.dng")
    call = "run", "a.dng", "b.dng", "c.dng", "-p", "photo", "--exposures", "1,4,16", "-o", "a.npy"
    isp(*call, status=2)
    isp(*call, "--burst", "--frame", "1", "--set", "demosaic.model=bmtnet-fast")
    shown, first = np.load("a.npy"), Pipeline.load("photo", FAST).run(exposed(SCENE, QUAD))
    assert shown[SHADE].mean() / shown[SUN].mean() > 0.35
    assert shown[SHADE].mean() / shown.max() > first.samples[SHADE].mean() / first.samples.max()
