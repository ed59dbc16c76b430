"""What a training run was asked to do, and how far it has come."""

import math

from pydantic import BaseModel, ConfigDict, Field

from isp_sdk.tools.training.exposures import NoiseRange

_WARM_UP_STEPS = 40
_SETTLING_STEPS = 5000  # a rate that suits the first steps is mostly noise in a long run


class Recipe(BaseModel):
    """The run ends when either budget is spent."""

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
    picked_share: float = Field(0.5, gt=0, le=1)
    reuse: int = Field(1, gt=0)


class Run(BaseModel):
    """One training command."""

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

    @property
    def rate(self) -> float:
        """Of the next step."""
        warm_up = min((self.step + 1) / _WARM_UP_STEPS, 1)
        settling = math.sqrt(1 + self.step / _SETTLING_STEPS)
        return self.recipe.rate * warm_up * (1 - self.progress) / settling
