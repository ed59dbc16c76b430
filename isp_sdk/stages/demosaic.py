"""From one colour a pixel to three."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from isp_sdk.core.cfa import CFA
from isp_sdk.core.errors import InputError
from isp_sdk.core.frame import Domain, Frame
from isp_sdk.core.geometry import Rect
from isp_sdk.core.metadata import Metadata
from isp_sdk.filters.linear import block_shape, demosaic_linearly
from isp_sdk.filters.wiener import MAX_REACH
from isp_sdk.network.catalogue import denoising_weights, weights_for, weights_for_other_sites
from isp_sdk.network.denoising import Noise
from isp_sdk.network.model import Model, load_model
from isp_sdk.network.thumbnail import thumbnail_of
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step
from isp_sdk.stages.noise import (
    REMOVED,
    FoundNoise,
    NoiseSetting,
    denoising_step,
    estimated_noise,
    stated_noise,
)
from isp_sdk.stages.parameters import Engine, model_name

_NAMES = ("bmtnet", "bmtnet-fast", "bmtnet-large", "linear")
_NEGLIGIBLE_NOISE = 0.001  # a deviation at grey: a third of an 8-bit code


class Demosaic(Stage):
    """Runs BMTNet, or least-squares filters, on white-balanced samples. It can denoise as well."""

    domains: ClassVar = {Domain.MOSAIC: Domain.CAMERA_RGB}
    needs: ClassVar = {"filled_holes", "white_balance"}
    keeps_statistics: ClassVar = True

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

    def prepare(self, source: Source) -> Step:
        metadata, cfa = source.metadata, source.metadata.cfa
        if cfa is None:
            raise InputError("the mosaic has no pattern. Give one with --cfa.")
        name = self.model
        if name in _NAMES and name != "linear" and not weights_for(name, cfa):
            name = "bmtnet" if weights_for("bmtnet", cfa) else "linear"
            used = "the linear method" if name == "linear" else name
            metadata = metadata.noting(f"{self.model} has no weights for {cfa}; {used} is used.")
        source, found = replace(source, metadata=metadata), self._noise(source)
        noise = found and Noise.of(
            found.shot * self.denoise**2, found.read * self.denoise, metadata
        )
        model = self._network(name, cfa, source, noise)
        if model:
            step = _network_step(source, cfa, model, noise if model.shape.denoising else None)
        else:
            step = _linear_step(metadata, cfa)
        applied = {"model": name, **step.applied}
        if found is None:
            return replace(step, applied=applied)
        if not (model and model.shape.denoising):
            step = step.preceded_by(denoising_step(source, found, self.denoise))
        after = replace(step.metadata, noise=REMOVED)
        return replace(step, metadata=after, applied=applied | found.applied)

    def _noise(self, source: Source) -> FoundNoise | None:
        if not self.denoise:
            return None
        estimates = self.noise == "estimate"
        noise = estimated_noise(source) if estimates else stated_noise(self.noise, source.metadata)
        return noise if noise and noise.deviation * self.denoise > _NEGLIGIBLE_NOISE else None

    def _network(self, name: str, cfa: CFA, source: Source, noise: Noise | None) -> Model | None:
        if name in _NAMES and (path := noise and denoising_weights(name, cfa, noise)):
            denoiser = load_model(path, self.engine, source.device)
            return denoiser.on_four_views() if name == "bmtnet-large" else denoiser
        path = weights_for(name, cfa) if name in _NAMES else Path(name)
        if not source.metadata.rendered:
            path = weights_for_other_sites(name, cfa) or path
        model = load_model(path, self.engine, source.device) if path else None
        if model and model.shape.family != cfa.family:
            raise InputError(
                f"its pattern is {cfa}, and {path} is for {model.shape.family} sensors. "
                "Use a model that was trained for this pattern."
            )
        return model


def _linear_step(metadata: Metadata, cfa: CFA) -> Step:
    def apply(samples: Samples, region: Rect) -> Iterator[Samples]:
        local = cfa.shifted(region.top, region.left)
        return demosaic_linearly(samples, local, camera=not metadata.rendered)

    block = math.lcm(*block_shape(cfa))
    return Step(metadata, apply, halo=MAX_REACH, alignment=block, refills_holes=True)


def _network_step(source: Source, cfa: CFA, model: Model, noise: Noise | None) -> Step:
    seen = None
    if model.shape.encoder:
        seen = model.engine.look(thumbnail_of(source.statistics().means))

    def apply(samples: Samples, region: Rect) -> Iterator[Samples]:
        corner = region.top, region.left
        return model.bands(samples, cfa.shifted(*corner), seen, noise and noise.moved(*corner))

    refills = bool(cfa.events and noise and not noise.is_faint)
    block = math.lcm(*block_shape(cfa)) if refills else 1
    return Step(
        source.metadata,
        apply,
        applied={"engine": model.engine.name},
        halo=model.halo(cfa) + (MAX_REACH + block if refills else 0),
        alignment=math.lcm(model.shape.alignment, block),
        largest_tile=model.largest_tile,
        refills_holes=refills,
    )
