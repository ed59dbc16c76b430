"""Quads whose pixels have different exposures: the merge, its ratios, and its recognition."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from references.filters import quads as reference
from scenes import photo

from isp_sdk import ConfigError, Frame, InputError, Pipeline, Sensor, read, write
from isp_sdk.api.statistics import FrameStatistics
from isp_sdk.core.cfa import CFA, FAMILIES
from isp_sdk.core.layers import Layer, Layers
from isp_sdk.core.quad_exposures import QuadExposures, parse_quad_exposures, places_in_quads
from isp_sdk.filters.flaws.quad_stuck import repair_stuck
from isp_sdk.filters.merging.quad_plan import Scales, plan_for
from isp_sdk.filters.merging.quads import merge_quads
from isp_sdk.graph.tiling import TiledGraph
from isp_sdk.sensor.recognise import recognise
from isp_sdk.stages import BlackLevel
from isp_sdk.tools.export.camera import blank_frame, export_camera
from isp_sdk.tools.hdr_scene import SMALL_PIXEL, exposed, lit
from isp_sdk.tools.training.scores import psnr
from isp_sdk.tools.training.simulate import sample_mosaic

QUAD, HYBRID, THREE = FAMILIES["quad"], CFA.parse("hybridevs"), QuadExposures(16, 4, 4, 1)
LAYOUTS = ["16,4,4,1", "1,8,8,1", "4,4,1,1", "2,8,1,4", "16,1,1,1"]
SCENE = lit(photo(128, 192), 5)
PROFILE = "cfa: quad-rggb\nbits: 10\nblack: 64\nquad_exposures: [16, 4, 4, 1]\n"
NOISE = "shot_noise: 0.000167\nread_noise: 0.00033\n"


def changed(frame, **fields):
    return Frame.raw(frame.samples, replace(frame.metadata, **fields))


def untold(frame, cfa=QUAD):
    return changed(frame, cfa=cfa, quad_exposures=None, layers=Layers())


def ramp(stops=7):
    """From white down, in a colour, so that each level of each colour clips somewhere."""
    return np.exp2(-np.linspace(0, stops, 512))[None, :, None] * np.full((48, 1, 3), (1, 0.7, 0.4))


@pytest.fixture
def sensor_of(tmp_path):
    def load(text):
        (path := tmp_path / "sensor.yaml").write_text(text)
        return Sensor.load(path)

    return load


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("cfa", [QUAD, HYBRID.shifted(1, 2)], ids=str)
def test_the_kernels_follow_their_reference(layout, cfa):
    exposures, scene = parse_quad_exposures(layout), SCENE[:40, 20:96].copy()
    scene[8:24:2, 40:60:2] *= 3  # as motion does
    frame = exposed(scene * 2, cfa, exposures)
    mosaic = frame.metadata.levels.normalise(frame.samples, frame.bounds)
    plan = plan_for(cfa, exposures.levels, len(exposures.levels) - 1)
    by_site = np.float32(exposures)[places_in_quads(cfa).ravel()]
    scales = Scales.of(plan, by_site, 0, np.linspace(0.5, 1, 16, dtype=np.float32), SMALL_PIXEL)
    expected = reference.merge_quads(mosaic, plan, scales)
    merge_quads(mosaic, plan, scales)
    np.testing.assert_allclose(mosaic, expected, rtol=2e-3, atol=2e-5)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("corner", [(0, 0), (1, 3)])
def test_no_seam_or_grid_shows_where_a_level_clips(layout, corner):
    cfa, scene = QUAD.shifted(*corner), ramp()[:45, :509]
    result = BlackLevel()(exposed(scene, cfa, parse_quad_exposures(layout), bits=16, noise=None))
    errors = result.samples / sample_mosaic(scene, cfa) - 1
    assert np.abs(errors[:, 12:-12]).max() < 0.004
    assert result.metadata.hdr_stops == np.log2(max(parse_quad_exposures(layout)))


def test_unclipped_samples_stay_at_their_own_place():
    scene = lit(photo(96, 96), 0) / 20 + 1e-3
    merged = BlackLevel()(exposed(scene, QUAD, THREE, bits=16, noise=None)).samples
    assert np.quantile(np.abs(merged / sample_mosaic(scene, QUAD) - 1), 0.95) < 0.012


def test_a_blown_area_is_white_in_every_sample():
    scene = ramp(3) * 5
    merged = BlackLevel()(exposed(scene, QUAD, THREE)).samples
    assert merged.max() == 1
    assert merged[sample_mosaic(scene, QUAD) > 1.15].min() == 1


def test_in_the_shade_every_site_has_the_stated_noise_or_less():
    result = BlackLevel()(exposed(np.full((128, 128, 3), 0.002), QUAD, THREE))
    shot, read = result.metadata.noise
    assert (shot, read) == pytest.approx(np.divide(SMALL_PIXEL, 4))
    for y, x in np.ndindex(2, 2):
        own = result.samples[y::2, x::2]
        assert own.mean() == pytest.approx(0.002, rel=0.02)
        assert own.std() < 1.1 * np.sqrt(shot * 0.002 + read**2)


@pytest.mark.parametrize("level", [0, 0.0005, 0.003])
def test_noise_is_not_taken_for_motion_or_detail(level):
    """Either would let the shortest exposure's noise through, in speckles."""
    frame = exposed(np.full((256, 256, 3), level), QUAD, THREE, camera=True)
    result = BlackLevel()(frame)
    clean = level * np.array(frame.metadata.neutral)[QUAD.colours(256, 256)]
    shot, read = result.metadata.noise
    rounding = (1 / 959 / 4) ** 2 / 12
    assert np.abs((result.samples - clean) / np.sqrt(shot * clean + read**2 + rounding)).max() < 7


