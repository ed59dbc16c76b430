"""`Pipeline` and `Picture`: where stages, the runner and the writers meet."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import Any, Literal, Unpack, get_args

import numpy as np
from numpy.typing import NDArray

from isp_sdk.api.burst import inspected_burst
from isp_sdk.api.on_cuda import fuse_on_cuda
from isp_sdk.api.stream import Look, PixelFormat, Stream, controlled
from isp_sdk.color.codes import as_floats
from isp_sdk.core.arguments import check_path, check_type, whole_number, wrong_argument
from isp_sdk.core.errors import ConfigError, suggest
from isp_sdk.core.frame import Domain, Frame
from isp_sdk.core.metadata import Metadata
from isp_sdk.io.pixels import picture_pixels
from isp_sdk.io.writing import Depth, write
from isp_sdk.network.cuda import uses_cuda
from isp_sdk.pipeline.config import find_pipeline, load_stages
from isp_sdk.pipeline.inspection import accepted_domains
from isp_sdk.pipeline.runner import Applied, run_stages
from isp_sdk.pipeline.stage import Device, Stage
from isp_sdk.pipeline.tiles import Progress, TilePool


class Picture(Frame):
    """A pipeline's result. `samples` keep the sensor's orientation; the methods turn it.

    A finished picture is held as codes. Its float `samples` are made when they are first read.

    >>> from isp_sdk import stages
    >>> pipeline = Pipeline([stages.BlackLevel(), stages.Tone(curve="none")])
    >>> picture = pipeline.run(Frame.from_array(np.full((2, 3, 3), 0.18)))
    >>> picture.to_uint8()[0, 0].tolist(), picture.applied["black_level"]["white"]
    ([118, 118, 118], 1.0)
    """

    _held: Frame

    def __init__(self, samples: NDArray[Any], domain: Domain, metadata: Metadata) -> None:
        vars(self).update(_held=Frame(samples, domain, metadata), domain=domain, metadata=metadata)

    @cached_property
    def samples(self) -> NDArray[Any]:
        """Float32 past the raw domains, with black at 0 and white at 1."""
        held = self._held.samples
        return as_floats(held) if self.domain is Domain.DISPLAY else held

    def _compact(self) -> Frame:
        return self if "samples" in vars(self) else self._held  # once read, they may be changed

    @property
    def applied(self) -> Applied:
        """The values that each stage resolved, by the stage's name."""
        return self.metadata.applied

    @property
    def notes(self) -> tuple[str, ...]:
        """What was assumed, found or skipped."""
        return self.metadata.notes

    @property
    def seconds(self) -> Mapping[str, float]:
        """The seconds that each stage took, summed over the threads."""
        return self.metadata.seconds

    def to_uint8(self) -> NDArray[np.uint8]:
        """H × W × 3 RGB codes from 0 to 255, upright and gamma-encoded."""
        return picture_pixels(self, np.uint8)

    def save(
        self, path: str | PathLike[str], *, depth: Depth | None = None, quality: int = 95
    ) -> None:
        """The extension picks the format. An earlier file is replaced whole or not at all.

        `depth` is 8 or 16 bits a channel, or `"float"`. `quality`, from 1 to 100, is for JPEG.
        """
        write(self, path, depth=depth, quality=quality)


