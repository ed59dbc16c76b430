"""How many threads there are, and how the libraries underneath are kept to them."""

import os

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
