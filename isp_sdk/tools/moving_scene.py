"""What a HybridEVS sensor records of a photo in motion: a blurred frame, and events."""

from collections.abc import Callable
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from isp_sdk.color.spaces import rgb_to_xyz
from isp_sdk.color.transfer import srgb_decode, srgb_encode
from isp_sdk.core.cfa import CFA
from isp_sdk.core.event_stream import Events, EventStream
from isp_sdk.tools.event_pixel import DARK, IDEAL_PIXEL, REAL_PIXEL, EventPixel

Floats = NDArray[np.float32]
Motion = Literal["shake", "object", "still"]
Scene = Callable[[float], Floats]
"""Linear sRGB at a share of the exposure."""

_INSTANTS = 49
_EXPOSURE_US = 40_000
_THRESHOLD_SPREAD = 0.15
_STRAY_SHARE = 1 / 25


def simulate_motion(
    photo: NDArray[np.uint8], cfa: CFA, motion: Motion, seed: int = 1, *, readout: float = 0
) -> tuple[NDArray[Any], EventStream]:
    """The blurred photo, as sRGB floats from 0 to 255, and the events of realistic pixels.

    >>> grey = np.full((8, 8, 3), 128, np.uint8)
    >>> blurred, stream = simulate_motion(grey, CFA.parse("hybridevs"), "shake")
    >>> int(blurred.mean().round()), stream.exposure_us.tolist()
    (128, [[0, 40000]])
    """
    random = np.random.default_rng(seed)
    scene = moving_scene(photo, motion, random)
    return record(scene, cfa.holes(*photo.shape[:2]), random, readout=readout, pixel=REAL_PIXEL)


def moving_scene(
    photo: NDArray[np.uint8],
    motion: Motion,
    random: np.random.Generator,
    other: NDArray[np.uint8] | None = None,
) -> Scene:
    """Shake is a curved path of 10 to 24 pixels with a little roll.

    An object is a disc of the `other` photo, or of this one upside down, that moves 16 to 28
    pixels over a background with 40% of that shake. At mid-exposure the background is the photo.
    """
    light = srgb_decode(np.divide(photo, 255, dtype=np.float32))
    if motion == "still":
        return lambda time: light
    size = photo.shape[1], photo.shape[0]
    centre = np.array(size) / 2
    strength = 1 if motion == "shake" else 0.4
    shake, roll = _curved_path(random, 10, 24), random.uniform(-1, 1)

    def background(time: float) -> Floats:
        warp: NDArray[Any] = cv2.getRotationMatrix2D(
            tuple(centre), strength * roll * (time - 0.5), 1
        )
        warp[:, 2] += strength * shake(time)
        return _warped(light, warp)

    if motion == "shake":
        return background
    piece = photo[::-1, ::-1] if other is None else cv2.resize(other, size)
    piece = srgb_decode(np.divide(piece, 255, dtype=np.float32))
    disc = np.zeros(photo.shape, np.float32)
    middle = np.rint(centre * random.uniform(0.8, 1.2, 2)).astype(int)
    cv2.circle(disc, middle.tolist(), round(min(size) * random.uniform(0.18, 0.27)), (1, 1, 1), -1)
    path = _curved_path(random, 16, 28)

    def with_object(time: float) -> Floats:
        warp = np.column_stack([np.eye(2), path(time)])
        behind = background(time)
        return behind + _warped(disc, warp) * (_warped(piece, warp) - behind)

    return with_object


