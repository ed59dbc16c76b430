"""The networks that `isp train --preset` builds."""

from typing import Any

from isp_sdk.core.errors import ConfigError, suggest
from isp_sdk.network.architecture import AnyArchitecture, Architecture, Blocks, PaperArchitecture
from isp_sdk.network.denoising import Denoising
from isp_sdk.tools.training.exposures import NoiseRange

_CONV: Blocks = ("conv",)
_BMT: Blocks = ("bmt",)
_STRONG_NOISE_PASSES = 5  # further ones refine detail that strong noise hides


def _demosaicer(
    full: tuple[Blocks, ...], smoothing: tuple[int, ...], picked: int, **others: Any
) -> dict[str, Any]:
    passes = (*full, *(_CONV,) * picked)
    smoothing += (0,) * (len(passes) - len(smoothing))
    return {
        "task": "demosaic",
        "reach": 4,
        "probes": 48,
        "filters": 128,
        "feedback": 32,
        "passes": passes,
        "picked_passes": picked,
        "bank": True,
        "flat_contrast": 0,
        "level": 0.06,
        # A foot of 3.5 deviations keeps the curve's bend from tinting deep shadows.
        "denoising": Denoising(smoothing=smoothing, fading=0.5, foot_per_read=3.5),
    } | others


def _fast(passes: int) -> dict[str, Any]:
    # Picking costs about as much as one of its passes, so it does not pay at this depth.
    # So does the wider patch, and the pass gains more.
    full = (_BMT, *(_CONV,) * (passes - 1))
    return _demosaicer(full, (2, 4), picked=0, reach=2, probes=32, filters=96)


_FULL, _SMOOTHING = (_CONV, _BMT, _CONV, _CONV, _CONV), (2, 4, 3, 2)
_QUADTREES: tuple[Blocks, ...] = ("quadtree",), _CONV, ("quadtree_nw",), _CONV

PRESETS: dict[str, dict[str, Any]] = {
    "bmtnet": _demosaicer(_FULL, _SMOOTHING, picked=9),
    "bmtnet-large": _demosaicer(_FULL + _QUADTREES, _SMOOTHING, picked=9, encoder=True, views=4),
    "bmtnet-fast": _fast(passes=4),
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
# Every colour is at most a pixel away, so there is less to work out.
_FOR_BAYER = {
    "bmtnet": _demosaicer(_FULL[:3], _SMOOTHING[:2], picked=4),
    "bmtnet-fast": _fast(passes=3),
}


def preset_architecture(preset: str, family: str) -> AnyArchitecture:
    if preset == "paper":
        return PaperArchitecture.model_validate({**PRESETS[preset], "family": family})
    if preset not in PRESETS:
        raise ConfigError(f"There is no preset '{preset}'. {suggest(preset, PRESETS)}")
    shapes = PRESETS | _FOR_BAYER if family == "bayer" else PRESETS
    return Architecture.model_validate({**shapes[preset], "family": family, "width": 64})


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
