"""Bursts and streams through whole pipelines, and through the commands."""

import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage.data
from networks import ON_A_BANK, exported, random_network
from scenes import BAYER, HYBRID, QUAD, X_TRANS, photo

import isp_sdk
from isp_sdk import Pipeline
from isp_sdk.color.transfer import srgb_decode, srgb_encode
from isp_sdk.stages import merging
from isp_sdk.tools.training.scores import psnr
from isp_sdk.tools.training.simulate import SENSOR_GAINS, noisy_capture

SCENE, INNER = photo(128, 160), np.s_[12:-12, 12:-12]
ELSEWHERE = np.ascontiguousarray(skimage.data.astronaut()[60:188, 150:310])


def pipeline(name="hybridevs", **settings):
    settings = {
        f"demosaic.{key}": value for key, value in ({"model": "bmtnet-fast"} | settings).items()
    }
    return Pipeline.load(name, {"tone.curve": "none", **settings})


def shot(scene, seed, cfa=HYBRID, gain="high", stated=True):
    """Seed 0 is the scene itself, and any other is shaken."""
    shift = np.random.default_rng(seed).normal(0, 3, (2, 1)) * bool(seed)
    options = {"flags": cv2.INTER_LANCZOS4, "borderMode": cv2.BORDER_REFLECT}
    seen = cv2.warpAffine(scene, np.hstack([np.eye(2), shift]), scene.shape[1::-1], **options)
    return noisy_capture(seen, cfa, SENSOR_GAINS[gain], seed, stated)


def exposed(scene, factor):
    light = srgb_decode(scene / np.float32(255)) * np.float32(factor)
    return np.rint(255 * srgb_encode(light.clip(0, 1))).astype(np.uint8)


def gain_of(frames, truth=SCENE, where=INNER, through=None):
    one, merged = (
        (through or pipeline()).run(each).to_uint8()[where] for each in (frames[0], frames)
    )
    return psnr(merged, truth[where]) - psnr(one, truth[where])


def with_square(step):
    scene = SCENE.copy()
    scene[40:88, 20 + 6 * step : 68 + 6 * step] = ELSEWHERE[:48, :48]
    return scene


@pytest.mark.parametrize("cfa", [HYBRID, QUAD, BAYER, X_TRANS], ids=str)
def test_six_frames_are_much_cleaner_than_one(cfa):
    name = "hybridevs" if cfa.events else "bayer"
    assert gain_of([shot(SCENE, seed, cfa) for seed in range(6)], through=pipeline(name)) > 1.5


def test_frames_may_differ_in_exposure():
    factors = 1, 0.5, 1.5, 0.7, 1.3, 1.6
    assert gain_of([shot(exposed(SCENE, each), seed) for seed, each in enumerate(factors)]) > 1.5


def test_noise_that_is_not_stated_is_found_in_the_differences():
    frames = [shot(photo(224, 320), seed, stated=False) for seed in range(3)]
    found, (true_shot, read) = pipeline().run(frames).applied["demosaic"], SENSOR_GAINS["high"]
    assert found["origin"] == "frames' differences"
    variance = 0.1 * found["shot"] + found["read"] ** 2
    assert variance == pytest.approx(0.1 * true_shot + read**2, rel=0.2)


@pytest.mark.parametrize("gain", ["high", "low"])
def test_what_moves_leaves_no_ghost(gain):
    frames = [shot(with_square(step), step, gain=gain) for step in range(6)]
    assert gain_of(frames, with_square(0), np.s_[40:88, 20:98]) > -0.05


@pytest.mark.parametrize(
    ("scene", "flaw"),
    [
        (ELSEWHERE, "of another scene"),
        (cv2.GaussianBlur(SCENE, (0, 0), 2.5), "blurred"),
        (exposed(SCENE, 32), "blown out"),
    ],
    ids=["unrelated", "blurred", "blown"],
)
def test_a_bad_frame_gets_a_note_and_no_weight(scene, flaw):
    good = [shot(SCENE, seed, gain="medium") for seed in range(2)]
    picture = pipeline().run([*good, shot(scene, 2, gain="medium")])
    assert f"left out of the burst as {flaw}: frame 2." in picture.notes
    assert np.array_equal(picture.to_uint8(), pipeline().run(good).to_uint8())


