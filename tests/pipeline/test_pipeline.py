from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import skimage.data
from scenes import (
    BAYER,
    HYBRID,
    NONA,
    QUAD,
    ROOT,
    X_TRANS,
    capture,
    develop,
    linear_light,
    photo,
    ramps,
)

import isp_sdk
from isp_sdk.color.transfer import srgb_encode
from isp_sdk.core.cfa import CFA
from isp_sdk.network.model import Model
from isp_sdk.pipeline import chain
from isp_sdk.tools.training.scores import psnr

MODELS = ["bmtnet", "bmtnet-fast", "bmtnet-large", "linear"]


@pytest.mark.parametrize("phase", list(np.ndindex(4, 4)))
def test_every_phase_at_an_odd_size(phase):
    scene = photo()[phase[0] :, phase[1] :][:91, :121]
    frame = capture(HYBRID.shifted(*phase), scene)
    learned, linear = (
        psnr(develop(frame, demosaic__model=m).to_uint8(), scene) for m in ("bmtnet", "linear")
    )
    assert learned > linear + 2 > 33


@pytest.mark.parametrize("cfa", [HYBRID, HYBRID.shifted(3, 2), BAYER, X_TRANS], ids=str)
@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (2, 2), (3, 3), (9, 2), (4, 4), (5, 7), (17, 3)])
def test_tiny_frames(cfa, shape):
    grey = np.full((*shape, 3), 140, np.uint8)
    assert np.abs(develop(capture(cfa, grey), "bayer").to_uint8().astype(int) - grey).max() <= 1


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("cfa", [HYBRID, QUAD, BAYER], ids=str)
@pytest.mark.parametrize(
    "color", [(0, 0, 0), (255, 255, 255), (9, 9, 9), (255, 0, 0), (0, 0, 255), (20, 230, 240)]
)
def test_flat_fields_stay_flat(model, cfa, color):
    scene = np.full((36, 44, 3), color, np.uint8)
    pixels = develop(capture(cfa, scene), "bayer", demosaic__model=model).to_uint8()
    assert np.ptp(pixels, axis=(0, 1)).max() <= 1
    assert np.abs(pixels.astype(int) - scene).max() <= 1


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "cfa",
    [HYBRID, QUAD.with_events([(0, 1), (7, 6)]).shifted(1, 3), BAYER.shifted(1, 0), X_TRANS],
    ids=str,
)
def test_tiles_leave_no_seams(monkeypatch, model, cfa):
    frame = with_stuck_pixels(capture(cfa, skimage.data.coffee()[:301, :333]))

    def in_tiles(rows, columns):
        tiles = [
            isp_sdk.Rect(top, left, bottom, right)
            for top, bottom in rows
            for left, right in columns
        ]
        monkeypatch.setattr(chain, "split_into_tiles", lambda *_: tiles)
        return develop(frame, "bayer", demosaic__model=model).samples

    whole = in_tiles([(0, 301)], [(0, 333)])
    assert np.array_equal(in_tiles([(0, 144), (144, 301)], [(0, 171), (171, 333)]), whole)


def test_threads_change_nothing_and_the_input_is_left_alone():
    frame = capture(HYBRID, np.tile(photo(), (2, 9, 1)))
    frame.samples.flags.writeable = False
    pipeline = isp_sdk.Pipeline.load("hybridevs", {"demosaic.model": "bmtnet-fast"})
    reports = []
    alone = pipeline.run(frame, threads=1).samples
    assert np.array_equal(pipeline.run(frame, threads=3, progress=reports.append).samples, alone)
    assert reports == sorted(reports)
    assert reports[-1] == 1
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(p.samples, alone) for p in pool.map(pipeline.run, [frame] * 4))


def with_stuck_pixels(frame, share=0.007):
    chance = np.random.default_rng(0).random(frame.samples.shape)
    codes = np.select([chance < share / 2, chance < share], [0, 16383], frame.samples.astype(int))
    return replace(frame, samples=codes.astype(np.uint16))


@pytest.mark.parametrize("cfa", [HYBRID.shifted(1, 2), BAYER, X_TRANS], ids=str)
def test_stuck_pixels_cost_little(cfa):
    frame = capture(cfa, photo(200, 300))
    clean, repaired, left = (
        psnr(develop(f, "bayer", stuck_pixels__strength=strength).to_uint8(), photo(200, 300))
        for f, strength in (
            (frame, 0),
            (with_stuck_pixels(frame), 1),
            (with_stuck_pixels(frame), 0),
        )
    )
    assert left + 5 < clean - 0.4 < repaired


