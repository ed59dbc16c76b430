"""The small share of a frame's samples that recognition reads."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.cfa import Site
from isp_sdk.core.frame import Frame
from isp_sdk.core.framing import Shape
from isp_sdk.core.geometry import Rect

Patches = NDArray[np.float32]

_PATCH, _PATCHES_A_SIDE = 64, 8
SMALLEST_PATCH = 16


def glance(frame: Frame, origin: Site = (0, 0)) -> list[Rect]:
    """Few and small enough to be read from every frame of a stream."""
    return squares(frame, origin, _PATCH // 2, 3)


def squares(
    frame: Frame, origin: Site = (0, 0), side: int = _PATCH, a_side: int = _PATCHES_A_SIDE
) -> list[Rect]:
    """From all over the frame, each a whole 16 pixels from `origin`."""
    return squares_in(frame.bounds.shape, origin, side, a_side)


def squares_in(
    shape: Shape, origin: Site = (0, 0), side: int = _PATCH, a_side: int = _PATCHES_A_SIDE
) -> list[Rect]:
    room = [size - start for size, start in zip(shape, origin, strict=True)]
    side = min(side, *room)
    side -= side % (16 if side >= 16 else 4)
    tops, lefts = list[int](), list[int]()
    for starts, size, first in zip((tops, lefts), room, origin, strict=True):
        count = min(a_side, -(-size // side))
        evenly = {n * (size - side) // max(count - 1, 1) // 16 * 16 for n in range(count)}
        starts += [first + start for start in sorted(evenly)]
    return [Rect(top, left, top + side, left + side) for top in tops for left in lefts]


def light_in(frame: Frame, regions: Sequence[Rect]) -> Patches:
    """(regions, rows, columns), with black at 0 and white at 1."""
    levels = frame.metadata.levels
    return np.stack(
        [
            levels.normalise(frame.samples[region.slices()], region)
            if levels
            else frame.samples[region.slices()]
            for region in regions
        ]
    )


def roots_in(frame: Frame, regions: Sequence[Rect]) -> Patches:
    """Square roots of the light, in which shadows and highlights count alike."""
    light = light_in(frame, regions)
    return np.asarray(np.sign(light) * np.sqrt(np.abs(light)))
