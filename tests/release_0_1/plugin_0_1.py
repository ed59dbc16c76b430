"""Stages as a user of release 0.1 wrote them."""

import dataclasses
from typing import ClassVar

import numpy as np
from pydantic import Field

from isp_sdk import Domain, Stage, Step


class TileMeans(Stage):
    """A demosaicer that gives each 4×4 tile its own mean colour."""

    domains: ClassVar = {Domain.MOSAIC: Domain.CAMERA_RGB}

    def prepare(self, source):
        cfa = source.metadata.cfa

        def apply(samples, region):
            height, width = region.shape
            local = cfa.shifted(region.top, region.left)
            measured = ~local.holes(height, width)[..., None]
            weights = (local.colours(height, width)[..., None] == np.arange(3)) & measured
            tiles = height // 4, 4, width // 4, 4, 3
            sums = (samples[..., None] * weights).reshape(tiles).sum(axis=(1, 3))
            means = sums / weights.reshape(tiles).sum(axis=(1, 3))
            return means.repeat(4, axis=0).repeat(4, axis=1).astype(np.float32)

        return Step(dataclasses.replace(source.metadata, cfa=None), apply, {"tile": 4}, 0, 4)


class MeanTo(Stage):
    """Scales the picture to a mean, in place and in bands."""

    domains: ClassVar = {Domain.LINEAR_RGB: Domain.LINEAR_RGB}

    mean: float = Field(0.18, gt=0, le=1)

    def prepare(self, source):
        gain = self.mean / float(source.overview().mean())

        def apply(pixels, region):
            pixels *= gain
            yield from np.array_split(pixels, 2)

        applied = {"gain": gain, "frames": source.previous.get("frames", 0) + 1}
        return Step(source.metadata.noting("its mean was set."), apply, applied=applied)
