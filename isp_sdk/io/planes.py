"""Puts a picture into the caller's memory, in the pixel formats of displays and encoders.

Every write goes through a NumPy view of that memory, so none can land outside it.
"""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any, Literal, get_args

import cv2
import numpy as np

from isp_sdk.color.yuv import Bytes, yuv420
from isp_sdk.core.arguments import check_type, whole_number
from isp_sdk.core.errors import ConfigError, suggest

PixelFormat = Literal["rgb", "bgr", "nv12", "i420"]
Shape = tuple[int, ...]
Stride = int | Sequence[int] | None


def check_pixel_format(name: PixelFormat) -> None:
    check_type("pixel_format", name, str, "rgb, bgr, nv12 or i420")
    if name not in get_args(PixelFormat):
        raise ConfigError(f"There is no format '{name}'. {suggest(name, get_args(PixelFormat))}")


class PlaneLayout:
    """The planes of a picture of one size and format.

    >>> layout, memory = PlaneLayout("i420", 2, 2), bytearray(12)
    >>> layout.filler(memory, stride=4)(np.zeros((2, 2, 3), np.uint8))
    >>> list(memory)
    [16, 16, 0, 0, 16, 16, 0, 0, 128, 0, 128, 0]
    """

    def __init__(self, pixel_format: PixelFormat, height: int, width: int) -> None:
        self._format = pixel_format
        self.shape: Shape = (height, width, 3)
        self._planes: list[Shape] = [self.shape]
        if pixel_format in ("nv12", "i420"):
            if height % 2 or width % 2:
                raise ConfigError(
                    f"{pixel_format.upper()} needs an even size, not {width}×{height}. "
                    "Set crop.box or resize.size."
                )
            rows = height // 2
            chroma = [(rows, width // 2, 2)] if pixel_format == "nv12" else [(rows, width // 2)] * 2
            self.shape, self._planes = (3 * rows, width), [(height, width), *chroma]

    def filler(self, out: Any, stride: Stride) -> Callable[[Bytes], None]:
        """Checks `out`, and gives the function that fills it from H × W × 3 RGB codes."""
        if isinstance(out, tuple | list):
            views = self._separate_planes(out, stride)
        elif stride is None:
            views = [_shaped(_writable(out), self.shape)]
        else:
            views = _laid_out(_writable(out), self._planes, self._strides(stride))

        def fill(rgb: Bytes) -> None:
            planes = self._converted(rgb)
            if len(views) < len(planes):
                planes = [np.concatenate(planes, axis=None)]
            for view, plane in zip(views, planes, strict=True):
                view[:] = plane.reshape(view.shape)

        return fill

    def _converted(self, rgb: Bytes) -> Sequence[Any]:
        if self._format == "rgb":
            return [rgb]
        if self._format == "bgr":
            return [cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR, dst=rgb)]
        luma, *chroma = yuv420(rgb)
        return [luma, cv2.merge(chroma)] if self._format == "nv12" else [luma, *chroma]

    def _separate_planes(self, buffers: Sequence[Any], stride: Stride) -> list[Bytes]:
        if len(buffers) != len(self._planes):
            shapes = ", ".join(map(str, self._planes))
            raise ConfigError(
                f"Give one buffer, or one for each of {self._format}'s planes: {shapes}."
            )
        memories = list(zip(map(_writable, buffers), self._planes, strict=True))
        if stride is None:
            views = [_shaped(memory, shape) for memory, shape in memories]
        else:
            views = [
                _laid_out(memory, [shape], [step])[0]
                for (memory, shape), step in zip(memories, self._strides(stride), strict=True)
            ]
        if any(np.shares_memory(*pair) for pair in combinations(views, 2)):
            raise ConfigError("The planes overlap. Give each its own memory.")
        return views

    def _strides(self, stride: Any) -> list[int]:
        """From one number, I420's chroma rows take half of it, as in V4L2."""
        if isinstance(stride, tuple | list):
            if len(stride) != len(self._planes):
                raise ConfigError(f"Give one stride, or one for each of {self._format}'s planes.")
            return [whole_number("stride", step) for step in stride]
        step = whole_number("stride", stride)
        if self._format != "i420":
            return [step] * len(self._planes)
        if step % 2:
            raise ConfigError(f"A stride of {step} can't be halved for chroma. Give three strides.")
        return [step, step // 2, step // 2]


def _writable(buffer: Any) -> Bytes:
    try:
        memory = buffer if isinstance(buffer, np.ndarray) else np.asarray(memoryview(buffer))
    except (TypeError, ValueError, BufferError):
        memory = None
    if memory is None or memory.dtype not in (np.uint8, "S1") or not memory.flags.writeable:
        raise ConfigError(
            "The buffer must be writable bytes in the stream's shape, such as a uint8 array, "
            "a bytearray or an mmap."
        )
    return np.asarray(memory).view(np.uint8)


def _shaped(memory: Bytes, shape: Shape) -> Bytes:
    """Without a stride it must fit exactly: spare bytes may be padding that shears the picture."""
    size = int(np.prod(shape))
    if memory.shape not in (shape, (shape[0], size // shape[0]), (size,)):
        raise ConfigError(
            f"The buffer must have the shape {shape}, or {size:,} bytes, and has the shape "
            f"{memory.shape}. For a larger one, give stride: the bytes from one row to the next."
        )
    return memory


def _laid_out(memory: Bytes, shapes: Sequence[Shape], strides: Sequence[int]) -> list[Bytes]:
    """Planes that follow one another in contiguous memory. The last row needs no padding."""
    if not memory.flags.c_contiguous:
        raise ConfigError("This buffer has gaps, and strides of its own. Leave out stride.")
    views, start = [], 0
    for shape, stride in zip(shapes, strides, strict=True):
        rows, row_bytes = shape[0], int(np.prod(shape[1:]))
        if stride < row_bytes:
            raise ConfigError(
                f"A row takes {row_bytes:,} bytes, more than the stride of {stride:,}. "
                "The stride is in bytes, not pixels."
            )
        if start + (rows - 1) * stride + row_bytes > memory.size:
            raise ConfigError(
                f"The buffer's {memory.size:,} bytes are too few for its rows of {stride:,}. "
                "Check the stride, and the stream's shape."
            )
        views.append(np.ndarray((rows, row_bytes), np.uint8, memory, start, (stride, 1)))
        start += rows * stride
    return views
