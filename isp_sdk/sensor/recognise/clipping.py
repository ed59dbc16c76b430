"""Finds the level at which a sensor clips, where that is below its stated white."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.corrections import Shading
from isp_sdk.core.frame import Frame
from isp_sdk.core.layers import Layer
from isp_sdk.core.levels import Levels
from isp_sdk.core.metadata import Metadata
from isp_sdk.core.quad_exposures import longest_exposure
from isp_sdk.sensor.recognise.finding import Finding, Search

_SAMPLES = 1 << 20
_LOWEST, _HIGHEST = 1 / 20, 0.995  # of the way from black to the stated white
_FEWEST_CODES = 100  # from black. Among fewer, the steps between codes make piles of their own
_PILE = 0.01  # the share of the level by which a sensor's columns may clip apart
_FEWEST_BLOCKS = 4
_MOST_BLOWN = 0.98
_TINTED = 1.1
_PAST = 1.03  # of the level


class Clipping(NamedTuple):
    """In codes."""

    level: float
    stated_white: float


class EarlyClipping(Search[Clipping]):
    """White becomes the level at which the sensor clips, so that blown highlights stay neutral.

    The baseline exposure makes up for the change: a frame with a blown area stays as bright as
    the next one without. Only a file's word is doubted, never a caller's or a profile's.
    """

    name = "white"
    shows_in_any_scene = False
    takes_quad_exposures = True

    def is_open(self, frame: Frame) -> bool:
        metadata = frame.metadata
        stated = metadata.sensor or metadata.layers.is_given("white")
        from_a_file = metadata.camera or metadata.calibrations or metadata.depth
        # A file's curves are drawn for its own white level.
        curved = metadata.gamma_encoded or any(
            o.correction and not isinstance(o.correction, Shading) for o in metadata.opcodes
        )
        has_codes = metadata.levels and frame.samples.dtype.kind != "f"
        return bool(has_codes and from_a_file and not (stated or curved))

    def seek(self, frame: Frame) -> Finding[Clipping] | None:
        black, white = _range(frame.metadata)
        planes = _blocks(frame, _SAMPLES)
        found = _clipping_level(planes, black, white, frame.metadata)
        if found is None or _reaches_past(planes, black, found[0]):
            return None
        level, evidence = found
        return Finding(
            Clipping(level, white),
            f"its samples clip at {level:g}, below its white level of {white:g}, "
            "and that is taken as white",
            evidence,
            "Use --white to say otherwise.",
        )

    def contradicts(self, frame: Frame, held: Clipping) -> bool:
        """At another gain the sensor may reach further, and the level would cut off highlights."""
        black, white = _range(frame.metadata)
        if white != held.stated_white or held.level <= black:
            return True
        return _reaches_past(_blocks(frame, _SAMPLES // 4), black, held.level)

    def supersedes(self, found: Clipping, held: Clipping) -> bool:
        """A level that moved by less than columns differ would only make highlights flicker."""
        return found.level < (1 - _PILE) * held.level

    def apply(self, metadata: Metadata, value: Clipping) -> Metadata:
        assert metadata.levels
        return _with_white_at(value.level, metadata.levels, metadata)


def _range(metadata: Metadata) -> tuple[float, float]:
    assert metadata.levels
    white = float(metadata.levels.white.min())
    return white - float(metadata.levels.span.min()), white


def _reaches_past(planes: list[NDArray[Any]], black: float, level: float) -> bool:
    """Whether light does. A hot pixel is alone in its block, and a lamp is not."""
    past = sum((plane > black + _PAST * (level - black)).sum(axis=0) for plane in planes)
    return bool(np.count_nonzero(past > 2) >= 2)


def _with_white_at(level: float, levels: Levels, metadata: Metadata) -> Metadata:
    """Lowers the frame's `levels` to this code, and restates all that was relative to white."""
    lowered = replace(levels, white=levels.white - (levels.white.min() - level))
    gain = float(levels.span.min() / lowered.span.min())
    return replace(
        metadata,
        levels=lowered,
        layers=metadata.layers.adding("samples", Layer(white=level)),
        baseline_exposure=metadata.baseline_exposure - math.log2(gain),
        linear_limit=min(metadata.linear_limit * gain, 1.0),
        noise=metadata.noise and (metadata.noise[0] * gain, metadata.noise[1] * gain),
    )


