"""A profile from its YAML, with every value checked."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from isp_sdk.core.buffers.layout import Layout
from isp_sdk.core.built_ins import built_in_files, find_file
from isp_sdk.core.errors import ConfigError
from isp_sdk.core.yaml_text import Section, check_version, parse_yaml
from isp_sdk.sensor.by_gain import entries_of
from isp_sdk.sensor.profile import VERSION, Profile

MAX_BYTES = 16 << 20
MAX_VALUES = 500_000  # shading for 32 lights takes 105,000 on a Raspberry Pi 5's grid


def built_in_profiles() -> dict[str, Path]:
    return built_in_files("isp_sdk.calibration")


def find_profile(name: str | PathLike[str]) -> Path:
    if path := find_file(name, built_in := built_in_profiles()):
        return path
    raise ConfigError(
        f"{name}: no such sensor profile. Check the path, make one with `isp calibrate`, "
        f"or name a built-in: {', '.join(built_in)}."
    )


def parse_profile(contents: bytes, source: str) -> Profile:
    from pydantic import ValidationError

    from isp_sdk.sensor.schema import Document

    # libyaml, because a list of defects can run to megabytes.
    document = parse_yaml(contents, source, MAX_BYTES, yaml.CBaseLoader, MAX_VALUES)
    document = document or Section(source)
    if not isinstance(document, Section) or {"stages", "algorithms"} & set(document):
        raise ConfigError(
            f"{source}: not a sensor profile. `isp calibrate` makes one, "
            "and `isp calibrate import` converts a tuning file."
        )
    check_version(document, "sensor profiles", VERSION)
    document.pop("version", None)  # each has only added keys, so none needs a migration
    try:
        profile = Profile(**Document.model_validate(document).parts())
        _check_whole(profile)
    except ValidationError as error:
        problem = error.errors()[0]
        raise _fault(_place(document, problem), problem["ctx"]["error"]) from error
    except (ValueError, ConfigError) as error:
        raise _fault(source, str(error).replace("--", "")) from error  # keys are named as flags
    folder, size = Path(source).resolve().parent, profile.size or (0, 0)
    return profile.with_patterns(lambda file: replace(file, folder=folder, size=size))


def parse_kelvin(text: str) -> float:
    """
    >>> parse_kelvin("3200 K"), parse_kelvin("D65")
    (3200.0, 6504.0)
    """
    from pydantic import TypeAdapter, ValidationError

    from isp_sdk.sensor.values import Kelvin

    try:
        return float(TypeAdapter(Kelvin).validate_python(text))
    except ValidationError as error:
        raise ValueError(error.errors()[0]["ctx"]["error"]) from error


def _place(document: Section, problem: Any) -> str:
    """The file, the line and the innermost key on the way to a value at fault."""
    place, value = document.place, document
    for step in (*problem["loc"], problem["ctx"].get("key")):
        if isinstance(value, Section) and step in value:
            place, value = f"{value.places[step]}: {step}", value[step]
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
    return place


def _fault(place: str, cause: object) -> ConfigError:
    return ConfigError(f"{place}: {cause}{'' if str(cause).endswith(('.', '?')) else '.'}")


def _check_whole(profile: Profile) -> None:
    profile.layout_under(Layout())
    if profile.cfa and profile.events:
        profile.cfa.with_events(profile.events)
    depth = profile.level_bits or profile.depth
    top = 2**depth - 1 if depth else np.inf
    if curve := profile.companding:
        if curve.top_code > top:
            raise ValueError(f"the companding {curve} goes past the last code of {depth} bits")
        top = float(curve.table[-1])
    top = profile.white or top
    exposures = profile.quad_exposures
    if exposures and exposures.differ and profile.cfa and profile.cfa.family != "quad":
        raise ValueError(f"the quad_exposures {exposures} need quads, such as 'cfa: quad-rggb'")
    entries = entries_of(profile)
    if any(entry.black is not None and entry.black.max() >= top for entry in entries):
        raise ValueError(f"black must lie below the white level, {top:g}")
    if len({entry.analogue_gain for entry in entries}) < len(entries):
        raise ValueError(
            "other_gains repeats a gain. The keys outside it are for gain 1, "
            "unless 'analogue_gain' says otherwise"
        )
    if not profile.size and any(entry.fixed_pattern for entry in entries):
        raise ValueError("fixed_pattern needs the frame's size. Add 'size: WxH'")
    if profile.other_shading and not profile.lit_shadings:
        raise ValueError("other_shading needs 'shading' and its 'shading_white_balance' too")
    if len({one.table.shape for one in profile.lit_shadings}) > 1:
        raise ValueError("give every light's shading as grids of one size")
    if len(defects := profile.defects):
        if not profile.size:
            raise ValueError("a list of pixels needs the frame's size. Add 'size: WxH'")
        if (outside := (defects >= profile.size[::-1]).any(axis=1)).any():
            row, column = defects[outside][0]
            raise ValueError(f"the pixel {row},{column} lies outside the frame. Write row,column")
