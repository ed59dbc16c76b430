"""Noisy camera crops, for a network that is told their noise."""

from typing import Literal, NamedTuple

import numpy as np

from isp_sdk.color.transfer import srgb_decode, srgb_encode
from isp_sdk.core.cfa import CFA, repeat_tile
from isp_sdk.filters.wiener import FILTER_OVERLAP, Matrix, camera_mixing
from isp_sdk.network.architecture import TOKEN
from isp_sdk.network.denoising import FOOT, Denoising, Noise
from isp_sdk.tools.training.simulate import Floats, sample_mosaic

NoiseRange = Literal["any", "faint", "strong"]
FAINT_SHARES: dict[NoiseRange, float] = {"any": 0.3, "faint": 1.0, "strong": 0.0}
"""Of a run's crops."""

_READ_LIMITED_SHARE = 0.25  # of the strongly noisy crops
_DEEP_SHADOW_SHARE = 0.7  # of those, when their read noise is heavy
_HEAVY_READ_NOISE = 0.006
_UNCLIPPED_SHARE = 0.15
_SHADED_SHARE = 0.2
_FLAWED_SHARE = 0.15  # for what is left of each flaw once it has been estimated and removed
_BELOW_BLACK = 1 / 15  # the room that a usual black level leaves for noise


class Exposure(NamedTuple):
    """How one crop was captured. The noise is the sensor's own, before any gain."""

    shot: float
    read: float
    mixing: Matrix
    gains: Matrix
    brightness: float = 1.0
    shading: float = 1.0
    clipped: bool = True
    """Whether white balance cut red and blue off at white."""
    imbalance: float = 0.0
    row_noise: float = 0.0


class NoisyCrop(NamedTuple):
    mosaic: Floats
    """White-balanced, lifted by the foot and gamma-encoded."""
    to_display: Floats
    """From balanced camera RGB to the photo's linear sRGB."""
    noise: Floats
    faint: np.bool_


def usual_exposure(shot: float, read: float) -> Exposure:
    return Exposure(shot, read, camera_mixing(FILTER_OVERLAP), np.array([2.4, 1, 1.5]))


def random_exposure(
    random: np.random.Generator, faint: bool, sensor_noise: tuple[float, float] | None
) -> Exposure:
    def between(low: float, high: float) -> float:
        return float(np.exp(random.uniform(np.log(low), np.log(high))))

    brightness = 2 ** min(0.0, random.uniform(-3, 6))
    if sensor_noise:
        shot, read = (value * between(0.7, 1.4) for value in sensor_noise)
    else:
        if faint:
            shot = between(3e-6, 1.5e-4)
            read = shot * between(0.7, 8)
        elif random.random() < _READ_LIMITED_SHARE:
            read = between(2e-3, 3e-2)
            shot = read * between(0.03, 0.6)
        else:
            shot = between(1.2e-4, between(2.5e-3, 1.5e-2))
            read = shot * between(0.7, 2.5)
        shot, read = shot * brightness, read * brightness
    overlap = FILTER_OVERLAP * random.uniform(0.75, 1.1) * random.uniform(0.7, 1.3, (3, 3))
    shading = between(1, 3) if random.random() < _SHADED_SHARE else 1.0
    return Exposure(
        shot / shading,
        read / shading,
        camera_mixing(overlap),
        np.array([between(1.4, 3.2), 1, between(1.1, 2.6)]),
        brightness,
        shading,
        clipped=random.random() >= _UNCLIPPED_SHARE,
        imbalance=(0.004 if faint else 0.01) * (random.random() < _FLAWED_SHARE),
        row_noise=0.1 * np.sqrt(0.18 * shot + read**2) * (random.random() < _FLAWED_SHARE),
    )


def with_shadows(scene: Floats, exposure: Exposure, random: np.random.Generator) -> Floats:
    """Photos have few deep shadows, and a network that sees none tints them under read noise."""
    read = exposure.read * exposure.shading / exposure.brightness
    is_read_limited = read > _HEAVY_READ_NOISE and exposure.shot < 0.4 * exposure.read
    if is_read_limited and random.random() < _DEEP_SHADOW_SHARE:
        return scene * np.float32(random.uniform(0.08, 0.4))
    return scene


def captured(
    scene: Floats, cfa: CFA, exposure: Exposure, constants: Denoising, random: np.random.Generator
) -> NoisyCrop:
    """`scene` is an sRGB photo from 0 to 1."""
    response = exposure.brightness * exposure.mixing
    gains = exposure.gains * exposure.shading
    light = sample_mosaic(srgb_decode(scene) @ (response.T / gains).astype(np.float32), cfa)
    flaws = 1 + exposure.imbalance * random.uniform(-1, 1, (TOKEN, TOKEN))
    light = (light * repeat_tile(flaws, *light.shape)).clip(0)
    shot = max(exposure.shot, 1e-9)
    samples = shot * random.poisson(light / shot) + random.normal(0, exposure.read, light.shape)
    samples += random.normal(0, exposure.row_noise, (len(light), 1))
    samples = samples.clip(-_BELOW_BLACK, 1) * gains[cfa.colours(*light.shape)]

    # The foot, and whether the noise is faint, are the whole frame's, so shading leaves them be.
    overall = Noise(exposure.shot * exposure.gains, exposure.read * exposure.gains)
    noise = constants.noise_input(overall.shot, overall.read)
    noise[:FOOT] *= np.repeat([exposure.shading, exposure.shading**2], 3)
    samples = samples.clip(max=1 if exposure.clipped else None) + noise[FOOT]
    to_display = np.linalg.inv(response).astype(np.float32)
    return NoisyCrop(srgb_encode(samples), to_display, noise, np.bool_(overall.is_faint))
