"""Holds a dump's values against its stated layout, because a wrong one often has the right size."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from isp_sdk.cfa import CFA
from isp_sdk.errors import InputError

Codes = NDArray[Any]

_OTHER_ORDER = {"u16": "u16be", "u16be": "u16"}
_FAR_SMOOTHER = 4
_VARIED = 16  # distinct values, past which empty low bits are no accident
_SAMPLED_ROWS = 128


def check_bits(
    codes: Codes, bits: int, container: int, align: str | None, sample_format: str = ""
) -> tuple[Codes, list[str]]:
    """The codes in the low bits of their words, and notes on them."""
    spare, peak = container - bits, int(codes.max())
    low_fits, high_fits = _fits(codes, bits, spare)
    fits = {"low": low_fits, "high": high_fits, None: low_fits or high_fits}[align]
    if sample_format in _OTHER_ORDER:
        swapped = _sampled(codes).byteswap()
        if (not fits and any(_fits(swapped, bits, spare))) or (
            not spare and _FAR_SMOOTHER * _roughness(swapped) < _roughness(_sampled(codes)) > 2048
        ):
            raise InputError(
                "its values fit the layout only with their bytes swapped. "
                f"Use --format {_OTHER_ORDER[sample_format]}."
            )
    # The bits below a high-aligned sample may repeat its top ones, so a stated `high` stands.
    if align == "high" and peak < 2**container:
        return codes >> spare, []
    if not fits:
        raise InputError(
            f"its values reach {peak}, which takes {peak.bit_length()} bits, not {bits}. "
            "Check --bits and --format; for samples in the top bits of each word, use --align high."
        )
    if spare and align is None and high_fits:
        if not low_fits:
            return codes >> spare, [f"its {bits}-bit samples lie in the high bits of each word."]
        if len(np.unique(_sampled(codes))) > _VARIED:
            return codes, [
                f"its lowest {spare} bits are always 0. "
                "If the picture is too bright, use --align high."
            ]
    if 255 <= peak < 2 ** (bits - 1) and peak & (peak + 1) == 0:
        return codes, [
            f"its values stop at {peak}, as {peak.bit_length()}-bit ones do. Check --bits."
        ]
    return codes, []


def check_rows(codes: Codes, cfa: CFA) -> list[str]:
    """In a picture, a row resembles the next one of its colours. With a wrong width it does not."""
    height, width = codes.shape
    if min(height, width) < 64:
        return []
    down, across = _row_mismatch(codes, cfa), _roughness(_sampled(codes), cfa.shape[1])
    if down <= 1.5 * across + 1:
        return []
    if (
        height != width
        and _FAR_SMOOTHER * _row_mismatch(codes.reshape(width, height), cfa) < down > 2 * across
    ):
        raise InputError(
            f"its rows line up only with width and height exchanged. Use --size {height}x{width}."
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


def _sampled(codes: Codes) -> Codes:
    return codes[:: -(-len(codes) // _SAMPLED_ROWS)]


def _roughness(codes: Codes, distance: int = 4) -> float:
    steps = codes[:, distance:].astype(np.float32) - codes[:, :-distance]
    return float(np.abs(steps).mean()) if steps.size else 0.0


def _row_mismatch(codes: Codes, cfa: CFA) -> float:
    distance = cfa.shape[0]
    return float(
        np.abs(_sampled(codes[distance:]).astype(np.float32) - _sampled(codes[:-distance])).mean()
    )
