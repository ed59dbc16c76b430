"""python benchmarks/before_after.py: draws the README's picture from examples/raw.dng.

The noisy capture is the developed example, simulated again at high gain.
"""

import tempfile
from pathlib import Path

import cv2
import numpy as np
import rawpy

import isp_sdk
from isp_sdk.core.cfa import CFA
from isp_sdk.tools.training.simulate import SENSOR_GAINS, noisy_capture

ROOT = Path(__file__).parent.parent
SHOWN, DETAIL = np.s_[20:320, 150:450], np.s_[232:277, 337:412]


def develop(path: Path, denoise: float = 1) -> np.ndarray:
    settings = {"tone.curve": "none", "demosaic.denoise": denoise}
    return isp_sdk.Pipeline.load("hybridevs", settings).run(isp_sdk.read(path)).to_uint8()


def column(label: str, picture: np.ndarray) -> np.ndarray:
    pixels = np.vstack([picture[SHOWN], picture[DETAIL].repeat(4, axis=0).repeat(4, axis=1)])
    cv2.putText(pixels, label, (8, 24), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255,) * 3, 1, cv2.LINE_AA)
    return np.pad(pixels, ((0, 0), (2, 2), (0, 0)), constant_values=255)


with rawpy.imread(str(ROOT / "examples/raw.dng")) as raw:
    pictures = {"LibRaw": raw.postprocess(use_camera_wb=True)}
pictures["isp-sdk"] = develop(ROOT / "examples/raw.dng")
with tempfile.TemporaryDirectory() as folder:
    noisy = noisy_capture(pictures["isp-sdk"], CFA.parse("hybridevs"), SENSOR_GAINS["high"])
    isp_sdk.write(noisy, path := Path(folder, "noisy.dng"))
    pictures["high gain, not denoised"] = develop(path, denoise=0)
    pictures["high gain, isp-sdk"] = develop(path)
page = np.hstack([column(*each) for each in pictures.items()])
cv2.imwrite(str(ROOT / "docs/before-after.png"), page[..., ::-1])
