"""Finds a HybridEVS sensor's event sites: those whose samples have nothing to do with the light."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.cfa import CFA, FAMILIES, Site, format_sites, repeat_tile
from isp_sdk.core.frame import Frame
from isp_sdk.core.layers import Layer
from isp_sdk.core.metadata import Metadata
from isp_sdk.sensor.recognise.finding import Finding, Search
from isp_sdk.sensor.recognise.patches import Patches, glance, roots_in, squares

Mask = NDArray[np.bool_]

_SAMPLES_A_SITE = 256
"""Needed before event sites are sought in a tile larger than 4×4."""
# Levels are roots of the light.
_FROZEN = 0.02  # of the deviation of the liveliest site in the quad
_STRAYS = 2.5  # times the usual distance between a quad's pixels,
_IMBALANCE = 0.08  # and this share of their level, for their gains
_UNRELATED = 0.35  # a correlation with an adjacent pixel
_UNLIT = 0.2  # of the quad's level. A lens spills more than that into the darkest dot
_SHARP = 6  # times what the quad's other pixels differ by. A lens would lift the nearer two
_LIT, _BLOWN = 0.1, 0.98


class EventSites(Search[CFA]):
    """The value is the pattern with them."""

    name = "events"
    takes_quad_exposures = True

    def is_open(self, frame: Frame) -> bool:
        return _are_unstated(frame.metadata)

    def seek(self, frame: Frame) -> Finding[CFA] | None:
        assert frame.metadata.cfa
        certain, doubtful = event_holes(frame, frame.metadata.cfa)
        if not (certain.any() or doubtful.any()):
            return None
        cfa = frame.metadata.cfa.with_holes(certain if certain.any() else doubtful)
        sites = format_sites(cfa.event_sites())
        place = f"{sites} (row,column from a red quad)"
        if certain.any():
            evidence = "their samples don't follow the light"
            return Finding(
                cfa, f"found event pixels at {place}", evidence, "Use --events to say otherwise."
            )
        return Finding(
            cfa,
            f"there may be event pixels at {place}",
            "they stand out from their quads, but so could a pattern in the scene",
            f"If they are, use --events '{sites}'.",
            certain=False,
        )

    def contradicts(self, frame: Frame, held: CFA) -> bool:
        """Whether one of the sites is as near to its quad as the rest are, in a lit quad."""
        assert frame.metadata.cfa
        if held.without_events() != frame.metadata.cfa.without_events():
            return True
        corner = _red_quad(held)
        patches = roots_in(frame, glance(frame, corner))
        if patches.shape[1] % (period := max(held.shape)):
            return False
        samples = _by_quad(patches, period)
        holes = _by_quad(held.shifted(*corner).holes(period, period)[None], period)[..., 0]
        distances, level = _distances(samples), np.median(samples.mean(axis=-1), axis=-1)
        nearest = np.where(holes[:, :, None], np.inf, distances).min(axis=-1)
        usual = np.where(holes, np.inf, nearest).min(axis=-1, keepdims=True)
        lit = ((level > _LIT) & (level < _BLOWN) & np.isfinite(usual[..., 0]))[..., None]
        spread = samples.std(axis=-1)
        alive = spread >= spread.max(axis=-1, keepdims=True) / 2
        return bool((holes & lit & alive & (nearest < 1.5 * usual + 0.002)).any())

    def supersedes(self, found: CFA, held: CFA) -> bool:
        return bool(found.holes(*found.shape).mean() > held.holes(*held.shape).mean())

    def apply(self, metadata: Metadata, value: CFA) -> Metadata:
        found = Layer(events=tuple(value.event_sites()))
        return replace(metadata, cfa=value, layers=metadata.layers.adding("samples", found))

    def settle(self, metadata: Metadata) -> Metadata:
        """Places the stated sites or, if there are none at all, those that the pipeline assumes."""
        cfa, assumed = metadata.cfa, metadata.layers.pipeline.assumed_events
        if cfa and (stated := metadata.layers.unplaced_events) is not None:
            return replace(metadata, cfa=cfa.with_events(stated))
        if not (cfa and assumed and _are_unstated(metadata)):
            return metadata
        return self.apply(metadata, cfa.with_events(assumed)).noting(
            f"no event pixels were {'found' if metadata.detect else 'stated'}, so the usual sites "
            f"({format_sites(assumed)}) are assumed. For a sensor without any, use quad_bayer.yaml."
        )


def event_holes(frame: Frame, quads: CFA) -> tuple[Mask, Mask]:
    """Tiles from the frame's corner: the certain sites, and those that a scene could fake."""
    corner, defects = _red_quad(quads), frame.metadata.defects
    regions = squares(frame, corner)
    patches = roots_in(frame, regions)
    if defects is not None:
        _hide(patches, np.stack([defects[region.slices()] for region in regions]))
    tiles = _event_tiles(patches, alike=not frame.metadata.has_quad_exposures)
    certain, doubtful = (np.roll(tile, corner, axis=(0, 1)) for tile in tiles)
    return certain, doubtful


