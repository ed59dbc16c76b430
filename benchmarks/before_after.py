"""python benchmarks/before_after.py: draws the README's picture from examples/raw.dng."""

from pathlib import Path

import cv2
import numpy as np
import rawpy

import isp_sdk

ROOT = Path(__file__).parent.parent
DETAIL = np.s_[232:277, 322:427]

with rawpy.imread(str(ROOT / "examples/raw.dng")) as raw:
    before = raw.postprocess(use_camera_wb=True)
pipeline = isp_sdk.Pipeline.load("hybridevs.yaml", {"tone.curve": "none"})
after = pipeline.run(isp_sdk.read(ROOT / "examples/raw.dng")).to_uint8()

columns = []
for label, picture in (("LibRaw", before), ("isp-sdk", after)):
    detail = picture[DETAIL].repeat(4, axis=0).repeat(4, axis=1)
    column = np.vstack([picture[20:320, 90:510], detail[:180]])
    cv2.putText(
        column, label, (12, 32), cv2.FONT_HERSHEY_SIMPLEX, 0.9, (255, 255, 255), 2, cv2.LINE_AA
    )
    columns.append(np.pad(column, ((0, 0), (2, 2), (0, 0)), constant_values=255))
cv2.imwrite(str(ROOT / "docs/before-after.png"), np.hstack(columns)[..., ::-1])
