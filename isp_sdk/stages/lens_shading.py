"""Evens out the light that a lens loses towards the corners."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from isp_sdk.core.corrections import Shading
from isp_sdk.core.frame import Domain
from isp_sdk.core.geometry import Rect
from isp_sdk.pipeline.stage import Samples, Source, Stage, Step


class LensShading(Stage):
    """Applies the capture's gain maps, whether it lists them before or after demosaicing."""

    domains: ClassVar = {Domain.MOSAIC: Domain.MOSAIC, Domain.CAMERA_RGB: Domain.CAMERA_RGB}
    keeps_statistics: ClassVar = True

    def prepare(self, source: Source) -> Step:
        metadata = source.metadata
        opcodes = tuple(opcode for opcode in metadata.opcodes if opcode.correction)
        if not opcodes:
            return Step(metadata)
        maps = tuple(opcode for opcode in opcodes if isinstance(opcode.correction, Shading))
        after = replace(
            metadata,
            opcodes=tuple(opcode for opcode in metadata.opcodes if not opcode.correction),
            shading=metadata.shading + maps,
        )
        if not metadata.placement.exact:
            after = after.noting("its shading is only roughly placed. Put lens_shading earlier.")
        if not metadata.is_as_captured and maps != opcodes:
            after = after.noting(
                "its curves need the sensor's own samples. Put lens_shading earlier."
            )
        alone = replace(metadata, shading=maps, gains=(1.0, 1.0, 1.0), scale=1.0)

        def apply(samples: Samples, region: Rect) -> Samples:
            blown = samples >= 0.9999
            if metadata.is_as_captured:
                for opcode in opcodes:
                    opcode.apply(samples, region, metadata.cfa)
            else:
                samples *= alone.sample_gains(region)
            # A gain under 1 must not pull a blown sample back into range, where it would tint.
            return np.maximum(samples, 1, out=samples, where=blown)

        return Step(after, apply, {"opcodes": [opcode.name for opcode in opcodes]})
