"""Teaches the global encoder to describe a photo as a large pretrained network does."""

import logging
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from isp_sdk.core.errors import ConfigError, needing_extra
from isp_sdk.network.architecture import TRUNK_WIDTH
from isp_sdk.network.thumbnail import shrunk
from isp_sdk.tools.training.batches import Example
from isp_sdk.tools.training.bmtnet.encoder import Encoder
from isp_sdk.tools.training.muon import Optimiser
from isp_sdk.tools.training.simulate import unit_range

_log = logging.getLogger(__name__)

_TEACHER_SIDE = 112  # 8 of DINOv2's patches: more than the thumbnail can show anyway
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_BATCH, _EPOCHS, _RATE = 32, 30, 4e-3


def distil(teacher: str, examples: Sequence[Example], held_out: Sequence[Example]) -> Encoder:
    """The target is the teacher's class token, along its principal directions."""
    everything = [*examples, *held_out]
    described = _describe(teacher, everything)
    centred = described - described[: len(examples)].mean(dim=0)
    directions = torch.linalg.svd(centred[: len(examples)]).Vh[:TRUNK_WIDTH]
    targets = centred @ directions.T
    thumbnails = torch.tensor(np.stack([shrunk(unit_range(e.photo)) for e in everything]))

    encoder = Encoder().requires_grad_(True)
    optimiser, steps = Optimiser(encoder), -(-_EPOCHS * len(examples) // _BATCH)
    for step in range(steps):
        chosen = torch.randint(len(examples), (_BATCH,))
        seen = thumbnails[chosen].roll(torch.randint(-3, 4, (2,)).tolist(), (1, 2))
        seen = (seen.flip(2) if step % 2 else seen) * (1 - 0.5 * torch.rand(_BATCH, 1, 1, 1))
        encoder.zero_grad()
        torch.autograd.backward(
            -functional.cosine_similarity(encoder(seen), targets[chosen]).mean()
        )
        optimiser.step(_RATE * (1 - step / steps))
    encoder.requires_grad_(False)
    agreement = functional.cosine_similarity(encoder(thumbnails), targets)
    for name, part in (
        ("training", agreement[: len(examples)]),
        ("validation", agreement[len(examples) :]),
    ):
        if len(part):
            _log.info(
                "the encoder's cosine with its teacher: %.2f on the %s photos", part.mean(), name
            )
    return encoder


def _describe(teacher: str, examples: Sequence[Example]) -> Tensor:
    with needing_extra("distil"):
        from transformers import AutoModel, utils
    utils.logging.disable_progress_bar()
    try:
        network = AutoModel.from_pretrained(teacher).eval()
    except (OSError, ValueError) as error:
        raise ConfigError(
            f"{teacher}: the teacher can't be loaded ({str(error).splitlines()[0]}). "
            "Name a DINOv2 model on the Hugging Face Hub, or its folder."
        ) from error
    size = (_TEACHER_SIDE, _TEACHER_SIDE)
    small = np.stack([cv2.resize(e.photo, size, interpolation=cv2.INTER_AREA) for e in examples])
    pixels = (torch.tensor(small) / 255 - torch.tensor(_IMAGENET_MEAN)) / torch.tensor(
        _IMAGENET_DEVIATION
    )
    with torch.no_grad():
        batches = torch.split(pixels.permute(0, 3, 1, 2), _BATCH)
        return torch.cat([network(pixel_values=batch).pooler_output for batch in batches])
