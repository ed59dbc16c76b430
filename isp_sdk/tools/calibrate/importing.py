"""Takes over what another tool or the camera has measured."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from isp_sdk.core.errors import InputError, about
from isp_sdk.core.frame import Frame
from isp_sdk.io.reading import read
from isp_sdk.sensor.profile import Profile
from isp_sdk.tools.calibrate import libcamera, pictures
from isp_sdk.tools.calibrate.finding import Finding
from isp_sdk.tools.calibrate.matching import check_one_camera
from isp_sdk.tools.calibrate.raw_metadata import import_metadata

_BYTE_ORDER_MARKS = b"\xef\xbb\xbf\xff\xfe\0"


def import_files(paths: Sequence[Path], profile: Profile, gain: float | None) -> Finding:
    """In order, so a later file's parts replace an earlier one's. `gain` is the captures'."""
    finding = Finding(profile)
    captures: list[Frame] = []
    left_out: list[str] = []
    for path in paths:
        source = _load(path)
        if isinstance(source, Frame):
            captures.append(source)
            check_one_camera(captures)
        with about(path):
            if isinstance(source, Frame):
                one = import_metadata(source, finding.profile, gain)
            else:
                one = libcamera.import_tuning(source, finding.profile)
        left_out += one.left_out
        finding.profile = one.profile
        finding.notes += [f"{path}: {note}" for note in one.notes]
    before, after = profile.parts, finding.profile.parts
    taken = [key for key in after if after[key] is not before.get(key)]
    finding.facts.append(("imported", ", ".join(taken) or "nothing new"))
    finding.facts.append(("left out", "; ".join(dict.fromkeys(left_out)) or "nothing"))
    for light in finding.profile.color or () if "color" in taken else ():
        gains = ", ".join(f"{gain:.3f}" for gain in light.gains or ()) or "none"
        rows = np.empty((0, 3)) if light.matrix is None else light.matrix
        matrix = " / ".join(" ".join(f"{entry:.3f}" for entry in row) for row in rows) or "none"
        label = f"{light.kelvin:g} K" if light.kelvin else "light"
        finding.facts.append((label, f"gains {gains}; matrix {matrix}"))
    if "shading" in taken:
        finding.pictures += pictures.shading_maps(after["shading"])
    if "color" in taken:
        finding.pictures.append(
            ("Grey under each light, as the sensor sees it", pictures.greys(after["color"]))
        )
    return finding


def _load(path: Path) -> bytes | Frame:
    """A tuning file's contents, or a capture."""
    with about(path):
        if path.exists() and not path.is_file():
            raise InputError("not a file. Name a tuning file or a DNG.")
        with path.open("rb") as stream:
            contents = stream.read(libcamera.MAX_BYTES + 1)
        opening = contents.lstrip(_BYTE_ORDER_MARKS + b" \t\r\n")[:1]
        if opening == b"{" or path.suffix.lower() in (".json", ".yaml", ".yml"):
            return contents
        if path.suffix.lower() in (".raw", ".npy", ".bin") and opening not in b"IM":
            raise InputError("it has no metadata to import. Name a tuning file or a DNG.")
    return read(path)
