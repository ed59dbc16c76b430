"""Black levels, read noise, hot pixels and the fixed pattern, from frames taken with no light."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.cfa import CFA, MAX_PERIOD, repeat_tile
from isp_sdk.core.errors import ConfigError, InputError, about
from isp_sdk.core.frame import Frame
from isp_sdk.sensor.profile import MAX_DEFECTS, Profile, Table
from isp_sdk.sensor.recognise.edges import junk_edges
from isp_sdk.tools.calibrate import pictures
from isp_sdk.tools.calibrate.agreement import check_darks
from isp_sdk.tools.calibrate.captures import Floats, Mask, codes_of, levels_of
from isp_sdk.tools.calibrate.finding import Finding
from isp_sdk.tools.calibrate.fixed_pattern import joined, measure_pattern
from isp_sdk.tools.calibrate.gains import is_at_lowest_gain
from isp_sdk.tools.calibrate.matching import GAIN, by_exposure_time, check_settings
from isp_sdk.tools.calibrate.noise import robust_deviation
from isp_sdk.tools.calibrate.sites import Tile, search_tile, site_planes
from isp_sdk.tools.calibrate.stated import with_junk_edges, with_levels

# As shares of the white level.
_HIGHEST_BLACK = 0.27
_COLOR_CAST = 0.025
_UNEVEN = 0.01
_STRAY_SITE = 0.05
_FAINTEST_HOT = 0.005

_HOT_SIGMAS = 6
_MOST_HOT = 0.05
_CELLS = 12


class _Darks(NamedTuple):
    """What frames of one exposure time show."""

    mean: Floats
    usable: Mask
    """All but the event sites."""
    hot: Mask
    limit: float
    """In codes from black, beyond which a pixel is hot."""
    black: Table
    noise: float


def calibrate_dark(frames: Sequence[Frame], profile: Profile) -> Finding:
    """Black and the read noise are those of the shortest exposure."""
    check_settings(frames, [GAIN])
    first = frames[0]
    cfa, shape = first.metadata.cfa, first.bounds.shape
    assert cfa
    white = float(levels_of(first).white.min())
    shortest, *longer = by_exposure_time(frames)
    mean, usable, hot, limit, black, noise = _measure(shortest, cfa, white)
    for darks in (_measure(group, cfa, white) for group in longer):
        usable, hot, limit = usable & darks.usable, hot | darks.hot, darks.limit
    good, excess = usable & ~hot, mean - repeat_tile(black.astype(np.float32), *shape)
    listed = np.argwhere(hot)
    if profile.other_gains and profile.hot_pixels is not None:  # each gain shows some others
        listed = np.unique(np.concatenate([profile.hot_pixels, listed]), axis=0)
    edges = junk_edges(first, cfa, even=True)
    measured = replace(
        with_junk_edges(with_levels(profile, first.metadata.depth, black=black), edges),
        read_noise=float(f"{noise / (white - black.max()):.4g}"),
        hot_pixels=listed,
        fixed_pattern=None,
    )
    finding = Finding(measured)
    finding.facts += [
        ("black", " / ".join(" ".join(f"{level:g}" for level in row) for row in black)),
        ("read noise", f"{noise:.3g} codes"),
        ("hot pixels", f"{hot.sum()}, more than {limit:.3g} codes from black"),
        ("junk edges", str(edges)),
    ]
    _add_fixed_pattern(finding, frames, profile, black, good)
    finding.pictures += [
        ("Hot pixels", pictures.marked_pixels(hot)),
        ("Codes above black", pictures.heat_map(pictures.masked_thumbnail(excess, good))),
    ]
    if (mean[good] <= 0).mean() > 0.05 / len(shortest) and noise > 0:
        finding.notes.append("the samples are cut off at 0, so black and noise are approximate.")
    if not usable.all() and not cfa.events:
        finding.notes.append(
            "sites with no dark level are left out. `isp calibrate flat` finds event sites."
        )
    moved = abs(black.mean() - levels_of(first).black.mean()) > _FAINTEST_HOT * white
    if moved and is_at_lowest_gain(profile) and (profile.shading is not None or profile.color):
        finding.notes.append("black has changed: measure the profile's shading and colour again.")
    return finding


def _measure(frames: Sequence[Frame], cfa: CFA, white: float) -> _Darks:
    first, shape = frames[0], frames[0].bounds.shape
    mean, usable, levels = np.zeros(shape, np.float32), np.ones(shape, np.bool_), []
    for frame in frames:
        with about(frame.metadata.source):
            codes = codes_of(frame)
            usable &= _dark_pixels(codes, cfa, white)
            levels.append(float(np.median(codes[usable])))
            if max(levels) - min(levels) > _UNEVEN * white:
                raise _not_dark(f"its level is {levels[-1]:g}, and the first frame's {levels[0]:g}")
        mean += codes / len(frames)

    # A Bayer tag may hide quads, which a dark frame can't show.
    sure = first.metadata.layers.origin("cfa") is not None
    tile = cfa.without_events().shape
    if not sure and math.lcm(4, *tile) <= MAX_PERIOD:
        tile = math.lcm(4, tile[0]), math.lcm(4, tile[1])
    medians = _by_site(np.median, mean, usable, tile)
    excess = (mean - repeat_tile(medians, *shape)).astype(np.float32)
    limit = max(_HOT_SIGMAS * robust_deviation(excess[usable]), _FAINTEST_HOT * white)
    hot = usable & (np.abs(excess) > limit)
    if hot.sum() > min(_MOST_HOT * hot.size, MAX_DEFECTS):
        with about(first.metadata.source):
            raise _not_dark(f"{hot.mean():.1%} of its pixels stand out")

    good = usable & ~hot
    black = _by_site(np.mean, mean, good, tile).round(6 if white <= 1 else 2)
    check_darks(frames, repeat_tile(black.astype(np.float32), *shape), usable, hot, cfa)
    noise = _read_noise(frames, good, mean - repeat_tile(black, *shape))
    return _Darks(mean, usable, hot, limit, black, noise)


def _add_fixed_pattern(
    finding: Finding, frames: Sequence[Frame], before: Profile, black: Table, good: Mask
) -> None:
    if len(frames) < 2:
        finding.facts.append(("fixed pattern", "not measured: it takes two frames or more"))
        return
    depth, tiled = frames[0].metadata.depth, repeat_tile(black.astype(np.float32), *good.shape)
    pattern, deviations = measure_pattern(frames, tiled, good, scale := 2 ** (depth or 0))
    earlier = before.at_depth(depth).black
    if pattern and before.fixed_pattern and earlier is not None:
        rise = (tiled - repeat_tile(earlier.astype(np.float32), *good.shape)) * good / scale
        with suppress(ConfigError):  # this step is the remedy for a lost file
            pattern = joined(pattern, before.fixed_pattern.pattern, rise)
    finding.pattern = pattern
    parts = ", ".join(f"{name} {deviation:.3g}" for name, deviation in deviations.items())
    finding.facts.append(("fixed pattern", f"{parts} codes" if parts else "none above the noise"))
    if pattern and pattern.grows:
        finding.facts.append(
            ("its growth", "measured from {:g} to {:g} s".format(*pattern.seconds))
        )


def _not_dark(reason: str) -> InputError:
    return InputError(
        f"this is not a dark frame: {reason}. Cap the lens, keep stray light out, "
        "and check --format and --bits."
    )


def _dark_pixels(codes: Floats, cfa: CFA, white: float) -> Mask:
    """All but those at sites that hold no dark level, as event sites don't. Refuses light."""
    tile = search_tile(cfa, codes.shape)
    low, middle, high = np.percentile(site_planes(codes, tile), [20, 50, 80], axis=(2, 3))
    level, spread = np.median(middle), np.median(high - low)
    if level > _HIGHEST_BLACK * white:
        raise _not_dark(f"its level is {level / white:.0%} of white")
    strays = (
        (np.abs(middle - level) > _STRAY_SITE * white)
        | (high - low > 4 * spread + _UNEVEN * white)
        | ((high == low) & (np.abs(middle - level) > spread) & ((spread > 0) | (middle == 0)))
    )
    colors = cfa.colours(*tile)
    by_color = [middle[(colors == color) & ~strays] for color in range(3)]
    if min(map(len, by_color)) == 0 or (
        np.ptp([np.median(levels) for levels in by_color]) > _COLOR_CAST * white
    ):
        raise _not_dark("its colours have different levels")

    usable = ~repeat_tile(strays, *codes.shape)
    cells = np.clip(min(codes.shape) // (2 * max(tile)), 2, _CELLS)
    rows, columns = (
        np.linspace(0, n // t, cells + 1).astype(int) * t
        for n, t in zip(codes.shape, tile, strict=True)
    )
    windows = [
        np.s_[rows[y] : rows[y + 1], columns[x] : columns[x + 1]]
        for y, x in np.ndindex(cells, cells)
    ]
    medians = [np.median(codes[window][usable[window]]) for window in windows]
    samples = usable.sum() / cells**2
    noise = np.median(np.abs(np.diff(site_planes(codes, tile)[~strays], axis=-1)))
    if np.ptp(medians) > _UNEVEN * white + 8 * noise / math.sqrt(samples):
        raise _not_dark(f"its level runs from {min(medians):g} to {max(medians):g} across it")
    return usable


def _by_site(average: Callable[[Floats], Any], codes: Floats, usable: Mask, tile: Tile) -> Table:
    """A site with no usable pixel gets the others' level, so that it can't narrow the range."""
    levels = np.full(tile, np.nan)
    for y, x in np.ndindex(tile):
        lattice = np.s_[y :: tile[0], x :: tile[1]]
        if usable[lattice].any():
            levels[y, x] = average(codes[lattice][usable[lattice]])
    return np.where(np.isnan(levels), np.nanmedian(levels), levels)


def _read_noise(frames: Sequence[Frame], good: Mask, residual: NDArray[np.floating]) -> float:
    """A pair's difference leaves out the fixed pattern; one frame has to include it."""
    if len(frames) > 1 and (difference := (codes_of(frames[0]) - codes_of(frames[1]))[good]).any():
        return float(difference.std(dtype=np.float64) / math.sqrt(2))
    return float(residual[good].std())
