"""Frame after frame from one camera, into the caller's buffer."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from isp_sdk.api.on_cuda import fuse_on_cuda
from isp_sdk.api.statistics import FrameStatistics
from isp_sdk.core.buffers.packing import is_grey
from isp_sdk.core.errors import ConfigError, InputError
from isp_sdk.core.frame import Frame
from isp_sdk.io.pixels import picture_pixels
from isp_sdk.io.planes import PixelFormat as PixelFormat
from isp_sdk.io.planes import PlaneLayout, check_pixel_format
from isp_sdk.pipeline.frame_checks import checked_frame
from isp_sdk.pipeline.inspection import inspected_in_stream
from isp_sdk.pipeline.runner import Applied, Past, run_stages
from isp_sdk.pipeline.stage import Stage
from isp_sdk.pipeline.tiles import TilePool
from isp_sdk.sensor.recognise import Findings

_NEW_STREAM = "It needs a new stream, or a video of its own."


class Look(TypedDict, total=False):
    """Parameters of `tone` and `white_balance` that a caller may set for one frame."""

    contrast: float | None
    saturation: float | None
    points: Sequence[Sequence[float]] | str | None
    kelvin: float | None
    tint: float | None


class Stream:
    """From `Pipeline.stream`. It remembers the last frame's values, so give each camera its own.

    >>> from isp_sdk import Pipeline, stages
    >>> frame = Frame.from_array(np.full((4, 6, 3), 0.25))
    >>> stream = Pipeline([stages.BlackLevel(), stages.Tone(curve="none")]).stream(frame, "nv12")
    >>> out = np.empty(stream.shape, np.uint8)
    >>> stream.process(frame, out, exposure=2)["tone"]["exposure"]
    2.0
    >>> out[:, 0].tolist(), stream.statistics.clipped
    ([235, 235, 235, 235, 128, 128], 0.0)
    """

    shape: tuple[int, ...]
    """Of the uint8 buffer that `process` fills: (H, W, 3), or (H × 3/2, W) for NV12 and I420."""
    notes: tuple[str, ...]
    """What was assumed or found: as of the last frame that changed what is known."""
    statistics: FrameStatistics
    """Of the last frame processed, for `AutoExposure` and the app's own loops."""
    _picture_shape: tuple[int, ...] | None

    def __init__(
        self,
        stages: Mapping[str, Stage],
        first: Frame,
        pixel_format: PixelFormat,
        pool: TilePool,
    ) -> None:
        check_pixel_format(pixel_format)
        self._stages, self._pool, self._findings = stages, pool, Findings()
        self._past = Past()
        first = checked_frame(first)
        self._kind, self._picture_shape = _kind_of(first), None
        # Running it once loads the models and the kernels, so the first real frame is not late.
        pixels = self._develop(stages, first)
        self._past.arrays = {}  # callers process it again, and it must not be merged with itself
        height, width, _ = self._picture_shape = pixels.shape
        self._layout = PlaneLayout(pixel_format, height, width)
        self.shape = self._layout.shape
        self._layout.filler(np.empty(self.shape, np.uint8), None)(pixels)

    def process(
        self,
        frame: Frame,
        out: Any,
        *,
        gains: Sequence[float] | str | None = None,
        exposure: float | None = None,
        box: Sequence[int] | None = None,
        stride: int | Sequence[int] | None = None,
        **look: Unpack[Look],
    ) -> Applied:
        """Fills `out` and nothing else, and returns the values that each stage applied.

        `out` is a uint8 array of `shape` with any strides, any writable buffer of bytes, or a
        tuple of these with one for each plane. A buffer with padded rows needs `stride`, the bytes
        from one row to the next: one number, or one for each plane.
        `gains` (red, green, blue, as factors, or "grey_world"), `exposure` (stops) and the look
        (`contrast`, `saturation`, `points`, `kelvin` and `tint`) hold for this frame alone. So does
        `box`, for zoom: the (x, y, width, height) of the uncropped picture that is to fill `out`.
        """
        fill = self._layout.filler(out, stride)
        frame = checked_frame(frame)
        if _kind_of(frame) != self._kind:
            raise InputError(
                f"{frame.metadata.source}: its size or pattern is not the first frame's. "
                + _NEW_STREAM
            )
        stages = controlled(self._stages, gains=gains, exposure=exposure, **look)
        if box is not None and self._picture_shape:
            stages = controlled(stages, box=box, size=self._picture_shape[1::-1], fill=True)
        fill(self._develop(stages, frame))
        return self._metadata.applied

    def _develop(self, stages: Mapping[str, Stage], frame: Frame) -> NDArray[np.uint8]:
        """A frame that is refused leaves the stream as it was."""
        ready, findings = inspected_in_stream(stages, frame, self._findings)
        past = copy(self._past)
        result = run_stages(stages, ready, self._pool, past=past, codes=np.uint8, fuse=fuse_on_cuda)
        pixels, metadata = picture_pixels(result, np.uint8), result.metadata
        if self._picture_shape not in (None, pixels.shape):
            raise InputError(
                f"{metadata.source}: its picture is {pixels.shape[1]}×{pixels.shape[0]}, unlike "
                f"the first frame's: its orientation, crop or pixel aspect differs. {_NEW_STREAM}"
            )
        if self._picture_shape is None or findings.has_news_over(self._findings):
            self.notes = metadata.notes
        self.statistics = FrameStatistics(ready)
        self._findings, self._metadata, self._past = findings, metadata, past
        return pixels


def controlled(stages: Mapping[str, Stage], **controls: object) -> dict[str, Stage]:
    """The stages, with each control that is not None set on the first one that declares it."""
    changes: dict[str, dict[str, object]] = {}
    for control, value in controls.items():
        if value is None:
            continue
        name = next((name for name, stage in stages.items() if control in stage.controls), None)
        if name is None:
            raise ConfigError(
                f"This pipeline has no stage that takes {control}. Add white_balance for gains, "
                "kelvin and tint, tone for exposure, contrast, saturation, points and hdr, "
                "or crop and resize for a box."
            )
        changes.setdefault(name, {})[control] = value
    return dict(stages) | {name: stages[name].with_controls(own) for name, own in changes.items()}


def _kind_of(frame: Frame) -> tuple[object, ...]:
    return frame.samples.shape, frame.domain, frame.metadata.cfa, is_grey(frame.samples)
