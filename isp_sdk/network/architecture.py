"""The shape of a network: what torch builds, a model file states and the packed engine runs."""

import math
from typing import Annotated, ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

from isp_sdk.core.cfa import FAMILIES
from isp_sdk.network.denoising import NEIGHBOURS, NOISE_FEATURES, Denoising, Noise

TOKEN = 4
"""A token is one 4×4 tile of the mosaic, so the network never has to learn the phase."""
WINDOW = 4
"""Scans and attention run in windows of this many tokens a side."""
TRUNK_WIDTH = 64
SCAN_STATE = 8
HEAD_WIDTH = 16
CONTRAST_FLOOR = 0.03
"""Added to a token's contrast, so that quantisation noise is not blown up to full scale."""
LEAK = 0.1
NORM_EPSILON = 1e-5
ATTENTION_CUT = math.log(4)
"""A key counts if its softmax weight is at least a quarter of the row's largest."""

GELU_SLOPE = 1.702
"""GELU is x·sigmoid(1.702·x), to within 0.02."""
QUADRANT_HANDICAP = 1e-5
"""Taken off each further quadrant's score. Binary scores tie, and rounding must not decide."""
THUMBNAIL_SIDE = 64
ENCODER_LEVELS = 3
FULL_PASSES = 2
"""The float filters of later passes leave flat tokens out."""
PREDICTOR_WIDTH = 16
PICKING_RAMP = 0.8, 1.2
"""The worths between which a window's picked passes fade in, so that nothing switches."""

Block = Literal[
    "conv",
    "bmt",
    "bmt_shifted",
    "quadtree",
    "quadtree_nw",
    "quadtree_ne",
    "quadtree_se",
    "quadtree_sw",
]
Blocks = Annotated[tuple[Block, ...], Field(min_length=1, max_length=8)]


class Grid(NamedTuple):
    """Windows of `side` tokens, the first of which overhangs the map by `top` and `left`."""

    side: int
    top: int = 0
    left: int = 0

    @property
    def shifted(self) -> bool:
        return self.top > 0

    @property
    def directions(self) -> int:
        """A quadtree is scanned both ways; a plain window both ways by rows and by columns."""
        return 4 if self.side == WINDOW else 2


