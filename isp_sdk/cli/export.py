"""`isp export`"""

from pathlib import Path

import click

from isp_sdk.cli.extras import needing_extra
from isp_sdk.cli.options import PATH
from isp_sdk.cli.outputs import plan_outputs
from isp_sdk.errors import ConfigError


@click.command()
@click.argument("checkpoint", type=PATH)
@click.option(
    "-o", "--output", type=PATH, required=True, help="An .onnx model, or the linear method's .json."
)
def export(checkpoint: Path, output: Path) -> None:
    """Turn a checkpoint into a model that a pipeline can name."""
    with needing_extra("train"):
        from isp_sdk.training.checkpoint import Checkpoint
        from isp_sdk.training.export import export_model, export_statistics

    writer = {".onnx": export_model, ".json": export_statistics}.get(output.suffix.lower())
    if writer is None:
        raise ConfigError(f"{output}: a model is written as .onnx. Name one.")
    plan_outputs([checkpoint], str(output), None)
    writer(Checkpoint.load(checkpoint), output)
