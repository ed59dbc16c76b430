"""Joins the stages' graphs into one, from raw codes to 8-bit pixels."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import onnx

from isp_sdk import stages as built_in
from isp_sdk.api.graphs import colour, demosaicing, geometry, glints, levels, shading
from isp_sdk.api.graphs.sources import source_after
from isp_sdk.api.graphs.tiling import Reach, Tiling
from isp_sdk.core.errors import ConfigError, IspError
from isp_sdk.core.frame import Domain, Frame
from isp_sdk.core.framing import Shape
from isp_sdk.core.geometry import check_size
from isp_sdk.graph.onnx_file import to_model
from isp_sdk.graph.pictures import srgb_encoded
from isp_sdk.graph.tensor import Graph, Tensor
from isp_sdk.pipeline.graph_step import SMALLEST_SIDE, GraphSource, GraphStep, NeedsFrameError
from isp_sdk.pipeline.guard import blaming
from isp_sdk.pipeline.inspection import accepted_domains, as_stated
from isp_sdk.pipeline.needs import steps_to_meet
from isp_sdk.pipeline.stage import Stage
from isp_sdk.sensor.modes import parse_window
from isp_sdk.sensor.recognise.events import recognise_events
from isp_sdk.sensor.sensor import Sensor, profile_of

_GRAPHS: dict[type[Stage], Callable[[Any, GraphSource], GraphStep]] = {
    built_in.BlackLevel: levels.black_level,
    built_in.StuckPixels: levels.stuck_pixels,
    built_in.SensorFlaws: levels.sensor_flaws,
    built_in.LensShading: shading.lens_shading,
    built_in.WhiteBalance: colour.white_balance,
    built_in.EventInpaint: demosaicing.event_inpaint,
    built_in.Demosaic: demosaicing.demosaic,
    built_in.Glints: glints.glints,
    built_in.Binning: geometry.binning,
    built_in.ColorCorrection: colour.color_correction,
    built_in.Resize: geometry.resize,
    built_in.Tone: colour.tone,
}


class Camera(NamedTuple):
    model: onnx.ModelProto
    notes: tuple[str, ...]
    """What was assumed, and what the graph does in place of a stage that needs a frame."""


def blank_frame(
    sensor: Sensor,
    size: tuple[int, int] | None = None,
    window: str | None = None,
    analogue_gain: float | None = None,
) -> Frame:
    """All that a profile says of a capture in one mode. `size` is the width and height."""
    profile, area = profile_of(sensor), parse_window(window)
    if not (size := size or (area.shape[::-1] if area else profile.size)):
        raise ConfigError(f"{sensor.name}: a graph is for one size. Give --size WxH.")
    if not profile.cfa:
        raise ConfigError(f"{sensor.name}: a graph needs a profile whose 'cfa' is a colour mosaic.")
    check_size(*size[::-1])
    if min(size) < SMALLEST_SIDE:
        raise ConfigError(f"A graph's sides are at least {SMALLEST_SIDE}. Give a larger --size.")
    unpacked = Sensor(sensor.name, replace(profile, format=None, bits=profile.depth))
    codes = np.zeros(size[::-1], np.uint16)
    return unpacked.frame(codes, window=window, analogue_gain=analogue_gain)


def export_camera(
    stages: Mapping[str, Stage],
    frame: Frame,
    *,
    tile: int | None = None,
    one_network: bool = False,
) -> Camera:
    """The graph for captures like `frame`, whose samples are not used.

    With `tile`, it takes a part of the frame of about that many pixels a side. `one_network` keeps
    only the network for the stated noise.
    """
    if accepted_domains(stages).get(Domain.RAW_MOSAIC, Domain.MOSAIC).is_mosaic:
        raise ConfigError("A graph goes from a raw mosaic to a picture. Use a pipeline that does.")
    frame = _settled(stages, frame)
    shape = frame.bounds.shape
    pixels, reaches, notes = _build(stages, frame, None, not one_network)
    picture = " ".join(map(str, pixels.shape[:2]))
    tiling = Tiling.of(shape, reaches, tile)
    if tiling.shape != shape:
        pixels, _, notes = _build(stages, frame, tiling.shape, not one_network)
    properties = tiling.properties() | {
        "picture": picture,
        "defaults": json.dumps({n: v.ravel().tolist() for n, v in pixels.graph.defaults.items()}),
        "notes": "\n".join(notes),
    }
    properties = {f"isp_sdk.{name}": value for name, value in properties.items()}
    model = to_model(pixels.graph, "pixels", properties)
    return Camera(model, notes)


def _settled(stages: Mapping[str, Stage], frame: Frame) -> Frame:
    """As `inspected`, without the searches that need real samples."""
    frame = as_stated(stages, frame)
    frame = replace(frame, metadata=replace(frame.metadata, looked_for=frozenset({"events"})))
    frame = replace(frame, metadata=recognise_events(frame))
    for name, stage in stages.items():
        with _exporting(name, stage):
            frame = replace(frame, metadata=stage.inspect(frame))
    return frame


def _build(
    stages: Mapping[str, Stage], frame: Frame, tile: Shape | None, may_branch: bool
) -> tuple[Tensor, list[Reach], tuple[str, ...]]:
    graph, shape = Graph(), frame.bounds.shape
    raw = graph.input("raw", tile or shape, np.uint16)
    origin = graph.input("origin", (2,)) if tile else np.zeros(2)
    samples = raw.astype(np.float32).reshape(1, 1, *raw.shape)
    source = GraphSource(
        samples, frame.domain, frame.metadata, shape, origin, np.ones(3), may_branch
    )
    reaches: list[Reach] = []

    def add(name: str, step: GraphStep, gives: Domain) -> None:
        nonlocal source
        reaches.append(reach := Reach.of(name, step, source.samples))
        source = source_after(source, step, gives, reach)

    for name, stage in stages.items():
        for needed in steps_to_meet(name, stage, source.domain, source.metadata):
            step = GraphStep(source.samples)
            if needed.apply or needed.resample:
                step = demosaicing.filled_holes(source) if needed.apply else geometry.cut(source)
            add(name, replace(step, metadata=needed.metadata), source.domain)
        add(name, _stage_graph(name, stage, source), stage.domains[source.domain])
    add("crop", geometry.cut(source), source.domain)

    graph.control("noise", source.metadata.noise or (0, 0))  # a host need not know who reads it
    shown = source.samples if source.domain is Domain.DISPLAY else srgb_encoded(source.samples)
    codes = (shown * 255 + 0.5).clip(0, 255).transpose(0, 2, 3, 1).reshape(*shown.shape[2:], 3)
    return codes.astype(np.uint8), reaches, source.metadata.notes


@contextmanager
def _exporting(name: str, stage: Stage) -> Iterator[None]:
    try:
        with blaming(name, stage):
            yield
    except IspError as error:
        raise ConfigError(f"'{name}' can't be exported: {error}") from error


def _stage_graph(name: str, stage: Stage, source: GraphSource) -> GraphStep:
    with _exporting(name, stage):
        own = _GRAPHS.get(type(stage))
        step = own(stage, source) if own else stage.graph(source) or _if_idle(stage, source)
    if step is None:
        raise ConfigError(
            f"'{name}' has no graph. Export a copy of the pipeline without that stage or, "
            "for a plugin, give it a graph method (docs/plugins.md)."
        )
    channels = 1 if stage.domains[source.domain].is_mosaic else 3
    if len(step.samples.shape) != 4 or step.samples.shape[:2] != (1, channels):
        raise ConfigError(
            f"The graph of '{name}' gives {step.samples.shape} in place of "
            f"(1, {channels}, H, W). Tell its author."
        )
    if step.note:
        metadata = step.metadata or source.metadata
        return replace(step, metadata=metadata.noting(f"'{name}' {step.note}"))
    return step


def _if_idle(stage: Stage, source: GraphSource) -> GraphStep | None:
    """A stage that would leave every frame's samples alone needs no graph."""
    try:
        step = stage.prepare(source.frameless())
    except NeedsFrameError:
        return None
    return None if step.apply or step.resample else GraphStep(source.samples, step.metadata)
