"""The value that readers give, stages change and writers take."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isp_sdk.cfa import CFA
from isp_sdk.errors import InputError
from isp_sdk.geometry import Rect, check_size
from isp_sdk.layout import CONTAINER_BITS, Layout
from isp_sdk.levels import Levels
from isp_sdk.metadata import Metadata, Triple
from isp_sdk.packing import view_rows


class Domain(Enum):
    """What the samples mean. Past the raw domains they are float32, 0 at black and 1 at white."""

    RAW_MOSAIC = "raw mosaic codes"
    RAW_RGB = "raw RGB codes"
    MOSAIC = "a mosaic"
    CAMERA_RGB = "camera RGB"
    LINEAR_RGB = "linear RGB"
    DISPLAY = "a finished picture"

    @property
    def is_mosaic(self) -> bool:
        return self in (Domain.RAW_MOSAIC, Domain.MOSAIC)


@dataclass(frozen=True, eq=False)
class Frame:
    samples: NDArray[Any]
    """H × W for a mosaic, otherwise H × W × 3."""
    domain: Domain
    metadata: Metadata

    @classmethod
    def from_array(
        cls,
        samples: Any,
        cfa: str | CFA | None = None,
        black: float = 0,
        white: float | None = None,
        *,
        gains: Triple | None = None,
        layout: Layout | None = None,
    ) -> Frame:
        """Wraps raw codes without a copy: H × W with a `cfa`, or H × W × 3 without one.

        With a `layout`, `samples` is any buffer of bytes, packed or with padded rows. `white`
        defaults to the largest code, and to 1 for floats. `gains` is the white balance as shot.
        """
        if layout:
            codes, room = view_rows(samples, layout), CONTAINER_BITS[str(layout.format)]
            bits = layout.bits or room
            scale = 2 ** (room - bits) if layout.align == "high" else 1
            black, white = black * scale, (2**bits - 1 if white is None else white) * scale
        else:
            codes = np.asarray(samples)
        if gains is not None and not (
            len(gains) == 3 and all(0.01 <= gain <= 100 for gain in gains)
        ):
            raise InputError(f"gains can't be {gains}. Give red, green and blue, from 0.01 to 100.")
        if codes.dtype.kind not in "uif" or codes.ndim < 2 or codes.shape[2:] not in ((), (3,)):
            raise InputError(
                f"samples of shape {codes.shape} and type {codes.dtype} are not a raw frame. "
                "Give numbers, H × W for a mosaic or H × W × 3 for RGB."
            )
        if (codes.ndim == 2) != (cfa is not None):
            raise InputError("H × W samples need a cfa, and H × W × 3 samples take none.")
        check_size(*codes.shape[:2])
        if white is None:
            if codes.dtype.kind != "f" and codes.dtype.itemsize > 2:
                raise InputError(f"{codes.dtype} does not tell the white level. Give it as well.")
            white = 1.0 if codes.dtype.kind == "f" else np.iinfo(codes.dtype).max
        pattern = CFA.parse(cfa) if isinstance(cfa, str) else cfa
        return cls.raw(
            codes,
            Metadata(
                cfa=pattern,
                cfa_origin="caller",
                events_origin="caller" if pattern and pattern.events else None,
                levels=Levels.uniform(black, white),
                neutral=None if gains is None else (1 / gains[0], 1 / gains[1], 1 / gains[2]),
            ),
        )

    @classmethod
    def raw(cls, codes: NDArray[Any], metadata: Metadata) -> Frame:
        return cls(codes, Domain.RAW_MOSAIC if metadata.cfa else Domain.RAW_RGB, metadata)

    def _compact(self) -> Frame:
        """For writers: this frame, or a finished picture as the 16-bit codes that it is held in."""
        return self

    @property
    def bounds(self) -> Rect:
        return Rect(0, 0, self.samples.shape[0], self.samples.shape[1])
