"""A stage and a reader. `pyproject.toml` registers both."""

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


def read_npz(path: Path) -> Frame:
    """A lab's own format: samples, pattern and levels in one archive."""
    with np.load(path) as archive:
        black, white = archive["levels"]
        return Frame.from_array(archive["samples"], str(archive["cfa"]), black, white)
