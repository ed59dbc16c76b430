"""Puts runs of nodes that work row by row into loops over strips of rows.

A runtime finishes each node before it starts the next, so every map goes out to memory and back.
A strip stays in the cache. The arithmetic is the same, and only its order changes.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from isp_sdk.graph.products import INTEGER_PRODUCT
from isp_sdk.graph.tensor import UNKNOWN, Body, Graph, Node, Shape, Tensor, indices

STRIP_BYTES = 600_000
"""Of the largest tensor in a strip."""
_FEWEST_NODES, _FEWEST_STRIPS = 4, 4

BROADCASTING = {
    "Abs", "Add", "Cast", "Ceil", "Clip", "Div", "Exp", "Floor", "GreaterOrEqual", "HardSigmoid",
    "LayerNormalization", "LeakyRelu", "Log", "Max", "Min", "Mul", "Pow", "Relu", "Round",
    "Sigmoid", "Sqrt", "Sub", "Tanh", "Where",
}  # fmt: skip


class _Local(NamedTuple):
    """A node whose result's strip needs only the same strip of some of its inputs."""

    node: Node
    split: list[Tensor]


def in_strips(graph: Graph, body: Body, known: Mapping[str, Tensor]) -> None:
    """In place, for the body and its branches. `known` are the tensors from outside it."""
    nodes, outer = body.nodes, graph.body
    tensors = {**known, **body.tensors}
    last_read = {name: place for place, node in enumerate(nodes) for name in node.reads}
    last_read |= {each.name: len(nodes) for each in body.outputs}
    fixed = set(graph.constants.values())
    body.nodes, graph.body = [], body
    run: list[_Local] = []
    made, common = set[str](), 0

    def close(place: int) -> None:
        _emit(graph, run, common, {name for name in made if last_read.get(name, 0) >= place})
        run.clear()
        made.clear()

    for place, node in enumerate(nodes):
        for branch in node.bodies if node.operator == "If" else ():
            in_strips(graph, branch, tensors)
        if is_fixed := node.reads <= fixed:  # the runtime folds it
            fixed.update(each.name for each in node.outputs)
        split = None if is_fixed else _split_inputs(node, tensors)
        if split is not None and made & node.reads - {each.name for each in split}:
            close(place)  # it needs the whole of something
        rows = math.gcd(*map(_rows, [*split, *node.outputs])) if split else 1
        if not split or rows < _FEWEST_STRIPS:
            if made & node.reads:
                close(place)
            body.nodes.append(node)  # ahead of the run, which it does not depend on
            continue
        if run and math.gcd(common, rows) < min(common, rows):
            close(place)
        common = math.gcd(common, rows) if run else rows
        run.append(_Local(node, split))
        made.add(node.outputs[0].name)
    close(len(nodes))
    graph.body = outer


def _axis(shape: Shape) -> int:
    """Of the rows: a picture is 1 × channels × H × W, and anything else starts with them."""
    return 2 if len(shape) == 4 and shape[0] == 1 else 0


def _rows(tensor: Tensor) -> int:
    is_map = len(tensor.shape) > 1 and UNKNOWN not in tensor.shape
    return tensor.shape[_axis(tensor.shape)] if is_map else 1


