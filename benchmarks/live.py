"""What statistics and automatic exposure add to a preview's time, on one thread."""

import time
from pathlib import Path

import numpy as np

import isp_sdk
from isp_sdk.api.statistics import FrameStatistics

_ROUNDS = 5


def milliseconds(work):
    times = []
    for _ in range(_ROUNDS):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return 1000 * min(times)


def main():
    tile = isp_sdk.read(Path(__file__).parents[1] / "examples/raw.dng").samples
    codes = np.ascontiguousarray(np.tile(tile, (8, 7))[:3000, :4000])
    frame = isp_sdk.Frame.from_array(
        codes, "hybridevs", 512, 16383, exposure_time=0.01, analogue_gain=1
    )
    stream = isp_sdk.Pipeline.load("preview").stream(frame, "nv12", threads=1)
    out = np.empty(stream.shape, np.uint8)
    control = isp_sdk.AutoExposure((1e-4, 1 / 30), (1, 16))

    def read_all():
        seen = FrameStatistics(frame)
        return seen.histogram, seen.means, seen.clipped, seen.focus

    for name, work in {
        "a 12 MP preview": lambda: stream.process(frame, out),
        "of which sampling": lambda: FrameStatistics(frame),
        "sampling and all four statistics": read_all,
        "sampling and AutoExposure.update": lambda: control.update(FrameStatistics(frame)),
    }.items():
        print(f"{name:34}{milliseconds(work):7.1f} ms")


if __name__ == "__main__":
    main()
