"""Checks and times the CUDA path at 3840×2160, for docs/graph.md. It needs the [gpu] extra.

python benchmarks/cuda.py PHOTOS [--model NAME]

The frame is a simulated HybridEVS capture at medium gain. Times are wall-clock medians, and
include the copies to and from the device.
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np
from graph import NOISES, App, Bench, as_raw10, codes_of
from speed import patchwork, seconds

from isp_sdk import Pipeline
from isp_sdk.color.yuv import yuv420
from isp_sdk.network.cuda import uses_cuda

SHAPE = 2160, 3840
ALONE = {"demosaic.temporal": False}
SETTINGS = {
    "denoised over time": {},
    "of single frames": ALONE,
    "of those without stuck_pixels": ALONE | {"stuck_pixels.strength": 0},
}


def milliseconds(function, *arguments):
    return 1000 * np.median([seconds(lambda: function(*arguments)) for _ in range(10)][2:])


def streams(frame, model):
    for name, settings in SETTINGS.items():
        pictures, times = [], []
        for device in ("cuda", "cpu"):
            pipeline = Pipeline.load("hybridevs", model | settings, device=device)
            stream = pipeline.stream(frame)
            pictures.append(np.empty(stream.shape, np.uint8))
            times.append(milliseconds(stream.process, frame, pictures[-1]))
        print(
            f"a stream {name}: {times[0]:.0f} ms on CUDA, {times[1]:.0f} on the CPU; "
            f"they agree to {cv2.PSNR(*pictures):.1f} dB"
        )


def camera(bench, raw, model):
    sensor = bench.sensor(SHAPE, NOISES["medium"], packed=True)
    pipeline = bench.pipeline("photo", **model)
    app = App(bench.model(pipeline, sensor, "nv12", accelerator=True), cuda=True)
    luma = yuv420(pipeline.run(sensor.frame(raw)).to_uint8())[0]
    agreement = cv2.PSNR(app(raw)["pixels"][: SHAPE[0]], luma)
    print(f"photo.yaml, RAW10 to NV12: {milliseconds(app, raw):.0f} ms; luma {agreement:.1f} dB")


def main(options, folder):
    uses_cuda("cuda")  # raises the cause, if it can't
    bench, model = Bench(options, folder), {"demosaic.model": options.model}
    scene = patchwork(options.path, SHAPE[1] ** 2 * 3 / 4 / 1e6)  # as wide, and 4:3
    codes = codes_of(scene[: SHAPE[0]], NOISES["medium"])
    streams(bench.sensor(SHAPE, NOISES["medium"]).frame(codes), model)
    camera(bench, as_raw10(codes), model)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("path", type=Path)
    parser.add_argument("--model", default="bmtnet")
    parser.set_defaults(set=[])
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args(), scratch)
