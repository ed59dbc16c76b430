"""What has been done to a frame's samples so far, and what is still to do. Stages change it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.capture import Triple
from isp_sdk.core.cfa import CFA
from isp_sdk.core.corrections import Opcode
from isp_sdk.core.geometry import Rect
from isp_sdk.core.levels import Levels

ColourSpace = Literal["srgb", "display-p3", "rec2020"]


@dataclass(frozen=True, eq=False, kw_only=True)
class SampleState:
    cfa: CFA | None = None
    events_filled: bool = False
    defects: NDArray[np.bool_] | None = None

    levels: Levels | None = None
    """None once the codes have been normalised."""
    gamma_encoded: bool = False
    """Whether the codes went through the sRGB transfer function."""
    rendered: bool = False
    """Whether the colours are a finished photo's, as in simulations, and not a sensor's."""
    linear_limit: float = 1.0
    """The share of white above which the sensor's response may bend."""
    opcodes: tuple[Opcode, ...] = ()
    """Those that have not been applied yet."""
    baseline_exposure: float = 0.0
    noise: tuple[float, float] | None = None
    """(shot, read) before white balance, with white at 1: variance = shot × signal + read².

    Zeros say that it has been removed.
    """

    neutral: Triple | None = None
    """The camera's response to white, before white balance."""
    gains: Triple = (1.0, 1.0, 1.0)
    """The white balance that the samples have had."""
    space: ColourSpace = "srgb"

    crop: Rect | None = None
    orientation: int = 1
    pixel_aspect: float = 1.0
    """A pixel's width over its height."""
