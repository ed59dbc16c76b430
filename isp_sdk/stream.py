"""Frame after frame from one camera, into the caller's buffer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, get_args

import cv2
import numpy as np
from numpy.typing import NDArray

from isp_sdk.errors import ConfigError, InputError, suggest
from isp_sdk.frame import Frame
from isp_sdk.io.pixels import picture_pixels, write_nv12
from isp_sdk.pipeline.runner import Applied, inspected, run_stages
from isp_sdk.pipeline.stage import Stage
from isp_sdk.pipeline.tiles import Crew
from isp_sdk.stages.tone import Tone
from isp_sdk.stages.white_balance import WhiteBalance

PixelFormat = Literal["rgb", "bgr", "nv12"]


class Stream:
    """From `Pipeline.stream`. It remembers the last frame's values, so give each camera its own."""

    shape: tuple[int, ...]
    """Of the uint8 buffer that `process` fills: (H, W, 3), or (H × 3/2, W) for NV12."""
    notes: tuple[str, ...]
    """What was assumed or found in the first frame."""

    def __init__(
        self,
        stages: Mapping[str, Stage],
        first: Frame,
        pixel_format: PixelFormat,
        crew: Crew,
    ) -> None:
        if pixel_format not in get_args(PixelFormat):
            raise ConfigError(
                f"There is no format '{pixel_format}'. "
                f"{suggest(pixel_format, get_args(PixelFormat))}"
            )
        self._stages, self._format, self._crew = stages, pixel_format, crew
        self._size, self._stated = first.samples.shape, first.metadata.cfa
        first = inspected(stages, first)
        self._settled = first.metadata.cfa
        # Running it once loads the models and the kernels, so the first real frame is not late.
        result = run_stages(stages, first, self._crew, compact=True)
        height, width, _ = picture_pixels(result, np.uint8).shape
        if pixel_format == "nv12" and (height % 2 or width % 2):
            raise ConfigError(f"NV12 needs an even size, not {width}×{height}. Crop the frames.")
        self.shape = (height * 3 // 2, width) if pixel_format == "nv12" else (height, width, 3)
        self.notes, self._previous = result.metadata.notes, result.metadata.applied

    def process(
        self,
        frame: Frame,
        out: NDArray[np.uint8],
        *,
        gains: Sequence[float] | None = None,
        exposure: float | None = None,
    ) -> Applied:
        """Fills `out`, whose rows may be padded, and returns the values that each stage applied.

        `gains` (red, green, blue) and `exposure` (stops) hold for this frame alone.
        """
        if not (
            isinstance(out, np.ndarray)
            and out.shape == self.shape
            and out.dtype == np.uint8
            and out.flags.writeable
        ):
            raise ConfigError(f"The buffer must be a writable uint8 array of shape {self.shape}.")
        if frame.samples.shape != self._size or frame.metadata.cfa != self._stated:
            raise InputError(
                "This frame's size or pattern is not the first one's. Open a new stream."
            )
        stages = dict(self._stages)
        for kind, control, value in ((WhiteBalance, "gains", gains), (Tone, "exposure", exposure)):
            if value is not None:
                stages |= _controlled(stages, kind, control, value)
        metadata = replace(frame.metadata, cfa=self._settled)
        result = run_stages(
            stages,
            replace(frame, metadata=metadata),
            self._crew,
            previous=self._previous,
            compact=True,
        )
        pixels = picture_pixels(result, np.uint8)
        if self._format == "nv12":
            write_nv12(pixels, out)
        elif self._format == "bgr":
            out[:] = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR, dst=pixels)
        else:
            out[:] = pixels
        self._previous = result.metadata.applied
        return self._previous


def _controlled(
    stages: Mapping[str, Stage], kind: type[Stage], control: str, value: Any
) -> dict[str, Stage]:
    for name, stage in stages.items():
        if isinstance(stage, kind):
            return {name: type(stage)(**dict(stage) | {control: value})}
    raise ConfigError(
        f"This pipeline has no {kind.default_name()} stage to take {control}. Add one."
    )
