"""The `noise` parameter that `denoise` and `demosaic` share, and the denoising step of both."""

from dataclasses import replace
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field

from isp_sdk.core.frame import Samples
from isp_sdk.core.metadata import Metadata
from isp_sdk.filters.noise.mosaic_denoising import MosaicDenoiser
from isp_sdk.filters.noise.noise_model import estimate_noise
from isp_sdk.graph.network import deviation_at_grey
from isp_sdk.network.denoising import Noise
from isp_sdk.pipeline.stage import Source, Step
from isp_sdk.stages.parameters import split_numbers

Share = Annotated[float, Field(ge=0, le=1)]
NoiseSetting = Annotated[
    Literal["auto", "estimate"] | tuple[Share, Share], BeforeValidator(split_numbers)
]
REMOVED = (0.0, 0.0)

# Deviations at grey. Under the first, texture can't be told from noise. An estimate fades in
# between the two, so that a video's grain does not jump.
_FAINTEST_ESTIMATE, _TRUSTED_ESTIMATE = 0.002, 0.0028


class FoundNoise(NamedTuple):
    """Before any gain, with white at 1: variance = shot × signal + read²."""

    shot: float
    read: float
    origin: str
    outcome: str = ""
    """What an estimate came to, for a note."""

    @property
    def deviation(self) -> float:
        """At 18% grey."""
        return float(deviation_at_grey(self.shot, self.read))

    def for_network(self, strength: float, metadata: Metadata) -> Noise:
        """Times the strength, and through the samples' gains."""
        return Noise.of(self.shot * strength**2, self.read * strength, metadata)

    @property
    def applied(self) -> dict[str, Any]:
        return {"shot": self.shot, "read": self.read, "origin": self.origin}


def stated_noise(setting: NoiseSetting, metadata: Metadata) -> FoundNoise | None:
    if isinstance(setting, tuple):
        shot, read = np.multiply(setting, metadata.noise_left).tolist()
        return FoundNoise(shot, read, "given")
    return FoundNoise(*metadata.noise, "profile") if setting == "auto" and metadata.noise else None


def estimated_noise(source: Source) -> FoundNoise:
    """An HDR capture's is that of its shadows, on an ordinary exposure's scale, if it has any."""
    probe, cfa, gain = _sensor_probe(source), source.metadata.cfa, 2**source.metadata.hdr_stops
    assert cfa
    if gain == 1 or (noise := estimate_noise(probe * gain, cfa)) is None:
        noise, gain = estimate_noise(probe, cfa), 1
    if noise is None:
        outcome = "the frame shows too little to estimate one, so it is left"
        return FoundNoise(0, 0, "estimated", outcome)
    share = np.interp(deviation_at_grey(*noise), (_FAINTEST_ESTIMATE, _TRUSTED_ESTIMATE), (0, 1))
    if not share:
        return FoundNoise(0, 0, "estimated", "the noise is estimated to be too faint to remove")
    shot, read = float(noise[0] * share**2 / gain), float(noise[1] * share / gain)
    return FoundNoise(
        shot, read, "estimated", f"it is estimated (shot {shot:.2g}, read {read:.2g})"
    )


def denoising_step(source: Source, noise: FoundNoise, strength: float) -> Step:
    """Without a network."""
    denoiser = MosaicDenoiser(source.metadata, noise[:2], strength, _sensor_probe(source))
    return Step(
        replace(source.metadata, noise=REMOVED),
        denoiser,
        noise.applied,
        denoiser.halo,
        denoiser.alignment,
        denoiser.largest_tile,
    )


def _sensor_probe(source: Source) -> Samples:
    """With the white balance taken back off."""
    probe, metadata = source.probe(), source.metadata
    assert metadata.cfa
    gains = np.multiply(metadata.gains, metadata.scale, dtype=np.float32)
    return np.asarray(probe / gains[metadata.cfa.colours(*probe.shape)])
