"""python benchmarks/crop.py [PIPELINE...]: a 1 MP crop's share of the time for 12 MP."""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import isp_sdk

example = isp_sdk.read(Path(__file__).parent.parent / "examples/raw.dng")
frame = replace(example, samples=np.tile(example.samples, (8, 7))[:3000, :4000].copy())


def seconds(name: str, box: str) -> float:
    pipeline, started = isp_sdk.Pipeline.load(name, {"crop.box": box}), time.perf_counter()
    pipeline.run(frame).to_uint8()
    return time.perf_counter() - started


for name in sys.argv[1:] or ["hybridevs"]:
    part, whole = min(seconds(name, "1500,1000,1000,1000") for _ in range(3)), seconds(name, "none")
    print(f"{name}: {part:.2f} s of {whole:.2f} s, {part / whole:.2f}")
