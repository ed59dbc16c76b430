"""Scenes of a high dynamic range, and what a sensor records of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from isp_sdk.color.camera import D65_ILLUMINANT
from isp_sdk.color.spaces import rgb_to_xyz
from isp_sdk.color.transfer import srgb_decode
from isp_sdk.core.capture import Calibration, Exif
from isp_sdk.core.cfa import CFA, repeat_tile
from isp_sdk.core.companding import Companding
from isp_sdk.core.frame import Frame
from isp_sdk.core.layers import Layer, own_events
from isp_sdk.core.levels import Levels
from isp_sdk.core.metadata import Metadata
from isp_sdk.core.quad_exposures import QuadExposures
from isp_sdk.io.tiff_reader import RATIONAL
from isp_sdk.io.tiff_writer import field
from isp_sdk.tools.training.simulate import (
    XYZ_TO_CAMERA,
    Floats,
    sample_mosaic,
    unit_range,
)

_EXPOSURE_TIME = 33434  # EXIF's tag
SMALL_PIXEL = (1 / 6000, 2 / 6000)
"""The shot and read noise of 6,000 electrons at white, read with 2 of noise."""


def uneven_light(width: int, stops: float) -> Floats:
    """(width, 1): 1 in the left third, and so many stops darker in the right third."""
    fall = np.interp(np.arange(width) + 0.5, [width / 3, 2 * width / 3], [0, stops])
    return np.asarray(np.exp2(-fall), np.float32)[:, None]


def lit(photo: NDArray[np.uint8], stops: float) -> Floats:
    """The photo as linear sRGB, under `uneven_light`."""
    return np.asarray(srgb_decode(unit_range(photo)) * uneven_light(photo.shape[1], stops))


def exposed(
    scene: Floats,
    cfa: CFA,
    exposure: float | QuadExposures = 1,
    *,
    bits: int = 10,
    noise: tuple[float, float] | None = SMALL_PIXEL,
    companding: Companding | None = None,
    camera: bool = False,
    seed: int = 1,
) -> Frame:
    """Of linear sRGB. At an exposure of 1, white just clips.

    The filters are those of the simulated `camera`, or else pass sRGB's own primaries. With
    `companding`, its knees give the depth. A deep sensor has the `noise` at an ordinary white.
    """
    xyz_to_camera = XYZ_TO_CAMERA if camera else np.linalg.inv(rgb_to_xyz("srgb"))
    to_camera = xyz_to_camera @ rgb_to_xyz("srgb")
    to_camera /= to_camera.sum(axis=1).max()
    light = sample_mosaic(scene @ to_camera.T, cfa).clip(0)
    quads = exposure if isinstance(exposure, QuadExposures) else None
    light = light * (repeat_tile(quads.tile(cfa), *light.shape) if quads else exposure)
    levels = Levels.uniform(2 ** (min(bits, 12) - 4), 2**bits - 1)
    if companding:
        white = float(companding.table[-1])
        levels = Levels.uniform(min(white // 16, 256), white)
        levels = levels.with_companding(companding, keep_black=True, keep_white=True)
    if noise:
        shot, read = noise = noise[0] / 2**levels.hdr_stops, noise[1] / 2**levels.hdr_stops
        random = np.random.default_rng(seed)
        light = shot * random.poisson(light.clip(max=2) / shot) if shot else light
        light = light + random.normal(0, read, light.shape)
    codes = (levels.black.item() + light * levels.span).clip(0, levels.white)
    if companding:
        codes = np.interp(codes, companding.linear, companding.codes)
    codes = np.rint(codes) * ~cfa.holes(*light.shape)
    metadata = Metadata(
        camera="Simulated sensor",
        cfa=cfa,
        layers=own_events(cfa).adding("file", Layer(quad_exposures=quads)),
        levels=levels,
        quad_exposures=quads,
        calibrations=(Calibration(D65_ILLUMINANT, np.asarray(xyz_to_camera, np.float64)),),
        neutral=tuple(to_camera.sum(axis=1).tolist()),
        noise=noise,
    )
    return Frame.raw(codes.astype(np.uint16 if companding or bits <= 16 else np.uint32), metadata)


def bracket(
    scene: Floats, cfa: CFA, exposures: Sequence[float], *, seed: int = 1, **sensor: Any
) -> list[Frame]:
    """Handheld: each later frame is shifted by a Gaussian of 3 pixels, and rolled by one of 0.15°.

    The shortest exposure is 1 to `exposed`, which takes the other keywords, and lasts 1 ms.
    """
    random, (height, width, _), frames = np.random.default_rng(seed), scene.shape, list[Frame]()
    for exposure in np.divide(exposures, min(exposures)).tolist():
        view = scene
        if frames:
            motion = cv2.getRotationMatrix2D((width / 2, height / 2), random.normal(0, 0.15), 1)
            motion[:, 2] = np.add(motion[:, 2], random.normal(0, 3, 2))
            moved = cv2.warpAffine(
                scene, motion, (width, height), None, cv2.INTER_LANCZOS4, cv2.BORDER_REFLECT
            )
            view = np.asarray(moved, np.float32)
        frame = exposed(view, cfa, exposure, seed=100 * seed + len(frames), **sensor)
        exif = Exif(photo={_EXPOSURE_TIME: field(RATIONAL, seconds := exposure / 1000)})
        frames.append(
            Frame.raw(frame.samples, replace(frame.metadata, exposure_time=seconds, exif=exif))
        )
    return frames
