"""Wraps a caller's memory as codes, with the checks that a dump gets.

Only a few rows are looked at, since a camera app pays for this with every frame.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from isp_sdk.core.buffers.layout import CONTAINER_BITS, OF_ANY_DEPTH, Layout
from isp_sdk.core.buffers.layout_checks import (
    check_bits,
    check_packing,
    check_rows,
    sampled_rows,
    top_of_samples,
)
from isp_sdk.core.buffers.layout_search import PAGE, Bytes, Period, check_other_layouts
from isp_sdk.core.buffers.packing import WORDS, Codes, shifted_down, view_rows
from isp_sdk.core.cfa import Pattern, period_of
from isp_sdk.core.errors import ConfigError, InputError
from isp_sdk.core.geometry import check_size

_BINNED_SHARES = (4, 9, 16)  # a full frame holds this many frames of a binned mode


class Wrapped(NamedTuple):
    codes: Codes
    largest_code: int | None
    """None where the layout does not tell the depth."""
    scale: int
    """What levels are multiplied by, for samples that are left in the high bits of their words."""
    notes: list[str]


def wrap_buffer(samples: Any, layout: Layout, pattern: Pattern | None) -> Wrapped:
    notes: list[str] = []
    if (layout.size or layout.format) and not _holds_codes(samples, layout):
        big_endian = f"{layout.format}be"
        if big_endian in WORDS and getattr(samples, "dtype", None) == WORDS[big_endian]:
            layout = replace(layout, format=big_endian)
        codes, notes = view_buffer(samples, layout, period_of(pattern))
        room, stored_as = CONTAINER_BITS[str(layout.format)], str(layout.format)
    else:
        codes, stored_as = _as_array(samples), ""
        check_array(codes, pattern)
        room = word_bits(codes, layout.bits or 0)
    if (bits := depth_of_layout(layout)) is None:
        return Wrapped(codes, None, 1, notes)
    if codes.dtype.kind == "f":
        return Wrapped(codes, 2**bits - 1, 1, notes)
    check_room(bits, room)
    align = alignment_of(layout) if stored_as else layout.align
    shift, bit_notes = check_bits(sampled_rows(codes), bits, room, align, stored_as)
    # The codes stay an array that the caller can index, unless they would pass for deeper ones.
    if layout.align == "high" and room <= 16:
        return Wrapped(codes, 2**bits - 1, 2**shift, notes + bit_notes)
    return Wrapped(shifted_down(codes, shift), 2**bits - 1, 1, notes + bit_notes)


def depth_of_layout(layout: Layout) -> int | None:
    untold = layout.format in OF_ANY_DEPTH
    return layout.bits or (None if untold else CONTAINER_BITS[str(layout.format)])


def alignment_of(layout: Layout) -> str | None:
    """PiSP compresses samples that it has shifted up to 16 bits."""
    return "high" if layout.format == "pisp_comp1" else layout.align


def word_bits(codes: Codes, bits: int) -> int:
    """Of the sensor's word. An array's own type may be wider than that."""
    return 8 if codes.itemsize == 1 else 16 if bits <= 16 else 32


def check_room(bits: int, room: int) -> None:
    if bits > room:
        raise InputError(
            f"it holds bytes, which have no room for {bits} bits. "
            "If they are a camera's buffer, give its --size and --format."
        )


def check_array(codes: Codes, pattern: Pattern | None) -> None:
    if codes.dtype.kind not in "uif" or codes.ndim < 2 or codes.shape[2:] not in ((), (3,)):
        raise InputError(
            f"samples of shape {codes.shape} and type {codes.dtype} are not a raw frame. "
            "Give numbers, H × W for a mosaic or H × W × 3 for RGB, or bytes with a layout."
        )
    if (codes.ndim == 2) != (pattern is not None):
        raise InputError("H × W samples need a cfa, and H × W × 3 samples take none.")
    check_size(*codes.shape[:2])


def lowered_to_fit(codes: Codes, white: float, notes: list[str]) -> tuple[Codes, list[str]]:
    """Shifts down 16-bit words whose values fit the white level's depth only in their top bits."""
    bits = int(white).bit_length()
    if codes.dtype.kind == "u" and codes.dtype.itemsize == 2 and 8 <= bits < 16:
        rows = sampled_rows(codes)
        if (top_of_samples(rows, bits, 16) or 0) > bits:
            shift, bit_notes = check_bits(rows, bits, 16, None)
            return shifted_down(codes, shift), notes + bit_notes
    return codes, notes


