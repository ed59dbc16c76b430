"""An exported model: an ONNX graph that states its own contract in versioned metadata."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from isp_sdk.errors import ConfigError
from isp_sdk.runtime.architecture import Architecture

METADATA_KEY = "isp_sdk"
VERSION = 1
_MAX_BYTES = 256 << 20


class Contract(BaseModel):
    model_config = ConfigDict(frozen=True)

    version: Literal[1] = 1
    pattern: str
    encoding: Literal["srgb"] = "srgb"
    """Samples are white-balanced camera values through this transfer function."""
    halo: int
    alignment: int
    architecture: Architecture
    portable: bool = False
    """Whether the graph also does what the stages do around the network."""
    commands: tuple[str, ...]
    """The training commands, oldest first."""


@dataclass(frozen=True, eq=False)
class ModelFile:
    contract: Contract
    weights: dict[str, NDArray[np.float32]]
    """By their names in the torch network."""
    graph: bytes

    @classmethod
    def load(cls, path: Path) -> "ModelFile":
        import onnx
        from google.protobuf.message import DecodeError

        try:
            if path.stat().st_size > _MAX_BYTES:
                raise ConfigError(f"{path}: past the {_MAX_BYTES >> 20} MiB limit for a model.")
            graph = path.read_bytes()
            model = onnx.load_from_string(graph)
            stated = json.loads({p.key: p.value for p in model.metadata_props}[METADATA_KEY])
            if stated["version"] > VERSION:
                raise ConfigError(f"{path}: a newer release wrote this model. Upgrade isp-sdk.")
            contract = Contract.model_validate(stated)
            tensors = {tensor.name: tensor for tensor in model.graph.initializer}
            # The kernels check no bounds, so every shape is held to the architecture here.
            weights = {
                name: onnx.numpy_helper.to_array(tensors[name]).astype(np.float32).reshape(shape)
                for name, shape in contract.architecture.weight_shapes().items()
            }
        except OSError as error:
            raise ConfigError(
                f"{path}: can't be read ({error.strerror}). Check the name."
            ) from error
        except (DecodeError, KeyError, TypeError, ValueError) as error:
            raise ConfigError(
                f"{path}: not a whole isp-sdk model. Name a file that `isp export` wrote."
            ) from error
        return cls(contract, weights, graph)
