"""Removes shot and read noise from a mosaic."""

from dataclasses import replace
from typing import ClassVar, Literal

from pydantic import Field

from isp_sdk.core.frame import Domain
from isp_sdk.core.layers import Layer
from isp_sdk.pipeline.graph_step import GraphSource, GraphStep
from isp_sdk.pipeline.stage import Source, Stage, Step
from isp_sdk.stages.noise import NoiseSetting, denoising_step, estimated_noise, stated_noise


class Denoise(Stage):
    """Removes as much noise as the capture's noise profile predicts. Put it before any clipping."""

    domains: ClassVar = {Domain.MOSAIC: Domain.MOSAIC}
    keeps_statistics: ClassVar = True

    strength: float = Field(
        1, ge=0, le=4, description="Times the noise's deviation; higher is smoother, and 0 is off."
    )
    noise: NoiseSetting = Field(
        "auto",
        description="shot,read with white at 1: variance = shot × signal + read²; "
        "auto is the capture's, or an estimate where it has none.",
    )
    method: Literal["dct", "demosaic"] = Field(
        "dct",
        description="dct filters the mosaic here; demosaic hands the noise, times the strength, "
        "to a later demosaic stage whose denoise is on.",
    )

    def capture_layer(self) -> Layer:
        return Layer(noise=self.noise if isinstance(self.noise, tuple) else None)

    def prepare(self, source: Source) -> Step:
        metadata = source.metadata
        if metadata.cfa is None or not self.strength:
            return Step(replace(metadata, noise=None) if self.method == "demosaic" else metadata)
        noise = stated_noise(self.noise, metadata) or estimated_noise(source)
        metadata = replace(metadata, noise_floor=max(metadata.noise_floor, noise.read))
        if noise.outcome and self.noise == "auto":
            metadata = metadata.noting(
                f"no noise profile is recorded, and {noise.outcome}. "
                "To give one: --set denoise.noise=SHOT,READ"
            )
        if self.method == "demosaic":
            handed = noise.shot * self.strength**2, noise.read * self.strength
            return Step(
                replace(metadata, noise=handed if any(handed) else None), None, noise.applied
            )
        if not noise.deviation:
            return Step(metadata, applied=noise.applied)
        return denoising_step(replace(source, metadata=metadata), noise, self.strength)

    def graph(self, source: GraphSource) -> GraphStep | None:
        if source.step or self.method == "dct":
            return None  # it has only handed the noise on, or its filter has no graph
        note = "needs the whole frame to estimate the noise, so the graph takes its `noise` input."
        return GraphStep(source.samples, note=note)
