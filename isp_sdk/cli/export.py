"""`isp export`"""

from pathlib import Path
from typing import Any, Literal

import click

from isp_sdk.cli.console import say
from isp_sdk.cli.options import PATH, set_option
from isp_sdk.cli.outputs import guard_outputs, overwrite_option
from isp_sdk.core.buffers.layout import parse_size
from isp_sdk.core.errors import ConfigError, needing_extra


@click.command()
@click.argument("model", required=False)
@click.option(
    "-o", "--output", type=PATH, required=True, help="An .onnx, or the linear method's .json."
)
@overwrite_option
@click.option("-p", "--pipeline", metavar="NAME|FILE", help="Export it whole, for --sensor.")
@click.option("--sensor", metavar="NAME|FILE", help="The profile that is built into the graph.")
@set_option
@click.option(
    "--size", type=parse_size, metavar="WxH", help="Of a frame.  [default: the profile's]"
)
@click.option("--window", metavar="X,Y,W,H", help="The part of the profile's frame that it shows.")
@click.option("--analogue-gain", type=float, help="Picks the profile's black level and noise.")
@click.option(
    "--tile", type=click.IntRange(1), metavar="SIDE", help="Take tiles, to bound the memory."
)
@click.option(
    "--camera",
    type=click.Choice(["rgb", "nv12"], case_sensitive=False),
    help="From a driver's bytes to these pixels, with statistics for the app's loops.",
)
@click.option("--format", "sample_format", help="Of those bytes.  [default: the profile's, or u16]")
@click.option(
    "--stride", type=int, help="Bytes from one row to the next.  [default: the profile's]"
)
@click.option("--temporal", is_flag=True, help="A camera also denoises over time.")
@click.option(
    "--accelerator",
    "--one-network",
    is_flag=True,
    help="For a GPU or Core ML: fixed shapes and floats, without loops or branches.",
)
@click.option("--int8", is_flag=True, help="Round the network's weights, for a smaller file.")
@click.option("--portable", is_flag=True, help="MODEL and its inpainter, from mosaic to RGB.")
@click.option("--cfa", help="Picks the weights when MODEL is a name.  [default: hybridevs]")
def export(
    model: str | None,
    output: Path,
    overwrite: bool,
    portable: bool,
    cfa: str | None,
    **for_camera: Any,
) -> None:
    """Write a pipeline and a sensor profile as one ONNX graph, from raw codes to pixels.

    Or turn MODEL, a checkpoint or a shipped model's name, into an ONNX file.
    """
    if model and not any(for_camera.values()):
        _export_model(model, output, overwrite, portable, cfa or "hybridevs")
    elif for_camera["pipeline"] and for_camera["sensor"] and not (model or portable or cfa):
        _export_camera(output, overwrite, **for_camera)
    else:
        raise ConfigError(
            "Give either --pipeline and --sensor, with their options; or MODEL, "
            "which takes only --portable and --cfa."
        )


def _export_camera(
    output: Path,
    overwrite: bool,
    pipeline: str,
    sensor: str,
    settings: dict[str, str],
    size: tuple[int, int] | None,
    window: str | None,
    analogue_gain: float | None,
    camera: Literal["rgb", "nv12"] | None,
    sample_format: str | None,
    stride: int | None,
    temporal: bool,
    **form: Any,
) -> None:
    from isp_sdk.api.inputs import files_of_stages
    from isp_sdk.api.pipeline import Pipeline
    from isp_sdk.io.atomic import replacing
    from isp_sdk.io.marks import Content
    from isp_sdk.sensor.sensor import Sensor

    with needing_extra("export"):
        from isp_sdk.tools.export.camera import Driver, blank_frame, driver_layout, export_camera

    if output.suffix.lower() != ".onnx":
        raise ConfigError(f"{output}: a graph is written as .onnx. Name one.")
    if not camera and (sample_format or stride is not None or temporal):
        raise ConfigError("--format, --stride and --temporal are for a camera. Add --camera rgb.")
    loaded = Pipeline.load(pipeline, settings, device="cpu")
    guard_outputs([output], Content.GRAPH, overwrite, files_of_stages([loaded]))
    frame, driver = blank_frame(profile := Sensor.load(sensor), size, window, analogue_gain), None
    if camera:
        layout = driver_layout(profile, frame, sample_format, stride)
        driver = Driver(layout, camera, temporal)
    model, notes = export_camera(loaded.stages, frame, driver=driver, **form)
    with replacing(output) as stream:
        stream.write(model.SerializeToString())
    for note in notes:
        say("note", f"{output}: {note}")


def _export_model(model: str, output: Path, overwrite: bool, portable: bool, cfa: str) -> None:
    from isp_sdk.core.cfa import CFA
    from isp_sdk.io.marks import Content
    from isp_sdk.network.catalogue import shipped_model

    with needing_extra("train"):
        from isp_sdk.tools.training.export import export_model, export_statistics
        from isp_sdk.tools.training.setup import trained_checkpoint

    if output.suffix.lower() not in (".onnx", ".json"):
        raise ConfigError(f"{output}: a model is written as .onnx. Name one.")
    making = Content.STATISTICS if output.suffix.lower() == ".json" else Content.MODEL
    family = CFA.parse(cfa).family
    guard_outputs([output], making, overwrite, filter(None, [shipped_model(model.lower(), family)]))
    checkpoint = trained_checkpoint(model, family)
    if output.suffix.lower() == ".json":
        export_statistics(checkpoint, output)
    elif portable and checkpoint.architecture.task != "demosaic":
        raise ConfigError(f"{model}: only a demosaicer can be portable. It fills the holes too.")
    else:
        export_model(checkpoint, output, portable=portable)
