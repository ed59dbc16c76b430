"""`isp simulate`"""

from pathlib import Path

import click

from isp_sdk.cli.options import PATH
from isp_sdk.cli.outputs import overwrite_option, plan_outputs
from isp_sdk.core.errors import ConfigError


@click.command()
@click.argument("photo", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="A .dng, or a MIPI 2024 .bin.")
@overwrite_option
@click.option("--cfa", default="hybridevs", help="A pattern's name or rows.")
@click.option("--bits", type=click.IntRange(8, 16), default=14, help="For a DNG.")
@click.option(
    "--under", type=click.FloatRange(0, 10), default=0.0, help="Stops of underexposure, for a DNG."
)
def simulate(photo: Path, output: Path, overwrite: bool, cfa: str, bits: int, under: float) -> None:
    """Make a raw capture from an sRGB photo."""
    from isp_sdk.core.cfa import CFA
    from isp_sdk.io.photos import read_photo
    from isp_sdk.io.writing import write
    from isp_sdk.tools.training.simulate import camera_capture, challenge_capture

    suffix, pattern = output.suffix.lower(), CFA.parse(cfa)
    if suffix not in (".dng", ".bin"):
        raise ConfigError(f"{output}: a capture is written as .dng or .bin. Name one of those.")
    plan_outputs([photo], str(output), overwrite=overwrite, simulating=True)
    pixels = read_photo(photo)
    write(
        challenge_capture(pixels, pattern)
        if suffix == ".bin"
        else camera_capture(pixels, pattern, bits, under),
        output,
    )
