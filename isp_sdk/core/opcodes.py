"""Opcode lists. They are big-endian, whatever the file's byte order."""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.corrections import (
    Area,
    Correction,
    GainMap,
    Opcode,
    PerLine,
    Polynomial,
    RadialGain,
    Table,
)
from isp_sdk.core.errors import InputError, damaged
from isp_sdk.core.geometry import Rect
from isp_sdk.core.warp import PlaneWarp, Warp

_NAMES = (
    "WarpRectilinear", "WarpFisheye", "FixVignetteRadial", "FixBadPixelsConstant",
    "FixBadPixelsList", "TrimBounds", "MapTable", "MapPolynomial", "GainMap", "DeltaPerRow",
    "DeltaPerColumn", "ScalePerRow", "ScalePerColumn", "WarpRectilinear2",
)  # fmt: skip
BAD_PIXEL_OPCODES = ("FixBadPixelsConstant", "FixBadPixelsList")
MAX_OPCODES = 1024

_HEADER = struct.Struct(">4I")  # number, version, flags, size
_VERSION_1_3 = 0x01030000
_OPTIONAL = 1  # the flag that lets a reader skip an opcode that it does not know
_MAX_DEGREE = 8
_WARP_TERMS = {"WarpRectilinear": 6, "WarpFisheye": 4, "WarpRectilinear2": 19}  # for each plane


@dataclass
class _Parameters:
    """Reads an opcode's parameters in turn."""

    name: str
    data: bytes
    position: int = _HEADER.size

    def array(self, kind: str, count: int) -> NDArray[Any]:
        dtype = np.dtype(f">{kind}")
        end = self.position + count * dtype.itemsize
        self.require(end <= len(self.data))
        values = np.frombuffer(self.data[self.position : end], dtype)
        with np.errstate(invalid="ignore"):
            self.require(bool((np.abs(values.astype(np.float64)) < 1e30).all()))
        self.position = end
        return values

    def take(self, kind: str, count: int) -> list[Any]:
        return list(self.array(kind, count).tolist())

    def require(self, condition: bool) -> None:
        if not condition:
            raise damaged(f"its {self.name} opcode is malformed")


def read_opcodes(
    data: bytes, number: int, shape: tuple[int, int], codes_per_unit: float
) -> Iterator[Opcode]:
    """List 1, 2 or 3, for an image of this shape whose value 1 is so many 16-bit codes."""
    listing = _Parameters(f"list {number}", data, 0)
    count = listing.take("u4", 1)[0] if data else 0
    listing.require(count * _HEADER.size <= len(data))
    if count > MAX_OPCODES:
        raise InputError(f"{count} opcodes are past the limit of {MAX_OPCODES}. Convert it again.")
    superseded = False
    for _ in range(count):
        start = listing.position
        identifier, _, flags, size = listing.take("u4", 4)
        listing.position += size
        listing.require(listing.position <= len(data))
        name = _NAMES[identifier - 1] if 0 < identifier <= len(_NAMES) else f"number {identifier}"
        encoded = data[start : listing.position]
        correction = _correction(_Parameters(name, encoded), shape, codes_per_unit)
        # Warps that follow an optional WarpRectilinear2 are for readers that skip it.
        stands_in = superseded and name in ("WarpRectilinear", "WarpFisheye")
        warp = _warp(_Parameters(name, encoded)) if name in _WARP_TERMS and not stands_in else None
        superseded = stands_in or bool(warp and name == "WarpRectilinear2" and flags & _OPTIONAL)
        yield Opcode(name, number == 3, encoded, correction, shape, warp)


def _warp(source: _Parameters) -> Warp | None:
    """None for a malformed one: the picture is still of use without it."""
    name = source.name
    try:
        (count,) = source.take("u4", 1)
        source.require(count in (1, 3))
        planes = tuple(
            _plane_warp(name, source.take("f8", _WARP_TERMS[name])) for _ in range(count)
        )
        x, y = source.take("f8", 2)
        reciprocal = name == "WarpRectilinear2" and source.take("u4", 1) != [0]
        source.require(0 <= x <= 1 and 0 <= y <= 1)
        source.require(all(0 <= p.valid_radii[0] < p.valid_radii[1] <= 1 for p in planes))
    except InputError:
        return None
    return Warp(planes, (y, x), name == "WarpFisheye", reciprocal)


def _plane_warp(name: str, terms: list[float]) -> PlaneWarp:
    if name == "WarpRectilinear2":
        *radial, kt0, kt1, nearest, farthest = terms
        return PlaneWarp(tuple(radial), (kt0, kt1), (nearest, farthest))
    even_powers = (terms[0], 0.0, terms[1], 0.0, terms[2], 0.0, terms[3])
    if name == "WarpFisheye":
        return PlaneWarp((0.0, *even_powers))
    return PlaneWarp(even_powers, (terms[4], terms[5]))


