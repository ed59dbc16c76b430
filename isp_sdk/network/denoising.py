"""What a denoising network is told of the noise, and the constants that it was trained with."""

import math
from collections.abc import Callable
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from isp_sdk.core.metadata import Metadata

Positions = NDArray[np.intp]
GainsAt = Callable[[Positions, Positions], NDArray[np.float32]]

SHOT, READ_VARIANCE, FOOT = slice(0, 3), slice(3, 6), 6
"""The channels of a network's `noise` input, which has one set for each token."""
NOISE_CHANNELS = 7
NOISE_FEATURES = 8
"""What the trunk is told of the noise."""
LARGEST_SPACING = 4
NEIGHBOURS = tuple((y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x)
OUTSIDE = 8.0
"""How far from any real colour the tokens beyond the map lie, so that smoothing ignores them."""
SMALLEST_DEVIATION = 1e-5

FAINT_NOISE = 0.005
"""A linear deviation in 18% green. Under it, fine detail and the inpainter's work still show."""

LOST_LIGHT = 0.017
"""Of each colour's read noise. A network that is trained for the least error on the display's curve
comes out darker by so much, in red most, which would turn deep shadows green. It is put back."""

_GREY = 0.18


class Denoising(BaseModel):
    """The parts that make a demosaicer denoise. Deviations are of gamma-encoded samples."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    smoothing: tuple[Annotated[int, Field(ge=0, le=LARGEST_SPACING)], ...] = Field(
        description="After each pass, how many tokens away colours are averaged; 0 for none."
    )
    corrects_measured: bool = Field(
        default=True, description="If not, measured samples get the Wiener filter alone."
    )
    fading: float = Field(
        default=0,
        ge=0,
        description="The noise, relative to the detail, that halves measured samples' corrections.",
    )
    foot_per_read: float = Field(default=2.5, ge=0)
    foot_per_shot: float = Field(default=1.2, ge=0)
    usual_contrast: float = Field(default=0.3, gt=0, description="The first guess at a token's.")
    deviation_unit: float = Field(
        default=0.005, gt=0, description="Of the logarithm that the trunk sees."
    )

    def foot(self, shot: NDArray[np.floating], read: NDArray[np.floating]) -> float:
        """Added to the samples before gamma encoding, so that noise below black stays on the curve.

        `shot` and `read` are for red, green and blue, after white balance.
        """
        return float(self.foot_per_read * read.max() + self.foot_per_shot * shot.max())

    def noise_input(
        self, shot: NDArray[np.floating], read: NDArray[np.floating]
    ) -> NDArray[np.float32]:
        """One token's `noise` input, where no lens shading has raised it."""
        values = [*shot, *read**2, self.foot(shot, read)]
        return np.array(values, np.float32)


class TileNoise(NamedTuple):
    """The noise of a tile, as the engines take it."""

    values: NDArray[np.float32]
    """From `Denoising.noise_input`."""
    shading: NDArray[np.float32] | None = None
    """(rows of tokens, columns, 3): the gain by which lens shading has raised each colour."""
    lift: NDArray[np.float32] | None = None
    """(rows of tokens, columns): the smooth gain, which raises the foot as well."""
    frames: NDArray[np.float32] | None = None
    """(rows of tokens, columns): how many were merged, which divides the variance."""

    def by_token(self, rows: int, columns: int) -> NDArray[np.float32]:
        """The network's `noise` input, (rows, columns, 7)."""
        tokens = np.tile(self.values, (rows, columns, 1))
        if self.shading is not None:
            tokens[..., SHOT] *= self.shading
            tokens[..., READ_VARIANCE] *= self.shading**2
        if self.lift is not None:
            tokens *= self.lift[..., None]
            tokens[..., READ_VARIANCE] *= self.lift[..., None]
        if self.frames is not None:
            tokens[..., :FOOT] /= self.frames[..., None]
        return tokens


class Noise(NamedTuple):
    """The noise of white-balanced samples: variance = shot × signal + read², with white at 1."""

    shot: NDArray[np.floating]
    """For red, green and blue."""
    read: NDArray[np.floating]
    shading: GainsAt | None = None
    """From rows and columns, the (rows, columns, 3) gains that have raised it further."""
    lift: GainsAt | None = None
    """Likewise the (rows, columns) smooth gain."""
    frames: GainsAt | None = None
    """Likewise how many frames' worth of samples a merge holds, which divides the variance."""

    @staticmethod
    def of(shot: float, read: float, state: Metadata) -> "Noise":
        """From the sensor's own, through every gain that the samples have had."""
        gains, place = np.multiply(state.gains, state.scale), state.placement

        def shading(rows: Positions, columns: Positions) -> NDArray[np.float32]:
            total = state.color_gains(place.captured(rows, 0), place.captured(columns, 1))
            return total / gains.astype(np.float32)

        return Noise(shot * gains, read * gains, shading if state.shading else None)

    @property
    def is_faint(self) -> bool:
        return math.sqrt(_GREY * self.shot[1] + self.read[1] ** 2) < FAINT_NOISE

    def add_lost_light(self, band: NDArray[np.float32], top: int) -> None:
        """In place, to rows × width × 3 that start at row `top`."""
        height, width, _ = band.shape
        lost = np.tile((LOST_LIGHT * self.read).astype(np.float32), (width, 1))
        frames = self.frames(top + np.arange(height), np.arange(width)) if self.frames else None
        band += lost if frames is None else lost / np.sqrt(frames)[..., None]

    def moved(self, top: int, left: int) -> "Noise":
        """For the part of the mosaic that starts at this corner."""
        if (shading := self.shading) is None:
            return self
        return self._replace(shading=lambda rows, columns: shading(rows + top, columns + left))

    def viewed(self, transposed: bool, swapped: bool) -> "Noise":
        """For the mosaic transposed, or with red and blue swapped."""
        order = np.s_[:: -1 if swapped else 1]

        def turned(gains_at: GainsAt, colors: slice) -> GainsAt:
            if transposed:
                return lambda rows, columns: gains_at(columns, rows).swapaxes(0, 1)[..., colors]
            return lambda rows, columns: gains_at(rows, columns)[..., colors]

        shading = self.shading and turned(self.shading, order)
        lift, frames = (each and turned(each, np.s_[:]) for each in (self.lift, self.frames))
        return Noise(self.shot[order], self.read[order], shading, lift, frames)


SILENCE = Noise(np.zeros(3), np.zeros(3))
