"""Reads from the samples what metadata often leaves out: quads, and event sites."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from isp_sdk.cfa import CFA, FAMILIES, Site, format_sites, repeat_tile
from isp_sdk.frame import Frame
from isp_sdk.geometry import Rect
from isp_sdk.metadata import Metadata

Patches = NDArray[np.float32]

_PATCH = 64
_PATCHES_A_SIDE = 8
_SMALLEST_PATCH = 16
_LOCAL_EVIDENCE, _OVERALL_EVIDENCE = 2.3, 4.5
"""How much better quads must explain the sites' means, patch by patch or over the whole frame.

Grey Bayer captures of the training photos reach 1.7 and 3.1.
"""
_SAMPLES_A_SITE = 256
"""Needed before event sites are sought in a tile larger than 4×4."""


def recognise(frame: Frame) -> Metadata:
    """The frame's metadata, completed. Samples decide only what nobody has stated."""
    metadata = recognise_quads(frame)
    cfa, stated = metadata.cfa, metadata.stated_events
    if cfa is None:
        return metadata
    if stated is not None:
        return replace(metadata, cfa=cfa.with_events(stated), events_origin="caller")
    phase = cfa.phase_in(FAMILIES["quad"])
    if phase is None or metadata.events_origin or not _should_look(frame, "events"):
        return metadata

    metadata = replace(metadata, looked_for=metadata.looked_for | {"events"})
    red_quad = (-phase[0] % 4, -phase[1] % 4)
    holes = _event_tile(_patches(frame, red_quad))
    if not holes.any():
        return metadata
    cfa = cfa.with_holes(np.roll(holes, red_quad, axis=(0, 1)))
    return replace(metadata, cfa=cfa, events_origin="samples").noting(
        f"found event pixels at {format_sites(cfa.event_sites())} (row,column from a red quad). "
        "Use --events to say otherwise."
    )


def recognise_quads(frame: Frame) -> Metadata:
    """Phones tag quad pixels with a 2×2 pattern."""
    metadata, cfa = frame.metadata, frame.metadata.cfa
    if cfa is None or cfa.family != "bayer" or not _should_look(frame, "quads"):
        return metadata
    metadata = replace(metadata, looked_for=metadata.looked_for | {"quads"})
    quads = _quads_under_bayer(_patches(frame, (0, 0)), cfa)
    if quads is None:
        return metadata
    if metadata.cfa_origin in ("caller", "profile"):
        return metadata.noting(
            f"the samples look like quads, not Bayer. If the colours are wrong, use --cfa {quads}."
        )
    cfa = quads.with_holes(cfa.holes(*cfa.shape))
    return replace(metadata, cfa=cfa, cfa_origin="samples").noting(
        f"it is tagged as Bayer, but its samples are quads ({quads}), and are read as such."
    )


def _should_look(frame: Frame, feature: str) -> bool:
    return feature not in frame.metadata.looked_for and min(frame.bounds.shape) >= _SMALLEST_PATCH


def _patches(frame: Frame, origin: Site) -> Patches:
    """(patches, side, side) from all over the frame, each a whole 16 pixels from `origin`.

    They hold square roots, in which shadows and highlights count alike.
    """
    room = [size - start for size, start in zip(frame.samples.shape, origin, strict=True)]
    side = min(_PATCH, *room)
    side -= side % (16 if side >= 16 else 4)
    tops, lefts = (
        start
        + np.unique(
            np.linspace(0, size - side, min(_PATCHES_A_SIDE, -(-size // side))).astype(int) // 16
        )
        * 16
        for size, start in zip(room, origin, strict=True)
    )
    levels = frame.metadata.levels
    regions = [Rect(top, left, top + side, left + side) for top in tops for left in lefts]
    values = np.stack(
        [
            levels.normalise(frame.samples[region.slices()], region)
            if levels
            else frame.samples[region.slices()]
            for region in regions
        ]
    )
    return np.asarray(np.sign(values) * np.sqrt(np.abs(values)))


def _quads_under_bayer(patches: Patches, bayer: CFA) -> CFA | None:
    """The quad pattern with the tag's colour order, if that fits the samples far better."""
    count, side, _ = patches.shape
    # A Hann window centres every site's mean on the same spot, so gradients cancel.
    window = np.sin(np.pi * (np.arange(side) + 0.5) / side) ** 2
    weighted = (patches * np.outer(window, window)).reshape(count, side // 4, 4, side // 4, 4)
    means = weighted.sum(axis=(1, 3)).reshape(count, 16) / (side / 8) ** 2

    def misfit(cfa: CFA, means: NDArray[np.float64]) -> float:
        colours = cfa.colours(4, 4).ravel()
        typical = np.stack([np.median(means[:, colours == c], axis=1) for c in range(3)], axis=1)
        by_site = np.abs(means - typical[:, colours]).mean(axis=0)
        return float(np.sort(by_site)[:-4].mean())  # the worst may be event sites

    doubled = CFA.from_arrays(bayer.colours(2, 2).repeat(2, axis=0).repeat(2, axis=1))
    phases = [doubled.shifted(*phase) for phase in np.ndindex(2, 2)]
    overall = means.mean(axis=0, keepdims=True)
    for seen, evidence in ((means, _LOCAL_EVIDENCE), (overall, _OVERALL_EVIDENCE)):
        misfits = [misfit(cfa, seen) for cfa in phases]
        if evidence * (min(misfits) + 1e-4) < misfit(bayer, seen):
            return phases[np.argmin(misfits)]
    return None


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
