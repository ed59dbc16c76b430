"""What one calibration step gives."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.fixed_pattern import FixedPattern
from isp_sdk.sensor.profile import Profile

Image = NDArray[np.uint8]
"""H × W × 3, RGB."""


@dataclass
class Finding:
    profile: Profile
    facts: list[tuple[str, str]] = field(default_factory=list)
    pictures: list[tuple[str, Image]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    pattern: FixedPattern | None = None
    """To be stored beside the profile."""
    left_out: list[str] = field(default_factory=list)
    """What an imported file holds and the profile does not."""
