"""Headerless dumps and `.npy` arrays. The layout is never guessed, only checked."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tokenize import TokenError

import numpy as np

from isp_sdk.core.buffers.layout import CONTAINER_BITS, OF_ANY_DEPTH, Layout
from isp_sdk.core.buffers.layout_checks import (
    check_assumed_white,
    check_bits,
    check_packing,
    check_rows,
)
from isp_sdk.core.buffers.layout_search import Bytes, Period, check_other_layouts
from isp_sdk.core.buffers.packing import Codes, view_rows
from isp_sdk.core.buffers.wrapping import (
    alignment_of,
    check_room,
    depth_of_layout,
    view_buffer,
    word_bits,
)
from isp_sdk.core.cfa import Pattern, parse_pattern, period_of
from isp_sdk.core.errors import ConfigError, InputError
from isp_sdk.core.frame import Frame
from isp_sdk.core.geometry import check_size
from isp_sdk.io.layout_hints import suggestion

_ROWS_DECODED_TOGETHER = 64  # bounds the memory that unpacking takes


@dataclass(frozen=True)
class Stated:
    """A file, and what the caller or a profile says of its samples."""

    path: Path
    layout: Layout
    cfa: Pattern | None
    white: float | None

    @property
    def period(self) -> Period:
        return period_of(self.cfa or parse_pattern(self.layout.pattern))

    @property
    def missing_flags(self) -> str:
        """Those without which bare bytes can't be read."""
        layout = self.layout
        needs_bits = layout.format and layout.format in OF_ANY_DEPTH and layout.bits is None
        given = {
            "--size": layout.size,
            "--format": layout.format,
            "--bits": not needs_bits or self.white is not None,
            "--cfa": self.cfa or layout.pattern,
        }
        return " and ".join(flag for flag, value in given.items() if not value)


def read_dump(stated: Stated) -> Frame:
    if missing := stated.missing_flags:
        hint = "" if stated.layout.size and stated.layout.format else layout_hint(stated)
        raise ConfigError(f"{stated.path}: a headerless dump also needs {missing}.{hint}")
    return _frame_of_bytes(np.memmap(stated.path, np.uint8, "r"), stated)


def layout_hint(stated: Stated) -> str:
    """A sentence, after a space, on the layouts that fit a file; empty if none does."""
    return suggestion(np.memmap(stated.path, np.uint8, "r"), stated.layout, stated.period)


def read_npy(stated: Stated) -> Frame:
    """H × W is a mosaic, H × W × 3 is RGB, and a further axis in front counts frames."""
    try:
        array = np.load(stated.path, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError, SyntaxError, TokenError, OverflowError, TypeError) as error:
        raise InputError(
            f"not a whole array of numbers ({error}). Save it again with numpy.save."
        ) from error
    array = array[..., 0] if array.ndim > 2 and array.shape[-1] == 1 else array
    if _is_buffer(array, stated.layout) and array.size:
        if array.ndim == 1:
            _check_flags(stated)
            return _frame_of_bytes(array.view(np.uint8), stated)
        if array.ndim > 2 and array.shape[-1] == 2:  # a word's two bytes, as OpenCV gives them
            array = array.reshape(*array.shape[:-2], -1)
    axes = 3 if array.ndim > 2 and array.shape[-1] == 3 else 2
    if array.dtype.kind not in "uif" or array.ndim not in (axes, axes + 1) or not array.size:
        raise InputError(
            f"{array.dtype} of shape {array.shape} is no frame. Save H × W or H × W × 3 numbers."
        )
    frames = array if array.ndim > axes else array[None]
    index, notes = choose_frame(len(frames), stated.layout)
    return frame_of_array(frames[index], stated, len(frames), notes)


def frame_of_array(array: Codes, stated: Stated, count: int, notes: list[str]) -> Frame:
    """From one of a file's `count` arrays, which holds codes or the rows of a camera's buffer."""
    path, layout, white = stated.path, stated.layout, stated.white
    if array.ndim == 2 and _is_buffer(array, layout):
        _check_flags(stated)
        layout = replace(layout, frame=None)
        rows, row_notes = view_buffer(np.ascontiguousarray(array), layout, stated.period)
        return _frame_of_rows(_decoded(rows), stated, count, notes + row_notes)
    check_size(*array.shape[:2])
    if array.ndim == 2 and not (stated.cfa or layout.pattern):
        raise ConfigError(f"{path}: a mosaic in a {path.suffix} file needs --cfa.")
    floating, bits = array.dtype.kind == "f", layout.bits
    if not floating and array.itemsize > 1:
        bits = depth_of_layout(layout)
        if not (bits or white):
            raise ConfigError(f"{path}: its {array.dtype.name} samples need --bits or --white.")
    if layout.size and layout.size != (size := array.shape[1::-1]):
        padded = size[1] == layout.size[1] and size[0] > layout.size[0]
        array = array[:, : layout.size[0]] if padded else array
        outcome = "the rest is taken as padding" if padded else "its own size is used"
        notes = [*notes, "it is {}x{}, not {}x{}; {}.".format(*size, *layout.size, outcome)]

    codes = np.array(array, array.dtype.newbyteorder("="), order="C")
    depth = bits or (1 if floating else 8 * codes.itemsize)
    if not floating:
        room = word_bits(codes, depth) if bits else 8 * codes.itemsize
        check_room(depth, room)
        if bits or not white:
            shift, bit_notes = check_bits(codes, depth, room, layout.align)
            codes, notes = codes >> shift, notes + bit_notes
    elif not (bits or white):
        check_assumed_white(codes, 0)
    top = white if white and not bits and codes.itemsize > 1 else 2**depth - 1
    return _frame(codes, stated, top, count, notes)


