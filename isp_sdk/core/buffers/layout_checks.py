"""Holds a dump's or a buffer's values against its layout: a wrong one often has the right size."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.errors import InputError

Codes = NDArray[Any]

_OTHER_ORDER = {"u16": "u16be", "u16be": "u16"}
_FAR_SMOOTHER = 4
_VARIED = 16  # distinct values, past which empty low bits are no accident
_SAMPLED_ROWS = 32
_SMALLEST_JUDGED = 64  # pixels a side
_LARGEST_14_BIT_BLACK = 2048


def check_bits(
    codes: Codes, bits: int, container: int, align: str | None, sample_format: str = ""
) -> tuple[int, list[str]]:
    """How many bits the codes must be shifted down, and notes on them."""
    spare, peak = container - bits, int(codes.max())
    low_fits, high_fits = _fits(codes, bits, spare)
    fits = {"low": low_fits, "high": high_fits, None: low_fits or high_fits}[align]
    if sample_format in _OTHER_ORDER:
        swapped = sampled_rows(codes).byteswap()
        if (not fits and any(_fits(swapped, bits, spare))) or (
            not spare
            and _FAR_SMOOTHER * _roughness(swapped) < _roughness(sampled_rows(codes)) > 2048
        ):
            raise InputError(
                "its values fit the layout only with their bytes swapped. "
                f"Use --format {_OTHER_ORDER[sample_format]}."
            )
    # The bits below a high-aligned sample may repeat its top ones, so a stated `high` stands.
    if align == "high" and peak < 2**container:
        return spare, []
    if not fits:
        raise InputError(
            f"its values reach {peak}, which takes {peak.bit_length()} bits, not {bits}. "
            "Check --bits and --format; for samples in the top bits of each word, use --align high."
        )
    if spare and align is None and high_fits:
        if not low_fits:
            return spare, [f"its {bits}-bit samples lie in the high bits of each word."]
        if len(np.unique(sampled_rows(codes))) > _VARIED:
            return 0, [
                f"its lowest {spare} bits are always 0. "
                "If the picture is too bright, use --align high."
            ]
    if 255 <= peak < 2 ** (bits - 1) and peak & (peak + 1) == 0:
        return 0, [f"its values stop at {peak}, as {peak.bit_length()}-bit ones do. Check --bits."]
    if bits == 16 and peak < 4096 and not _fits(codes, 14, 2)[1]:
        return 0, [f"its values reach only {peak} of 65535. If it is too dark, check --bits."]
    return 0, []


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


def looks_torn(codes: Codes, period: tuple[int, int]) -> bool:
    """Whether rows differ more than columns do, or the values are as rough as noise."""
    if min(codes.shape) < _SMALLEST_JUDGED:
        return False
    rows = sampled_rows(codes)
    across = _roughness(rows, period[1])
    return bool(_row_mismatch(codes, period[0]) > 1.5 * across + 1 or across > 0.05 * rows.max())


def check_rows(codes: Codes, period: tuple[int, int]) -> list[str]:
    """In a picture, a row resembles the next one of its colours. With a wrong width it does not."""
    height, width = codes.shape
    if min(height, width) < _SMALLEST_JUDGED:
        return []
    down, across = _row_mismatch(codes, period[0]), _roughness(sampled_rows(codes), period[1])
    if down <= 2 * across + 1:
        return []
    if height != width:
        exchanged = np.asarray(codes).reshape(width, height)
        if _FAR_SMOOTHER * _row_mismatch(exchanged, period[0]) < down:
            raise InputError(
                "its rows line up only with width and height exchanged. "
                f"Use --size {height}x{width}."
            )
    if down > _FAR_SMOOTHER * across + 1:
        return [
            "its rows don't resemble their neighbours. If it looks torn, check --size and --stride."
        ]
    return []


def _fits(codes: Codes, bits: int, spare: int) -> tuple[bool, bool]:
    """Whether the values fit the low bits, and whether they fit the high bits."""
    peak, used = int(codes.max()), int(np.bitwise_or.reduce(codes, axis=None))
    return peak < 2**bits, peak < 2 ** (bits + spare) and used % 2**spare == 0


def sampled_rows(codes: Codes, start: int = 0, stop: int | None = None) -> Codes:
    """A few rows from all over a frame. An odd step meets every row of a Bayer or quad tile."""
    return codes[start : stop : codes.shape[0] // _SAMPLED_ROWS | 1, :]


def _roughness(codes: Codes, distance: int = 4) -> float:
    steps = codes[:, distance:].astype(np.float32) - codes[:, :-distance]
    return float(np.abs(steps).mean()) if steps.size else 0.0


def _row_mismatch(codes: Codes, distance: int) -> float:
    lower, upper = sampled_rows(codes, distance), sampled_rows(codes, 0, -distance)
    return float(np.abs(lower.astype(np.float32) - upper).mean())
