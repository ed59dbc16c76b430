"""From one colour a pixel to three."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from isp_sdk.core.cfa import CFA
from isp_sdk.core.errors import InputError
from isp_sdk.core.frame import Domain, Frame
from isp_sdk.core.geometry import Rect
from isp_sdk.core.layers import Layer
from isp_sdk.core.metadata import Metadata
from isp_sdk.filters.demosaicing.linear import block_shape, demosaic_linearly
from isp_sdk.filters.demosaicing.wiener import MAX_REACH
from isp_sdk.graph.linear import demosaiced_linearly
from isp_sdk.graph.merging import with_past
from isp_sdk.graph.network import GraphNoise, network_graph
from isp_sdk.graph.tensor import Tensor
from isp_sdk.network.catalogue import shipped_model
from isp_sdk.network.cuda import uses_cuda
from isp_sdk.network.denoising import SILENCE, GainsAt, Noise
from isp_sdk.network.model import Model, load_model
from isp_sdk.network.onnx_engine import OnnxEngine
from isp_sdk.network.thumbnail import thumbnail_of
from isp_sdk.pipeline.graph_step import GraphSource, GraphStep, NeedsFrameError
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step
from isp_sdk.stages.bracketing import with_bracket
from isp_sdk.stages.burst_frames import BurstFrames, Exposures
from isp_sdk.stages.lens_shading import gain_grid
from isp_sdk.stages.merging import Demosaicer, over_time, with_burst
from isp_sdk.stages.noise import (
    REMOVED,
    FoundNoise,
    NoiseSetting,
    denoising_step,
    estimated_noise,
    stated_noise,
)
from isp_sdk.stages.parameters import Engine, model_name, pattern_of

_NAMES = ("bmtnet", "bmtnet-fast", "bmtnet-large", "linear")
_DRAFT = "bmtnet-fast"  # a burst's first picture, whose errors the other frames mostly correct


class _Values(NamedTuple):
    cfa: CFA
    name: str
    """The model that is used, where the one that was asked for has no weights for the pattern."""
    path: Path | None
    """None for the linear method."""
    model_denoises: bool
    noise: FoundNoise
    strength: float

    @property
    def removes_noise(self) -> bool:
        return self.noise.deviation * self.strength > 0


class Demosaic(Stage):
    """Runs BMTNet, or least-squares filters, on white-balanced samples. It can denoise as well."""

    domains: ClassVar = {Domain.MOSAIC: Domain.CAMERA_RGB}
    needs: ClassVar = {"filled_holes", "white_balance"}
    keeps_statistics: ClassVar = True
    controls: ClassVar = {"model", "exposures"}
    graph_on_cuda: ClassVar = True

    model: Annotated[str, model_name("demosaic", _NAMES)] = Field(
        "bmtnet",
        description="bmtnet, bmtnet-fast, bmtnet-large, linear (no network), or a model's path.",
    )
    engine: Engine = "auto"
    expect: Literal["any", "quad"] = Field("any", description="quad refuses a true Bayer capture.")
    rgb: Literal["refuse", "pass"] = Field(
        "refuse",
        description="pass lets a capture that is RGB already skip every stage for mosaics.",
    )
    denoise: float = Field(
        0, ge=0, le=4, description="Times the noise's deviation; higher is smoother, and 0 is off."
    )
    noise: NoiseSetting = Field(
        "auto",
        description="shot,read with white at 1: variance = shot × signal + read²; "
        "auto is the capture's, or none.",
    )
    temporal: bool = Field(
        True, description="Merges a burst, and denoises a stream over time wherever it denoises."
    )
    exposures: Exposures = Field(
        "auto",
        description="Of a bracket's frames, as factors from the reference on: 1,4,16; "
        "auto goes by their tags.",
    )

    def capture_layer(self) -> Layer:
        return Layer(noise=self.noise if isinstance(self.noise, tuple) else None)

    def passes_rgb(self) -> bool:
        return self.rgb == "pass"

    def inspect(self, frame: Frame) -> Metadata:
        metadata = frame.metadata
        if self.expect == "quad" and metadata.cfa and metadata.cfa.family == "bayer":
            order = "".join(metadata.cfa.without_events().rows).lower()
            raise InputError(
                "this is a Bayer capture, and the pipeline is for Quad Bayer. Use bayer.yaml or, "
                f"if the sensor does have quads, --cfa quad-{order}."
            )
        return metadata

    def _values(self, source: Source) -> _Values:
        cfa, name = pattern_of(source), self.model
        if name in _NAMES and name != "linear":
            name = next((n for n in (name, "bmtnet") if shipped_model(n, cfa.family)), "linear")
        path = shipped_model(name, cfa.family) if name in _NAMES else Path(name)
        shape = load_model(path, self.engine, source.device).shape if path else None
        if shape and shape.family != cfa.family:
            raise InputError(
                f"its pattern is {cfa}, and {name} is for {shape.family} sensors. "
                "Use a model that was trained for this pattern."
            )
        estimates = self.denoise and self.noise == "estimate"
        noise = estimated_noise(source) if estimates else stated_noise(self.noise, source.metadata)
        denoises = bool(shape and shape.denoising)
        return _Values(cfa, name, path, denoises, noise or FoundNoise(0, 0, "none"), self.denoise)

    def prepare(self, source: Source) -> Step:
        values = self._values(source)
        if self.exposures != "auto" or (self.temporal and source.others()):
            return self._of_burst(source, values)
        demosaicer = self._demosaicer(source, values)
        if source.memory and self.temporal and values.removes_noise:
            return over_time(source, values.noise, demosaicer)
        return demosaicer.step

    def _of_burst(self, source: Source, values: _Values) -> Step:
        stated = stated_noise(self.noise, source.metadata)
        exposures = () if self.exposures == "auto" else self.exposures
        frames = BurstFrames(source, stated, self.noise != "auto", exposures)
        values = values._replace(noise=frames.noise)

        def bracketed(frame: Source, noise: FoundNoise) -> Step:
            return self._demosaicer(frame, values._replace(noise=noise)).step

        own, draft = partial(self._demosaicer, source, values), None
        if values.name == "bmtnet" and (path := shipped_model(_DRAFT, values.cfa.family)):
            draft = partial(self._demosaicer, source, values._replace(name=_DRAFT, path=path))
        step = with_burst(source, frames, own, draft)
        return with_bracket(step, source, frames, bracketed) if frames.bracketed else step

    def _demosaicer(self, source: Source, values: _Values, frames: float = 1) -> Demosaicer:
        """For a mosaic that mostly holds so many frames' worth of samples."""
        cfa, name, path, _, found, strength = values
        if name != self.model:
            used = "the linear method" if name == "linear" else name
            note = f"{self.model} has no weights for {cfa}; {used} is used."
            source = replace(source, metadata=source.metadata.noting(note))
        if path:
            is_told = values.model_denoises and values.removes_noise
            noise = found.for_network(strength, source.metadata) if is_told else None
            result = _network(source, cfa, load_model(path, self.engine, source.device), noise)
        else:
            result = Demosaicer(_linear_step(source.metadata, cfa))
        step = replace(result.step, applied={"model": name, **result.step.applied}, values=values)
        if not values.removes_noise:
            return result._replace(step=step)
        if not values.model_denoises:
            denoising = denoising_step(source, found, strength / math.sqrt(frames))
            result = Demosaicer(step := step.preceded_by(denoising))
        after, applied = replace(step.metadata, noise=REMOVED), {**step.applied, **found.applied}
        return result._replace(step=replace(step, metadata=after, applied=applied))

    def graph(self, source: GraphSource) -> GraphStep:
        try:
            values, note = source.values(self._values), ""
        except NeedsFrameError:
            values = self.model_copy(update={"noise": "auto"})._values(source.frameless())
            note = (
                "needs the whole frame to estimate the noise, so the graph takes its `noise` input."
            )
        (cfa, name, path, _, found, strength), metadata = values, source.metadata
        left = np.array(metadata.noise_left)  # the input is the sensor's own noise
        stated = source.graph.control("noise", found[:2] / left) * left

        def demosaiced(mosaic: Tensor, noise: GraphNoise | None = None) -> GraphStep:
            if path is None:
                return demosaiced_linearly(mosaic, cfa, not metadata.rendered)
            return network_graph(mosaic, cfa, path, noise)

        if not strength:
            return demosaiced(source.samples)
        if not values.model_denoises:
            note = (
                f"has no denoising weights for {cfa} under {name}, and its "
                "other denoiser needs the whole frame first, so the graph leaves the noise in."
            )
            return replace(demosaiced(source.samples), note=note)
        scale = source.graph.variable([metadata.scale]) * 2.0**-source.headroom
        gains = (source.gains * scale).reshape(1, 3, 1, 1)
        shot, read = stated[:1] * strength**2 * gains, stated[1:] * strength * gains
        noise = GraphNoise(shot, read, gain_grid(source))
        if source.graph.remembers and self.temporal:
            result = with_past(demosaiced, source.samples, cfa, noise, gains)
        else:
            result = demosaiced(source.samples, noise)
        after = replace((source.step or source).metadata, noise=REMOVED)
        return replace(result, metadata=after, note=note)


