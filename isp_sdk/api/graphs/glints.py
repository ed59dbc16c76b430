"""The graph of `glints`, which follows `filters.glints.whiten_glints`."""

from functools import reduce

import numpy as np

from isp_sdk.filters.glints import BORDER_WEIGHT, BRIGHT, FAINTEST, REACH, SMOOTH, SPECK
from isp_sdk.graph.operators import concatenate, convolve, maximum
from isp_sdk.graph.pictures import repeated
from isp_sdk.graph.tensor import Tensor
from isp_sdk.pipeline.graph_step import GraphSource, GraphStep
from isp_sdk.stages import Glints


def glints(stage: Glints, source: GraphSource) -> GraphStep:
    cfa, white, pixels = source.metadata.captured_cfa, source.metadata.scale, source.samples
    if not (cfa and stage.prepare(source.frameless()).resample):
        return GraphStep(pixels)
    red, green, blue = (pixels[:, colour : colour + 1] for colour in range(3))
    darkness = maximum(-green, -blue)  # negated, since accelerators have Max and no Min
    cyan = -darkness
    own = _moved(cyan, 0, 0).clip(FAINTEST * white)

    border = np.pad(np.zeros((2 * REACH - 1,) * 2), 1, constant_values=1 / (8 * REACH))[None, None]
    ways = [way for step in range(-REACH, REACH) for way in ((-REACH, step), (step, REACH))]
    lines = (-maximum(_moved(darkness, y, x), _moved(darkness, -y, -x)) for y, x in ways)
    surroundings = reduce(maximum, lines, convolve(cyan, BORDER_WEIGHT * border))
    weight = _ramp(surroundings / own, SMOOTH, SPECK) * _ramp(own, FAINTEST * white, BRIGHT * white)
    expected = -maximum(_moved(green + blue, 0, 0) * -0.5, own * -1.25)
    lacking = expected - convolve(cyan - red, border).clip(0) - _moved(red, 0, 0)
    missing = convolve(weight * lacking.clip(0), np.ones((1, 1, 1, 1)), padding=REACH)

    # Where red was measured, the other two come down. Elsewhere red goes up.
    red_sites = (cfa.colours(*cfa.shape) == 0) & ~cfa.holes(*cfa.shape)
    lowered = missing * repeated(red_sites, pixels)
    return GraphStep(concatenate([red + missing, green, blue]) - lowered, halo=REACH)


def _moved(plane: Tensor, down: int, across: int) -> Tensor:
    """The neighbour at this offset, for each pixel that is `REACH` or more from the edge."""
    height, width = plane.shape[2:]
    return plane[
        :, :, REACH + down : height - REACH + down, REACH + across : width - REACH + across
    ]


def _ramp(values: Tensor, start: float, end: float) -> Tensor:
    return ((values - start) * (1 / (end - start))).clip(0, 1)
