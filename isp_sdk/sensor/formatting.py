"""A profile as YAML that a person can read and edit."""

from typing import Any

import numpy as np
import yaml

from isp_sdk.core.cfa import format_sites
from isp_sdk.sensor.parsing import CHANNELS, VERSION
from isp_sdk.sensor.profile import Pixels, Profile

_PIXELS_A_LINE = 10


def format_profile(profile: Profile) -> str:
    return "".join(format_parts(profile).values())


def format_parts(profile: Profile) -> dict[str, str]:
    """Each key's lines, in the file's usual order."""
    return {key: _block(key, value) for key, value in {"version": VERSION, **profile.parts}.items()}


def _block(key: str, value: Any) -> str:
    if key.endswith("_pixels"):
        return f"{key}: {_pixel_lines(value)}\n"
    if key == "size":
        value = "{}x{}".format(*value)
    elif key == "cfa":
        value = str(value)
    elif key == "events":
        value = format_sites(value)
    elif key == "black" and np.ptp(value) == 0:
        value = value.item(0)
    elif key == "imbalance" and value[0, 0].size == 1:
        value = value[..., 0, 0]
    elif key == "shading":
        value = dict(zip(CHANNELS, np.moveaxis(value, 2, 0), strict=True))
    elif key == "color":
        value = [{k: v for k, v in light._asdict().items() if v is not None} for light in value]
    plain = _plain(value)
    style = None if isinstance(plain, list | dict) else False
    return yaml.safe_dump(
        {key: plain}, default_flow_style=style, sort_keys=False, width=4096, allow_unicode=True
    )


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return int(value) if value.is_integer() else float(f"{value:.8g}")
    return value


def _pixel_lines(pixels: Pixels) -> str:
    pairs = [f"{row},{column}" for row, column in pixels.tolist()]
    starts = range(0, len(pairs), _PIXELS_A_LINE)
    lines = "".join("\n  " + " ".join(pairs[start : start + _PIXELS_A_LINE]) for start in starts)
    return "|" + lines if pairs else "[]"