def _linear_step(metadata: Metadata, cfa: CFA) -> Step:
    def apply(samples: Samples, region: Rect) -> Iterator[Samples]:
        local = cfa.shifted(region.top, region.left)
        return demosaic_linearly(samples, local, camera=not metadata.rendered)

    block = math.lcm(*block_shape(cfa))
    return Step(metadata, apply, halo=MAX_REACH, alignment=block, refills_holes=True)


def _network(source: Source, cfa: CFA, model: Model, noise: Noise | None) -> Demosaicer:
    seen = None
    if model.shape.encoder:
        seen = model.engine.look(thumbnail_of(source.statistics().means, model.shape.level))

    def apply(samples: Samples, region: Rect, frames: GainsAt | None = None) -> Iterator[Samples]:
        corner = region.top, region.left
        told = noise and noise.moved(*corner)._replace(frames=frames)
        return model.bands(samples, cfa.shifted(*corner), seen, told)

    refills = bool(cfa.events) and model.shape.fills_holes(noise or SILENCE)
    halo, alignment = model.tiling(cfa, refills)
    step = Step(
        source.metadata,
        apply,
        applied={"engine": model.engine.name},
        halo=halo,
        alignment=alignment,
        largest_tile=model.largest_tile,
        refills_holes=refills,
        on_cuda=isinstance(model.engine, OnnxEngine) and uses_cuda(source.device),
    )
    return Demosaicer(step, apply if noise else None)
