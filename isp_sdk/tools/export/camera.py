"""A whole pipeline as one graph, from raw codes to 8-bit pixels."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import onnx

from isp_sdk.core.errors import ConfigError, InputError
from isp_sdk.core.frame import Domain, Frame
from isp_sdk.core.geometry import check_size
from isp_sdk.graph.linear import filled_linearly
from isp_sdk.graph.pictures import srgb_encoded
from isp_sdk.graph.tensor import Graph
from isp_sdk.graph.tiling import Tiling
from isp_sdk.pipeline.graph_builder import SMALLEST_SIDE, GraphBuilder
from isp_sdk.pipeline.graph_step import GraphSource, GraphStep
from isp_sdk.pipeline.inspection import accepted_domains, inspected
from isp_sdk.pipeline.needs import steps_to_meet
from isp_sdk.pipeline.stage import Stage
from isp_sdk.pipeline.step import Step
from isp_sdk.sensor.modes import parse_window
from isp_sdk.sensor.sensor import Sensor, profile_of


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
    frame = unpacked.frame(codes, window=window, analogue_gain=analogue_gain, detect=False)
    return replace(frame, metadata=replace(frame.metadata, source=sensor.name))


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
    try:
        frame, shape = inspected(stages, frame), frame.bounds.shape
    except InputError as error:  # the profile is at fault, and not a capture
        raise ConfigError(str(error)) from error
    tiling, outline = Tiling(shape, shape), None
    if tile:
        outline = _built(Graph(outline=True), stages, frame, tiling, not one_network)
        tiling = Tiling.of(shape, outline.reaches, tile)
    builder = _built(
        graph := Graph(for_cpu=not one_network), stages, frame, tiling, not one_network
    )
    samples, metadata = builder.source.samples, builder.source.metadata
    graph.control("noise", metadata.noise or (0, 0))  # a host need not know who reads it
    shown = samples if builder.source.domain is Domain.DISPLAY else srgb_encoded(samples)
    model = builder.model(
        (shown * 255 + 0.5).clip(0, 255),
        np.uint8,
        picture=" ".join(map(str, (outline or builder).source.samples.shape[2:])),
        defaults=json.dumps({name: v.ravel().tolist() for name, v in graph.defaults.items()}),
        notes="\n".join(metadata.notes),
    )
    return Camera(model, metadata.notes)


def _built(
    graph: Graph, stages: Mapping[str, Stage], frame: Frame, tiling: Tiling, may_branch: bool
) -> GraphBuilder:
    builder = GraphBuilder(graph, frame.domain, frame.metadata, tiling, may_branch)
    for name, stage in stages.items():
        domain = builder.source.domain
        for needed in steps_to_meet(name, stage, domain, builder.source.metadata):
            builder.add(name, _meeting(needed, builder.source), needed, domain)
        builder.add_stage(name, stage)
    last = builder.source
    builder.add("crop", _cut(last), Step(last.metadata.cut()), last.domain)
    return builder


def _meeting(needed: Step, source: GraphSource) -> GraphStep:
    """A stage's need is met by filling the holes, by cutting the crop, or with a note alone."""
    if needed.apply and source.metadata.cfa:
        return filled_linearly(source.samples, source.metadata.cfa)
    return _cut(source) if needed.resample else GraphStep(source.samples)


def _cut(source: GraphSource) -> GraphStep:
    if (crop := source.metadata.crop) is None:
        return GraphStep(source.samples)
    return GraphStep(source.samples[:, :, *crop.slices()], whole_frame=True)
