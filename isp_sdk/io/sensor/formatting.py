"""A profile as YAML that a person can read and edit."""

import re
from collections import defaultdict
from typing import Any

import numpy as np
import yaml

from isp_sdk.cfa import format_sites
from isp_sdk.io.sensor.parsing import CHANNELS, VERSION
from isp_sdk.io.sensor.profile import Pixels, Profile
from isp_sdk.pipeline.yaml_text import normal_key

_PIXELS_A_LINE = 10


def format_profile(profile: Profile, earlier: str = "") -> str:
    """The comments of the `earlier` text stay, each above the key that it was with."""
    comments = _comments(earlier)
    parts = {"version": VERSION, **profile.parts}
    blocks = ("".join(comments.pop(key, [])) + _block(key, value) for key, value in parts.items())
    text = "".join(blocks)
    return text + "".join(line for lines in comments.values() for line in lines)


def _comments(text: str) -> dict[str, list[str]]:
    by_key: dict[str, list[str]] = defaultdict(list)
    key, waiting = "", []
    for line in text.splitlines():
        if found := re.match(r"([A-Za-z][\w-]*)\s*:", line):
            key = normal_key(found[1])
        if found := re.match(r"""(?:(?:[^'"#]|"[^"]*"|'[^']*')*\s)?(#.*)""", line):
            waiting.append(found[1].rstrip() + "\n")
        if line.strip() and not line.lstrip().startswith("#"):
            by_key[key] += waiting
            waiting = []
    return {**by_key, "": by_key[""] + waiting}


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
