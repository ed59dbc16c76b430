"""Keeps a plugin's mistakes from passing as ours, or as a picture."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isp_sdk.errors import InputError, IspError
from isp_sdk.frame import Domain
from isp_sdk.geometry import Rect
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

    def apply(samples: NDArray[Any], region: Rect) -> Samples:
        with blaming(name, stage):
            assert step.apply
            started = time.perf_counter()
            result = np.asarray(step.apply(samples, region), np.float32)
            seconds.append(time.perf_counter() - started)
            shape = region.reduced(step.reduction).shape
            expected = shape if gives.is_mosaic else (*shape, 3)
            if result.shape != expected:
                raise ValueError(f"it gave {result.shape} in place of {expected}")
            return result if result.flags.writeable else result.copy()

    return replace(step, apply=apply)
