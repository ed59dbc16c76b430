"""A lens's colour shading changes with the light, so a profile may hold it for several."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.corrections import Opcode, Shading
from isp_sdk.core.opcodes import gain_map

_STEPS = 64  # between two lights: too fine to see, and a steady stream reuses one gain map


def coolness(gains: Sequence[float]) -> float:
    """Places a light by its white balance: the bluer it is, the more gain red needs."""
    return math.log(gains[0] / gains[2])


@dataclass(frozen=True, eq=False)
class ShadingByLight:
    coolnesses: tuple[float, ...]
    """Rising."""
    grids: tuple[NDArray[np.float64], ...]
    """For each light, (rows, columns, 3) gains that span the frame."""
    frame_shape: tuple[int, int]

    def chosen(self, opcodes: tuple[Opcode, ...], gains: Sequence[float]) -> tuple[Opcode, ...]:
        """The opcodes with the shading for this white balance, unless it is applied already."""
        place = np.interp(coolness(gains), self.coolnesses, range(len(self.grids)))
        wanted = self._opcode(round(place * _STEPS))
        if wanted in opcodes:
            return opcodes
        return tuple(
            wanted if one.after_demosaic and isinstance(one.correction, Shading) else one
            for one in opcodes
        )

    @lru_cache(maxsize=4)
    def _opcode(self, steps: int) -> Opcode:
        weights = (1 - np.abs(steps / _STEPS - np.arange(len(self.grids)))).clip(0)
        return gain_map(np.tensordot(weights, self.grids, axes=1), self.frame_shape)
