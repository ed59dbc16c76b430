"""The choice among a model's weights for no noise, for faint noise and for strong noise."""

import copy
import math
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from isp_sdk.core.cfa import CFA
from isp_sdk.graph.network import GraphNoise, deviation_at_grey, with_level
from isp_sdk.graph.operators import at_least
from isp_sdk.graph.step import GraphStep
from isp_sdk.graph.tensor import Tensor
from isp_sdk.network.architecture import AnyArchitecture
from isp_sdk.network.catalogue import denoising_weights, weights_for, weights_for_other_sites
from isp_sdk.network.denoising import FAINT_NOISE, Noise
from isp_sdk.network.model import Model
from isp_sdk.stages.noise import NEGLIGIBLE_NOISE

_FAINT, _STRONG = (Noise(np.zeros(3), np.full(3, FAINT_NOISE * share)) for share in (0.5, 2))
_HDR_LEVEL = 0.06


class Weights(NamedTuple):
    clean: Path | None
    """None for the linear method."""
    faint: Path | None = None
    strong: Path | None = None
    negligible: float = NEGLIGIBLE_NOISE
    """The deviation up to which no noise is stated. A network with a level takes any."""
    hdr_stops: float = 0.0
    """An HDR capture's subject lies so far under its white, and the noise is judged there."""

    @staticmethod
    @lru_cache
    def shipped(name: str, cfa: CFA, rendered: bool) -> "Weights":
        other = None if rendered else weights_for_other_sites(name, cfa)
        faint, strong = (denoising_weights(name, cfa, noise) for noise in (_FAINT, _STRONG))
        return Weights(other or weights_for(name, cfa), faint, strong)

    @staticmethod
    def own(path: Path, shape: AnyArchitecture) -> "Weights":
        if shape.level:
            return Weights(path, path, path, negligible=0)
        return Weights(path, path, path) if shape.denoising else Weights(path)

    @property
    def denoises(self) -> bool:
        return self.strong is not None

    @property
    def level(self) -> float | None:
        """To which an HDR capture's shade is lifted, for a network that has no level of its own."""
        return _HDR_LEVEL if self.hdr_stops else None

    def with_level(self, model: Model) -> Model:
        model = copy.copy(model)
        model.shape = with_level(model.shape, self.level)
        return model

    def deviation(self, shot: Any, read: Any) -> Any:
        """At an ordinary exposure's grey: of numbers or of tensors."""
        return deviation_at_grey(shot * 2**self.hdr_stops, read * 2**self.hdr_stops)

    def for_noise(self, noise: Noise | None) -> Path | None:
        if noise is None:
            return self.clean
        is_faint = self.deviation(noise.shot[1], noise.read[1]) < FAINT_NOISE
        return self.faint if is_faint else self.strong

    def branches(
        self,
        demosaiced: Callable[[Path | None, GraphNoise | None], GraphStep],
        noise: GraphNoise,
        deviation: Tensor,
    ) -> GraphStep:
        """`for_noise` as If nodes. `deviation` is the sensor's own at grey, times the strength."""
        graph, steps = deviation.graph, list[GraphStep]()

        def branch(path: Path | None, noise: GraphNoise | None) -> Tensor:
            steps.append(demosaiced(path, noise))
            return steps[-1].samples

        def noisy() -> Tensor:
            if self.faint == self.strong:
                return branch(self.strong, noise)
            return graph.choose(
                at_least(self.deviation(noise.shot[:, 1:2], noise.read[:, 1:2]), FAINT_NOISE),
                lambda: branch(self.strong, noise),
                lambda: branch(self.faint, noise),
            )

        shows = at_least(deviation, NEGLIGIBLE_NOISE)
        pixels = graph.choose(shows, noisy, lambda: branch(self.clean, None))
        halo, alignment = max(s.halo for s in steps), math.lcm(*(s.alignment for s in steps))
        return GraphStep(pixels, halo=halo, alignment=alignment)
