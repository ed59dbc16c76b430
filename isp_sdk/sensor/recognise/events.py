"""Finds a HybridEVS sensor's event sites."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.cfa import CFA, FAMILIES, Site, format_sites, repeat_tile
from isp_sdk.core.frame import Frame
from isp_sdk.core.layers import Layer
from isp_sdk.core.metadata import Metadata
from isp_sdk.sensor.recognise.patches import Patches, roots_in, should_look, squares

_SAMPLES_A_SITE = 256
"""Needed before event sites are sought in a tile larger than 4×4."""


def recognise_events(frame: Frame) -> Metadata:
    """Places the stated event sites. If nobody has stated any, they are sought, or assumed."""
    metadata, cfa = frame.metadata, frame.metadata.cfa
    if cfa is None:
        return metadata
    if (stated := metadata.layers.unplaced_events) is not None:
        return replace(metadata, cfa=cfa.with_events(stated))
    phase = cfa.phase_in(FAMILIES["quad"])
    if phase is None or metadata.layers.origin("events"):
        return metadata

    if should_look(frame, "events"):
        metadata = replace(metadata, looked_for=metadata.looked_for | {"events"})
        if (holes := _holes(frame, phase)).any():
            cfa = cfa.with_holes(holes)
            return _with_events(metadata, cfa).noting(
                f"found event pixels at {format_sites(cfa.event_sites())} "
                "(row,column from a red quad). Use --events to say otherwise."
            )
    if assumed := metadata.layers.pipeline.assumed_events:
        return _with_events(metadata, cfa.with_events(assumed)).noting(
            f"no event pixels were found, so the usual sites ({format_sites(assumed)}) "
            "are assumed. For a sensor without any, use quad_bayer.yaml."
        )
    return metadata


def _with_events(metadata: Metadata, cfa: CFA) -> Metadata:
    found = Layer(events=tuple(cfa.event_sites()))
    return replace(metadata, cfa=cfa, layers=metadata.layers.adding("samples", found))


def _holes(frame: Frame, phase: Site) -> NDArray[np.bool_]:
    """A tile from the frame's corner, which lies at `phase` in a tile that starts at red."""
    defects = frame.metadata.defects
    red_quad = (-phase[0] % 4, -phase[1] % 4)
    regions = squares(frame, red_quad)
    patches = roots_in(frame, regions)
    if defects is not None:
        _hide(patches, np.stack([defects[region.slices()] for region in regions]))
    return np.roll(_event_tile(patches), red_quad, axis=(0, 1))


def _hide(patches: Patches, bad: NDArray[np.bool_]) -> None:
    """Bad pixels take the value across their quad, or a grid of them would pass for events."""
    patch, row, column = np.nonzero(bad)
    patches[patch, row, column] = patches[patch, row ^ 1, column ^ 1]


def _event_tile(patches: Patches) -> NDArray[np.bool_]:
    """True where a site is constant, or unlike the rest of its quad. Patches start at red."""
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
