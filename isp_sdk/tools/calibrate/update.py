"""One calibration step, from the profile as it was to the new profile and its report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from isp_sdk.core.buffers.layout import Layout
from isp_sdk.core.cfa import parse_events, parse_pattern
from isp_sdk.core.companding import parse_companding
from isp_sdk.core.errors import ConfigError, InputError, about
from isp_sdk.core.frame import Frame
from isp_sdk.core.quad_exposures import parse_quad_exposures
from isp_sdk.core.yaml_text import read_bounded, text_of
from isp_sdk.io.atomic import replacing
from isp_sdk.io.reading import read
from isp_sdk.sensor.parsing import MAX_BYTES, parse_profile
from isp_sdk.sensor.pattern_file import PatternFile, stored
from isp_sdk.sensor.profile import Profile
from isp_sdk.sensor.recognise import recognise_quads
from isp_sdk.sensor.sensor import Sensor, profile_of
from isp_sdk.tools.calibrate.captures import read_frames, without_repeats
from isp_sdk.tools.calibrate.finding import Finding
from isp_sdk.tools.calibrate.gains import lowest_gain_first, turned_to
from isp_sdk.tools.calibrate.report import report_page
from isp_sdk.tools.calibrate.rewriting import rewritten
from isp_sdk.tools.calibrate.stated import (
    with_camera,
    with_layout,
    with_levels,
    with_pattern,
    with_size,
)


class Update:
    """Nothing is written before `save`, so a refusal leaves the profile as it was."""

    def __init__(self, output: Path, flags: Mapping[str, Any]) -> None:
        """`flags` are `read`'s keywords. The profile at `output` outranks that of `sensor`."""
        if flags["window"]:
            raise ConfigError("A profile is measured on the full frame. Leave out --window.")
        self._output, self._flags, self.notes = output, flags, list[str]()
        self._earlier = read_bounded(output, MAX_BYTES) if output.exists() else b""
        profile = parse_profile(self._earlier, str(output))
        self._folder = output.resolve().parent
        if flags["sensor"]:
            base = profile_of(Sensor.load(flags["sensor"]))
            if profile.is_tied_to_size and base.is_tied_to_size and base.size != profile.size:
                raise ConfigError(f"{output} and --sensor are for different sizes. Use one.")
            base = base.at_depth(profile.level_bits or profile.depth)
            base = base.with_patterns(lambda file: file.counted_from(self._folder))
            events = {"events": None} if profile.cfa and profile.cfa.events else {}
            profile = replace(base, **events | _groups_of(profile) | profile.parts)
        self.events_given = parse_events(flags["events"]) is not None
        self.profile = self._with_pattern(with_layout(profile, flags["layout"]))
        modes = {
            "quad_exposures": parse_quad_exposures(flags["quad_exposures"]),
            "companding": parse_companding(flags["companding"]),
        }
        given: dict[str, Any] = {key: mode for key, mode in modes.items() if mode}
        self.profile = replace(self.profile, **given)
        self.gain: float | None = flags["analogue_gain"]
        if self.gain:
            self.profile = turned_to(self.profile, self.gain, self.notes)

    def _with_pattern(self, profile: Profile) -> Profile:
        implied = None if profile.pattern else self._flags["layout"].pattern
        cfa = parse_pattern(self._flags["cfa"] or implied)
        return with_pattern(profile, cfa, parse_events(self._flags["events"]), self.notes)

    def _with_levels(self, profile: Profile, depth: int | None) -> Profile:
        black = None if self._flags["black"] is None else np.full((1, 1), self._flags["black"])
        return with_levels(profile, depth, black, self._flags["white"])

    def under_flags(self, imported: Profile) -> Profile:
        """The flags outrank what was imported, too."""
        given = self._flags["black"] is not None or self._flags["white"] is not None
        if given and not imported.depth:
            raise ConfigError("--black and --white are in codes of some depth. Give --bits too.")
        return self._with_levels(self._with_pattern(imported), imported.depth)

    def frames(self, paths: Sequence[Path], dark: bool = False) -> list[Frame]:
        """Read under the profile and the flags. Dark ones keep their fixed pattern."""
        # Each capture keeps its own camera's name, and its light is not one of the profile's.
        profile = replace(self.profile, camera=None, color=None, quad_exposures=None)
        sensor = Sensor(
            str(self._output), profile.with_patterns(lambda file: None if dark else file)
        )
        flags = "black", "white", "analogue_gain", "exposure_time"
        given = {name: self._flags[name] for name in flags}

        def read_one(path: Path, index: int | None) -> Frame:
            frame = read(path, layout=Layout(frame=index), sensor=sensor, **given)
            if not dark and recognise_quads(frame).has_quad_exposures:
                raise InputError(
                    f"{path}: its quads have several exposures. Calibrate with captures from the "
                    "sensor's mode with one; the profile serves both."
                )
            self.notes += [f"{path}: {note}" for note in frame.metadata.notes]
            return frame

        frames = read_frames(paths, read_one, self._flags["layout"].frame)
        self.profile = self._with_levels(self.profile, frames[0].metadata.depth)
        self.profile = with_camera(self.profile, frames[0].metadata.camera, self.notes)
        return without_repeats(frames, self.notes)

    def mosaics(self, paths: Sequence[Path], dark: bool = False) -> list[Frame]:
        """For a step that measures pixel by pixel, and so ties the profile to their size."""
        frames = self.frames(paths, dark)
        with about(paths[0]):
            if self.profile.monochrome:
                raise InputError(
                    "this step needs a colour mosaic. Type a mono profile's values in."
                )
            if frames[0].metadata.cfa is None:
                raise InputError("it is already demosaiced. Give the sensor's own mosaic.")
            self.profile = with_size(self.profile, frames[0])
        if self.profile.analogue_gain and not (self.gain or self.profile.other_gains):
            self.notes.append(
                f"the captures are taken to be at the profile's gain, "
                f"{self.profile.analogue_gain:g}. For another, give --analogue-gain."
            )
        return frames

    def save(self, finding: Finding, step: str, sources: Sequence[Path], report: Path) -> None:
        finding.notes[:] = dict.fromkeys(self.notes + finding.notes)
        profile, beside = finding.profile, {}
        if finding.pattern:
            name, contents = stored(finding.pattern, self._output.stem)
            beside[self._folder / name] = contents
            profile = replace(profile, fixed_pattern=PatternFile(name))
        text = rewritten(text_of(self._earlier), lowest_gain_first(profile)).encode()
        try:
            parse_profile(text, "the result")
        except ConfigError as error:
            raise InputError(
                f"{sources[0]}: it gives no sound profile, so {self._output} is not written. "
                f"Check the file and the flags. In {error}"
            ) from error
        with replacing(report) as stream:
            stream.write(report_page(f"{self._output.name}: {step}", sources, finding))
        for path, contents in (*beside.items(), (self._output.resolve(), text)):
            with replacing(path) as stream:
                stream.write(contents)


def _groups_of(profile: Profile) -> dict[str, None]:
    """Keys that say what another key is for must not come from a different profile."""
    groups: dict[str, None] = {}
    if profile.shading is not None:
        groups |= dict.fromkeys(("shading_white_balance", "other_shading"))
    if profile.shot_noise is not None or profile.read_noise is not None:
        groups |= dict.fromkeys(("analogue_gain", "fixed_pattern", "other_gains"))
    return groups
