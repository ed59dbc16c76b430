"""Frame after frame from one camera, into the caller's buffer."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, Literal, get_args

import cv2
import numpy as np
from numpy.typing import NDArray

from isp_sdk.api.findings import shows_its_pattern
from isp_sdk.color.yuv import yuv420
from isp_sdk.core.arguments import check_type
from isp_sdk.core.buffers.packing import is_grey
from isp_sdk.core.errors import ConfigError, InputError, suggest
from isp_sdk.core.frame import BufferFrame, Frame
from isp_sdk.core.metadata import Metadata
from isp_sdk.io.pixels import picture_pixels
from isp_sdk.pipeline.frame_checks import checked_frame
from isp_sdk.pipeline.inspection import inspected
from isp_sdk.pipeline.runner import Applied, run_stages
from isp_sdk.pipeline.stage import Stage
from isp_sdk.pipeline.tiles import TilePool

PixelFormat = Literal["rgb", "bgr", "nv12"]


class Stream:
    """From `Pipeline.stream`. It remembers the last frame's values, so give each camera its own."""

    shape: tuple[int, ...]
    """Of the uint8 buffer that `process` fills: (H, W, 3), or (H × 3/2, W) for NV12."""
    notes: tuple[str, ...]
    """What was assumed or found in the first frame, or in the one that settled the pattern."""
    _picture_shape: tuple[int, ...] | None

    def __init__(
        self,
        stages: Mapping[str, Stage],
        first: Frame,
        pixel_format: PixelFormat,
        pool: TilePool,
    ) -> None:
        check_type("pixel_format", pixel_format, str, "rgb, bgr or nv12")
        if pixel_format not in get_args(PixelFormat):
            raise ConfigError(
                f"There is no format '{pixel_format}'. "
                f"{suggest(pixel_format, get_args(PixelFormat))}"
            )
        self._stages, self._format, self._pool = stages, pixel_format, pool
        self._settled: dict[str, Any] | None = None
        self._previous: Applied = {}
        first = checked_frame(first)
        self._kind, self._picture_shape = _kind_of(first), None
        # Running it once loads the models and the kernels, so the first real frame is not late.
        pixels, metadata = self._develop(stages, first)
        height, width, _ = self._picture_shape = pixels.shape
        if pixel_format == "nv12" and (height % 2 or width % 2):
            raise ConfigError(f"NV12 needs an even size, not {width}×{height}. Crop the frames.")
        self.shape = (height * 3 // 2, width) if pixel_format == "nv12" else (height, width, 3)
        self.notes = metadata.notes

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
        frame = checked_frame(frame)
        if _kind_of(frame) != self._kind:
            raise InputError(
                f"{frame.metadata.source}: its size or pattern is not the first frame's. "
                "It needs a new stream, or a video of its own."
            )
        stages = dict(self._stages)
        for control, value in {"gains": gains, "exposure": exposure}.items():
            if value is not None:
                stages |= _controlled(stages, control, value)
        pixels, metadata = self._develop(stages, frame)
        if self._format == "nv12":
            height = len(pixels)
            out[:height], out[height:, 0::2], out[height:, 1::2] = yuv420(pixels)
        elif self._format == "bgr":
            out[:] = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR, dst=pixels)
        else:
            out[:] = pixels
        return metadata.applied

    def _develop(
        self, stages: Mapping[str, Stage], frame: Frame
    ) -> tuple[NDArray[np.uint8], Metadata]:
        """A frame that is refused leaves the stream as it was."""
        if self._settled is None:
            ready = inspected(stages, frame)
        else:
            ready = replace(frame, metadata=replace(frame.metadata, **self._settled))
            if isinstance(ready, BufferFrame):  # a lit frame has borne out its white level
                ready = replace(ready, white_assumed=False)
        result = run_stages(stages, ready, self._pool, previous=self._previous, compact=True)
        pixels = picture_pixels(result, np.uint8)
        if self._picture_shape not in (None, pixels.shape):
            raise InputError(
                f"This frame's picture is {pixels.shape[1]}×{pixels.shape[0]}, unlike the first "
                "one's: its orientation, crop or pixel aspect differs. Open a new stream."
            )
        if self._settled is None and shows_its_pattern(frame):
            self._settled = _findings(frame.metadata, ready.metadata)
            self.notes = result.metadata.notes
        self._remember(result.metadata.applied)
        self._metadata = result.metadata
        return pixels, result.metadata

    def _remember(self, applied: Applied) -> None:
        self._previous = dict(self._previous) | {
            name: values
            for name, values in applied.items()
            if name in self._stages and self._stages[name].remembers(values)
        }


def _kind_of(frame: Frame) -> tuple[object, ...]:
    return frame.samples.shape, frame.domain, frame.metadata.cfa, is_grey(frame.samples)


def _findings(stated: Metadata, found: Metadata) -> dict[str, Any] | None:
    """What holds for every later frame, or None if each frame must be inspected for itself."""
    changed = [
        field.name
        for field in fields(Metadata)
        if getattr(found, field.name) is not getattr(stated, field.name)
    ]
    if {"levels", "opcodes"} & set(changed):  # these belong to one frame's exposure
        return None
    return {name: getattr(found, name) for name in changed if name != "notes"}


def _controlled(stages: Mapping[str, Stage], control: str, value: Any) -> dict[str, Stage]:
    for name, stage in stages.items():
        if control in stage.controls:
            return {name: type(stage)(**dict(stage) | {control: value})}
    raise ConfigError(
        f"This pipeline has no stage that takes {control}. "
        "Add white_balance for gains, or tone for exposure."
    )
