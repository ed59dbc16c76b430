"""The shape of a network: what torch builds, a model file states and the packed engine runs."""

import math
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from isp_sdk.cfa import FAMILIES

TOKEN = 4
"""A token is one 4×4 tile of the mosaic, so the network never has to learn the phase."""
WINDOW = 4
"""Scans and attention run in windows of this many tokens a side."""
TRUNK_WIDTH = 64
SCAN_DIRECTIONS = 4
SCAN_STATE = 8
HEAD_WIDTH = 16
CONTRAST_FLOOR = 0.03
"""Added to a token's contrast, so that quantisation noise is not blown up to full scale."""
LEAK = 0.1
NORM_EPSILON = 1e-5
ATTENTION_CUT = math.log(4)
"""A key counts if its softmax weight is at least a quarter of the row's largest."""

Block = Literal["conv", "bmt", "bmt_shifted"]
Blocks = Annotated[tuple[Block, ...], Field(min_length=1, max_length=8)]


class Architecture(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    task: Literal["inpaint", "demosaic"]
    family: Literal["quad", "bayer"]
    reach: int = Field(ge=1, le=TOKEN, description="Pixels around a token that filters see.")
    width: Literal[64] = Field(description="Channels of the binary trunk.")
    probes: int = Field(ge=16, le=256, multiple_of=16, description="Responses fed to the trunk.")
    filters: int = Field(ge=16, le=512, multiple_of=16, description="Steered filters a pass.")
    feedback: int = Field(ge=16, le=256, multiple_of=16, description="Width between passes.")
    passes: tuple[Blocks, ...] = Field(min_length=1, max_length=32)

    @property
    def channels(self) -> int:
        """Values given for each pixel."""
        return 3 if self.task == "demosaic" else 1

    @property
    def patch(self) -> int:
        return TOKEN + 2 * self.reach

    @property
    def alignment(self) -> int:
        """In pixels. Sizes and tile origins are multiples of it."""
        windowed = any(block != "conv" for blocks in self.passes for block in blocks)
        return TOKEN * (WINDOW if windowed else 1)

    @property
    def halo(self) -> int:
        """Pixels beyond an aligned region that can change the result inside it."""
        tokens = 0
        for blocks in reversed(self.passes):
            for block in reversed(blocks):
                if block != "conv":
                    tokens += (window_shift(block) - tokens) % WINDOW
                tokens += 1  # every block has one 3×3 convolution
            tokens += 1  # the feedback convolution or, in the first pass, the patch
        return tokens * TOKEN

    def unmeasured(self) -> NDArray[np.bool_]:
        """(sites of a token, channels): the values that a sensor without holes still lacks."""
        if self.task == "inpaint":
            return np.zeros((TOKEN * TOKEN, 1), np.bool_)
        colours = FAMILIES[self.family].colours(TOKEN, TOKEN).reshape(-1, 1)
        return np.not_equal(colours, np.arange(3))

    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        """Every tensor of a model file. Layers are (outputs, rows, columns, inputs)."""
        samples, outputs = self.patch**2, TOKEN * TOKEN * self.channels
        shapes: dict[str, tuple[int, ...]] = {
            "analysis": (samples, 1, self.patch, self.patch),
            "base": (outputs, 1, self.patch, self.patch),
            "deviation": (1,),
            "context.weight": (self.width, 1, 1, 3 + TOKEN * TOKEN),
        }
        for index, blocks in enumerate(self.passes):
            inputs = samples - 3 + (self.feedback if index else 0)
            own = {
                "respond.weight": (self.filters + self.probes, 1, 1, inputs),
                "sense.weight": (self.width, 1, 1, self.probes),
                "contrast_weight": (self.width,),
                "gate.weight": (self.filters, 1, 1, self.width),
                "gate_bias": (self.filters,),
                "correct.weight": (outputs, 1, 1, self.filters),
            }
            if index:
                own["feedback.weight"] = (self.feedback, 3, 3, outputs)
            for position, block in enumerate(blocks):
                own |= {
                    f"blocks.{position}.{n}": s for n, s in _block_shapes(block, self.width).items()
                }
            shapes |= {f"passes.{index}.{name}": shape for name, shape in own.items()}
        return shapes


def _block_shapes(block: Block, width: int) -> dict[str, tuple[int, ...]]:
    half = width // 2
    shapes: dict[str, tuple[int, ...]] = {}
    layers = {"conv": (width, 3, width)}
    if block != "conv":
        heads = half // HEAD_WIDTH
        shapes = {
            "mamba.log_rate": (SCAN_DIRECTIONS,),
            "mamba.skip": (half,),
            "swin.sharpness": (heads,),
            "swin.position_bias": (heads * (2 * WINDOW - 1) ** 2,),
        }
        layers = {
            "mamba.expand": (2 * half, 1, half),
            "mamba.local": (half, 3, half),
            "mamba.step": (SCAN_DIRECTIONS, 1, half),
            "mamba.select": (2 * SCAN_DIRECTIONS * SCAN_STATE, 1, half),
            "mamba.project": (half, 1, half),
            "swin.qkv": (3 * half, 1, half),
            "swin.project": (half, 1, half),
            "swin.widen": (2 * half, 1, half),
            "swin.narrow": (half, 1, 2 * half),
        }
    for name, (outputs, size, inputs) in layers.items():
        shapes[f"{name}.signs"] = (outputs, size, size, inputs)
        shapes[f"{name}.threshold"] = (inputs,)
        shapes[f"{name}.scale"] = shapes[f"{name}.bias"] = (outputs,)
    return shapes


def window_shift(block: Block) -> int:
    return WINDOW // 2 if block == "bmt_shifted" else 0


def relative_offsets() -> NDArray[np.intp]:
    """[i, j] numbers the offset from token j to token i of a window."""
    rows, columns = np.divmod(np.arange(WINDOW * WINDOW), WINDOW)
    position = rows * (2 * WINDOW - 1) + columns
    return np.asarray(position[:, None] - position + position[-1])
