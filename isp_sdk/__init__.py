"""A camera pipeline for Quad Bayer and HybridEVS sensors.

Only the names below, and the stages in `isp_sdk.stages`, are public.
"""

import logging
from typing import TYPE_CHECKING

import lazy_loader

from isp_sdk import stages
from isp_sdk.core.errors import CancelledError, ConfigError, InputError, IspError, OutputError

if TYPE_CHECKING:
    from isp_sdk.api.exposure import AutoExposure
    from isp_sdk.api.pipeline import Picture, Pipeline
    from isp_sdk.api.stream import Stream
    from isp_sdk.core.buffers.layout import Layout
    from isp_sdk.core.frame import Domain, Frame
    from isp_sdk.core.geometry import Rect
    from isp_sdk.io.reading import read
    from isp_sdk.io.writing import write
    from isp_sdk.pipeline.stage import Source, Stage, Step
    from isp_sdk.sensor.sensor import Sensor
    from isp_sdk.tools.batch.coordinator import BatchSummary, run_batch
else:
    # Loaded on first use, so that importing the package does not wait for numba.
    __getattr__, __dir__, _ = lazy_loader.attach(
        __name__,
        submod_attrs={
            "tools.batch.coordinator": ["BatchSummary", "run_batch"],
            "core.frame": ["Domain", "Frame"],
            "core.geometry": ["Rect"],
            "io.reading": ["read"],
            "sensor.sensor": ["Sensor"],
            "io.writing": ["write"],
            "core.buffers.layout": ["Layout"],
            "pipeline.stage": ["Source", "Stage", "Step"],
            "api.exposure": ["AutoExposure"],
            "api.pipeline": ["Picture", "Pipeline"],
            "api.stream": ["Stream"],
        },
    )

logging.getLogger(__name__).addHandler(logging.NullHandler())

__all__ = [
    "AutoExposure",
    "BatchSummary",
    "CancelledError",
    "ConfigError",
    "Domain",
    "Frame",
    "InputError",
    "IspError",
    "Layout",
    "OutputError",
    "Picture",
    "Pipeline",
    "Rect",
    "Sensor",
    "Source",
    "Stage",
    "Step",
    "Stream",
    "read",
    "run_batch",
    "stages",
    "write",
]
