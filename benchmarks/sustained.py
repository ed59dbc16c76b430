"""Whether a stream and a batch keep their pace and their memory. Linux only.

python benchmarks/sustained.py stream
python benchmarks/sustained.py batch [--files 40] [--repeat 1]
"""

import argparse
import os
import resource
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import isp_sdk

CAPTURE = Path(__file__).parent.parent / "examples/raw.dng"


def resident_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def stream(frames: int) -> None:
    codes = isp_sdk.read(CAPTURE).samples[:240, :320]
    frame = isp_sdk.Frame.from_array(codes, "hybridevs", 512, 16383)
    running = isp_sdk.Pipeline.load("hybridevs", {"demosaic.model": "bmtnet-fast"}).stream(
        frame, "nv12"
    )
    out = np.empty(running.shape, np.uint8)
    print(
        "| frames | median, ms | 99th percentile, ms | resident, MiB |\n| --- | --- | --- | --- |"
    )
    for quarter in range(1, 5):
        seconds = []
        for index in range(frames // 4):
            started = time.perf_counter()
            running.process(frame, out, exposure=index % 10 / 10)
            seconds.append(time.perf_counter() - started)
        median, worst = 1000 * np.percentile(seconds, [50, 99])
        print(f"| to {quarter * frames // 4} | {median:.1f} | {worst:.1f} | {resident_mib():.0f} |")


def batch(files: int, repeat: int, model: str) -> None:
    small = isp_sdk.read(CAPTURE)
    frame = isp_sdk.Frame(
        np.tile(small.samples, (repeat, repeat)), small.domain, replace(small.metadata, crop=None)
    )
    pipeline = isp_sdk.Pipeline.load("hybridevs", {"demosaic.model": model})
    pipeline.run(small)
    print("| files | batch, s | in memory, s | rate | peak of a worker, of the coordinator, MiB |")
    print("| --- | --- | --- | --- | --- |")
    for count in (files, 10 * files):
        with tempfile.TemporaryDirectory() as folder:
            isp_sdk.write(frame, f"{folder}/in/0.dng")
            for index in range(1, count):
                os.link(f"{folder}/in/0.dng", f"{folder}/in/{index}.dng")
            started, peaks = time.perf_counter(), [0.0]
            isp_sdk.run_batch(
                f"{folder}/in",
                f"{folder}/out",
                pipeline,
                progress=lambda _, p=peaks: p.append(max(p.pop(), resident_mib())),
            )
            taken = time.perf_counter() - started
        started = time.perf_counter()
        for _ in range(files):
            pipeline.run(frame).to_uint8()
        in_memory = (time.perf_counter() - started) * count / files
        worker = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
        print(
            f"| {count} | {taken:.1f} | {in_memory:.1f} | {in_memory / taken:.0%} | "
            f"{worker:.0f}, {peaks[0]:.0f} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["stream", "batch"])
    parser.add_argument("--frames", type=int, default=2000)
    parser.add_argument("--files", type=int, default=40, help="then ten times as many")
    parser.add_argument(
        "--repeat", type=int, default=1, help="copies of the 600×400 example a side"
    )
    parser.add_argument("--model", default="bmtnet")
    options = parser.parse_args()
    if options.what == "stream":
        stream(options.frames)
    else:
        batch(options.files, options.repeat, options.model)


if __name__ == "__main__":
    main()
