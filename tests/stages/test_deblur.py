import threading
from dataclasses import replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage.data
from scenes import HYBRID, capture, develop, photo

import isp_sdk
from isp_sdk.api.slow_motion import slow_motion
from isp_sdk.color.transfer import srgb_decode, srgb_encode
from isp_sdk.core.event_stream import Events, EventStream
from isp_sdk.filters.deblur import frame as deblurring
from isp_sdk.io.photos import read_photo
from isp_sdk.tools.event_pixel import REAL_PIXEL
from isp_sdk.tools.moving_scene import moving_scene, record

PHOTO = np.ascontiguousarray(skimage.data.astronaut()[30:158, 150:310])
LINEAR = {"demosaic__model": "linear", "event_inpaint__model": "linear"}


@cache
def shot(motion="shake", **sensor):
    random = np.random.default_rng(3)
    scene = moving_scene(PHOTO, motion, random)
    blurred, stream = record(scene, HYBRID.holes(*PHOTO.shape[:2]), random, **sensor)
    return capture(picture=blurred), stream, scene


def sharpened(frame, stream, **settings):
    metadata = replace(frame.metadata, side_inputs={"event_stream": stream})
    return develop(replace(frame, metadata=metadata), "deblur", **LINEAR, **settings)


def psnr(picture, light, border=16):
    inner = np.s_[border:-border, border:-border]
    return cv2.PSNR(picture.to_uint8()[inner], np.uint8(255 * srgb_encode(light) + 0.5)[inner])


def with_hot_site(stream):
    hot = np.arange(0, 40_000, 100), [61] * 400, [61] * 400, [1] * 400
    t, x, y, p = map(np.concatenate, zip(*stream, hot, strict=True))
    order = np.argsort(t, kind="stable")
    return EventStream.of(Events.of(t[order], x[order], y[order], p[order]), stream.exposures)


@pytest.mark.parametrize(("motion", "least"), [("shake", 5.5), ("object", 4)])
@pytest.mark.parametrize("time", [0.5, 0.1])
def test_it_gives_the_sharp_picture_of_that_instant(motion, least, time):
    frame, stream, scene = shot(motion)
    after = psnr(sharpened(frame, stream, deblur__time=time), scene(time))
    assert after > psnr(develop(frame, **LINEAR), scene(time)) + least


@pytest.mark.parametrize("threshold", [0.12, 0.3])
def test_the_threshold_is_estimated(threshold):
    picture = sharpened(*shot(threshold=threshold)[:2])
    # So small a frame is weak evidence, and leaves the estimate drawn towards the usual 0.2.
    assert picture.applied["deblur"]["threshold"] == pytest.approx(threshold, rel=0.25)


def test_pixels_with_real_flaws_still_sharpen():
    frame, stream, scene = shot(pixel=REAL_PIXEL)
    before = psnr(develop(frame, **LINEAR), scene(0.5))
    assert psnr(sharpened(frame, stream), scene(0.5)) > before + 4


@pytest.mark.parametrize("time", [0.5, 0.1])
def test_a_spinning_scene_is_sharpened(time):
    light, random = srgb_decode(PHOTO / np.float32(255)), np.random.default_rng(0)

    def scene(time):
        turn = cv2.getRotationMatrix2D((80, 64), 30 * (time - 0.5), 1)
        return cv2.warpAffine(light, turn, (160, 128), borderMode=cv2.BORDER_REFLECT)

    blurred, stream = record(scene, HYBRID.holes(128, 160), random, pixel=REAL_PIXEL)
    frame = capture(picture=blurred)
    after = psnr(sharpened(frame, stream, deblur__time=time), scene(time))
    assert after > psnr(develop(frame, **LINEAR), scene(time)) + 3.5


def test_a_still_scene_is_unchanged_by_strays_and_a_hot_site():
    frame, stream, _ = shot("still")
    picture = sharpened(frame, with_hot_site(stream))
    assert picture.applied["deblur"]["hot_sites"] == 1
    assert np.array_equal(picture.samples, develop(frame, **LINEAR).samples)