def stated_version(opcode: Opcode) -> tuple[int, bool]:
    """The x of the DNG 1.x that brought an opcode in, and whether a reader must know it."""
    _, version, flags, _ = _HEADER.unpack_from(opcode.encoded)
    return version >> 16 & 0xFF, not flags & _OPTIONAL


def _correction(
    source: _Parameters, shape: tuple[int, int], codes_per_unit: float
) -> Correction | None:
    name, whole = source.name, Rect(0, 0, *shape)
    if name == "FixVignetteRadial":
        *coefficients, x, y = source.take("f8", 7)
        return RadialGain(Area(whole, range(3), (1, 1)), shape, tuple(coefficients), (y, x))
    if not name.startswith(("Map", "Gain", "Delta", "Scale")):
        return None

    rect = Rect(*source.take("i4", 4))
    plane, planes, *pitch = source.take("u4", 4)
    source.require(min(pitch) > 0)
    area = Area(
        whole if rect.is_empty else rect, range(plane, plane + planes), (pitch[0], pitch[1])
    )
    if name == "GainMap":
        (rows, columns), spacing, origin = (
            source.take("u4", 2),
            source.take("f8", 2),
            source.take("f8", 2),
        )
        (depth,) = source.take("u4", 1)
        steps = [
            step if points > 1 else 1.0
            for step, points in zip(spacing, (rows, columns), strict=True)
        ]
        source.require(rows * columns * depth > 0 and min(steps) > 1e-12)
        grid = (
            source.array("f4", rows * columns * depth)
            .astype(np.float32)
            .reshape(rows, columns, depth)
        )
        return GainMap(area, shape, grid, (origin[0], origin[1]), (steps[0], steps[1]))

    (count,) = source.take("u4", 1)
    if name == "MapPolynomial":
        source.require(count <= _MAX_DEGREE)
        return Polynomial(area, shape, tuple(source.take("f8", count + 1)))
    source.require(count > 0)
    if name == "MapTable":
        return Table(area, shape, source.array("u2", count).astype(np.float32), codes_per_unit)
    amounts = source.array("f4", count).astype(np.float32)
    return PerLine(area, shape, int(name.endswith("Column")), amounts, name.startswith("Scale"))


def mark_bad_pixels(opcode: Opcode, codes: NDArray[Any], bad: NDArray[np.bool_]) -> None:
    """Adds the pixels that a bad-pixel opcode names. `codes` are (rows, columns, planes)."""
    source = _Parameters(opcode.name, opcode.encoded)
    if opcode.name == "FixBadPixelsConstant":
        bad |= (codes == source.take("u4", 1)[0]).all(axis=2)
        return
    _, points, rectangles = source.take("u4", 3)
    sites = source.array("i4", 2 * points).reshape(-1, 2)
    sites = sites[((sites >= 0) & (sites < bad.shape)).all(axis=1)]
    bad[sites[:, 0], sites[:, 1]] = True
    whole = Rect(0, 0, *bad.shape)
    rects = [
        Rect(*r).intersection(whole)
        for r in source.array("i4", 4 * rectangles).reshape(-1, 4).tolist()
    ]
    rects = [rect for rect in rects if not rect.is_empty]
    source.require(sum(rect.shape[0] * rect.shape[1] for rect in rects) <= 2 * bad.size)
    for rect in rects:
        bad[rect.slices()] = True


def encode_bad_pixels(bad: NDArray[np.bool_], bayer_phase: int) -> bytes:
    sites = np.argwhere(bad).astype(">i4")
    body = struct.pack(">3I", bayer_phase, len(sites), 0) + sites.tobytes()
    return _HEADER.pack(_NAMES.index("FixBadPixelsList") + 1, _VERSION_1_3, 0, len(body)) + body


def gain_map(
    grid: NDArray[Any],
    shape: tuple[int, int],
    start: tuple[int, int] = (0, 0),
    pitch: tuple[int, int] = (1, 1),
) -> Opcode:
    """From (rows, columns, planes) gains that span the frame. Three planes go by colour."""
    rows, columns, planes = grid.shape
    spacing = 1 / max(rows - 1, 1), 1 / max(columns - 1, 1)
    body = struct.pack(
        ">10I4dI", *start, *shape, 0, planes, *pitch, rows, columns, *spacing, 0, 0, planes
    )
    body += grid.astype(">f4").tobytes()
    encoded = _HEADER.pack(_NAMES.index("GainMap") + 1, _VERSION_1_3, 0, len(body)) + body
    return next(read_opcodes(encode_list([encoded]), 3 if planes > 1 else 2, shape, 1))


def encode_list(opcodes: Iterable[bytes]) -> bytes:
    """Empty if there are none."""
    entries = list(opcodes)
    return struct.pack(">I", len(entries)) + b"".join(entries) if entries else b""
