"""`isp simulate`"""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from isp_sdk.cli.options import PATH
from isp_sdk.cli.outputs import guard_codes, guard_outputs, overwrite_option
from isp_sdk.core.errors import ConfigError, InputError

if TYPE_CHECKING:
    from isp_sdk.core.cfa import CFA

_MOST_FRAMES = 16


@click.command()
@click.argument("photo", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="A .dng, or a MIPI 2024 .bin.")
@overwrite_option
@click.option(
    "--cfa", help="A pattern's name or rows.  [default: hybridevs; quad-rggb with --quad-exposures]"
)
@click.option("--bits", type=click.IntRange(8, 24), default=14, help="For a DNG.")
@click.option(
    "--under", type=click.FloatRange(0, 10), default=0.0, help="Stops of underexposure, for a DNG."
)
@click.option(
    "--noise",
    type=click.Choice(["low", "medium", "high"], case_sensitive=False),
    help="The shot and read noise of a sensor at that gain, stated in the DNG.",
)
@click.option(
    "--motion",
    type=click.Choice(["shake", "object", "still"], case_sensitive=False),
    help="Blur the frame, and write its events to an .npz of the same name.",
)
@click.option(
    "--readout",
    type=click.FloatRange(0, 2),
    default=0.0,
    help="With --motion: how many exposures after the first row the last one starts.",
)
@click.option("--quad-exposures", metavar="A,B,C,D", help="Of a quad's pixels: 16,4,4,1.")
@click.option(
    "--companding", metavar="CODE,LINEAR;...", help="Knee points, which also give the depth."
)
@click.option(
    "--exposures", metavar="A,B,...", help="A handheld bracket, as NAME-0.dng and so on: 1,4,16."
)
@click.option(
    "--shade",
    type=click.FloatRange(0, 20),
    default=0.0,
    help="Stops by which the right third is darker than the left.",
)
@click.option("--seed", type=click.IntRange(0), default=1, help="For the noise and the motion.")
def simulate(
    photo: Path,
    output: Path,
    overwrite: bool,
    cfa: str | None,
    bits: int,
    under: float,
    noise: str | None,
    motion: Any,
    readout: float,
    quad_exposures: str | None,
    companding: str | None,
    exposures: str | None,
    shade: float,
    seed: int,
) -> None:
    """Make a raw capture from an sRGB photo."""
    from isp_sdk.core.cfa import CFA
    from isp_sdk.io.events.npz import write_npz
    from isp_sdk.io.marks import Content
    from isp_sdk.io.photos import read_photo
    from isp_sdk.io.writing import write
    from isp_sdk.tools.moving_scene import simulate_motion
    from isp_sdk.tools.training import simulate as captures

    suffix, pattern = (
        output.suffix.lower(),
        CFA.parse(cfa or ("quad-rggb" if quad_exposures else "hybridevs")),
    )
    if suffix not in (".dng", ".bin"):
        raise ConfigError(f"{output}: a capture is written as .dng or .bin. Name one of those.")
    if quad_exposures or companding or exposures or shade or bits > 16:
        if suffix != ".dng" or motion or readout:
            raise ConfigError("An HDR capture is a .dng. Name one, and leave out --motion.")
        modes = quad_exposures, companding, exposures
        sensor = {"bits": bits, "noise": noise and captures.SENSOR_GAINS[noise], "seed": seed}
        _write_hdr(photo, output, overwrite, pattern, modes, (shade, under), sensor)
        return
    if noise and (suffix, bits, under) != (".dng", 14, 0):
        raise ConfigError(
            "--noise makes a 14-bit .dng. Name one, and leave out --bits and --under."
        )
    if readout and not motion:
        raise ConfigError("--readout needs something to move. Give --motion too.")
    if motion and not pattern.events:
        raise ConfigError(f"--motion needs event pixels, and {pattern} has none. Leave out --cfa.")
    events = output.with_suffix(".npz")
    if suffix == ".dng":
        guard_outputs([output], Content.SIMULATION, overwrite)
    if motion:
        guard_outputs([events], Content.SIMULATED_EVENTS, overwrite)
    pixels, stream = read_photo(photo), None
    if motion:
        if min(pixels.shape[:2]) < 8:
            raise InputError(f"{photo}: it is too small to move. Use one of 8x8 pixels or more.")
        pixels, stream = simulate_motion(pixels, pattern, motion, seed, readout=readout)
    if suffix == ".bin":
        capture = captures.challenge_capture(pixels, pattern)
        guard_codes(capture, output, Content.SIMULATION, overwrite)
    elif noise:
        capture = captures.noisy_capture(pixels, pattern, captures.SENSOR_GAINS[noise], seed)
    else:
        capture = captures.camera_capture(pixels, pattern, bits, under)
    write(capture, output)
    if stream:
        write_npz(stream, events)


def _write_hdr(
    photo: Path,
    output: Path,
    overwrite: bool,
    cfa: "CFA",
    modes: tuple[str | None, ...],
    stops: tuple[float, float],
    sensor: dict[str, Any],
) -> None:
    """`stops` are those of the shade, and of the whole scene's underexposure."""
    from isp_sdk.core.companding import parse_companding
    from isp_sdk.core.quad_exposures import parse_quad_exposures
    from isp_sdk.io.marks import Content
    from isp_sdk.io.photos import read_photo
    from isp_sdk.io.writing import write
    from isp_sdk.tools.hdr_scene import bracket, exposed, lit

    quads, curve = parse_quad_exposures(modes[0]), parse_companding(modes[1])
    exposures = _bracket_exposures(modes[2]) if modes[2] else []
    if quads and (exposures or cfa.family != "quad"):
        raise ConfigError(
            "--quad-exposures is for one frame of quads. Leave out --cfa and --exposures."
        )
    outputs = [output.with_stem(f"{output.stem}-{n}") for n in range(len(exposures))] or [output]
    guard_outputs(outputs, Content.SIMULATION, overwrite)
    scene = lit(read_photo(photo), stops[0]) * 2 ** -stops[1]
    sensor = {**sensor, "companding": curve, "camera": True}
    frames = (
        bracket(scene, cfa, exposures, **sensor)
        if exposures
        else [exposed(scene, cfa, quads or 1, **sensor)]
    )
    for frame, path in zip(frames, outputs, strict=True):
        write(frame, path)


def _bracket_exposures(text: str) -> list[float]:
    words = re.findall(r"[^\s,;:]+", text)
    if (
        1 < len(words) <= _MOST_FRAMES
        and all(re.fullmatch(r"\d{1,4}(\.\d{1,4})?", w) for w in words)
        and all(exposures := [float(word) for word in words])
    ):
        return exposures
    raise ConfigError(
        f"--exposures can't be '{text}'. Give 2 to {_MOST_FRAMES} positive numbers: 1,4,16."
    )
