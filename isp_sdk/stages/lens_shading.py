"""Evens out the light that a lens loses towards the corners."""

from dataclasses import replace
from functools import lru_cache
from typing import ClassVar

import numpy as np

from isp_sdk.core.corrections import Opcode, Shading
from isp_sdk.core.frame import Domain
from isp_sdk.core.geometry import Rect
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step

_GRID = (np.arange(16) + 0.5) / 16  # where gains are averaged, as fractions of the frame


class LensShading(Stage):
    """Applies the capture's gain maps, whether it lists them before or after demosaicing."""

    domains: ClassVar = {Domain.MOSAIC: Domain.MOSAIC, Domain.CAMERA_RGB: Domain.CAMERA_RGB}

    def prepare(self, source: Source) -> Step:
        metadata = source.metadata
        opcodes = [opcode for opcode in metadata.opcodes if opcode.correction]
        if not opcodes:
            return Step(metadata)

        def apply(samples: Samples, region: Rect) -> Samples:
            blown = samples >= 0.9999
            for opcode in opcodes:
                opcode.apply(samples, region, metadata.cfa)
            # A gain under 1 must not pull a blown sample back into range, where it would tint.
            return np.maximum(samples, 1, out=samples, where=blown)

        noise = metadata.noise
        if noise:
            # A gain g turns shot × signal + read² into g × shot × signal + (g × read)².
            mean, root_mean_square = _average_gains(tuple(opcodes), bool(metadata.cfa))
            noise = noise[0] * mean, noise[1] * root_mean_square
        skipped = tuple(opcode for opcode in metadata.opcodes if not opcode.correction)
        return Step(
            replace(metadata, opcodes=skipped, noise=noise),
            apply,
            {"opcodes": [o.name for o in opcodes]},
        )


@lru_cache(maxsize=2)  # a stream asks with every frame
def _average_gains(opcodes: tuple[Opcode, ...], is_mosaic: bool) -> tuple[float, float]:
    """The mean and the root mean square, over the frame, of all the gain maps together."""
    logarithms = np.zeros((3, len(_GRID), len(_GRID)))
    for opcode in opcodes:
        if not isinstance(shading := opcode.correction, Shading):
            continue
        rows, columns = ((_GRID * size).astype(np.intp) for size in shading.frame_shape)
        top, left, bottom, right = shading.area.rect
        inside = np.outer((top <= rows) & (rows < bottom), (left <= columns) & (columns < right))
        share = inside / np.prod(shading.area.pitch, dtype=float)
        for colour in range(3):
            plane = 0 if is_mosaic and not opcode.after_demosaic else colour
            if plane in shading.area.planes:
                logarithms[colour] += share * np.log(shading.gains(rows, columns, plane).clip(1e-3))
    gains = np.exp(logarithms.clip(-10, 10))
    return float(gains.mean()), float(np.sqrt(np.mean(gains**2)))
