"""Each step's batch, on the device that trains."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from isp_sdk.core.threads import available_threads, single_threaded_blas
from isp_sdk.tools.training.batches import CropSource

_POOL_BYTES = 2 << 30  # enough that a crop seldom returns while the momentum still holds it


class _BySteps(Dataset[list[Tensor]]):
    def __init__(self, source: CropSource) -> None:
        self._source = source

    @single_threaded_blas
    def __getitem__(self, step: int) -> list[Tensor]:
        return list(map(torch.from_numpy, self._source.batch(step)))


def batches(
    source: CropSource, first_step: int, device: torch.device
) -> Iterator[Sequence[Tensor]]:
    """Without end. A GPU leaves the other cores free, so they simulate the crops."""
    recipe, on_gpu = source.recipe, device.type == "cuda"
    cv2.setNumThreads(1)  # crops are small, and a forked worker would lack its threads
    loader = DataLoader(
        _BySteps(source),
        batch_size=None,
        sampler=count(first_step, recipe.reuse),
        num_workers=(available_threads() - 1) * on_gpu,
        pin_memory=on_gpu,
    )
    fresh = ([field.to(device, non_blocking=True) for field in batch] for batch in loader)
    if recipe.reuse == 1:
        return fresh
    return _reused(fresh, recipe.reuse, np.random.default_rng([recipe.seed, first_step]).integers)


def _reused(
    fresh: Iterable[list[Tensor]], times: int, draw: Callable[..., np.ndarray]
) -> Iterator[list[Tensor]]:
    """Crops drawn from the latest batches. Each keeps its place, and so the mix of noise holds."""
    pool: list[Tensor] = []
    for number, batch in enumerate(fresh):
        if not pool:
            kept = max(1, _POOL_BYTES // sum(field.nbytes for field in batch))
            pool = [field.new_empty(kept, *field.shape) for field in batch]
            places = torch.arange(len(batch[0]), device=batch[0].device)
        for store, field in zip(pool, batch, strict=True):
            store[number % kept] = field
        drawn = draw(min(number + 1, kept), size=(times, len(places)))
        for slots in torch.from_numpy(drawn).to(places.device, non_blocking=True):
            yield [store[slots, places] for store in pool]
