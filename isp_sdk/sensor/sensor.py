"""Fills a frame's metadata from a profile, so that the ordinary stages apply it."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.arguments import check_path
from isp_sdk.core.buffers.layout import Layout
from isp_sdk.core.capture import Calibration
from isp_sdk.core.cfa import CFA
from isp_sdk.core.corrections import Opcode, Shading
from isp_sdk.core.errors import ConfigError, InputError
from isp_sdk.core.frame import Frame
from isp_sdk.core.layers import Layer
from isp_sdk.core.metadata import Metadata
from isp_sdk.core.opcodes import gain_map
from isp_sdk.core.stated_levels import Numbers
from isp_sdk.sensor.illuminants import calibrations_of, neutral_of
from isp_sdk.sensor.parsing import find_profile, parse_profile, read_profile_bytes
from isp_sdk.sensor.precedence import with_layer
from isp_sdk.sensor.profile import Profile
from isp_sdk.sensor.recognise import recognise_quads

Shape = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Sensor:
    """A sensor profile, read once and checked."""

    name: str
    _profile: Profile

    @classmethod
    def load(cls, sensor: str | PathLike[str]) -> Sensor:
        """From a file, or a built-in's name."""
        check_path("sensor", sensor)
        path = find_profile(sensor)
        profile = parse_profile(read_profile_bytes(path), str(path))
        if not profile.parts:
            raise ConfigError(f"{path}: this profile is empty. Fill it with `isp calibrate`.")
        return cls(str(sensor), profile)

    def frame(
        self,
        samples: Any,
        *,
        gains: Numbers | None = None,
        exposure_time: float | None = None,
        analogue_gain: float | None = None,
    ) -> Frame:
        """Wraps H × W codes, or a buffer in the profile's layout, without a copy."""
        profile = self._profile
        if not (profile.cfa and (profile.depth or profile.white)):
            raise ConfigError(f"{self.name}: a buffer needs a profile with 'cfa' and 'bits'.")
        unpacked = (
            isinstance(samples, np.ndarray)
            and samples.shape[::-1] == profile.size
            and samples.itemsize > 1
        )
        frame = Frame.from_array(
            samples,
            profile.cfa.without_events(),
            white=2**profile.depth - 1 if profile.depth else profile.white,
            gains=gains,
            exposure_time=exposure_time,
            analogue_gain=analogue_gain,
            layout=profile.layout_under(Layout()) if profile.format and not unpacked else None,
        )
        assert frame.metadata.levels
        # Samples in a word's high bits are not shifted, so their levels are.
        depth = depth_of(frame.metadata.levels.white.max())
        layers = frame.metadata.layers.as_read()
        frame = replace(frame, metadata=replace(frame.metadata, depth=depth, layers=layers))
        return replace(frame, metadata=described(frame, self))


def depth_of(white: float) -> int:
    """The bits that codes up to this level take; 0 for floats that end at 1."""
    return int(white).bit_length() if white > 1 else 0


def profile_of(sensor: Sensor) -> Profile:
    return sensor._profile


def described(frame: Frame, sensor: Sensor) -> Metadata:
    """The profile outranks the capture, but for white balance."""
    profile, shape = sensor._profile, frame.bounds.shape
    if profile.size and profile.is_tied_to_size and profile.size != shape[::-1]:
        raise InputError(
            f"it is {shape[1]}x{shape[0]}, and the defects or shading in {sensor.name} are for "
            f"{profile.size[0]}x{profile.size[1]}. Calibrate a profile for this mode."
        )
    metadata = replace(frame.metadata, sensor=sensor.name)
    metadata = _with_pattern(replace(frame, metadata=metadata), profile)
    metadata = _with_colour(_with_levels(metadata, profile), profile)
    if profile.camera:
        if _are_different_cameras(metadata.camera, profile.camera):
            metadata = metadata.noting(
                f"it comes from a {metadata.camera}, and {sensor.name} is for a {profile.camera}. "
                "If the colours or levels are wrong, leave out --sensor."
            )
        metadata = replace(metadata, camera=profile.camera)
    if profile.exposure is not None:
        metadata = replace(metadata, baseline_exposure=profile.exposure)
    if profile.shot_noise is not None:
        metadata = replace(metadata, noise=(profile.shot_noise, profile.read_noise or 0.0))
    elif profile.read_noise is not None and metadata.noise:
        metadata = replace(metadata, noise=(metadata.noise[0], profile.read_noise))
    if (defects := _defect_map(profile, shape)) is not None:
        own = metadata.defects
        metadata = replace(metadata, defects=defects if own is None else defects | own)
    kept = (
        opcode
        for opcode in metadata.opcodes
        if profile.shading is None or not isinstance(opcode.correction, Shading)
    )
    return replace(metadata, opcodes=(*kept, *_gain_maps(profile, shape, bool(metadata.cfa))))


