"""Holds a dump's or a buffer's values against its layout: a wrong one often has the right size."""

from dataclasses import replace
from typing import Any

import numpy as np

from isp_sdk.core.buffers.layout import CONTAINER_BITS, GROUPS, Layout
from isp_sdk.core.buffers.packing import Codes, view_rows
from isp_sdk.core.errors import InputError

_OTHER_ORDER = {"u16": "u16be", "u16be": "u16", "u32": "u32be", "u32be": "u32"}
_FAR_SMOOTHER = 4
_VARIED = 16  # distinct values, past which empty low bits are no accident
_SAMPLED_ROWS = 32
_SMALLEST_JUDGED = 64  # pixels a side
_LARGEST_14_BIT_BLACK = 2048
_ROUGH = 1 / 32  # of the range, from pixel to pixel


def check_bits(
    codes: Codes, bits: int, container: int, align: str | None, sample_format: str = ""
) -> tuple[int, list[str]]:
    """How many bits the codes must be shifted down, and notes on them."""
    peak, rows = int(codes.max()), sampled_rows(codes)
    found = top_of_samples(codes, bits, container)
    stated = {"low": bits, "high": container, "high14": max(min(container, 14), bits)}
    top = stated[align] if align else found
    if sample_format in _OTHER_ORDER:
        swapped_top = top_of_samples(rows.byteswap(), bits, container)
        if swapped_top and (
            not (found and top) or peak >= 2**top or looks_byte_swapped(rows, top, swapped_top)
        ):
            raise InputError(
                "its values fit the layout only with their bytes swapped. "
                f"Use --format {_OTHER_ORDER[sample_format]}."
            )
    if not top or peak >= 2**top:
        raise InputError(
            f"its values reach {peak}, which takes {peak.bit_length()} bits, not {bits}. "
            "Check --bits and --format; for samples in the top bits of each word, use --align high."
        )
    if top > bits or align == "high":
        place = "each word" if top == container else f"each word's lower {top}"
        note = f"its {bits}-bit samples lie in the high bits of {place}."
        return top - bits, [] if align else [note]
    # A dark frame in the high bits also fits the low ones.
    used = int(np.bitwise_or.reduce(rows, axis=None))
    for name, empty in (("high", container - bits), ("high14", min(container, 14) - bits)):
        if not align and empty > 0 and used % 2**empty == 0 and len(np.unique(rows)) > _VARIED:
            return 0, [
                f"its lowest {empty} bits are always 0. "
                f"If the picture is too bright, use --align {name}."
            ]
    if 255 <= peak < 2 ** (bits - 1) and peak & (peak + 1) == 0:
        return 0, [f"its values stop at {peak}, as {peak.bit_length()}-bit ones do. Check --bits."]
    if bits == 16 and peak < 4096 and used % 4:
        return 0, [f"its values reach only {peak} of 65535. If it is too dark, check --bits."]
    return 0, []


def top_of_samples(codes: Codes, bits: int, container: int) -> int | None:
    """How many of a word's bits reach up to its sample's highest. None if the values can't be such.

    Under a sample at the top of its word lie zeros. A Jetson repeats the sample's highest bits
    there, and may leave a bit or two free above it.
    """
    if (peak := int(codes.max())) < 2**bits:
        return bits
    for top in range(container, max(min(container, 14), peak.bit_length()) - 1, -1):
        below = codes & (2 ** (top - bits) - 1)
        if (top == container and not below.any()) or (below == codes >> bits).all():
            return top
    return None


def looks_byte_swapped(rows: Codes, top: int = 16, swapped_top: int = 16) -> bool:
    """Noise in the low byte then spans the whole range, which ends at bit `top`."""
    swapped = roughness(rows.byteswap()) / 2**swapped_top
    return bool(_FAR_SMOOTHER * swapped < roughness(rows) / 2**top > _ROUGH)