def _blocks(frame: Frame, most: int) -> list[NDArray[Any]]:
    """Red, green and blue as (sites, blocks): blocks of 2×2 tiles, in rows all down the frame."""
    cfa, samples = frame.metadata.cfa, np.atleast_3d(frame.samples)
    height, width = (min(2 * n, 16) for n in (cfa.without_events().shape if cfa else (1, 1)))
    rows, columns = samples.shape[0] // height, samples.shape[1] // width
    bands = samples[: rows * height, : columns * width].reshape(rows, height, columns, width, -1)
    bands = bands[:: math.ceil(samples.size / most)]
    if frame.metadata.levels and frame.metadata.levels.table is not None:
        bands = frame.metadata.levels.table.take(bands, mode="clip")
    sites = bands.transpose(1, 3, 4, 0, 2).reshape(height, width, samples.shape[2], -1)
    if cfa is None:
        return [sites[:, :, plane % samples.shape[2]].reshape(4, -1) for plane in range(3)]
    cfa = longest_exposure(cfa, frame.metadata.quad_exposures)  # which clips first
    colors = np.where(cfa.holes(height, width), 3, cfa.colours(height, width))
    return [sites[colors == color, 0] for color in range(3)]


def _clipping_level(
    planes: list[NDArray[Any]], black: float, white: float, metadata: Metadata
) -> tuple[float, str] | None:
    """With its evidence. Green clips first, and a block counts by its darkest green.

    No hot pixel can raise that.
    """
    darkest = planes[1].min(axis=0)
    peak = float(darkest.max())
    if (
        not max(_LOWEST * (white - black), _FEWEST_CODES)
        < peak - black
        < _HIGHEST * (white - black)
    ):
        return None
    band = _PILE * (peak - black)
    piled = darkest >= peak - band
    count = int(piled.sum())
    just_below = int((darkest >= peak - 3 * band).sum()) - count
    if not max(_FEWEST_BLOCKS, just_below) <= count <= _MOST_BLOWN * len(piled):
        return None

    # A bright, even surface piles up as well. Clipping differs from it in one of two ways.
    some = np.flatnonzero(piled)[:: math.ceil(count / 4096)]
    red, green, blue = (plane[:, some].astype(np.float32) for plane in planes)
    if np.median(green.max(axis=0)) >= white:  # the pile is only the noise below the true white
        return None
    # Either every colour stops at the same level, which under this light would be pink,
    level_with_green = [np.abs(np.median(own, axis=0) - peak) <= band for own in (red, blue)]
    all_blown = np.count_nonzero(np.logical_and(*level_with_green)) >= _FEWEST_BLOCKS
    # or green has lost the noise that the other colours still have.
    noisy = any(
        _noise(own) > 3 * _noise(green) + 1 and np.median(own) < peak - 3 * band
        for own in (red, blue)
    )
    level = float(np.quantile(darkest[some], 0.1, method="lower"))
    if all_blown and _is_tinted(metadata, planes, ~piled, black):
        return level, "every colour stops there"
    return (level, "green has lost its noise there") if noisy else None


def _noise(sites: NDArray[np.float32]) -> float:
    """The usual step between the two sites of a block that are most alike, and so see no print."""
    return float(np.median(np.abs(np.diff(sites, axis=0)), axis=1).min())


def _is_tinted(
    metadata: Metadata, planes: list[NDArray[Any]], unblown: NDArray[np.bool_], black: float
) -> bool:
    """Whether white is unequal in the three colours. Failing a balance, green must lead by far."""
    if balance := metadata.layers.pipeline.gains or metadata.neutral:
        return max(balance) > _TINTED * min(balance)
    red, green, blue = (plane[0, unblown].mean() - black for plane in planes)
    return bool(green > _TINTED * max(red, blue))
