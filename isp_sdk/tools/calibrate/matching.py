"""Refuses captures whose own metadata shows that they don't belong together."""

from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

from isp_sdk.core.errors import InputError
from isp_sdk.core.frame import Frame
from isp_sdk.core.metadata import Metadata
from isp_sdk.io.exif import exif_text
from isp_sdk.io.tiff_reader import ASCII, numbers_in

# Drivers round a setting differently from frame to frame. A third of a stop is 26%.
_SAME_SETTING = 1.1


class Setting(NamedTuple):
    name: str
    exif_tag: int


GAIN = Setting("gain (ISO)", 34855)
OPTICS = (Setting("lens", 42036), Setting("aperture", 33437), Setting("focal length", 37386))
_SERIAL_NUMBER = Setting("camera's serial number", 42033)


def mismatch(frame: Frame, first: Frame, reason: str, remedy: str) -> InputError:
    return InputError(
        f"{frame.metadata.source}: it doesn't belong with {first.metadata.source}: "
        f"{reason}. {remedy}."
    )


def same_camera(one: str | None, other: str | None) -> bool:
    """A missing name matches any. Converters add the maker to a model's name, or leave it out.

    >>> same_camera("NIKON D1", "d1"), same_camera("Nikon D1", "Nikon D1X")
    (True, False)
    """
    short, long = sorted(((name or "").casefold().split() for name in (one, other)), key=len)
    return long[len(long) - len(short) :] == short


def check_one_camera(frames: Sequence[Frame]) -> None:
    named = [frame for frame in frames if frame.metadata.camera]
    for frame in named[1:]:
        own, wanted = frame.metadata.camera, named[0].metadata.camera
        if not same_camera(own, wanted):
            reason = f"its camera is '{own}', not '{wanted}'"
            raise mismatch(frame, named[0], reason, "Make one profile for each camera")
    check_settings(frames, [_SERIAL_NUMBER])


def check_settings(frames: Sequence[Frame], settings: Sequence[Setting]) -> None:
    """Among the captures whose EXIF states them."""
    for setting in settings:
        stated = [(f, value) for f in frames if (value := _stated(f.metadata, setting))]
        for frame, own in stated[1:]:
            first, wanted = stated[0]
            if isinstance(own, str) or isinstance(wanted, str):
                differs, values = own != wanted, f"'{own}', not '{wanted}'"
            else:
                differs = max(own, wanted) > _SAME_SETTING * min(own, wanted)
                values = f"{own:g}, not {wanted:g}"
            if differs:
                reason = f"its {setting.name} is {values}"
                raise mismatch(frame, first, reason, "Give captures that agree in this")


def by_exposure_time(frames: Sequence[Frame]) -> list[list[Frame]]:
    """From the shortest. Unless all state theirs, they are taken to agree."""
    times = [frame.metadata.exposure_time or 0 for frame in frames]
    groups: dict[float, list[Frame]] = {}
    for time, frame in sorted(zip(times, frames, strict=True), key=itemgetter(0)):
        same = (first for first in groups if not first or time <= _SAME_SETTING * first)
        groups.setdefault(next(same, time), []).append(frame)
    return list(groups.values())


def _stated(metadata: Metadata, setting: Setting) -> str | float | None:
    tag = metadata.exif.photo.get(setting.exif_tag)
    if tag is None or not tag.data:
        return None
    return exif_text(tag) if tag.type == ASCII else float(numbers_in(tag)[0])
