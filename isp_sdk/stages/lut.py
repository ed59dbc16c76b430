"""A look, from a `.cube` file."""

from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from isp_sdk.color.cube import read_cube
from isp_sdk.color.lookup import through_cube, through_curves
from isp_sdk.core.frame import Domain
from isp_sdk.core.geometry import Rect
from isp_sdk.graph import lookup
from isp_sdk.pipeline.graph_step import GraphSource, GraphStep
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step
from isp_sdk.stages.parameters import sound_file


class Lut(Stage):
    """Applies a `.cube` file to the finished picture: 1D, 3D (tetrahedrally), or 1D and then 3D."""

    domains: ClassVar = {Domain.DISPLAY: Domain.DISPLAY}

    file: Annotated[str, sound_file(read_cube, "none")] = Field(
        "none", description="The file's path, or none."
    )

    def prepare(self, source: Source) -> Step:
        if self.file == "none":
            return Step(source.metadata)
        tables = read_cube(Path(self.file))

        def apply(samples: Samples, region: Rect) -> Samples:
            out = np.ascontiguousarray(samples)
            for entries, domain in tables:
                look_up = through_curves if entries.ndim == 2 else through_cube
                look_up(out.reshape(-1, 3), entries.reshape(-1, 3), len(entries), domain)
            return out.clip(0, 1, out=out)

        return Step(source.metadata, apply, {"file": self.file})

    def graph(self, source: GraphSource) -> GraphStep:
        pixels = source.samples
        if self.file == "none":
            return GraphStep(pixels)
        for entries, domain in read_cube(Path(self.file)):
            shares = lookup.within(pixels, domain)
            look_up = lookup.through_curves if entries.ndim == 2 else lookup.through_cube
            pixels = look_up(shares, entries)
        return GraphStep(pixels.clip(0, 1))
