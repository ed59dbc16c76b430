"""Records in a profile what the flags say, so that they need to be typed only once."""

from dataclasses import replace

import numpy as np

from isp_sdk.core.buffers.layout import Layout
from isp_sdk.core.cfa import Pattern, Site, format_sites
from isp_sdk.core.errors import InputError
from isp_sdk.core.frame import Frame
from isp_sdk.sensor.profile import Edges, Profile, Table
from isp_sdk.tools.calibrate.matching import same_camera


def with_layout(profile: Profile, given: Layout) -> Profile:
    if replace(given, frame=None) == Layout():
        return profile
    layout = profile.layout_under(given)
    if layout.size and profile.is_tied_to_size and layout.size != profile.size:
        raise InputError(
            "The profile's defects or shading are for another --size. Calibrate on the full "
            "frame alone, and give --window when you develop this mode's captures."
        )
    changed = replace(
        profile,
        size=layout.size or profile.size,
        format=layout.format,
        bits=layout.bits,
        align=layout.align,
        stride=layout.stride,
        offset=layout.offset,
        level_bits=profile.level_bits or profile.depth,
    )
    return changed.at_depth(changed.depth)


def with_pattern(
    profile: Profile, cfa: Pattern | None, sites: tuple[Site, ...] | None, notes: list[str]
) -> Profile:
    """Event sites in `cfa` yield to the profile's, which may have been measured."""
    if isinstance(cfa, str):
        return replace(profile, cfa=None, monochrome=True, events=None)
    if cfa:
        profile = replace(profile, monochrome=None)
    if sites is not None:
        if pattern := cfa or profile.cfa:
            return replace(profile, cfa=pattern.with_events(sites), events=None if sites else ())
        return replace(profile, events=sites)
    if cfa is None:
        return profile
    own = profile.cfa
    if own and own.without_events() == cfa.without_events():
        known = own if profile.events is None else own.with_events(profile.events)
        if known.events or profile.events is not None:
            if cfa.events and cfa != known:
                notes.append(
                    f"the profile's event sites ({format_sites(known.event_sites())}) are kept. "
                    "--events changes them."
                )
            return profile
    return replace(profile, cfa=cfa, events=None if cfa.events else profile.events)


def with_levels(
    profile: Profile, depth: int | None, black: Table | None = None, white: float | None = None
) -> Profile:
    """From codes of `depth` bits. They are stored in the codes of the profile's own layout."""
    if black is None and white is None:
        return profile
    target = profile.depth or depth
    # Floats have no depth that a profile could state, so they count as 16 bits until stored.
    scale = 2.0**16 if depth == 0 and target else 1.0
    given = Profile(
        level_bits=16 if scale > 1 else depth,
        black=None if black is None else np.atleast_2d(black) * scale,
        white=white and white * scale,
    ).at_depth(target)
    kept = profile.at_depth(target)
    return replace(
        kept,
        level_bits=None if profile.depth else depth or None,
        black=kept.black if given.black is None else given.black,
        white=given.white or kept.white,
    )


def with_camera(profile: Profile, camera: str, notes: list[str]) -> Profile:
    """Another name is no proof of another camera: a profile's may have been typed by hand."""
    if not same_camera(profile.camera, camera):
        notes.append(
            f"the profile's camera is '{profile.camera}', and the capture's is '{camera}'. "
            "If they are two cameras, make one profile for each."
        )
    return replace(profile, camera=profile.camera or camera or None)


def with_size(profile: Profile, frame: Frame) -> Profile:
    height, width = frame.bounds.shape
    if profile.size not in (None, (width, height)) and (profile.format or profile.is_tied_to_size):
        raise InputError(
            "it is {}x{}, and the profile is for {}x{}. ".format(width, height, *profile.size or ())
            + "Name a new profile for this mode with -o."
        )
    return replace(profile, size=(width, height))


def with_junk_edges(profile: Profile, found: Edges) -> Profile:
    """A line that is junk in one kind of capture may look sound in another, so they add up."""
    edges = Edges(*map(max, found, profile.junk_edges or Edges()))
    return replace(profile, junk_edges=edges) if any(edges) else profile
