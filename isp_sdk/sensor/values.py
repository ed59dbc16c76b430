"""The kinds of value in a profile, as pydantic types. They take YAML's scalars as text."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from annotated_types import GroupedMetadata, Interval, Len
from pydantic import (
    AfterValidator,
    BeforeValidator,
    PlainValidator,
    StringConstraints,
    ValidationError,
    WrapValidator,
)

from isp_sdk.core.buffers.layout import Layout, parse_size
from isp_sdk.core.cfa import MAX_PERIOD, Site, parse_events, parse_pattern
from isp_sdk.core.companding import parse_companding
from isp_sdk.core.errors import ConfigError
from isp_sdk.core.geometry import MAX_SIDE
from isp_sdk.core.quad_exposures import parse_quad_exposures
from isp_sdk.core.shot import ANALOGUE_GAINS
from isp_sdk.core.stated_levels import BALANCE_LIMITS
from isp_sdk.sensor.profile import KELVINS, MAX_DEFECTS, MAX_GAIN, MAX_JUNK_LINES, is_invertible

LARGEST_CODE = 2.0**32
_NAMED_LIGHTS = {"a": 2856, "tl84": 4000, "d50": 5003, "d55": 5503, "d65": 6504, "d75": 7504}


def expecting(what: str) -> WrapValidator:
    """Words pydantic's complaints as a remedy. One of ours from further in is more exact."""

    def validate(value: Any, handler: Callable[[Any], Any]) -> Any:
        try:
            return handler(value)
        except ValidationError as error:
            if error.errors()[0]["type"] == "value_error":
                raise
            raise ValueError(f"give {what}") from error

    return WrapValidator(validate)


@dataclass(frozen=True)
class Within(GroupedMetadata):
    low: float
    high: float
    kind: str = "a number"

    def __iter__(self) -> Iterator[Any]:
        yield Interval(ge=self.low, le=self.high)
        yield BeforeValidator(_number)
        yield expecting(f"{self.kind} from {self.low:.13g} to {self.high:.13g}")


def whole(low: int, high: int) -> Within:
    return Within(low, high, "a whole number")


def _number(value: Any) -> Any:
    """Python's spellings, so that `1e3` is a whole number too. pydantic refuses the rest."""
    try:
        return float(value)
    except (TypeError, ValueError):
        return value


def _parsed_by(parse: Callable[[Any], Any]) -> PlainValidator:
    """For a value that a flag of the same name also gives."""

    def validate(value: Any) -> Any:
        try:
            return parse(value)
        except ConfigError as error:
            raise ValueError(str(error).replace("--", "")) from error

    return PlainValidator(validate)


def _text(value: Any, joiner: str = "") -> str:
    if joiner and isinstance(value, list):
        return joiner.join(map(_text, value))
    if not isinstance(value, str):
        raise ValueError("give one value, not a list")
    return value.strip()


def _size(value: Any) -> tuple[int, int]:
    size = parse_size(_text(value, "x"))
    if not 1 <= min(size) <= max(size) <= MAX_SIDE:
        raise ValueError(f"give a width and a height from 1 to {MAX_SIDE}")
    return size


def _pixels(value: Any) -> Any:
    """Not item by item, since a list can hold a million."""
    text = re.sub(r"[,;()\[\]']", " ", str(value))
    numbers = text.split()
    if len(numbers) > 2 * MAX_DEFECTS:
        raise ValueError(f"keep at most {MAX_DEFECTS:,} pixels")
    if len(numbers) % 2 or re.search(r"[^0-9\s]|\d{6}", text):
        raise ValueError("give row,column pairs: 12,40 97,311")
    return np.array(numbers, np.intp).reshape(-1, 2)


def _kelvin(value: Any) -> Any:
    text = _text(value).lower()
    return _NAMED_LIGHTS.get(text, text.removesuffix("k"))


def _array(rows: Any) -> Any:
    try:
        return np.array(rows)
    except ValueError as error:
        raise ValueError("give rows of one length") from error


def _listed(value: Any) -> Any:
    return value.split(",") if isinstance(value, str) else value


def _nine(value: Any) -> Any:
    return _array(_listed(value)).ravel().tolist()


def _keeping_white(entries: list[float]) -> Any:
    matrix = np.reshape(entries, (3, 3))
    if np.abs(matrix.sum(axis=1) - 1).max() > 0.05 or not is_invertible(matrix):
        raise ValueError("give an invertible one whose rows each sum to 1, so that white stays")
    return matrix


def _as_tile(value: Any) -> Any:
    return [[value]] if isinstance(value, str) else value


def _as_grids(value: Any) -> Any:
    """A site's one gain is a grid of one point."""
    rows = _array(value)
    return rows[..., None, None].tolist() if rows.ndim == 2 else value


Text = Annotated[str, StringConstraints(strip_whitespace=True), expecting("one value, not a list")]
Size = Annotated[tuple[int, int], _parsed_by(_size)]
Format = Annotated[Any, _parsed_by(lambda value: Layout(format=_text(value)))]
"""A `Layout`, since a format's name may tell the depth, the pattern and the size as well."""
Align = Annotated[str, _parsed_by(lambda value: Layout(align=_text(value)).align)]
Pattern = Annotated[Any, _parsed_by(lambda value: parse_pattern(_text(value, "/")))]
AnalogueGain = Annotated[float, Within(*ANALOGUE_GAINS)]
JunkLines = Annotated[int, whole(0, MAX_JUNK_LINES)]
Sites = Annotated[tuple[Site, ...] | None, _parsed_by(parse_events)]
Exposures = Annotated[Any, _parsed_by(parse_quad_exposures)]
Knees = Annotated[Any, _parsed_by(parse_companding)]
Depth = Annotated[int, whole(1, 32)]
Noise = Annotated[float, Within(0, 1)]
Kelvin = Annotated[
    float,
    Within(*KELVINS, kind=f"one of {', '.join(_NAMED_LIGHTS).upper()}, or a number"),
    BeforeValidator(_kelvin),
]
_Balance = Annotated[float, Within(*BALANCE_LIMITS)]
Gains = Annotated[
    tuple[_Balance, _Balance, _Balance],
    BeforeValidator(_listed),
    expecting("red, green and blue: [2.1, 1, 1.6]"),
]

# These are validated as lists, and then held as NumPy arrays.
PixelList = Annotated[Any, PlainValidator(_pixels)]
Matrix = Annotated[
    list[Annotated[float, Within(-20, 20)]],
    Len(9, 9),
    BeforeValidator(_nine),
    expecting("three rows of three numbers"),
    AfterValidator(_keeping_white),
]
_Code = Annotated[float, Within(-LARGEST_CODE, LARGEST_CODE)]
Black = Annotated[
    list[Annotated[list[_Code], Len(1, MAX_PERIOD)]],
    Len(1, MAX_PERIOD),
    BeforeValidator(_as_tile),
    expecting(f"one number, or a tile's rows such as [[64, 65], [65, 64]], up to {MAX_PERIOD}"),
    AfterValidator(_array),
]
_Gain = Annotated[float, Within(1 / MAX_GAIN, MAX_GAIN)]
_Grid = Annotated[list[Annotated[list[_Gain], Len(1)]], Len(1)]
Grid = Annotated[_Grid, expecting("rows of gains"), AfterValidator(_array)]
Imbalance = Annotated[
    list[Annotated[list[_Grid], Len(1, MAX_PERIOD)]],
    Len(1, MAX_PERIOD),
    BeforeValidator(_as_grids),
    expecting(f"a tile's rows, up to {MAX_PERIOD}, with a gain or a grid a site"),
    AfterValidator(_array),
]
