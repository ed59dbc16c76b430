"""Geometry, levels, opcodes and colour, against the specification's own formulas."""

import struct

import numpy as np
import pytest
from dng_builder import area, build, gain_map, opcodes, pattern, polynomial
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from scenes import BAYER, HYBRID, QUAD, capture, develop, linear_light, ramps

import isp_sdk
from isp_sdk.color.spaces import D50, D65, bradford, rgb_to_xyz, xy_to_xyz
from isp_sdk.color.transfer import srgb_decode
from isp_sdk.tools.training.scores import psnr

WHOLE = (0, 0, 0, 0)
DAYLIGHT = np.array([[0.70, -0.17, -0.08], [-0.46, 1.24, 0.24], [-0.09, 0.20, 0.61]])
TUNGSTEN = np.array([[0.98, -0.45, 0.05], [-0.33, 1.05, 0.33], [-0.02, 0.07, 0.80]])


@pytest.fixture
def read(tmp_path):
    def from_tags(codes, raw=None, main=None, **storage):
        (tmp_path / "a.dng").write_bytes(build(codes, raw, main, **storage))
        return isp_sdk.read(tmp_path / "a.dng")

    return from_tags


def tags_of(frame):
    levels = {50714: (4, [512]), 50717: (4, [16383])}
    return pattern(frame.metadata.cfa) | levels, {50728: (5, frame.metadata.neutral)}


@given(
    phase=st.tuples(st.integers(0, 3), st.integers(0, 3)),
    border=st.tuples(st.integers(0, 5), st.integers(0, 5)),
    origin=st.tuples(st.integers(0, 9), st.integers(0, 9)),
    orientation=st.integers(1, 8),
)
def test_active_area_crop_and_orientation(read, phase, border, origin, orientation):
    frame = capture(HYBRID.shifted(*phase), ramps())
    raw, main = tags_of(frame)
    top, left = border
    raw |= {
        50829: (4, [top, left, top + 64, left + 96]),
        50719: (5, origin[::-1]),
        50720: (3, [81, 51]),
    }
    codes = np.pad(frame.samples, ((top, 3), (left, 2)), constant_values=9999)
    picture = develop(read(codes, raw, main | {274: (3, [orientation])}), demosaic__model="linear")

    expected = Image.fromarray(ramps()[origin[0] :, origin[1] :][:51, :81])
    expected.getexif()[274] = orientation
    assert psnr(picture.to_uint8(), np.asarray(ImageOps.exif_transpose(expected))) > 45


def test_pixels_that_are_not_square_are_stretched(read):
    frame = read(ramps(), {50718: (5, [1, 2])}, bits=8)
    assert develop(frame, "linear").to_uint8().shape == (128, 96, 3)


