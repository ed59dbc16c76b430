"""Random crops of photos, as a sensor would have sampled them and a network is given them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from isp_sdk.color.transfer import srgb_decode, srgb_encode
from isp_sdk.core.cfa import CFA
from isp_sdk.filters.demosaicing.wiener import Matrix, Patch
from isp_sdk.network.architecture import TOKEN, AnyArchitecture
from isp_sdk.network.brightness import SmoothGain
from isp_sdk.network.catalogue import has_other_sites
from isp_sdk.network.denoising import FOOT, NOISE_CHANNELS, Noise, TileNoise
from isp_sdk.network.thumbnail import shrunk, thumbnail_of
from isp_sdk.tools.training.cropping import random_square
from isp_sdk.tools.training.drawing import uneven_light, varied
from isp_sdk.tools.training.exposures import (
    NOISE_SHARES,
    Exposure,
    NoiseKind,
    captured,
    random_exposure,
    usual_exposure,
)
from isp_sdk.tools.training.recipe import Recipe
from isp_sdk.tools.training.simulate import SENSOR_GAINS, Floats, unit_range

MARGIN = 3 * TOKEN
"""The linear fill, the inpainter and the demosaicer each use up one token of context."""

_FRAME_EDGE_SHARE = 0.1  # for each side of a crop
_UNEVENLY_LIT_SHARE = 0.06  # of the camera crops with faint noise or none
_OTHER_LAYOUTS = 256
_EVENT_COUNTS = [0, 0, 0, 1, 1, 2, 2, 4, 4]
_SCORED_GAINS: dict[str, list[str | None]] = {
    "any": [None, *SENSOR_GAINS],
    "faint": ["low"],
    "strong": ["medium", "high"],
}
_INSIDE = np.s_[MARGIN:-MARGIN, MARGIN:-MARGIN]


class Example(NamedTuple):
    photo: NDArray[np.uint8]
    capture: Floats | None = None
    """A real, gamma-encoded mosaic of the photo. Without one, it is simulated."""


class Batch(NamedTuple):
    """Each has the crops as its first axis."""

    mosaic: Floats
    """(side + 2·MARGIN, side + 2·MARGIN), gamma-encoded, with nothing removed."""
    holes: Floats
    """(4, 4): 1 at event sites."""
    fill: Floats
    """(144, 16): the linear filter that fills those holes."""
    frame_edges: NDArray[np.bool_]
    """(2, 2): whether the frame ends above, below; left, right of the crop."""
    noise: Floats
    """(side / 4, side / 4, 7), for a denoising network."""
    inpainted: NDArray[np.bool_]
    """Whether the inpainter runs ahead of the demosaicer."""
    thumbnail: Floats
    """The whole photo, for the global encoder."""
    scale: Floats
    """(side, side). The network's linear result × scale − offset is camera RGB."""
    offset: Floats
    to_display: Floats
    """(3, 3): from that to linear sRGB."""
    target: Floats
    """(side, side, 3) in sRGB, without noise."""


