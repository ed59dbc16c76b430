"""What deblur.yaml gains on simulated motion, and what it costs.

python benchmarks/deblur.py PHOTOS [--count 12] [--cases shake,object]
python benchmarks/deblur.py PHOTOS --subjects         stripes, grids and soft photos instead
python benchmarks/deblur.py PHOTOS --files EVENTS     also NAME.dng, .npz and .png in EVENTS
python benchmarks/deblur.py PHOTOS --megapixels 12    time and memory instead
python benchmarks/deblur.py PHOTOS --kit eiger        those of a kit's 8 MP frame, or gen2
"""

import argparse
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from subjects import picture_of

import isp_sdk
from isp_sdk.color.transfer import srgb_encode
from isp_sdk.core.cfa import CFA
from isp_sdk.core.event_stream import Events, EventStream
from isp_sdk.io.photos import list_photos, read_photo
from isp_sdk.tools.event_pixel import IDEAL_PIXEL, REAL_PIXEL
from isp_sdk.tools.moving_scene import moving_scene, record
from isp_sdk.tools.training.simulate import SENSOR_GAINS, camera_capture, noisy_capture

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from kits import write_kit

HYBRID = CFA.parse("hybridevs")
SIDE, BORDER = 256, 24
SCRATCH = tempfile.TemporaryDirectory()
SUBJECTS = (
    "blinds", "view through blinds", "insect screen", "chessboard", "ruled paper", "page",
    "barcode", "brushed metal", "weave", "bricks",
)  # fmt: skip
CASES = {
    "shake": {},
    "object": {"motion": "object"},
    "slight": {"motion": "slight"},
    "still": {"motion": "still"},
    "still-hot": {"motion": "still", "hot": True},
    "hot": {"hot": True},
    "medium-gain": {"gain": "medium"},
    "high-gain": {"gain": "high"},
    "rolling": {"readout": 0.5},
    "threshold-0.12": {"threshold": 0.12},
    "threshold-0.35": {"threshold": 0.35},
    "time-0": {"instant": 0.0},
    "real-shake": {"pixel": REAL_PIXEL},
    "real-object": {"pixel": REAL_PIXEL, "motion": "object"},
    "real-slight": {"pixel": REAL_PIXEL, "motion": "slight"},
    "real-spin": {"pixel": REAL_PIXEL, "motion": "spin"},
    "real-bend": {"pixel": REAL_PIXEL, "motion": "bend"},
    "real-fall": {"pixel": REAL_PIXEL, "motion": "fall"},
    "eiger": {"kit": "eiger"},
    "gen2": {"kit": "gen2"},
    "inverted": {"wrong": "inverted"},
    "swapped": {"wrong": "swapped"},
    "other-scene": {"wrong": "other-scene"},
    "other-shake": {"wrong": "other-shake"},
    "sharp-frame": {"wrong": "sharp-frame"},
    "sharp-slight": {"wrong": "sharp-frame", "motion": "slight"},
    "sharp-slight-real": {"wrong": "sharp-frame", "motion": "slight", "pixel": REAL_PIXEL},
    "sharp-slight-noisy": {"wrong": "sharp-frame", "motion": "slight", "gain": "high"},
    "late": {"delay": 0.4},
    "less-late": {"delay": 0.2},
    "early": {"delay": -0.3},
    "flicker": {"flicker": 0.4},
    "flicker-still": {"flicker": 0.4, "motion": "still"},
}


def with_events(frame, stream):
    return replace(frame, metadata=replace(frame.metadata, side_inputs={"event_stream": stream}))


