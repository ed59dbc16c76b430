"""Scenes of a high dynamic range, and what a sensor records of them."""

import numpy as np
from numpy.typing import NDArray

from isp_sdk.color.camera import D65_ILLUMINANT
from isp_sdk.color.spaces import rgb_to_xyz
from isp_sdk.color.transfer import srgb_decode
from isp_sdk.core.capture import Calibration
from isp_sdk.core.cfa import CFA
from isp_sdk.core.frame import Frame
from isp_sdk.core.layers import own_events
from isp_sdk.core.levels import Levels
from isp_sdk.core.metadata import Metadata
from isp_sdk.tools.training.simulate import (
    XYZ_TO_CAMERA,
    Floats,
    sample_mosaic,
    unit_range,
)

SMALL_PIXEL = (1 / 6000, 2 / 6000)
"""The shot and read noise of 6,000 electrons at white, read with 2 of noise."""


def uneven_light(width: int, stops: float) -> Floats:
    """(width, 1): 1 in the left third, and so many stops darker in the right third."""
    fall = np.interp(np.arange(width) + 0.5, [width / 3, 2 * width / 3], [0, stops])
    return np.exp2(-fall, dtype=np.float32)[:, None]


def lit(photo: NDArray[np.uint8], stops: float) -> Floats:
    """The photo as linear sRGB, under `uneven_light`."""
    return srgb_decode(unit_range(photo)) * uneven_light(photo.shape[1], stops)


def exposed(
    scene: Floats,
    cfa: CFA,
    exposure: float = 1,
    *,
    bits: int = 10,
    noise: tuple[float, float] | None = SMALL_PIXEL,
    camera: bool = False,
    seed: int = 1,
) -> Frame:
    """Of linear sRGB. At an exposure of 1, white just clips.

    The filters are those of the simulated `camera`, or else pass sRGB's own primaries.
    """
    xyz_to_camera = XYZ_TO_CAMERA if camera else np.linalg.inv(rgb_to_xyz("srgb"))
    to_camera = xyz_to_camera @ rgb_to_xyz("srgb")
    to_camera /= to_camera.sum(axis=1).max()
    light = sample_mosaic(scene @ to_camera.T, cfa).clip(0) * exposure
    if noise:
        (shot, read), random = noise, np.random.default_rng(seed)
        light = shot * random.poisson(light.clip(max=2) / shot) if shot else light
        light = light + random.normal(0, read, light.shape)
    black, white = 2 ** (min(bits, 12) - 4), 2**bits - 1
    codes = np.rint(black + light * (white - black)).clip(0, white) * ~cfa.holes(*light.shape)
    metadata = Metadata(
        camera="Simulated sensor",
        cfa=cfa,
        layers=own_events(cfa),
        levels=Levels.uniform(black, white),
        calibrations=(Calibration(D65_ILLUMINANT, xyz_to_camera),),
        neutral=tuple(to_camera.sum(axis=1).tolist()),
        noise=noise,
    )
    return Frame.raw(codes.astype(np.uint16 if bits <= 16 else np.uint32), metadata)
