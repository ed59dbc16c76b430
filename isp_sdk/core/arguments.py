"""Checks on the types of public arguments, so that a wrong one is named before it is used."""

import reprlib
from numbers import Real
from os import PathLike
from types import UnionType
from typing import Any

from isp_sdk.core.errors import ConfigError


def wrong_argument(name: str, value: object, wanted: str) -> ConfigError:
    return ConfigError(f"{name} can't be {reprlib.repr(value)}. Give {wanted}.")


def check_type(name: str, value: object, kind: type | UnionType, wanted: str) -> None:
    if not isinstance(value, kind):
        raise wrong_argument(name, value, wanted)


def check_path(name: str, value: object) -> None:
    if not isinstance(value, str | PathLike) or "\0" in str(value):
        raise wrong_argument(name, value, "a path, as text or a Path")


def whole_number(name: str, value: Any) -> int:
    """Takes NumPy's integers too, and floats without a fraction, such as `width * 10 / 8`."""
    if not (isinstance(value, Real) and value % 1 == 0):
        raise wrong_argument(name, value, "a whole number")
    return int(float(value))
