"""The merge's kernels against their references, and its alignment against known motions."""

import cv2
import numpy as np
import pytest
from references.filters import merging as reference
from scenes import BAYER, HYBRID, X_TRANS, photo

from isp_sdk.core.geometry import Rect
from isp_sdk.filters.demosaicing.linear import demosaic_linearly, fill_linearly
from isp_sdk.filters.merging import blocks
from isp_sdk.filters.merging.alignment import align, grey_of, pyramid_of
from isp_sdk.filters.merging.cells import CellNoise
from isp_sdk.filters.merging.evidence import Evidence
from isp_sdk.filters.merging.merge import Merge
from isp_sdk.filters.merging.tiles import follow
from isp_sdk.kernels.bands import joined
from isp_sdk.tools.training.simulate import sample_mosaic

INNER = np.s_[..., blocks.MARGIN : -blocks.MARGIN, blocks.MARGIN : -blocks.MARGIN]
SHOT, READ = np.full(3, 1e-3), np.full(3, 2e-3)


def floats(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


def light(height, width):
    return (photo(height, width) / np.float32(255)) ** 2.2


def warped(picture, across, down, roll=0.0):
    motion = cv2.getRotationMatrix2D((0, 0), roll, 1) + np.array([[0, 0, across], [0, 0, down]])
    size, border = picture.shape[1::-1], cv2.BORDER_REFLECT
    return cv2.warpAffine(
        picture, motion, size, flags=cv2.INTER_LANCZOS4, borderMode=border
    ), motion


def test_a_tile_takes_its_best_guess_and_steps_from_there():
    first = light(64, 64)[..., 1].copy()
    second = warped(first, 0.7, -1.4)[0]
    guesses = np.broadcast_to(np.reshape([[3, 3], [-1.1, 0.4]], (2, 1, 1, 2)), (2, 8, 8, 2))
    cost, step = reference.measure_tile(first, second, 3, 4, (-1.1, 0.4))
    assert follow(first, second, guesses).cost[3, 4] == pytest.approx(cost, rel=1e-3)
    assert np.allclose(
        follow(first, second, guesses, 1).shifts[3, 4], step + guesses[1, 3, 4], atol=1e-3
    )


@pytest.mark.parametrize("cfa", [HYBRID, BAYER, X_TRANS], ids=str)
def test_residuals_are_found_and_spread_as_in_the_reference(cfa):
    evidence, mosaic = Evidence.none(32, 48), floats(80, 120, seed=1)
    evidence.base[:] = floats(*evidence.base.shape)
    phases = np.random.default_rng(2).integers(-900, 900, (2, 3, 2))
    phases[0, 1] = 128, -64
    sites, residuals = blocks.Sites.of(cfa), blocks.room_for_residuals(2, 3)
    limits = floats(2, 3, seed=3).repeat(4, axis=0).repeat(4, axis=1)
    arguments = evidence.base, mosaic / 2, (20, 20), 2, sites, phases, limits, residuals
    means = blocks.find_residuals(*arguments)
    blocks.spread_residuals(residuals, sites, phases, trust := floats(3, 8, 12), *evidence[1:])
    *expected, cells = reference.spread_residuals(
        evidence.base, mosaic, (20, 20), cfa, phases, limits
    )
    assert np.allclose(means, cells, atol=1e-5)
    found = np.array(evidence[1:])[INNER]
    assert np.allclose(found, expected * np.kron(trust, np.ones((4, 4))), atol=1e-5)


@pytest.mark.parametrize("cfa", [HYBRID, X_TRANS], ids=str)
def test_the_references_samples_are_taken_in_as_in_the_reference(cfa):
    evidence, mosaic, sites = (
        Evidence.none(16, 32),
        floats(16, 32, seed=1),
        blocks.Sites.of(cfa, 0.5),
    )
    for seed, planes in enumerate(evidence):
        planes[INNER] = floats(3, 16, 32, seed=2 + seed)
    evidence.repeat_edges(16, 32)
    base, _, weights = np.array(evidence)[INNER]
    own = (cfa.colours(16, 32) == np.arange(3)[:, None, None]) / (1 + cfa.holes(16, 32))
    expected = reference.against(base, weights, mosaic, own)
    assert all(map(np.allclose, evidence.against(mosaic, sites), expected, [1e-3] * 5))
    evidence.start(mosaic, sites, trust := floats(3, 4, 8), kept := floats(4, 8, seed=9))
    expected = reference.started(base, weights, mosaic, own, trust, kept)
    assert np.allclose(np.array(evidence[1:])[INNER], expected, atol=1e-6)
    totals = reference.cell_means(expected[1] * (own == 1)) * 16
    assert np.allclose(evidence.mosaic(sites, 16, 32)[1], totals, atol=1e-5)


@pytest.mark.parametrize("sharp", [True, False])
def test_a_plane_is_moved_as_in_the_reference(sharp):
    plane, out = floats(30, 45), Evidence.none(32, 48).base[0]
    phases = np.random.default_rng(2).integers(-900, 900, (2, 3, 2))
    blocks.move_plane(plane, (0, 0), phases, sharp, 2, out)
    taps = blocks.SHARP if sharp else blocks.SMOOTH
    assert np.allclose(out[INNER], 2 * reference.moved(plane, phases, taps), atol=1e-5)


def test_the_base_is_corrected_as_in_the_reference_and_the_samples_stay():
    evidence, cells = Evidence.none(16, 32), floats(3, 4, 8) + np.float32(0.1)
    planes = floats(3, 3, 16, 32) - np.float32([0.1, 0.5, -0.1])[:, None, None, None]
    for plane, values in zip(evidence, planes, strict=True):
        plane[INNER] = values
    errors = reference.brightness_errors(*planes, cells[0])
    assert np.allclose(evidence.brightness_errors(cells[0]), errors, rtol=1e-4)
    evidence.correct(*cells)
    expected = reference.corrected(*planes, *cells).transpose(1, 2, 0)
    assert np.allclose(evidence.pixels(0, 16, 32), expected, atol=1e-5)
    evidence.rebase(floats(16, 32, 3), 0, floats(4, 8))
    means = planes[0] + planes[1] / planes[2]
    mosaic = evidence.mosaic(blocks.Sites.of(BAYER), 16, 32)[0]
    assert np.allclose(mosaic, sample_mosaic(means.transpose(1, 2, 0), BAYER), atol=1e-4)
    evidence.settle(np.zeros((4, 8), np.float32))
    assert np.allclose(evidence.base[INNER], means, atol=1e-4)


def shifts_between(first, second):
    greys = (grey_of(sample_mosaic(each, HYBRID), HYBRID) for each in (first, second))
    return align(*map(pyramid_of, greys)).shifts


@pytest.mark.parametrize("motion", [(2.3, -0.6, 0), (-21.4, 13.7, 0), (1.2, 3.4, 1)])
def test_shift_and_roll_are_found_to_a_tenth_of_a_pixel(motion):
    scene = light(224, 320)
    other, matrix = warped(scene, *motion)
    rows, columns = np.indices((14, 20)) * 16 + 7.5
    true = np.dstack([columns, rows, np.ones_like(rows)]) @ (matrix - np.eye(2, 3)).T
    assert np.abs(shifts_between(scene, other) - true[..., ::-1])[2:-2, 2:-2].mean() < 0.1


def test_a_near_object_has_its_own_shift():
    scene = light(224, 320)
    other = warped(scene, 1, 0)[0]
    other[64:176, 64:192] = warped(scene, 5.5, -2)[0][64:176, 64:192]
    shifts = shifts_between(scene, other)
    assert np.allclose(shifts[6:9, 6:10], (-2, 5.5), atol=0.3)
    assert np.allclose(shifts[2:-2, 15:-1], (0, 1), atol=0.3)


def noisy(picture, seed):
    noise = np.random.default_rng(seed).normal(size=picture.shape)
    return sample_mosaic(
        np.float32(picture + noise * np.sqrt(SHOT * picture.clip(0) + READ**2)), HYBRID
    )


def merge_burst(first, others):
    """The merged mosaic, each cell's frames, and the first frame's linear picture, corrected."""
    frames = [frame.copy() for frame in (first, *others)]
    for frame in frames:
        fill_linearly(frame, HYBRID)
    picture = joined(demosaic_linearly(frames[0].copy(), HYBRID, camera=True), len(first))
    own, *pyramids = (pyramid_of(grey_of(frame, HYBRID)) for frame in frames)
    noise, bounds = CellNoise.of(SHOT, READ), Rect(0, 0, *first.shape)
    merge = Merge(frames[0].copy(), HYBRID, noise, bounds, bounds)
    merge.start_from([picture])
    for other, pyramid in zip(frames[1:], pyramids, strict=True):
        motion = align(own, pyramid).motion(HYBRID, SHOT[0], READ[0])
        merge.add_frame(lambda part, other=other: other[part.slices()], motion, 1, noise)
    return *merge.mosaic(), joined(merge.corrected([picture]), len(first))


def test_other_frames_lower_the_noise_and_fill_the_event_sites():
    scene, holes = light(104, 104), HYBRID.holes(104, 104)
    motions = [(0, 0), *np.random.default_rng(0).normal(0, 3, (7, 2))]
    frames = [noisy(warped(scene, *motion)[0], seed) for seed, motion in enumerate(motions)]
    frames = [np.where(holes, np.nan, frame) for frame in frames]
    errors = []
    for others in ([], frames[1:]):
        mosaic, counts, pixels = merge_burst(frames[0], others)
        wrong = (mosaic - sample_mosaic(scene, HYBRID))[8:-8, 8:-8]
        errors.append(
            [wrong[holes[8:-8, 8:-8]].std(), wrong.std(), (pixels - scene)[8:-8, 8:-8].std()]
        )
    assert (np.divide(*errors) > 1.3).all()
    assert counts.shape == (26, 26) and 2.5 < np.median(counts) < 8


@pytest.mark.parametrize("shape", [(4, 4), (37, 50), (96, 130)])
def test_a_frame_that_agrees_nowhere_changes_no_sample(shape):
    frame, measured = noisy(light(*shape), 0), ~HYBRID.holes(*shape)
    mosaic, counts, _ = merge_burst(frame, [frame + 2])
    assert np.allclose(mosaic[measured], frame[measured], atol=1e-6)
    assert np.allclose(counts, 1, atol=1e-5)
