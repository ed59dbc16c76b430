"""Files from other writers and real cameras, and the published floors. Needs ISP_TEST_DATA.

`test_generated_answers.py` has small cases that need no data.
"""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from scenes import develop, libraw_linear

import isp_sdk
from isp_sdk.color.camera import fixed_calibration
from isp_sdk.core.cfa import CFA
from isp_sdk.io.photos import list_photos, read_photo
from isp_sdk.sensor.recognise import recognise
from isp_sdk.tools.training.scores import psnr
from isp_sdk.tools.training.simulate import SENSOR_GAINS, noisy_capture

CASES = [
    "clean", "quad_tagged_as_bayer", "blue_quad_first", "active_area_odd_offset",
    "black_pattern_4x4", "black_in_row_deltas", "white_as_xy", "tungsten_illuminants_reversed",
    "gain_map_before_demosaic", "portrait", "linearization_table",
]  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_cases_with_and_without_a_pipeline(data, isp, name):
    call = ["run", data / f"cases/{name}.dng", "--set", "tone.curve=none"]
    isp(*call, "-o", "picked.png")
    isp(*call, "-o", "named.png", "--pipeline", "hybridevs.yaml")
    assert psnr(read_photo(Path("named.png")), read_photo(data / "cases/expected.png")) > 48
    assert Path("picked.png").read_bytes() == Path("named.png").read_bytes()


def test_the_blown_highlight_is_white(data):
    assert develop(data / "cases/blown_highlight.dng").to_uint8()[48:80, 72:120].min() >= 250


def from_the_field(data, isp, name):
    isp("run", data / "cases/field" / name, "--set", "tone.curve=none", "-o", "out.png")
    return read_photo(Path("out.png"))


@pytest.mark.parametrize(
    ("name", "expected", "margin", "floor"),
    [
        ("quad_as_bayer_colour_shading.dng", "expected.png", 0, 42),
        ("quad_as_bayer_black_by_colour.dng", "expected.png", 0, 42),
        ("cells_3x3_as_bayer.dng", "expected.png", 0, 40),
        ("phase_detect_dots.dng", "expected.png", 0, 42),
        ("xtrans_margin.raf", "expected_xtrans.png", 12, 38),
        ("xtrans_dr400.raf", "expected_xtrans.png", 0, 38),
    ],
)
def test_files_whose_tags_mislead(data, isp, name, expected, margin, floor):
    truth = read_photo(data / "cases/field" / expected)
    assert psnr(from_the_field(data, isp, name), truth[:, margin : -margin or None]) > floor


@pytest.mark.parametrize(
    ("name", "expected", "blown"),
    [
        ("white_tag_too_high.dng", "expected.png", np.s_[68:122, 98:192]),
        ("clips_early_one_hot_pixel.raf", "expected_xtrans.png", np.s_[102:236, 208:392]),
    ],
)
def test_sensors_that_clip_early(data, isp, name, expected, blown):
    pixels = from_the_field(data, isp, name)
    tints = np.ptp(pixels[blown], axis=2)
    assert tints.max() <= 2
    assert tints.mean() < 0.1
    assert psnr(pixels[:50], read_photo(data / "cases/field" / expected)[:50]) > 42


def test_the_small_raw_is_grey(data, isp):
    assert np.ptp(from_the_field(data, isp, "small_raw.nef"), axis=2).max() <= 1


def test_the_challenge_format(data):
    pixels = develop(data / "cases/mipi2024.bin", "mipi2024").to_uint8()
    assert psnr(pixels, read_photo(data / "cases/expected.png")) > 48


