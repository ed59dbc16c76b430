"""Scores local tone: a room with a window, ordinary photos, halos, a stream, and HDR files.

python benchmarks/tone.py PHOTOS [--only ROW...] [--set KEY=VALUE] [--save FOLDER] [--cases FOLDER]

Captures are simulated Quad Bayer of 16 bits without noise, and go through photo.yaml. The room is
the middle 384×320 of a photo, 8 stops down but for a fifth of it, which is the window.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
from bursts import Photo, middle

import isp_sdk
from isp_sdk.color.transfer import srgb_decode
from isp_sdk.core.cfa import FAMILIES
from isp_sdk.filters.finishing.sharpening import luma_of
from isp_sdk.io.photos import list_photos, read_photo
from isp_sdk.tools.hdr_scene import exposed, lit
from isp_sdk.tools.training.scores import psnr

STOPS, MARGIN = 8, 8


def capture(scene: np.ndarray) -> isp_sdk.Frame:
    return exposed(scene, FAMILIES["quad"], bits=16, noise=None, camera=True)


def window_of(photo: Photo) -> isp_sdk.Rect:
    height, width = photo.shape[:2]
    return isp_sdk.Rect(height // 8, width // 2, 5 * height // 8, 9 * width // 10)


def room_with_window(photo: Photo) -> np.ndarray:
    scene = lit(photo, 0) / 2**STOPS
    scene[window_of(photo).slices()] *= 2**STOPS
    return scene


def fine_contrast(light: np.ndarray, where: np.ndarray, level: np.ndarray) -> float:
    """The deviation of log luminance from its blur of 2 pixels. `level` keeps black out of it."""
    stops = np.log2(luma_of(light).clip(0) + 0.02 * luma_of(level)[where].mean())
    return float((stops - cv2.GaussianBlur(stops, (0, 0), 2))[where].std())


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.whole = [read_photo(path) for path in list_photos(options.photos)[:: options.every]]
        self.photos, self.folder = [middle(photo) for photo in self.whole], options.save
        self.cases = options.cases
        self.settings = dict(text.split("=", 1) for text in options.set)
        self.pipeline = isp_sdk.Pipeline.load("photo", self.settings)

    def room(self) -> str:
        rows = []
        for number, room in enumerate(self.photos):
            scene = room_with_window(room)
            picture = self.pipeline.run(capture(scene))
            if self.folder:
                picture.save(self.folder / f"room{number}.png")
            inside, outside = np.zeros(room.shape[:2], bool), np.ones(room.shape[:2], bool)
            inside[window_of(room).grown(-MARGIN).slices()] = True
            outside[window_of(room).grown(MARGIN).slices()] = False
            shown, parts = srgb_decode(picture.samples), (outside, inside)
            rows.append(
                [picture.to_uint8()[part].mean() for part in parts]
                + [fine_contrast(shown, p, shown) / fine_contrast(scene, p, scene) for p in parts]
            )
        names = "room's codes", "window's codes", "room's contrast", "window's contrast"
        return "".join(
            f"\n  {name}: {column.mean():.2f}, from {column.min():.2f} to {column.max():.2f}"
            for name, column in zip(names, np.transpose(rows), strict=True)
        )

    def ordinary(self) -> str:
        quick = isp_sdk.Pipeline.load("photo", self.settings | {"demosaic.model": "linear"})
        runs = (quick.run(capture(lit(photo, 0)), until="tone") for photo in self.whole)
        lifts = np.array([picture.applied["tone"]["lift"] for picture in runs])
        return (
            f"{np.sum(lifts < 0.1)} of {len(lifts)} are lifted by under 0.1 stops, "
            f"{np.sum(lifts > 1)} by over 1, and the most by {lifts.max():.2f}"
        )

    def halos(self) -> str:
        """A flat wall, with panels of each brightness above it, beside the window."""
        worst = []
        for step in (1, 2, 3, 4, 6, 8):
            scene = np.full((192, 384, 3), 0.16 / 2**STOPS, np.float32)
            scene[:, 96:192] *= 2**step
            scene[:, 320:] = 0.16
            line = self.pipeline.run(capture(scene)).to_uint8()[96, :, 1]
            worst.append(f"{step}: {np.ptp(line[MARGIN : 96 - MARGIN])}")
        return "codes on a wall beside an edge of so many stops: " + ", ".join(worst)

    def stream(self) -> str:
        """The window is covered and uncovered every five frames."""
        scene = room_with_window(self.photos[0])
        frames = capture(scene), capture(lit(self.photos[0], 0) / 2**STOPS)
        quick = isp_sdk.Pipeline.load("photo", self.settings | {"demosaic.model": "linear"})
        stream, means = quick.stream(frames[0]), []
        out = np.empty(stream.shape, np.uint8)
        for number in range(20):
            stream.process(frames[number // 5 % 2], out)
            means.append(out[:, : out.shape[1] // 3].mean())
        return f"the room changes by at most {np.abs(np.diff(means)).max():.1f} codes a frame"

    def ultra_hdr(self) -> str:
        """The plain picture and libultrahdr's HDR one, where the window is 4 stops brighter."""
        pipeline, rows = isp_sdk.Pipeline.load("photo", self.settings | {"tone.hdr": True}), []
        for photo in self.photos:
            scene, window = lit(photo, 0) / 16, window_of(photo)
            scene[window.slices()] *= 16
            with tempfile.TemporaryDirectory() as folder:
                picture = pipeline.run(capture(scene))
                picture.save(path := Path(folder, "room.jpg"))
                decoded = imagecodecs.ultrahdr_decode(path.read_bytes())[..., :3].astype(np.float32)
            inside, outside = window.grown(-MARGIN).slices(), np.s_[:, : window.left - MARGIN]
            lights = map(luma_of, (scene, srgb_decode(picture.samples), decoded))
            rows.append([np.log2(each[inside].mean() / each[outside].mean()) for each in lights])
        return "the window is {:.2f} stops over the room; plain {:.2f}, HDR {:.2f}".format(
            *np.mean(rows, axis=0)
        )

    def gain_table(self) -> str:
        """Against a plain capture of the expected picture."""
        if not self.cases:
            return "give --cases"
        frame = isp_sdk.read(self.cases / "gain_table_map.dng")
        codes = np.rint(65535 * lit(read_photo(self.cases / "expected.png"), 0)).astype(np.uint16)
        plain = isp_sdk.Frame.raw(codes, replace(frame.metadata, gain_table=None))
        pipeline = isp_sdk.Pipeline.load("linear")
        return f"{psnr(*(pipeline.run(each).to_uint8() for each in (frame, plain))):.1f} dB"


def main() -> None:
    rows = ["room", "ordinary", "halos", "stream", "ultra_hdr", "gain_table"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--only", nargs="+", choices=rows, default=rows)
    parser.add_argument("--every", type=int, default=1, help="Take every nth photo.")
    parser.add_argument("--set", action="append", default=[], metavar="STAGE.PARAM=VALUE")
    parser.add_argument("--save", type=Path, help="A folder for the rooms' pictures.")
    parser.add_argument("--cases", type=Path, help="The folder of gain_table_map.dng.")
    bench = Bench(options := parser.parse_args())
    for row in options.only:
        print(f"{row}: {getattr(bench, row)()}", flush=True)


if __name__ == "__main__":
    main()
