"""Finds a HybridEVS sensor's event sites."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.cfa import FAMILIES, format_sites, repeat_tile
from isp_sdk.core.frame import Frame
from isp_sdk.core.metadata import Metadata
from isp_sdk.sensor.recognise.patches import Patches, roots_in, should_look, squares

_SAMPLES_A_SITE = 256
"""Needed before event sites are sought in a tile larger than 4×4."""


def recognise_events(frame: Frame) -> Metadata:
    """Places the stated event sites or, if nobody has stated any, seeks them."""
    metadata = frame.metadata
    cfa, stated = metadata.cfa, metadata.stated_events
    if cfa is None:
        return metadata
    if stated is not None:
        return replace(metadata, cfa=cfa.with_events(stated), events_origin="caller")
    phase = cfa.phase_in(FAMILIES["quad"])
    if phase is None or metadata.events_origin or not should_look(frame, "events"):
        return metadata

    metadata = replace(metadata, looked_for=metadata.looked_for | {"events"})
    red_quad = (-phase[0] % 4, -phase[1] % 4)
    regions = squares(frame, red_quad)
    patches = roots_in(frame, regions)
    if metadata.defects is not None:
        _hide(patches, np.stack([metadata.defects[region.slices()] for region in regions]))
    holes = _event_tile(patches)
    if not holes.any():
        return metadata
    cfa = cfa.with_holes(np.roll(holes, red_quad, axis=(0, 1)))
    return replace(metadata, cfa=cfa, events_origin="samples").noting(
        f"found event pixels at {format_sites(cfa.event_sites())} (row,column from a red quad). "
        "Use --events to say otherwise."
    )


def _hide(patches: Patches, bad: NDArray[np.bool_]) -> None:
    """Bad pixels take the value across their quad, or a grid of them would pass for events."""
    patch, row, column = np.nonzero(bad)
    patches[patch, row, column] = patches[patch, row ^ 1, column ^ 1]


def _event_tile(patches: Patches) -> NDArray[np.bool_]:
    """True at sites that follow no other site of their quad. Patches start at a red quad."""
    count, side, _ = patches.shape
    enough = (p for p in (16, 8) if side % p == 0 and patches.size >= _SAMPLES_A_SITE * p * p)
    period = next(enough, 4)
    tiles, quads = side // period, period // 2
    grid = patches.reshape(count, tiles, quads, 2, tiles, quads, 2).transpose(2, 5, 3, 6, 0, 1, 4)
    samples = grid.reshape(quads, quads, 4, -1)

    distances = np.abs(samples[:, :, :, None] - samples[:, :, None]).mean(axis=-1)
    distances[..., range(4), range(4)] = np.inf
    spread = samples.std(axis=-1)
    frozen = spread < 0.02 * spread.max(axis=-1, keepdims=True) - 1e-4
    nearest = np.where(frozen[:, :, None], np.inf, distances).min(axis=-1)
    usual = np.median(nearest[np.isfinite(nearest)]) if np.isfinite(nearest).any() else 0.0
    usual = np.maximum(usual, nearest.min(axis=-1, keepdims=True))  # one colour may be rougher
    # The last term allows for the gain imbalance among a quad's pixels.
    strays = nearest > 2.5 * usual + 0.002 + 0.08 * np.abs(samples).mean(axis=(2, 3))[..., None]
    found = frozen | (strays & np.isfinite(nearest))
    found &= ~found.all(axis=-1, keepdims=True)

    holes = found.reshape(quads, quads, 2, 2).transpose(0, 2, 1, 3).reshape(period, period)
    mostly = holes.reshape(period // 4, 4, period // 4, 4).mean(axis=(0, 2)) > 0.5
    return np.asarray(holes | repeat_tile(mostly, period, period))
