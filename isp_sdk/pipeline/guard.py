"""Keeps a plugin's mistakes from passing as ours, or as a picture."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.errors import InputError, IspError
from isp_sdk.core.frame import Domain
from isp_sdk.core.geometry import Rect
from isp_sdk.kernels.bands import as_bands
from isp_sdk.pipeline.stage import Samples, Stage, Step


@contextmanager
def blaming(name: str, stage: Stage) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        module = type(stage).__module__
        if isinstance(error, IspError | MemoryError) or module.startswith("isp_sdk."):
            raise
        raise InputError(
            f"the stage '{name}' ({module}) failed with {error!r}. Tell its author."
        ) from error


def guarded(name: str, stage: Stage, step: Step, gives: Domain, seconds: list[float]) -> Step:
    """Also adds the time of each tile to `seconds`."""

    def apply(samples: NDArray[Any], region: Rect) -> Iterator[Samples]:
        assert step.apply
        shape = region.reduced(step.reduction).shape
        expected, rows = shape if gives.is_mosaic else (*shape, 3), 0
        with blaming(name, stage):
            started = time.perf_counter()
            for result in as_bands(step.apply(samples, region)):
                band = np.asarray(result, np.float32)
                seconds.append(time.perf_counter() - started)
                rows += len(band) if band.ndim else 0
                if band.shape[1:] != expected[1:] or rows > shape[0]:
                    raise ValueError(f"it gave {band.shape} in place of {expected}")
                yield band if band.flags.writeable else band.copy()
                started = time.perf_counter()
            if rows < shape[0]:
                raise ValueError(f"it gave {rows} rows in place of {shape[0]}")

    return replace(step, apply=apply)
