"""The graphs of model files, which take any size that is a multiple of the alignment."""

from collections.abc import Mapping

from isp_sdk.core.cfa import CFA
from isp_sdk.graph.bmtnet import bmtnet
from isp_sdk.graph.linear import filled_linearly
from isp_sdk.graph.network import NetworkGraph
from isp_sdk.graph.pictures import srgb_decoded, srgb_encoded
from isp_sdk.graph.shrinkage import TokenNoise
from isp_sdk.graph.tensor import Array, Graph
from isp_sdk.graph.tokens import batched, pixels_as_tokens, tokens_as_pixels, unbatched
from isp_sdk.graph.trunk import encoder
from isp_sdk.graph.weights import Weights
from isp_sdk.network.architecture import THUMBNAIL_SIDE, TOKEN, Architecture
from isp_sdk.network.denoising import FOOT, NOISE_CHANNELS, READ_VARIANCE, SHOT
from isp_sdk.network.model_file import Contract, ModelFile, stored_form


def network_alone(shape: Architecture, tensors: Mapping[str, Array]) -> Graph:
    """The torch network's `forward`, with its inputs and its result."""
    graph, weights, side = _started(shape, tensors)
    mosaic = graph.input("mosaic", (1, side + 2 * TOKEN, side + 2 * TOKEN))
    holes, noise, embedding = graph.input("holes", (1, side, side)), None, None
    graph.open_sizes |= {"mosaic": (1, "height + 8", "width + 8"), "holes": (1, "height", "width")}
    graph.open_sizes["pixels"] = 1, "height", "width", shape.channels
    if shape.encoder:
        thumbnail = graph.input("thumbnail", (1, THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3))
        embedding = encoder(weights.within("encoder"), thumbnail.transpose(0, 3, 1, 2))
    if shape.denoising:
        stated = graph.input("noise", (1, side // TOKEN, side // TOKEN, NOISE_CHANNELS))
        graph.open_sizes["noise"] = 1, "height / 4", "width / 4", NOISE_CHANNELS
        tokens = unbatched(stated)
        read = tokens[:, :, READ_VARIANCE] ** 0.5
        noise = TokenNoise(tokens[:, :, SHOT], read, tokens[:, :, FOOT:])
    mosaic, holes = (pixels_as_tokens(batched(plane)) for plane in (mosaic, holes))
    tokens = bmtnet(shape, weights, mosaic, holes, noise, embedding)
    tokens_as_pixels(tokens).transpose(0, 2, 3, 1)
    return graph


def portable_network(
    contract: Contract, tensors: Mapping[str, Array], inpainter: ModelFile | None
) -> Graph:
    """From a gamma-encoded mosaic to RGB, with all that the stages do around a demosaicer."""
    shape, cfa = contract.architecture, CFA.parse(contract.pattern)
    assert isinstance(shape, Architecture)
    graph, weights, side = _started(shape, tensors)
    light = srgb_decoded(graph.input("mosaic", (1, 1, side, side)))
    graph.open_sizes |= {"mosaic": (1, 1, "height", "width"), "pixels": (1, 3, "height", "width")}
    if inpainter:
        light = NetworkGraph.of(inpainter, cfa)(filled_linearly(light, cfa).samples)
    srgb_encoded(NetworkGraph(contract, weights, cfa)(light))
    return graph


def _started(shape: Architecture, tensors: Mapping[str, Array]) -> tuple[Graph, Weights, int]:
    """Also gives the side of the example that the nodes are traced on."""
    graph = Graph(resizable=True)
    graph.stored |= {name: stored_form(name, tensors[name]) for name in shape.weight_shapes()}
    return graph, Weights(tensors, stored_in=graph), 4 * max(shape.alignment, 16)
