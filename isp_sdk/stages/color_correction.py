"""From the camera's own primaries to a standard space."""

from dataclasses import replace
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field, field_validator

from isp_sdk.color.camera import CameraColour
from isp_sdk.color.spaces import rgb_to_xyz
from isp_sdk.errors import InputError
from isp_sdk.frame import Domain
from isp_sdk.geometry import Rect
from isp_sdk.metadata import ColourSpace
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step
from isp_sdk.simd import LANES, kernel
from isp_sdk.spans import load_rgb, store_rgb
from isp_sdk.stages.parameters import split_numbers

_LARGEST_ENTRY = 100
Entries = Annotated[
    tuple[Annotated[float, Field(ge=-_LARGEST_ENTRY, le=_LARGEST_ENTRY)], ...],
    Field(min_length=9, max_length=9),
]


class ColorCorrection(Stage):
    """Applies the capture's colour matrices, interpolated for the white point."""

    domains: ClassVar = {Domain.CAMERA_RGB: Domain.LINEAR_RGB}

    matrix: Literal["auto"] | Entries = Field(
        "auto",
        description="3×3 by rows, from white-balanced camera RGB to linear sRGB; "
        "auto is the capture's.",
    )
    space: ColourSpace = Field("srgb", description="The output's primaries.")

    _matrix_as_text = field_validator("matrix", mode="before")(split_numbers)

    def prepare(self, source: Source) -> Step:
        metadata = source.metadata
        matrix = np.linalg.solve(rgb_to_xyz(self.space), rgb_to_xyz("srgb"))
        if self.matrix != "auto":
            matrix = matrix @ np.reshape(self.matrix, (3, 3))
        elif metadata.calibrations:
            camera = CameraColour(metadata.calibrations, metadata.analog_balance)
            neutral = np.array(metadata.neutral or (1.0, 1.0, 1.0))
            with np.errstate(all="ignore"):
                matrix = camera.balanced_to_rgb(neutral, self.space)
            if not np.abs(matrix).max() < _LARGEST_ENTRY:
                raise InputError(
                    "its colour matrix makes no sense for this white balance. "
                    "Give one with --set color_correction.matrix=…"
                )
            # Makes up for whatever white balance the samples have not had.
            balanced = neutral * metadata.gains
            matrix = matrix * (balanced.max() / balanced)
        else:
            metadata = metadata.noting(
                "no colour matrix is recorded, so the camera's colours are taken as sRGB. "
                "To give one: --set color_correction.matrix=…"
            )
        entries = matrix.astype(np.float32)

        def apply(samples: Samples, region: Rect) -> Samples:
            out = np.ascontiguousarray(samples)
            _mix(out.reshape(-1), entries)
            return out

        return Step(replace(metadata, space=self.space), apply, {"matrix": matrix.tolist()})


@kernel
def _mix(pixels: Samples, matrix: Samples) -> None:
    (rr, rg, rb), (gr, gg, gb), (br, bg, bb) = matrix[0], matrix[1], matrix[2]
    for start in range(0, len(pixels), 3 * LANES):
        red, green, blue = load_rgb(pixels, start)
        store_rgb(
            pixels,
            start,
            red * rr + green * rg + blue * rb,
            red * gr + green * gg + blue * gb,
            red * br + green * bg + blue * bb,
        )
