"""`isp eval`"""

from pathlib import Path
from statistics import fmean

import click

from isp_sdk.cli.console import printable
from isp_sdk.cli.options import PATH, set_option


@click.command("eval")
@click.argument("folder", type=PATH)
@click.option("-p", "--pipeline", default="mipi2024.yaml", metavar="NAME|FILE")
@set_option
@click.option("--cfa", default="hybridevs", help="The simulated sensor's pattern.")
@click.option("--under", type=click.FloatRange(0, 10), default=0.0, help="Stops of underexposure.")
def evaluate(folder: Path, pipeline: str, settings: dict[str, str], cfa: str, under: float) -> None:
    """Score a pipeline on simulated captures of a folder's photos.

    A pipeline that corrects colour gets 14-bit linear camera data, and its tone curve is turned
    off. Any other gets the photos' own values in 10 bits.
    """
    from isp_sdk.core.cfa import CFA
    from isp_sdk.io.photos import list_photos, read_photo
    from isp_sdk.tools.training.evaluate import Evaluation

    evaluation = Evaluation(pipeline, settings, CFA.parse(cfa), under)
    scores = []
    for path in list_photos(folder):
        scores.append(evaluation.score(read_photo(path), str(path)))
        click.echo(_line(*scores[-1], printable(path.relative_to(folder))))
    psnr, ssim = map(fmean, zip(*scores, strict=True))
    click.echo(_line(psnr, ssim, f"mean of {len(scores)}"))


def _line(psnr: float, ssim: float, name: str) -> str:
    return f"PSNR {psnr:5.2f} dB  SSIM {ssim:.4f}  {name}"