@pytest.mark.parametrize("color", [(0.05, 0.05, 0.05), (0.05, 0.005, 0.005), (0.05, 0, 0.01)])
def test_what_moved_leaves_no_ghost(color):
    still = np.full((64, 96, 3), (0.005, 0.012, 0.005))
    trail = still.copy()
    trail[18:46, 30:62] = color
    frame = exposed(still, QUAD, THREE, bits=14, noise=None)
    frame.samples[::2, ::2] = exposed(trail, QUAD, THREE, bits=14, noise=None).samples[::2, ::2]
    np.testing.assert_allclose(BlackLevel()(frame).samples, sample_mosaic(still, QUAD), rtol=0.03)


def test_ratios_are_refined_and_hold_through_a_black_frame():
    true = QuadExposures(17, 4.3, 3.8, 1)
    frame = changed(exposed(SCENE, QUAD, true), quad_exposures=THREE)
    stream = Pipeline.load("preview").stream(frame)
    for each in (frame, Frame.raw(np.full_like(frame.samples, 64), frame.metadata)):
        applied = stream.process(each, np.empty(stream.shape, np.uint8))["black_level"]
        assert applied["quad_exposures"] == pytest.approx(true, rel=0.015)


@pytest.mark.parametrize("true", ["1,1,1,1", "1,4,4,16", "4,2,2,1", "16,16,1,1"])
def test_ratios_that_the_frame_contradicts_are_named(true):
    frame = changed(exposed(SCENE, QUAD, parse_quad_exposures(true)), quad_exposures=THREE)
    with pytest.raises(InputError, match="contradict the quad exposures 16,4,4,1"):
        BlackLevel()(frame)
    insisted = BlackLevel()(changed(frame, detect=False))
    assert insisted.metadata.applied["black_level"]["quad_exposures"] == THREE


def test_fine_print_that_fakes_other_ratios_changes_none():
    scene = np.full((128, 128, 3), 0.01)
    scene[::2, :80] *= 4
    merged = BlackLevel()(exposed(scene, QUAD, THREE))
    assert merged.metadata.applied["black_level"]["quad_exposures"] == pytest.approx(THREE, 0.03)


@pytest.mark.parametrize("level", [0, 4])
def test_a_noisy_black_or_a_blown_frame_contradicts_nothing(level):
    frame = exposed(np.full((64, 64, 3), level), QUAD, THREE, noise=(5e-3, 2e-2))
    assert BlackLevel()(frame).samples.mean() == pytest.approx(min(level, 1), abs=2e-3)


@pytest.mark.parametrize(
    "given",
    ["16,4,4", "16,4,4,0", "16,-4,4,1", "a,b,c,d", "1,1,1,nan", "1,1,1,1e9", "1/0,1,1,1", 4],
)
def test_bad_ratios_are_refused(given):
    with pytest.raises(ConfigError, match="quad exposures can't be"):
        Frame.from_array(np.zeros((8, 8), np.uint8), "quad-rggb", quad_exposures=given)


def test_ratios_may_be_typed_in_any_usual_way():
    for given in (
        "16:4:4:1",
        " [16, 4, 4, 1] ",
        [[16, 4], [4, 1]],
        np.array([1, 0.25, 0.25, 1 / 16]),
    ):
        assert parse_quad_exposures(given) == THREE


def test_a_bayer_pattern_has_no_quad_exposures():
    frame = changed(exposed(SCENE, QUAD, THREE), cfa=FAMILIES["bayer"])
    given = frame.metadata.layers.adding("caller", Layer(cfa=FAMILIES["bayer"]))
    with pytest.raises(InputError, match="need quads"):
        BlackLevel()(changed(frame, layers=given))


