"""Finds that the four pixels of each quad have different exposures."""

from dataclasses import replace

import numpy as np

from isp_sdk.core.cfa import CFA
from isp_sdk.core.frame import Frame
from isp_sdk.core.layers import Layer
from isp_sdk.core.metadata import Metadata
from isp_sdk.core.quad_exposures import QuadExposures
from isp_sdk.sensor.recognise.cells import Cells
from isp_sdk.sensor.recognise.finding import Finding, Search
from isp_sdk.sensor.recognise.patches import Patches, glance, light_in, squares
from isp_sdk.sensor.recognise.ratios import LINEAR, LIT, PATCH, Ratios, Values

_UNEVEN = 1.3  # at a glance, where clipping hides most of a ratio
_LEAST_RATIO = 1.8
_AGREEING = 0.8
# Of the mean, in a pattern that alternates from pixel to pixel: more than any lens passes.
_SHARP_LINES, _SHARP_CHESSBOARD = 0.45, 0.25
_VARIED_LEVEL, _VARIED_COLOR = 1.8, 1.25
_BEYOND_COLORS = 7.0  # few lights make one raw colour so many times another
_BEYOND_SCREENS = 2.5  # a screen's pixels, seen through a lens, differ by less
_ALIKE = 0.08
_QUADS_SHOW = 0.08  # of the level, between the quads that a 2×2 tag would hide


class Exposures(Search[QuadExposures]):
    """It comes first, as every other search would take the pattern for a flaw."""

    name = "exposures"
    takes_quad_exposures = True

    def is_open(self, frame: Frame) -> bool:
        metadata = frame.metadata
        is_linear = metadata.levels is not None and not metadata.gamma_encoded
        return is_linear and not metadata.quad_exposures and _quads_of(metadata) is not None

    def seek(self, frame: Frame) -> Finding[QuadExposures] | None:
        quads = _quads_of(frame.metadata)
        assert quads and frame.metadata.cfa
        is_tagged = frame.metadata.cfa.family == "quad"
        if not _is_uneven(light_in(frame, glance(frame)), is_tagged):
            return None
        ratios = Ratios.of(light_in(frame, squares(frame, side=PATCH)), quads)
        found, means = ratios.shown(), ratios.overall()
        shortest = ratios.means[..., int(np.argmin(found))]
        # In a bright scene only the shortest may be left. An event pixel is not in every quad.
        is_left = 1 < np.sum(means > LINEAR) < 4 and shortest.mean(axis=0).max() < LINEAR
        differing = [pair for pair in ratios.pairs if abs(pair.logarithm) > np.log(_LEAST_RATIO)]
        if not (differing or is_left):
            return None
        if differing and np.median([pair.agreement for pair in differing]) < _AGREEING:
            return None
        lit_unevenly = _varies(shortest[:, 1], _VARIED_LEVEL)
        colors = (shortest[:, quad] / shortest[:, 1].clip(1e-4) for quad in (0, 3))
        colorful = any(_varies(color, _VARIED_COLOR) for color in colors)
        # On an even surface, one odd pixel in each quad may as well be an event pixel, and in the
        # dark each pixel's black may differ.
        one_is_odd = max(map(len, found.levels)) == 3 and bool(differing)
        if (one_is_odd or np.nanmax(means) < LIT) and not (colorful or lit_unevenly):
            return None
        if not (is_tagged or (colorful and _cannot_be_bayer(found, shortest))):
            return None
        lines, chessboard = _alternation(np.array(found) if differing else means)
        is_sharp = lines > _SHARP_LINES or chessboard > _SHARP_CHESSBOARD
        votes = np.count_nonzero([is_sharp, lit_unevenly, colorful, chessboard > _SHARP_CHESSBOARD])
        is_strong = is_sharp or not differing or max(found) > _BEYOND_SCREENS
        if votes >= 2 and is_strong and found.differ:
            claim = f"its quads have the exposures {found}, and are merged as such"
            evidence = "their pixels keep those ratios all over the frame"
            return Finding(found, claim, evidence, "Use --quad-exposures to say otherwise.")
        return Finding(
            found,
            "its quads may have several exposures",
            "their pixels differ alike all over the frame, but so could a pattern in the scene",
            f"If they do, use --quad-exposures {found}.",
            certain=False,
        )

    def contradicts(self, frame: Frame, held: QuadExposures) -> bool:
        quads = _quads_of(frame.metadata)
        assert quads
        return Ratios.of(light_in(frame, squares(frame, side=PATCH)), quads).contradict(held)

    def apply(self, metadata: Metadata, value: QuadExposures) -> Metadata:
        layers = metadata.layers.adding("samples", Layer(quad_exposures=value))
        return replace(metadata, quad_exposures=value, layers=layers)

    def settle(self, metadata: Metadata) -> Metadata:
        """Such exposures show that there are quads under a 2×2 tag."""
        quads = _quads_of(metadata) if metadata.has_quad_exposures else None
        if quads is None or quads == metadata.cfa:
            return metadata
        note = f"it is tagged as Bayer, and with quad exposures it is read as {quads}."
        return Cells().apply(metadata, quads).noting(note)


def _quads_of(metadata: Metadata) -> CFA | None:
    """The pattern, or the quads that a file's 2×2 tag may stand for."""
    cfa = metadata.cfa
    if cfa and cfa.family == "bayer" and not (cfa.events or metadata.layers.is_given("cfa")):
        return CFA.from_arrays(cfa.colours(2, 2).repeat(2, axis=0).repeat(2, axis=1))
    return cfa if cfa and cfa.family == "quad" else None


def _is_uneven(patches: Patches, is_tagged: bool) -> bool:
    """Quick, since nearly every frame stops here. Bayer's colours are uneven too, but not quads."""
    blocks = patches.shape[1] // 4
    sites = patches.reshape(-1, blocks, 4, blocks, 4).mean(axis=1).mean(axis=2)
    sites = sites.reshape(-1, 2, 2, 2, 2)
    places, quads = sites.mean(axis=(0, 1, 3)), sites.mean(axis=(2, 4))
    has_quads = is_tagged or np.ptp(quads, axis=(1, 2)).mean() > _QUADS_SHOW * quads.mean()
    return bool(has_quads and places.max() > _UNEVEN * places.min())


def _cannot_be_bayer(found: QuadExposures, shortest: Values) -> bool:
    """Bayer's colours keep their ratios too, and a fine print can fake the colours of quads.

    `shortest` is each quad's mean in each patch. Print seldom leaves the two greens alike.
    """
    greens = np.median(np.abs(np.log(shortest[:, 1].clip(1e-4) / shortest[:, 2].clip(1e-4))))
    return bool(max(found) > _BEYOND_COLORS and greens < _ALIKE)


def _varies(values: Values, times: float) -> bool:
    low, high = np.quantile(values, (0.1, 0.9))
    return bool(high > times * low)


def _alternation(exposures: Values) -> tuple[float, float]:
    """The amplitudes of lines, and of a chessboard, over the mean."""
    a, b, c, d = exposures / exposures.sum()
    return max(abs(a + b - c - d), abs(a - b + c - d)), abs(a - b - c + d)