class Pipeline:
    """A checked chain of stages. It holds no state, so threads can share one.

    >>> from isp_sdk import stages
    >>> pipeline = Pipeline([stages.BlackLevel(), stages.WhiteBalance()])
    >>> frame = Frame.from_array(np.full((2, 2), 320), "rggb", black=64, white=1088)
    >>> pipeline.run(frame, gains=(2, 1, 1.5)).samples.tolist()
    [[0.5, 0.25], [0.25, 0.375]]
    """

    def __init__(
        self, stages: Iterable[Stage] | Mapping[str, Stage], *, device: Device = "auto"
    ) -> None:
        """In a list, a stage's name is its class's: `white_balance` for `WhiteBalance`."""
        _check_device(device)
        check_type("stages", stages, Iterable, "a list of stages, or a dict of names and stages")
        listed = list(stages.values() if isinstance(stages, Mapping) else stages)
        if wrong := [stage for stage in listed if not isinstance(stage, Stage)]:
            raise ConfigError(
                f"{wrong[0]!r} is not a stage. For a file or a name, use Pipeline.load."
            )
        self._stages = (
            dict(stages) if isinstance(stages, Mapping) else {s.default_name(): s for s in listed}
        )
        if len(self._stages) < len(listed):
            raise ConfigError("Two stages would share a name. Give a dict of names and stages.")
        accepted_domains(self._stages)
        self.device = device

    @classmethod
    def load(
        cls,
        pipeline: str | PathLike[str],
        overrides: Mapping[str, object] | None = None,
        *,
        device: Device = "auto",
    ) -> Pipeline:
        """From a file or a built-in's name. Overrides are `{"stage.parameter": value}`.

        >>> Pipeline.load("preview", {"tone.exposure": 0.5}).stages["tone"].exposure
        0.5
        """
        _check_device(device)
        check_path("pipeline", pipeline)
        check_type("overrides", overrides, Mapping | None, "a dict of settings and their values")
        for setting in overrides or {}:
            check_type("A setting", setting, str, "it as 'stage.parameter'")
        path = find_pipeline(pipeline)
        stages = load_stages(path, overrides or {})
        try:
            return cls(stages, device=device)
        except ConfigError as error:
            raise ConfigError(f"{path}: {error}") from error

    @property
    def stages(self) -> dict[str, Stage]:
        """By name, in order. A copy, from which another pipeline can be built."""
        return dict(self._stages)

    def _result_domain(self) -> Domain:
        """What it makes of a raw mosaic or, if it takes none, of the first input that it does."""
        results = accepted_domains(self._stages)
        return results.get(Domain.RAW_MOSAIC, next(iter(results.values())))

    def run(
        self,
        frame: Frame | Sequence[Frame],
        *,
        gains: Sequence[float] | str | None = None,
        exposure: float | None = None,
        exposures: Sequence[float] | None = None,
        depth: Literal[8, 16] = 16,
        until: str | None = None,
        threads: int | None = None,
        progress: Progress | None = None,
        cancel: threading.Event | None = None,
        **look: Unpack[Look],
    ) -> Picture:
        """Never changes `frame`. Stops after the stage named `until`.

        A list of frames is a burst, for a pipeline that merges them into the first one's view.
        A bracket needs their relative `exposures`, unless each states its own time and gain.
        `gains` (red, green, blue, as factors), `exposure` (stops) and the look are as in
        `Stream.process`, so that a still can match the viewfinder. A finished picture is held in
        `depth` bits; 8 halve its memory, and give the same 8-bit files. `threads` is by default
        every core.
        `progress` gets the fraction done, on this thread. Setting `cancel` raises CancelledError.
        """
        if whole_number("depth", depth) not in (8, 16):
            raise wrong_argument("depth", depth, "8 or 16")
        check_type("until", until, str | None, "a stage's name")
        if not (progress is None or callable(progress)):
            raise wrong_argument("progress", progress, "a function that takes the fraction done")
        stages = whole = controlled(
            self._stages, gains=gains, exposure=exposure, exposures=exposures, **look
        )
        if until is not None:
            if until not in stages:
                raise ConfigError(
                    f"There is no stage '{until}' to stop after. {suggest(until, stages)}"
                )
            stages = dict(list(stages.items())[: list(stages).index(until) + 1])
        first, *others = inspected_burst(whole, frame)
        result = run_stages(
            stages,
            first,
            TilePool.of(threads, cancel, self.device),
            progress,
            others=others,
            codes=np.uint8 if depth == 8 else np.uint16,
            fuse=fuse_on_cuda,
        )
        return Picture(result.samples, result.domain, _without_leftovers(result))

    def stream(
        self, first: Frame, pixel_format: PixelFormat = "rgb", *, threads: int | None = None
    ) -> Stream:
        """Prepares for frames like `first`, in size, pattern and orientation.

        The formats are `rgb`, `bgr`, and `nv12` and `i420` (BT.709, limited range).
        """
        return Stream(self._stages, first, pixel_format, TilePool.of(threads, device=self.device))


def _check_device(device: Device) -> None:
    check_type("device", device, str, "auto, cpu or cuda")
    if device not in get_args(Device):
        raise ConfigError(f"There is no device '{device}'. {suggest(device, get_args(Device))}")
    if device == "cuda":
        uses_cuda(device)


def _without_leftovers(result: Frame) -> Metadata:
    """Once the colours are no longer the camera's, its corrections can't be applied any more."""
    metadata = result.metadata
    if result.domain not in (Domain.LINEAR_RGB, Domain.DISPLAY):
        return metadata
    for opcode in metadata.opcodes:
        if opcode.correction or opcode.warp:
            stage = "lens_warp" if opcode.warp else "lens_shading"
            metadata = metadata.noting(f"its opcode {opcode.name} is skipped: no {stage} stage.")
    return replace(metadata, opcodes=tuple(o for o in metadata.opcodes if not o.correction))