@pytest.mark.parametrize(
    ("layout", "tag"), [*((each, QUAD) for each in LAYOUTS), ("16,4,4,1", FAMILIES["bayer"])]
)
def test_unstated_exposures_are_recognised_and_are_no_event_sites(layout, tag):
    true = parse_quad_exposures(layout)
    metadata = recognise(untold(exposed(SCENE, QUAD, true), tag))
    assert metadata.cfa == QUAD
    assert metadata.quad_exposures == pytest.approx(true, rel=0.05)
    assert "--quad-exposures" in metadata.notes[0]


def test_a_dark_room_shows_the_exposures_that_its_window_hides():
    scene = lit(photo(128, 192), 0) / 256
    scene[:60, 100:] = 0.6
    found = recognise(untold(exposed(scene, QUAD, THREE))).quad_exposures
    assert found == pytest.approx(THREE, rel=0.1)


def test_a_dark_frames_uneven_black_is_no_exposure():
    frame = exposed(np.zeros((96, 96, 3)), QUAD)
    frame.samples[:] += np.tile(np.uint16([[8, 2], [2, 8]]), (48, 48))
    assert not recognise(untold(frame)).notes


def test_event_sites_are_told_from_exposures():
    hdr = recognise(untold(exposed(SCENE, HYBRID, THREE)))
    assert (hdr.cfa, hdr.quad_exposures) == (HYBRID, pytest.approx(THREE, rel=0.05))
    every_quad = CFA.parse("RRGG/REGE/GGBB/GEBE")
    for scene in (SCENE, np.full((64, 64, 3), 0.5)):
        frame = exposed(scene, every_quad)
        frame.samples[1::2, 1::2] = 120
        plain = recognise(untold(frame))
        assert (plain.cfa, plain.quad_exposures) == (every_quad, None)


def test_fine_print_on_a_bayer_sensor_is_not_taken_for_exposures():
    bars = np.random.default_rng(0).choice([0.05, 0.6], 96).repeat(2)[None, :, None]
    frame = exposed(np.ones((128, 1, 3)) * bars, FAMILIES["bayer"], camera=True)
    assert recognise(untold(frame, FAMILIES["bayer"])).quad_exposures is None


def test_stripes_that_are_locked_to_the_pixels_get_only_a_note():
    scene = np.full((96, 96, 3), 0.2)
    scene[::2] *= 2.1
    metadata = recognise(untold(exposed(scene, QUAD)))
    assert metadata.quad_exposures is None
    assert "may have several exposures" in metadata.notes[0]
    assert not recognise(changed(untold(exposed(SCENE, QUAD, THREE)), detect=False)).quad_exposures


def test_a_white_level_that_is_too_high_is_found_from_the_longest_exposure():
    frame = exposed(ramp(5) / 2, QUAD, THREE, camera=True)
    metadata = recognise(Frame.raw(frame.samples.clip(max=900), frame.metadata))
    assert metadata.levels.white.item() == pytest.approx(900, abs=10)


@pytest.mark.parametrize("cfa", [QUAD, HYBRID], ids=str)
def test_bad_pixels_are_repaired_from_their_own_exposure(cfa):
    frame, bad = exposed(ramp() / 20, cfa, THREE, bits=16, noise=None), np.zeros((48, 512), bool)
    clean = BlackLevel()(frame).samples
    bad[[20, 21, 21], [100, 203, 300]] = True
    frame.samples[bad] = 65535
    repaired = BlackLevel()(changed(frame, defects=bad)).samples
    np.testing.assert_allclose(repaired[bad], clean[bad], rtol=0.03)


def test_stuck_pixels_are_found_as_the_reference_finds_them():
    mosaic = np.random.default_rng(0).random((40, 52), np.float32) / 8 + 0.02
    mosaic[np.random.default_rng(1).random(mosaic.shape) < 0.02] = 1
    mosaic[5::7, 3::9] = 0
    tile, repaired = QuadExposures(3, 2, 2, 1).tile(cfa := QUAD.shifted(1, 2)), mosaic.copy()
    repair_stuck(repaired, cfa, tile, 0.02)
    expected = reference.stuck_sites(mosaic, np.tile(tile, (10, 13)), 0.02)
    assert expected[mosaic == 0].any() and expected[mosaic == 1].any()
    np.testing.assert_array_equal(repaired != mosaic, expected)


@pytest.mark.parametrize(("level", "code"), [(0.004, 1023), (0.004, 0), (0.1, 0)])
def test_a_stuck_pixel_of_any_exposure_leaves_no_blob(level, code):
    frame = exposed(np.full((64, 96, 3), level), QUAD, THREE, noise=None)
    clean = BlackLevel()(frame).samples
    frame.samples[[20, 20, 41, 41], [20, 41, 60, 81]] = code
    np.testing.assert_allclose(BlackLevel()(frame).samples, clean, rtol=0.06)