@pytest.mark.parametrize("t", [[], [5, 9000]])
def test_an_exposure_without_events_is_a_still_scene(t):
    frame, ones = shot("still")[0], [1] * len(t)
    picture = sharpened(frame, {"t": t, "x": ones, "y": ones, "p": ones, "exposure_us": [99, 999]})
    assert np.array_equal(picture.samples, develop(frame, **LINEAR).samples)
    assert "no event lies within" in picture.notes[-1]


def changed(stream, **changes):
    (events,) = stream
    events = events._replace(**{name: change(events) for name, change in changes.items()})
    return EventStream.of(events, stream.exposures)


@pytest.mark.parametrize(
    ("fault", "changes"),
    [
        ("polarity inverted", {"p": lambda e: -e.p}),
        ("x and y swapped", {"x": lambda e: e.y, "y": lambda e: e.x}),
    ],
)
def test_a_mix_up_is_corrected(fault, changes):
    random = np.random.default_rng(3)
    scene = moving_scene(PHOTO[:, :128], "shake", random)
    blurred, stream = record(scene, HYBRID.holes(128, 128), random)
    right, mended = (
        sharpened(capture(picture=blurred), s) for s in (stream, changed(stream, **changes))
    )
    assert np.array_equal(right.samples, mended.samples)
    assert fault in mended.notes[-1]
    assert len(mended.notes) == len(right.notes) + 1


@pytest.mark.parametrize("other", ["scene", "sharp frame"])
def test_another_captures_events_leave_the_frame_as_it_is(other):
    frame = capture(picture=PHOTO if other == "sharp frame" else np.roll(PHOTO, 60, 0)[::-1])
    picture = sharpened(frame, shot()[1])
    assert np.array_equal(picture.samples, develop(frame, **LINEAR).samples)
    assert "explain little of its blur" in picture.notes[-1]


def test_a_slight_shake_is_trusted():
    scene, holes = shot()[2], HYBRID.holes(*PHOTO.shape[:2])
    blurred, stream = record(lambda t: scene(0.375 + t / 4), holes, np.random.default_rng(0))
    frame = capture(picture=blurred)
    before = psnr(develop(frame, **LINEAR), scene(0.5))
    assert psnr(sharpened(frame, stream), scene(0.5)) > before + 1


def stripes(period, steepness):
    y, x = np.indices(PHOTO.shape[:2])
    wave = np.tanh(steepness * np.sin((0.4 * x + y) * 2 * np.pi / period))
    return np.uint8(128 + 80 * wave / wave.max())[..., None].repeat(3, axis=2)


def shaken(picture, share):
    """By a share of a shake: the blurred picture and the events."""
    random = np.random.default_rng(3)
    scene = moving_scene(picture, "shake", random)
    return record(lambda t: scene(0.5 + (t - 0.5) * share), HYBRID.holes(128, 160), random)


SOFT, BARS = cv2.GaussianBlur(PHOTO, (0, 0), 0.8), stripes(40, 8)


@pytest.mark.parametrize(
    ("sharp", "share", "time"),
    [(SOFT, 0.25, 0.5), (SOFT, 0.25, 0.1), (BARS, 0.3, 0.5), (stripes(9, 1), 0.25, 0.5)],
)
def test_a_slight_shakes_events_leave_a_sharp_frame_as_it_is(sharp, share, time):
    frame = capture(picture=sharp)
    picture = sharpened(frame, shaken(sharp, share)[1], deblur__time=time)
    assert np.array_equal(picture.samples, develop(frame, **LINEAR).samples)


@pytest.mark.parametrize(("sharp", "share"), [(SOFT, 0.35), (BARS, 0.3)])
def test_a_soft_or_striped_frame_that_was_shaken_is_sharpened(sharp, share):
    (blurred, stream), light = shaken(sharp, share), srgb_decode(sharp / 255)
    frame = capture(picture=blurred)
    assert psnr(sharpened(frame, stream), light) > psnr(develop(frame, **LINEAR), light) + 2


