"""The reasons for which a flat field is refused."""

import cv2
import numpy as np
from numpy.polynomial.legendre import legvander2d

from isp_sdk.core.cfa import CFA
from isp_sdk.core.errors import InputError
from isp_sdk.sensor.profile import Table
from isp_sdk.tools.calibrate.captures import NEARLY_WHITE, Floats, Mask
from isp_sdk.tools.calibrate.pictures import masked_thumbnail
from isp_sdk.tools.calibrate.sites import search_tile, site_planes

_DARKEST = 0.03
_DEEPEST_FALLOFF = 16
_LOPSIDED = 1.6
_LUMPY = 0.025
_TEXTURED = 0.025
_DISAGREEING = 0.04
_DEGREE = 6


def not_flat(reason: str) -> InputError:
    return InputError(
        f"this is not a flat field: {reason}. "
        "Fill the frame with an evenly lit diffuser, out of focus."
    )


def _overexposed() -> InputError:
    return InputError("this flat field is clipped. Expose its centre to about 70% of white.")


def check_exposure(light: Floats, cfa: CFA) -> None:
    """Before the event sites are known, so it goes by the majority of the sites."""
    planes = site_planes(light, search_tile(cfa, light.shape))
    bright = np.percentile(np.percentile(planes, 90, axis=(2, 3)), 65)
    if bright >= NEARLY_WHITE:
        raise _overexposed()
    if bright < _DARKEST:
        raise InputError(
            f"this flat field is too dark, at {max(bright, 0):.1%} of white. "
            "Expose its centre to about 70%, and check --bits."
        )


def check_unclipped(blown: Mask) -> None:
    """Stuck pixels are scattered, and clipping is not."""
    side = max(16, min(blown.shape) // 16)
    if cv2.blur(blown.astype(np.float32), (side, side)).max() > 0.1:
        raise _overexposed()


def check_agreement(light: Floats, first: Floats, usable: Mask) -> None:
    own, wanted = (masked_thumbnail(frame, usable, 8).clip(1e-4) for frame in (light, first))
    if np.log(own / wanted).std() > _DISAGREEING:
        raise not_flat("it shows something other than the first frame does")


def check_falloff(response: Table) -> None:
    """A lens darkens the frame smoothly, and about equally on opposite sides."""
    green = response[..., 1]
    y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in green.shape), indexing="ij")
    terms = legvander2d(y.ravel(), x.ravel(), [_DEGREE] * 2)
    terms = terms[:, np.indices([_DEGREE + 1] * 2).sum(axis=0).ravel() <= _DEGREE]
    logs = np.log(green).ravel()
    if (lumps := (logs - terms @ np.linalg.lstsq(terms, logs)[0]).std()) > _LUMPY:
        raise not_flat(f"it departs from a smooth falloff by {lumps:.0%}")
    for sides in (green.mean(axis=0)[[0, -1]], green.mean(axis=1)[[0, -1]]):
        if (ratio := sides.max() / sides.min()) > _LOPSIDED:
            raise not_flat(f"one side is {ratio:.1f} times as bright as the other")
    if (response.max(axis=(0, 1)) > _DEEPEST_FALLOFF * response.min(axis=(0, 1))).any():
        raise InputError(
            f"parts of it are over {_DEEPEST_FALLOFF} times darker than its centre, "
            "too much to correct. Check --black, and that nothing blocks the lens."
        )


def check_texture(light: Floats, expected: Floats, good: Mask) -> None:
    """Averaging n pixels leaves 1/n of noise's variance, and most of a pattern's."""
    errors = np.where(good, light / expected - 1, 0).astype(np.float32)
    excess = cv2.blur(errors, (4, 4)).var() - errors.var() / 16
    if excess > _TEXTURED**2:
        raise not_flat(f"it has a texture of {np.sqrt(excess):.0%}")
