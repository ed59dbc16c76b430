"""Evens out the light that a lens loses towards the corners."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from isp_sdk.frame import Domain
from isp_sdk.geometry import Rect
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step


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

        skipped = tuple(opcode for opcode in metadata.opcodes if not opcode.correction)
        return Step(
            replace(metadata, opcodes=skipped), apply, {"opcodes": [o.name for o in opcodes]}
        )
