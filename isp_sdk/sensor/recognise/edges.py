"""Finds rows and columns at the frame's edges that hold no picture, as some readouts leave."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.cfa import CFA, MAX_PERIOD
from isp_sdk.core.frame import Frame
from isp_sdk.core.geometry import Rect
from isp_sdk.core.metadata import Metadata
from isp_sdk.sensor.profile import MAX_JUNK_LINES, Edges
from isp_sdk.sensor.recognise.patches import Patches, light_in, should_look

_LENGTH = 512  # of the part of each edge that is read
_SHORTEST = 64
_STANDS_OUT = 6  # times the worst of the lines further in,
_SLIGHTEST = 0.03  # and this share of white on top
_VARYING = 0.2  # the share of neighbours that differ in a line with noise
_KEPT = 0.9  # of a line's differences; the largest may be those of bad pixels


def recognise_junk_edges(frame: Frame) -> Metadata:
    """The metadata, with junk lines added to its bad pixels.

    A scene may have a plain border, so blank lines count only on a sensor that scrambles others.
    """
    metadata, cfa = frame.metadata, frame.metadata.cfa
    is_sensor_data = metadata.levels is not None and not metadata.gamma_encoded
    if cfa is None or not is_sensor_data or not should_look(frame, "edges"):
        return metadata
    metadata = replace(metadata, looked_for=metadata.looked_for | {"edges"})
    if not any(junk_edges(frame, cfa, blank_too=False)):
        return metadata
    edges = junk_edges(frame, cfa)
    bad, listed = edges.mask(*frame.bounds.shape), metadata.defects
    if listed is not None and listed[bad].all():
        return metadata
    return replace(metadata, defects=bad if listed is None else bad | listed).noting(
        f"lines at its edges hold no picture ({edges}); they are repaired as bad pixels."
    )


def junk_edges(frame: Frame, cfa: CFA, *, blank_too: bool = True, even: bool = False) -> Edges:
    """Lines that are scrambled or blank or, in an `even` field, at another level than the rest."""
    if min(frame.bounds.shape) < _SHORTEST:
        return Edges()
    counts = []
    for axis, from_end in np.ndindex(2, 2):
        across, along = cfa.shape[axis], cfa.shape[1 - axis]
        # Event sites that are not known yet repeat within this many lines.
        reach = across * math.ceil(MAX_PERIOD / across)
        lines = _lines(frame, cfa, axis, bool(from_end), MAX_JUNK_LINES + reach * (1 + even))
        steps = lines[:, along:] - lines[:, :-along]
        varying = (steps != 0).mean(axis=1)
        blank = (varying == 0) & (blank_too and varying[MAX_JUNK_LINES:].min() > _VARYING)
        count = _standing_out(_typical(steps), blank)
        if even:
            count = max(count, _standing_out(_typical(lines[:-reach] - lines[reach:]), blank))
        if 0 < count < MAX_JUNK_LINES:  # the line beside junk may be spoilt too, but less plainly
            own, *others = _typical(lines[count:-across] - lines[count + across :])
            count += bool(own > _STANDS_OUT / 2 * max(others) + _SLIGHTEST / 6)
        counts.append(count)
    return Edges(*counts)


def _standing_out(scores: NDArray[np.float32], blank: NDArray[np.bool_]) -> int:
    """How many of the outermost lines are blank, or score far above all those further in."""
    own = np.where(blank[: len(scores)], np.inf, scores)
    fitting = (
        count
        for count in range(MAX_JUNK_LINES, 0, -1)
        if own[:count].min() > _STANDS_OUT * scores[count:].max() + _SLIGHTEST
    )
    return next(fitting, 0)


def _lines(frame: Frame, cfa: CFA, axis: int, from_end: bool, count: int) -> Patches:
    """The light in the middle of the rows (axis 0) or columns at an edge, outermost first."""
    depth, length = frame.bounds.shape[axis], frame.bounds.shape[1 - axis]
    first, start = depth - count if from_end else 0, max((length - _LENGTH) // 2, MAX_JUNK_LINES)
    corners = (first, start), (first + count, length - start)
    region = Rect(*(n for corner in corners for n in (corner[::-1] if axis else corner)))
    light = light_in(frame, [region])[0]
    light[cfa.shifted(region.top, region.left).holes(*region.shape)] = 0
    return np.asarray(light.swapaxes(0, axis)[:: -1 if from_end else 1])


def _typical(differences: Patches) -> NDArray[np.float32]:
    kept = np.sort(np.abs(differences), axis=1)[:, : round(_KEPT * differences.shape[1])]
    return np.asarray(kept.mean(axis=1))
