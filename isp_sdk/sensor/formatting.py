"""A profile as YAML that a person can read and edit."""

from typing import Any

import numpy as np
import yaml

from isp_sdk.core.cfa import format_sites
from isp_sdk.sensor.profile import CHANNELS, VERSION, Pixels, Profile

_PIXELS_A_LINE = 10


def format_profile(profile: Profile) -> str:
    return "".join(format_parts(profile).values())


def format_parts(profile: Profile) -> dict[str, str]:
    """Each key's lines, in the file's usual order."""
    parts = {"cfa" if key == "monochrome" else key: value for key, value in profile.parts.items()}
    parts |= {"cfa": profile.pattern} if "cfa" in parts else {}
    return {key: _block(key, value) for key, value in {"version": VERSION, **parts}.items()}


def _block(key: str, value: Any) -> str:
    if key.endswith("_pixels"):
        return f"{key}: {_pixel_lines(value)}\n"
    plain = _plain(_as_written(key, value))
    style = None if isinstance(plain, list | dict) else False
    return yaml.safe_dump(
        {key: plain}, default_flow_style=style, sort_keys=False, width=4096, allow_unicode=True
    )


def _as_written(key: str, value: Any) -> Any:
    if key == "size":
        return "{}x{}".format(*value)
    if key in ("cfa", "companding"):
        return str(value)
    if key == "fixed_pattern":
        return value.name
    if key == "events":
        return format_sites(value)
    if key == "junk_edges":
        return {edge: lines for edge, lines in value._asdict().items() if lines}
    if key == "black" and np.ptp(value) == 0:
        return value.item(0)
    if key == "imbalance" and value[0, 0].size == 1:
        return value[..., 0, 0]
    if key == "shading":
        return dict(zip(CHANNELS, np.moveaxis(value, 2, 0), strict=True))
    if key == "other_shading":
        return [{"white_balance": gains, **_as_written("shading", table)} for gains, table in value]
    if key in ("color", "other_gains"):
        return [
            {name: _as_written(name, v) for name, v in entry._asdict().items() if v is not None}
            for entry in value
        ]
    return value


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
