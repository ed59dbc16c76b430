"""python benchmarks/model_sizes.py: each shipped model's weights, operations and commands.

As in the paper, a binary weight counts 1/32 and a binary operation 1/64. An operation is one
multiply-add; norms and activations are not counted.
"""

import math
from pathlib import Path

from isp_sdk.runtime.architecture import SCAN_DIRECTIONS, SCAN_STATE, TOKEN, WINDOW
from isp_sdk.runtime.model_file import ModelFile

TOKENS = (256 // TOKEN) ** 2

for path in sorted((Path(__file__).parent.parent / "models").glob("*.onnx")):
    contract = ModelFile.load(path).contract
    shape = contract.architecture
    tensors = shape.weight_shapes()
    binary = sum(math.prod(size) for name, size in tensors.items() if name.endswith(".signs"))
    floats = sum(math.prod(size) for size in tensors.values()) - binary

    bmt_blocks = sum(block != "conv" for blocks in shape.passes for block in blocks)
    scans = bmt_blocks * SCAN_DIRECTIONS * SCAN_STATE * 3 * shape.width // 2
    attention = bmt_blocks * 2 * WINDOW**2 * shape.width // 2
    operations = TOKENS * (floats + scans + (binary + attention) / 64)
    print(
        f"{path.name}: {path.stat().st_size / 1e6:.2f} MB, {floats:,} float and {binary:,} binary "
        f"weights ({(floats + binary / 32) / 1e6:.3f} M), {operations / 1e9:.2f} G at 256x256, "
        f"halo {contract.halo}"
    )
    for command in contract.commands:
        print(f"    {command}")
