"""The curve by which a sensor squeezes up to 24 linear bits into fewer."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.errors import ConfigError, InputError

DEEPEST = 24
"""Bits. A float32 holds so many exactly."""
_MOST_KNEES = 256
_MOST_CODES = 2**16
_SEPARATORS = r"[-=]>|[\s,;:=→()\[\]{}]"
_EXAMPLE = "Give code,linear pairs: '0,0;2048,2048;4095,1048575'."


@dataclass(frozen=True)
class Companding:
    """Straight lines between knee points, the first of which is at code 0.

    >>> curve = parse_companding("2, 2; 4, 22")
    >>> str(curve), curve.table.tolist()
    ('0,0;2,2;4,22', [0.0, 1.0, 2.0, 12.0, 22.0])
    """

    codes: tuple[int, ...]
    linear: tuple[float, ...]

    def __str__(self) -> str:
        return ";".join(f"{c},{v:.10g}" for c, v in zip(self.codes, self.linear, strict=True))

    @property
    def top_code(self) -> int:
        """Datasheets often end a 12-bit curve at 4096, which no sample reaches."""
        last = self.codes[-1]
        return last - 1 if last >= 256 and last.bit_count() == 1 else last

    @property
    @lru_cache(maxsize=4)  # a stream asks with every frame
    def table(self) -> NDArray[np.float32]:
        """The linear value of each code."""
        return self.expanded(np.arange(self.top_code + 1)).astype(np.float32)

    def expanded(self, codes: Any) -> NDArray[np.float64]:
        return np.asarray(np.interp(codes, self.codes, self.linear))

    def check_codes(self, codes: NDArray[Any]) -> None:
        """Refuses samples that the curve can't have given. A few may be hot pixels."""
        if codes.dtype.kind == "f":
            raise InputError(
                f"its samples are floats, and the companding {self} is for codes. Leave it out."
            )
        if np.mean(codes > 1.02 * self.top_code) > 0.002:
            raise InputError(
                f"its codes reach {codes.max()}, past the last knee of the companding {self}. "
                "Check the knees and --bits, or leave them out for samples that are linear."
            )

    def check_white(self, white: float) -> None:
        """Refuses a code that was given for a linear value, and would blow most of the range."""
        if white <= self.codes[-1] < self.linear[-1] / 2:
            raise InputError(
                f"its white level, {white:g}, is a code of the companding {self}. "
                f"Give the linear value, {self.expanded(white):.8g}, or leave it out."
            )

    @property
    def shot_noise(self) -> float:
        """What rounding to codes adds to the variance, for each linear unit of signal.

        The steps grow with the light, as shot noise does, so this is their mean over the codes.
        """
        steps = np.diff(self.table)
        coarse = (steps**2 - steps.min() ** 2) / 12
        return float(np.mean(coarse / self.table[1:]))


Knees = str | Sequence[Sequence[float]] | NDArray[Any] | Companding


def parse_companding(given: Any) -> Companding | None:
    """What `--companding`, `companding=` and a profile take: text, or pairs of numbers."""
    if given is None or isinstance(given, Companding):
        return given
    try:
        text = " ".join(map(str, np.ravel(given).tolist()))
        values = [_number(word) for word in re.split(_SEPARATORS, text) if word]
    except (ValueError, OverflowError) as error:
        raise ConfigError(f"The companding's knees are not all numbers. {_EXAMPLE}") from error
    if len(values) % 2 or not 0 < len(values) <= 2 * _MOST_KNEES:
        raise ConfigError(
            f"The companding has {len(values)} numbers, which are not 1 to {_MOST_KNEES} knees. "
            + _EXAMPLE
        )
    knees = list(zip(values[::2], values[1::2], strict=True))
    if len(knees) == 1 or knees[0][0] != 0:
        knees.insert(0, (0.0, 0.0))
    _check(knees)
    return Companding(tuple(int(code) for code, _ in knees), tuple(value for _, value in knees))


def _number(word: str) -> float:
    """As datasheets write it: 4095, 0xFFF or 2^12-1."""
    if power := re.fullmatch(r"2(?:\^|\*\*)(\d\d?)(-1)?", word):
        return 2.0 ** int(power[1]) - bool(power[2])
    return float(int(word, 16) if word[:2].lower() == "0x" else word)


def _check(knees: list[tuple[float, float]]) -> None:
    def named(knee: tuple[float, float]) -> str:
        return "{:.10g},{:.10g}".format(*knee)

    for code, linear in knees:
        if not (0 <= code <= _MOST_CODES and code % 1 == 0 and 0 <= linear <= 2**DEEPEST):
            raise ConfigError(
                f"The companding's knee {named((code, linear))} is out of range. Give a whole code "
                f"from 0 to {_MOST_CODES} first, and then its linear value, from 0 to {2**DEEPEST}."
            )
    for before, after in pairwise(knees):
        if not (after[0] > before[0] and after[1] > before[1]):
            raise ConfigError(
                f"The companding's knee {named(after)} does not lie above {named(before)}. "
                "Give the knees in order, so that both codes and linear values rise."
            )
    if knees[-1][1] < knees[-1][0]:
        raise ConfigError(
            f"The companding's last knee, {named(knees[-1])}, has more codes than linear values. "
            "Give each knee's code first."
        )
