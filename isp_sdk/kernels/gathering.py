"""Collects a vector from 16 places."""

from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic

from isp_sdk.kernels import simd
from isp_sdk.kernels.simd import LANES


def _gather(_: Any, array: Any, offsets: Any, start: Any) -> Any:
    vector = simd.vector_of(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data, places = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip((array, offsets), values, strict=False)
        )
        first, result = builder.gep(data, [values[2]]), vector.lanes(None)
        # Plain loads, since the CPU's own instruction takes several times as long on AMD.
        for lane in map(cgutils.int32_t, range(LANES)):
            value = builder.load(builder.gep(first, [builder.load(builder.gep(places, [lane]))]))
            result = builder.insert_element(result, value, lane)
        return result

    return vector(array, offsets, types.intp), generate


gather: Any = intrinsic(_gather)
"""(array, offsets, start): the values at those flat offsets, counted from `start`."""