def with_hot_sites(stream, random):
    """One site in 200 fires 100 more events of one polarity."""
    y, x = np.nonzero(HYBRID.holes(SIDE, SIDE))
    sites = np.repeat(random.choice(len(y), len(y) // 200), 100)
    hot = random.integers(0, stream.exposure_us.max(), len(sites)), x[sites], y[sites], sites % 2
    t, x, y, p = map(np.concatenate, zip(*stream, hot, strict=True))
    order = np.argsort(t, kind="stable")
    return replace(stream, read=lambda: [Events.of(t[order], x[order], y[order], p[order])])


def scene_of(photo, motion, random, other):
    """Besides `moving_scene`'s: a quarter of a shake, and three motions that are not its kind."""
    if motion == "slight":
        shake = moving_scene(photo, "shake", random)
        return lambda time: shake(0.5 + (time - 0.5) / 4)
    if motion not in ("spin", "bend", "fall"):
        return moving_scene(photo, motion, random, other)
    light, behind = (moving_scene(each, "still", random)(0) for each in (photo, other))
    places = np.dstack(np.mgrid[:SIDE, :SIDE][::-1]) - SIDE / 2
    angle, drop = np.radians(random.uniform(15, 40)), random.uniform(40, 70)
    flow = cv2.resize(random.normal(0, 11, (5, 5, 2)), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)

    def scene(time):
        if motion == "spin":
            cos, sin = np.cos(angle * (time - 0.5)), np.sin(angle * (time - 0.5))
            seen, radius = places @ [[cos, sin], [-sin, cos]], 95
        else:
            shift, radius = (flow, np.inf) if motion == "bend" else (np.array([0, -drop]), 36)
            seen = places + shift * (time - 0.5)
        moved = cv2.remap(light, np.float32(seen + SIDE / 2), None, 1, None, cv2.BORDER_REFLECT)
        return np.where(np.linalg.norm(seen, axis=2, keepdims=True) < radius, moved, behind)

    return scene


def frame_of(picture, gain):
    if gain:
        return noisy_capture(picture, HYBRID, SENSOR_GAINS[gain])
    return camera_capture(picture, HYBRID)


def simulated(photo, other, seed, motion="shake", gain=None, hot=False, instant=0.5, **sensor):
    """A capture with its events, and the sharp picture."""
    random = np.random.default_rng(seed)
    scene = scene_of(photo, motion, random, other)
    blurred, stream = record(scene, HYBRID.holes(SIDE, SIDE), random, **sensor)
    sharp, delays = scene(instant), np.rint(np.linspace(0, sensor.get("readout", 0), SIDE) * 48)
    for delay in set(delays) - {0}:
        sharp[delays == delay] = scene(instant + delay / 48)[delays == delay]
    stream = with_hot_sites(stream, random) if hot else stream
    return with_events(frame_of(blurred, gain), stream), np.rint(255 * srgb_encode(sharp)).astype(
        np.uint8
    )


def capture_of(photo, other, seed, kit=None, wrong=None, flicker=0, delay=0, **case):
    """As `simulated`, also from a kit, with events that are wrong, or under a lamp of 100 Hz."""
    if not (kit or wrong or flicker or delay):
        return simulated(photo, other, seed, **case)
    random, holes = np.random.default_rng(seed), HYBRID.holes(SIDE, SIDE)
    scene = scene_of(photo, case.get("motion", "shake"), random, other)
    if kit:
        write_kit(folder := Path(tempfile.mkdtemp(dir=SCRATCH.name)), scene, kit, seed=seed)
        return isp_sdk.read(folder), photo
    blurred, stream = record(
        lambda time: scene(time) * np.float32(1 + flicker * np.sin(8 * np.pi * time + seed)),
        holes,
        random,
        pixel=case.get("pixel", IDEAL_PIXEL),
    )
    (events,) = stream
    if wrong in ("inverted", "swapped"):
        changes = {"p": -events.p} if wrong == "inverted" else {"x": events.y, "y": events.x}
        stream = EventStream.of(events._replace(**changes), stream.exposures)
    elif wrong in ("other-scene", "other-shake"):
        seen = other if wrong == "other-scene" else photo
        stream = record(moving_scene(seen, "shake", random), holes, random)[1]
    elif delay:
        stream = record(lambda time: scene(time + delay), holes, random)[1]
    frame = frame_of(photo if wrong == "sharp-frame" else blurred.clip(0, 255), case.get("gain"))
    return with_events(frame, stream), photo


def scores(frame, sharp, instant=0.5):
    """PSNR before and after, and the estimated threshold."""
    inner, plain = np.s_[BORDER:-BORDER, BORDER:-BORDER], {"tone.curve": "none"}
    plain |= {} if frame.metadata.neutral else {"white_balance.gains": "1,1,1"}
    before = isp_sdk.Pipeline.load("hybridevs.yaml", plain).run(frame, threads=1)
    after = isp_sdk.Pipeline.load("deblur.yaml", plain | {"deblur.time": instant})
    after = after.run(frame, threads=1)
    psnr = [cv2.PSNR(picture.to_uint8()[inner], sharp[inner]) for picture in (before, after)]
    return *psnr, after.applied["deblur"]["threshold"]


def report(name, rows):
    before, after, thresholds = np.transpose(rows)
    gains = after - before
    print(
        f"{name:16} blurred {before.mean():5.2f} dB, gain {gains.mean():+.2f} "
        f"(worst {gains.min():+.2f}), threshold {thresholds.min():.3f} to {thresholds.max():.3f}",
        flush=True,
    )


def cost(photos, megapixels):
    """A shaken picture of 4 × 4 photos, repeated to the size."""
    tile = np.vstack(
        [np.hstack([photos[(4 * r + c) % len(photos)] for c in range(4)]) for r in range(4)]
    )
    random, side = np.random.default_rng(0), len(tile)
    blurred, stream = record(moving_scene(tile, "shake", random), HYBRID.holes(side, side), random)
    across = min(4, megapixels)
    down, frame = megapixels // across, camera_capture(blurred, HYBRID)
    frame = replace(frame, samples=np.tile(frame.samples, (down, across)))
    rows, columns = (np.mgrid[:down, :across].reshape(2, -1) * side).astype(np.uint16)

    def read():
        for start in range(0, 40_001, 1000):
            t, x, y, p = next(iter(stream)).between(start, start + 999)
            places = (x[:, None] + columns).ravel(), (y[:, None] + rows).ravel()
            yield Events(t.repeat(len(rows)), *places, p.repeat(len(rows)))

    timed(with_events(frame, EventStream(read, stream.exposures)), photos)


def kit_cost(photos, kit):
    """A shaken picture of 3264 × 2448. Another process simulates it, for memory's sake."""
    tiles = np.resize(photos, (10, 13, SIDE, SIDE, 3)).swapaxes(1, 2).reshape(10 * SIDE, -1, 3)
    with ProcessPoolExecutor(1) as pool:
        pool.submit(write_shaken, Path(SCRATCH.name), tiles[:2448, :3264], kit).result()
    timed(isp_sdk.read(SCRATCH.name), photos)


def write_shaken(folder, picture, kit):
    write_kit(folder, moving_scene(picture, "shake", np.random.default_rng(0)), kit)


def timed(frame, photos):
    for name in ("hybridevs.yaml", "deblur.yaml"):
        pipeline = isp_sdk.Pipeline.load(name)
        pipeline.run(simulated(photos[0], photos[1], 0)[0], threads=1)  # loads the kernels
        started = time.process_time()
        applied = pipeline.run(frame, threads=1).applied
        seconds, peak = time.process_time() - started, resource.getrusage(0).ru_maxrss / 2**20
        print(f"{name:16}{frame.samples.size / 1e6:.1f} MP, {seconds:.2f} s of CPU, {peak:.2f} GiB")
    print(f"{applied['deblur']['events']:,} events")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--count", type=int, default=12)
    parser.add_argument("--cases", default=",".join(CASES))
    parser.add_argument("--subjects", action="store_true")
    parser.add_argument("--files", type=Path)
    parser.add_argument("--megapixels", type=int)
    parser.add_argument("--kit", choices=("eiger", "gen2"))
    options = parser.parse_args()
    photos = [read_photo(path) for path in list_photos(options.photos)[: options.count]]
    corners = [(np.array(photo.shape[:2]) - SIDE) // 2 for photo in photos]
    photos = [p[y : y + SIDE, x : x + SIDE] for p, (y, x) in zip(photos, corners, strict=True)]
    if options.subjects:
        soft = [cv2.GaussianBlur(photo, (0, 0), 1 + n) for n, photo in enumerate(photos[:2])]
        photos = [*(picture_of(name, 1, (SIDE, SIDE)) for name in SUBJECTS), *soft]
    if options.kit:
        return kit_cost(photos, options.kit)
    if options.megapixels:
        return cost(photos, options.megapixels)
    for name in filter(None, options.cases.split(",")):
        case = CASES[name]
        captures = (capture_of(p, photos[i - 1], 100 + i, **case) for i, p in enumerate(photos))
        report(name, [scores(*capture, case.get("instant", 0.5)) for capture in captures])
    for stream in sorted(options.files.glob("*.npz")) if options.files else ():
        frame = isp_sdk.read(stream.with_suffix(".dng"), event_stream=stream)
        report(stream.name, [scores(frame, read_photo(stream.with_suffix(".png")))])
    return None


if __name__ == "__main__":
    main()
