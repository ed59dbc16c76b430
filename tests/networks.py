"""Small networks with random weights throughout, so that every layer shows in the picture."""

import numpy as np
import torch

from isp_sdk.filters.demosaicing.linear import covariance_of
from isp_sdk.network.architecture import Architecture
from isp_sdk.network.denoising import Denoising
from isp_sdk.tools.training.bmtnet.network import Network
from isp_sdk.tools.training.checkpoint import Checkpoint
from isp_sdk.tools.training.export import export_model

OWN_FILTERS = Architecture(
    task="demosaic",
    family="quad",
    reach=4,
    width=64,
    probes=48,
    filters=96,
    feedback=32,
    passes=(("conv",),),
)
ON_A_BANK = OWN_FILTERS.model_copy(
    update={
        "passes": (("conv",), ("bmt",), ("conv",), ("conv",)),
        "picked_passes": 2,
        "bank": True,
        "flat_contrast": 0.0,
        "level": 0.06,
        "denoising": Denoising(smoothing=(2, 0, 0, 0), fading=0.5),
    }
)


def random_network(shape, strength=0.02):
    torch.manual_seed(0)
    network = Network(shape)
    network.fit_linear_part(covariance_of(False))
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.add_(strength * torch.randn_like(parameter))
    return network


def exported(network, path, pattern="hybridevs", **options):
    checkpoint = Checkpoint(
        architecture=network.shape,
        weights=network.state_dict(),
        covariance=torch.tensor(covariance_of(False)),
        runs=[],
        earlier_pattern=pattern,
    )
    export_model(checkpoint, path, **options)
    return path


def in_torch(network, *inputs):
    with torch.no_grad():
        given = (x if x is None else torch.tensor(x).float()[None] for x in inputs)
        return network(*given)[0].numpy()


def rms(values):
    return np.sqrt(np.mean(values**2))