@dataclass
class CropSource:
    """A batch depends on the seed and the step alone, so a resumed run sees the same data."""

    examples: Sequence[Example]
    shape: AnyArchitecture
    covariance: Matrix
    recipe: Recipe

    def __post_init__(self) -> None:
        self._cfa, random = CFA.parse(self.recipe.cfa), np.random.default_rng(self.recipe.seed)
        others = _OTHER_LAYOUTS if self._cfa.events else 0
        self._patterns = [self._cfa, *(self._other_pattern(random) for _ in range(others))]
        self._fills: dict[CFA, Floats] = {}

    def batch(self, step: int) -> Batch:
        recipe, random = self.recipe, np.random.default_rng([self.recipe.seed, step])
        shares = NOISE_SHARES[recipe.noise_range] if self.shape.denoising else {"unstated": 1}
        kinds: list[NoiseKind | None] = [*shares, None]
        # Evenly spread, so that every batch has its share of each kind.
        draws = (np.arange(recipe.crops) + random.random()) / recipe.crops
        chosen = np.searchsorted(recipe.camera_share * np.cumsum([*shares.values()]), draws)
        return _stack([self._random_crop(random, kinds[number]) for number in chosen])

    def whole(self, example: Example, number: int = 0) -> Batch:
        """One example as a frame of its own. `number` picks the gain, for a denoising network."""
        gains, exposure = _SCORED_GAINS[self.recipe.noise_range], Exposure()
        if self.shape.denoising and (gain := gains[number % len(gains)]):
            exposure = usual_exposure(*self.recipe.noise or SENSOR_GAINS[gain])
        return self.frame(example, exposure, self._cfa, np.random.default_rng(number))

    def frame(self, example: Example, exposure: Exposure, cfa: CFA, random: Generator) -> Batch:
        """Cut to whole windows, and not augmented."""
        window = tuple(slice(size - size % 32) for size in example.photo.shape[:2])
        scene = srgb_decode(unit_range(example.photo[window]))
        if example.capture is None:
            mosaic = captured(scene, cfa, exposure, random)
        else:
            mosaic, exposure = srgb_decode(example.capture[window]), Exposure()
        mosaic, edges = np.pad(mosaic, MARGIN, "symmetric"), np.ones((2, 2), np.bool_)
        return _stack([self._presented(example, mosaic, scene, exposure, cfa, edges)])

    def _random_crop(self, random: Generator, kind: NoiseKind | None) -> Batch:
        """Without a `kind` of noise, no camera is simulated."""
        photo, capture = example = self.examples[int(random.integers(len(self.examples)))]
        size, cfa, exposure = self.recipe.side + 2 * MARGIN, self._cfa, Exposure()
        lighting = np.ones((size, size), np.float32)
        if capture is not None:  # its pattern is fixed, so it can't be flipped
            starts = random.integers(np.subtract(capture.shape, size) + 1) // TOKEN * TOKEN
            window = tuple(slice(start, start + size) for start in starts)
            scene, mosaic = srgb_decode(unit_range(photo[window])), srgb_decode(capture[window])
        else:
            crop = random_square(photo, size, random)
            if kind:
                exposure = random_exposure(random, kind, self.recipe.noise)
            scene = varied(srgb_decode(unit_range(crop)), random) * np.float32(exposure.shadow)
            lit = scene
            if kind in ("unstated", "faint") and random.random() < _UNEVENLY_LIT_SHARE:
                lit = scene * (lighting := uneven_light(size, random))[..., None]
            if random.random() < self.recipe.other_sites_share:
                cfa = self._patterns[random.integers(len(self._patterns))]
            mosaic = captured(lit, cfa, exposure, random)
        edges = random.random((2, 2)) < _FRAME_EDGE_SHARE
        shown = self._presented(example, mosaic, scene[_INSIDE], exposure, cfa, edges)
        # Shadows are scored as they look once they are lifted.
        shade = lighting[_INSIDE]
        return shown._replace(scale=shown.scale / shade, offset=shown.offset / shade)

    def _presented(
        self,
        example: Example,
        mosaic: Floats,
        scene: Floats,
        exposure: Exposure,
        cfa: CFA,
        edges: NDArray[np.bool_],
    ) -> Batch:
        """What `network/model.py` does ahead of an engine. `mosaic` has a margin around `scene`."""
        shape, told = self.shape, exposure.gains * exposure.stated
        noise = Noise(exposure.shot * told, exposure.read * told)
        values: Floats = np.zeros(NOISE_CHANNELS, np.float32)
        if shape.denoising:
            values = shape.denoising.noise_input(noise.shot, noise.read)
        rows, columns = (np.arange(size) + MARGIN for size in scene.shape[:2])
        foot = float(values[FOOT])
        lift = SmoothGain.of(mosaic, cfa, foot, shape.level)
        lift.apply(mosaic)
        gains = lift.at(rows, columns)
        middles = gains[TOKEN // 2 :: TOKEN, TOKEN // 2 :: TOKEN]
        stated = TileNoise(values, np.full(3, exposure.shading, np.float32), middles)
        thumbnail = np.zeros(1, np.float32)
        if shape.encoder:
            whole = srgb_decode(shrunk(unit_range(example.photo))) @ exposure.response.T
            thumbnail = thumbnail_of(whole.astype(np.float32), shape.level)
        return Batch(
            srgb_encode(mosaic),
            cfa.holes(TOKEN, TOKEN).astype(np.float32),
            self._fill(cfa),
            edges,
            stated.by_token(*middles.shape),
            np.array(
                has_other_sites(cfa, self._cfa) if shape.level else not shape.fills_holes(noise)
            ),
            thumbnail,
            np.reciprocal(gains),
            np.full_like(gains, foot),
            np.linalg.inv(exposure.response).astype(np.float32),
            srgb_encode(scene),
        )

    def _other_pattern(self, random: Generator) -> CFA:
        """Up to four event sites, at most one in a quad. Half the time, at one place in each."""
        quads = random.permutation(4)[: random.choice(_EVENT_COUNTS)]
        places = random.integers(2, size=(4 if random.random() < 0.5 else 1, 2))
        return self._cfa.with_events(
            tuple(2 * np.array(divmod(quad, 2)) + places[quad % len(places)]) for quad in quads
        )

    def _fill(self, cfa: CFA) -> Floats:
        if cfa not in self._fills:
            fill, _ = Patch(self.covariance, cfa, (TOKEN, TOKEN), TOKEN).estimator(channels=1)
            self._fills[cfa] = fill.astype(np.float32)
        return self._fills[cfa]


def _stack(crops: list[Batch]) -> Batch:
    return Batch(*(np.stack(field) for field in zip(*crops, strict=True)))
