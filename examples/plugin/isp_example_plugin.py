"""Two stages and a reader. `pyproject.toml` registers them."""

from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from isp_sdk import Domain, Frame, Rect, Source, Stage, Step


class Saturation(Stage):
    """Moves each colour towards or away from its own grey."""

    domains: ClassVar = {Domain.LINEAR_RGB: Domain.LINEAR_RGB}

    amount: float = Field(1.2, ge=0, le=3, description="0 is grey, and 1 changes nothing.")

    def prepare(self, source: Source) -> Step:
        def apply(pixels: NDArray[np.float32], region: Rect) -> NDArray[np.float32]:
            grey = pixels.mean(axis=2, keepdims=True)
            return grey + self.amount * (pixels - grey)

        return Step(source.metadata, apply, applied={"amount": self.amount})


class Border(Stage):
    """Puts a plain border around the picture."""

    domains: ClassVar = {Domain.DISPLAY: Domain.DISPLAY}
    needs: ClassVar = {"crop"}

    width: int = Field(16, ge=0, le=1000, description="In pixels.")
    shade: float = Field(1, ge=0, le=1, description="0 is black, and 1 is white.")

    def prepare(self, source: Source) -> Step:
        def input_region(wanted: Rect) -> Rect:
            return wanted.moved(-self.width, -self.width)

        def resample(
            pixels: NDArray[np.float32], region: Rect, wanted: Rect
        ) -> NDArray[np.float32]:
            out = np.full((*wanted.shape, 3), self.shade, np.float32)
            place = region.moved(self.width, self.width)
            if not (shown := place.intersection(wanted)).is_empty:
                out[shown.slices(wanted)] = pixels[shown.slices(place)]
            return out

        shape = Rect(0, 0, *source.shape).grown(self.width).shape
        return Step(source.metadata, resample=resample, shape=shape, input_region=input_region)


def read_npz(path: Path) -> Frame:
    """A lab's own format: samples, pattern and levels in one archive."""
    with np.load(path) as archive:
        black, white = archive["levels"]
        return Frame.from_array(archive["samples"], str(archive["cfa"]), black, white)
