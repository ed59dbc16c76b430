"""A whole pipeline as one graph, from raw codes or a driver's bytes to 8-bit pixels."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import onnx

from isp_sdk.color.yuv import TO_YUV
from isp_sdk.core.buffers.layout import Layout
from isp_sdk.core.buffers.wrapping import depth_of_layout
from isp_sdk.core.errors import ConfigError, InputError
from isp_sdk.core.frame import Domain, Frame
from isp_sdk.core.geometry import check_size
from isp_sdk.graph.linear import filled_linearly
from isp_sdk.graph.operators import concatenate, convolve
from isp_sdk.graph.pictures import interleaved, srgb_encoded
from isp_sdk.graph.tensor import Graph, Tensor
from isp_sdk.graph.tiling import Tiling
from isp_sdk.io.planes import PlaneLayout
from isp_sdk.pipeline.graph_builder import SMALLEST_SIDE, GraphBuilder
from isp_sdk.pipeline.graph_step import GraphSource, GraphStep
from isp_sdk.pipeline.inspection import accepted_domains, inspected
from isp_sdk.pipeline.needs import steps_to_meet
from isp_sdk.pipeline.stage import Stage
from isp_sdk.pipeline.step import Step
from isp_sdk.sensor.modes import parse_window
from isp_sdk.sensor.sensor import Sensor, profile_of
from isp_sdk.tools.export.statistics import frame_statistics


class Camera(NamedTuple):
    model: onnx.ModelProto
    notes: tuple[str, ...]
    """What was assumed, and what the graph does in place of a stage that needs a frame."""


class Driver(NamedTuple):
    """What a whole camera takes and gives."""

    layout: Layout
    pixel_format: Literal["rgb", "nv12"] = "rgb"
    temporal: bool = False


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


def driver_layout(
    sensor: Sensor, frame: Frame, name: str | None = None, stride: int | None = None
) -> Layout:
    """How the frame's bytes lie: as given, or else as the profile says, or else in 16-bit words."""
    profile, given = (
        profile_of(sensor),
        Layout(size=frame.bounds.shape[::-1], format=name, stride=stride),
    )
    if not (given.format or profile.format):
        given = replace(given, format="u16" if (profile.depth or 16) <= 16 else "u32")
    layout = profile.layout_under(given)
    if profile.depth and depth_of_layout(layout) != profile.depth:
        raise ConfigError(
            f"{sensor.name} is for samples of {profile.depth} bits, and {layout.format} has "
            f"{depth_of_layout(layout)}. Give another --format, or a profile for that depth."
        )
    return layout


def export_camera(
    stages: Mapping[str, Stage],
    frame: Frame,
    *,
    tile: int | None = None,
    accelerator: bool = False,
    int8: bool = False,
    driver: Driver | None = None,
) -> Camera:
    """The graph for captures like `frame`, whose samples are not used.

    With `tile`, it takes a part of the frame of about that many pixels a side. For an `accelerator`
    it has fixed shapes and no control flow. With a `driver`, it is a whole camera.
    """
    if accepted_domains(stages).get(Domain.RAW_MOSAIC, Domain.MOSAIC).is_mosaic:
        raise ConfigError("A graph goes from a raw mosaic to a picture. Use a pipeline that does.")
    if driver and tile:
        raise ConfigError("A camera measures whole frames. Leave out --tile or --camera.")
    if int8 and accelerator:
        raise ConfigError("--int8 is for a CPU. Leave it out, or --accelerator.")
    try:
        frame, shape = inspected(stages, frame), frame.bounds.shape
    except InputError as error:  # the profile is at fault, and not a capture
        raise ConfigError(str(error)) from error
    tiling, outline = Tiling(shape, shape), None
    if tile:
        outline = _built(Graph(outline=True, for_cpu=not accelerator), stages, frame, tiling)
        tiling = Tiling.of(shape, outline.reaches, tile)
    graph = Graph(for_cpu=not accelerator, int8=int8)
    graph.for_camera = graph.offers_looks = bool(driver)
    graph.remembers = bool(driver and driver.temporal)
    builder = _built(graph, stages, frame, tiling, driver and driver.layout)
    if graph.remembers and "merge" not in graph.inputs:
        raise ConfigError(
            "--temporal needs a demosaic stage whose network denoises, with its temporal left on."
        )
    samples, metadata = builder.source.samples, builder.source.metadata
    graph.control("noise", metadata.noise or (0, 0))  # a host need not know who reads it
    shown = samples if builder.source.domain is Domain.DISPLAY else srgb_encoded(samples)
    pixel_format = driver.pixel_format if driver else "rgb"
    pixels = _nv12(shown) if pixel_format == "nv12" else interleaved(shown * 255 + 0.5)
    defaults = {name: (v if driver else v.ravel()).tolist() for name, v in graph.defaults.items()}
    model = builder.model(
        pixels.clip(0, 255).astype(np.uint8),
        picture=" ".join(map(str, (outline or builder).source.samples.shape[2:])),
        pixels=pixel_format,
        target="accelerator" if accelerator else "cpu",
        defaults=json.dumps(defaults),
        notes="\n".join(metadata.notes),
    )
    return Camera(model, metadata.notes)


def _nv12(pixels: Tensor) -> Tensor:
    """As `yuv420`, with half a code added for rounding."""
    height, width = pixels.shape[2:]
    PlaneLayout("nv12", height, width)  # refuses an odd size
    pixels, matrix = pixels.clip(0, 1), 255 * TO_YUV[:, :, None, None]
    luma = convolve(pixels, matrix[:1], np.array([16.5]))
    chroma = convolve(pixels, np.tile(matrix[1:] / 4, (2, 2)), np.full(2, 128.5), stride=(2, 2))
    return concatenate([luma.reshape(height, width), interleaved(chroma).reshape(-1, width)], 0)


def _built(
    graph: Graph,
    stages: Mapping[str, Stage],
    frame: Frame,
    tiling: Tiling,
    layout: Layout | None = None,
) -> GraphBuilder:
    builder = GraphBuilder(graph, frame.domain, frame.metadata, tiling, graph.for_cpu, layout)
    for name, stage in stages.items():
        domain = builder.source.domain
        for needed in steps_to_meet(name, stage, domain, builder.source.metadata):
            builder.add(name, _meeting(needed, builder.source), needed, domain)
        given = builder.source
        builder.add_stage(name, stage)
        if graph.for_camera and domain.is_raw and not builder.source.domain.is_raw:
            graph.outputs |= frame_statistics(given, builder.source.samples)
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