def _are_unstated(metadata: Metadata) -> bool:
    is_quad = metadata.cfa is not None and metadata.cfa.family == "quad"
    return is_quad and not metadata.layers.origin("events")


def _red_quad(quads: CFA) -> Site:
    top, left = quads.phase_in(FAMILIES["quad"]) or (0, 0)
    return -top % 4, -left % 4


def _hide(patches: Patches, bad: Mask) -> None:
    """Bad pixels take the value across their quad, or a grid of them would pass for events."""
    patch, row, column = np.nonzero(bad)
    patches[patch, row, column] = patches[patch, row ^ 1, column ^ 1]


def _event_tiles(patches: Patches, alike: bool) -> tuple[Mask, Mask]:
    """Patches start at a red quad. `alike` says that a quad's pixels have one exposure."""
    side = patches.shape[1]
    enough = (p for p in (16, 8) if side % p == 0 and patches.size >= _SAMPLES_A_SITE * p * p)
    period = next(enough, 4)
    samples = _by_quad(patches, period)
    level, spread = samples.mean(axis=-1), samples.std(axis=-1)
    frozen = spread < _FROZEN * spread.max(axis=-1, keepdims=True) - 1e-4
    if not alike:  # an exposure may be black or blown all over, but then in every colour
        certain = frozen & (level < _BLOWN) & ~frozen.all(axis=(0, 1))
        return _as_tile(certain), _as_tile(np.zeros_like(certain))

    nearest = np.where(frozen[:, :, None], np.inf, _distances(samples)).min(axis=-1)
    usual = np.median(nearest[np.isfinite(nearest)]) if np.isfinite(nearest).any() else 0.0
    usual = np.maximum(usual, nearest.min(axis=-1, keepdims=True))  # one colour may be rougher
    allowed = _STRAYS * usual + 0.002 + _IMBALANCE * np.abs(level).mean(axis=-1, keepdims=True)
    strays = (nearest > allowed) & np.isfinite(nearest)

    mates = np.stack([level[..., np.arange(4) ^ other] for other in (1, 2, 3)])
    sharp = np.abs(level - mates).min(axis=0) > _SHARP * np.ptp(mates, axis=0) + 0.002
    unlit = (level < _UNLIT * mates.min(axis=0)) & (mates.min(axis=0) > _LIT)
    # Whatever in a scene is blown is constant too.
    certain = frozen & ((level < _BLOWN) | sharp)
    if (rest := strays & ~frozen).any():
        rough = np.hypot(spread, np.median(spread, axis=-1, keepdims=True)) > _STRAYS * usual
        stuck = sharp & (spread < 1e-4)
        certain |= rest & (stuck | (unlit | rough) & (_likeness(patches, period) < _UNRELATED))
    return _as_tile(certain), _as_tile(strays & sharp)


def _by_quad(patches: NDArray[np.generic], period: int) -> Patches:
    """(quads, quads, 4, repeats): the samples at each site of a tile."""
    tiles, quads = patches.shape[1] // period, period // 2
    grid = patches.reshape(len(patches), tiles, quads, 2, tiles, quads, 2)
    return np.asarray(grid.transpose(2, 5, 3, 6, 0, 1, 4).reshape(quads, quads, 4, -1))


def _distances(samples: Patches) -> Patches:
    """(quads, quads, 4, 4): the mean distance between two sites of a quad."""
    distances = np.full((*samples.shape[:3], 4), np.inf, np.float32)
    for first, second in zip(*np.triu_indices(4, 1), strict=True):
        apart = np.abs(samples[:, :, first] - samples[:, :, second]).mean(axis=-1)
        distances[..., first, second] = distances[..., second, first] = apart
    return distances


def _likeness(patches: Patches, period: int) -> Patches:
    """Each site's highest correlation with an adjacent pixel, of whatever colour."""

    def standardised(shift: Site) -> Patches:
        samples = _by_quad(np.roll(patches, shift, axis=(1, 2)), period)
        samples = samples - samples.mean(axis=-1, keepdims=True)
        return np.asarray(samples / (np.linalg.norm(samples, axis=-1, keepdims=True) + 1e-6))

    own, *others = map(standardised, ((0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)))
    return np.asarray(np.max([np.abs((own * other).sum(axis=-1)) for other in others], axis=0))


def _as_tile(found: Mask) -> Mask:
    """Without whole quads, and none at all if they form a line: those are the scene's."""
    found = found & ~found.all(axis=-1, keepdims=True)
    period = 2 * len(found)
    holes = found.reshape(*found.shape[:2], 2, 2).transpose(0, 2, 1, 3).reshape(period, period)
    mostly = holes.reshape(period // 4, 4, period // 4, 4).mean(axis=(0, 2)) > 0.5
    holes = holes | repeat_tile(mostly, period, period)
    return np.asarray(holes & ~(holes.all(axis=0).any() | holes.all(axis=1).any()))