_PLAIN, _SHIFTED = Grid(WINDOW), Grid(WINDOW, WINDOW // 2, WINDOW // 2)
GRIDS: dict[Block, tuple[Grid, Grid]] = {
    "bmt": (_PLAIN, _PLAIN),
    "bmt_shifted": (_SHIFTED, _SHIFTED),
    "quadtree": (Grid(2 * WINDOW), _PLAIN),
    "quadtree_nw": (Grid(2 * WINDOW, 1, 1), _SHIFTED),
    "quadtree_ne": (Grid(2 * WINDOW, 1, 7), _SHIFTED),
    "quadtree_se": (Grid(2 * WINDOW, 7, 7), _SHIFTED),
    "quadtree_sw": (Grid(2 * WINDOW, 7, 1), _SHIFTED),
}
"""Bi-Mamba's and Bi-Swin's. A quadtree's windows move by an eighth, along one of the diagonals."""


class Architecture(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    task: Literal["inpaint", "demosaic"]
    family: Literal["quad", "bayer"]
    reach: Literal[2, 4] = Field(description="Pixels around a token that filters see.")
    width: Literal[64] = Field(description="Channels of the binary trunk.")
    probes: int = Field(ge=16, le=256, multiple_of=16, description="Responses fed to the trunk.")
    filters: int = Field(ge=16, le=512, multiple_of=16, description="Steered filters a pass.")
    feedback: int = Field(ge=16, le=256, multiple_of=16, description="Width between passes.")
    passes: tuple[Blocks, ...] = Field(min_length=1, max_length=32)
    encoder: bool = Field(False, description="Whether a global encoder feeds each scan's B.")
    flat_contrast: float = Field(0.07, ge=0, le=1, description="Under it, a token is flat.")
    views: Literal[1, 4] = Field(1, description="Symmetries of the pattern that are averaged.")
    denoising: Denoising | None = Field(None, exclude_if=lambda value: value is None)
    bank: bool = Field(False, description="Whether all passes share the filters of the detail.")
    picked_passes: int = Field(0, ge=0, description="The last ones run only in picked windows.")
    level: float | None = Field(None, gt=0, description="To which a smooth gain lifts regions.")

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.denoising and not (
            self.task == "demosaic" and len(self.passes) == len(self.denoising.smoothing)
        ):
            raise ValueError("only a demosaicer denoises, and each pass states its smoothing")
        if (self.bank or self.level) and not (self.denoising and self.flat_contrast == 0):
            raise ValueError("a bank and a level are for a network that denoises flat tokens too")
        first = self.full_passes
        if self.picked_passes and not (
            self.bank
            and first > 0
            and set(self.passes[first:]) == {("conv",)}
            and not any(self.smoothing[first:])
        ):
            raise ValueError("picked passes follow a full one, on a bank, and only convolve")
        return self

    @property
    def full_passes(self) -> int:
        """How many run on the whole map."""
        return len(self.passes) - self.picked_passes

    @property
    def feedback_reach(self) -> int:
        """Pixels around a token in which a pass sees the correction so far."""
        return TOKEN // 2 if self.bank else TOKEN

    @property
    def smoothing(self) -> tuple[int, ...]:
        """After each pass, how many tokens away colours are averaged; 0 for none."""
        return self.denoising.smoothing if self.denoising else (0,) * len(self.passes)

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
        sides = [GRIDS[block][0].side for block in self.blocks if block != "conv"]
        return TOKEN * max([*sides, WINDOW if self.picked_passes or self.level else 1])

    @property
    def blocks(self) -> list[Block]:
        return [block for blocks in self.passes for block in blocks]

    @property
    def halo(self) -> int:
        """Pixels beyond an aligned region that can change the result inside it."""
        return TOKEN * max(self._reach(axis, way) for axis in (1, 2) for way in (1, -1))

    def _reach(self, axis: int, way: int) -> int:
        tokens = int(self.picked_passes > 0)  # they see the tokens around their window, once
        full = list(zip(self.passes, self.smoothing, strict=True))[: self.full_passes]
        for blocks, spacing in reversed(full):
            tokens += spacing
            for block in reversed(blocks):
                if block != "conv":
                    tokens += max((way * g[axis] - tokens) % g.side for g in GRIDS[block])
                tokens += 1  # every block has one 3×3 convolution
            tokens += 1  # the feedback convolution or, in the first pass, the patch
        return tokens

    def fills_holes(self, noise: Noise) -> bool:
        """Whether least squares take the inpainter's place, which takes noise for detail."""
        return bool(self.level or (self.denoising and not noise.is_faint))

    def unmeasured(self) -> NDArray[np.bool_]:
        """(sites of a token, channels): the values that a sensor without holes still lacks."""
        if self.task == "inpaint":
            return np.zeros((TOKEN * TOKEN, 1), np.bool_)
        colors = FAMILIES[self.family].colours(TOKEN, TOKEN).reshape(-1, 1)
        return np.not_equal(colors, np.arange(3))

    def response_inputs(self, index: int) -> int:
        """Of a pass's own filters: the detail, unless the bank has that, and then the feedback."""
        return (0 if self.bank else self.patch**2 - 3) + (self.feedback if index else 0)

    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        """Every tensor of a model file. Layers are (outputs, rows, columns, inputs)."""
        samples, outputs = self.patch**2, TOKEN * TOKEN * self.channels
        shapes: dict[str, tuple[int, ...]] = {
            "analysis": (samples, 1, self.patch, self.patch),
            "base": (outputs, 1, self.patch, self.patch),
            "deviation": (1,),
            "context.weight": (self.width, 1, 1, 3 + TOKEN * TOKEN),
        }
        responses, seen = self.filters + self.probes, TOKEN + 2 * self.feedback_reach
        if self.bank:
            shapes["bank.weight"] = (responses, 1, 1, samples - 3)
        if self.picked_passes:
            shapes |= _within("predictor", _predictor_shapes())
        for index, blocks in enumerate(self.passes):
            own = {
                "sense.weight": (self.width, 1, 1, self.probes),
                "contrast_weight": (self.width,),
                "gate.weight": (self.filters, 1, 1, self.width),
                "gate_bias": (self.filters,),
                "correct.weight": (outputs, 1, 1, self.filters),
            }
            if inputs := self.response_inputs(index):
                own["respond.weight"] = (responses, 1, 1, inputs)
            if index:
                window = (seen, seen, self.channels) if self.bank else (3, 3, outputs)
                own["feedback.weight"] = (self.feedback, *window)
            if self.smoothing[index]:
                own["smoothing.axes"] = own["smoothing.log_stopping"] = (9,)
                own["smoothing.gate"] = (3, self.width)
                own["smoothing.spread"] = (outputs, 3 * len(NEIGHBOURS))
            for position, block in enumerate(blocks):
                own |= _within(f"blocks.{position}", _block_shapes(block, self.encoder))
            shapes |= _within(f"passes.{index}", own)
        if self.denoising:
            del shapes["base"]  # the synthesis takes its place
            shapes["shrinkage.synthesis"] = (outputs, samples)
            shapes["shrinkage.noise_gains"] = (3, samples - 3)
            shapes["shrinkage.base_caution"] = shapes["shrinkage.detail_caution"] = (samples - 3,)
            shapes["shrinkage.context"] = (self.width, NOISE_FEATURES)
        return shapes | (_within("encoder", _encoder_shapes()) if self.encoder else {})


class PaperArchitecture(BaseModel):
    """The published U shape. ONNX Runtime alone runs it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    task: Literal["demosaic"]
    family: Literal["quad", "bayer"]
    widths: tuple[Annotated[int, Field(ge=32, le=512, multiple_of=32)], ...] = Field(
        min_length=2, max_length=5, description="Channels at each level, from the finest."
    )

    channels: ClassVar = 3
    encoder: ClassVar = True
    views: ClassVar = 1
    denoising: ClassVar = None
    level: ClassVar = None
    halo: ClassVar = 32
    """A compromise: the scans reach across a whole tile, so tiles never quite agree."""

    @property
    def alignment(self) -> int:
        return 4 << len(self.widths)  # the coarsest level's scans go in chunks of 8 × 8

    def fills_holes(self, noise: Noise) -> bool:
        return False


AnyArchitecture = Architecture | PaperArchitecture
Shapes = dict[str, tuple[int, ...]]


def _within(module: str, shapes: Shapes) -> Shapes:
    return {f"{module}.{name}": shape for name, shape in shapes.items()}


def _predictor_shapes() -> Shapes:
    return {
        "embed.weight": (PREDICTOR_WIDTH, TRUNK_WIDTH),
        "embed.bias": (PREDICTOR_WIDTH,),
        "hidden.weight": (PREDICTOR_WIDTH, PREDICTOR_WIDTH),
        "hidden.bias": (PREDICTOR_WIDTH,),
        "score.weight": (1, PREDICTOR_WIDTH),
        "score.bias": (1,),
        "price": (1,),
    }


def _encoder_shapes() -> Shapes:
    shapes: Shapes = {
        "stem.weight": (TRUNK_WIDTH, 3, TOKEN, TOKEN),
        "stem.bias": (TRUNK_WIDTH,),
        "head": (TRUNK_WIDTH, TRUNK_WIDTH),
    }
    for level in range(ENCODER_LEVELS):
        shapes |= _within(f"blocks.{level}", _block_shapes("conv", guided=False))
    return shapes


def _block_shapes(block: Block, guided: bool) -> Shapes:
    half = TRUNK_WIDTH // 2
    shapes: Shapes = {}
    layers = {"conv": (TRUNK_WIDTH, 3, TRUNK_WIDTH)}
    if block != "conv":
        heads, grid = half // HEAD_WIDTH, GRIDS[block][0]
        shapes = {
            "mamba.log_rate": (grid.directions,),
            "mamba.skip": (half,),
            "swin.sharpness": (heads,),
            "swin.position_bias": (heads * (2 * WINDOW - 1) ** 2,),
        }
        layers = {
            "mamba.expand": (2 * half, 1, half),
            "mamba.local": (half, 3, half),
            "mamba.step": (grid.directions, 1, half),
            "mamba.select": (2 * grid.directions * SCAN_STATE, 1, half),
            "mamba.project": (half, 1, half),
            "swin.qkv": (3 * half, 1, half),
            "swin.project": (half, 1, half),
            "swin.widen": (2 * half, 1, half),
            "swin.narrow": (half, 1, 2 * half),
        }
        if grid.side > WINDOW:
            for name, outputs in {"embed": half, "hidden": half, "score": 1}.items():
                layers[f"mamba.quadtree.{name}"] = (outputs, 1, half)
        if guided:
            layers["mamba.adapter"] = (grid.side**2, 1, TRUNK_WIDTH)
            shapes["mamba.guide_weight"] = (grid.directions * SCAN_STATE,)
    for name, (outputs, size, inputs) in layers.items():
        shapes[f"{name}.signs"] = (outputs, size, size, inputs)
        shapes[f"{name}.threshold"] = (inputs,)
        shapes[f"{name}.scale"] = shapes[f"{name}.bias"] = (outputs,)
    return shapes


def quadtree_orders() -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The coarse order, as places in the window; and the fine one, as places in the coarse.

    Coarse walks each quadrant by rows. Fine walks each of its four sub-windows in turn.
    """
    places = np.arange(4 * WINDOW * WINDOW)
    coarse = places.reshape(2, WINDOW, 2, WINDOW).swapaxes(1, 2)
    fine = places.reshape(4, 2, WINDOW // 2, 2, WINDOW // 2).swapaxes(2, 3)
    return coarse.ravel(), fine.ravel()


def relative_offsets() -> NDArray[np.intp]:
    """[i, j] numbers the offset from token j to token i of a window."""
    rows, columns = np.divmod(np.arange(WINDOW * WINDOW), WINDOW)
    position = rows * (2 * WINDOW - 1) + columns
    return np.asarray(position[:, None] - position + position[-1])
