"""`isp calibrate`"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from isp_sdk.cli.console import say, show_facts
from isp_sdk.cli.options import PATH, Command, capture_options
from isp_sdk.cli.outputs import guard_outputs, overwrite_option
from isp_sdk.core.errors import ConfigError

if TYPE_CHECKING:
    from isp_sdk.sensor.profile import Table
    from isp_sdk.tools.calibrate.finding import Finding
    from isp_sdk.tools.calibrate.update import Update


@click.group()
def calibrate() -> None:
    """Measure a sensor: dark, then flat, then color.

    Each step adds its part and its flags to the profile, and writes a report beside it.
    With --analogue-gain, dark and flat add the black and the noise at that gain.
    """


def _step_options(command: Command) -> Command:
    files = click.argument("files", nargs=-1, required=True, type=PATH)
    output = click.option(
        "-o", "--output", metavar="FILE", default="sensor.yaml", help="The profile to add to."
    )
    return files(output(overwrite_option(capture_options(command))))


@calibrate.command()
@_step_options
def dark(files: tuple[Path, ...], **options: Any) -> None:
    """Black levels, read noise, hot pixels and the fixed pattern, with the lens capped.

    Frames at a short and a long exposure time also give the pattern's growth. For dumps, run
    this once for each time, with --exposure-time.
    """
    from isp_sdk.tools.calibrate.dark import calibrate_dark

    def measure(step: Update) -> Finding:
        return calibrate_dark(step.mosaics(files, dark=True), step.profile)

    _run("dark", files, measure, **options)


@calibrate.command()
@_step_options
def flat(files: tuple[Path, ...], **options: Any) -> None:
    """Event sites, shading, imbalance, dead pixels and shot noise, from two even fields."""
    from isp_sdk.tools.calibrate.flat import calibrate_flat

    def measure(step: Update) -> Finding:
        return calibrate_flat(step.mosaics(files), step.profile, step.events_given)

    _run("flat", files, measure, **options)


@calibrate.command()
@click.option(
    "--illuminant",
    "lights",
    multiple=True,
    metavar="KELVIN|NAME",
    help="The light, as 3200 or D65: once for all files, or once for each.",
)
@click.option("--corners", metavar="'X,Y X,Y X,Y X,Y'", help="The chart's, if it is not found.")
@click.option(
    "--chart",
    "edition",
    type=click.Choice(["2014", "2005"]),
    default="2014",
    help="2005 for a chart made before November 2014.",
)
@_step_options
def color(
    files: tuple[Path, ...],
    lights: tuple[str, ...],
    corners: str | None,
    edition: str,
    **options: Any,
) -> None:
    """White balance and a colour matrix for each light, from a 24-patch ColorChecker."""
    from isp_sdk.tools.calibrate.color import Shot, calibrate_color

    kelvins, outline = _kelvins(lights, len(files)), _corners(corners)

    def measure(step: Update) -> Finding:
        shots = [Shot(step.frames([file]), k) for file, k in zip(files, kelvins, strict=True)]
        return calibrate_color(shots, step.profile, outline, edition)

    _run("color", files, measure, **options)


@calibrate.command("import")
@_step_options
def import_(files: tuple[Path, ...], **options: Any) -> None:
    """What a Raspberry Pi libcamera tuning file, or a DNG's metadata, says."""
    from isp_sdk.tools.calibrate.importing import import_files

    def measure(step: Update) -> Finding:
        finding = import_files(files, step.profile, step.gain)
        finding.profile = step.under_flags(finding.profile)
        return finding

    _run("import", files, measure, **options)


def _run(
    name: str,
    files: Sequence[Path],
    measure: Callable[[Update], Finding],
    output: str,
    overwrite: bool,
    read_options: dict[str, Any],
) -> None:
    from isp_sdk.io.marks import Content
    from isp_sdk.io.originals import refuse_inputs
    from isp_sdk.tools.calibrate.update import Update

    profile = Path(output)
    if output.endswith("/") or profile.is_dir():
        profile /= "sensor.yaml"
    report = profile.with_name(f"{profile.stem}-{name}.html")
    refuse_inputs([profile], files)  # a profile is added to, and `Update` refuses any other file
    guard_outputs([report], Content.CALIBRATION_REPORT, overwrite, [profile])
    step = Update(profile, read_options)
    finding = measure(step)
    step.save(finding, name, files, report)
    show_facts([*finding.facts, ("profile", profile), ("report", report)])
    for note in finding.notes:
        say("note", note)


def _kelvins(lights: Sequence[str], files: int) -> list[float | None]:
    from isp_sdk.sensor.parsing import parse_kelvin

    if len(lights) not in (0, 1, files):
        raise ConfigError(f"Give --illuminant once, or once for each of the {files} files.")
    try:
        kelvins: list[float | None] = [parse_kelvin(light) for light in lights] or [None]
    except ValueError as error:
        raise ConfigError(f"--illuminant is in kelvins: {error}.") from error
    return kelvins * (files // len(kelvins))


def _corners(text: str | None) -> Table | None:
    import cv2
    import numpy as np

    if text is None:
        return None
    numbers = re.findall(r"[^\s,;:()\[\]]+", text)
    if len(numbers) == 8 and all(re.fullmatch(r"[0-9]{1,5}(\.[0-9]*)?", n) for n in numbers):
        corners = np.array(numbers, np.float64).reshape(4, 2)
        if len(cv2.convexHull(corners.astype(np.float32))) == 4:
            return corners
    raise ConfigError(
        f"--corners can't be '{text}'. Give the chart's four corners as x,y in pixels: "
        "'510,370 1370,370 1360,940 520,930'."
    )
