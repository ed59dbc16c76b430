"""The keys of a profile's file, in the current version."""

from typing import Annotated, Any, Self

import numpy as np
from annotated_types import Len
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from isp_sdk.core.cfa import MONO, parse_pattern
from isp_sdk.core.errors import suggest
from isp_sdk.sensor import values
from isp_sdk.sensor.pattern_file import PatternFile
from isp_sdk.sensor.profile import (
    CHANNELS,
    MAX_GAINS,
    MAX_ILLUMINANTS,
    AtGain,
    Edges,
    Illuminant,
    LitShading,
    Table,
)

_PatternName = Annotated[values.Text, AfterValidator(lambda name: PatternFile(name))]


class _Keys(BaseModel):
    """A key that is left blank counts as absent. A required key's description asks for it."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, section: Any) -> Any:
        if not isinstance(section, dict):
            raise ValueError(f"write it as keys with values: {', '.join(cls.model_fields)}")
        for key in section:
            if key not in cls.model_fields:
                fault = f"there is no such key. {suggest(key, cls.model_fields)}"
                context = {"key": key, "error": fault}
                raise PydanticCustomError("value_error", "{error}", context)
        given = {key: value for key, value in section.items() if value not in ("", "~", "null")}
        for key, field in cls.model_fields.items():
            if field.is_required() and key not in given:
                raise ValueError(f"give each entry {field.description}")
        return given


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
        if self.red is None or len({np.shape(getattr(self, name)) for name in CHANNELS}) > 1:
            raise ValueError("give red, green and blue, each as rows of gains, all of one size")
        return self

    def table(self) -> Table:
        return np.dstack([getattr(self, name) for name in CHANNELS])


def _entries(most: int, noun: str) -> tuple[Any, ...]:
    """For a list of sections. A single one may be written without the list."""
    return (
        Len(0, most),
        BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
        values.expecting(f"at most {most} {noun}"),
    )


class JunkEdges(_Keys):
    top: values.JunkLines = 0
    bottom: values.JunkLines = 0
    left: values.JunkLines = 0
    right: values.JunkLines = 0


class OtherGain(_Keys):
    analogue_gain: values.AnalogueGain = Field(description="its analogue_gain")
    black: values.Black | None = None
    shot_noise: values.Noise | None = None
    read_noise: values.Noise | None = None
    fixed_pattern: _PatternName | None = None


class OtherShading(Shading):
    white_balance: values.Gains = Field(description="the white_balance of its light: [2.1, 1, 1.6]")


class Document(_Keys):
    camera: values.Text | None = None
    size: values.Size | None = None
    format: values.Format | None = None
    bits: values.Depth | None = None
    align: values.Align | None = None
    stride: Annotated[int, values.whole(1, 2**31)] | None = None
    offset: Annotated[int, values.whole(0, 2**40)] | None = None
    cfa: values.Pattern | None = None
    events: values.Sites = None
    quad_exposures: values.Exposures = None
    companding: values.Knees = None
    junk_edges: JunkEdges | None = None
    analogue_gain: values.AnalogueGain | None = None
    level_bits: values.Depth | None = None
    black: values.Black | None = None
    white: Annotated[float, values.Within(1e-6, values.LARGEST_CODE)] | None = None
    exposure: Annotated[float, values.Within(-32, 32)] | None = None
    shot_noise: values.Noise | None = None
    read_noise: values.Noise | None = None
    fixed_pattern: _PatternName | None = None
    other_gains: Annotated[list[OtherGain], *_entries(MAX_GAINS, "gains")] | None = None
    color: Annotated[list[Light], *_entries(MAX_ILLUMINANTS, "illuminants")] | None = None
    imbalance: values.Imbalance | None = None
    shading_white_balance: values.Gains | None = None
    shading: Shading | None = None
    other_shading: Annotated[list[OtherShading], *_entries(MAX_ILLUMINANTS, "lights")] | None = None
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

    def parts(self) -> dict[str, Any]:
        """As `Profile`'s fields."""
        parts = dict(self)
        if named := self.format:
            implied = {"size": named.size, "bits": named.bits, "cfa": parse_pattern(named.pattern)}
            parts |= {key: parts[key] or value for key, value in implied.items()}
            parts["format"] = named.format
        if parts["cfa"] == MONO:
            parts |= {"cfa": None, "monochrome": True}
        if self.color is not None:
            parts["color"] = tuple(Illuminant(**dict(light)) for light in self.color)
        if self.shading is not None:
            parts["shading"] = self.shading.table()
        gains = (AtGain(**dict(entry)) for entry in self.other_gains or ())
        shadings = (LitShading(one.white_balance, one.table()) for one in self.other_shading or ())
        return parts | {
            "junk_edges": self.junk_edges and Edges(**dict(self.junk_edges)),
            "other_gains": tuple(gains) or None,
            "other_shading": tuple(shadings) or None,
        }
