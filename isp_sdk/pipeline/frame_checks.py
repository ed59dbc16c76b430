"""Holds a frame that a caller may have built by hand to what the stages rely on.

The compiled kernels check neither types nor bounds, so this comes before any of them.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.arguments import check_type
from isp_sdk.core.buffers.packing import LazyCodes
from isp_sdk.core.errors import InputError, about
from isp_sdk.core.frame import Domain, Frame
from isp_sdk.core.geometry import Rect, check_size
from isp_sdk.core.metadata import Metadata
from isp_sdk.core.stated_levels import numbers

_WIDEST_GAINS = 1e4  # the largest over the smallest
_WIDEST_PIXEL = 16


def checked_frame(frame: Frame) -> Frame:
    """Past the raw domains, its samples come back as finite float32."""
    check_type("frame", frame, Frame, "a Frame, from isp_sdk.read or Frame.from_array")
    samples, domain, metadata = frame.samples, frame.domain, frame.metadata
    check_type("A frame's samples", samples, np.ndarray | LazyCodes, "a NumPy array")
    check_type("A frame's domain", domain, Domain, "a Domain")
    check_type("A frame's metadata", metadata, Metadata, "another frame's metadata")
    with about(metadata.source):
        kinds, planes = "uif" if domain.is_raw else "f", () if domain.is_mosaic else (3,)
        if samples.dtype.kind not in kinds or samples.ndim < 2 or samples.shape[2:] != planes:
            raise InputError(
                f"{samples.dtype} of shape {samples.shape} is not {domain.value}. Give "
                f"H × W{' × 3' * len(planes)} {'numbers' if domain.is_raw else 'floats'}."
            )
        check_size(*samples.shape[:2])
        _check_metadata(metadata, frame.bounds)
    if metadata.cfa and not domain.is_mosaic:
        metadata = replace(metadata, cfa=None)
    if domain.is_raw:
        return replace(frame, samples=_read_only(samples), metadata=metadata)
    with np.errstate(over="ignore"):
        samples = samples.astype(np.float32, copy=False)
    if not np.isfinite(samples).all():
        samples = np.nan_to_num(samples, posinf=1, neginf=0)  # as in a file of floats
    return Frame(_read_only(samples), domain, replace(metadata, levels=None))


def _read_only(samples: NDArray[Any]) -> NDArray[Any]:
    """A view, so that no stage can write into the caller's array."""
    if isinstance(samples, np.ndarray):
        samples = samples.view()
        samples.flags.writeable = False
    return samples


def _check_metadata(metadata: Metadata, bounds: Rect) -> None:
    crop, defects = metadata.crop, metadata.defects
    sound = {
        "neutral": metadata.neutral is None or _is_balance(metadata.neutral),
        "gains": _is_balance(metadata.gains),
        "orientation": metadata.orientation in range(1, 9),
        "pixel_aspect": 1 / _WIDEST_PIXEL
        <= numbers("pixel_aspect", metadata.pixel_aspect, "a number").max()
        <= _WIDEST_PIXEL,
        "crop": crop is None
        or (isinstance(crop, Rect) and not crop.is_empty and crop.intersection(bounds) == crop),
    }
    for name, is_sound in sound.items():
        if not is_sound:
            raise InputError(
                f"its {name} can't be {getattr(metadata, name)}. Correct its metadata."
            )
    if defects is not None and np.shape(defects) != bounds.shape:
        raise InputError("its map of bad pixels is for another size. Correct its metadata.")


def _is_balance(given: object) -> bool:
    try:
        values = np.asarray(given, np.float64)
    except (TypeError, ValueError):
        return False
    return values.shape == (3,) and bool(0 < values.max() < _WIDEST_GAINS * values.min() * 1.01)
