"""python benchmarks/burst_picture.py: draws the README's picture of one frame beside its burst.

The frames are the developed examples/raw.dng, simulated again handheld and at high gain.
"""

from pathlib import Path

import cv2
import numpy as np
from bursts import handheld

import isp_sdk
from isp_sdk.core.cfa import CFA
from isp_sdk.tools.training.simulate import SENSOR_GAINS, noisy_capture

ROOT = Path(__file__).parent.parent
SHOWN = np.s_[150:280, 400:590]
ZOOM = 3


def panel(label: str, picture: np.ndarray) -> np.ndarray:
    pixels = picture[SHOWN].repeat(ZOOM, axis=0).repeat(ZOOM, axis=1)
    pixels = np.pad(pixels, ((28, 0), (2, 2), (0, 0)), constant_values=255)
    cv2.putText(pixels, label, (4, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0,) * 3, 1, cv2.LINE_AA)
    return pixels


pipeline = isp_sdk.Pipeline.load("hybridevs", {"tone.curve": "none"})
scene = pipeline.run(isp_sdk.read(ROOT / "examples/raw.dng")).to_uint8()
frames = [
    noisy_capture(view, CFA.parse("hybridevs"), SENSOR_GAINS["high"], seed)
    for seed, view in enumerate(handheld([scene] * 8, 0))
]
inputs = {"one frame at high gain": frames[0], "a burst of eight": frames}
page = np.hstack([panel(label, pipeline.run(each).to_uint8()) for label, each in inputs.items()])
cv2.imwrite(str(ROOT / "docs/burst.png"), page[..., ::-1])
