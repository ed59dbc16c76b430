"""From a raw file to its result, as `isp run` and `isp batch` both do it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

from isp_sdk.api.burst import check_length
from isp_sdk.api.develop_dng import develop_for_dng
from isp_sdk.api.pipeline import Picture, Pipeline
from isp_sdk.core.buffers.layout import Layout
from isp_sdk.core.errors import ConfigError, InputError
from isp_sdk.core.frame import Domain, Frame
from isp_sdk.core.metadata import Metadata
from isp_sdk.io.events.reading import stream_beside
from isp_sdk.io.reading import read
from isp_sdk.io.writing import JPEG_SUFFIXES, Depth
from isp_sdk.pipeline.config import built_in_pipelines, settings_for
from isp_sdk.pipeline.stage import Device
from isp_sdk.pipeline.tiles import Progress
from isp_sdk.sensor.recognise import recognise
from isp_sdk.sensor.sensor import Sensor

_PICKED = ("hybridevs", "quad_bayer", "bayer", "mipi2024", "linear")


def fitting_pipeline(metadata: Metadata) -> str:
    """The built-in for a capture that has been recognised."""
    if metadata.cfa is None:
        return "linear.yaml"
    if metadata.cfa.family != "quad":
        return "bayer.yaml"
    if metadata.gamma_encoded:
        return "mipi2024.yaml"
    return "hybridevs.yaml" if metadata.cfa.events else "quad_bayer.yaml"


@dataclass(frozen=True)
class Developer:
    """Checked before any file is read, and whole enough to be sent to another machine."""

    pipelines: Mapping[str, Pipeline]
    """The one that was named, or each that a file might pick, by name."""
    read_options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        pipeline: Pipeline | str | PathLike[str] | None,
        settings: Mapping[str, object],
        read_options: Mapping[str, Any],
        device: Device,
    ) -> "Developer":
        # Read here, so that workers get the profile itself and all get the same one.
        if isinstance(sensor := read_options.get("sensor"), str | PathLike):
            read_options = {**read_options, "sensor": Sensor.load(sensor)}
        if isinstance(pipeline, Pipeline):
            return cls({"": pipeline}, read_options)
        if pipeline is None and read_options.get("event_stream") is not None:
            path = built_in_pipelines()["deblur"]
            return cls({path.name: Pipeline.load(path, settings, device=device)}, read_options)
        if pipeline is not None:
            return cls(
                {str(pipeline): Pipeline.load(pipeline, settings, device=device)}, read_options
            )
        paths = [built_in_pipelines()[name] for name in _PICKED]
        Pipeline.load(paths[0], settings)  # it has every stage, so it finds every mistake
        pipelines = {
            path.name: Pipeline.load(path, settings_for(path, settings), device=device)
            for path in paths
        }
        return cls(pipelines, read_options)

    @property
    def result_domain(self) -> Domain:
        return next(iter(self.pipelines.values()))._result_domain()

    @property
    def usual_extension(self) -> str:
        return "dng" if self.result_domain.is_mosaic else "jpg" if self._keeps_hdr else "png"

    @property
    def _keeps_hdr(self) -> bool:
        stages = (stage for each in self.pipelines.values() for stage in each.stages.values())
        return any("hdr" in stage.controls and dict(stage)["hdr"] for stage in stages)

    def check_format(self, suffix: str) -> None:
        if self._keeps_hdr and suffix.lower() not in JPEG_SUFFIXES:
            raise ConfigError(
                f"--hdr writes an Ultra HDR JPEG, and not a {suffix}. Name a .jpg, or leave it out."
            )

    @property
    def deblurs(self) -> bool:
        """Whether a stage makes the picture of one instant, which takes the events."""
        return any("time" in s.controls for p in self.pipelines.values() for s in p.stages.values())

    def check_count(self, captures: int) -> None:
        if captures > 1 and self.read_options.get("event_stream") is not None:
            raise ConfigError(
                "--event-stream goes with one capture. Give each a stream of its own name instead."
            )

    def event_stream_for(self, path: Path) -> object:
        """The one that was given or, for a pipeline that deblurs, the one of the same name."""
        given = self.read_options.get("event_stream")
        return stream_beside(path) if given is None and self.deblurs else given

    def read(self, path: Path) -> Frame:
        stream = self.event_stream_for(path)
        frame = read(path, **{**self.read_options, "event_stream": stream})
        if stream is None or self.deblurs:
            return frame
        note = "no built-in stage of this pipeline uses its event stream. deblur.yaml does."
        return replace(frame, metadata=frame.metadata.noting(note))

    def read_burst(self, paths: Sequence[Path]) -> list[Frame]:
        """Every frame of every file. The layout's `frame` picks the reference among them all."""
        layout, frames = self.read_options.get("layout") or Layout(), list[Frame]()

        def frame_of(path: Path, number: int) -> Frame:
            options = {**self.read_options, "layout": replace(layout, frame=number)}
            frame = replace(self, read_options=options).read(path)
            if not number:
                return frame
            return replace(
                frame, metadata=replace(frame.metadata, source=f"{path}: frame {number}")
            )

        for index, path in enumerate(paths):
            first = frame_of(path, 0)
            count = first.metadata.frames_in_file
            check_length(len(frames) + count + len(paths) - index - 1, first)
            frames += [first, *(frame_of(path, number) for number in range(1, count))]
        if (reference := layout.frame or 0) >= len(frames):
            raise InputError(
                f"{paths[0]}: the burst has no frame {reference}. "
                f"Give a --frame from 0 to {len(frames) - 1}."
            )
        return [frames.pop(reference), *frames]

    def pick(self, frame: Frame) -> str:
        """The name of the pipeline that this frame gets."""
        if len(self.pipelines) == 1:
            return next(iter(self.pipelines))
        return fitting_pipeline(recognise(frame))

    def develop(
        self,
        frame: Frame | Sequence[Frame],
        name: str,
        suffix: str,
        depth: Depth,
        threads: int | None,
        progress: Progress | None = None,
    ) -> Picture:
        """For a file of this suffix and depth."""
        pipeline = self.pipelines[name]
        if suffix == ".dng":
            return develop_for_dng(pipeline, frame, threads, progress)
        return pipeline.run(
            frame, depth=8 if depth == 8 else 16, threads=threads, progress=progress
        )
