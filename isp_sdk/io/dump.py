"""Headerless dumps and `.npy` arrays. The layout is never guessed, only checked."""

from dataclasses import replace
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isp_sdk.cfa import CFA
from isp_sdk.errors import ConfigError, InputError
from isp_sdk.frame import Frame
from isp_sdk.geometry import check_size
from isp_sdk.io.dump_checks import check_bits, check_rows
from isp_sdk.layout import CONTAINER_BITS, Layout
from isp_sdk.packing import view_rows


def read_dump(path: Path, layout: Layout, cfa: CFA | None, white: float | None) -> Frame:
    needs_bits = layout.format in ("u16", "u16be") and layout.bits is None and white is None
    given = {
        "--size": layout.size,
        "--format": layout.format,
        "--bits": not needs_bits,
        "--cfa": cfa,
    }
    if missing := [flag for flag, value in given.items() if not value]:
        raise ConfigError(f"{path}: a headerless dump also needs {' and '.join(missing)}.")
    assert layout.size and layout.format and cfa
    width, height = layout.size
    check_size(height, width)
    stride = layout.stride or layout.row_bytes
    count = _count_frames(path.stat().st_size, layout, height, stride)
    index, notes = _choose_frame(count, layout)

    rows = np.zeros((height, stride), np.uint8)
    with path.open("rb") as stream:
        stream.seek((layout.offset or 0) + index * rows.size)
        stream.readinto(rows.data)
    codes = np.asarray(view_rows(rows, replace(layout, offset=0, frame=None)))
    codes = codes.astype(codes.dtype.newbyteorder("="), copy=False)
    container = CONTAINER_BITS[layout.format]
    bits = layout.bits or container
    codes, bit_notes = check_bits(codes, bits, container, layout.align, layout.format)
    top = white if white and not layout.bits and container == 16 else 2**bits - 1
    return _frame(codes, cfa, top, count, notes + bit_notes + check_rows(codes, cfa))


def read_npy(path: Path, layout: Layout, cfa: CFA | None, white: float | None) -> Frame:
    """H × W is a mosaic, H × W × 3 is RGB, and a further axis in front counts frames."""
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError, SyntaxError, TokenError, OverflowError, TypeError) as error:
        raise InputError(
            f"not a whole array of numbers ({error}). Save it again with numpy.save."
        ) from error
    array = array[..., 0] if array.ndim > 2 and array.shape[-1] == 1 else array
    axes = 3 if array.ndim > 2 and array.shape[-1] == 3 else 2
    if array.dtype.kind not in "uif" or array.ndim not in (axes, axes + 1) or not array.size:
        raise InputError(
            f"{array.dtype} of shape {array.shape} is no frame. Save H × W or H × W × 3 numbers."
        )
    frames = array if array.ndim > axes else array[None]
    check_size(*frames.shape[1:3])
    if axes == 2 and cfa is None:
        raise ConfigError(f"{path}: a mosaic in an .npy file needs --cfa.")
    floating = array.dtype.kind == "f"
    if not (layout.bits or white or floating or array.itemsize == 1):
        raise ConfigError(f"{path}: an .npy file of {array.dtype} needs --bits or --white.")

    index, notes = _choose_frame(len(frames), layout)
    codes = np.array(frames[index], array.dtype.newbyteorder("="), order="C")
    bits = layout.bits or (1 if floating else 8 * codes.itemsize)
    if not floating:
        container = max(bits, 16) if codes.itemsize > 1 else 8
        codes, bit_notes = check_bits(codes, bits, container, layout.align)
        notes += bit_notes
    elif not (layout.bits or white) and np.nanmedian(codes[:: -(-len(codes) // 64)]) > 2:
        raise InputError("its floats lie far above 1, the default white. Give --bits or --white.")
    top = white if white and not layout.bits and codes.itemsize > 1 else 2**bits - 1
    return _frame(codes, cfa if axes == 2 else None, top, len(frames), notes)


def _count_frames(file_size: int, layout: Layout, height: int, stride: int) -> int:
    available, frame_size = file_size - (layout.offset or 0), height * stride
    for size in (
        available,
        available + stride - layout.row_bytes,
    ):  # the last row may lack its padding
        if size > 0 and size % frame_size == 0:
            return size // frame_size
    hint = "Check --size, --format, --stride and --offset."
    if (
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


def _choose_frame(count: int, layout: Layout) -> tuple[int, list[str]]:
    if (layout.frame or 0) >= count:
        raise InputError(f"it has no frame {layout.frame}. Give a --frame from 0 to {count - 1}.")
    if layout.frame is None and count > 1:
        return 0, [
            f"it holds {count} frames of this layout; the first is used. --frame picks another."
        ]
    return layout.frame or 0, []


def _frame(
    codes: NDArray[Any], cfa: CFA | None, white: float, count: int, notes: list[str]
) -> Frame:
    frame = Frame.from_array(codes, cfa, white=white)
    return replace(
        frame, metadata=replace(frame.metadata, frames_in_file=count, notes=tuple(notes))
    )
