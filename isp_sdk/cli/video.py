"""`isp video`"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any

import click

from isp_sdk.cli.console import progress_bar, say, silence
from isp_sdk.cli.options import PATH, capture_options, developing_options
from isp_sdk.cli.outputs import guard_outputs, name_outputs, overwrite_option
from isp_sdk.core.errors import ConfigError, InputError, OutputError, about

if TYPE_CHECKING:
    from isp_sdk.api.develop import Developer
    from isp_sdk.api.slow_motion import SlowMotionClip
    from isp_sdk.api.video import DevelopedClip

_STANDARD_INPUT = Path("-")
_SLOWEST, _USUAL_RATE, _FASTEST = 0.001, 30, 10_000  # frames a second
_LARGEST_DENOMINATOR = 10_000  # MP4 and Y4M state the rate in 32-bit integers
_OWN_HELP = {
    "pipeline": "Without it, the first lit frame picks one.",
    "to": "The format in a folder: mp4 or y4m.",
    "depth": "Bits a channel: 8 alone.",
    "quality": "For MP4.",
    "frame": "The frame to start at, from 0.",
}


def _rate(text: str) -> Fraction:
    with suppress(ValueError, ArithmeticError):
        rate = Fraction(text) if "/" in text else float(text)
        if _SLOWEST <= rate <= _FASTEST:
            return Fraction(rate).limit_denominator(_LARGEST_DENOMINATOR)
    raise ConfigError(
        f"--fps can't be {text}. Give {_SLOWEST} to {_FASTEST:,} frames a second, "
        "such as 25, 29.97 or 30000/1001."
    )


@click.command()
@click.argument("sources", nargs=-1, required=True, type=PATH, metavar="FILE|FOLDER...|-")
@click.option(
    "-o",
    "--output",
    metavar="FILE|DIR/|-",
    help="An .mp4 or .y4m file, or - for Y4M on standard output.  [default: <stem>.mp4, here]",
)
@click.option(
    "--fps",
    "rate",
    type=_rate,
    metavar="N",
    help="Frames a second.  [default: a CinemaDNG's or a kit's own, or 30]",
)
@click.option(
    "--instants",
    type=click.IntRange(1, 10_000),
    metavar="N",
    help="With deblur.yaml: sharp pictures from each capture.  [default: 24 from one, else 1]",
)
@click.option(
    "--metadata",
    "side_file",
    type=PATH,
    metavar="FILE",
    help="Each frame's exposure time and gain: CSV, or what rpicam-raw --metadata wrote.",
)
@overwrite_option
@developing_options
@click.option("--timing", is_flag=True, help="Print each stage's time, summed over the frames.")
@capture_options
def video(
    sources: tuple[Path, ...],
    output: str | None,
    rate: Fraction | None,
    instants: int | None,
    side_file: Path | None,
    overwrite: bool,
    to: str | None,
    depth: Any,
    quality: int,
    threads: int | None,
    timing: bool,
    **developing: Any,
) -> None:
    """Develop a file of many frames, a folder of raw files, or a dump on standard input (-)."""
    from isp_sdk.api.develop import Developer
    from isp_sdk.api.inputs import files_behind
    from isp_sdk.io.clip import clip_files
    from isp_sdk.io.marks import Content
    from isp_sdk.io.video import write_video

    if depth not in (None, 8):
        raise ConfigError("A video has 8 bits a channel. Leave out --depth.")
    developer = Developer.of(**developing)
    files = clip_files(sources)
    if target := _target(sources[0], output, to):
        read = [Path("/dev/stdin") if path == _STANDARD_INPUT else path for path in files]
        read += [side_file] if side_file else []
        guard_outputs([target], Content.VIDEO, overwrite, [*read, *files_behind(developer, files)])
    rate = rate or _own_rate(files[0])
    try:
        clip = _clip(developer, files, side_file, instants, threads)
        if clip.space != "srgb" and not (target and target.suffix.lower() == ".mp4"):
            say("note", f"Y4M can't say that its colours are {clip.space}. Tell the encoder.")
        with progress_bar(sources[0].name) as report:
            pictures = clip.pictures(report)
            if target:
                write_video(
                    pictures, target, rate, quality=quality, space=clip.space, threads=threads
                )
            else:
                _pipe(pictures, rate)
    except MemoryError as error:
        raise InputError(
            f"{sources[0]}: not enough memory. Free some, or use fewer --threads."
        ) from error
    for name, seconds in clip.seconds.items() if timing else ():
        say("time", f"{sources[0]}: {name:<18}{seconds:7.3f} s")


for _option in video.params:
    if isinstance(_option, click.Option):
        _option.help = _OWN_HELP.get(str(_option.name), _option.help)


def _own_rate(first: Path) -> Fraction:
    from isp_sdk.io.dng.cinema import read_timing
    from isp_sdk.io.kit.recording import indexed_recording

    stated = kit.rate() if (kit := indexed_recording(first)) else read_timing(first).rate
    rate = stated if _SLOWEST <= stated <= _FASTEST else _USUAL_RATE
    return Fraction(rate).limit_denominator(_LARGEST_DENOMINATOR)


def _clip(
    developer: Developer,
    files: Sequence[Path],
    side_file: Path | None,
    instants: int | None,
    threads: int | None,
) -> DevelopedClip | SlowMotionClip:
    from isp_sdk.api.slow_motion import SlowMotionClip
    from isp_sdk.api.video import DevelopedClip
    from isp_sdk.io.clip import StoredClip
    from isp_sdk.io.piped_clip import PipedClip
    from isp_sdk.io.shots import Shots, read_shots

    shots, options = read_shots(side_file) if side_file else Shots(), developer.read_options
    slow = instants or developer.deblurs
    with about(files[0]):
        piped = files[0] == _STANDARD_INPUT or files[0].is_fifo()
    if (piped and (slow or files[1:])) or _STANDARD_INPUT in files[1:]:
        raise ConfigError("A pipe must be the only input, and can't be deblurred. Save it first.")
    if slow:
        return SlowMotionClip(developer, files, shots, instants, threads)
    if not piped:
        return DevelopedClip(developer, StoredClip(files, options, shots), threads)
    held = click.get_current_context().with_resource
    name = "standard input" if files[0] == _STANDARD_INPUT else str(files[0])
    with about(name):
        pipe, spool = held(click.open_file(files[0], "rb")), held(TemporaryFile())  # noqa: SIM115
    if pipe.isatty():
        raise ConfigError("- would read frames from the terminal. Pipe a program into it.")
    return DevelopedClip(developer, PipedClip(pipe, name, options, shots, spool), threads)


def _target(source: Path, output: str | None, to: str | None) -> Path | None:
    """The file to write, or None for standard output."""
    from isp_sdk.io.atomic import real_path
    from isp_sdk.io.video import check_video_output

    if output == "-":
        if to and to.lower().lstrip(".") != "y4m":
            raise ConfigError(f"A pipe gets Y4M. Leave out --to {to}, or name a file with -o.")
        if sys.stdout.isatty():
            raise ConfigError("-o - would write video to the terminal. Pipe it into a program.")
        return None
    # A folder may be called `.`, and a dot in its name begins no extension.
    named = Path(f"{real_path(source).name}.raw") if source.is_dir() else source
    named = Path("stdin") if source == _STANDARD_INPUT else named
    (target,) = name_outputs([named], output, to, "mp4")
    check_video_output(target)
    return target


def _pipe(pictures: Iterable[Any], rate: Fraction) -> None:
    from isp_sdk.io.video import write_y4m

    try:
        write_y4m(pictures, sys.stdout.buffer, rate)
    except OSError as error:
        silence(sys.stdout)
        raise OutputError(
            f"standard output can't be written ({error.strerror}). Check what it leads to."
        ) from error
