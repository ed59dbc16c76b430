"""Finds the level at which a sensor clips, where that is below its stated white."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.corrections import Shading
from isp_sdk.core.frame import Frame
from isp_sdk.core.layers import Layer
from isp_sdk.core.levels import Levels
from isp_sdk.core.metadata import Metadata
from isp_sdk.sensor.recognise.patches import should_look

_SAMPLES = 1 << 20
_LOWEST = 0.5  # of the way from black to the stated white
_PILE = 0.01  # the share of the level by which a sensor's columns may clip apart
_FEWEST_BLOCKS = 4
_MOST_BLOWN = 0.98
_TINTED = 1.1


def recognise_clipping(frame: Frame) -> Metadata:
    """The metadata with white where the sensor clips, so that blown highlights stay neutral.

    The baseline exposure makes up for the change: a frame with a blown area stays as bright as
    the next one without. Only a camera's own file is doubted, never a caller or a profile.
    """
    metadata, levels = frame.metadata, frame.metadata.levels
    stated = metadata.sensor or metadata.layers.is_given("white")
    # A file's curves are drawn for its own white level.
    curved = any(o.correction and not isinstance(o.correction, Shading) for o in metadata.opcodes)
    if (
        levels is None
        or stated
        or curved
        or not (metadata.camera or metadata.calibrations)
        or frame.samples.dtype.kind == "f"
        or not should_look(frame, "white")
    ):
        return metadata
    metadata = replace(metadata, looked_for=metadata.looked_for | {"white"})
    planes = _blocks(frame)
    if levels.table is not None:
        planes = [levels.table.take(plane, mode="clip") for plane in planes]
    white = float(levels.white.min())
    tinted = bool(metadata.neutral and max(metadata.neutral) > _TINTED * min(metadata.neutral))
    level = _clipping_level(planes, white - float(levels.span.min()), white, tinted)
    if level is None:
        return metadata
    return with_white_at(level, levels, metadata).noting(
        f"its samples clip at {level:g}, below its white level of {white:g}, and that is taken "
        "as white. Use --white to say otherwise."
    )


def with_white_at(level: float, levels: Levels, metadata: Metadata) -> Metadata:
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


def _blocks(frame: Frame) -> list[NDArray[Any]]:
    """Red, green and blue as (sites, blocks): blocks of 2×2 tiles, in rows all down the frame."""
    cfa, samples = frame.metadata.cfa, np.atleast_3d(frame.samples)
    height, width = (min(2 * n, 16) for n in (cfa.without_events().shape if cfa else (1, 1)))
    rows, columns = samples.shape[0] // height, samples.shape[1] // width
    bands = samples[: rows * height, : columns * width].reshape(rows, height, columns, width, -1)
    bands = bands[:: math.ceil(samples.size / _SAMPLES)]
    sites = bands.transpose(1, 3, 4, 0, 2).reshape(height, width, samples.shape[2], -1)
    if cfa is None:
        return [sites[:, :, plane % samples.shape[2]].reshape(4, -1) for plane in range(3)]
    colours = np.where(cfa.holes(height, width), 3, cfa.colours(height, width))
    return [sites[colours == colour, 0] for colour in range(3)]


def _clipping_level(
    planes: list[NDArray[Any]], black: float, white: float, tinted: bool
) -> float | None:
    """Green clips first. A block counts by its darkest green, which no hot pixel can raise."""
    darkest = planes[1].min(axis=0)
    peak = float(darkest.max())
    if not black + _LOWEST * (white - black) < peak < white:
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
    # Either every colour stops at the same level, which under this light would be pink,
    level_with_green = [np.abs(np.median(own, axis=0) - peak) <= band for own in (red, blue)]
    all_blown = np.count_nonzero(np.logical_and(*level_with_green)) >= _FEWEST_BLOCKS
    # or green has lost the noise that the other colours still have.
    flat = np.median(np.ptp(green, axis=0))
    noisy = any(
        np.quantile(np.ptp(own, axis=0), 0.2) > 3 * flat + 2 and np.median(own) < peak - 3 * band
        for own in (red, blue)
    )
    if (tinted and all_blown) or noisy:
        return float(np.quantile(darkest[some], 0.1, method="lower"))
    return None
