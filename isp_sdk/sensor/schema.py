"""The keys of a profile's file: one model for each version, which gives today's `Profile`."""

from typing import Annotated, Any, Self

import numpy as np
from annotated_types import Len
from pydantic import BaseModel, BeforeValidator, ConfigDict, field_validator, model_validator
from pydantic_core import PydanticCustomError

from isp_sdk.core.errors import suggest
from isp_sdk.sensor import values
from isp_sdk.sensor.profile import MAX_ILLUMINANTS, Illuminant, Profile, Table


class _Keys(BaseModel):
    """Every key is optional, and one that is left blank counts as absent."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, section: Any) -> Any:
        if not isinstance(section, dict):
            raise ValueError(f"write it as keys with values: {', '.join(cls.model_fields)}")
        for key in section:
            if key not in cls.model_fields:
                context = {
                    "key": key,
                    "error": f"there is no such key. {suggest(key, cls.model_fields)}",
                }
                raise PydanticCustomError("value_error", "{error}", context)
        return {key: value for key, value in section.items() if value not in ("", "~", "null")}


class Light(_Keys):
    kelvin: values.Kelvin | None = None
    gains: values.Gains | None = None
    matrix: values.Matrix | None = None


class Shading(_Keys):
    red: values.Grid | None = None
    green: values.Grid | None = None
    blue: values.Grid | None = None

    @model_validator(mode="after")
    def _of_one_size(self) -> Self:
        if self.red is None or len({np.shape(grid) for _, grid in self}) > 1:
            raise ValueError("give red, green and blue, each as rows of gains, all of one size")
        return self

    def table(self) -> Table:
        return np.dstack([grid for _, grid in self])


Lights = Annotated[
    list[Light],
    Len(0, MAX_ILLUMINANTS),
    BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
    values.expecting(f"at most {MAX_ILLUMINANTS} illuminants"),
]


class Version1(_Keys):
    camera: values.Text | None = None
    size: values.Size | None = None
    format: values.Format | None = None
    bits: values.Depth | None = None
    align: values.Align | None = None
    stride: Annotated[int, values.whole(1, 2**31)] | None = None
    offset: Annotated[int, values.whole(0, 2**40)] | None = None
    cfa: values.Pattern | None = None
    events: values.Sites = None
    level_bits: values.Depth | None = None
    black: values.Black | None = None
    white: Annotated[float, values.Within(1e-6, values.LARGEST_CODE)] | None = None
    exposure: Annotated[float, values.Within(-32, 32)] | None = None
    shot_noise: values.Noise | None = None
    read_noise: values.Noise | None = None
    color: Lights | None = None
    imbalance: values.Imbalance | None = None
    shading: Shading | None = None
    hot_pixels: values.PixelList = None
    dead_pixels: values.PixelList = None

    @field_validator("color")
    @classmethod
    def _can_be_interpolated(cls, lights: list[Light]) -> list[Light]:
        if len(lights) > 1 and any(one.gains is None or one.matrix is None for one in lights):
            raise ValueError("each of several illuminants needs its gains and its matrix")
        kelvins = [light.kelvin for light in lights if light.kelvin]
        if len(set(kelvins)) < len(kelvins):
            raise ValueError("two illuminants have the same kelvin. Keep one")
        return lights

    def profile(self) -> Profile:
        parts = dict(self)
        if self.color is not None:
            parts["color"] = tuple(Illuminant(**dict(light)) for light in self.color)
        if self.shading is not None:
            parts["shading"] = self.shading.table()
        return Profile(**parts)


VERSIONS = {"1": Version1}
"""A released version's model never changes what it accepts. A new version adds its own."""
