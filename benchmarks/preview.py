"""Scores and times `preview.yaml` on a 12 MP patchwork of a folder's photos.

    OMP_NUM_THREADS=1 python benchmarks/preview.py PHOTOS

PSNR is against the means of the photo's 2×2 blocks. Times are CPU time on one thread.
"""

import argparse
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import rawpy
from speed import patchwork

import isp_sdk
from isp_sdk.core.cfa import CFA
from isp_sdk.tools.training.simulate import camera_capture

ROUNDS = 3


def cpu_seconds(work, *arguments, **options) -> float:
    started = time.process_time()
    work(*arguments, **options)
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    scene = patchwork(parser.parse_args().photos, 12)
    truth = cv2.resize(scene, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    with tempfile.TemporaryDirectory() as folder:
        isp_sdk.write(camera_capture(scene, CFA.parse("rggb")), bayer := Path(folder, "a.dng"))
        with rawpy.imread(str(bayer)) as raw:
            raw.unpack()
            options = {"demosaic_algorithm": rawpy.DemosaicAlgorithm.AHD, "use_camera_wb": True}
            ahd = cpu_seconds(raw.postprocess, **options)
    print("| pattern | method | dB | s | times AHD's |\n| --- | --- | --- | --- | --- |")
    for pattern in ("hybridevs", "quad-rggb", "rggb"):
        frame = camera_capture(scene, CFA.parse(pattern))
        for method in ("average", "sharp"):
            plain = isp_sdk.Pipeline.load(
                "preview", {"binning.method": method, "tone.curve": "none"}
            )
            psnr = cv2.PSNR(plain.run(frame).to_uint8(), truth)
            run = isp_sdk.Pipeline.load("preview", {"binning.method": method}).run
            ours = np.median([cpu_seconds(run, frame, threads=1) for _ in range(ROUNDS)])
            print(f"| {pattern} | {method} | {psnr:.1f} | {ours:.3f} | {ours / ahd:.2f} |")


if __name__ == "__main__":
    main()
