"""What a stream learns of its sensor from the samples, and holds for later frames."""

import numpy as np

from isp_sdk.core.buffers.layout_checks import sampled_rows
from isp_sdk.core.frame import Frame

_WELL_LIT = (0.02, 0.95)  # of white


def shows_its_pattern(frame: Frame) -> bool:
    """In a black, blown or blank frame, event sites and quads look like any other pixel."""
    light, levels = sampled_rows(frame.samples).astype(np.float32), frame.metadata.levels
    if levels:
        if levels.table is not None:
            light = levels.table.take(light.astype(np.intp), mode="clip").astype(np.float32)
        light = (light - levels.black.mean()) / levels.span.mean()
    darkest, lightest = _WELL_LIT
    return bool(np.mean((light > darkest) & (light < lightest)) > 0.5 and np.ptp(light) > darkest)
