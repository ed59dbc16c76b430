"""One step of training: the error, its gradients and the update."""

from collections.abc import Sequence

import torch
from torch import Tensor

from isp_sdk.tools.training.muon import Optimiser
from isp_sdk.tools.training.objective import Objective

_STEPS_BEFORE_RECORDING = 3  # in which kernels are compiled and chosen, and Adam makes its state


class Step:
    def __init__(
        self, objective: Objective, optimiser: Optimiser, picked_share: float, bfloat16: bool
    ) -> None:
        self._objective, self._optimiser = objective, optimiser
        self._picked_share, self._bfloat16 = picked_share, bfloat16

    def __call__(self, batch: Sequence[Tensor], rate: float) -> Tensor:
        """The norm of the gradients, before they are clipped. Reading it waits for the device."""
        return self._update(batch, rate)

    def _update(self, batch: Sequence[Tensor], rate: float | Tensor) -> Tensor:
        network, device = self._objective.network, batch[0].device.type
        network.zero_grad()
        with torch.autocast(device, torch.bfloat16, self._bfloat16, cache_enabled=False):
            loss = self._objective(batch, self._picked_share).loss
        torch.autograd.backward(loss)
        norm = torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
        self._optimiser.step(rate)
        return norm


class ReplayedStep(Step):
    """As one CUDA graph: its thousands of small kernels take longer to launch than to run."""

    def __init__(
        self, objective: Objective, optimiser: Optimiser, picked_share: float, bfloat16: bool
    ) -> None:
        super().__init__(objective, optimiser, picked_share, bfloat16)
        self._graph, self._stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()  # type: ignore[no-untyped-call]
        self._rate, self._norm = torch.zeros((), device="cuda"), torch.zeros(())
        self._inputs: list[Tensor] = []
        self._steps = 0

    def __call__(self, batch: Sequence[Tensor], rate: float) -> Tensor:
        self._rate.fill_(rate)
        self._steps += 1
        if self._steps <= _STEPS_BEFORE_RECORDING:
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                return self._update(batch, self._rate).cpu()
        if not self._inputs:
            self._inputs = [field.clone() for field in batch]
            # The loader's thread goes on pinning memory meanwhile.
            with torch.cuda.graph(self._graph, None, self._stream, "thread_local"):
                self._norm = self._update(self._inputs, self._rate)
        for own, field in zip(self._inputs, batch, strict=True):
            own.copy_(field)
        self._graph.replay()
        return self._norm
