"""Finds and repairs stuck pixels, without a map."""

import math
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from isp_sdk.cfa import CFA
from isp_sdk.color.transfer import srgb_decode, srgb_encode
from isp_sdk.frame import Domain
from isp_sdk.geometry import Rect
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step
from isp_sdk.runtime.borders import extend
from isp_sdk.runtime.linear import block_shape
from isp_sdk.stages import stuck_evidence as evidence
from isp_sdk.stages.stuck_evidence import Sites, margin_for

_ROUNDS = 2
# Chosen on the validation photos. Pairs are for samples between black and white, and at them.
_CERTAIN = 6.0
_CERTAIN_SHARE = 0.002  # of the samples, on the sensor that the odds are stated for
_LOWEST_PRIORS, _HIGHEST_PRIORS = (-8.0, -6.0), (-2.5, -0.5)


class _Verdicts(NamedTuple):
    sites: Sites
    predictions: Samples
    log_odds: Samples
    railed: NDArray[np.intp]


class StuckPixels(Stage):
    """Replaces samples that their surroundings can't explain. Put it before any gain."""

    domains: ClassVar = {Domain.MOSAIC: Domain.MOSAIC}

    strength: float = Field(1, ge=0, le=4, description="Higher repairs more readily; 0 is off.")

    def prepare(self, source: Source) -> Step:
        metadata, cfa = source.metadata, source.metadata.cfa
        if cfa is None or not self.strength:
            return Step(metadata)
        camera, block = not metadata.rendered, block_shape(cfa)

        # A sparkle and a stuck pixel can look alike, so the sensor's own record decides.
        probe = source.probe()
        found = _judge(probe, cfa, camera, np.array(_HIGHEST_PRIORS))
        certain = np.bincount(found.railed[found.log_odds > _CERTAIN], minlength=2) / probe.size
        priors = np.log(certain / _CERTAIN_SHARE + 1e-9).clip(_LOWEST_PRIORS, _HIGHEST_PRIORS)
        priors += 4 * math.log(self.strength)

        def apply(samples: Samples, region: Rect) -> Samples:
            verdicts = _judge(samples, cfa.shifted(region.top, region.left), camera, priors)
            stuck = verdicts.log_odds + priors[verdicts.railed] > 0
            samples[tuple(verdicts.sites[stuck].T)] = srgb_decode(verdicts.predictions[stuck])
            return samples

        applied = {"certain_share": float(certain.sum())}
        return Step(metadata, apply, applied, (_ROUNDS + 1) * margin_for(cfa), math.lcm(*block))


def _judge(samples: Samples, cfa: CFA, camera: bool, priors: NDArray[np.float64]) -> _Verdicts:
    margin = margin_for(cfa)
    stored = extend(samples, cfa, block_shape(cfa), ((margin, margin),) * 2)
    srgb_encode(stored, out=stored)
    tables, marks = (
        evidence.tables_for(cfa.shifted(-margin, -margin), camera),
        np.zeros(stored.shape, np.bool_),
    )
    evidence.mark_suspects(stored, tables, margin, marks)
    sites = np.column_stack(np.divmod(np.flatnonzero(marks), stored.shape[1]))
    where = tuple(sites.T)
    values = stored[where]
    railed = ((values <= evidence.BLACK) | (values >= evidence.WHITE)).astype(np.intp)

    predictions, log_odds = np.empty((2, len(sites)), np.float32)
    evidence.first_guesses(stored, tables, sites, predictions)
    cleaned, likely = stored.copy(), railed > 0
    for _ in range(_ROUNDS):
        cleaned[where] = np.where(likely, predictions, values)
        evidence.weigh(stored, cleaned, tables, sites, predictions, log_odds)
        likely = log_odds + priors[railed] > 0
    return _Verdicts(sites - margin, predictions, log_odds, railed)
