"""Finds and removes the flaws of a sensor that no tag tells of."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from isp_sdk.core.cfa import repeat_tile
from isp_sdk.core.frame import Domain
from isp_sdk.core.geometry import Rect
from isp_sdk.filters.flaws.row_noise import row_offsets
from isp_sdk.pipeline.graph_step import GraphSource, GraphStep
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step
from isp_sdk.sensor.recognise.finding import Finding
from isp_sdk.sensor.recognise.imbalance import find_imbalance, untold_gains
from isp_sdk.sensor.recognise.row_noise import find_row_noise

Switch = bool | Literal["always"]

_BLOWN = 0.9999
_ALWAYS = " always does so even where a pattern in the scene could look the same."


class SensorFlaws(Stage):
    """Removes imbalance and row noise, where the frame shows them. Put it before any gain."""

    domains: ClassVar = {Domain.MOSAIC: Domain.MOSAIC}
    needs: ClassVar = {"no_gain"}
    keeps_statistics: ClassVar = True

    imbalance: Switch = Field(
        True, description="Evens out the pixels of a quad, and the greens." + _ALWAYS
    )
    row_noise: Switch = Field(
        True, description="Removes the offset that the readout adds to a row." + _ALWAYS
    )

    def for_burst(self, applied: Mapping[str, Any]) -> Stage:
        """They come from one sensor, so what the first frame does not show is not sought again."""
        found = {"imbalance": "gains" in applied, "row_noise": "row_noise" in applied}
        return self.model_copy(update={name: False for name in found if not found[name]})

    def prepare(self, source: Source) -> Step:
        metadata, cfa = source.metadata, source.metadata.cfa
        if cfa is None or not metadata.is_as_captured or not (self.imbalance or self.row_noise):
            return Step(metadata)
        if metadata.has_quad_exposures:  # `black_level` has evened out the quads, and mixed rows
            return Step(metadata)
        probe, gains, deviation = source.probe(), None, 0.0
        applied: dict[str, Any] = {}
        imbalance = find_imbalance(probe, cfa)
        responses = imbalance.value if imbalance else None
        if self.imbalance and imbalance:
            untold = untold_gains(imbalance.value, cfa, metadata.opcodes, source.shape)
            if untold is not None:
                imbalance = _under(self.imbalance, imbalance)
                metadata = metadata.noting(imbalance.note)
                if imbalance.certain:
                    gains, applied["gains"] = untold, untold.tolist()
        if self.row_noise and (row_noise := find_row_noise(probe, cfa, responses)):
            row_noise = _under(self.row_noise, row_noise)
            metadata = metadata.noting(row_noise.note)
            if row_noise.certain:
                deviation = applied["row_noise"] = row_noise.value

        def apply(samples: Samples, region: Rect) -> Samples:
            unblown = samples < _BLOWN
            if deviation:
                offsets = row_offsets(samples, cfa, deviation, responses)
                np.subtract(samples, offsets[:, None], out=samples, where=unblown)
            if gains is not None:
                tile = np.roll(gains, (-region.top, -region.left), axis=(0, 1))
                np.multiply(samples, repeat_tile(tile, *region.shape), out=samples, where=unblown)
            return samples

        # A row's offset is found from all of it, whatever the tile or the crop.
        return Step(metadata, apply if applied else None, applied, whole_frame=bool(deviation))

    def graph(self, source: GraphSource) -> GraphStep:
        note = (
            "needs the whole frame first, so the graph leaves row noise, and evens out only the "
            "profile's imbalance. To measure that: isp calibrate flat"
        )
        corrects = (self.imbalance or self.row_noise) and not source.metadata.has_quad_exposures
        return GraphStep(source.samples, note=note if corrects else "")


def _under(switch: Switch, finding: Finding[Any]) -> Finding[Any]:
    if finding.certain or switch != "always":
        return finding
    return replace(finding, certain=True, advice="It is corrected, as asked.")
