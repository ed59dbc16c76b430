"""From the camera's own primaries to a standard space."""

from dataclasses import replace
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field, field_validator

from isp_sdk.color.camera import CameraColour
from isp_sdk.color.conversion import converter
from isp_sdk.color.spaces import Matrix, rgb_to_xyz
from isp_sdk.core.errors import InputError
from isp_sdk.core.frame import Domain
from isp_sdk.core.geometry import Rect
from isp_sdk.core.sample_state import ColourSpace
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step
from isp_sdk.stages.highlights import rebuild_clipped
from isp_sdk.stages.parameters import split_numbers

_LARGEST_ENTRY = 100
Entries = Annotated[
    tuple[Annotated[float, Field(ge=-_LARGEST_ENTRY, le=_LARGEST_ENTRY)], ...],
    Field(min_length=9, max_length=9),
]


class ColorCorrection(Stage):
    """Applies the capture's colour matrices, interpolated for the white point."""

    domains: ClassVar = {Domain.CAMERA_RGB: Domain.LINEAR_RGB}
    keeps_statistics: ClassVar = True

    matrix: Literal["auto"] | Entries = Field(
        "auto",
        description="3×3 by rows, from white-balanced camera RGB to linear sRGB; "
        "auto is the capture's.",
    )
    space: ColourSpace = Field("srgb", description="The output's primaries.")

    _matrix_as_text = field_validator("matrix", mode="before")(split_numbers)

    def prepare(self, source: Source) -> Step:
        metadata, hue_sat_map = source.metadata, None
        matrix: Matrix = np.linalg.inv(rgb_to_xyz(self.space)) @ rgb_to_xyz("srgb")
        if self.matrix != "auto":
            matrix = matrix @ np.reshape(self.matrix, (3, 3))
        elif metadata.calibrations:
            camera = CameraColour(metadata.calibrations, metadata.analog_balance)
            neutral = np.array(metadata.neutral or (1.0, 1.0, 1.0))
            with np.errstate(all="ignore"):
                matrix = camera.balanced_to_rgb(neutral, self.space, map_follows=True)
                hue_sat_map = camera.hue_sat_map(neutral)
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
        convert = converter(matrix, hue_sat_map, self.space, metadata.scale)

        def apply(samples: Samples, region: Rect) -> Samples:
            out = np.ascontiguousarray(samples)
            if metadata.linear_limit < 1:  # no `highlights` stage has dealt with it
                rebuild_clipped(out, region, metadata, "clipped")
            convert(out.reshape(-1))
            return out

        applied: dict[str, object] = {"matrix": matrix.tolist()}
        if hue_sat_map:
            applied["hue_sat_map"] = True
        after = replace(metadata, colour_matrix=matrix, space=self.space, linear_limit=1.0)
        return Step(after, apply, applied)
