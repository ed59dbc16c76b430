"""The trainable form of a model, with all that a run needs to continue on any machine."""

import pickle
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from isp_sdk.core.errors import ConfigError
from isp_sdk.io.atomic import replacing
from isp_sdk.network.architecture import AnyArchitecture, Architecture
from isp_sdk.tools.training.bmtnet.network import Network
from isp_sdk.tools.training.bmtnet.paper import PaperNetwork
from isp_sdk.tools.training.noisy import NoiseRange

VERSION = 2
"""2 adds denoising networks, and the share of other event sites."""
AnyNetwork = Network | PaperNetwork


def untrained(shape: AnyArchitecture) -> AnyNetwork:
    return Network(shape) if isinstance(shape, Architecture) else PaperNetwork(shape)


class Recipe(BaseModel):
    """What a run was asked to do. It ends when either budget is spent."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    cfa: str
    minutes: float | None = Field(gt=0)
    steps: int | None = Field(gt=0)
    seed: int = Field(ge=0)
    rate: float = Field(gt=0)
    crops: int = Field(gt=0)
    side: int = Field(gt=0, multiple_of=16)
    camera_share: float = Field(0.3, ge=0, le=1)
    noise: tuple[float, float] | None = None
    other_sites_share: float = Field(0.12, ge=0, le=1)
    noise_range: NoiseRange = "any"


class Run(BaseModel):
    """One training command, and how far it has come."""

    command: str
    recipe: Recipe
    step: int = 0
    seconds: float = 0
    validation_psnr: float | None = None

    @property
    def progress(self) -> float:
        minutes, steps = self.recipe.minutes, self.recipe.steps
        return max(
            self.seconds / (60 * minutes) if minutes else 0, self.step / steps if steps else 0
        )


class Checkpoint(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    version: Literal[1, 2] = 2
    architecture: AnyArchitecture
    weights: dict[str, torch.Tensor]
    covariance: torch.Tensor
    runs: list[Run]
    """Every run that shaped these weights, oldest first."""
    earlier_commands: tuple[str, ...] = ()
    earlier_pattern: str = ""
    """Both are those of the exported model that the first run started from."""
    optimiser: dict[str, Any] | None = None
    """Dropped when a run finishes."""

    @property
    def pattern(self) -> str:
        return self.runs[-1].recipe.cfa if self.runs else self.earlier_pattern

    def network(self) -> AnyNetwork:
        network = untrained(self.architecture)
        network.load_state_dict(self.weights)
        return network

    def save(self, path: Path) -> None:
        with replacing(path) as stream:
            torch.save(self.model_dump() | {"version": VERSION}, stream)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        try:
            contents = torch.load(path, map_location="cpu", weights_only=True)
            if isinstance(contents, dict) and contents.get("version", VERSION) > VERSION:
                raise ConfigError(
                    f"{path}: a newer release wrote this checkpoint. Upgrade isp-sdk."
                )
            return cls.model_validate(contents)
        except FileNotFoundError as error:
            raise ConfigError(f"{path}: no such checkpoint. Check the name.") from error
        except (OSError, RuntimeError, EOFError, pickle.UnpicklingError, ValidationError) as error:
            raise ConfigError(
                f"{path}: not a whole checkpoint. Name a .pt file that `isp train` wrote."
            ) from error
