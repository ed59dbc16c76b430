"""Removes shot and read noise from a mosaic, where its strength is still known exactly."""

import math
from dataclasses import replace
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field, field_validator

from isp_sdk.core.cfa import CFA, repeat_tile
from isp_sdk.core.corrections import Shading
from isp_sdk.core.errors import InputError
from isp_sdk.core.frame import Domain
from isp_sdk.core.geometry import Rect
from isp_sdk.core.metadata import Metadata
from isp_sdk.filters import dct_denoising as dct
from isp_sdk.filters.linear import block_shape
from isp_sdk.filters.mosaic_denoising import (
    OPPONENTS,
    detail_balance,
    noise_spectra,
    opponent_planes,
    unevenness,
)
from isp_sdk.filters.noise_model import Stabiliser, estimate_noise
from isp_sdk.filters.wiener import MAX_REACH
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step
from isp_sdk.stages.parameters import split_numbers

Share = Annotated[float, Field(ge=0, le=1)]

_CAUTION = np.array([1, 1.6, 1.6], np.float32)  # the colour matrix will magnify colour noise
_GREY = 0.18
_FAINTEST_ESTIMATE = 0.002  # a deviation at grey; under it, texture can't be told from noise


class Denoise(Stage):
    """Removes as much noise as the capture's noise profile predicts. Put it before any gain."""

    domains: ClassVar = {Domain.MOSAIC: Domain.MOSAIC}

    strength: float = Field(
        1, ge=0, le=4, description="Times the noise's deviation; higher is smoother, and 0 is off."
    )
    noise: Literal["auto", "estimate"] | tuple[Share, Share] = Field(
        "auto",
        description="shot,read with white at 1: variance = shot × signal + read²; "
        "auto is the capture's, or an estimate where it has none.",
    )

    _noise_as_text = field_validator("noise", mode="before")(split_numbers)

    def prepare(self, source: Source) -> Step:
        metadata, cfa = source.metadata, source.metadata.cfa
        if cfa is None or not self.strength:
            return Step(metadata)
        if metadata.gains != (1, 1, 1):
            raise InputError("its noise has been scaled. Put denoise before white_balance.")
        probe = source.probe()
        noise, origin, metadata = self._profile(probe, cfa, metadata)
        applied = {"shot": noise[0], "read": noise[1], "origin": origin}
        if not any(noise):
            return Step(metadata, applied=applied)

        stabiliser = Stabiliser.of(*noise)
        balance = detail_balance(stabiliser.forward(probe), cfa)
        camera = not metadata.rendered
        spectra = np.tensordot(np.square(self.strength * balance), noise_spectra(cfa, camera), 1)
        spectra *= _CAUTION[:, None, None, None]
        shading = [o for o in metadata.opcodes if isinstance(o.correction, Shading)]

        def apply(samples: Samples, region: Rect) -> Samples:
            local = cfa.shifted(region.top, region.left)
            colours = local.colours(*local.shape)
            scale = repeat_tile(balance[colours], *region.shape)
            if shading:
                scale = scale * unevenness(shading, region, cfa)
            even = stabiliser.forward(samples) * scale
            cleaned = np.zeros_like(even)
            planes = opponent_planes(even, local, camera)
            for plane, spectrum, axis in zip(planes, spectra, OPPONENTS, strict=True):
                cleaned += dct.denoised(plane, spectrum) * repeat_tile(axis[colours], *region.shape)
            cleaned /= scale
            return stabiliser.inverse(cleaned)

        return Step(
            replace(metadata, noise=None),
            apply,
            applied,
            halo=dct.HALO + MAX_REACH,
            alignment=math.lcm(dct.ALIGNMENT, *block_shape(cfa)),
            largest_tile=1024,
        )

    def _profile(
        self, probe: Samples, cfa: CFA, metadata: Metadata
    ) -> tuple[tuple[float, float], str, Metadata]:
        if isinstance(self.noise, tuple):
            return self.noise, "given", metadata
        if self.noise == "auto" and metadata.noise:
            return metadata.noise, "profile", metadata
        noise = estimate_noise(probe, cfa)
        if noise is None:
            noise, outcome = (0, 0), "the frame shows too little to estimate one, so it is left"
        elif noise[0] * _GREY + noise[1] ** 2 < _FAINTEST_ESTIMATE**2:
            noise, outcome = (0, 0), "the noise is estimated to be too faint to remove"
        else:
            outcome = f"it is estimated (shot {noise[0]:.2g}, read {noise[1]:.2g})"
        if self.noise == "auto":
            metadata = metadata.noting(
                f"no noise profile is recorded, and {outcome}. "
                "To give one: --set denoise.noise=SHOT,READ"
            )
        return noise, "estimated", metadata
