"""The colour of a scene's light, from a grid of its mean colours."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from isp_sdk.color.camera import mired_of
from isp_sdk.color.chroma_histograms import (
    BIN_CHROMAS,
    BIN_WIDTH,
    BINS,
    FIRST_BIN,
    NEARLY_BLOWN,
    XYZ_TO_COMMON,
    Floats,
    chroma_of,
    color_of,
    histograms_of,
    usable_cells,
)
from isp_sdk.color.light_model import LightModel, read_light_model
from isp_sdk.color.spaces import Matrix, xy_to_xyz
from isp_sdk.core.capture import Calibration, Triple

NEARLY_BLACK = 0.005
LARGEST_GAIN = 8.0
POOLED = 4
_NORM = 4  # 1 would be the grey world, and infinity the brightest patch
_D65_MIRED = 1e6 / 6504
_LIGHT_SCATTER = 0.07  # in log chroma, of real lights around the curve through a profile's
_OTHER_LIGHT_ODDS = 0.1
BRIGHTEST = 0.03  # of the cells, in each colour
# Warmth is the logarithm of red over blue, which is 0 for D65.
WARM_DAYLIGHT, LEEWAY = 0.3, 0.1
COOLER = np.array([0.4, -0.6])  # in chroma, along the black body's colours, by a unit of warmth
KNOWN_LIGHT = -5  # log odds, against the likeliest light
# Each pair is where a sign of infrared starts to count, and where it counts in full.
MORE_RED, MORE_BLUE = (-0.25, -0.4), (0.15, 0.0)  # the scene's mean chroma
EVENNESS = (0.45, 0.55)  # its weakest raw colour over its strongest
KNOWN_SHARE = (0.1, 0.04)  # of its light, from cells that a known light could show as grey
VARIETY = (0.04, 0.08)  # the deviation of its cells' chroma


class Light(NamedTuple):
    neutral: Matrix
    """The camera's response to white, with its largest value at 1."""
    seen: bool
    """False for a black or blown frame, whose `neutral` is only a guess."""


def estimate_light(
    means: Floats,
    calibrations: Sequence[Calibration],
    analog_balance: Triple = (1, 1, 1),
    model: LightModel | None = None,
) -> Light:
    """From (rows, columns, 3) of camera RGB without white balance, with the sensor's white at 1.

    Cells that are 0 or blown are left out. The learned model, by default the shipped one, needs a
    colour matrix. Without one, the estimate is shades of grey.

    >>> estimate_light(np.full((8, 8, 3), (0.1, 0.4, 0.2), np.float32), ()).neutral.tolist()
    [0.25, 1.0, 0.5]
    """
    if not calibrations:
        return _shades_of_grey(means)
    to_common, model = for_camera(calibrations, analog_balance, model or read_light_model())
    cells = usable_cells(means)
    log_odds = model.log_odds(histograms_of(cells, to_common)).ravel()
    odds = np.exp(log_odds - log_odds.max())
    chroma, usable = odds @ BIN_CHROMAS / odds.sum(), cells[cells[..., 1] > 0]
    if len(usable):
        chroma = _without_blue_whites(chroma, usable @ to_common.T)
    neutral = np.linalg.pinv(to_common) @ color_of(chroma)
    if not neutral.max() > 0:  # a senseless matrix, which `color_correction` reports
        return _shades_of_grey(means)
    if len(usable) and (infrared := _infrared(usable, to_common, model.prior)):
        neutral = _limited(neutral) ** (1 - infrared) * _shades_of_grey(means).neutral ** infrared
    return Light(_limited(neutral), bool(len(usable)) and _norms(usable).max() > NEARLY_BLACK)


def grey_world(means: Floats) -> Light:
    """The scene's mean colour, without what is blown.

    >>> grey_world(np.float32([[[0.25, 0.5, 0], [0, 0.5, 0.5], [1, 1, 1]]])).neutral.tolist()
    [0.25, 1.0, 0.5]
    """
    colors = means[means.max(axis=2) < NEARLY_BLOWN]
    light = colors.sum(axis=0, dtype=np.float64) / max(len(colors), 1)
    if not light.max() > 0:
        return Light(np.ones(3), False)
    return Light(_limited(light), bool(light.max() > NEARLY_BLACK))


def for_camera(
    calibrations: Sequence[Calibration], analog_balance: Triple, model: LightModel
) -> tuple[Matrix, LightModel]:
    """The matrix to the common camera's colours, and the model with a prior for these lights."""
    daylight = min(calibrations, key=lambda each: abs(mired_of(each) - _D65_MIRED))
    to_common = XYZ_TO_COMMON @ np.linalg.pinv(_xyz_to_camera(daylight, analog_balance))
    measured = [
        chroma_of(to_common @ _xyz_to_camera(each, analog_balance) @ xy_to_xyz(each.illuminant_xy))
        for each in sorted(calibrations, key=mired_of)
        if each.illuminant_xy
    ]
    if len(measured) > 1:
        model = model._replace(prior=_prior_along(np.array(measured), model.prior))
    return to_common, model


