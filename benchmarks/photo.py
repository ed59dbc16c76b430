"""Scores photo.yaml on simulated noisy captures, and times its stages.

python benchmarks/photo.py PHOTOS [--side 256] [--only noise|speed]
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

import isp_sdk
from isp_sdk.core.cfa import CFA
from isp_sdk.io.photos import list_photos, read_photo
from isp_sdk.tools.training.scores import psnr
from isp_sdk.tools.training.simulate import SENSOR_GAINS, noisy_capture

Photo = NDArray[np.uint8]

PATTERNS = {
    "HybridEVS": CFA.parse("hybridevs"),
    "Bayer": CFA.parse("rggb"),
    "X-Trans": CFA.parse("GGRGGB/GGBGGR/BRGRBG/GGBGGR/GGRGGB/RBGBRG"),
}


def score(photos: list[Photo], frames: list[isp_sdk.Frame], name: str, **settings: object) -> float:
    overrides = {key.replace("__", "."): value for key, value in settings.items()}
    pipeline = isp_sdk.Pipeline.load(name, {"tone.curve": "none", **overrides})
    return fmean(psnr(pipeline.run(f).to_uint8(), p) for f, p in zip(frames, photos, strict=True))


def noise_table(photos: list[Photo]) -> None:
    print("PSNR in dB: the plain pipeline; photo.yaml; photo.yaml with the noise estimated")
    for pattern, cfa in PATTERNS.items():
        for gain in SENSOR_GAINS if cfa.events else ("low", "high"):
            frames = [noisy_capture(photo, cfa, SENSOR_GAINS[gain]) for photo in photos]
            scores = (
                score(photos, frames, "hybridevs" if cfa.events else "bayer"),
                score(photos, frames, "photo"),
                score(photos, frames, "photo", denoise__noise="estimate"),
            )
            print(f"{pattern:10}{gain:8}", *(f"{value:.2f}" for value in scores))


def speed_table(photos: list[Photo]) -> None:
    print("CPU seconds that each stage adds on 12 MP")
    scene = np.tile(photos[0], (3000 // len(photos[0]) + 1, 4000 // photos[0].shape[1] + 1, 1))
    frame = noisy_capture(scene[:3000, :4000], PATTERNS["HybridEVS"], SENSOR_GAINS["high"])
    steps = np.linspace(0, 1, 33) ** 1.1
    with tempfile.TemporaryDirectory() as folder:
        rows = np.stack(np.meshgrid(steps, steps, steps, indexing="ij")[::-1], axis=-1)
        np.savetxt(f"{folder}/look.cube", rows.reshape(-1, 3), header="LUT_3D_SIZE 33", comments="")
        settings = {"demosaic.model": "linear", "event_inpaint.model": "linear"}
        settings |= {"sharpen.amount": "1", "lut.file": f"{folder}/look.cube"}
        stages = isp_sdk.Pipeline.load("photo", settings).stages
        small = noisy_capture(photos[0], PATTERNS["HybridEVS"], SENSOR_GAINS["high"])
        for name, stage in stages.items():
            small = stage(small)  # loads its kernels
            started = time.process_time()
            frame = isp_sdk.Pipeline([stage]).run(frame, threads=1)
            if name in ("highlights", "glints", "roll_off", "tone", "sharpen", "lut"):
                print(f"{name:12}{time.process_time() - started:.2f}")


def middle(photo: Photo, side: int) -> Photo:
    top, left = (max(size - side, 0) // 2 for size in photo.shape[:2])
    return photo[top : top + side, left : left + side]


def main() -> None:
    tables = {"noise": noise_table, "speed": speed_table}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--side", type=int, default=256, help="of the square from each middle")
    parser.add_argument("--only", choices=tables)
    options = parser.parse_args()
    photos = [middle(read_photo(path), options.side) for path in list_photos(options.photos)]
    for name in [options.only] if options.only else tables:
        tables[name](photos)


if __name__ == "__main__":
    main()
