"""`Pipeline` and `Picture`: where stages, the runner and the writers meet."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike

import numpy as np
from numpy.typing import NDArray

from isp_sdk.errors import ConfigError, about
from isp_sdk.frame import Domain, Frame
from isp_sdk.io.pixels import picture_pixels
from isp_sdk.io.writing import Depth, write
from isp_sdk.metadata import Metadata
from isp_sdk.pipeline.config import find_pipeline, load_stages
from isp_sdk.pipeline.runner import Progress, accepted_domains, available_threads, run_stages
from isp_sdk.pipeline.stage import Stage


@dataclass(frozen=True, eq=False)
class Picture(Frame):
    """A pipeline's result. `samples` keep the sensor's orientation; the methods turn it."""

    def to_uint8(self) -> NDArray[np.uint8]:
        """H × W × 3, RGB."""
        return picture_pixels(self, np.uint8)

    def save(
        self, path: str | PathLike[str], *, depth: Depth | None = None, quality: int = 95
    ) -> None:
        """The extension picks the format. An earlier file is replaced whole or not at all."""
        write(self, path, depth=depth, quality=quality)


class Pipeline:
    """A checked chain of stages. It holds no state, so threads can share one."""

    def __init__(self, stages: Mapping[str, Stage]) -> None:
        accepted_domains(stages)
        self._stages = dict(stages)

    @classmethod
    def load(
        cls, pipeline: str | PathLike[str], overrides: Mapping[str, object] | None = None
    ) -> Pipeline:
        """From a file or a built-in's name. Overrides are `{"stage.parameter": value}`."""
        path = find_pipeline(pipeline)
        stages = load_stages(path, overrides or {})
        try:
            return cls(stages)
        except ConfigError as error:
            raise ConfigError(f"{path}: {error}") from error

    def run(
        self, frame: Frame, *, threads: int | None = None, progress: Progress | None = None
    ) -> Picture:
        """Never changes `frame`. `progress` is called with the fraction done."""
        if threads is not None and threads < 1:
            raise ConfigError("threads must be at least 1.")
        with about(frame.metadata.source):
            result = run_stages(self._stages, frame, threads or available_threads(), progress)
        metadata = result.metadata
        if result.domain in (Domain.LINEAR_RGB, Domain.DISPLAY):
            for opcode in metadata.opcodes:
                if opcode.correction:
                    metadata = metadata.noting(
                        f"its opcode {opcode.name} is skipped: no lens_shading stage."
                    )
            metadata = replace(
                metadata, opcodes=tuple(o for o in metadata.opcodes if not o.correction)
            )
        return Picture(result.samples, result.domain, metadata)


def in_camera_colours(pipeline: Pipeline) -> Pipeline:
    """Without the stages that leave the camera's own RGB, which a DNG leaves to its reader."""
    finished = {Domain.LINEAR_RGB, Domain.DISPLAY}
    stages = pipeline._stages.items()
    return Pipeline(
        {name: stage for name, stage in stages if not set(stage.domains.values()) <= finished}
    )


def fitting_pipeline(metadata: Metadata) -> str:
    """The built-in for a capture that has been recognised."""
    if metadata.cfa is None:
        return "linear.yaml"
    if metadata.cfa.family != "quad":
        return "bayer.yaml"
    if metadata.gamma_encoded:
        return "mipi2024.yaml"
    return "hybridevs.yaml" if metadata.cfa.events else "quad_bayer.yaml"
