"""Times our pipelines against LibRaw's AHD, in turn, in one run.

    python benchmarks/speed.py PHOTOS [--megapixels 12]

The frame is a patchwork of the folder's photos, so that it is detailed all over. Run it on an
otherwise idle machine.
"""

import argparse
import itertools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import rawpy
from numpy.typing import NDArray

import isp_sdk
from isp_sdk.cfa import CFA
from isp_sdk.io.photos import list_photos, read_photo
from isp_sdk.training.simulate import camera_capture

PATCH = 256
CASES = (
    ("hybridevs", "hybridevs", "bmtnet"),
    ("hybridevs", "hybridevs", "bmtnet-fast"),
    ("hybridevs", "hybridevs", "linear"),
    ("hybridevs", "preview", ""),
    ("rggb", "bayer", "bmtnet"),
    ("rggb", "bayer", "bmtnet-fast"),
)


def patchwork(folder: Path, megapixels: float) -> NDArray[np.uint8]:
    height = round((megapixels * 1e6 * 3 / 4) ** 0.5)
    width = height * 4 // 3
    patches = itertools.cycle(read_photo(path)[:PATCH, :PATCH] for path in list_photos(folder))
    rows = [
        np.hstack([next(patches) for _ in range(0, width, PATCH)]) for _ in range(0, height, PATCH)
    ]
    return np.vstack(rows)[:height, :width]


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def ahd_seconds(path: Path) -> float:
    with rawpy.imread(str(path)) as raw:
        raw.unpack()
        ahd = rawpy.DemosaicAlgorithm.AHD
        return seconds(lambda: raw.postprocess(demosaic_algorithm=ahd, use_camera_wb=True))


def developing(frame: isp_sdk.Frame, pipeline: str, model: str) -> Callable[[], object]:
    loaded = isp_sdk.Pipeline.load(pipeline, {"demosaic.model": model} if model else {})
    return lambda: loaded.run(frame).to_uint8()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--megapixels", type=float, default=12)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    scene = patchwork(options.photos, options.megapixels)
    print(f"{scene.shape[1]}x{scene.shape[0]}, medians of {options.rounds}\n")
    print("| pipeline | model | ours, s | AHD, s | ratio |\n| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        bayer = Path(folder, "bayer.dng")
        isp_sdk.write(camera_capture(scene, CFA.parse("rggb")), bayer)
        for cfa, pipeline, model in CASES:
            developing(
                camera_capture(scene[:64, :64], CFA.parse(cfa)), pipeline, model
            )()  # warms up
            work = developing(camera_capture(scene, CFA.parse(cfa)), pipeline, model)
            rounds = [(seconds(work), ahd_seconds(bayer)) for _ in range(options.rounds)]
            ours, theirs = np.median(rounds, axis=0)
            ratio = ours / theirs
            print(f"| `{pipeline}.yaml` | {model} | {ours:.2f} | {theirs:.2f} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
