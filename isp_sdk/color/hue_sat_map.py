"""Applies a DNG profile's hue and saturation map, as chapter 6 of the specification lays down.

Adobe's reader clips to 0–1 first. Here what lies below 0 passes through and what lies above 1 is
mapped like white, so that noise keeps its mean and highlights keep their headroom.

Reference: `tests/references/color/hue_sat_map.py`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic

from isp_sdk.color.transfer import Floats, decoded, encoded
from isp_sdk.core.capture import HueSatMap
from isp_sdk.kernels import simd
from isp_sdk.kernels.simd import (
    LANES,
    Vector,
    helper,
    if_at_least,
    kernel,
    maximum,
    minimum,
    truncated,
)
from isp_sdk.kernels.spans import load_rgb, store_rgb

_SEXTANTS = 6.0  # hue runs from 0 to 6: red, yellow, green, cyan, blue, magenta
_TINY = 1e-20


def hue_sat_mapper(hue_sat_map: HueSatMap, white: float = 1.0) -> Callable[[Floats], None]:
    """A function that maps C-contiguous linear ProPhoto RGB in place.

    `white` is the pixel value that the last of the table's value divisions stands for.

    >>> halve_saturation = HueSatMap(np.tile(np.float32([0, 0.5, 1]), (1, 1, 2, 1)))
    >>> pixel = np.float32([1, 0.5, 0])
    >>> hue_sat_mapper(halve_saturation)(pixel)
    >>> pixel.tolist()
    [1.0, 0.75, 0.5]
    """
    # Hue is a circle, so its first division is repeated at the end.
    table = np.concatenate([hue_sat_map.table, hue_sat_map.table[:, :1]], axis=1)
    table = np.ascontiguousarray(table * [_SEXTANTS / 360, 1, 1], np.float32)
    srgb_values = hue_sat_map.srgb_values and len(table) > 1

    def apply(pixels: Floats) -> None:
        _map_pixels(pixels.reshape(-1), table, srgb_values, np.float32(white))

    return apply


def _gather_lanes(_: Any, array: Any, offsets: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        result = simd.FLOAT_LANES(None)
        for lane in map(simd.WORD_LANES.element, range(LANES)):
            address = builder.gep(data, [builder.extract_element(values[1], lane)])
            result = builder.insert_element(result, builder.load(address), lane)
        return result

    return simd.vector_of(types.float32)(array, offsets), generate


def _floor_lanes(_: Any, vector: Any) -> Any:
    return vector(vector), lambda _, builder, __, values: simd.call_llvm(builder, "floor", *values)


_gather: Any = intrinsic(_gather_lanes)
"""(array, offsets): for each lane, the value at its flat offset in a C-contiguous array."""
_floor: Any = intrinsic(_floor_lanes)


@helper
def _wrapped(hue: Vector) -> Vector:
    return hue - _floor(hue * (1 / _SEXTANTS)) * _SEXTANTS


@helper
def _to_hsv(red: Vector, green: Vector, blue: Vector) -> tuple[Vector, Vector, Vector]:
    value = maximum(maximum(red, green), blue)
    chroma = value - minimum(minimum(red, green), blue)
    sextant = if_at_least(red, value, 0.0, if_at_least(green, value, 2.0, 4.0))
    lean = if_at_least(red, value, green - blue, if_at_least(green, value, blue - red, red - green))
    hue = _wrapped(sextant + lean / maximum(chroma, _TINY))
    return hue, chroma / maximum(value, _TINY), value


@helper
def _shortfall(hue: Vector, primary: float) -> Vector:
    """How far a primary lies below the value, as a share of the chroma."""
    distance = _SEXTANTS / 2 - simd.magnitude(_wrapped(hue - primary) - _SEXTANTS / 2)
    return minimum(maximum(distance - 1.0, 0.0), 1.0)


@helper
def _locate(fraction: Vector, divisions: int) -> tuple[Vector, Vector]:
    """The division before a place on an axis, and the way on to the next. NaN gives the first."""
    position = minimum(maximum(fraction, 0.0), 1.0) * (divisions - 1)
    before = minimum(_floor(position), max(divisions - 2, 0))
    return before, position - before


@helper
def _between(first: Vector, second: Vector, share: Vector) -> Vector:
    return first + (second - first) * share


@helper
def _bilinear(table: Floats, at: Vector, hue_share: Vector, saturation_share: Vector) -> Vector:
    beyond = at + 3 * table.shape[2]
    return _between(
        _between(_gather(table, at), _gather(table, at + 3), saturation_share),
        _between(_gather(table, beyond), _gather(table, beyond + 3), saturation_share),
        hue_share,
    )


@helper
def _entry(table: Floats, at: Vector, shares: tuple[Vector, Vector, Vector]) -> Vector:
    entry = _bilinear(table, at, shares[0], shares[1])
    if len(table) > 1:
        brighter = _bilinear(table, at + 3 * table.shape[1] * table.shape[2], shares[0], shares[1])
        entry = _between(entry, brighter, shares[2])
    return entry


@kernel
def _map_pixels(pixels: Floats, table: Floats, srgb_values: bool, white: np.float32) -> None:
    values, hues, saturations, _ = table.shape
    for start in range(0, len(pixels), 3 * LANES):
        red, green, blue = load_rgb(pixels, start)
        hue, saturation, value = _to_hsv(maximum(red, 0.0), maximum(green, 0.0), maximum(blue, 0.0))
        value = encoded(value / white) if srgb_values else value / white

        hue_cell, hue_share = _locate(hue * (1 / _SEXTANTS), hues)
        saturation_cell, saturation_share = _locate(saturation, saturations)
        value_cell, value_share = _locate(value, values)
        at = truncated(((value_cell * hues + hue_cell) * saturations + saturation_cell) * 3.0)
        shares = hue_share, saturation_share, value_share

        hue = hue + _entry(table, at, shares)
        saturation = minimum(saturation * _entry(table, at + 1, shares), 1.0)
        value = value * _entry(table, at + 2, shares)

        value = (decoded(value) if srgb_values else value) * white
        chroma = value * saturation
        store_rgb(
            pixels,
            start,
            value - chroma * _shortfall(hue, 0.0) + minimum(red, 0.0),
            value - chroma * _shortfall(hue, 2.0) + minimum(green, 0.0),
            value - chroma * _shortfall(hue, 4.0) + minimum(blue, 0.0),
        )