@given(
    repeat=st.tuples(st.integers(1, 4), st.integers(1, 4)),
    planes=st.sampled_from([1, 3]),
    deltas=st.tuples(st.booleans(), st.booleans()),
    table=st.booleans(),
    seed=st.integers(0, 9),
)
def test_levels_scale_by_white_less_the_largest_black(read, repeat, planes, deltas, table, seed):
    random = np.random.default_rng(seed)
    codes = random.integers(0, 1100, (11, 13, planes), np.uint16)
    tile, white = random.integers(0, 200, (*repeat, planes)) / 4, random.integers(900, 1000, planes)
    raw = {50713: (3, repeat), 50714: (5, tile), 50717: (4, white), 50829: (4, [1, 3, 11, 13])}
    black = np.tile(tile, (10, 10, 1))[:10, :10]
    for axis, code in enumerate((50716, 50715)):
        if deltas[axis]:
            raw[code] = (10, random.integers(-20, 20, 10) / 2)
            black = black + np.expand_dims(raw[code][1], (1 - axis, 2))
    linear = codes[1:, 3:]
    if table:
        raw[50712] = (3, np.arange(1000) ** 2 // 1000)
        linear = np.minimum(linear, 999).astype(int) ** 2 // 1000
    result = linear_light(read(codes, raw | (pattern(BAYER) if planes == 1 else {})))
    assert np.allclose(
        np.atleast_3d(result), (linear - black) / (white - black.max(axis=(0, 1))), atol=1e-6
    )


@pytest.mark.parametrize("stops", [-1, 0.5])
def test_baseline_exposure(read, stops):
    codes = np.full((4, 4, 3), 10000, np.uint16)
    picture = develop(read(codes, main={50728: (5, [1, 1, 1]), 50730: (10, [stops])}), "linear")
    assert np.allclose(srgb_decode(picture.samples), 10000 / 65535 * 2**stops, atol=1e-4)


def flat(value=0.25, planes=()):
    return np.full((40, 60, *planes), value, np.float32)


def test_gain_maps_follow_their_pitch_and_the_active_area(read):
    maps = opcodes(gain_map(area((1, 0, 38, 56), pitch=(2, 2)), [[1, 2], [2, 3]]))
    frame = read(flat(), pattern(BAYER) | {51009: maps, 50829: (4, [2, 4, 40, 60])}, bits=32)
    y, x = np.mgrid[:38, :56]
    gains = np.where((y % 2 == 1) & (x % 2 == 0), 1 + (y + 0.5) / 38 + (x + 0.5) / 56, 1)
    assert np.allclose(linear_light(frame), 0.25 * gains, atol=1e-6)


@pytest.mark.parametrize("mosaic", [True, False])
def test_gain_maps_from_after_demosaicing_go_by_colour(read, mosaic):
    maps = {51022: opcodes(gain_map(area(WHOLE, planes=(0, 3)), [[[1.5, 1, 2]]]))}
    frame = (
        read(flat(), pattern(QUAD) | maps, bits=32)
        if mosaic
        else read(flat(planes=[3]), maps, bits=32)
    )
    expected = np.array([0.375, 0.25, 0.5])
    assert np.allclose(linear_light(frame), expected[QUAD.colours(40, 60)] if mosaic else expected)


def test_opcodes_keep_their_order(read):
    square, double = polynomial(area(WHOLE), 0, 0, 1), gain_map(area(WHOLE), [[2]])
    frame = read(flat(), pattern(BAYER) | {51009: opcodes(square, double, square)}, bits=32)
    assert np.allclose(linear_light(frame), (0.25**2 * 2) ** 2)


def test_list_1_works_on_stored_codes_before_the_active_area(read):
    lists = {51008: opcodes(polynomial(area((0, 0, 3, 8)), 100, 2)), 50829: (4, [2, 0, 8, 8])}
    frame = read(np.full((8, 8), 1000, np.uint16), pattern(BAYER) | lists)
    assert frame.samples[:3, 0].tolist() == [2100, 1000, 1000]


def test_tables_lines_and_vignettes(read):
    def result(*entry):
        return linear_light(read(flat(), pattern(BAYER) | {51009: opcodes(entry)}, bits=32))

    table = struct.pack(">I", 65536) + (np.arange(65536) // 2).astype(">u2").tobytes()
    assert np.allclose(result(7, area(WHOLE) + table), 0.125, atol=1e-4)
    amounts = struct.pack(">I2f", 2, 0.5, 2)
    assert result(10, area((1, 0, 4, 60), pitch=(2, 1)) + amounts)[:5, 0].tolist() == [
        0.25,
        0.75,
        0.25,
        2.25,
        0.25,
    ]
    assert result(13, area((0, 1, 40, 3)) + amounts)[0, :4].tolist() == [0.25, 0.125, 0.5, 0.25]
    vignette = result(3, struct.pack(">7d", 1, 0, 0, 0, 0, 0.5, 0.5))
    assert np.allclose([vignette[20, 30], vignette[0, 0]], [0.25, 0.49], atol=0.002)


@pytest.mark.parametrize("cfa", [BAYER, QUAD])
@pytest.mark.parametrize(
    "opcode",
    [(4, struct.pack(">2I", 0, 0)), (5, struct.pack(">3I8i", 0, 2, 1, 9, 12, 0, 0, 0, 41, 64, 42))],
)
def test_bad_pixels_are_repaired_from_their_true_colour(read, cfa, opcode):
    frame = capture(cfa, ramps())
    raw, main = tags_of(frame)
    codes = frame.samples.copy()
    codes[9, 12] = codes[0, 0] = codes[:, 41] = 0
    repaired = linear_light(read(codes, raw | pattern(BAYER) | {51008: opcodes(opcode)}, main))
    assert np.abs(repaired - linear_light(frame)).max() < 0.01


def test_a_skipped_opcode_gets_a_note(read):
    frame = read(flat(planes=[3]), {51022: opcodes((1, bytes(68)), (77, b""))}, bits=32)
    assert develop(frame, "linear").metadata.notes == (
        "its opcode WarpRectilinear is skipped.",
        "its opcode number 77 is skipped.",
    )


def test_a_gain_map_with_no_stage_to_apply_it_gets_a_note(read):
    frame = read(flat(), pattern(QUAD) | {51009: opcodes(gain_map(area(WHOLE), [[2]]))}, bits=32)
    assert any("no lens_shading" in note for note in develop(frame, "mipi2024").metadata.notes)


def seen_by(xyz_to_camera, white):
    """The ramps as a camera sees them under a light, and its response to that light."""
    matrix = xyz_to_camera @ bradford(D65, white) @ rgb_to_xyz("srgb")
    matrix /= matrix.sum(axis=1).max()
    return (srgb_decode(ramps() / np.float32(255)) @ matrix.T).astype(np.float32), matrix.sum(
        axis=1
    )


@pytest.mark.parametrize("daylight_first", [True, False])
@pytest.mark.parametrize("as_xy", [True, False])
@pytest.mark.parametrize(
    ("white", "kelvin"),
    [((0.4770, 0.4137), 2500), ((0.3805, 0.3768), 4000), ((0.2807, 0.2884), 10000)],
)
def test_matrices_are_interpolated_for_the_white(read, daylight_first, as_xy, white, kelvin):
    share = np.clip((1 / kelvin - 1 / 6500) / (1 / 2850 - 1 / 6500), 0, 1)
    balance, unit = np.array([1.2, 1, 0.9]), np.diag([1.05, 1, 0.92])
    codes, neutral = seen_by(
        np.diag(balance) @ unit @ (share * TUNGSTEN + (1 - share) * DAYLIGHT), white
    )
    first, second = [(21, DAYLIGHT), (17, TUNGSTEN)][:: 1 if daylight_first else -1]
    main = {
        50778: (3, first[:1]),
        50721: (10, first[1]),
        50779: (3, second[:1]),
        50722: (10, second[1]),
        50723: (10, unit),
        50724: (10, unit),
        50727: (5, balance),
        50728: None if as_xy else (5, neutral),
        50729: (5, white) if as_xy else None,
    }
    pixels = develop(read(codes, main=main, bits=32), "linear").to_uint8()
    assert np.abs(pixels.astype(int) - ramps()).max() <= 1


def test_a_forward_matrix_decides_the_colours(read):
    neutral = np.array([0.5, 1, 0.7])
    forward = np.array([[0.6, 0.25, 0], [0.25, 0.8, 0], [0.03, -0.15, 0]])
    forward[:, 2] = xy_to_xyz(D50) - forward.sum(axis=1)
    matrix = np.diag(neutral) @ np.linalg.inv(forward) @ bradford(D65, D50) @ rgb_to_xyz("srgb")
    codes = (srgb_decode(ramps() / np.float32(255)) @ matrix.T).astype(np.float32)
    pixels = develop(read(codes, main={50964: (10, forward)}, bits=32), "linear").to_uint8()
    assert np.abs(pixels.astype(int) - ramps()).max() <= 1


def test_a_calibration_for_another_profile_is_ignored(read):
    codes, neutral = seen_by(DAYLIGHT, D65)
    main = {50728: (5, neutral), 50723: (10, np.diag([1.3, 1, 0.7])), 50931: (2, "someone else")}
    assert psnr(develop(read(codes, main=main, bits=32), "linear").to_uint8(), ramps()) > 55


def test_planes_in_another_order(read):
    frame = capture(BAYER, ramps())
    raw, _ = tags_of(frame)
    main = {50721: (10, DAYLIGHT[::-1]), 50728: (5, frame.metadata.neutral[::-1])}
    picture = develop(read(frame.samples, raw | {50710: (1, [2, 1, 0])}, main), "bayer")
    assert psnr(picture.to_uint8(), ramps()) > 45


def test_missing_colour_gets_notes(read):
    picture = develop(read(ramps(), main={50721: None, 50728: (5, [0, 0, 0])}, bits=8), "linear")
    assert [note.split(" is ")[0] for note in picture.metadata.notes] == [
        "no white balance",
        "no colour matrix",
    ]


@pytest.mark.parametrize("curve", ["none", "standard"])
@pytest.mark.parametrize("gains", [1, 0.8, 1.6])
def test_blown_highlights_are_white(read, curve, gains):
    raw = pattern(QUAD) | {50713: (3, [1, 2]), 50714: (4, [200, 900]), 50717: (4, [4095])}
    raw[51009] = opcodes(gain_map(area((0, 0, 32, 32), pitch=(2, 2)), [[gains]]))
    picture = develop(
        read(np.full((32, 32), 4095, np.uint16), raw), "quad_bayer", tone__curve=curve
    )
    assert picture.to_uint8().min() == 255