@pytest.mark.parametrize(
    "name", ["canon_chart.dng", "blackmagic_ljpeg.dng", "nikon_d1.nef", "phone_lossy_linear.dng"]
)
def test_real_captures_have_libraws_colours(data, name):
    frame = isp_sdk.read(data / "raw" / name)
    assert recognise(frame).notes == frame.metadata.notes
    linear = libraw_linear(data / "raw" / name)
    linear = linear[frame.metadata.crop.slices()] if frame.metadata.crop else linear
    theirs = develop(isp_sdk.Frame.from_array(linear), "linear", white_balance__gains="1,1,1")

    def difference(metadata):
        # LibRaw ignores BaselineExposure.
        ours = replace(frame, metadata=replace(metadata, baseline_exposure=0))
        ours = (
            develop(ours, "bayer", demosaic__model="linear")
            if metadata.cfa
            else develop(ours, "linear")
        )
        small = [
            cv2.resize(p.samples, (60, 40), interpolation=cv2.INTER_AREA) for p in (ours, theirs)
        ]
        return 255 * np.abs(small[0] - small[1]).mean()

    assert difference(frame.metadata) < 2
    # What is left is LibRaw's use of the D65 matrix under every light.
    daylight = next(
        (c for c in frame.metadata.calibrations if c.illuminant == 21),
        frame.metadata.calibrations[0],
    )
    calibrations = (fixed_calibration(daylight.camera_calibration @ daylight.color_matrix),)
    assert difference(replace(frame.metadata, calibrations=calibrations)) < 0.8


def test_jpeg_xl_matches_its_own_preview(data):
    path = data / "raw/sony_jpegxl.dng"
    picture = develop(path, "bayer", demosaic__model="linear", tone__curve="standard")
    pixels, preview = picture.to_uint8(), np.rot90(tifffile.imread(path))
    assert pixels.shape == (6000, 4000, 3)
    small = cv2.resize(pixels, preview.shape[1::-1], interpolation=cv2.INTER_AREA)
    assert np.corrcoef(small.ravel(), preview.ravel())[0, 1] > 0.97


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("nikon_768x512_14bit_rggb.raw", "--size 768x512 --format u16 --bits 14 --cfa rggb"),
        ("chart_1920x1080_12bit_bggr.raw", "--size 1920x1080 --format u16 --bits 12 --cfa bggr"),
        ("dark_1920x1080_12bit_bggr.raw", "--size 1920x1080 --format u16 --bits 12 --cfa bggr"),
        ("flat_1160x800_raw10_bggr.raw", "--size 1160x800 --format raw10 --stride 1472 --cfa bggr"),
    ],
)
def test_real_dumps_raise_no_false_alarm(data, isp, name, layout):
    report = isp("info", data / "raw" / name, *layout.split()).stdout
    notes = report.split("bayer.yaml\n")[1].splitlines()
    has_junk_edges = "1920x1080" in name  # that board scrambles its first row and last column
    assert ["hold no picture" in note for note in notes] == [True] * has_junk_edges


@pytest.mark.parametrize(
    ("folder", "options", "floor"),
    [
        ("kodak", [], 37.9),
        ("mcmaster", [], 36.05),
        ("kodak", ["--set", "demosaic.model=bmtnet-fast"], 37.35),
        ("mcmaster", ["--set", "demosaic.model=bmtnet-fast"], 35.3),
        ("mcmaster", ["--set", "demosaic.model=bmtnet-large"], 36.4),
        ("kodak", ["--pipeline", "hybridevs.yaml"], 37.6),
    ],
)
def test_picture_quality(data, isp, folder, options, floor):
    mean = isp("eval", data / "test" / folder, *options).stdout.splitlines()[-1]
    assert float(mean.split()[1]) >= floor


@pytest.mark.parametrize(
    ("model", "gain", "floor"),
    [
        ("bmtnet", "low", 35.4),
        ("bmtnet", "medium", 33.1),
        ("bmtnet", "high", 29.5),
        ("bmtnet-fast", "medium", 32.5),
    ],
)
def test_picture_quality_under_noise(data, model, gain, floor):
    pipeline = isp_sdk.Pipeline.load("hybridevs", {"tone.curve": "none", "demosaic.model": model})
    scores = []
    for seed, photo in enumerate(map(read_photo, list_photos(data / "test/mcmaster"))):
        frame = noisy_capture(photo, CFA.parse("hybridevs"), SENSOR_GAINS[gain], seed)
        scores.append(psnr(pipeline.run(frame).to_uint8(), photo))
    assert np.mean(scores) >= floor
