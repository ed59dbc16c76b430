"""Pictures and shorthands for the tests."""

from functools import cache
from pathlib import Path

import numpy as np
import rawpy
import skimage.data

import isp_sdk
from isp_sdk.core.cfa import CFA
from isp_sdk.stages.black_level import BlackLevel
from isp_sdk.stages.lens_shading import LensShading
from isp_sdk.tools.training.simulate import camera_capture

ROOT = Path(__file__).parent.parent
HYBRID = CFA.parse("hybridevs")
QUAD = CFA.parse("quad-rggb")
BAYER = CFA.parse("rggb")
X_TRANS = CFA.parse("GGRGGB/GGBGGR/BRGRBG/GGBGGR/GGRGGB/RBGBRG")
NONA = CFA.parse("RRRGGG/RRRGGG/RRRGGG/GGGBBB/GGGBBB/GGGBBB")


@cache
def photo(height=96, width=128):
    """A cat's face: fur, edges and colour."""
    return np.ascontiguousarray(skimage.data.chelsea()[70 : 70 + height, 120 : 120 + width])


def ramps(height=64, width=96):
    """So smooth that any demosaicer gets it right, and different under every flip."""
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    return np.rint(np.dstack([60 + 150 * x, 70 + 120 * y, 190 - 60 * x - 70 * y])).astype(np.uint8)


def capture(cfa=HYBRID, picture=None):
    return camera_capture(photo() if picture is None else picture, cfa)


def develop(frame, pipeline="hybridevs", **settings):
    """Colorimetric. Settings are written as stage__parameter."""
    overrides = {key.replace("__", "."): value for key, value in settings.items()}
    frame = frame if isinstance(frame, isp_sdk.Frame) else isp_sdk.read(frame)
    return isp_sdk.Pipeline.load(pipeline, {"tone.curve": "none", **overrides}).run(frame)


def libraw_linear(path):
    """LibRaw's 16-bit linear sRGB, with no change of brightness."""
    with rawpy.imread(str(path)) as raw:
        return raw.postprocess(
            use_camera_wb=True,
            no_auto_bright=True,
            gamma=(1, 1),
            output_bps=16,
            adjust_maximum_thr=0,
        )


def linear_light(frame):
    """After black level and lens shading alone."""

    return isp_sdk.Pipeline({"levels": BlackLevel(), "shading": LensShading()}).run(frame).samples
