"""Options that several commands share."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import click

from isp_sdk.core.buffers.layout import Layout, parse_size
from isp_sdk.core.errors import ConfigError
from isp_sdk.core.threads import library_limits

Command = Callable[..., None]

PATH = click.Path(path_type=Path, readable=False)


def _settings(
    _context: click.Context, _option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            raise ConfigError(f"--set {text} has no value. Write it as stage.parameter=value.")
    return {key.strip(): value.strip() for key, _, value in (text.partition("=") for text in texts)}


def _seconds(text: str) -> float:
    try:
        return float(Fraction(text) if "/" in text else text)
    except (ValueError, ArithmeticError) as error:
        raise ConfigError(
            f"--exposure-time can't be {text}. Give seconds: 0.01 or 1/100."
        ) from error


def _threads(_context: click.Context, _option: click.Parameter, count: int | None) -> int | None:
    """Runs before the libraries are imported, which is when they read their limits."""
    if count:
        os.environ.update(library_limits(count))
    return count


threads_option = click.option(
    "--threads", type=click.IntRange(1), callback=_threads, help="[default: every core]"
)

device_option = click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda"], case_sensitive=False),
    default="auto",
    help="Where networks run.",
)
set_option = click.option(
    "--set",
    "settings",
    multiple=True,
    callback=_settings,
    metavar="STAGE.PARAM=VALUE",
    help="Override a parameter; `isp stages` lists them.",
)

_DEVELOPING_OPTIONS = (
    click.option(
        "-p", "--pipeline", metavar="NAME|FILE", help="Without it, each file picks its own."
    ),
    set_option,
    click.option("--to", help="The format in a folder: png, jpg, tif, npy or dng."),
    click.option(
        "--depth", type=click.Choice([8, 16, "float"], case_sensitive=False), help="Bits a channel."
    ),
    click.option("--quality", type=click.IntRange(1, 100), default=95, help="For JPEG."),
    threads_option,
    device_option,
)

_LAYOUT_FLAGS = ("size", "format", "bits", "align", "stride", "offset", "frame")
_STATED_FLAGS = (
    "sensor",
    "window",
    "cfa",
    "events",
    "black",
    "white",
    "quad_exposures",
    "companding",
)
_SHOT_FLAGS = ("exposure_time", "analogue_gain", "event_stream")
_CAPTURE_OPTIONS = (
    click.option("--sensor", metavar="NAME|FILE", help="A sensor profile; the flags outrank it."),
    click.option(
        "--window", metavar="X,Y,W,H", help="The part of the profile's frame that it shows."
    ),
    click.option("--cfa", help="rggb, quad-rggb, hybridevs, mono, or rows: RRGG/REGG/GGBB/GGBE."),
    click.option("--events", help="Event sites: auto, none, or row,column pairs: '1,1;3,3'."),
    click.option("--black", type=float, help="The black level, in codes."),
    click.option("--white", type=float, help="The white level, in codes."),
    click.option(
        "--quad-exposures", metavar="A,B,C,D", help="Of a quad's pixels, row by row: 16,4,4,1."
    ),
    click.option(
        "--companding",
        metavar="CODE,LINEAR;...",
        help="Knee points: '0,0;2048,2048;4095,1048575'. Black and white are then linear values.",
    ),
    click.option(
        "--no-detect",
        is_flag=True,
        help="Seek no cells, exposures, event sites, focus pixels, junk lines or white level.",
    ),
    click.option("--size", type=parse_size, metavar="WxH", help="A headerless dump's size."),
    click.option(
        "--format",
        help="Its samples: u8, u16, u16be, u32, u32be, raw10, raw12, raw14, pisp_comp1, "
        "or a V4L2, libcamera, Android or GenICam name such as RG10 or BayerRG12p.",
    ),
    click.option("--bits", type=int, help="The bits that a sample uses."),
    click.option("--align", help="Whether they are a word's low, high or high14 bits."),
    click.option("--stride", type=int, help="Bytes from one row to the next."),
    click.option("--offset", type=int, help="Bytes of header to skip."),
    click.option("--frame", type=int, help="Which of several frames, from 0."),
    click.option("--exposure-time", type=_seconds, metavar="SECONDS", help="0.01, or 1/100."),
    click.option("--analogue-gain", type=float, help="The sensor's gain, as a factor."),
    click.option("--event-stream", type=PATH, metavar="FILE", help="The frame's events."),
)


def developing_options(command: Command) -> Command:
    return _with_options(command, _DEVELOPING_OPTIONS)


def capture_options(command: Command) -> Command:
    """Adds the flags that describe a capture, and hands them over as `read_options`."""

    @functools.wraps(command)
    def gathered(**options: Any) -> None:
        from isp_sdk.core.cfa import parse_events, parse_pattern
        from isp_sdk.core.companding import parse_companding
        from isp_sdk.core.quad_exposures import parse_quad_exposures
        from isp_sdk.core.shot import shot_facts
        from isp_sdk.sensor.modes import parse_window

        layout = Layout(**{name: options.pop(name) for name in _LAYOUT_FLAGS})
        stated = {name: options.pop(name) for name in _STATED_FLAGS}
        if options.pop("no_detect"):
            stated["detect"] = False
        shot = {name: options.pop(name) for name in _SHOT_FLAGS}
        # A typo here is the call's fault, not that of every file.
        parse_pattern(stated["cfa"])
        shot_facts(**shot)
        parse_window(stated["window"])
        parse_events(stated["events"])
        parse_quad_exposures(stated["quad_exposures"])
        parse_companding(stated["companding"])
        command(read_options={"layout": layout, **stated, **shot}, **options)

    return _with_options(gathered, _CAPTURE_OPTIONS)


def exposures_option(command: Command) -> Command:
    """Adds `--exposures`, and hands it over among the `settings`. It goes above `--frame`."""

    @click.option(
        "--exposures", metavar="A,B,...", help="Of a bracket's frames, if no tag tells: 1,4,16."
    )
    @functools.wraps(command)
    def with_setting(exposures: str | None, settings: dict[str, str], **options: Any) -> None:
        if exposures is not None:
            if not options["burst"]:
                raise ConfigError("--exposures is for the frames of a burst. Give --burst too.")
            words, first = re.findall(r"[^\s,;:]+", exposures), options["frame"] or 0
            in_order = words[first : first + 1] + words[:first] + words[first + 1 :]
            settings = settings | {"demosaic.exposures": ",".join(in_order)}
        command(settings=settings, **options)

    return with_setting


def _with_options(command: Command, options: Sequence[Callable[[Command], Command]]) -> Command:
    return functools.reduce(lambda inner, option: option(inner), options[::-1], command)