@pytest.mark.parametrize("related", [False, True])
def test_a_far_brighter_frame_must_show_a_dark_rooms_layout(related):
    room = exposed(SCENE, 1 / 64)
    room[:40, :40] = SCENE[:40, :40]
    other = exposed(room, 4) if related else ELSEWHERE
    picture = pipeline().run([shot(room, 0), shot(other, 1)])
    assert picture.applied["demosaic"]["frames"] == 1 + related


def streamed(frames, **settings):
    stream = pipeline(**settings).stream(frames[0], threads=1)
    pictures = np.empty((len(frames), *stream.shape), np.uint8)
    for frame, out in zip(frames, pictures, strict=True):
        stream.process(frame, out)
    return pictures


def test_the_tiling_changes_nothing(monkeypatch):
    frames = [shot(photo(224, 320), seed) for seed in range(6)]

    def both():
        return np.array([pipeline().run(frames, threads=1).to_uint8(), streamed(frames)[-1]], int)

    whole = both()
    monkeypatch.setattr(merging, "_LARGEST_TILE", 112)
    # A binary network's sign may flip on a rounding error.
    assert np.mean(np.abs(both() - whole) > 1) < 1e-3


def test_a_stream_grows_cleaner_through_changes_of_exposure():
    frames = [shot(exposed(SCENE, 1 + seed / 20), seed) for seed in range(8)][::-1]
    alone, merged = (streamed(frames, temporal=on) for on in (False, True))
    assert np.array_equal(alone[-1], pipeline().run(frames[-1]).to_uint8())
    assert np.mean(np.abs(alone[0] - merged[0].astype(int)) > 1) < 1e-3
    assert psnr(merged[-1][INNER], SCENE[INNER]) > psnr(alone[-1][INNER], SCENE[INNER]) + 1.5


def test_a_still_scene_flickers_less():
    frames = [noisy_capture(SCENE, HYBRID, SENSOR_GAINS["high"], seed) for seed in range(10)]
    alone, merged = (
        np.diff(streamed(frames, temporal=on)[-2:] * 1.0, axis=0) for on in (False, True)
    )
    assert merged.std() < alone.std() / 2


def test_a_stream_leaves_no_trail_and_lets_go_at_a_cut():
    frames = [*(shot(with_square(step), step) for step in range(7, -1, -1)), shot(ELSEWHERE, 0)]
    alone, merged = (streamed(frames, temporal=on) for on in (False, True))
    path = np.s_[40:88, 20:110]
    assert (
        psnr(merged[-2][path], with_square(0)[path])
        > psnr(alone[-2][path], with_square(0)[path]) - 0.05
    )
    assert np.mean(np.abs(alone[-1] - merged[-1].astype(int)) > 1) < 1e-3


def test_a_frame_of_another_sensor_is_refused():
    odd = shot(SCENE, 1)
    odd = replace(odd, metadata=replace(odd.metadata, sensor="other", source="odd.raw"))
    with pytest.raises(isp_sdk.InputError, match=r"odd\.raw: .* sensor profile 'other'"):
        pipeline().run([shot(SCENE, 0), odd])


FAST = "--set", "demosaic.model=bmtnet-fast"


def saved(folder, count):
    Path(folder).mkdir(parents=True, exist_ok=True)
    paths = [f"{folder}/IMG_{9 + seed}.dng" for seed in range(count)]
    for seed, path in enumerate(paths):
        isp_sdk.write(shot(SCENE, seed), path)
    return paths


def test_run_merges_files_into_the_view_of_the_chosen_one(isp):
    paths = saved("shoot", 3)
    isp("run", "--burst", *paths, "--frame", "1", *FAST)
    frames = [isp_sdk.read(paths[number]) for number in (1, 0, 2)]
    expected = Pipeline.load("hybridevs", {"demosaic.model": "bmtnet-fast"}).run(frames)
    assert [path.name for path in Path().glob("*.png")] == ["IMG_9.png"]
    assert np.array_equal(cv2.imread("IMG_9.png")[..., ::-1], expected.to_uint8())
    isp("run", "--burst", *paths, "--frame", "3", status=1)
    isp("run", "--burst", *paths, "-o", paths[2], "--overwrite", status=2)
    isp("run", "--burst", *paths, "-o", "merged.dng", *FAST)