def _split_inputs(node: Node, tensors: Mapping[str, Tensor]) -> list[Tensor] | None:
    """Those of which a strip of the result needs a strip, or None if it needs more."""
    operator, attributes, result = node.operator, node.attributes, node.outputs[0]
    inputs, axis = [tensors[name] for name in node.inputs if name], _axis(result.shape)
    if len(node.outputs) > 1 or _rows(result) == 1 or not inputs:
        return None
    first, from_end = inputs[0], axis - len(result.shape)
    keeps_rows = _axis(first.shape) == axis and _rows(first) == _rows(result)

    def broadcast(candidates: Iterable[Tensor]) -> list[Tensor] | None:
        split = [t for t in candidates if len(t.shape) >= -from_end and t.shape[from_end] > 1]
        return split if all(_axis(t.shape) - len(t.shape) == from_end for t in split) else None

    if operator in BROADCASTING:
        return broadcast(inputs)
    if operator in ("MatMul", INTEGER_PRODUCT):
        return broadcast(inputs if from_end < -2 else [first])
    if operator == "Reshape":
        before = math.prod(first.shape[: _axis(first.shape)])
        return [first] if before == math.prod(result.shape[:axis]) else None
    if operator == "Transpose":
        return [first] if attributes["perm"][axis] == _axis(first.shape) else None
    if operator == "Gather" and attributes.get("axis", 0) == 0:
        return [inputs[1]] if axis == 0 and _rows(inputs[1]) == _rows(result) else None
    if operator == "Concat":
        return broadcast(inputs) if keeps_rows else None
    if operator == "Conv":
        is_mix = tuple(attributes["kernel_shape"]) == (1, 1) and not any(attributes["pads"])
        return [first] if is_mix and keeps_rows else None
    if operator in ("Gather", "Slice", "ReduceMean", "ReduceMax"):
        return [first] if keeps_rows and attributes.get("axis") != axis else None
    return None


def _emit(graph: Graph, run: list[_Local], common: int, wanted: set[str]) -> None:
    """As one Scan, where that is worth its cost."""
    # Inside the loop, reshaping a result would copy it.
    later = [
        node for node, _ in run if node.operator == "Reshape" and node.outputs[0].name in wanted
    ]
    results = [local.node.outputs[0] for local in run]
    size = max((math.prod(each.shape) * each.dtype.itemsize for each in results), default=0)
    counts = [n for n in range(1, common + 1) if common % n == 0]
    count = next((n for n in counts if size / n <= STRIP_BYTES), common)
    if len(run) < _FEWEST_NODES or count < _FEWEST_STRIPS:
        graph.body.nodes += [local.node for local in run]
        return

    strips: dict[str, Tensor] = {}
    made = {each.name for each in results}
    given = {t.name: t for local in run for t in local.split if t.name not in made}
    for each in (*given.values(), *results):
        shape = list(each.shape)
        shape[_axis(each.shape)] //= count
        strips[each.name] = replace(each, name=graph.fresh("strip", ()).name, shape=tuple(shape))
    body = Body(inputs=[strips[name] for name in given])
    for node, split in run:
        own, names = strips[node.outputs[0].name], {each.name for each in split}
        inputs = [strips[name].name if name in names else name for name in node.inputs]
        if node.operator == "Reshape":
            inputs[1] = graph.constant(indices(*own.shape), np.int64).name
        body.nodes.append(node._replace(inputs=tuple(inputs), outputs=(own,)))
    wanted = wanted.union(*(node.reads for node in later)) - {n.outputs[0].name for n in later}
    kept = [each for each in results if each.name in wanted]
    body.outputs = [strips[each.name] for each in kept]
    body.prune()

    stacks = [graph.fresh("strips", (count, *each.shape), each.dtype) for each in body.outputs]
    stacked = [_stacked(whole, count, strips[name].shape) for name, whole in given.items()]
    graph.add("Scan", stacked, stacks, body=body, num_scan_inputs=len(stacked))
    for whole, stack in zip(kept, stacks, strict=True):
        if (planes := _planes(whole)) > 1:
            stack = stack.reshape(count, planes, -1).transpose(1, 0, 2)
        graph.add("Reshape", [stack, indices(*whole.shape)], [whole])
    graph.body.nodes += later


def _planes(tensor: Tensor) -> int:
    return math.prod(tensor.shape[: _axis(tensor.shape)])


def _stacked(whole: Tensor, count: int, strip: Shape) -> Tensor:
    if (planes := _planes(whole)) > 1:
        whole = whole.reshape(planes, count, -1).transpose(1, 0, 2)
    return whole.reshape(count, *strip)
