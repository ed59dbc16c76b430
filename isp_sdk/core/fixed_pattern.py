"""Fixed-pattern noise: what each pixel reads in the dark, beyond the black level."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.geometry import Rect


@dataclass(frozen=True, eq=False)
class FixedPattern:
    """Rows' and columns' offsets are part of their pixels'."""

    maps: NDArray[np.float32]
    """1 or 2 × H × W, as shares of the full range of codes: at a short exposure and a long one."""
    seconds: tuple[float, ...] = ()
    """The maps' exposure times. A lone map's may be unknown."""
    scale: float = 1
    """From the maps to a capture's codes."""
    exposure_time: float | None = None
    """That capture's. If it is not known, the first map holds."""

    @property
    def grows(self) -> bool:
        return len(self.maps) > 1

    def codes(self, region: Rect) -> NDArray[np.float32]:
        """Dark current adds up in proportion to the time, also beyond the times measured."""
        short, long = self.maps[0, *region.slices()], self.maps[-1, *region.slices()]
        if self.grows and self.exposure_time:
            share = (self.exposure_time - self.seconds[0]) / (self.seconds[1] - self.seconds[0])
            short = short + np.float32(share) * (long - short)
        return np.asarray(short * np.float32(self.scale))
