"""Options that several commands share."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from isp_sdk.errors import ConfigError

if TYPE_CHECKING:
    from isp_sdk.frame import Frame

Command = Callable[..., None]
Reader = Callable[[Path], "Frame"]

PATH = click.Path(path_type=Path, readable=False)


def _settings(
    _context: click.Context, _option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            raise ConfigError(f"--set {text} has no value. Write it as stage.parameter=value.")
    return {key.strip(): value.strip() for key, _, value in (text.partition("=") for text in texts)}


def _size(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"\s*(\d{1,9})\s*[xX×*,]\s*(\d{1,9})\s*", text)):
        raise ConfigError(f"--size can't be '{text}'. Write the width, then the height: 1920x1080.")
    return int(found[1]), int(found[2])


set_option = click.option(
    "--set",
    "settings",
    multiple=True,
    callback=_settings,
    metavar="STAGE.PARAM=VALUE",
    help="Override a parameter; `isp stages` lists them.",
)

_CAPTURE_OPTIONS = (
    click.option("--cfa", help="rggb, quad-rggb, hybridevs, or rows: RRGG/REGG/GGBB/GGBE."),
    click.option("--events", help="Event sites: auto, none, or row,column pairs: '1,1;3,3'."),
    click.option("--black", type=float, help="The black level, in codes."),
    click.option("--white", type=float, help="The white level, in codes."),
    click.option("--size", callback=_size, metavar="WxH", help="A headerless dump's size."),
    click.option("--format", help="Its samples: u8, u16, u16be, raw10, raw12 or raw14."),
    click.option("--bits", type=int, help="The bits that a sample uses."),
    click.option("--align", help="Whether they are a word's low or high bits."),
    click.option("--stride", type=int, help="Bytes from one row to the next."),
    click.option(
        "--offset", type=int, default=0, show_default=False, help="Bytes of header to skip."
    ),
    click.option("--frame", type=int, help="Which of several frames, from 0."),
)


def capture_options(command: Command) -> Command:
    """Adds the flags that describe a capture, and gives the command a `reader` that obeys them."""

    @functools.wraps(command)
    def with_reader(**options: Any) -> None:
        from dataclasses import fields

        from isp_sdk.io.layout import Layout
        from isp_sdk.io.reading import read

        layout = Layout(**{field.name: options.pop(field.name) for field in fields(Layout)})
        stated = {name: options.pop(name) for name in ("cfa", "events", "black", "white")}
        command(reader=functools.partial(read, layout=layout, **stated), **options)

    return functools.reduce(
        lambda inner, option: option(inner), _CAPTURE_OPTIONS[::-1], with_reader
    )