def test_a_star_is_no_stuck_pixel():
    sky = np.full((64, 64, 3), 1e-4)
    sky[[20, 20, 41, 41], [20, 41, 20, 41]] = 0.1
    frame = exposed(cv2.GaussianBlur(sky, (0, 0), 0.55), QUAD, THREE, noise=None)
    mosaic = frame.metadata.levels.normalise(frame.samples, frame.bounds)
    repair_stuck(repaired := mosaic.copy(), QUAD, THREE.tile(QUAD), 0.01)
    np.testing.assert_array_equal(repaired, mosaic)


def test_tiles_agree():
    frame = exposed(lit(photo(64, 900), 6), QUAD, QuadExposures(8, 4, 2, 1))
    one, many = (Pipeline([BlackLevel()]).run(frame, threads=n).samples for n in (1, 3))
    np.testing.assert_allclose(one, many, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("shape", [(1, 1), (2, 7), (5, 3), (17, 18)])
def test_any_size_is_taken(shape):
    merged = BlackLevel()(exposed(np.full((*shape, 3), 0.02), QUAD, THREE, noise=None)).samples
    assert merged.shape == shape
    assert merged[0, 0] == pytest.approx(0.02, rel=0.05) or min(shape) < 4


def test_a_dng_keeps_the_exposures_until_they_are_merged(tmp_path):
    frame = exposed(SCENE, QUAD, THREE)
    write(frame, tmp_path / "raw.dng")
    assert read(tmp_path / "raw.dng").metadata.quad_exposures == THREE
    assert not read(tmp_path / "raw.dng", quad_exposures="1,1,1,1").metadata.has_quad_exposures
    write(merged := BlackLevel()(frame), tmp_path / "merged.dng")
    again = BlackLevel()(read(tmp_path / "merged.dng"))
    np.testing.assert_array_equal(again.samples, merged.samples)
    assert again.metadata.hdr_stops == 4


def test_a_profile_states_them_and_a_frame_may_differ(sensor_of):
    sensor, frame = sensor_of(PROFILE + NOISE), exposed(SCENE, QUAD, THREE)
    merged = BlackLevel()(sensor.frame(frame.samples)).samples
    np.testing.assert_allclose(merged, BlackLevel()(frame).samples, atol=2e-3)
    own = sensor.frame(frame.samples, quad_exposures=(8, 2, 2, 1))
    assert own.metadata.quad_exposures == (8, 2, 2, 1)
    assert not sensor.frame(frame.samples, window=(0, 0, 384, 256)).metadata.quad_exposures
    with pytest.raises(ConfigError, match=r"sensor.yaml.*4: quad_exposures"):
        sensor_of(PROFILE.replace("4, 1]", "4, 0]"))


def test_noise_that_a_stage_is_given_is_a_pixels_own():
    frame, settings = exposed(SCENE, QUAD, THREE), {"demosaic.model": "bmtnet-fast"}
    stated = Pipeline.load("quad_bayer", settings).run(frame)
    given = Pipeline.load("quad_bayer", settings | {"demosaic.noise": SMALL_PIXEL})
    np.testing.assert_array_equal(given.run(changed(frame, noise=None)).samples, stated.samples)


def test_noise_that_nobody_states_is_estimated():
    result = BlackLevel()(changed(exposed(ramp()[[0] * 128], QUAD, THREE), noise=None))
    assert result.metadata.noise[0] == pytest.approx(SMALL_PIXEL[0] / 4, rel=0.25)


def test_statistics_are_the_longest_exposures():
    statistics = FrameStatistics(exposed(np.full((96, 128, 3), 0.02), QUAD, THREE, noise=None))
    np.testing.assert_allclose(statistics.means, 0.32, rtol=0.01)


@pytest.mark.parametrize(
    ("extra", "tile"), [("", None), ("hot_pixels: 20,31 41,100\nevents: 1,1;3,3\n", 160)]
)
def test_the_graph_agrees(sensor_of, extra, tile):
    sensor = sensor_of(PROFILE + NOISE + "size: 190x126\n" + extra)
    codes = exposed(SCENE[:126, :190], QUAD, THREE).samples
    settings = {"tone.curve": "none", "tone.exposure": 2, "white_balance.gains": "1,1,1"}
    pipeline = Pipeline.load("preview", settings)
    picture = pipeline.run(sensor.frame(codes))
    model = export_camera(pipeline.stages, blank_frame(sensor), tile=tile).model
    refined = picture.metadata.applied["black_level"]["quad_exposures"]
    pixels = TiledGraph(model.SerializeToString()).develop(codes, {"quad_exposures": refined})
    assert psnr(pixels, picture.to_uint8()) > 52
