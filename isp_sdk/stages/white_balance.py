"""Makes the light's own colour neutral."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator

from isp_sdk.core.frame import Domain
from isp_sdk.core.geometry import Rect
from isp_sdk.filters.gains import multiply_lines
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step
from isp_sdk.pipeline.step import SMOOTHING
from isp_sdk.stages.parameters import split_numbers

Gain = Annotated[float, Field(ge=0.01, le=100)]

_NEARLY_BLACK, _NEARLY_BLOWN = 0.005, 0.95
_LARGEST_ESTIMATE = 8.0
_POOLED = 4
_NORM = 4  # 1 would be the grey world, and infinity the brightest patch


class WhiteBalance(Stage):
    """Multiplies each colour by a gain, scaled so that the smallest is 1."""

    domains: ClassVar = {Domain.MOSAIC: Domain.MOSAIC, Domain.CAMERA_RGB: Domain.CAMERA_RGB}
    keeps_statistics: ClassVar = True
    controls: ClassVar = {"gains"}

    gains: Literal["auto", "estimate"] | tuple[Gain, Gain, Gain] = Field(
        "auto",
        description="Red, green and blue; "
        "auto is as shot, or an estimate where the capture has none.",
    )
    clip: bool = Field(True, description="Clip at white, so that blown highlights stay neutral.")

    smoothing: float = Field(
        SMOOTHING,
        ge=0,
        lt=1,
        description="In a stream, how much of the last frame's gains an estimate keeps.",
    )

    _gains_as_text = field_validator("gains", mode="before")(split_numbers)

    def for_dng(self) -> Stage:
        """A blown sample must end at the white level, or it is neutral for one balance alone."""
        return self.model_copy(update={"clip": False})

    def remembers(self, applied: Mapping[str, Any]) -> bool:
        """Gains that were given, or came with a frame, must not steer later estimates."""
        return applied.get("origin") == "estimated"

    def prepare(self, source: Source) -> Step:
        metadata, cfa = source.metadata, source.metadata.cfa
        measured = True
        if isinstance(self.gains, tuple):
            gains, origin = np.array(self.gains), "given"
        elif self.gains == "auto" and metadata.neutral:
            gains, origin = 1 / np.multiply(metadata.neutral, metadata.gains), "as shot"
        else:
            (gains, measured), origin = self._estimate_smoothly(source), "estimated"
            if self.gains == "auto":
                metadata = metadata.noting(
                    "no white balance is recorded, so the gains are estimated. "
                    "To give them: --set white_balance.gains=R,G,B"
                )
        gains = (gains / gains.min()).astype(np.float32)

        @cache
        def lines_of_gains(left: int, width: int) -> Samples:
            if cfa is None:
                return np.tile(gains, (1, width))
            return np.asarray(gains[cfa.shifted(0, left).colours(cfa.shape[0], width)], order="C")

        def apply(samples: Samples, region: Rect) -> Samples:
            out = samples if samples[0].flags.c_contiguous else np.ascontiguousarray(samples)
            lines, limit = lines_of_gains(region.left, region.shape[1]), 1 if self.clip else np.inf
            multiply_lines(out.reshape(len(out), -1), lines, region.top, np.float32(limit))
            return out

        total = gains * np.array(metadata.gains)
        return Step(
            replace(
                metadata,
                gains=tuple(total.tolist()),
                neutral=tuple((1 / total).tolist()),
                balanced=True,
            ),
            apply,
            applied={"gains": tuple(gains.tolist()), "origin": origin}
            | ({} if measured else {"provisional": True}),
        )

    def _estimate_smoothly(self, source: Source) -> tuple[NDArray[np.float64], bool]:
        """The gains, and whether this frame or an earlier one showed the light's colour."""
        gains, lit = _estimate(source.statistics().means)
        if source.previous.get("origin") != "estimated":
            return gains, lit
        last, was_lit = np.array(source.previous["gains"]), "provisional" not in source.previous
        if lit != was_lit:  # a black or blown frame tells nothing, so it has no say
            return gains if lit else last, True
        return source.smoothed("gains", gains, self.smoothing), lit


def _estimate(colours: Samples) -> tuple[NDArray[np.float64], bool]:
    """Shades of grey (Finlayson and Trezzi, 2004), and whether there was light to go by."""
    # Fine detail swells the norm of whichever colour has the fewest samples, so it is pooled away.
    height, width = (min(size, _POOLED) or 1 for size in colours.shape[:2])
    rows, columns = colours.shape[0] // height, colours.shape[1] // width
    pools = colours[: rows * height, : columns * width].reshape(rows, height, columns, width, 3)
    unblown = pools.max(axis=(1, 3, 4)) < _NEARLY_BLOWN
    pixels = pools.mean(axis=(1, 3), dtype=np.float64)[unblown].clip(0)
    light = (pixels**_NORM).sum(axis=0) ** (1 / _NORM)
    if light.max() == 0:
        return np.ones(3), False
    lit = bool(light.max() > _NEARLY_BLACK * len(pixels) ** (1 / _NORM))
    return np.asarray(light.max() / light.clip(light.max() / _LARGEST_ESTIMATE)), lit
