"""Scores HDR captures in the sun and in the shade, and measures what they cost.

python benchmarks/hdr.py PHOTOS [--only ROW...] [--set KEY=VALUE]

Captures are simulated from the middle 384×320 of each photo, whose left third is sunlit and whose
right third is 7 stops darker. The sensor is plain Quad Bayer of 10 bits, with 6,000 electrons at
white and 2 of read noise. The pipeline stops before `tone`. The lighting is divided out, and each
third is scored as an sRGB picture.
"""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from bursts import Photo, middle

import isp_sdk
from isp_sdk.color.transfer import srgb_encode
from isp_sdk.core.cfa import FAMILIES
from isp_sdk.io.photos import list_photos, read_photo
from isp_sdk.tools.hdr_scene import exposed, lit, uneven_light
from isp_sdk.tools.training.scores import psnr

QUAD, STOPS = FAMILIES["quad"], 7
Capture = Callable[[Photo, int], isp_sdk.Frame | Sequence[isp_sdk.Frame]]
"""From a photo and a seed."""


def before_tone(name: str, settings: dict[str, str]) -> isp_sdk.Pipeline:
    stages = isp_sdk.Pipeline.load(name, settings).stages
    return isp_sdk.Pipeline(list(stages.values())[: list(stages).index("tone")])


def sun_and_shade(light: np.ndarray, photo: Photo) -> tuple[float, float]:
    """The scores of a linear result, in dB."""
    width = photo.shape[1]
    even = (light / uneven_light(width, STOPS)).clip(0, 1)
    shown = np.rint(255 * srgb_encode(even)).astype(np.uint8)
    sun, shade = np.s_[:, : width // 3], np.s_[:, -(width // 3) :]
    return psnr(shown[sun], photo[sun]), psnr(shown[shade], photo[shade])


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.photos = [middle(read_photo(p)) for p in list_photos(options.photos)[:: options.every]]
        self.settings = dict(text.split("=", 1) for text in options.set)
        self.pipeline = before_tone("quad_bayer", self.settings)

    def scores(self, capture: Capture) -> str:
        each = [
            sun_and_shade(self.pipeline.run(capture(photo, seed)).samples, photo)
            for seed, photo in enumerate(self.photos)
        ]
        return "{:.2f} dB in the sun, {:.2f} in the shade".format(*np.mean(each, axis=0))

    def one_exposure(self) -> str:
        return self.scores(lambda photo, seed: exposed(lit(photo, STOPS), QUAD, seed=seed))


def main() -> None:
    rows = ["one_exposure"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--only", nargs="+", choices=rows, default=rows)
    parser.add_argument("--every", type=int, default=1, help="Take every nth photo.")
    parser.add_argument("--set", action="append", default=[], metavar="STAGE.PARAM=VALUE")
    bench = Bench(options := parser.parse_args())
    for row in options.only:
        print(f"{row.replace('_', ' ')}: {getattr(bench, row)()}", flush=True)


if __name__ == "__main__":
    main()
