"""Fills a frame's metadata from a profile, so that the ordinary stages apply it."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.capture import Calibration
from isp_sdk.core.cfa import CFA
from isp_sdk.core.corrections import Opcode, Shading
from isp_sdk.core.errors import InputError
from isp_sdk.core.frame import Frame
from isp_sdk.core.framing import Shape
from isp_sdk.core.layers import Layer
from isp_sdk.core.metadata import Metadata
from isp_sdk.core.opcodes import gain_map
from isp_sdk.core.shading_by_light import ShadingByLight, coolness
from isp_sdk.sensor.by_gain import at_gain, has_noise_at, knows_its_gain, pattern_at, same_gain
from isp_sdk.sensor.illuminants import calibrations_of, neutral_of
from isp_sdk.sensor.precedence import with_layer
from isp_sdk.sensor.profile import Edges, Profile
from isp_sdk.sensor.recognise import recognise_quads
from isp_sdk.sensor.recognise.finding import with_defects
from isp_sdk.sensor.recognise.light import with_shading_for_light


def described(frame: Frame, profile: Profile, name: str) -> Metadata:
    """The profile of the capture's mode outranks the capture, but for what changes by the shot."""
    shape = frame.bounds.shape
    metadata = _checked_size(replace(frame.metadata, sensor=name), profile, shape)
    metadata = _with_pattern(replace(frame, metadata=metadata), profile)
    metadata = _with_color(_with_noise(_with_levels(metadata, profile), profile), profile)
    if profile.camera:
        if _are_different_cameras(metadata.camera, profile.camera):
            metadata = metadata.noting(
                f"it comes from a {metadata.camera}, and {name} is for a {profile.camera}. "
                "If the colours or levels are wrong, leave out --sensor."
            )
        metadata = replace(metadata, camera=profile.camera)
    if profile.exposure is not None:
        metadata = replace(metadata, baseline_exposure=profile.exposure)
    if (defects := _defect_map(profile, shape)) is not None:
        metadata = with_defects(metadata, defects)
    kept = (
        opcode
        for opcode in metadata.opcodes
        if profile.shading is None or not isinstance(opcode.correction, Shading)
    )
    # Refining the ratios of quad exposures evens out the pixels of a quad already.
    has_imbalance = bool(metadata.cfa) and not metadata.has_quad_exposures
    metadata = replace(
        metadata,
        opcodes=(*kept, *_gain_maps(profile, shape, has_imbalance)),
        shading_by_light=_shading_by_light(profile, shape),
    )
    # An estimate waits for the run, since a buffer may be filled after it is wrapped.
    if metadata.neutral:
        return with_shading_for_light(replace(frame, metadata=metadata))
    return metadata


def _checked_size(metadata: Metadata, profile: Profile, shape: Shape) -> Metadata:
    if profile.size is None and profile.shading is not None:
        return metadata.noting(
            "the profile has no size, so its shading is stretched over this frame. "
            "Add the whole sensor's size to it and, for a cropped mode, give --window."
        )
    if profile.size and profile.is_tied_to_size and profile.size != shape[::-1]:
        width, height = profile.size
        raise InputError(
            f"it is {shape[1]}x{shape[0]}, and the defects or shading in {metadata.sensor} are for "
            f"{width}x{height}. Say which part it shows: --window X,Y,W,H, which is "
            f"0,0,{width},{height} for the whole frame, binned."
        )
    return metadata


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
    elif profile.cfa and not given and _is_tagged_otherwise(metadata, profile.cfa):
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


def _is_tagged_otherwise(metadata: Metadata, cfa: CFA) -> bool:
    """A dump has no tag: its reader was handed a pattern, which the file's layer holds."""
    assert metadata.cfa
    return not metadata.layers.file.cfa and metadata.cfa.without_events() != cfa.without_events()


def _with_levels(metadata: Metadata, profile: Profile) -> Metadata:
    if metadata.levels is None:
        return metadata
    if profile.depth and metadata.depth not in (None, profile.depth) and profile.black is not None:
        metadata = metadata.noting(
            f"the profile's {profile.depth}-bit levels are scaled to fit it."
        )
    profile = profile.at_depth(metadata.depth)
    black = at_gain(profile, metadata.analogue_gain).black
    modes = Layer(companding=profile.companding, quad_exposures=profile.quad_exposures)
    metadata = with_layer(metadata, "profile", modes._replace(black=black, white=profile.white))
    return _with_fixed_pattern(metadata, profile)


def _with_fixed_pattern(metadata: Metadata, profile: Profile) -> Metadata:
    pattern = metadata.cfa and pattern_at(profile, metadata.analogue_gain)
    if not (pattern and metadata.levels):
        return metadata
    if pattern.grows and not metadata.exposure_time:
        metadata = metadata.noting(
            f"its exposure time is not known, so the fixed pattern for {pattern.seconds[0]:g} s "
            "is removed. Give --exposure-time."
        )
    assert metadata.levels
    scale = pattern.scale * 2 ** (metadata.depth or 0)
    pattern = replace(pattern, scale=scale, exposure_time=metadata.exposure_time)
    return replace(metadata, levels=replace(metadata.levels, fixed_pattern=pattern))


def _with_noise(metadata: Metadata, profile: Profile) -> Metadata:
    """A capture's own noise yields only to a measurement at the capture's gain."""
    gain = metadata.analogue_gain
    entry = at_gain(profile, gain)
    if gain is None and profile.other_gains:
        metadata = metadata.noting(
            f"its gain is not known, so the profile's values for gain {entry.analogue_gain:g} "
            "are used. Give --analogue-gain."
        )
    removed = metadata.noise is not None and not any(metadata.noise)
    if entry.shot_noise is None or removed or (metadata.noise and not has_noise_at(profile, gain)):
        return metadata
    if gain and not (knows_its_gain(profile) or same_gain(gain, 1)):
        metadata = metadata.noting(
            "the profile does not say at which gain its noise holds, so that is used unscaled. "
            "Calibrate with --analogue-gain."
        )
    return replace(metadata, noise=(entry.shot_noise, entry.read_noise or 0.0))


def _with_color(metadata: Metadata, profile: Profile) -> Metadata:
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
    defects, edges = profile.defects, profile.junk_edges or Edges()
    if not (len(defects) or any(edges)):
        return None
    bad = edges.mask(*shape)
    bad[defects[:, 0], defects[:, 1]] = True
    return bad


@lru_cache(maxsize=2)
def _shading_by_light(profile: Profile, shape: Shape) -> ShadingByLight | None:
    lights = sorted(profile.lit_shadings, key=lambda light: coolness(light.white_balance))
    if len(lights) < 2:
        return None
    places = tuple(coolness(light.white_balance) for light in lights)
    return ShadingByLight(places, tuple(light.table for light in lights), shape)


@lru_cache(maxsize=2)
def _gain_maps(profile: Profile, shape: Shape, has_imbalance: bool) -> tuple[Opcode, ...]:
    """As DNG opcodes, so that a DNG that we write carries whatever is not applied yet."""
    maps = []
    if profile.imbalance is not None and has_imbalance:
        tile = profile.imbalance.shape[0], profile.imbalance.shape[1]
        maps = [
            gain_map(profile.imbalance[y, x, ..., None], shape, (y, x), tile)
            for y, x in np.ndindex(min(tile[0], shape[0]), min(tile[1], shape[1]))
            if (profile.imbalance[y, x] != 1).any()
        ]
    if profile.shading is not None:
        maps.append(gain_map(profile.shading, shape))
    return tuple(maps)
