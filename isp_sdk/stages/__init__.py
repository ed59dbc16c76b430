"""One file a stage: its parameters, and the call that does its work."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from isp_sdk.stages.binning import Binning
    from isp_sdk.stages.black_level import BlackLevel
    from isp_sdk.stages.color_correction import ColorCorrection
    from isp_sdk.stages.crop import Crop
    from isp_sdk.stages.deblur import Deblur
    from isp_sdk.stages.demosaic import Demosaic
    from isp_sdk.stages.denoise import Denoise
    from isp_sdk.stages.event_inpaint import EventInpaint
    from isp_sdk.stages.exposure import Exposure
    from isp_sdk.stages.glints import Glints
    from isp_sdk.stages.highlights import Highlights
    from isp_sdk.stages.lateral_color import LateralColor
    from isp_sdk.stages.lens_shading import LensShading
    from isp_sdk.stages.lens_warp import LensWarp
    from isp_sdk.stages.lut import Lut
    from isp_sdk.stages.onnx_model import OnnxModel
    from isp_sdk.stages.remosaic import Remosaic
    from isp_sdk.stages.resize import Resize
    from isp_sdk.stages.sensor_flaws import SensorFlaws
    from isp_sdk.stages.sharpen import Sharpen
    from isp_sdk.stages.stuck_pixels import StuckPixels
    from isp_sdk.stages.tone import Tone
    from isp_sdk.stages.white_balance import WhiteBalance
else:
    # Loaded on first use, so that importing the package does not wait for numba.
    __getattr__, __dir__, _ = lazy_loader.attach(
        __name__,
        submod_attrs={
            "binning": ["Binning"],
            "black_level": ["BlackLevel"],
            "color_correction": ["ColorCorrection"],
            "crop": ["Crop"],
            "deblur": ["Deblur"],
            "demosaic": ["Demosaic"],
            "denoise": ["Denoise"],
            "event_inpaint": ["EventInpaint"],
            "exposure": ["Exposure"],
            "glints": ["Glints"],
            "highlights": ["Highlights"],
            "lateral_color": ["LateralColor"],
            "lens_shading": ["LensShading"],
            "lens_warp": ["LensWarp"],
            "lut": ["Lut"],
            "onnx_model": ["OnnxModel"],
            "remosaic": ["Remosaic"],
            "resize": ["Resize"],
            "sensor_flaws": ["SensorFlaws"],
            "sharpen": ["Sharpen"],
            "stuck_pixels": ["StuckPixels"],
            "tone": ["Tone"],
            "white_balance": ["WhiteBalance"],
        },
    )

__all__ = [
    "Binning",
    "BlackLevel",
    "ColorCorrection",
    "Crop",
    "Deblur",
    "Demosaic",
    "Denoise",
    "EventInpaint",
    "Exposure",
    "Glints",
    "Highlights",
    "LateralColor",
    "LensShading",
    "LensWarp",
    "Lut",
    "OnnxModel",
    "Remosaic",
    "Resize",
    "SensorFlaws",
    "Sharpen",
    "StuckPixels",
    "Tone",
    "WhiteBalance",
]
