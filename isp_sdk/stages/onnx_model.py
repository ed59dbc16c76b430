"""Runs a network of the user's own."""

import math
from dataclasses import replace
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field, ValidationInfo, field_validator

from isp_sdk.color.transfer import srgb_decode, srgb_encode
from isp_sdk.core.errors import ConfigError, IspError
from isp_sdk.core.frame import Domain
from isp_sdk.core.geometry import Rect
from isp_sdk.filters.borders import extend
from isp_sdk.network.cuda import uses_cuda
from isp_sdk.network.onnx_engine import OnnxEngine, open_session
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step
from isp_sdk.stages.parameters import given_path

DomainName = Literal["mosaic", "camera_rgb", "linear_rgb", "display"]


class OnnxModel(Stage):
    """Runs your ONNX model: float32, 1 × channels × H × W in and out, at any H and W."""

    model: str = Field(description="The file's path.")
    takes: DomainName = Field("linear_rgb", description="A mosaic has 1 channel, and the rest 3.")
    gives: Literal["same"] | DomainName = Field("same", description="camera_rgb, for a demosaicer.")
    encoding: Literal["linear", "srgb"] = Field(
        "linear", description="srgb encodes before the model, and decodes after."
    )
    halo: int = Field(
        32, ge=0, le=512, description="Pixels that it looks around; too few leave seams."
    )
    alignment: int = Field(
        1, ge=1, le=256, description="Pixels that H and W must be a multiple of."
    )

    @field_validator("model", mode="before")
    @classmethod
    def _existing_file(cls, value: object, info: ValidationInfo) -> object:
        if not isinstance(value, str | PathLike):
            return value
        if not (path := given_path(value, info)).is_file():
            raise ValueError(f"there is no file {path}")
        return str(path)

    @property
    def domains(self) -> dict[Domain, Domain]:  # type: ignore[override]
        gives = self.takes if self.gives == "same" else self.gives
        return {Domain[self.takes.upper()]: Domain[gives.upper()]}

    def prepare(self, source: Source) -> Step:
        session = _session(
            self.model, uses_cuda(source.device), Path(self.model).stat().st_mtime_ns
        )
        cfa, stays_mosaic = source.metadata.cfa, self.domains[source.domain].is_mosaic
        alignment = math.lcm(self.alignment, *(cfa.shape if cfa else ()))

        def apply(samples: Samples, region: Rect) -> Samples:
            height, width = region.shape
            margins = (0, -height % alignment), (0, -width % alignment)
            if cfa:
                planes = extend(samples, cfa, cfa.shape, margins)[None]
            else:
                planes = np.pad(samples, (*margins, (0, 0)), "edge").transpose(2, 0, 1)
            planes = (
                srgb_encode(planes) if self.encoding == "srgb" else np.ascontiguousarray(planes)
            )
            expected = (1, 1 if stays_mosaic else 3, *planes.shape[1:])
            try:
                result = session.run(None, {session.get_inputs()[0].name: planes[None]})[0]
            except Exception as error:  # ONNX Runtime's errors share no base class
                raise self._misfit(f"it fails on {planes[None].shape}: {error}") from error
            if result.shape != expected:
                raise self._misfit(f"it gives {result.shape} in place of {expected}")
            pixels = result[0].transpose(1, 2, 0)[:height, :width]
            pixels = (
                srgb_decode(pixels)
                if self.encoding == "srgb"
                else pixels.astype(np.float32, order="C")
            )
            return pixels[..., 0] if stays_mosaic else pixels

        metadata = source.metadata if stays_mosaic else replace(source.metadata, cfa=None)
        applied = {"provider": session.get_providers()[0]}
        return Step(metadata, apply, applied, self.halo, alignment, OnnxEngine.largest_tile)

    def _misfit(self, cause: str) -> ConfigError:
        return ConfigError(
            f"{self.model}: {' '.join(cause.split())}. Export it with a free height and width, "
            "and check takes, gives and alignment."
        )


@lru_cache(maxsize=4)
def _session(path: str, cuda: bool, _modified: int) -> Any:
    try:
        return open_session(path, cuda)
    except IspError:
        raise
    except Exception as error:
        raise ConfigError(
            f"{path}: ONNX Runtime can't load it ({error}). Export it again."
        ) from error
