"""Starts local workers. It imports nothing heavy, so a command can call it before loading numba."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from isp_sdk.core.threads import available_threads, library_limits

IDLE_WORKER_BYTES = 300 << 20
_MOST_STARTED_EARLY = 4  # it is not yet known how many files there are

_started_early: list[subprocess.Popen[bytes]] = []


def worker_count(cores: int, memory: int, files: int) -> int:
    """One for each core and, in a long batch, one more to overlap reading and writing."""
    return max(1, min(cores + (files > 4 * cores), memory // (2 * IDLE_WORKER_BYTES)))


def start_worker() -> subprocess.Popen[bytes]:
    """Or hands over one that `head_start` has started."""
    with suppress(IndexError):
        return _started_early.pop()
    return _new_process()


def reap(process: subprocess.Popen[bytes]) -> int:
    with suppress(OSError), process:
        process.kill()
    return process.wait()


@contextmanager
def head_start(threads: int | None, memory_gib: float) -> Iterator[None]:
    """Lets workers load their libraries while the coordinator loads its own and lists the files."""
    count = worker_count(threads or available_threads(), int(memory_gib * 2**30), files=0)
    try:
        _started_early.extend(_new_process() for _ in range(min(count, _MOST_STARTED_EARLY)))
        yield
    finally:
        while _started_early:
            reap(_started_early.pop())


def _new_process() -> subprocess.Popen[bytes]:
    # Not multiprocessing, which would run the caller's own script again.
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "isp_sdk.tools.batch.worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | library_limits(1) | {"PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,  # Ctrl-C is the coordinator's to handle
    )
