"""The colour of a scene's light, from a grid of its mean colours."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from isp_sdk.color.camera import mired_of
from isp_sdk.color.chroma_histograms import (
    BIN_CHROMAS,
    BINS,
    NEARLY_BLOWN,
    XYZ_TO_COMMON,
    Floats,
    chroma_of,
    colour_of,
    histograms_of,
    usable_cells,
)
from isp_sdk.color.light_model import LightModel, read_light_model
from isp_sdk.color.spaces import Matrix, xy_to_xyz
from isp_sdk.core.capture import Calibration, Triple

_NEARLY_BLACK = 0.005
_LARGEST_GAIN = 8.0
_POOLED = 4
_NORM = 4  # 1 would be the grey world, and infinity the brightest patch
_D65_MIRED = 1e6 / 6504
_LIGHT_SCATTER = 0.07  # in log chroma, of real lights around the curve through a profile's
_OTHER_LIGHT_ODDS = 0.1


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
    daylight = min(calibrations, key=lambda each: abs(mired_of(each) - _D65_MIRED))
    to_common = XYZ_TO_COMMON @ np.linalg.pinv(_xyz_to_camera(daylight, analog_balance))
    cells = usable_cells(means)
    model = model or read_light_model()
    measured = [
        chroma_of(to_common @ _xyz_to_camera(each, analog_balance) @ xy_to_xyz(each.illuminant_xy))
        for each in sorted(calibrations, key=mired_of)
        if each.illuminant_xy
    ]
    if len(measured) > 1:
        model = model._replace(prior=_prior_along(np.array(measured), model.prior))
    log_odds = model.log_odds(histograms_of(cells, to_common)).ravel()
    odds = np.exp(log_odds - log_odds.max())
    neutral = np.linalg.pinv(to_common) @ colour_of(odds @ BIN_CHROMAS / odds.sum())
    if not neutral.max() > 0:  # a senseless matrix, which `color_correction` reports
        return _shades_of_grey(means)
    usable = cells[cells[..., 1] > 0]
    return Light(_limited(neutral), bool(len(usable)) and _norms(usable).max() > _NEARLY_BLACK)


def _xyz_to_camera(calibration: Calibration, analog_balance: Triple) -> Matrix:
    return np.diag(analog_balance) @ calibration.camera_calibration @ calibration.color_matrix


def _prior_along(lights: Matrix, prior: Matrix) -> Matrix:
    """Makes the line through these chromas as likely as the likeliest lights of equal warmth."""
    starts, steps = lights[:-1], np.diff(lights, axis=0)
    offsets = BIN_CHROMAS[:, None] - starts
    along = ((offsets * steps).sum(axis=2) / ((steps**2).sum(axis=1) + 1e-12)).clip(0, 1)
    squared = ((offsets - along[..., None] * steps) ** 2).sum(axis=2).min(axis=1)
    # Along a diagonal, red over blue is constant, and only the green tint changes.
    likeliest = np.array([prior.diagonal(offset).max() for offset in range(1 - BINS, BINS)])
    rows, columns = np.indices(prior.shape)
    nearness = -squared.reshape(prior.shape) / (2 * _LIGHT_SCATTER**2)
    on_the_line = likeliest[columns - rows + BINS - 1] + nearness
    return np.asarray(np.logaddexp(on_the_line, prior + np.log(_OTHER_LIGHT_ODDS)))


def _shades_of_grey(means: Floats) -> Light:
    """Finlayson and Trezzi, 2004."""
    # Fine detail swells the norm of whichever colour has the fewest samples, so it is pooled away.
    height, width = (min(size, _POOLED) or 1 for size in means.shape[:2])
    rows, columns = means.shape[0] // height, means.shape[1] // width
    pools = means[: rows * height, : columns * width].reshape(rows, height, columns, width, 3)
    unblown = pools.max(axis=(1, 3, 4)) < NEARLY_BLOWN
    colours = pools.mean(axis=(1, 3), dtype=np.float64)[unblown].clip(0)
    if not colours.any():
        return Light(np.ones(3), False)
    light = _norms(colours)
    return Light(_limited(light), bool(light.max() > _NEARLY_BLACK))


def _norms(colours: Floats | Matrix) -> Matrix:
    return np.asarray((colours**_NORM).mean(axis=0) ** (1 / _NORM))


def _limited(neutral: Matrix) -> Matrix:
    return np.asarray((neutral / neutral.max()).clip(1 / _LARGEST_GAIN))