def test_a_lone_stuck_pixel_is_repaired():
    frame = capture(picture=ramps())
    expected = develop(frame).to_uint8()
    frame.samples[20, 30], frame.samples[41, 50] = 16383, 0
    assert np.abs(develop(frame).to_uint8().astype(int) - expected).max() <= 3


@pytest.mark.parametrize("share", [0, 0.007])
def test_stars_survive_the_repair(share):
    y, x = np.mgrid[:170, :170] % 17
    light = 0.005 + 1.2 * np.exp(-((y - 8.3) ** 2 + (x - 8) ** 2) / (2 * 0.7**2))
    sky = np.rint(255 * srgb_encode(np.dstack([light.clip(0, 1)] * 3))).astype(np.uint8)
    expected = develop(capture(picture=sky), stuck_pixels__strength=0).samples[8::17, 8::17]
    peaks = develop(with_stuck_pixels(capture(picture=sky), share)).samples[8::17, 8::17]
    assert np.mean(np.abs(peaks - expected).max(axis=2) > 0.1) <= 5 * share


@pytest.mark.parametrize(("phase", "order"), [((0, 0), "rggb"), ((2, 0), "gbrg"), ((3, 3), "bggr")])
def test_remosaic_gives_a_bayer_capture(isp, phase, order):
    isp_sdk.write(capture(HYBRID.shifted(*phase), ramps()), "in.dng")
    isp("run", "--pipeline", "remosaic.yaml", "in.dng", "-o", "out/")
    result, truth = isp_sdk.read("out/in.dng"), capture(CFA.parse(order), ramps())
    assert result.metadata.cfa == truth.metadata.cfa
    assert np.allclose(result.metadata.neutral, truth.metadata.neutral)
    assert np.abs(linear_light(result) - linear_light(truth)).max() < 0.01


@pytest.mark.parametrize("cfa", [HYBRID, HYBRID.shifted(1, 3), QUAD, BAYER, X_TRANS], ids=str)
def test_a_preview_is_half_the_size_and_leaves_out_event_pixels(cfa):
    scene = ramps(130, 2203)
    frame = capture(cfa, scene)
    frame = replace(frame, metadata=replace(frame.metadata, crop=isp_sdk.Rect(4, 0, 130, 2203)))
    expected = scene[4:, :-1].reshape(63, 2, 1101, 2, 3).mean(axis=(1, 3))
    assert np.abs(develop(frame, "preview").to_uint8() - expected).max() <= 4


def test_a_preview_of_a_tiny_frame_with_an_estimated_balance():
    frame = isp_sdk.Frame.from_array(np.full((3, 1), 99, np.uint8), "rggb")
    assert develop(frame, "preview").to_uint8().shape == (1, 1, 3)


def test_a_result_can_be_run_on_without_being_changed(tmp_path):
    (tmp_path / "a.yaml").write_text("stages: [{type: black_level}]")
    (tmp_path / "b.yaml").write_text("stages: [{type: white_balance}]")
    first = isp_sdk.Pipeline.load(tmp_path / "a.yaml").run(capture())
    before = first.samples.copy()
    second = isp_sdk.Pipeline.load(tmp_path / "b.yaml").run(first)
    assert np.array_equal(first.samples, before)
    assert second.samples.mean() > before.mean()


def test_what_event_pixels_hold_makes_no_difference():
    codes = capture().samples
    other = np.where(HYBRID.holes(*codes.shape), 16383, codes).astype(np.uint16)
    first, second = (
        develop(isp_sdk.Frame.from_array(c, "hybridevs", 512, 16383)).samples
        for c in (codes, other)
    )
    assert np.array_equal(first, second)


@pytest.mark.parametrize("noise", ["auto", (5e-5, 1e-4), (5e-3, 8e-3)], ids=str)
@pytest.mark.parametrize("cfa", [QUAD, HYBRID, QUAD.with_events([(0, 2)]), BAYER], ids=str)
def test_a_name_and_a_family_alone_pick_the_weights(cfa, noise):
    by_name, by_path = (
        develop(capture(cfa), "bayer", demosaic__model=model, demosaic__noise=noise).samples
        for model in ("bmtnet", str(ROOT / f"models/bmtnet.{cfa.family}.onnx"))
    )
    assert np.array_equal(by_name, by_path)


def test_the_shipped_weights_are_few_and_small():
    files = [path for path in (ROOT / "models").iterdir() if path.suffix in (".onnx", ".json")]
    assert len(files) <= 8 and sum(path.stat().st_size for path in files) < 10e6