def view_buffer(buffer: Any, layout: Layout, period: Period) -> tuple[Codes, list[str]]:
    """H × W codes and notes on them, from bytes that may be more than the layout needs."""
    if not (layout.size and layout.format):
        raise ConfigError("A buffer's layout needs a size and a format.")
    height, memory = layout.size[1], _memory_of(buffer)
    check_size(height, layout.size[0])
    layout = _with_own_stride(layout, memory)
    stride = layout.stride or layout.row_bytes
    start = (layout.offset or 0) + (layout.frame or 0) * height * stride
    needed = start + (height - 1) * stride + layout.row_bytes
    if not memory.c_contiguous or memory.nbytes < needed:
        raise InputError(
            f"this layout needs {needed:,} contiguous bytes in rows of {stride}, "
            f"and the buffer has {memory.nbytes:,}{'' if memory.c_contiguous else ', with gaps'}. "
            "Check the size and the stride."
        )
    data = np.frombuffer(memory, np.uint8)
    codes, notes = view_rows(data, layout), list[str]()
    if layout.frame is None and (spare := len(data) - start - height * stride) > 0:
        _check_spare_bytes(data, layout, period)
        if spare >= PAGE:
            notes = [f"its last {spare:,} bytes are not used. If it looks torn, check the size."]
    check_packing(data, layout)
    return codes, notes + check_rows(codes, period)


def _check_spare_bytes(data: Bytes, layout: Layout, period: Period) -> None:
    """They may be a page's rounding or a trailer, but also padded rows or a larger mode."""
    assert layout.size
    height, length = layout.size[1], len(data) - (layout.offset or 0)
    frame_size = height * (layout.stride or layout.row_bytes)
    rounded_up = len(data) % PAGE == 0 and length - frame_size < PAGE
    if not (layout.stride or rounded_up) and length % frame_size:
        # The last row may lack its padding, as on Android.
        for rows, size in ((height, length), (height - 1, length - layout.row_bytes)):
            if rows and size % rows == 0:
                raise InputError(
                    f"the buffer's {length:,} bytes are more than {height} rows of "
                    f"{layout.row_bytes}. Check the size; if the rows are padded, give "
                    f"stride={size // rows}, and if the rest is a trailer, {layout.row_bytes}."
                )
    check_other_layouts(data, layout, period)
    if length / frame_size in _BINNED_SHARES:
        raise InputError(
            f"the buffer is {length // frame_size} times the layout's size, as a larger mode's "
            "would be. Check the size or, if it holds several frames, give frame=0."
        )


def _with_own_stride(layout: Layout, memory: memoryview) -> Layout:
    """An array with a row for each row of the frame tells the stride."""
    assert layout.size
    height = layout.size[1]
    if memory.ndim < 2 or len(memory) < max(height, 2) or not memory.c_contiguous:
        return layout
    rows, own = len(memory), memory.nbytes // len(memory)
    if own < layout.row_bytes or (rows > height and own == (layout.stride or layout.row_bytes)):
        return layout
    if layout.stride not in (None, own) or (rows > height and layout.frame is None):
        raise InputError(
            f"the array has {rows} rows of {own} bytes, and the layout {height} rows of "
            f"{layout.stride or layout.row_bytes}. Check the size and the stride."
        )
    return replace(layout, stride=own)


def _holds_codes(samples: Any, layout: Layout) -> bool:
    """Whether an array has one number for each pixel, and so is not the layout's bytes."""
    if not (isinstance(samples, np.ndarray) and samples.shape[::-1] == layout.size):
        return False
    if layout.format is None or samples.dtype.kind == "f":
        return True
    if layout.format in WORDS and samples.itemsize == np.dtype(WORDS[layout.format]).itemsize:
        return not samples.flags.c_contiguous
    return samples.itemsize > 1 and layout.stride != samples.strides[0]


def _memory_of(buffer: Any) -> memoryview:
    with suppress(TypeError, ValueError):
        memory = memoryview(buffer)
        if memory.format[-1] in "bBchHiIlLqQ":
            return memory
    kind = getattr(buffer, "dtype", type(buffer).__name__)
    raise InputError(
        f"a layout describes bytes, and these samples are {kind}. "
        "Give the camera's own buffer, or H × W numbers without a layout."
    )


def _as_array(samples: Any) -> Codes:
    try:
        return np.asarray(samples)
    except (TypeError, ValueError) as error:
        raise InputError(f"the samples are not an array ({error}). Give H × W numbers.") from error
