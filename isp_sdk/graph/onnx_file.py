"""From a `Graph` to an ONNX model. This alone needs the onnx package."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from isp_sdk.graph.flattening import flatten
from isp_sdk.graph.packing import pack_constants
from isp_sdk.graph.products import spell_out_products
from isp_sdk.graph.strips import in_strips
from isp_sdk.graph.tensor import UNKNOWN, Array, Body, Graph, Tensor

OPSET = 17


def to_model(graph: Graph, output: str, properties: Mapping[str, str]) -> onnx.ModelProto:
    """The last node's result becomes the first output. Every stated shape is checked."""
    body, results = graph.body, {output: graph.body.nodes[-1].outputs[0], **graph.outputs}
    body.outputs = [replace(result, name=name) for name, result in results.items()]
    for result, named in zip(results.values(), body.outputs, strict=True):
        graph.add("Identity", [result], [named])
    body.inputs = list(graph.inputs.values())
    body.prune()
    if graph.for_cpu:
        for rewrite in (flatten, in_strips):
            rewrite(
                graph, body, {n: graph.constant(v, v.dtype) for n, v in _constants(graph).items()}
            )
            body.prune()
        spell_out_products(graph)
        pack_constants(graph, _initializers(graph))

    main, constants = _to_proto(body, "camera"), _initializers(graph)
    # An input that is also an initializer may be left out.
    named_values = constants | graph.stored | ({} if graph.for_camera else graph.defaults)
    main.initializer.extend(numpy_helper.from_array(v, name) for name, v in named_values.items())
    if graph.resizable:
        del main.value_info[:]
        for end in (*main.input, *main.output):
            if sizes := graph.open_sizes.get(end.name):
                end.CopyFrom(helper.make_tensor_value_info(end.name, onnx.TensorProto.FLOAT, sizes))
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(
        main,
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="isp-sdk",
    )
    helper.set_model_props(model, dict(properties))
    onnx.checker.check_model(model, full_check=True)
    if graph.for_cpu:
        _drop_inner_shapes(model.graph)
    return model


def _drop_inner_shapes(graph: onnx.GraphProto) -> None:
    """And the nodes' names. They take a tenth of the file, and a runtime does without them."""
    del graph.value_info[:]
    for node in graph.node:
        node.ClearField("name")
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _drop_inner_shapes(attribute.g)


def _constants(graph: Graph) -> dict[str, Array]:
    stored = graph.constants.items()
    return {name: np.frombuffer(data, kind).reshape(shape) for (kind, shape, data), name in stored}


def _initializers(graph: Graph) -> dict[str, Array]:
    """The constants that a node reads, and none gives."""
    nodes = graph.body.nodes
    wanted = set[str]().union(*(node.reads for node in nodes)) - graph.body.tensors.keys()
    return {name: value for name, value in _constants(graph).items() if name in wanted}


def _to_proto(body: Body, name: str) -> onnx.GraphProto:
    nodes = [
        helper.make_node(
            node.operator,
            node.inputs,
            [each.name for each in node.outputs],
            node.outputs[0].name,
            **{key: _attribute(key, value) for key, value in node.attributes.items()},
        )
        for node in body.nodes
    ]
    ends = {each.name for each in body.outputs}
    inner = (each for node in body.nodes for each in node.outputs if each.name not in ends)
    inputs, outputs, stated = (
        list(map(_value_info, t)) for t in (body.inputs, body.outputs, inner)
    )
    return helper.make_graph(nodes, name, inputs, outputs, value_info=stated)


def _attribute(name: str, value: Any) -> Any:
    if isinstance(value, Body):
        return _to_proto(value, name)
    return helper.np_dtype_to_tensor_dtype(value) if isinstance(value, np.dtype) else value


def _value_info(tensor: Tensor) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(tensor.dtype)
    shape = [None if size == UNKNOWN else size for size in tensor.shape]
    return helper.make_tensor_value_info(tensor.name, kind, shape)