def _xyz_to_camera(calibration: Calibration, analog_balance: Triple) -> Matrix:
    return np.diag(analog_balance) @ calibration.camera_calibration @ calibration.color_matrix


def _without_blue_whites(light: Matrix, colors: Matrix) -> Matrix:
    """The light's chroma, made cooler if it would leave the scene's brightest colours blue.

    Wood, sand or food look like grey things under a lamp. A white cup among them tells otherwise.
    Daylight is never ruled out, since the brightest thing in it may be the sky.
    """
    rank = int((1 - BRIGHTEST) * (len(colors) - 1))
    brightest = np.partition(colors, rank, axis=0)[rank:].mean(axis=0)
    green_over_red, green_over_blue = chroma_of(brightest)
    warmest = max(green_over_blue - green_over_red + LEEWAY, WARM_DAYLIGHT)
    return np.asarray(light + COOLER * max(light[1] - light[0] - warmest, 0))


def _infrared(colors: Floats, to_common: Matrix, prior: Matrix) -> float:
    """From 0 to 1: how surely the camera has no infrared filter, so that the prior does not hold.

    Infrared passes all three filters alike, and tints every surface magenta. A scene can be all
    green, blue or red under an ordinary light, but hardly one of several colours all magenta.
    """

    def sign(value: float, limits: tuple[float, float]) -> float:
        return min(max((float(value) - limits[0]) / (limits[1] - limits[0]), 0.0), 1.0)

    mean = colors.mean(axis=0)
    green_over_red, green_over_blue = chroma_of(to_common @ mean)
    tinted = sign(green_over_red, MORE_RED) * sign(green_over_blue, MORE_BLUE)
    if not (tinted := tinted * sign(mean.min() / mean.max(), EVENNESS)):
        return 0.0
    weights = colors.sum(axis=1) / colors.sum()
    bins = np.rint((chroma_of(colors @ to_common.T) - FIRST_BIN) / BIN_WIDTH).clip(0, BINS - 1)
    known = prior[tuple(bins.astype(np.intp).T)] > prior.max() + KNOWN_LIGHT
    variety = np.sqrt(weights @ np.square(chroma_of(colors) - chroma_of(mean)).sum(axis=1))
    return tinted * sign(weights @ known, KNOWN_SHARE) * sign(variety, VARIETY)


def _prior_along(lights: Matrix, prior: Matrix) -> Matrix:
    """Among lights of equal warmth, favours those on the line through these chromas.

    Each warmth keeps its odds: a profile made under two lamps does not make daylight any rarer.
    """
    starts, steps = lights[:-1], np.diff(lights, axis=0)
    offsets = BIN_CHROMAS[:, None] - starts
    along = ((offsets * steps).sum(axis=2) / ((steps**2).sum(axis=1) + 1e-12)).clip(0, 1)
    squared = ((offsets - along[..., None] * steps) ** 2).sum(axis=2).min(axis=1)
    # Along a diagonal, red over blue is constant, and only the green tint changes.
    likeliest = np.array([prior.diagonal(offset).max() for offset in range(1 - BINS, BINS)])
    rows, columns = np.indices(prior.shape)
    warmth = columns - rows + BINS - 1
    nearness = -squared.reshape(prior.shape) / (2 * _LIGHT_SCATTER**2)
    moved = np.logaddexp(likeliest[warmth] + nearness, prior + np.log(_OTHER_LIGHT_ODDS))
    before, after = (np.bincount(warmth.ravel(), np.exp(odds).ravel()) for odds in (prior, moved))
    return np.asarray(moved + np.log(before / after)[warmth])


def _shades_of_grey(means: Floats) -> Light:
    """Finlayson and Trezzi, 2004."""
    # Fine detail swells the norm of whichever colour has the fewest samples, so it is pooled away.
    height, width = (min(size, POOLED) or 1 for size in means.shape[:2])
    rows, columns = means.shape[0] // height, means.shape[1] // width
    pools = means[: rows * height, : columns * width].reshape(rows, height, columns, width, 3)
    unblown = pools.max(axis=(1, 3, 4)) < NEARLY_BLOWN
    colors = pools.mean(axis=(1, 3), dtype=np.float64)[unblown].clip(0)
    if not colors.any():
        return Light(np.ones(3), False)
    light = _norms(colors)
    return Light(_limited(light), bool(light.max() > NEARLY_BLACK))


def _norms(colors: Floats | Matrix) -> Matrix:
    return np.asarray((colors**_NORM).mean(axis=0) ** (1 / _NORM))


def _limited(neutral: Matrix) -> Matrix:
    return np.asarray((neutral / neutral.max()).clip(1 / LARGEST_GAIN))
