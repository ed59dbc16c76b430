"""How many threads there are, and how the libraries underneath are kept to them."""

import os
import threading
from contextlib import ContextDecorator, ExitStack
from functools import cached_property

from threadpoolctl import ThreadpoolController

_USED_WITHIN_TILES = (
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)


def available_threads() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def library_limits(threads: int) -> dict[str, str]:
    """Environment variables. Tiles have a thread each already; LibRaw's OpenMP decodes alone."""
    return dict.fromkeys(_USED_WITHIN_TILES, "1") | {"OMP_NUM_THREADS": str(threads)}


class _SingleThreadedBlas(ContextDecorator):
    """BLAS's threads spin while they wait for each other, which on a busy CPU stalls a frame.

    Its setting is the whole process's, so the last run to end gives the app's own back.
    """

    def __init__(self) -> None:
        self._lock, self._runs, self._limit = threading.Lock(), 0, ExitStack()

    @cached_property
    def _libraries(self) -> ThreadpoolController:
        return ThreadpoolController().select(user_api="blas")  # too slow to seek for each frame

    def __enter__(self) -> None:
        with self._lock:
            if not self._runs:
                self._limit.enter_context(self._libraries.limit(limits=1))
            self._runs += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._runs -= 1
            if not self._runs:
                self._limit.close()


single_threaded_blas = _SingleThreadedBlas()
