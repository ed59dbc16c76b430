"""Times this checkout against another, in turn, each in a process of its own.

Run as a script, it is such a process. It then uses only the public API, which every release has.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import isp_sdk


def ratio_to(
    python: Path, capture: Path, model: str, threads: int | None, rounds: int
) -> tuple[float, float]:
    """The median seconds here and with the other `python`. With one thread, they are CPU time."""
    command = [__file__, str(capture), model, json.dumps(threads)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    pipes["env"] = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # 0.2's would spin, and flatter us
    with (
        subprocess.Popen([sys.executable, *command], **pipes) as ours,
        subprocess.Popen([python, *command], **pipes) as theirs,
    ):
        for process in (ours, theirs):
            process.stdout.readline()  # both are warm before either is timed
        seconds = [[_timed(process) for process in (ours, theirs)] for _ in range(rounds)]
    return tuple(np.median(seconds, axis=0))


def _timed(process: subprocess.Popen) -> float:
    print(file=process.stdin, flush=True)
    return float(process.stdout.readline())


def _serve(capture: str, model: str, threads: int | None) -> None:
    frame, clock = isp_sdk.read(capture), time.process_time if threads == 1 else time.perf_counter
    pipeline = isp_sdk.Pipeline.load("hybridevs", {"demosaic.model": model}, device="cpu")
    while True:
        started = clock()
        pipeline.run(frame, threads=threads).to_uint8()
        print(clock() - started, flush=True)
        if not sys.stdin.readline():
            return


if __name__ == "__main__":
    _serve(sys.argv[1], sys.argv[2], json.loads(sys.argv[3]))