@pytest.mark.parametrize("name", ["hybridevs", "photo", "remosaic", "mipi2024"])
def test_a_built_in_spends_no_time_in_the_inpainter(name, monkeypatch):
    monkeypatch.delattr(Model, "fill_holes")
    pipeline = isp_sdk.Pipeline.load(name)
    demosaicer = "remosaic" if name == "remosaic" else "demosaic"
    assert pipeline.run(capture(), until=demosaicer).samples.std() > 0
    with pytest.raises((AttributeError, isp_sdk.IspError), match="fill_holes"):
        pipeline.run(capture(), until="event_inpaint")


def test_other_event_sites_need_no_retraining():
    usual, other = (
        psnr(develop(capture(cfa)).to_uint8(), photo())
        for cfa in (HYBRID, QUAD.with_events([(0, 2), (2, 1)]))
    )
    assert other > usual - 1


@pytest.mark.parametrize("cfa", [X_TRANS, NONA, CFA.parse("RGB/GBR/BRG")], ids=str)
def test_other_patterns_go_through_the_linear_method(cfa):
    picture = develop(capture(cfa), "bayer")
    assert psnr(picture.to_uint8(), photo()) > 31
    assert "linear method" in picture.metadata.notes[0]


@pytest.mark.parametrize("repeats", [1, 9])
def test_estimated_white_balance_ignores_holes_and_highlights(repeats):
    grey = np.dstack([skimage.data.brick()[:96, :128]] * 3)
    frame = capture(HYBRID, np.tile(grey, (repeats, repeats, 1)))
    frame.samples[:24] = 16383
    applied = develop(
        frame, white_balance__gains="estimate", demosaic__model="linear"
    ).metadata.applied
    assert np.allclose(
        applied["white_balance"]["gains"], 1 / np.array(frame.metadata.neutral), rtol=0.03
    )


def test_given_values_outrank_the_capture():
    frame = capture(picture=ramps())
    applied = develop(
        frame, white_balance__gains="4, 2, 3", black_level__black=100
    ).metadata.applied
    assert applied["white_balance"]["gains"] == (2, 1, 1.5)
    assert applied["black_level"]["black"] == 100
    plain, swapped = (
        develop(frame, color_correction__matrix=m).to_uint8() for m in (np.eye(3), np.eye(3)[::-1])
    )
    assert np.array_equal(plain, swapped[..., ::-1])


@pytest.mark.parametrize("exposure", [0, 1])
def test_the_standard_curve_keeps_black_white_order_and_hue(exposure):
    levels = np.linspace(0, 1, 256, dtype=np.float32)[:, None, None] * np.float32(
        [[[1, 1, 1], [1, 0.5, 0.1]]]
    )
    frame = isp_sdk.Frame.from_array(levels)
    plain = develop(frame, "linear", white_balance__gains="1,1,1").samples
    curved = develop(
        frame,
        "linear",
        white_balance__gains="1,1,1",
        tone__curve="standard",
        tone__exposure=exposure,
    ).samples
    assert np.allclose(curved[[0, -1], 0], [[0], [1]], atol=1e-3)
    assert (np.diff(curved[:, 0], axis=0) > 0).all()
    assert curved[46, 0, 0] > plain[46, 0, 0] + 0.05 + 0.1 * exposure
    hues = [(p[1:, 1, 1] - p[1:, 1, 2]) / (p[1:, 1, 0] - p[1:, 1, 2]) for p in (plain, curved)]
    assert np.allclose(*hues, atol=1e-3)


def test_arrays_are_wrapped_without_a_copy_and_checked():
    codes = capture().samples
    assert isp_sdk.Frame.from_array(codes, cfa="hybridevs", black=64, white=1023).samples is codes
    for wrong in (
        {"samples": codes},
        {"samples": codes[0], "cfa": "rggb"},
        {"samples": codes, "cfa": "rggb", "black": 9, "white": 9},
    ):
        with pytest.raises(isp_sdk.InputError):
            isp_sdk.Frame.from_array(**wrong)


@pytest.mark.parametrize("phase", [(0, 0), (1, 3), (2, 1)])
def test_the_large_models_views_line_up(phase):
    """A view that came back shifted, or with its colours exchanged, would cost several dB."""
    scene = photo(67, 93)
    frame = capture(HYBRID.shifted(*phase), scene)
    large, fast = (
        psnr(develop(frame, demosaic__model=model).to_uint8(), scene)
        for model in ("bmtnet-large", "bmtnet-fast")
    )
    assert large > fast
