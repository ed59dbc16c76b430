"""The different exposures that an HDR mode gives the four pixels of a quad."""

from __future__ import annotations

import math
import re
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.arguments import wrong_argument
from isp_sdk.core.cfa import CFA, FAMILIES, repeat_tile

WIDEST_RATIO = 256
_SAME_LEVEL = 1.25  # exposures that are nearer than this count as one


class QuadExposures(NamedTuple):
    """Relative to the shortest, which is 1.

    >>> exposures = parse_quad_exposures("1/25, 1/100, 1/100, 1/400")
    >>> str(exposures), exposures.levels
    ('16,4,4,1', ((3,), (1, 2), (0,)))
    """

    top_left: float
    top_right: float
    bottom_left: float
    bottom_right: float

    @classmethod
    def of(cls, values: Any) -> QuadExposures:
        """From four numbers on any scale."""
        return cls(*(np.ravel(values) / np.min(values)).tolist())

    def __str__(self) -> str:
        return ",".join(f"{exposure:.6g}" for exposure in self)

    @property
    def levels(self) -> tuple[tuple[int, ...], ...]:
        """The places in a quad, from 0 to 3, that share each exposure, from the shortest on."""
        levels: list[list[int]] = []
        for place in sorted(range(4), key=self.__getitem__):
            if not levels or self[place] > _SAME_LEVEL * self[levels[-1][0]]:
                levels.append([])
            levels[-1].append(place)
        return tuple(tuple(sorted(level)) for level in levels)

    @property
    def differ(self) -> bool:
        return len(self.levels) > 1

    @property
    def stops(self) -> float:
        return math.log2(max(self))

    def tile(self, cfa: CFA) -> NDArray[np.float64]:
        """(4, 4), from the frame's corner."""
        return np.array(self)[places_in_quads(cfa)]


def places_in_quads(cfa: CFA) -> NDArray[np.intp]:
    """(4, 4) from the frame's corner: each site's place in its quad, from 0 to 3, row by row."""
    rows, columns = _lines_from_red(cfa) % 2
    return np.asarray(2 * rows + columns)


def quad_numbers(cfa: CFA) -> NDArray[np.intp]:
    """(4, 4) from the frame's corner: 0 for red, 1 and 2 for the greens, and 3 for blue."""
    rows, columns = _lines_from_red(cfa) // 2 % 2
    return np.asarray(2 * rows + columns)


def event_sites_in_tile(cfa: CFA) -> NDArray[np.bool_]:
    """(4, 4): true where any repeat of the tile has an event pixel."""
    return np.asarray(cfa.holes(*cfa.shape).reshape(-1, 4, cfa.shape[1] // 4, 4).any(axis=(0, 2)))


def longest_exposure(cfa: CFA, exposures: QuadExposures | None) -> CFA:
    """With holes at all but the longest of a quad's exposures that measures every colour."""
    if exposures and cfa.family == "quad":
        for level in reversed(exposures.levels):
            others = repeat_tile(~np.isin(places_in_quads(cfa), level), *cfa.shape)
            holes = others | cfa.holes(*cfa.shape)
            if len(np.unique(cfa.colours(*cfa.shape)[~holes])) == 3:
                return cfa.with_holes(holes)
    return cfa


def _lines_from_red(cfa: CFA) -> NDArray[np.intp]:
    phase = cfa.phase_in(FAMILIES["quad"]) or (0, 0)
    return np.asarray(np.indices((4, 4)) + np.reshape(phase, (2, 1, 1)))


def parse_quad_exposures(given: Any) -> QuadExposures | None:
    """What `--quad-exposures`, `quad_exposures=` and a profile take: text, or numbers."""
    if given is None:
        return None
    wanted = (
        "four positive numbers, row by row, such as 16,4,4,1. "
        f"The longest may be up to {WIDEST_RATIO} times the shortest"
    )
    try:
        parts = np.ravel(given).tolist()
        words = re.findall(r"[^\s,;:()\[\]]+", " ".join(map(str, parts)))
        values = [float(Fraction(word) if "/" in word else word) for word in words]
    except (ValueError, ArithmeticError) as error:
        raise wrong_argument("The quad exposures", given, wanted) from error
    is_sound = len(values) == 4 and all(0 < value < math.inf for value in values)
    if not is_sound or max(values) / min(values) > WIDEST_RATIO:
        raise wrong_argument("The quad exposures", given, wanted)
    return QuadExposures.of(values)
