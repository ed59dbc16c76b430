"""`isp export`"""

from pathlib import Path

import click

from isp_sdk.cli.options import PATH
from isp_sdk.cli.outputs import plan_outputs
from isp_sdk.core.errors import ConfigError, needing_extra


@click.command()
@click.argument("model")
@click.option(
    "-o", "--output", type=PATH, required=True, help="An .onnx, or the linear method's .json."
)
@click.option("--portable", is_flag=True, help="One graph from mosaic to RGB, for mobile runtimes.")
@click.option("--cfa", default="hybridevs", help="Picks the weights when MODEL is a name.")
def export(model: str, output: Path, portable: bool, cfa: str) -> None:
    """Turn a checkpoint, or a shipped model's name, into an ONNX file."""
    from isp_sdk.core.cfa import CFA

    with needing_extra("train"):
        from isp_sdk.tools.training.export import export_model, export_statistics
        from isp_sdk.tools.training.setup import frozen_inpainter, trained_checkpoint

    if output.suffix.lower() not in (".onnx", ".json"):
        raise ConfigError(f"{output}: a model is written as .onnx. Name one.")
    plan_outputs([Path(model)], str(output), None)
    checkpoint = trained_checkpoint(model, CFA.parse(cfa).family)
    if output.suffix.lower() == ".json":
        export_statistics(checkpoint, output)
    elif not portable:
        export_model(checkpoint, output)
    elif checkpoint.architecture.task == "demosaic":
        export_model(checkpoint, output, frozen_inpainter(checkpoint, "inpainter"), portable=True)
    else:
        raise ConfigError(f"{model}: only a demosaicer can be portable. It includes the inpainter.")
