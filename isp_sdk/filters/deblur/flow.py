"""A motion of any shape, from optical flow, for what spins, bends or has depth."""

from collections.abc import Iterator

import cv2
import numpy as np

from isp_sdk.filters.deblur.maps import Floats, by_cell, smooth
from isp_sdk.filters.deblur.motion import Motion
from isp_sdk.filters.deblur.video import Clip

SMALLEST_SIDE = 64
"""In pixels: OpenCV's flow needs room for its pyramid."""
_POOLED = 0.8  # cells
_SOONEST = 0.06  # of the exposure: the flow over less is mostly noise
_STIFFNESS = np.diag([0, 1e-3])  # keeps a path straight if it shows only briefly


def flowing_motion(clip: Clip) -> Motion:
    """A parabola for each cell, through its flows. An instant counts by how much changed then."""
    times, sums = map(np.array, zip(*_weighted_flows(clip), strict=True))
    powers = times[:, None] ** np.arange(1, 3)
    normal = np.tensordot(sums[..., 2], powers[:, :, None] * powers[:, None], (0, 0))
    normal += _STIFFNESS * normal[..., :1, :1]
    wanted = np.tensordot(sums[..., :2], powers, (0, 0)).swapaxes(2, 3)
    return Motion.of(np.linalg.solve(normal, wanted).swapaxes(2, 3), clip.time)


def _weighted_flows(clip: Clip) -> Iterator[tuple[float, Floats]]:
    """Outwards from the wanted instant: the time since, and each cell's sums of x, y and 1."""
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    search.setFinestScale(0)
    search.setPatchStride(6)
    search.setGradientDescentIterations(6)
    for way in (1, -1):
        nearer, velocity = clip.wanted, np.zeros((*clip.wanted.shape, 2), np.float32)
        for since, frame in list(zip(clip.times - clip.time, clip.frames, strict=True))[::way]:
            if since * way < _SOONEST:
                continue
            flow = search.calc(frame, clip.wanted, velocity * since)
            weights = np.square(cv2.absdiff(frame, nearer), dtype=np.float32) + np.float32(0.01)
            sums = cv2.merge([*(2 * weights * part for part in cv2.split(flow)), weights])
            yield since, smooth(by_cell(sums, 2), _POOLED)
            nearer, velocity = frame, flow / since
