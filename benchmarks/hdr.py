"""Scores HDR captures in the sun and in the shade, and measures what they cost.

python benchmarks/hdr.py PHOTOS [--only ROW...] [--every N] [--camera] [--set KEY=VALUE]

Captures are simulated from 384×320 of each photo, 64 pixels from its top and left. The left third
is sunlit, and the right third 7 stops darker. The sensor is plain Quad Bayer of 10 bits, with 6,000
electrons at white and 2 of read noise. The pipeline stops before `tone`. The lighting is divided
out, and each third is scored as an sRGB picture. The filters pass sRGB's primaries or, with
`--camera`, overlap as a real camera's do.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from bursts import Photo, ratios, seconds

import isp_sdk
from isp_sdk.color.transfer import srgb_encode
from isp_sdk.core.cfa import FAMILIES
from isp_sdk.core.companding import parse_companding
from isp_sdk.core.layers import Layers
from isp_sdk.core.quad_exposures import QuadExposures
from isp_sdk.io.photos import list_photos, read_photo
from isp_sdk.sensor.recognise import recognise
from isp_sdk.tools.hdr_scene import bracket, exposed, lit, uneven_light
from isp_sdk.tools.training.scores import psnr

QUAD, STOPS = FAMILIES["quad"], 7
EXPOSURES = QuadExposures(16, 4, 4, 1)
KNEES = parse_companding("0,0;2048,2048;3040,65536;4095,1048575")
Capture = Callable[[Photo, int], isp_sdk.Frame | Sequence[isp_sdk.Frame]]
"""From a photo and a seed."""


def cropped(photo: Photo) -> Photo:
    return np.ascontiguousarray(photo[: 64 + 320, : 64 + 384][-320:, -384:])


def before_tone(name: str, settings: dict[str, str]) -> isp_sdk.Pipeline:
    stages = isp_sdk.Pipeline.load(name, settings).stages
    return isp_sdk.Pipeline(list(stages.values())[: list(stages).index("tone")])


def sun_and_shade(light: np.ndarray, photo: Photo, stops: float = STOPS) -> tuple[float, float]:
    """The scores of a linear result, in dB."""
    width = photo.shape[1]
    even = (light / uneven_light(width, stops)).clip(0, 1)
    shown = np.rint(255 * srgb_encode(even)).astype(np.uint8)
    sun, shade = np.s_[:, : width // 3], np.s_[:, -(width // 3) :]
    return psnr(shown[sun], photo[sun]), psnr(shown[shade], photo[shade])


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.photos = [
            cropped(read_photo(p)) for p in list_photos(options.photos)[:: options.every]
        ]
        self.settings = dict(text.split("=", 1) for text in options.set)
        self.exposed = partial(exposed, cfa=QUAD, camera=options.camera)
        self.pipeline = before_tone("quad_bayer", self.settings)

    def scores(self, capture: Capture) -> str:
        each = [
            sun_and_shade(self.pipeline.run(capture(photo, seed)).samples, photo)
            for seed, photo in enumerate(self.photos)
        ]
        return "{:.2f} dB in the sun, {:.2f} in the shade".format(*np.mean(each, axis=0))

    def evenly_lit(self) -> str:
        """Without noise, and with each third at full scale: the most that the network can give."""
        runs = (
            self.pipeline.run(self.exposed(lit(p, 0), bits=14, noise=None)) for p in self.photos
        )
        each = [sun_and_shade(r.samples, p, 0) for r, p in zip(runs, self.photos, strict=True)]
        return "{:.2f} dB in the left third, {:.2f} in the right".format(*np.mean(each, axis=0))

    def one_exposure(self) -> str:
        return self.scores(lambda photo, seed: self.exposed(lit(photo, STOPS), seed=seed))

    def quad_exposures(self) -> str:
        return self.scores(
            lambda photo, seed: self.exposed(lit(photo, STOPS), exposure=EXPOSURES, seed=seed)
        )

    def inexact_ratios(self) -> str:
        """The same is stated, and the sensor is up to 8% off."""

        def capture(photo: Photo, seed: int) -> isp_sdk.Frame:
            frame = self.exposed(
                lit(photo, STOPS), exposure=QuadExposures(17.2, 4.2, 3.8, 1), seed=seed
            )
            return isp_sdk.Frame.raw(
                frame.samples, replace(frame.metadata, quad_exposures=EXPOSURES)
            )

        return self.scores(capture)

    def bracket(self, exposures: Sequence[float] = (1, 4, 16)) -> str:
        """Handheld."""
        frames = partial(bracket, exposures=exposures, **self.exposed.keywords)
        return self.scores(lambda photo, seed: frames(lit(photo, STOPS), seed=seed))

    def bracket_from_the_middle(self) -> str:
        """As cameras order it. The reference is clipped in the sun."""
        return self.bracket((4, 1, 16))

    def companded(self) -> str:
        """Without noise."""
        return self.scores(
            lambda photo, _: self.exposed(lit(photo, STOPS), companding=KNEES, noise=None)
        )

    def recognised(self) -> str:
        """With no exposures stated, under a tag of quads and under one of Bayer."""
        counts = Counter[str]()
        for seed, photo in enumerate(self.photos):
            frame = self.exposed(lit(photo, STOPS), exposure=EXPOSURES, seed=seed)
            for name, tag in FAMILIES.items():
                untold = replace(frame.metadata, cfa=tag, quad_exposures=None, layers=Layers())
                found = recognise(isp_sdk.Frame.raw(frame.samples, untold)).quad_exposures
                counts[name] += bool(found and np.allclose(found, EXPOSURES, rtol=0.1))
        return ", ".join(f"{n} of {len(self.photos)} tagged as {tag}" for tag, n in counts.items())

    def cost(self) -> str:
        """Of 12 MP on one thread, to a finished picture, so with the HDR frame's local tone."""
        strip = np.hstack([lit(cv2.resize(photo, (384, 320)), STOPS) for photo in self.photos[:4]])
        frames = [self.exposed(strip, exposure=each) for each in (1, EXPOSURES)]
        frames = [
            isp_sdk.Frame.raw(np.tile(f.samples, (10, 3))[:3000, :4000].copy(), f.metadata)
            for f in frames
        ]
        lines = ["quad exposures against one"]
        for name in ("quad_bayer", "photo"):
            run = partial(isp_sdk.Pipeline.load(name, self.settings).run, threads=1)
            times = [[seconds(partial(run, frame)) for frame in frames] for _ in range(2)]
            plain, merged = np.min(times, axis=0)
            lines.append(f"{name}.yaml: {ratios(merged, plain)}")
        return "\n  ".join(lines)


def main() -> None:
    rows = ["one_exposure", "quad_exposures", "inexact_ratios", "companded", "recognised", "cost"]
    rows += ["evenly_lit", "bracket", "bracket_from_the_middle"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--only", nargs="+", choices=rows, default=rows)
    parser.add_argument("--every", type=int, default=1, help="Take every nth photo.")
    parser.add_argument("--camera", action="store_true", help="With overlapping filters.")
    parser.add_argument("--set", action="append", default=[], metavar="STAGE.PARAM=VALUE")
    bench = Bench(options := parser.parse_args())
    for row in options.only:
        print(f"{row.replace('_', ' ')}: {getattr(bench, row)()}", flush=True)


if __name__ == "__main__":
    main()
