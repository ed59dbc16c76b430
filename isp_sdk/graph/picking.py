"""The predictor, and the windows of the passes that it picks.

Reference: `tests/references/network/packed/picking.py`.
"""

from collections.abc import Callable, Sequence

import numpy as np

from isp_sdk.graph.operators import at_least, gelu, softplus
from isp_sdk.graph.products import dense
from isp_sdk.graph.tensor import UNKNOWN, Tensor, indices
from isp_sdk.graph.weights import Weights
from isp_sdk.network.architecture import PICKING_RAMP, PREDICTOR_WIDTH

_BATCH = 32  # windows, whose tokens stay in the cache through all of their passes


def picking_weights(weights: Weights, normed_trunk: Tensor, contrast: Tensor) -> Tensor:
    """From windows, how much the picked passes count in each: windows × 1 × 1."""

    def layer(name: str, features: Tensor) -> Tensor:
        return dense(features, weights.of(f"{name}.weight"), weights.of(f"{name}.bias"))

    embedded = gelu(layer("embed", normed_trunk))
    is_own, hidden = np.arange(PREDICTOR_WIDTH) < PREDICTOR_WIDTH // 2, weights.of("hidden.weight")
    shared = dense(embedded.mean(1), hidden * ~is_own, weights.of("hidden.bias"))
    scores = layer("score", gelu(dense(embedded, hidden * is_own) + shared))
    benefit: Tensor = (softplus(scores) * contrast).mean(1)
    low, high = PICKING_RAMP
    price: float = weights.of("price").item()
    return ((benefit * (1 / price) - low) * (1 / (high - low))).clip(0, 1)


def where_picked(
    passes: Callable[..., Tensor], windows: Sequence[Tensor], weights: Tensor
) -> Tensor:
    """`passes(*windows)`, times their `weights`.

    An accelerator wants fixed shapes, so it runs all windows. A CPU runs only those that count.
    """
    graph = weights.graph
    if not graph.for_cpu:
        return passes(*windows) * weights

    def integers(operator: str, *inputs: Tensor | int, shape: Sequence[int] = (1,)) -> Tensor:
        given = [each if isinstance(each, Tensor) else indices(each) for each in inputs]
        return graph.node(operator, given, shape, np.int64)

    is_picked = (1 - at_least(-weights, 0)).reshape(-1).astype(np.int64)
    picked = integers("NonZero", is_picked, shape=(1, UNKNOWN))
    count = graph.node("Shape", [picked], (1,), np.int64, start=1)
    # The last batch is filled up with the first window, so there is always one.
    filling = np.zeros((1, _BATCH), np.int64)
    filled = graph.node("Concat", [picked, filling], picked.shape, np.int64, axis=1)
    end = integers("Mul", integers("Add", integers("Div", count, _BATCH), 1), _BATCH)
    whole = integers("Slice", filled, 0, end, 1, shape=picked.shape)
    batches = graph.node("Reshape", [whole, indices(-1, _BATCH)], (UNKNOWN, _BATCH), np.int64)

    body = graph.nested(
        lambda batch: passes(*(each.take(batch, 0) for each in windows)),
        graph.fresh("batch", (_BATCH,), np.int64),
    )
    shape = body.outputs[0].shape[1:]
    results = graph.node("Scan", [batches], (UNKNOWN, _BATCH, *shape), body=body, num_scan_inputs=1)
    results = graph.node("Reshape", [results, indices(-1, *shape)], (UNKNOWN, *shape))
    # A window that is not picked gets another's result, which its weight of 0 removes.
    axis = graph.constant(0, np.int64)
    places = graph.node("CumSum", [is_picked, axis], is_picked.shape, np.int64, exclusive=1)
    return results.take(places, 0) * weights
