"""Scores bursts and streams against one frame, and measures what they cost.

python benchmarks/bursts.py PHOTOS [--real handheld_burst.tiff] [--only ROW...] [--set KEY=VALUE]

Captures are simulated from the middle 384×320 of each photo. Each later frame is shifted by a
Gaussian of 3 pixels and rolled by one of 0.15°. Scores leave out 24 pixels of border.
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import cv2
import numpy as np
import rawpy
from numpy.typing import NDArray

import isp_sdk
from isp_sdk.core.cfa import CFA
from isp_sdk.io.photos import list_photos, read_photo
from isp_sdk.tools.training.scores import psnr
from isp_sdk.tools.training.simulate import SENSOR_GAINS, camera_capture, noisy_capture

Photo = NDArray[np.uint8]

INNER = np.s_[24:-24, 24:-24]
DISC_RADIUS, DISC_SPEED = 40, 6


def middle(photo: Photo) -> Photo:
    top, left = (
        max(size - side, 0) // 2 for size, side in zip(photo.shape, (320, 384), strict=False)
    )
    return np.ascontiguousarray(photo[top : top + 320, left : left + 384])


def handheld(scenes: Sequence[Photo], seed: int) -> Iterator[Photo]:
    """The first as it is, and the rest as a hand would move them."""
    random, (height, width, _) = np.random.default_rng(seed), scenes[0].shape
    yield scenes[0]
    for scene in scenes[1:]:
        motion = cv2.getRotationMatrix2D((width / 2, height / 2), random.normal(0, 0.15), 1)
        motion[:, 2] += random.normal(0, 3, 2)
        options = {"flags": cv2.INTER_LANCZOS4, "borderMode": cv2.BORDER_REFLECT}
        yield cv2.warpAffine(scene, motion, (width, height), **options)


def with_disc(photo: Photo, other: Photo, step: int) -> tuple[Photo, NDArray[np.bool_]]:
    """A disc of the other photo that has moved so many steps, and where it lies."""
    rows, columns = np.indices(photo.shape[:2])
    moved = step * DISC_SPEED
    disc = np.hypot(rows - len(photo) // 2, columns - 100 - moved) < DISC_RADIUS
    piece = np.roll(cv2.resize(other, photo.shape[1::-1]), moved, axis=1)
    return np.where(disc[..., None], piece, photo), disc


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.photos = [middle(read_photo(p)) for p in list_photos(options.photos)][:: options.every]

    def pipeline(self, name: str = "", **more: Any) -> isp_sdk.Pipeline:
        settings = {"tone.curve": "none"} | dict(text.split("=", 1) for text in self.options.set)
        more = {f"demosaic.{key}": value for key, value in more.items()}
        return isp_sdk.Pipeline.load(name or self.options.pipeline, settings | more)

    def captures(self, views: Iterator[Photo], gain: str, seed: int) -> list[isp_sdk.Frame]:
        return [
            noisy_capture(view, self.options.cfa, SENSOR_GAINS[gain], 100 * seed + number)
            for number, view in enumerate(views)
        ]

    def gain(self, frames: list[isp_sdk.Frame], truth: Photo, where: Any = INNER) -> float:
        one, all_ = (self.pipeline().run(each).to_uint8()[where] for each in (frames[0], frames))
        return psnr(all_, truth[where]) - psnr(one, truth[where])

    def burst(self) -> Iterator[str]:
        for gain in ("high", "medium", "low"):
            gains = [
                self.gain(self.captures(handheld([photo] * 8, seed), gain, seed), photo)
                for seed, photo in enumerate(self.photos)
            ]
            yield f"8 frames at {gain} gain: {fmean(gains):+.2f} dB, at worst {min(gains):+.2f}"

    def moving(self) -> Iterator[str]:
        for gain in ("high", "medium", "low"):
            gains = []
            for seed, photo in enumerate(self.photos):
                steps = [with_disc(photo, self.photos[seed - 1], step) for step in range(8)]
                scenes, discs = zip(*steps, strict=True)
                frames = self.captures(handheld(scenes, seed), gain, seed)
                gains.append(self.gain(frames, scenes[0], np.any(discs, axis=0)))
            yield f"disc's path, {gain} gain: {fmean(gains):+.2f} dB, at worst {min(gains):+.2f}"

    def unrelated(self) -> Iterator[str]:
        gains = []
        for seed, photo in enumerate(self.photos):
            views = (
                cv2.resize(self.photos[seed - n], photo.shape[1::-1])
                for n in range(min(8, len(self.photos)))
            )
            gains.append(self.gain(self.captures(views, "high", seed), photo))
        yield f"unrelated pictures at high gain: at worst {min(gains):+.2f} dB"

    def stream(self) -> Iterator[str]:
        pipeline, gains = self.pipeline(model="bmtnet-fast"), []
        for seed, photo in enumerate(self.photos):
            # Reversed, so that the last frame is the photo itself.
            frames = self.captures(handheld([photo] * 12, seed), "high", seed)[::-1]
            stream = pipeline.stream(frames[0])
            out = np.empty(stream.shape, np.uint8)
            for frame in frames:
                stream.process(frame, out)
            alone = pipeline.run(frames[-1]).to_uint8()
            gains.append(psnr(out[INNER], photo[INNER]) - psnr(alone[INNER], photo[INNER]))
        yield f"a stream's twelfth frame: {fmean(gains):+.2f} dB, at worst {min(gains):+.2f}"

    def binned(self) -> Iterator[str]:
        """Of whole photos, against their 2×2 blocks' means."""
        scores = {"bmtnet": [], "bmtnet-fast": []}
        for seed, path in enumerate(list_photos(self.options.photos)[:: self.options.every]):
            (frame,) = self.captures(iter([photo := read_photo(path)]), "high", seed)
            truth = cv2.resize(photo, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            for model, own in scores.items():
                own.append(psnr(self.pipeline("binned", model=model).run(frame).to_uint8(), truth))
        for model, own in scores.items():
            yield f"binned at high gain, {model}: {fmean(own):.2f} dB"

    def real(self) -> Iterator[str]:
        """The judge is the mean of the other four frames' own pictures, moved onto the first."""
        if not self.options.real:
            return
        stated = {"cfa": "grbg", "black": 64, "white": 1023}
        layouts = (isp_sdk.Layout(frame=number) for number in range(9))
        frames = [isp_sdk.read(self.options.real, layout=layout, **stated) for layout in layouts]
        settings = {
            "white_balance.gains": "2.367,1,1.289",
            "tone.curve": "none",
            "tone.local": 0,
            "sharpen.amount": 0,
        }
        photo = isp_sdk.Pipeline.load("photo", settings)
        plain = isp_sdk.Pipeline.load("photo", settings | {"demosaic.denoise": 0})
        one, five = (photo.run(each).to_uint8() for each in (frames[0], frames[:5]))
        judge = np.mean(
            [moved_onto(one, plain.run(each).to_uint8()) for each in frames[5:]], axis=0
        )
        judge = np.rint(judge).astype(np.uint8)[INNER]
        yield f"five real frames: {psnr(five[INNER], judge) - psnr(one[INNER], judge):+.2f} dB"

    def patchwork(self, height: int, width: int, count: int) -> list[isp_sdk.Frame]:
        """Frames of any size, in which a strip of photos repeats."""
        strip = np.hstack([cv2.resize(photo, (384, 320)) for photo in self.photos[:4]])
        frames = []
        for frame in self.captures(handheld([strip] * count, 0), "high", 0):
            codes = np.tile(frame.samples, (-(-height // 320), -(-width // strip.shape[1])))
            frames.append(isp_sdk.Frame.raw(codes[:height, :width].copy(), frame.metadata))
        return frames

    def cost(self) -> Iterator[str]:
        pipeline, frames = self.pipeline(), self.patchwork(3000, 4000, 8)
        pipeline.run(self.patchwork(320, 384, 2))
        one, all_ = (seconds(lambda each=each: pipeline.run(each)) for each in (frames[0], frames))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        yield f"8 frames of 12 MP against one: {ratios(all_, one)}; peak {peak:.0f} MiB"

    def stream_cost(self) -> Iterator[str]:
        frames, times = self.patchwork(1080, 1920, 8), []
        for temporal in (False, True):
            stream = self.pipeline(model="bmtnet-fast", temporal=temporal).stream(frames[0])
            out = np.empty(stream.shape, np.uint8)
            each = [seconds(lambda f=f, s=stream, o=out: s.process(f, o)) for f in frames]
            times.append(np.median(each[2:], axis=0))
        yield f"a 1080p stream with and without its past: {ratios(*times[::-1])}"

    def binned_cost(self) -> Iterator[str]:
        pipeline = isp_sdk.Pipeline.load("binned", {"demosaic.model": "bmtnet-fast"})
        pipeline.run(frame := self.patchwork(3000, 4000, 1)[0])
        with tempfile.TemporaryDirectory() as folder:
            scene = np.tile(cv2.resize(self.photos[0], (400, 300)), (10, 10, 1))
            isp_sdk.write(camera_capture(scene, CFA.parse("rggb")), path := Path(folder, "a.dng"))
            with rawpy.imread(str(path)) as raw:
                raw.unpack()
                ahd = {"demosaic_algorithm": rawpy.DemosaicAlgorithm.AHD, "use_camera_wb": True}
                works = lambda: pipeline.run(frame).to_uint8(), lambda: raw.postprocess(**ahd)
                times = np.median([[seconds(work) for work in works] for _ in range(3)], axis=0)
        yield f"12 MP binned, against LibRaw's AHD: {ratios(*times)}"


def moved_onto(reference: Photo, picture: Photo) -> Photo:
    greys = (
        cv2.GaussianBlur(p.mean(axis=2, dtype=np.float32), (0, 0), 1.5)
        for p in (reference, picture)
    )
    first, second = greys
    motion = np.eye(2, 3, dtype=np.float32)
    motion[:, 2] = cv2.phaseCorrelate(first, second)[0]
    motion = cv2.findTransformECC(first, second, motion, cv2.MOTION_AFFINE)[1]
    flags = cv2.INTER_LANCZOS4 | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(picture, motion, picture.shape[1::-1], flags=flags)


def seconds(work: Callable[..., object]) -> NDArray[np.float64]:
    """On the clock, and of all cores."""
    before = time.perf_counter(), time.process_time()
    work()
    return np.subtract((time.perf_counter(), time.process_time()), before)


def ratios(longer: NDArray[np.float64], shorter: NDArray[np.float64]) -> str:
    wall, cpu = longer / shorter
    return (
        f"{wall:.2f} times as long, {cpu:.2f} in CPU time ({longer[1]:.2f} s, {shorter[1]:.2f} s)"
    )


def main() -> None:
    costs = ["cost", "stream_cost", "binned_cost"]
    rows = [*costs, "burst", "moving", "unrelated", "stream", "binned", "real"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--real", type=Path, help="Nine frames like the HDR+ data set's.")
    parser.add_argument("--only", nargs="+", choices=rows, default=rows)
    parser.add_argument("--every", type=int, default=1, help="Take every nth photo.")
    parser.add_argument("--pipeline", default="hybridevs")
    parser.add_argument("--cfa", type=CFA.parse, default="hybridevs")
    parser.add_argument("--set", action="append", default=[], metavar="STAGE.PARAM=VALUE")
    bench = Bench(options := parser.parse_args())
    for row in options.only:
        for line in getattr(bench, row)():
            print(line, flush=True)


if __name__ == "__main__":
    main()
