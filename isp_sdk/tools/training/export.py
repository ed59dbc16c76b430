"""From a checkpoint to the ONNX file that both engines run, and back to torch."""

import io
import json
import warnings
from pathlib import Path

import onnx
import torch

from isp_sdk.core.cfa import CFA
from isp_sdk.core.errors import ConfigError
from isp_sdk.filters.linear import STATISTICS_VERSION, covariance_of
from isp_sdk.io.atomic import replacing
from isp_sdk.network.architecture import THUMBNAIL_SIDE, TOKEN, Architecture
from isp_sdk.network.denoising import NOISE_CHANNELS
from isp_sdk.network.model_file import METADATA_KEY, Contract, ModelFile
from isp_sdk.tools.training.bmtnet.binary import LATENT_SCALE, BinaryLayer, sign
from isp_sdk.tools.training.bmtnet.network import Network
from isp_sdk.tools.training.bmtnet.portable import PortableNetwork
from isp_sdk.tools.training.checkpoint import Checkpoint

_OPSET = 18


def export_model(
    checkpoint: Checkpoint, path: Path, inpainter: Network | None = None, *, portable: bool = False
) -> None:
    network, shape, cfa = (
        checkpoint.network().eval(),
        checkpoint.architecture,
        CFA.parse(checkpoint.pattern),
    )
    side, sizes = 2 * shape.alignment, ("height", "width")
    example: dict[str, torch.Tensor | None]
    if portable:
        if not isinstance(network, Network) or shape.encoder or shape.views > 1 or shape.denoising:
            raise ConfigError(
                "A network that denoises, or has an encoder or several views, can't be portable. "
                "Export bmtnet."
            )
        network = PortableNetwork(network, inpainter, cfa, checkpoint.covariance.numpy()).eval()
        example = {"mosaic": torch.zeros(1, 1, side, side)}
        axes = {name: dict(enumerate(sizes, 2)) for name in ("mosaic", "pixels")}
    else:
        example = {
            "mosaic": torch.zeros(1, side + 2 * TOKEN, side + 2 * TOKEN),
            "holes": torch.zeros(1, side, side),
            "thumbnail": torch.zeros(1, THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3)
            if shape.encoder
            else None,
        }
        axes = {"mosaic": {1: "height + 8", 2: "width + 8"}} | {
            name: dict(enumerate(sizes, 1)) for name in ("holes", "pixels")
        }
        if shape.denoising:
            example["noise"] = torch.ones(1, side // TOKEN, side // TOKEN, NOISE_CHANNELS)
            axes["noise"] = {1: "height / 4", 2: "width / 4"}
    inputs = [name for name, value in example.items() if value is not None]
    traced = io.BytesIO()
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        for layer in network.modules():
            if isinstance(layer, BinaryLayer):
                layer.signs.copy_(sign(layer.signs))
        # The tracing exporter keeps each weight under its own name, which the packed engine needs.
        torch.onnx.export(
            network,
            tuple(example.values()),
            traced,  # type: ignore[arg-type]
            input_names=inputs,
            output_names=["pixels"],
            dynamic_axes=axes,
            opset_version=_OPSET,
            do_constant_folding=False,
            dynamo=False,
        )
    model = onnx.load_from_string(traced.getvalue())
    _restore_merged_weights(model, network)
    contract = Contract(
        version=2 if shape.denoising else 1,
        pattern=str(cfa),
        portable=portable,
        halo=shape.halo,
        alignment=shape.alignment,
        architecture=shape,
        commands=(*checkpoint.earlier_commands, *(run.command for run in checkpoint.runs)),
    )
    onnx.helper.set_model_props(model, {METADATA_KEY: contract.model_dump_json()})
    with replacing(path) as stream:
        stream.write(model.SerializeToString())


def _restore_merged_weights(model: onnx.ModelProto, network: torch.nn.Module) -> None:
    """The exporter turns a weight that equals another into an Identity node."""
    weights = network.state_dict()
    for node in [node for node in model.graph.node if node.op_type == "Identity"]:
        if (name := node.output[0]) in weights:
            model.graph.node.remove(node)
            model.graph.initializer.append(
                onnx.numpy_helper.from_array(weights[name].numpy(), name)
            )


def export_statistics(checkpoint: Checkpoint, path: Path) -> None:
    """The covariance behind the `linear` method."""
    contents = {
        "version": STATISTICS_VERSION,
        "covariance": checkpoint.covariance.round(decimals=12).tolist(),
    }
    with replacing(path) as stream:
        stream.write(json.dumps(contents).encode() + b"\n")


def import_model(path: Path) -> Checkpoint:
    """The same function as the exported one. Its latent weights start afresh from their signs."""
    file = ModelFile.load(path)
    if not isinstance(file.contract.architecture, Architecture):
        raise ConfigError(f"{path}: the paper preset trains on from its .pt only. Name that.")
    network = Network(file.contract.architecture)
    weights = {
        name: torch.from_numpy(value) * (LATENT_SCALE if name.endswith(".signs") else 1)
        for name, value in file.weights.items()
    }
    return Checkpoint(
        architecture=network.shape,
        weights=network.state_dict() | weights,
        covariance=torch.tensor(covariance_of(camera=False)),
        runs=[],
        earlier_commands=file.contract.commands,
        earlier_pattern=file.contract.pattern,
    )
