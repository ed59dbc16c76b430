"""The training loop."""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from pathlib import Path

import torch

from isp_sdk.core.errors import IspError
from isp_sdk.tools.training.batches import Batch, CropSource, Example
from isp_sdk.tools.training.bmtnet.denoising import Shrinkage, Smoothing
from isp_sdk.tools.training.bmtnet.network import Network
from isp_sdk.tools.training.bmtnet.passes import Pass
from isp_sdk.tools.training.checkpoint import Checkpoint
from isp_sdk.tools.training.feed import batches
from isp_sdk.tools.training.muon import Optimiser
from isp_sdk.tools.training.objective import Objective
from isp_sdk.tools.training.step import ReplayedStep, Step

_log = logging.getLogger(__name__)

_SAVE_EVERY_SECONDS = 180
_CHECK_EVERY_STEPS = 32  # between checks, the CPU queues steps ahead of a GPU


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
    # TensorFloat-32 has 10 bits, in which a flat field's detail is no longer zero.
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = compiled
    network = checkpoint.network().to(device)
    objective = Objective(network, inpainter and inpainter.to(device))
    if compiled:
        _compile(objective)
    bfloat16 = _has_fast_bfloat16(device)
    optimiser = Optimiser(network, torch.bfloat16 if bfloat16 else torch.float32)
    if checkpoint.optimiser is not None:
        optimiser.load_state_dict(checkpoint.optimiser)
    source = CropSource(examples, network.shape, checkpoint.covariance.numpy(), recipe)

    def save() -> None:
        if validation:
            frames = map(source.whole, validation, count())
            run.validation_psnr = _psnr(frames, objective)
            _log.info("step %d: %.3f dB on the validation photos", run.step, run.validation_psnr)
        checkpoint.weights = {name: value.cpu() for name, value in network.state_dict().items()}
        checkpoint.optimiser = optimiser.state_dict() if run.progress < 1 else None
        checkpoint.save(output)

    save()  # an unwritable folder should fail now, not after the first minutes
    kind = ReplayedStep if compiled and device.type == "cuda" else Step
    # Compiled for a CPU, float32 has Winograd's convolution, which gains more than bfloat16 does.
    autocast = bfloat16 and not (compiled and device.type == "cpu")
    step = kind(objective, optimiser, recipe.picked_share, autocast)
    feed, saved_at, started = batches(source, run.step, device), run.seconds, None
    while run.progress < 1:
        batch = next(feed)
        torch.manual_seed(hash((recipe.seed, run.step)))  # for the predictors' random choices
        gradient_norm = step(batch, run.rate)
        run.step += 1
        started = started or time.monotonic() - run.seconds  # compiling is not on the budget
        run.seconds = time.monotonic() - started
        saving = run.progress >= 1 or run.seconds - saved_at > _SAVE_EVERY_SECONDS
        if (saving or run.step % _CHECK_EVERY_STEPS == 0) and not gradient_norm.isfinite():
            raise IspError(
                f"Training diverged by step {run.step}. Start again with a lower --rate."
            )
        if saving:
            save()
            saved_at = run.seconds
        progress(run.progress)


def _compile(objective: Objective) -> None:
    """Passes of one kind share a graph, so this is far quicker than compiling the whole."""
    torch._dynamo.config.recompile_limit = 32
    network, parts = objective.network, Pass | Smoothing | Shrinkage
    inner = [part for part in network.modules() if isinstance(part, parts)]
    for part in [*(inner or [network]), objective.display_error]:
        part.compile(dynamic=False)


def _has_fast_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is over ten times slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _psnr(frames: Iterable[Batch], objective: Objective) -> float:
    with torch.no_grad(), torch.compiler.set_stance("force_eager"):  # the photos' sizes vary
        errors = torch.cat([objective(frame).crops for frame in frames])
    return float(-20 * errors.log10().mean())
