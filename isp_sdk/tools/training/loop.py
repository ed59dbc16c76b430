"""The training loop."""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from pathlib import Path

import torch

from isp_sdk.core.cfa import CFA
from isp_sdk.core.errors import IspError
from isp_sdk.tools.training.batches import Batch, CropSource, Example
from isp_sdk.tools.training.bmtnet.network import Network
from isp_sdk.tools.training.checkpoint import AnyNetwork, Checkpoint
from isp_sdk.tools.training.muon import Optimiser
from isp_sdk.tools.training.objective import crop_errors

_log = logging.getLogger(__name__)

_WARM_UP_STEPS = 40
_SAVE_EVERY_SECONDS = 180
_TYPICAL_ERROR = 0.02  # dividing by it brings gradients to the scale of the clipping


def train(
    checkpoint: Checkpoint,
    output: Path,
    examples: Sequence[Example],
    validation: Sequence[Example],
    inpainter: Network | None,
    progress: Callable[[float], None] = lambda fraction: None,
    compiled: bool = False,
) -> None:
    """Carries the checkpoint's last run to its end, saving to `output` on the way."""
    run = checkpoint.runs[-1]
    recipe = run.recipe
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network = checkpoint.network().to(device)
    inpainter = inpainter and inpainter.to(device)
    if compiled:
        _compile_passes(network)
    optimiser = Optimiser(network)
    if checkpoint.optimiser is not None:
        optimiser.load_state_dict(checkpoint.optimiser)
    cfa, covariance = CFA.parse(recipe.cfa), checkpoint.covariance.numpy()
    source = CropSource(
        examples,
        cfa,
        covariance,
        recipe.seed,
        recipe.crops,
        recipe.side,
        recipe.camera_share,
        recipe.noise,
        checkpoint.architecture.denoising,
        recipe.other_sites_share,
        recipe.noise_range,
    )

    def save() -> None:
        if validation:
            frames = map(source.whole, validation, count())
            run.validation_psnr = _psnr(frames, network, inpainter)
            _log.info("step %d: %.3f dB on the validation photos", run.step, run.validation_psnr)
        checkpoint.weights = {name: value.cpu() for name, value in network.state_dict().items()}
        checkpoint.optimiser = optimiser.state_dict() if run.progress < 1 else None
        checkpoint.save(output)

    save()  # an unwritable folder should fail now, not after the first minutes
    bfloat16 = _has_fast_bfloat16(device)
    started = time.monotonic() - run.seconds
    saved_at = run.seconds
    while run.progress < 1:
        torch.manual_seed(hash((recipe.seed, run.step)))  # for the quadtree's random choices
        with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
            loss = crop_errors(source.batch(run.step), network, inpainter).mean() / _TYPICAL_ERROR
        network.zero_grad()
        torch.autograd.backward(loss)
        if not torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0).isfinite():
            raise IspError(
                f"Training diverged at step {run.step}. Start again with a lower --rate."
            )
        optimiser.step(recipe.rate * min((run.step + 1) / _WARM_UP_STEPS, 1) * (1 - run.progress))
        run.step += 1
        run.seconds = time.monotonic() - started
        if run.progress >= 1 or run.seconds - saved_at > _SAVE_EVERY_SECONDS:
            save()
            saved_at = run.seconds
        progress(run.progress)


def _compile_passes(network: AnyNetwork) -> None:
    """Passes of one kind share a graph, so this is far quicker than compiling the whole."""
    torch._dynamo.config.recompile_limit = 32
    for part in network.passes if isinstance(network, Network) else [network]:
        part.compile(dynamic=False)


def _has_fast_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is over ten times slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _psnr(batches: Iterable[Batch], network: AnyNetwork, inpainter: Network | None) -> float:
    with torch.no_grad(), torch.compiler.set_stance("force_eager"):  # the photos' sizes vary
        errors = torch.cat([crop_errors(batch, network, inpainter) for batch in batches])
    return float(-20 * errors.log10().mean())
