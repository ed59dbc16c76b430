"""A profile from its YAML, with every value checked."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from isp_sdk.cfa import CFA, MAX_PERIOD, parse_sites
from isp_sdk.errors import ConfigError, suggest
from isp_sdk.geometry import MAX_SIDE
from isp_sdk.io.sensor.profile import (
    KELVINS,
    MAX_DEFECTS,
    MAX_GAIN,
    MAX_ILLUMINANTS,
    Illuminant,
    Pixels,
    Profile,
    Table,
    is_invertible,
)
from isp_sdk.layout import Layout, parse_size
from isp_sdk.pipeline.config import built_in_name
from isp_sdk.pipeline.yaml_text import Section, parse_yaml

VERSION = 1
MAX_BYTES = 16 << 20
CHANNELS = ("red", "green", "blue")

_LARGEST_CODE = 2.0**32
_NAMED_LIGHTS = {"a": 2856, "tl84": 4000, "d50": 5003, "d55": 5503, "d65": 6504, "d75": 7504}


def built_in_profiles() -> dict[str, Path]:
    folder = Path(str(files("isp_sdk.calibration")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def find_profile(name: str | PathLike[str]) -> Path:
    """An existing file wins over a built-in of the same name."""
    path, built_in = Path(name), built_in_profiles()
    if path.exists() and not path.is_dir():
        return path
    stem = built_in_name(path.name).replace("_", "-")
    if path.name != str(name) or stem not in built_in:
        raise ConfigError(
            f"{name}: no such sensor profile. Check the path, make one with `isp calibrate`, "
            f"or name a built-in: {', '.join(built_in)}."
        )
    return built_in[stem]


def read_profile_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            return stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(
            f"{path}: can't be read ({error.strerror}). Name a sensor profile that can."
        ) from error


def parse_profile(contents: bytes, source: str) -> Profile:
    """A file without a version is version 1, and always will be."""
    # libyaml, because a list of defects can run to megabytes.
    document = parse_yaml(contents, source, MAX_BYTES, yaml.CBaseLoader) or Section(source)
    if not isinstance(document, Section) or {"stages", "algorithms"} & set(document):
        raise ConfigError(
            f"{source}: not a sensor profile. `isp calibrate` makes one, "
            "and `isp calibrate import` converts a tuning file."
        )
    version = str(document.pop("version", VERSION)).removesuffix(".0")
    if version != str(VERSION):
        raise ConfigError(
            f"{document.places['version']}: this release reads sensor profiles of version "
            f"{VERSION}, not '{version}'. Correct it, or upgrade isp-sdk."
        )
    profile = Profile(**_values(document, _PARSERS))
    with _at(source):
        _check_whole(profile)
    return profile


def parse_kelvin(value: Any) -> float:
    """
    >>> parse_kelvin("3200 K"), parse_kelvin("D65")
    (3200.0, 6504.0)
    """
    text = _text(value).lower()
    try:
        return _number(_NAMED_LIGHTS.get(text, text.removesuffix("k")), *KELVINS)
    except ValueError as error:
        raise ValueError(f"{error}, or one of {', '.join(_NAMED_LIGHTS).upper()}") from error


class _PlacedError(ConfigError):
    """Already names its line."""


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except _PlacedError:
        raise
    except (ValueError, ConfigError) as error:
        cause = str(error).replace("--", "")  # the keys are named as the flags are
        stop = "" if cause.endswith((".", "?")) else "."
        raise _PlacedError(f"{place}: {cause}{stop}") from error


def _values(section: Any, parsers: Mapping[str, Callable[[Any], Any]]) -> dict[str, Any]:
    if not isinstance(section, Section):
        raise ValueError(f"write it as keys with values: {', '.join(parsers)}")
    values = {}
    for key, value in section.items():
        with _at(f"{section.places[key]}: {key}"):
            if key not in parsers:
                raise ValueError(f"there is no such key. {suggest(key, parsers)}")
            if value not in ("", "~", "null"):
                values[key] = parsers[key](value)
    return values


def _check_whole(profile: Profile) -> None:
    profile.layout_under(Layout())
    if profile.cfa and profile.events:
        profile.cfa.with_events(profile.events)
    depth = profile.level_bits or profile.depth
    top = profile.white or (2**depth - 1 if depth else np.inf)
    if profile.black is not None and profile.black.max() >= top:
        raise ValueError(f"black must lie below the white level, {top:g}")
    if len(defects := profile.defects):
        if not profile.size:
            raise ValueError("a list of pixels needs the frame's size. Add 'size: WxH'")
        if (outside := (defects >= profile.size[::-1]).any(axis=1)).any():
            row, column = defects[outside][0]
            raise ValueError(f"the pixel {row},{column} lies outside the frame. Write row,column")


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("give one value, not a list")
    return value.strip()


def _numbers(value: Any, low: float, high: float) -> Table:
    if isinstance(value, str) and value.count(",") > 1:
        value = value.split(",")
    try:
        numbers = np.array(value, np.float64)
    except (ValueError, TypeError):
        numbers = np.empty(0)
    if not (numbers.size and (numbers >= low).all() and (numbers <= high).all()):
        several = "numbers, in rows of one length," if isinstance(value, list) else "a number"
        raise ValueError(f"give {several} from {low:.13g} to {high:.13g}")
    return numbers


def _number(value: Any, low: float, high: float) -> float:
    if (number := _numbers(value, low, high)).ndim:
        raise ValueError("give one number, not a list")
    return float(number)


def _integer(value: Any, low: int, high: int) -> int:
    if (number := _number(value, low, high)) % 1:
        raise ValueError("give a whole number")
    return int(number)


def _layout_word(value: Any, key: str) -> Any:
    given: dict[str, Any] = {key: _text(value)}
    return getattr(Layout(**given), key)


def _cfa(value: Any) -> CFA:
    return CFA.parse("/".join(map(_text, value)) if isinstance(value, list) else _text(value))


def _black(value: Any) -> Table:
    black = _numbers(value, -_LARGEST_CODE, _LARGEST_CODE)
    if black.ndim not in (0, 2) or max(black.shape, default=1) > MAX_PERIOD:
        raise ValueError(
            f"give one number, or a tile's rows such as [[64, 65], [65, 64]], up to {MAX_PERIOD}"
        )
    return np.atleast_2d(black)


def _imbalance(value: Any) -> Table:
    gains = _numbers(value, 1 / MAX_GAIN, MAX_GAIN)
    if gains.ndim not in (2, 4) or max(gains.shape[:2]) > MAX_PERIOD:
        raise ValueError(f"give a tile's rows, up to {MAX_PERIOD}, with a gain or a grid a site")
    return gains if gains.ndim == 4 else gains[..., None, None]


def _shading(value: Any) -> Table:
    gains = partial(_numbers, low=1 / MAX_GAIN, high=MAX_GAIN)
    grids = _values(value, dict.fromkeys(CHANNELS, gains))
    if len(grids) < 3 or len({grid.shape for grid in grids.values()}) > 1 or grids["red"].ndim != 2:
        raise ValueError("give red, green and blue, each as rows of gains, all of one size")
    return np.dstack([grids[name] for name in CHANNELS])


def _gains(value: Any) -> tuple[float, ...]:
    if (gains := _numbers(value, 0.01, 100)).shape != (3,):
        raise ValueError("give red, green and blue: [2.1, 1, 1.6]")
    return tuple(gains.tolist())


def _matrix(value: Any) -> Table:
    if (entries := _numbers(value, -20, 20)).size != 9:
        raise ValueError("give three rows of three numbers")
    matrix = entries.reshape(3, 3)
    if np.abs(matrix.sum(axis=1) - 1).max() > 0.05 or not is_invertible(matrix):
        raise ValueError("give an invertible one whose rows each sum to 1, so that white stays")
    return matrix


def _color(value: Any) -> tuple[Illuminant, ...]:
    parsers = {"kelvin": parse_kelvin, "gains": _gains, "matrix": _matrix}
    entries = value if isinstance(value, list) else [value]
    if len(entries) > MAX_ILLUMINANTS:
        raise ValueError(f"keep at most {MAX_ILLUMINANTS} illuminants")
    lights = tuple(Illuminant(**_values(entry, parsers)) for entry in entries)
    if len(lights) > 1 and any(light.gains is None or light.matrix is None for light in lights):
        raise ValueError("each of several illuminants needs its gains and its matrix")
    kelvins = [light.kelvin for light in lights if light.kelvin]
    if len(set(kelvins)) < len(kelvins):
        raise ValueError("two illuminants have the same kelvin. Keep one")
    return lights


def _pixels(value: Any) -> Pixels:
    text = re.sub(r"[,;()\[\]']", " ", str(value))
    numbers = text.split()
    if len(numbers) > 2 * MAX_DEFECTS:
        raise ValueError(f"keep at most {MAX_DEFECTS:,} pixels")
    if len(numbers) % 2 or re.search(r"[^0-9\s]|\d{6}", text):
        raise ValueError("give row,column pairs: 12,40 97,311")
    return np.array(numbers, np.intp).reshape(-1, 2)


def _size(value: Any) -> tuple[int, int]:
    size = parse_size("x".join(map(_text, value)) if isinstance(value, list) else _text(value))
    if not 1 <= min(size) <= max(size) <= MAX_SIDE:
        raise ValueError(f"give a width and a height from 1 to {MAX_SIDE}")
    return size


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "camera": _text,
    "size": _size,
    "format": partial(_layout_word, key="format"),
    "bits": partial(_integer, low=1, high=32),
    "align": partial(_layout_word, key="align"),
    "stride": partial(_integer, low=1, high=2**31),
    "offset": partial(_integer, low=0, high=2**40),
    "cfa": _cfa,
    "events": lambda value: (
        None if str(value).lower() == "auto" else parse_sites(str(value).replace("'", ""))
    ),
    "level_bits": partial(_integer, low=1, high=32),
    "black": _black,
    "white": partial(_number, low=1e-6, high=_LARGEST_CODE),
    "exposure": partial(_number, low=-32, high=32),
    "shot_noise": partial(_number, low=0, high=1),
    "read_noise": partial(_number, low=0, high=1),
    "color": _color,
    "imbalance": _imbalance,
    "shading": _shading,
    "hot_pixels": _pixels,
    "dead_pixels": _pixels,
}