def _is_buffer(array: Codes, layout: Layout) -> bool:
    if array.ndim == 1:
        return bool(layout.format) and array.dtype in (np.uint8, np.uint16, np.uint32)
    return array.dtype == np.uint8 and layout.format not in (None, "u8")


def _check_flags(stated: Stated) -> None:
    if missing := stated.missing_flags:
        raise ConfigError(f"{stated.path}: a saved buffer also needs {missing}.")


def _frame_of_bytes(data: Bytes, stated: Stated) -> Frame:
    layout, period = stated.layout, stated.period
    assert layout.size
    width, height = layout.size
    check_size(height, width)
    count = _count_frames(data, layout, height, layout.stride or layout.row_bytes, period)
    _, notes = choose_frame(count, layout)
    codes = _decoded(view_rows(data, layout))
    hint = partial(suggestion, data, layout, period, fits=True)
    try:
        if count > 1 and layout.frame is None:
            check_other_layouts(data, layout, period)
        check_packing(data, layout)
        notes += [note + hint() for note in check_rows(codes, period)]
        return _frame_of_rows(codes, stated, count, notes)
    except InputError as error:
        raise InputError(f"{error}{hint()}") from error


def _decoded(rows: Codes) -> Codes:
    codes = np.empty(rows.shape, rows.dtype.newbyteorder("="))
    for top in range(0, len(codes), _ROWS_DECODED_TOGETHER):
        band = np.s_[top : top + _ROWS_DECODED_TOGETHER, :]
        codes[band] = rows[band]
    return codes


def _frame_of_rows(codes: Codes, stated: Stated, count: int, notes: list[str]) -> Frame:
    layout = stated.layout
    assert layout.format
    room, depth = CONTAINER_BITS[layout.format], depth_of_layout(layout)
    bits = depth or room
    shift, bit_notes = check_bits(codes, bits, room, alignment_of(layout), layout.format)
    codes >>= shift
    top = stated.white if stated.white and not depth else 2**bits - 1
    return _frame(codes, stated, top, count, notes + (bit_notes if depth else []))


def _count_frames(data: Bytes, layout: Layout, height: int, stride: int, period: Period) -> int:
    available, frame_size = len(data) - (layout.offset or 0), height * stride
    for size in (
        available,
        available + stride - layout.row_bytes,
    ):  # the last row may lack its padding
        if size > 0 and size % frame_size == 0:
            return size // frame_size
    hint = "Check --size, --format, --stride and --offset."
    if fitting := suggestion(data, layout, period):
        hint += fitting
    elif (
        available > 0
        and available % height == 0
        and layout.row_bytes < available // height < 2 * layout.row_bytes
    ):
        hint += f" Rows padded to --stride {available // height} would fit."
    raise InputError(
        f"its {max(available, 0):,} bytes of samples are not a whole number of frames of "
        f"{height} rows "
        f"× {stride} bytes ({frame_size:,}). {hint}"
    )


def choose_frame(count: int, layout: Layout) -> tuple[int, list[str]]:
    if (layout.frame or 0) >= count:
        raise InputError(f"it has no frame {layout.frame}. Give a --frame from 0 to {count - 1}.")
    if layout.frame is None and count > 1:
        return 0, [
            f"it holds {count} frames of this layout; the first is used. --frame picks another."
        ]
    return layout.frame or 0, []


def _frame(codes: Codes, stated: Stated, white: float, count: int, notes: list[str]) -> Frame:
    if codes.ndim == 3:
        frame = Frame.from_array(codes, white=white)
    else:
        implied = Layout(pattern=stated.layout.pattern)
        frame = Frame.from_array(codes, stated.cfa, white=white, layout=implied)
    return Frame.raw(
        np.asarray(frame.samples),
        replace(frame.metadata, frames_in_file=count, notes=(*notes, *frame.metadata.notes)),
    )
