"""The networks that `isp train --preset` builds."""

from typing import Any

from isp_sdk.errors import ConfigError, suggest
from isp_sdk.runtime.architecture import Architecture

_CONV, _BMT, _SHIFTED = ("conv",), ("bmt",), ("bmt_shifted",)
_BAYER_PASSES = 3  # every colour is at most a pixel away, so there is less to work out

PRESETS: dict[str, dict[str, Any]] = {
    "bmtnet": {
        "task": "demosaic",
        "reach": 4,
        "probes": 64,
        "filters": 128,
        "feedback": 48,
        "passes": (_CONV, _BMT, _CONV, _SHIFTED, _CONV, _CONV, _CONV, _CONV),
    },
    "bmtnet-fast": {
        "task": "demosaic",
        "reach": 4,
        "probes": 48,
        "filters": 96,
        "feedback": 32,
        "passes": (_BMT, _CONV),
    },
    "inpainter": {
        "task": "inpaint",
        "reach": 2,
        "probes": 32,
        "filters": 32,
        "feedback": 16,
        "passes": (_CONV,),
    },
}


def preset_architecture(preset: str, family: str) -> Architecture:
    if preset not in PRESETS:
        raise ConfigError(f"There is no preset '{preset}'. {suggest(preset, PRESETS)}")
    shape = {**PRESETS[preset], "family": family, "width": 64}
    if family == "bayer":
        shape["passes"] = shape["passes"][:_BAYER_PASSES]
    return Architecture.model_validate(shape)
