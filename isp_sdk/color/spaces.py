"""RGB spaces, chromatic adaptation and colour temperature."""

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.metadata import ColorSpace

Matrix = NDArray[np.float64]
Chromaticity = tuple[float, float]

D50: Chromaticity = (0.3457, 0.3585)
D65: Chromaticity = (0.3127, 0.3290)

_PRIMARIES: dict[ColorSpace, tuple[Chromaticity, ...]] = {
    "srgb": ((0.640, 0.330), (0.300, 0.600), (0.150, 0.060)),
    "display-p3": ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),
    "rec2020": ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),
}
_PROPHOTO_PRIMARIES = ((0.7347, 0.2653), (0.1596, 0.8404), (0.0366, 0.0001))
_DAYLIGHT_OFF_LOCUS = 0.0032  # in CIE 1960 uv
_BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)


def xy_to_xyz(xy: Chromaticity) -> Matrix:
    x, y = xy
    return np.array([x / y, 1.0, (1 - x - y) / y])


def xyz_to_xy(xyz: Matrix) -> Chromaticity:
    """Kept inside the chromaticity diagram's triangle, whatever a bad matrix gave."""
    x, y, _ = (positive := np.maximum(xyz, 1e-6)) / positive.sum()
    return float(x), float(y)


def rgb_to_xyz(space: ColorSpace) -> Matrix:
    """From a space's linear values to XYZ. All three spaces have D65 for their white.

    >>> rgb_to_xyz("srgb")[1].round(4).tolist()
    [0.2126, 0.7152, 0.0722]
    """
    return _primaries_to_xyz(_PRIMARIES[space], D65)


def prophoto_to_rgb(space: ColorSpace) -> Matrix:
    """From linear ProPhoto RGB, in which DNG profiles state their tables. White stays white.

    >>> prophoto_to_rgb("srgb")[0].round(2).tolist()
    [2.03, -0.73, -0.31]
    """
    to_xyz = bradford(D50, D65) @ _primaries_to_xyz(_PROPHOTO_PRIMARIES, D50)
    return np.asarray(np.linalg.inv(rgb_to_xyz(space)) @ to_xyz)


def _primaries_to_xyz(primaries: tuple[Chromaticity, ...], white: Chromaticity) -> Matrix:
    columns = np.column_stack([xy_to_xyz(xy) for xy in primaries])
    return np.asarray(columns * np.linalg.solve(columns, xy_to_xyz(white)))


def bradford(source: Chromaticity, target: Chromaticity) -> Matrix:
    """Adapts XYZ values from one white to another."""
    ratios = (_BRADFORD @ xy_to_xyz(target)) / (_BRADFORD @ xy_to_xyz(source))
    return np.asarray(np.linalg.inv(_BRADFORD) @ np.diag(ratios.clip(0.1, 10)) @ _BRADFORD)


def xy_to_mired(xy: Chromaticity) -> float:
    """The reciprocal of the correlated colour temperature: the nearest black body in CIE 1960 uv.

    The locus is Krystek's (1985) approximation.

    >>> round(1e6 / xy_to_mired(D65), -2)
    6500.0
    """
    x, y = xy
    u, v = np.array([4 * x, 6 * y]) / (12 * y - 2 * x + 3)
    mireds = np.arange(50, 1000, 0.25)
    locus_u, locus_v = _black_body_uv(mireds)
    return float(mireds[np.argmin(np.hypot(locus_u - u, locus_v - v))])


def mired_to_xy(mired: float) -> Chromaticity:
    """A black body's colour.

    >>> xy_to_mired(mired_to_xy(350))
    350.0
    """
    return _uv_to_xy(*_black_body_uv(np.array(mired)))


def light_to_xy(kelvin: float) -> Chromaticity:
    """A black body up to 4000 K, and from 5000 K on daylight, which is a little greener.

    >>> np.round(light_to_xy(6504), 3).tolist()
    [0.313, 0.329]
    """
    mired = np.array(1e6 / kelvin)
    u, v = _black_body_uv(mired)
    along = np.subtract(_black_body_uv(mired + 1), (u, v))
    along *= np.interp(kelvin, (4000, 5000), (0, _DAYLIGHT_OFF_LOCUS)) / np.hypot(*along)
    return _uv_to_xy(u - along[1], v + along[0])


def _uv_to_xy(u: Matrix, v: Matrix) -> Chromaticity:
    return float(3 * u / (2 * u - 8 * v + 4)), float(2 * v / (2 * u - 8 * v + 4))


def _black_body_uv(mireds: Matrix) -> tuple[Matrix, Matrix]:
    t = 1e6 / mireds
    locus_u = np.polyval([1.28641212e-7, 1.54118254e-4, 0.860117757], t) / np.polyval(
        [7.08145163e-7, 8.42420235e-4, 1], t
    )
    locus_v = np.polyval([4.20481691e-8, 4.22806245e-5, 0.317398726], t) / np.polyval(
        [1.61456053e-7, -2.89741816e-5, 1], t
    )
    return locus_u, locus_v