@pytest.mark.parametrize("delay", [-0.3, 0.2, 0.4])
def test_another_moments_events_do_no_harm(delay):
    frame, _, scene = shot()
    holes, random = HYBRID.holes(*PHOTO.shape[:2]), np.random.default_rng(0)
    picture = sharpened(frame, record(lambda time: scene(time + delay), holes, random)[1])
    assert psnr(picture, scene(0.5)) > psnr(develop(frame, **LINEAR), scene(0.5)) - 0.3


@pytest.mark.parametrize(("motion", "least"), [("still", 0), ("shake", 5)])
@pytest.mark.parametrize("cycles", [1, 4])
def test_a_flickering_lamp_is_left_out(motion, least, cycles):
    random = np.random.default_rng(3)
    scene = moving_scene(PHOTO // 4 * 3, motion, random)
    blurred, stream = record(
        lambda time: scene(time) * np.float32(1 + 0.4 * np.cos(2 * np.pi * cycles * time)),
        HYBRID.holes(*PHOTO.shape[:2]),
        random,
    )
    frame = capture(picture=blurred)
    picture = sharpened(frame, stream)
    assert psnr(picture, scene(0.5)) >= psnr(develop(frame, **LINEAR), scene(0.5)) + least
    assert any("flickers" in note for note in picture.notes)


def test_a_hot_site_leaves_no_mark_in_motion():
    frame, stream, _ = shot()
    clean, hot = (
        sharpened(frame, s, deblur__threshold=0.2) for s in (stream, with_hot_site(stream))
    )
    assert np.abs(hot.samples - clean.samples)[56:66, 56:66].max() < 0.1


def test_a_rolling_shutter_gives_each_row_its_own_instant():
    frame, stream, scene = shot(readout=0.5)
    delays = np.rint(np.linspace(0, 24, len(PHOTO)))
    sharp = np.concatenate([scene(0.5 + delay / 48)[delays == delay] for delay in range(25)])
    ignoring = sharpened(frame, stream, deblur__readout=0)
    assert psnr(sharpened(frame, stream), sharp) > psnr(ignoring, sharp) + 4


def test_regions_join_without_loss(monkeypatch):
    frame, stream, scene = shot()
    whole = psnr(sharpened(frame, stream, deblur__threshold=0.2), scene(0.5))
    monkeypatch.setattr(deblurring, "_LARGEST_CORE", 80)
    assert psnr(sharpened(frame, stream, deblur__threshold=0.2), scene(0.5)) > whole - 0.5


def test_threads_give_the_same_picture(monkeypatch):
    frame, stream, _ = shot()
    monkeypatch.setattr(deblurring, "_LARGEST_CORE", 80)
    frame = replace(frame, metadata=replace(frame.metadata, side_inputs={"event_stream": stream}))
    pipeline = isp_sdk.Pipeline.load("deblur", {"demosaic.model": "linear"})
    assert np.array_equal(*(pipeline.run(frame, threads=n).samples for n in (1, 3)))


def test_a_run_is_cancelled_between_regions(monkeypatch):
    (frame, stream, _), cancel, regions = shot(), threading.Event(), []
    monkeypatch.setattr(deblurring, "_LARGEST_CORE", 16)

    def sharpening(video, *_):
        regions.append(video.region)
        cancel.set()

    monkeypatch.setattr(deblurring, "sharpening", sharpening)
    frame = replace(frame, metadata=replace(frame.metadata, side_inputs={"event_stream": stream}))
    with pytest.raises(isp_sdk.CancelledError):
        isp_sdk.Pipeline.load("deblur", {"demosaic.model": "linear"}).run(frame, cancel=cancel)
    assert 0 < len(regions) < 80


def test_a_crop_is_part_of_the_whole():
    frame, stream, _ = shot()
    part = sharpened(frame, stream, crop__box="20,30,40,50").to_uint8()
    assert np.array_equal(part, sharpened(frame, stream).to_uint8()[30:80, 20:60])


def test_slow_motion_shows_each_instant_in_turn():
    frame, stream, scene = shot()
    frame = replace(frame, metadata=replace(frame.metadata, side_inputs={"event_stream": stream}))
    pipeline = isp_sdk.Pipeline.load("deblur", {"demosaic.model": "linear", "tone.curve": "none"})
    lights = [scene(time) for time in (1 / 6, 3 / 6, 5 / 6)]
    scores = [[psnr(shown, light) for light in lights] for shown in slow_motion(pipeline, frame, 3)]
    assert np.argmax(scores, axis=1).tolist() == [0, 1, 2]


@pytest.mark.parametrize(("name", "least"), [("shake", 5.5), ("object", 4), ("real", 3)])
def test_known_answers(data, name, least):
    path = data / "events" / f"{name}.dng"
    frame, inner = isp_sdk.read(path, event_stream=path.with_suffix(".npz")), np.s_[24:-24, 24:-24]
    sharp = read_photo(path.with_suffix(".png"))[inner]
    before, after = (develop(frame, p).to_uint8()[inner] for p in ("hybridevs", "deblur"))
    assert cv2.PSNR(after, sharp) > cv2.PSNR(before, sharp) + least


def test_the_built_in_is_hybridevs_with_one_more_stage():
    plain, deblurring = (isp_sdk.Pipeline.load(name).stages for name in ("hybridevs", "deblur"))
    assert [name for name in deblurring if name != "deblur"] == list(plain)


def test_it_needs_its_events():
    with pytest.raises(isp_sdk.InputError, match="--event-stream"):
        develop(capture(), "deblur")


def test_a_simulation_is_paired_with_its_events(isp):
    cv2.imwrite("photo.png", photo(48, 64))
    isp("simulate", "photo.png", "-o", "a.dng", "--motion", "shake", "--noise", "medium")
    assert isp_sdk.read("a.dng").metadata.noise == pytest.approx((8e-4, 1.2e-3))
    quick = "--set", "demosaic.model=linear"
    isp("run", "a.dng", "-o", "blurred.png", *quick)
    isp("run", "a.dng", "-o", "paired.png", "--pipeline", "deblur.yaml", *quick)
    isp("run", "a.dng", "-o", "named.png", "--event-stream", "a.npz", *quick)
    blurred, paired, named = (cv2.imread(f"{name}.png") for name in ("blurred", "paired", "named"))
    assert np.array_equal(paired, named)
    assert not np.array_equal(paired, blurred)


def test_a_simulation_keeps_a_stream_that_is_not_its_own(isp):
    cv2.imwrite("photo.png", photo(16, 16))
    Path("a.npz").write_bytes(b"a recording")
    result = isp("simulate", "photo.png", "-o", "a.dng", "--motion", "object", status=2)
    assert "a.npz is another program's file" in result.output
    assert Path("a.npz").read_bytes() == b"a recording"


def test_a_still_scene_is_unchanged_by_a_stray_at_every_site():
    frame, random = shot("still")[0], np.random.default_rng(0)
    y, x = np.nonzero(HYBRID.holes(*PHOTO.shape[:2]))
    sites, t = random.integers(0, len(y), len(y)), np.sort(random.integers(0, 1000, len(y)))
    stream = {"t": t, "x": x[sites], "y": y[sites], "p": t % 2, "exposure_us": [0, 1000]}
    assert cv2.PSNR(sharpened(frame, stream).to_uint8(), develop(frame, **LINEAR).to_uint8()) > 50


@pytest.mark.parametrize("shape", [(8, 8), (9, 70)])
def test_a_small_black_frame_with_busy_events_stays_finite(shape):
    y, x = (line.repeat(9) for line in np.nonzero(HYBRID.holes(*shape)))
    stream = {"t": np.arange(len(y)), "x": x, "y": y, "p": x % 3 > 0, "exposure_us": [0, len(y)]}
    picture = sharpened(capture(picture=np.zeros((*shape, 3), np.uint8)), stream)
    assert picture.to_uint8().max() < 128