def _are_different_cameras(first: str, second: str) -> bool:
    """One name may leave out the maker: `NIKON CORPORATION NIKON D1` is a `Nikon D-1`."""
    shorter, longer = sorted((re.sub(r"[\W_]", "", n.casefold()) for n in (first, second)), key=len)
    return "unknowncamera" not in (shorter, longer) and not longer.endswith(shorter)


def _with_pattern(frame: Frame, profile: Profile) -> Metadata:
    metadata, given = frame.metadata, frame.metadata.layers.caller.cfa
    if metadata.cfa is None or not (profile.cfa or profile.events is not None):
        return metadata
    if not (profile.cfa or given):
        metadata = recognise_quads(frame)  # sites are counted from a red quad
    elif profile.cfa and not given and not _same_colours(metadata.cfa, profile.cfa):
        metadata = metadata.noting(
            f"it is tagged as {metadata.cfa}; the profile's {profile.cfa} is used."
        )
    metadata = with_layer(metadata, "profile", Layer(cfa=profile.cfa, events=profile.events))
    cfa = metadata.cfa
    assert cfa
    if profile.events is not None:
        cfa = cfa.with_events(profile.events)
    elif profile.cfa and profile.cfa.events:
        moved = profile.cfa.shifted(*cfa.phase_in(profile.cfa.without_events()) or (0, 0))
        cfa = cfa.with_holes(moved.holes(*moved.shape))
    if not (given and given.events):
        return replace(metadata, cfa=cfa)
    if given != cfa:
        return metadata.noting(f"--cfa replaces the profile's event sites ({cfa}).")
    return metadata


def _same_colours(one: CFA, other: CFA) -> bool:
    return one.without_events() == other.without_events()


def _with_levels(metadata: Metadata, profile: Profile) -> Metadata:
    if metadata.levels is None:
        return metadata
    if profile.depth and metadata.depth not in (None, profile.depth) and profile.black is not None:
        metadata = metadata.noting(
            f"the profile's {profile.depth}-bit levels are scaled to fit it."
        )
    profile = profile.at_depth(metadata.depth)
    return with_layer(metadata, "profile", Layer(black=profile.black, white=profile.white))


def _with_colour(metadata: Metadata, profile: Profile) -> Metadata:
    lights = profile.color or ()
    if metadata.neutral is None and len(lights) == 1 and lights[0].gains:
        metadata = replace(metadata, neutral=tuple(neutral_of(lights[0]).tolist()))
    if calibrations := _calibrations(profile):
        metadata = replace(metadata, calibrations=calibrations, analog_balance=(1.0, 1.0, 1.0))
    return metadata


# These are cached because a stream asks for them with every frame.


@lru_cache(maxsize=2)
def _calibrations(profile: Profile) -> tuple[Calibration, ...]:
    return calibrations_of(profile.color or ())


@lru_cache(maxsize=2)
def _defect_map(profile: Profile, shape: Shape) -> NDArray[np.bool_] | None:
    if not len(defects := profile.defects):
        return None
    bad = np.zeros(shape, np.bool_)
    bad[defects[:, 0], defects[:, 1]] = True
    return bad


@lru_cache(maxsize=2)
def _gain_maps(profile: Profile, shape: Shape, is_mosaic: bool) -> tuple[Opcode, ...]:
    """As DNG opcodes, so that a DNG that we write carries whatever is not applied yet."""
    maps = []
    if profile.imbalance is not None and is_mosaic:
        tile = profile.imbalance.shape[0], profile.imbalance.shape[1]
        maps = [
            gain_map(profile.imbalance[y, x, ..., None], shape, (y, x), tile)
            for y, x in np.ndindex(min(tile[0], shape[0]), min(tile[1], shape[1]))
            if (profile.imbalance[y, x] != 1).any()
        ]
    if profile.shading is not None:
        maps.append(gain_map(profile.shading, shape))
    return tuple(maps)
