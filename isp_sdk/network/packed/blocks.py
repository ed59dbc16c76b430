"""The binary trunk's blocks, by their names in an architecture."""

from isp_sdk.network.architecture import GRIDS, Block
from isp_sdk.network.packed.binary import Weights
from isp_sdk.network.packed.conv import ConvBlock
from isp_sdk.network.packed.mamba import BiMamba
from isp_sdk.network.packed.swin import BiSwin


def block_parts(kind: Block, weights: Weights, name: str) -> list[ConvBlock | BiMamba | BiSwin]:
    if kind == "conv":
        return [ConvBlock(weights, name)]
    scan, attention = GRIDS[kind]
    return [BiMamba(weights, f"{name}.mamba", scan), BiSwin.of(weights, f"{name}.swin", attention)]
