"""The networks that `isp train --preset` builds."""

from typing import Any

from isp_sdk.core.errors import ConfigError, suggest
from isp_sdk.network.architecture import AnyArchitecture, Architecture, PaperArchitecture
from isp_sdk.network.denoising import Denoising
from isp_sdk.tools.training.noisy import NoiseRange

_CONV, _BMT, _SHIFTED = ("conv",), ("bmt",), ("bmt_shifted",)
_BAYER_PASSES = 3  # every colour is at most a pixel away, so there is less to work out
_STRONG_NOISE_PASSES = 5  # further ones refine detail that strong noise hides

_BMTNET: dict[str, Any] = {
    "task": "demosaic",
    "reach": 4,
    "probes": 64,
    "filters": 128,
    "feedback": 48,
    "passes": (_CONV, _BMT, _CONV, _SHIFTED, _CONV, _CONV, _CONV, _CONV),
}

PRESETS: dict[str, dict[str, Any]] = {
    "bmtnet": _BMTNET,
    "bmtnet-large": {
        **_BMTNET,
        "passes": (*_BMTNET["passes"], ("quadtree",), _CONV, ("quadtree_nw",), _CONV),
        "encoder": True,
        "views": 4,
    },
    "bmtnet-fast": {
        "task": "demosaic",
        "reach": 4,
        "probes": 48,
        "filters": 96,
        "feedback": 32,
        "passes": (_BMT + _CONV, _CONV + _CONV),
    },
    "paper": {"task": "demosaic", "widths": (32, 64, 128)},
    "inpainter": {
        "task": "inpaint",
        "reach": 2,
        "probes": 32,
        "filters": 32,
        "feedback": 16,
        "passes": (_CONV,),
    },
}


def preset_architecture(preset: str, family: str) -> AnyArchitecture:
    if preset == "paper":
        return PaperArchitecture.model_validate({**PRESETS[preset], "family": family})
    if preset not in PRESETS:
        raise ConfigError(f"There is no preset '{preset}'. {suggest(preset, PRESETS)}")
    shape = {**PRESETS[preset], "family": family, "width": 64}
    if family == "bayer":
        shape["passes"] = shape["passes"][:_BAYER_PASSES]
    return Architecture.model_validate(shape)


def denoising_form(shape: AnyArchitecture, noise: NoiseRange) -> Architecture:
    """The same demosaicer, with the parts that denoise."""
    if not isinstance(shape, Architecture) or shape.task != "demosaic":
        raise ConfigError("Only the bmtnet presets can denoise. Leave --denoise out.")
    if shape.denoising:
        return shape
    if noise == "faint":  # without noise it is the same network, so it loses nothing by starting
        denoising = Denoising(smoothing=(0,) * len(shape.passes), corrects_measured=False)
        return shape.model_copy(update={"denoising": denoising})
    passes = shape.passes[: _STRONG_NOISE_PASSES if noise == "strong" else None]
    # Smoothing needs a first estimate before it, and does best with a pass after it.
    spacings = (0, 2, 4, 3) if len(passes) >= _STRONG_NOISE_PASSES else (2, 4)
    denoising = Denoising(smoothing=(spacings + (0,) * len(passes))[: len(passes)])
    # Flat regions are where noise shows most, so no pass leaves them out.
    return shape.model_copy(update={"passes": passes, "denoising": denoising, "flat_contrast": 0.0})
