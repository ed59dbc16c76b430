"""What training does to keep a GPU busy. All but the last test run without one."""

import copy
import pickle
from itertools import islice

import pytest
import skimage.data
import torch

from isp_sdk.tools.training import feed
from isp_sdk.tools.training.batches import CropSource, Example
from isp_sdk.tools.training.muon import Optimiser, PaddedBatch, orthogonalise
from isp_sdk.tools.training.objective import Objective
from isp_sdk.tools.training.presets import preset_architecture
from isp_sdk.tools.training.recipe import Recipe
from isp_sdk.tools.training.setup import fresh_checkpoint
from isp_sdk.tools.training.step import ReplayedStep, Step

CPU = torch.device("cpu")
EXAMPLES = [Example(skimage.data.chelsea())]


@pytest.fixture(scope="module")
def start():
    return fresh_checkpoint(preset_architecture("bmtnet", "quad"), EXAMPLES, seed=0)


def crop_source(start, **options):
    budget = {"minutes": None, "steps": 1, "seed": 0, "rate": 1}
    recipe = Recipe(cfa="hybridevs", crops=4, side=32, **budget, **options)
    return CropSource(EXAMPLES, start.architecture, start.covariance.numpy(), recipe)


def test_padding_leaves_each_matrix_its_own_update():
    torch.manual_seed(0)
    stacks = [torch.randn(shape) for shape in [(2, 5, 30), (1, 21, 9), (3, 12, 12), (1, 1, 7)]]
    batch = PaddedBatch([stack.shape for stack in stacks], CPU)
    together = batch.orthogonalised(torch.cat([stack.flatten() for stack in stacks]))
    apart = torch.cat([orthogonalise(stack).flatten() for stack in stacks])
    assert torch.allclose(together, apart, atol=1e-4)


def test_reused_crops_stay_whole_and_come_from_the_latest_batches(start, monkeypatch):
    source = crop_source(start, reuse=3)
    simulated = [source.batch(step) for step in range(0, 12, 3)]
    monkeypatch.setattr(feed, "_POOL_BYTES", 2 * sum(field.nbytes for field in simulated[0]))

    def origin(batch, place):
        (number,) = (
            number
            for number, fresh in enumerate(simulated)
            if all((a[place].numpy() == b[place]).all() for a, b in zip(batch, fresh, strict=True))
        )
        return number

    fed = list(islice(feed.batches(source, 0, CPU), 12))
    for number, allowed in enumerate([{0}, {0, 1}, {1, 2}, {2, 3}]):
        steps = fed[3 * number : 3 * number + 3]
        assert {origin(batch, place) for batch in steps for place in range(4)} == allowed


def test_a_spawned_worker_simulates_the_same_crops(start):
    source = crop_source(start)
    expected = source.batch(5).mosaic
    assert (pickle.loads(pickle.dumps(source)).batch(5).mosaic == expected).all()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_replayed_steps_train_as_the_cpu_does(start, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    source, fresh, moves = crop_source(start), start.network(), []
    for kind, device in (Step, CPU), (ReplayedStep, torch.device("cuda")):
        network = copy.deepcopy(fresh).to(device)
        # Every window is picked, since the two devices draw different random numbers.
        step = kind(Objective(network, None), Optimiser(network), picked_share=1, bfloat16=False)
        for number, batch in enumerate(islice(feed.batches(source, 0, device), 8)):
            step(batch, rate=1e-5 * number**2)
        moves.append(torch.cat([each.correct.weight.detach().cpu() for each in network.passes]))
    assert (moves[0] - moves[1]).norm() < 0.1 * moves[0].norm()
