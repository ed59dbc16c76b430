"""What cameras see and sharp, reduced photos lack: lens blur, text, points of light and gratings.

Scenes are square, in linear sRGB from 0 to 1.
"""

import string

import cv2
import numpy as np
from numpy.random import Generator

from isp_sdk.tools.training.simulate import Floats

_DRAWN_SHARE = 0.09
_BLURRED_SHARE = 0.24
_COLORED_SHARE = 0.25  # of the things that are drawn. The rest are neutral, as most real ones are
_LETTERS = list(
    string.ascii_letters + string.digits + 3 * string.ascii_lowercase + " " * 16 + ".,-/"
)
_FONTS = ("sans", "italic")


def varied(scene: Floats, random: Generator) -> Floats:
    """The photo's scene, sometimes drawn on, and sometimes behind a softer lens."""
    if random.random() < _DRAWN_SHARE:
        scene = (with_text, with_points, with_grating)[random.integers(3)](scene, random)
    if random.random() < _BLURRED_SHARE:
        scene = blurred(scene, random.uniform(0.45, 1.15))
    return scene


def blurred(scene: Floats, deviation: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(scene, (0, 0), deviation), np.float32)


def between(random: Generator, low: float, high: float) -> float:
    """Evenly in the logarithm."""
    return float(low * (high / low) ** random.random())


def with_text(scene: Floats, random: Generator) -> Floats:
    side, height = 2 * len(scene), round(2 * between(random, 7, 30))  # drawn at twice the size
    page, font = np.zeros((side, side), np.uint8), cv2.FontFace(random.choice(_FONTS))
    weight = int(random.choice([300, 400, 400, 700]))
    for baseline in range(height, side + height, round(height * random.uniform(1.1, 1.8))):
        line = "".join(random.choice(_LETTERS, 3 * side // height))
        cv2.putText(
            page, line, (-int(random.integers(height)), baseline), (255,), font, height, weight
        )
    angle = random.normal(0, 4) if random.random() < 0.6 else 0
    turn = cv2.getRotationMatrix2D((side / 2, side / 2), angle + 90 * (random.random() < 0.15), 1)
    turned = cv2.warpAffine(page / np.float32(255), turn, (side, side))
    cover = cv2.resize(turned, scene.shape[:2], interpolation=cv2.INTER_AREA)[..., None]
    dark, light = (_color(random) * between(random, *span) for span in ((0.004, 0.1), (0.3, 1)))
    ink, paper = (dark, light) if random.random() < 0.65 else (light, dark)
    ground = scene if random.random() < 0.3 else paper
    return np.asarray(ground + cover * (ink - ground), np.float32)


def with_points(scene: Floats, random: Generator) -> Floats:
    """Stars, glints and distant lamps."""
    ground = scene if random.random() < 0.5 else _color(random)
    count, places = int(between(random, 8, 60)), np.arange(len(scene), dtype=np.float32)
    widths = random.uniform(0.7, 1.4) * random.uniform(0.85, 1.2, (count, 1))
    down, across = (
        np.exp(-0.5 * ((places - random.uniform(0, len(scene), (count, 1))) / widths) ** 2)
        for _ in range(2)
    )
    peaks = np.array([_color(random) * between(random, 0.04, 1.5) for _ in range(count)])
    lights = (down.T @ (across[..., None] * peaks[:, None]).reshape(count, -1)).reshape(scene.shape)
    return np.asarray(lights + ground * between(random, 0.001, 0.1), np.float32).clip(max=1)


def with_grating(scene: Floats, random: Generator) -> Floats:
    """Fences, blinds, bricks and cloth, whose period shrinks with distance."""
    rows, columns = np.indices(scene.shape[:2], np.float32) / len(scene) - 0.5
    upright = random.random() < 0.6
    angle = random.normal(0, 0.08) if upright else random.uniform(0, np.pi)
    angle, cover = angle + random.integers(2) * np.pi / 2, np.zeros_like(rows)
    for turn in (0, np.pi / 2)[: 1 + (random.random() < 0.3)]:
        along = rows * float(np.sin(angle + turn)) + columns * float(np.cos(angle + turn))
        along /= 1 + rows * random.normal(0, 0.15) + columns * random.normal(0, 0.15)
        period = between(random, 2.6, 14)
        wave = np.sin(2 * np.pi * (along * len(scene) / period + random.random()))
        # Edges no steeper than a pixel, so that the scene itself has no aliasing.
        steepness = random.uniform(0.4, max(0.5, period / 6))
        cover = np.maximum(cover, (0.5 + steepness * (wave + random.uniform(-0.5, 0.3))).clip(0, 1))
    ground = scene if random.random() < 0.6 else _color(random) * between(random, 0.05, 1)
    shadow, paint = ground * random.uniform(0.03, 0.6), _color(random) * between(random, 0.02, 1)
    bars = shadow if random.random() < 0.6 else paint
    return np.asarray(ground + cover[..., None] * (bars - ground), np.float32)


def uneven_light(side: int, random: Generator) -> Floats:
    """(side, side): from sunlight into a shadow up to eight stops deep, or a window's frame."""
    rows, columns = np.indices((side, side), np.float32) - side * random.uniform(0.2, 0.8)
    angle, width = random.uniform(0, 2 * np.pi), between(random, 1.5, 120)
    depth = (0.5 + (rows * np.sin(angle) + columns * np.cos(angle)) / width).clip(0, 1)
    return np.asarray(2 ** (-random.uniform(2, 8) * depth * depth * (3 - 2 * depth)), np.float32)


def _color(random: Generator) -> Floats:
    """Whose largest value is 1."""
    color = np.exp(random.normal(0, 1.5 if random.random() < _COLORED_SHARE else 0.06, 3))
    return np.asarray(color / color.max(), np.float32)
