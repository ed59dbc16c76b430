"""A camera pipeline for Quad Bayer and HybridEVS sensors.

Only the names below, and the stages in `isp_sdk.stages`, are public.
"""

import logging
from typing import TYPE_CHECKING

from isp_sdk import stages
from isp_sdk.errors import CancelledError, ConfigError, InputError, IspError, OutputError
from isp_sdk.lazy import lazy_names

if TYPE_CHECKING:
    from isp_sdk.batch.coordinator import BatchSummary, run_batch
    from isp_sdk.frame import Domain, Frame
    from isp_sdk.geometry import Rect
    from isp_sdk.io.reading import read
    from isp_sdk.io.sensor.sensor import Sensor
    from isp_sdk.io.writing import write
    from isp_sdk.layout import Layout
    from isp_sdk.pipeline.stage import Source, Stage, Step
    from isp_sdk.sdk import Picture, Pipeline
    from isp_sdk.stream import Stream
else:
    __getattr__ = lazy_names(
        __name__,
        {
            "batch.coordinator": ["BatchSummary", "run_batch"],
            "frame": ["Domain", "Frame"],
            "geometry": ["Rect"],
            "io.reading": ["read"],
            "io.sensor.sensor": ["Sensor"],
            "io.writing": ["write"],
            "layout": ["Layout"],
            "pipeline.stage": ["Source", "Stage", "Step"],
            "sdk": ["Picture", "Pipeline"],
            "stream": ["Stream"],
        },
    )

logging.getLogger(__name__).addHandler(logging.NullHandler())

__all__ = [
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