def record(
    scene: Scene,
    sites: NDArray[np.bool_],
    random: np.random.Generator,
    threshold: float = 0.2,
    readout: float = 0,
    pixel: EventPixel = IDEAL_PIXEL,
) -> tuple[NDArray[Any], EventStream]:
    """The mean of 49 instants over 40 ms, as `simulate_motion` gives it, and the sites' events.

    Each site has a threshold of its own, and one in 25 also fires a stray event.
    With a rolling shutter, the last row starts `readout` exposures after the first.
    """
    y, x = np.nonzero(sites)
    thresholds = threshold * random.normal(1, _THRESHOLD_SPREAD, len(y)).clip(0.4)
    luminance = rgb_to_xyz("srgb")[1].astype(np.float32)
    step = 1 / (_INSTANTS - 1)
    row_starts = np.rint(np.linspace(0, readout, len(sites)) / step)
    blurred, seen = np.zeros((*sites.shape, 3), np.float32), []
    # Real pixels remember what came before the exposure, and report its end after it.
    margin = 0 if pixel == IDEAL_PIXEL else _INSTANTS // 4
    instants = np.arange(-margin, _INSTANTS + int(row_starts[-1]) + margin)
    for instant in instants.tolist():
        light = scene(instant * step)
        exposing = (row_starts <= instant) & (instant < row_starts + _INSTANTS)
        np.add(blurred, light, out=blurred, where=exposing[:, None, None])
        seen.append(light[y, x] @ luminance)
    fired = pixel.events(seen, instants * step * _EXPOSURE_US, thresholds, random)
    stray = np.flatnonzero(random.random(len(y)) < _STRAY_SHARE)
    stray_times = random.uniform(0, 1 + readout, len(stray)) * _EXPOSURE_US
    fired.append((stray_times, stray, random.choice([-1, 1], len(stray))))
    time, site, sign = map(np.concatenate, zip(*fired, strict=True))
    order = np.argsort(time)
    events = Events.of(np.rint(time[order]), x[site[order]], y[site[order]], sign[order])
    stream = EventStream.of(events, [(0, _EXPOSURE_US)], readout_us=round(readout * _EXPOSURE_US))
    return 255 * srgb_encode(np.divide(blurred, _INSTANTS, dtype=np.float32)), stream


def record_ticks(
    scene: Scene,
    cfa: CFA,
    random: np.random.Generator,
    filtered: bool,
    threshold: float = 0.2,
    ticks: int = 32,
) -> NDArray[np.uint8]:
    """A kit's frames of events over the exposure: 0 for none, 1 for darker and 2 for brighter.

    A site fires once a tick at most, and so catches up with a fast change over several.
    """
    shape = scene(0).shape[:2]
    y, x = np.nonzero(cfa.holes(*shape))
    sees = np.eye(3)[cfa.colours(*shape)[y, x]] if filtered else rgb_to_xyz("srgb")[1]
    thresholds = threshold * random.normal(1, _THRESHOLD_SPREAD, len(y)).clip(0.4)
    reference, *levels = (
        np.log((scene(time)[y, x] * sees).sum(axis=1) + DARK) / thresholds
        for time in np.linspace(0, 1, ticks + 1).tolist()
    )
    frames = np.zeros((ticks + 1, len(y)), np.uint8)
    for frame, level in zip(frames[1:], levels, strict=True):
        signs = np.trunc(level - reference).clip(-1, 1)
        reference += signs
        stray = random.random(len(y)) < _STRAY_SHARE / ticks
        frame[:] = np.where(stray, random.integers(1, 3, len(y)), (signs != 0) * (1 + (signs > 0)))
    return frames.reshape(ticks + 1, len(np.unique(y)), -1)


def _curved_path(
    random: np.random.Generator, shortest: float, longest: float
) -> Callable[[float], NDArray[np.float64]]:
    """The shift from mid-exposure, in pixels."""
    length, angle = random.uniform(shortest, longest), random.uniform(0, 2 * np.pi)
    along = length * np.array([np.cos(angle), np.sin(angle)])
    bend, wobble = random.normal(0, 0.35 * length, (2, 2))
    return lambda time: (time - 0.5) * (along + (time - 0.5) * (bend + (time - 0.5) * wobble))


def _warped(picture: Floats, warp: NDArray[Any]) -> Floats:
    size = picture.shape[1], picture.shape[0]
    return np.asarray(
        cv2.warpAffine(picture, warp, size, borderMode=cv2.BORDER_REFLECT), np.float32
    )