def check_packing(data: Any, layout: Layout) -> None:
    """Three packings of 12 bits take the same room, as do two of 10 and two of 14."""
    own = str(layout.format)
    kind = GROUPS[own], CONTAINER_BITS[own]
    others = [n for n in GROUPS if (GROUPS[n], CONTAINER_BITS[n]) == kind and n != own]
    if own in _OTHER_ORDER or not (others and layout.size) or min(layout.size) < _SMALLEST_JUDGED:
        return

    def roughness_as(name: str) -> float:
        codes = view_rows(data, replace(layout, format=name))
        return roughness(codes[:: codes.shape[0] // 8 | 1, :1024])

    if (stated := roughness_as(own)) > _ROUGH * 2 ** CONTAINER_BITS[own]:
        best = min(others, key=roughness_as)
        if _FAR_SMOOTHER * roughness_as(best) < stated:
            raise InputError(
                f"its values are noise as {own}, and a picture in another packing. "
                f"Use --format {best}."
            )


def check_stated_white(codes: Codes, white: float) -> None:
    """Refuses codes of which a quarter take more bits than the white level does."""
    ceiling = 2 ** int(white).bit_length()
    if white > 1 and np.mean(sampled_rows(codes) >= ceiling) > 0.25:
        raise InputError(
            f"its values lie far above the white level, {white:g}. Check white and the layout's "
            "bits; for samples in the top bits of each word, give a Layout with align='high'."
        )


def check_assumed_white(codes: Codes, black: float) -> None:
    """Refuses floats that don't end at 1, and 16-bit words that seem to hold fewer bits."""
    rows = sampled_rows(codes)
    if codes.dtype.kind == "f":
        if np.mean(rows > 2) > 0.5:
            raise InputError(
                "its floats lie far above 1, the default white. Give --bits or --white."
            )
    elif codes.dtype.itemsize == 2 and black <= _LARGEST_14_BIT_BLACK and rows.max() < 2**14:
        peak = int(np.max(codes))
        # Codes that were shifted up to 16 bits leave their low bits empty, however dark they are.
        if peak < 2**14 and (rows & 3).any():
            raise InputError(
                f"its values reach only {peak}, and no white level is given. Give one: "
                "white=1023 for 10 bits, 4095 for 12, 16383 for 14 or 65535 for 16."
            )


def has_row_ends(codes: Codes, period: tuple[int, int]) -> bool:
    """Whether nearly every row ends in a step to the next one's start, as a picture's rows do.

    A frame too small to tell gets the benefit of the doubt.
    """
    (height, width), n = codes.shape, period[1]
    if min(height, width) < _SMALLEST_JUDGED:
        return True
    rows, following = sampled_rows(codes, 0, -1).astype(np.float32), sampled_rows(codes, 1)
    steps = np.abs(rows[:, -n:] - following[:, :n]).mean(axis=1)
    return bool(np.quantile(steps, 0.25) > 2 * roughness(rows, n))


def check_rows(codes: Codes, period: tuple[int, int]) -> list[str]:
    """In a picture, a row resembles the next one of its colours. With a wrong width it does not."""
    height, width = codes.shape
    if min(height, width) < _SMALLEST_JUDGED:
        return []
    down, across = _row_mismatch(codes, period[0]), roughness(sampled_rows(codes), period[1])
    if down <= 2 * across + 1:
        return []
    if height != width and not has_row_ends(codes, period):
        exchanged = np.asarray(codes).reshape(width, height)
        lines_up = _FAR_SMOOTHER * _row_mismatch(exchanged, period[0]) < down
        if lines_up and has_row_ends(exchanged, period):
            raise InputError(
                "its rows line up only with width and height exchanged. "
                f"Use --size {height}x{width}."
            )
    if down > _FAR_SMOOTHER * across + 1:
        return [
            "its rows don't resemble their neighbours. If it looks torn, check --size and --stride."
        ]
    return []


def sampled_rows(codes: Codes, start: int = 0, stop: int | None = None) -> Codes:
    """A few rows from all over a frame. An odd step meets every row of a Bayer or quad tile."""
    return codes[start : stop : codes.shape[0] // _SAMPLED_ROWS | 1, :]


def roughness(codes: Codes, distance: int = 4) -> float:
    steps = codes[:, distance:].astype(np.float32) - codes[:, :-distance]
    return float(np.abs(steps).mean()) if steps.size else 0.0


def _row_mismatch(codes: Codes, distance: int) -> float:
    lower, upper = sampled_rows(codes, distance), sampled_rows(codes, 0, -distance)
    return float(np.abs(lower.astype(np.float32) - upper).mean())
