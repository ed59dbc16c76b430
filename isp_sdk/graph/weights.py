"""A network's weights, as a graph takes them."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from isp_sdk.graph.tensor import Array, Graph, Tensor, Value


class Weights(NamedTuple):
    """Those of one module, by their names within it."""

    tensors: Mapping[str, Array]
    prefix: str = ""
    stored_in: Graph | None = None
    """A model file holds its weights by name. Its nodes read the large ones there, not a copy."""

    def of(self, name: str) -> Array:
        return self.tensors[self.prefix + name].astype(np.float64)

    def within(self, module: str) -> "Weights":
        return self._replace(prefix=f"{self.prefix}{module}.")

    def whole(self, name: str) -> Value:
        return self.stored_in.stored_tensor(self.prefix + name) if self.stored_in else self.of(name)

    def matrix(self, name: str) -> Value:
        """A 1×1 layer's, as (outputs, inputs)."""
        return (kernel := self.whole(name)).reshape(kernel.shape[0], -1)

    def signs(self, name: str, graph: Graph) -> Tensor:
        """A binary layer's kernel of ±1: (outputs, rows, columns, inputs)."""
        if not self.stored_in:
            return graph.constant(np.where(self.of(name) >= 0, 1, -1), np.int8).astype(np.float32)
        codes, shape = graph.stored_tensor(self.prefix + name), self.of(name).shape
        table = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1) * 2.0 - 1
        signs = graph.node("Gather", [table, codes.astype(np.int32)], (math.prod(shape) // 8, 8))
        return signs.reshape(*shape)
