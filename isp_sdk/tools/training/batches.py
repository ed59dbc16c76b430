"""Random crops of photos, as a sensor would have sampled them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.color.transfer import srgb_decode, srgb_encode
from isp_sdk.core.cfa import CFA
from isp_sdk.filters.wiener import FILTER_OVERLAP, Matrix, Patch, camera_mixing
from isp_sdk.network.architecture import TOKEN
from isp_sdk.network.denoising import NOISE_CHANNELS, Denoising
from isp_sdk.network.thumbnail import shrunk
from isp_sdk.tools.training.noisy import (
    FAINT_SHARES,
    NoiseRange,
    captured,
    random_exposure,
    usual_exposure,
    with_shadows,
)
from isp_sdk.tools.training.simulate import SENSOR_GAINS, Floats, sample_mosaic, unit_range

MARGIN = 3 * TOKEN
"""The linear fill, the inpainter and the demosaicer each use up one token of context."""

_NOISY_SHARE = 0.3  # of the camera crops
_FRAME_EDGE_SHARE = 0.1  # for each side of a crop
_OTHER_LAYOUTS = 64
_SCORED_GAINS = {"any": list(SENSOR_GAINS), "faint": ["low"], "strong": ["medium", "high"]}


class Example(NamedTuple):
    photo: NDArray[np.uint8]
    capture: Floats | None = None
    """A real, gamma-encoded mosaic of the photo. Without one, it is simulated."""


class Batch(NamedTuple):
    mosaic: Floats
    """(crops, side + 2·MARGIN, side + 2·MARGIN), gamma-encoded, with nothing removed."""
    holes: Floats
    """(crops, 4, 4): 1 at event sites."""
    fill: Floats
    """(crops, 144, 16): the linear filter that fills those holes."""
    frame_edges: NDArray[np.bool_]
    """(crops, 2, 2): whether the frame ends above, below; left, right of the crop."""
    target: Floats
    """(crops, side, side, 3), without noise."""
    to_display: Floats
    """(crops, 3, 3): turns an error into about what it would be in the finished picture."""
    thumbnail: Floats
    """(crops, side, side, 3): the whole photo of each, for the global encoder."""
    noise: Floats = np.zeros(NOISE_CHANNELS, np.float32)
    """(crops, 7), for a denoising network. Its `target` is the photo, and `to_display` linear."""
    faint: Any = np.True_
    """(crops,): whether the noise, if any, is faint enough for the inpainter."""


@dataclass
class CropSource:
    """A batch depends on the seed and the step alone, so a resumed run sees the same data."""

    examples: Sequence[Example]
    cfa: CFA
    covariance: Matrix
    seed: int
    crops: int
    side: int
    camera_share: float
    noise: tuple[float, float] | None = None
    """A sensor's shot and read noise, in place of a random mix."""
    denoising: Denoising | None = None
    other_sites_share: float = 0.12
    noise_range: NoiseRange = "any"

    def __post_init__(self) -> None:
        layouts = [self.cfa]
        if self.cfa.events:
            random = np.random.default_rng(self.seed)
            layouts += [self._other_layout(random) for _ in range(_OTHER_LAYOUTS)]
        self._layouts = [self._holes_and_fill(cfa) for cfa in layouts]
        self._thumbnails = [shrunk(unit_range(example.photo)) for example in self.examples]

    def batch(self, step: int) -> Batch:
        random = np.random.default_rng([self.seed, step])
        # Evenly spread, so that every batch has its share of faint noise.
        draws = (np.arange(self.crops) + random.random()) / self.crops
        faint = draws < FAINT_SHARES[self.noise_range]
        return _stack([self._random_crop(random, each) for each in faint])

    def whole(self, example: Example, number: int = 0) -> Batch:
        """One example as a frame of its own, cut to whole windows and not augmented.

        For a denoising network, `number` picks the sensor's gain.
        """
        window = tuple(slice(size - size % 32) for size in example.photo.shape[:2])
        target = unit_range(example.photo[window])
        mosaic = (
            sample_mosaic(target, self.cfa) if example.capture is None else example.capture[window]
        )
        edges, identity = np.ones((2, 2), np.bool_), np.eye(3, dtype=np.float32)
        crop = Batch(mosaic, *self._layouts[0], edges, target, identity, shrunk(target))
        if self.denoising:
            gains = _SCORED_GAINS[self.noise_range]
            noise = self.noise or SENSOR_GAINS[gains[number % len(gains)]]
            random = np.random.default_rng(number)
            noisy = captured(target, self.cfa, usual_exposure(*noise), self.denoising, random)
            crop = crop._replace(**noisy._asdict())
        return _stack([crop._replace(mosaic=np.pad(crop.mosaic, MARGIN))])

    def _random_crop(self, random: np.random.Generator, faint: bool) -> Batch:
        index = int(random.integers(len(self.examples)))
        (photo, capture), thumbnail = self.examples[index], self._thumbnails[index]
        size, step = self.side + 2 * MARGIN, 1 if capture is None else TOKEN
        starts = (random.integers(extent - size + 1) // step * step for extent in photo.shape[:2])
        window = tuple(slice(start, start + size) for start in starts)
        crop, layout, to_display = photo[window], self._layouts[0], np.eye(3, dtype=np.float32)
        stated: list[Any] = []
        if capture is not None:  # its pattern is fixed, so it can't be flipped
            scene, mosaic = unit_range(crop), capture[window]
        else:
            crop = crop[:: random.choice([-1, 1]), :: random.choice([-1, 1])]
            scene = unit_range(crop.swapaxes(0, 1) if random.random() < 0.5 else crop)
            if self.denoising:
                exposure = random_exposure(random, faint, self.noise)
                scene = with_shadows(scene, exposure, random)
                mosaic, to_display, *stated = captured(
                    scene, self.cfa, exposure, self.denoising, random
                )
            elif random.random() < self.camera_share:
                scene, mosaic, to_display, thumbnail = self._through_camera(
                    scene, thumbnail, random
                )
            else:
                mosaic = sample_mosaic(scene, self.cfa)
            if random.random() < self.other_sites_share:
                layout = self._layouts[random.integers(len(self._layouts))]
        edges = random.random((2, 2)) < _FRAME_EDGE_SHARE
        target = scene[MARGIN:-MARGIN, MARGIN:-MARGIN]
        return Batch(mosaic, *layout, edges, target, to_display, thumbnail, *stated)

    def _through_camera(
        self, scene: Floats, thumbnail: Floats, random: np.random.Generator
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """White-balanced camera RGB: the filters overlap, exposure varies and there is noise."""
        variation = random.uniform(0.75, 1.1) * random.uniform(0.7, 1.3, (3, 3))
        mixing = camera_mixing(FILTER_OVERLAP * variation)
        exposure = 2 ** min(0.0, random.uniform(-4, 1))
        response = (exposure * mixing.T).astype(np.float32)
        linear, thumbnail = (
            srgb_decode(scene) @ response,
            srgb_encode(srgb_decode(thumbnail) @ response),
        )
        samples = sample_mosaic(linear, self.cfa)
        if self.noise or random.random() < _NOISY_SHARE:
            shot = exposure * 10 ** random.uniform(-5, -2.8)
            shot, read = self.noise or (shot, shot * random.uniform(0.5, 4))
            samples += np.sqrt(shot * samples + read**2) * random.standard_normal(samples.shape)
        to_display = np.linalg.inv(mixing) / exposure ** (1 / 2.4)
        return srgb_encode(linear), srgb_encode(samples), to_display.astype(np.float32), thumbnail

    def _other_layout(self, random: np.random.Generator) -> CFA:
        """Up to four event sites, at most one in a quad."""
        quads = random.permutation(4)[: random.choice([0, 1, 2, 2, 2, 4])]
        return self.cfa.with_events(
            (2 * (quad // 2) + random.integers(2), 2 * (quad % 2) + random.integers(2))
            for quad in quads
        )

    def _holes_and_fill(self, cfa: CFA) -> tuple[Floats, Floats]:
        fill, _ = Patch(self.covariance, cfa, (TOKEN, TOKEN), TOKEN).estimator(channels=1)
        return cfa.holes(TOKEN, TOKEN).astype(np.float32), fill.astype(np.float32)


def _stack(crops: list[Batch]) -> Batch:
    return Batch(*(np.stack(field) for field in zip(*crops, strict=True)))
