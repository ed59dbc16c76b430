"""From a checkpoint to the ONNX file that both engines run, and back to torch."""

import io
import json
import warnings
from pathlib import Path

import onnx
import torch

from isp_sdk.core.cfa import CFA
from isp_sdk.core.errors import ConfigError
from isp_sdk.filters.demosaicing.linear import STATISTICS_VERSION, covariance_of
from isp_sdk.graph.model import network_alone, portable_network
from isp_sdk.graph.onnx_file import OPSET, to_model
from isp_sdk.graph.tensor import Array, Graph
from isp_sdk.io.atomic import replacing
from isp_sdk.network.architecture import THUMBNAIL_SIDE, TOKEN, Architecture
from isp_sdk.network.catalogue import shipped_model
from isp_sdk.network.model_file import METADATA_KEY, Contract, ModelFile
from isp_sdk.tools.training.bmtnet.binary import LATENT_SCALE
from isp_sdk.tools.training.bmtnet.network import Network
from isp_sdk.tools.training.checkpoint import Checkpoint


def export_model(checkpoint: Checkpoint, path: Path, *, portable: bool = False) -> None:
    shape, cfa = checkpoint.architecture, CFA.parse(checkpoint.pattern)
    contract = Contract(
        pattern=str(cfa),
        portable=portable,
        halo=shape.halo,
        alignment=shape.alignment,
        architecture=shape,
        commands=(*checkpoint.earlier_commands, *(run.command for run in checkpoint.runs)),
    )
    properties = {METADATA_KEY: contract.model_dump_json()}
    weights = {name: value.numpy() for name, value in checkpoint.weights.items()}
    if portable:
        model = to_model(_portable(contract, weights), "pixels", properties)
    elif isinstance(shape, Architecture):
        model = to_model(network_alone(shape, weights), "pixels", properties)
    else:
        model = _traced(checkpoint)
        onnx.helper.set_model_props(model, properties)
    with replacing(path) as stream:
        stream.write(model.SerializeToString())


def _portable(contract: Contract, weights: dict[str, Array]) -> Graph:
    shape, cfa = contract.architecture, CFA.parse(contract.pattern)
    # Without a level, a denoising network was never trained to leave measured samples alone.
    plain = isinstance(shape, Architecture) and not shape.encoder and shape.views == 1
    if not (isinstance(shape, Architecture) and plain and (shape.level or not shape.denoising)):
        raise ConfigError(
            "A network that has an encoder or several views, or needs a stated noise, can't be "
            "portable. Export bmtnet."
        )
    path = None if shape.level or not cfa.events else shipped_model("inpainter", shape.family)
    return portable_network(contract, weights, ModelFile.load(path) if path else None)


def _traced(checkpoint: Checkpoint) -> onnx.ModelProto:
    """The paper preset, which only torch describes."""
    side, sizes = 2 * checkpoint.architecture.alignment, {1: "height", 2: "width"}
    example = {
        "mosaic": torch.zeros(1, side + 2 * TOKEN, side + 2 * TOKEN),
        "holes": torch.zeros(1, side, side),
        "thumbnail": torch.zeros(1, THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3),
    }
    traced = io.BytesIO()
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            checkpoint.network().eval(),
            tuple(example.values()),
            traced,  # type: ignore[arg-type]
            input_names=list(example),
            output_names=["pixels"],
            dynamic_axes={
                "mosaic": {1: "height + 8", 2: "width + 8"},
                "holes": sizes,
                "pixels": sizes,
            },
            opset_version=OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(traced.getvalue())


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
