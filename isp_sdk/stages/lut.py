"""A look, from a `.cube` file."""

from os import PathLike
from pathlib import Path
from typing import ClassVar

import numpy as np
from pydantic import Field, ValidationInfo, field_validator

from isp_sdk.color.cube import read_cube
from isp_sdk.errors import ConfigError
from isp_sdk.frame import Domain
from isp_sdk.geometry import Rect
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step
from isp_sdk.simd import helper, kernel
from isp_sdk.stages.parameters import given_path


class Lut(Stage):
    """Applies a `.cube` file to the finished picture: 1D, 3D (tetrahedrally), or 1D and then 3D."""

    domains: ClassVar = {Domain.DISPLAY: Domain.DISPLAY}

    file: str = Field("none", description="The file's path, or none.")

    @field_validator("file", mode="before")
    @classmethod
    def _sound_file(cls, value: object, info: ValidationInfo) -> object:
        if not isinstance(value, str | PathLike):
            return value
        if str(value).lower() == "none":
            return "none"
        if not (path := given_path(value, info)).is_file():
            raise ValueError(f"there is no file {path}. Give a .cube file's path, or none")
        try:
            read_cube(path)
        except ConfigError as error:
            raise ValueError(str(error)) from error
        return str(path)

    def prepare(self, source: Source) -> Step:
        if self.file == "none":
            return Step(source.metadata)
        tables = read_cube(Path(self.file))

        def apply(samples: Samples, region: Rect) -> Samples:
            out = np.ascontiguousarray(samples)
            for entries, domain in tables:
                look_up = _through_curves if entries.ndim == 2 else _through_cube
                look_up(out.reshape(-1, 3), entries.reshape(-1, 3), len(entries), domain)
            return out.clip(0, 1, out=out)

        return Step(source.metadata, apply, {"file": self.file})


@helper
def _place(value: float, domain: Samples, channel: int, size: int) -> tuple[int, np.float32]:
    """The entry below a value, and the way from it to the next. Past the domain, its edge holds."""
    share = (value - domain[0, channel]) / (domain[1, channel] - domain[0, channel])
    position = (min(share, np.float32(1)) if share > 0 else np.float32(0)) * np.float32(size - 1)
    below = min(int(position), size - 2)
    return below, position - np.float32(below)


@kernel
def _through_curves(pixels: Samples, entries: Samples, size: int, domain: Samples) -> None:
    for pixel in range(len(pixels)):
        for channel in range(3):
            below, way = _place(pixels[pixel, channel], domain, channel, size)
            start = entries[below, channel]
            pixels[pixel, channel] = start + way * (entries[below + 1, channel] - start)


@kernel
def _through_cube(pixels: Samples, entries: Samples, size: int, domain: Samples) -> None:
    """Crosses a cell one axis at a time, the longest way first, so greys use only grey entries."""
    for pixel in range(len(pixels)):
        red, red_way = _place(pixels[pixel, 0], domain, 0, size)
        green, green_way = _place(pixels[pixel, 1], domain, 1, size)
        blue, blue_way = _place(pixels[pixel, 2], domain, 2, size)
        most, least = max(red_way, green_way, blue_way), min(red_way, green_way, blue_way)
        middle = max(min(red_way, green_way), min(max(red_way, green_way), blue_way))
        first = 1 if red_way == most else size if green_way == most else size * size
        last = size * size if blue_way == least else size if green_way == least else 1
        start = (blue * size + green) * size + red
        end = start + (size + 1) * size + 1
        for channel in range(3):
            pixels[pixel, channel] = (
                (np.float32(1) - most) * entries[np.uintp(start), channel]
                + (most - middle) * entries[np.uintp(start + first), channel]
                + (middle - least) * entries[np.uintp(end - last), channel]
                + least * entries[np.uintp(end), channel]
            )