def report(output):
    return [json.loads(line) for line in Path(output, "isp-batch.jsonl").read_text().splitlines()]


def test_one_file_of_many_frames_is_a_burst_up_to_a_limit(isp):
    Path("dumps").mkdir()
    np.array([shot(SCENE, seed, BAYER).samples for seed in range(3)]).tofile("dumps/three.raw")
    flags = "--format", "u16", "--bits", "14", "--black", "1024", "--cfa", "rggb", *FAST
    isp(
        "batch",
        "dumps",
        "-o",
        "out",
        "--burst",
        "file",
        "--threads",
        "1",
        "--size",
        "160x128",
        *flags,
    )
    assert report("out")[0]["applied"]["demosaic"]["frames"] == 3
    np.zeros((257, 16, 16), np.uint16).tofile("long.raw")
    result = isp("run", "--burst", "long.raw", "--size", "16x16", *flags, status=1)
    assert "past the limit of 256 frames" in str(getattr(result, "output", result))


def test_a_batch_redoes_a_folder_that_gains_a_frame(isp):
    def batch():
        options = {"overrides": {"demosaic.model": "bmtnet-fast"}, "threads": 1}
        done = isp_sdk.run_batch("shoot", "out", burst="folder", **options).done
        return done, [(r["output"], r["applied"]["demosaic"]["frames"]) for r in report("out")]

    saved("shoot/a", 2)
    assert batch() == (1, [("a/IMG_9.png", 2)])
    assert batch()[0] == 0
    isp_sdk.write(shot(SCENE, 2), "shoot/a/IMG_11.dng")
    assert batch() == (1, [("a/IMG_9.png", 3)])


@pytest.fixture(scope="module")
def on_a_bank(tmp_path_factory):
    """Untrained, it gives the Wiener filter's picture, which only the merged mosaic can improve."""
    network = random_network(ON_A_BANK, strength=0)
    return str(exported(network, tmp_path_factory.mktemp("bank") / "a.onnx"))


def test_a_burst_through_a_users_own_network_gets_cleaner(on_a_bank):
    frames = [shot(SCENE, seed) for seed in range(6)]
    assert gain_of(frames, through=pipeline(model=on_a_bank)) > 1


def test_a_stream_through_such_a_network_gets_cleaner(on_a_bank):
    frames = [shot(SCENE, seed) for seed in (1, 2, 3, 4, 5, 0)]
    through = pipeline(model=on_a_bank)
    stream = through.stream(frames[0])
    for frame in frames:
        stream.process(frame, out := np.empty(stream.shape, np.uint8))
    still = through.run(frames[-1]).to_uint8()
    assert psnr(out[INNER], SCENE[INNER]) > psnr(still[INNER], SCENE[INNER]) + 1


def test_zooming_out_shows_no_edge_of_the_earlier_box():
    scene = photo(256, 320)
    frames, pictures = [shot(scene, seed) for seed in (1, 2, 3, 0)], []
    for temporal in (False, True):
        stream = pipeline(temporal=temporal).stream(frames[0])
        for frame, box in zip(frames, [(130, 100, 60, 48)] * 3 + [None], strict=True):
            stream.process(frame, out := np.empty(stream.shape, np.uint8), box=box)
        errors = np.square(out - scene.astype(float)).mean(axis=2)
        pictures.append(np.concatenate([errors.mean(axis=0), errors.mean(axis=1)]))
    assert (pictures[1] / pictures[0]).max() < 1.1
    assert (pictures[1] / pictures[0]).min() < 0.9


def test_stuck_pixels_of_the_other_frames_are_left_out_on_a_tripod():
    hot = tuple(np.random.default_rng(0).integers(12, 116, (2, 60)))
    frames = [noisy_capture(SCENE // 2, HYBRID, SENSOR_GAINS["medium"], seed) for seed in range(4)]
    for frame in frames[1:]:
        frame.samples[hot] = 8000
    assert gain_of(frames, SCENE // 2, hot) > 0.5
