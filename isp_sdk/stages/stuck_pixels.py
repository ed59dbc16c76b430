"""Finds and repairs stuck pixels, without a map."""

import math
from typing import ClassVar

import numpy as np
from pydantic import Field

from isp_sdk.core.frame import Domain
from isp_sdk.core.geometry import Rect
from isp_sdk.filters.flaws.stuck.model import shipped_fit
from isp_sdk.filters.flaws.stuck.noise import read_noise_below_black, restore_noise
from isp_sdk.filters.flaws.stuck.repair import halo_for, repair
from isp_sdk.pipeline.graph_step import GraphSource, GraphStep
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step

_CERTAIN = 5.0  # log odds
# Pairs are for samples between black and white, and at them.
_CERTAIN_SHARES = (0.0005, 0.002)  # of the samples, on the sensors that the odds are stated for
_LOWEST_PRIORS = (-8.0, -5.0)
_THOROUGH = -3.0  # the prior from which faint cases are worth the time
_FAINT_READ_NOISE = 5e-4  # of white: too little to be taken for dead pixels


class StuckPixels(Stage):
    """Replaces samples that their surroundings can't explain. Put it before any gain."""

    domains: ClassVar = {Domain.MOSAIC: Domain.MOSAIC}
    needs: ClassVar = {"no_gain"}
    keeps_statistics: ClassVar = True

    strength: float = Field(1, ge=0, le=4, description="Higher repairs more readily; 0 is off.")

    def prepare(self, source: Source) -> Step:
        metadata, cfa = source.metadata, source.metadata.cfa
        if cfa is None or not self.strength:
            return Step(metadata)

        # A sparkle and a stuck pixel can look alike, so the sensor's own record decides.
        probe, fit = np.array(source.probe(), order="C"), shipped_fit()
        found = repair(probe, cfa, (0, 0), fit, np.zeros(2), thorough=False)
        certain = np.bincount(found.railed[found.log_odds > _CERTAIN], minlength=2) / probe.size
        priors = np.log(certain / _CERTAIN_SHARES + 1e-9).clip(_LOWEST_PRIORS, 0)
        priors += 4 * math.log(self.strength)
        shot, read = metadata.noise or (0.0, read_noise_below_black(probe))

        def apply(samples: Samples, region: Rect) -> Samples:
            out, thorough = np.ascontiguousarray(samples), bool(priors[1] > _THOROUGH)
            verdicts = repair(out, cfa, (region.top, region.left), fit, priors, thorough)
            if read > _FAINT_READ_NOISE:
                where = tuple(verdicts.sites.T)
                restore_noise(repaired := out[where], verdicts.stored, shot, read)
                out[where] = repaired
            return out

        applied = {"certain_share": float(certain.sum())}
        return Step(metadata, apply, applied, halo_for(cfa), repairs=True)

    def graph(self, source: GraphSource) -> GraphStep:
        note = (
            "needs the whole frame first, so the graph repairs only the profile's bad pixels. "
            "To list them: isp calibrate dark"
        )
        return GraphStep(source.samples, note=note if self.strength else "")
