"""From the camera's own primaries to a standard space."""

from dataclasses import replace
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field, field_validator

from isp_sdk.color.camera import CameraColor
from isp_sdk.color.conversion import converter
from isp_sdk.color.spaces import Matrix, rgb_to_xyz
from isp_sdk.core.capture import HueSatMap
from isp_sdk.core.errors import ConfigError, InputError
from isp_sdk.core.frame import Domain
from isp_sdk.core.geometry import Rect
from isp_sdk.core.metadata import ColorSpace
from isp_sdk.graph.operators import at_least, log, mix
from isp_sdk.graph.pictures import tents
from isp_sdk.graph.tensor import Tensor
from isp_sdk.pipeline.graph_step import GraphSource, GraphStep
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step
from isp_sdk.stages.highlights import rebuild_clipped
from isp_sdk.stages.parameters import split_numbers

_LARGEST_ENTRY = 100
Entries = Annotated[
    tuple[Annotated[float, Field(ge=-_LARGEST_ENTRY, le=_LARGEST_ENTRY)], ...],
    Field(min_length=9, max_length=9),
]

# Where a graph tabulates the matrix around the default gains, in natural logarithms: red over
# blue, and their geometric mean over green.
_COOLNESSES, _TINTS = np.linspace(-1.6, 1.6, 41), np.linspace(-0.6, 0.6, 9)
_TO_COOLNESS_AND_TINT = np.array([[1, 0, -1], [0.5, -1, 0.5]])


class _Values(NamedTuple):
    matrix: Matrix
    """To `space`."""
    hue_sat_map: HueSatMap | None = None


class ColorCorrection(Stage):
    """Applies the capture's colour matrices, interpolated for the white point."""

    domains: ClassVar = {Domain.CAMERA_RGB: Domain.LINEAR_RGB}
    keeps_statistics: ClassVar = True
    graph_on_cuda: ClassVar = True

    matrix: Literal["auto"] | Entries = Field(
        "auto",
        description="3×3 by rows, from white-balanced camera RGB to linear sRGB; "
        "auto is the capture's.",
    )
    space: ColorSpace = Field("srgb", description="The output's primaries.")

    _matrix_as_text = field_validator("matrix", mode="before")(split_numbers)

    @property
    def _from_srgb(self) -> Matrix:
        return np.linalg.inv(rgb_to_xyz(self.space)) @ rgb_to_xyz("srgb")

    def _values(self, source: Source) -> _Values:
        metadata = source.metadata
        if self.matrix != "auto":
            return _Values(self._from_srgb @ np.reshape(self.matrix, (3, 3)))
        if not metadata.calibrations:
            return _Values(self._from_srgb)
        camera = CameraColor(metadata.calibrations, metadata.analog_balance)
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
        return _Values(matrix * (balanced.max() / balanced), hue_sat_map)

    def prepare(self, source: Source) -> Step:
        metadata = source.metadata
        matrix, hue_sat_map = values = self._values(source)
        if self.matrix == "auto" and not metadata.calibrations:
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
        after = replace(metadata, color_matrix=matrix, space=self.space, linear_limit=1.0)
        return Step(after, apply, applied, values=values)

    def graph(self, source: GraphSource) -> GraphStep:
        metadata, graph, gains = source.metadata, source.graph, source.gains
        own, hue_sat_map = source.values(self._values)
        if hue_sat_map or metadata.linear_limit < 1:
            raise ConfigError("its graph is a matrix alone, and this capture needs more.")
        follows_light = self.matrix == "auto" and len(metadata.calibrations) > 1
        if follows_light and isinstance(gains, Tensor) and not graph.live:
            given = graph.control("matrix", np.zeros((3, 3)))  # all zeros ask for the profile's
            is_given = at_least(abs(given).reshape(1, 9).mean(1), 1e-6)
            looked_up = self._for_light(source.frameless(), gains / np.array(metadata.gains))
            matrix = self._from_srgb @ given + (1 - is_given) * looked_up
        else:
            matrix = self._from_srgb @ graph.control(
                "matrix", np.linalg.solve(self._from_srgb, own)
            )
        return GraphStep(mix(source.samples, matrix))

    def _for_light(self, source: Source, relative_gains: Tensor) -> Tensor:
        """The matrix, interpolated in a table, for gains that many times the source's."""
        table = np.zeros((len(_COOLNESSES), len(_TINTS), 3, 3))
        for row, column in np.ndindex(table.shape[:2]):
            coolness, tint = float(_COOLNESSES[row]), float(_TINTS[column])
            gains = np.exp([tint + coolness / 2, 0, tint - coolness / 2]) * source.metadata.gains
            lit = replace(source.metadata, gains=tuple(gains), neutral=tuple(1 / gains))
            table[row, column] = self._values(replace(source, metadata=lit)).matrix
        place = _TO_COOLNESS_AND_TINT @ log(relative_gains).reshape(3, 1)
        by_coolness, by_tint = (
            tents((place[axis : axis + 1] - nodes[0]) / (nodes[1] - nodes[0]), len(nodes))
            for axis, nodes in enumerate((_COOLNESSES, _TINTS))
        )
        by_tints = (by_coolness @ table.reshape(len(_COOLNESSES), -1)).reshape(len(_TINTS), 9)
        matrix: Tensor = (by_tint @ by_tints).reshape(3, 3)
        return matrix
