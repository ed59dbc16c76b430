"""What `black_level` does with a mosaic whose quads have several exposures."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.cfa import CFA
from isp_sdk.core.errors import InputError
from isp_sdk.core.frame import Samples
from isp_sdk.core.geometry import Rect
from isp_sdk.core.levels import Levels
from isp_sdk.core.metadata import Metadata
from isp_sdk.core.quad_exposures import QuadExposures, event_sites_in_tile, places_in_quads
from isp_sdk.filters.borders import extend
from isp_sdk.filters.flaws import defects
from isp_sdk.filters.flaws.quad_stuck import repair_stuck
from isp_sdk.filters.merging.quad_plan import BLOCK, Plan, Scales, plan_for
from isp_sdk.filters.merging.quads import merge_quads
from isp_sdk.filters.noise.quad_noise import estimate_quad_noise
from isp_sdk.graph.operators import largest
from isp_sdk.graph.quad_exposures import in_whole_blocks, merged_quads, repaired_by_exposure
from isp_sdk.graph.tensor import Tensor
from isp_sdk.pipeline.graph_step import GraphSource
from isp_sdk.pipeline.stage import Source, Step
from isp_sdk.sensor.recognise.patches import SMALLEST_PATCH, Patches, squares_in
from isp_sdk.sensor.recognise.ratios import PATCH, Ratios
from isp_sdk.stages.white_balance import usual_gains

_FINEST_CODE = 2.0**-14  # of white; floats are taken to be no finer
_LEAST_STUCK, _STUCK_DEVIATIONS = 0.01, 6  # of white, and of the noise near black
_HALVES = [np.s_[y::2, x::2] for y, x in np.ndindex(2, 2)]


def _with_rounding(noise: tuple[float, float] | None, code: float) -> tuple[float, float] | None:
    """No read noise is under the rounding to codes, which shows once the shade is lifted."""
    return (noise[0], max(noise[1], code / 12**0.5)) if noise and any(noise) else noise


class QuadMerge(NamedTuple):
    cfa: CFA
    stated: QuadExposures
    exposures: NDArray[np.float64]
    """As the frame shows them."""
    noise: tuple[float, float] | None
    """A pixel's own (shot, read)."""
    code: float
    """One code, as a share of white."""
    balance: Samples
    """For each site of a block."""
    note: str = ""

    @staticmethod
    def as_stated(metadata: Metadata, levels: Levels) -> QuadMerge:
        cfa, given = metadata.cfa, metadata.quad_exposures
        assert given
        if not (cfa and cfa.family == "quad"):
            raise InputError(
                f"the quad exposures {given} need quads, and its pattern is {cfa or 'none'}. "
                "Give the quads with --cfa, such as quad-rggb, or leave out the exposures."
            )
        # A place that holds only event pixels has no exposure, and joins the shortest.
        measured = np.isin(range(4), places_in_quads(cfa)[~event_sites_in_tile(cfa)])
        stated = QuadExposures.of(np.where(measured, given, np.array(given)[measured].min()))
        if not stated.differ:
            raise InputError(
                f"its event sites leave only one of the quad exposures {given}. "
                "Check --events, or give --quad-exposures 1,1,1,1."
            )
        span, gains = float(levels.span.min()), usual_gains(metadata).astype(np.float32)
        code = max(1 / span, _FINEST_CODE) if span > 1 else _FINEST_CODE
        return QuadMerge(
            cfa,
            stated,
            np.array(stated),
            _with_rounding(metadata.layers.pipeline.noise or metadata.noise, code),
            code,
            (gains / gains.max())[cfa.colours(BLOCK, BLOCK).ravel()],
        )

    def refined(self, source: Source) -> QuadMerge:
        """With the ratios that the raw frame shows, and its noise if none is stated."""
        levels = source.metadata.levels
        if levels is None or min(source.shape) < SMALLEST_PATCH:
            return self
        regions = squares_in(source.shape, side=PATCH)
        patches = np.stack([levels.normalise(source.read(region), region) for region in regions])
        ratios = Ratios.of(patches, self.cfa)
        if ratios.contradict(self.stated):
            if not source.metadata.detect:
                return self
            raise InputError(
                f"its samples contradict the quad exposures {self.stated}, and look like "
                f"{ratios.shown()}. Check their order, which is row by row, and --black. "
                "For a single exposure, give --quad-exposures 1,1,1,1; to insist, --no-detect."
            )
        expected = np.multiply(self.stated, source.previous.get("exposure_errors", 1))
        shown = ratios.credible().exposures(expected)
        errors = source.smoothed("exposure_errors", shown / self.stated)
        exposures = errors * self.stated
        merge = self._replace(exposures=exposures / exposures[list(self.stated.levels[0])].min())
        return merge if self.noise else merge._with_estimated_noise(patches, source)

    def _with_estimated_noise(self, patches: Patches, source: Source) -> QuadMerge:
        found = _with_rounding(estimate_quad_noise(patches, self.cfa, self.exposures), self.code)
        found = found or source.previous.get("own_noise")
        if found is None:
            return self
        shot, read = source.smoothed("own_noise", found).tolist()
        note = (
            f"no noise profile is recorded, so it is estimated (shot {shot:.2g}, read {read:.2g}). "
            "To give one: --set demosaic.noise=SHOT,READ"
        )
        return self._replace(noise=(shot, read), note=note)

    @property
    def plan(self) -> Plan:
        levels = self.stated.levels
        usual = next(n for n, level in enumerate(levels) if self._usual_place in level)
        return plan_for(self.cfa, levels, usual)

    @property
    def _usual_place(self) -> int:
        """That of the second longest exposure, whose noise the merged mosaic is given."""
        return int(np.argsort(self.stated)[2])

    @property
    def _noise_left(self) -> float:
        return 1 / self.stated[self._usual_place]

    def _scales(self, exposures: Any, noise: Any) -> Scales:
        """Rounding to codes is a part of the read noise."""
        usual = places_in_quads(self.cfa).ravel().tolist().index(self._usual_place)
        read = ((noise[1:] / self.code) ** 2 + 1 / 12) ** 0.5 * self.code
        return Scales.of(self.plan, exposures, usual, self.balance, (noise[:1], read))

    def _after(self, metadata: Metadata) -> Metadata:
        left, (shot, read) = self._noise_left, self.noise or (0, 0)
        merged = replace(
            metadata,
            hdr_stops=metadata.hdr_stops + self.stated.stops,
            noise=self.noise and (shot * left, read * left),
            noise_left=(metadata.noise_left[0] * left, metadata.noise_left[1] * left),
            noise_floor=max(read * left, self.code / max(self.stated)),
        )
        return merged.noting(self.note) if self.note else merged

    def step(self, scaling: Step) -> Step:
        """After a step that puts each pixel on its own scale."""
        plan, by_site = self.plan, self.exposures[places_in_quads(self.cfa).ravel()]
        scales = self._scales(
            by_site.astype(np.float32), np.array(self.noise or (0, 0), np.float32)
        )
        margin = _LEAST_STUCK + _STUCK_DEVIATIONS * sum(self.noise or (0, 0))

        def apply(samples: Samples, region: Rect) -> Samples:
            (height, width), whole = samples.shape, np.ascontiguousarray(samples)
            if height % BLOCK or width % BLOCK:
                margins = (0, -height % BLOCK), (0, -width % BLOCK)
                whole = extend(samples, self.cfa, (BLOCK, BLOCK), margins)
            repair_stuck(whole, self.cfa, by_site.reshape(BLOCK, BLOCK), margin)
            merge_quads(whole, plan, scales)
            return whole[:height, :width]

        applied = {
            **scaling.applied,
            "quad_exposures": tuple(self.exposures.tolist()),
            "exposure_errors": tuple((self.exposures / self.stated).tolist()),
            **({"own_noise": self.noise} if self.note else {}),
        }
        halo = plan.halo + BLOCK  # a block more for the stuck pixels
        step = Step(self._after(scaling.metadata), apply, applied, halo, BLOCK, in_strips=True)
        return replace(step.preceded_by(scaling), values=scaling.values)

    def repair(self, samples: Samples, bad: NDArray[np.bool_], region: Rect) -> None:
        """In place, from pixels of the same exposure."""
        for half, (own, cfa) in zip(_HALVES, self._bad_halves(bad, region), strict=True):
            defects.repair(plane := samples[half].copy(), own, cfa)
            samples[half] = plane

    def _bad_halves(self, bad: NDArray[np.bool_], region: Rect) -> list[tuple[Any, CFA]]:
        """Event pixels count as bad where any is near, so that no repair reads them."""
        local = self.cfa.shifted(region.top, region.left)
        colors, holes = local.colours(BLOCK, BLOCK), local.holes(*bad.shape)
        return [
            (bad[half] | (holes[half] & bad[half].any()), CFA.from_arrays(colors[half]))
            for half in _HALVES
        ]

    def graph(self, source: GraphSource, mosaic: Tensor) -> Tensor:
        """A graph can't refine the ratios, so they are a control."""
        graph, (height, width) = source.graph, mosaic.shape[2:]
        mosaic = in_whole_blocks(mosaic, self.cfa)
        if (bad := source.metadata.defects) is not None:
            halves = self._bad_halves(bad, Rect(0, 0, *bad.shape))
            mosaic = repaired_by_exposure(mosaic, source.origin, halves)
        given = graph.control("quad_exposures", self.stated)
        relative = given * largest((1 / given).reshape(1, 1, 1, 4)).reshape(1)
        by_site = np.eye(4)[places_in_quads(self.cfa).ravel()] @ relative.reshape(4, 1)
        scales = self._scales(by_site.reshape(-1), graph.control("noise", self.noise or (0, 0)))
        return merged_quads(mosaic, self.plan, scales)[:, :, :height, :width]
