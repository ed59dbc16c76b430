"""Trains a small network with one part left out at a time, at equal steps, and scores each.

    python benchmarks/ablation.py PHOTOS VALIDATION_PHOTOS [--steps 1200] [--encoder MODEL]

The whole network is trained twice, with two seeds, to show what is chance.
"""

import argparse
import tempfile
from pathlib import Path

import torch

from isp_sdk.tools.training import loop, setup
from isp_sdk.tools.training.bmtnet.blocks import BmtBlock
from isp_sdk.tools.training.checkpoint import Checkpoint, Recipe, Run
from isp_sdk.tools.training.examples import load_examples
from isp_sdk.tools.training.presets import preset_architecture

PARTS = ("nothing", "the inpainter", "Bi-Mamba", "Bi-Swin", "the encoder", "the quadtree scan")
SHAPE = preset_architecture("bmtnet-fast", "quad").model_copy(
    update={"passes": (("quadtree",), ("quadtree_nw",)), "encoder": True}
)


class Shortcut(torch.nn.Module):
    def forward(self, features, embedding=None):
        return features


def remove(part: str, block: BmtBlock) -> None:
    if part == "Bi-Mamba":
        block.mamba = Shortcut()
    elif part == "Bi-Swin":
        block.swin = Shortcut()
    elif part == "the encoder":  # its one way in stays at zero
        block.mamba.guide_weight.requires_grad_(False)
        block.mamba.adapter.requires_grad_(False)
    elif part == "the quadtree scan":  # the same windows, walked by rows
        block.mamba.quadtree = None


def without(part: str, start: Checkpoint) -> Checkpoint:
    class Ablated(Checkpoint):
        def network(self):
            network = super().network()
            for block in [each for each in network.modules() if isinstance(each, BmtBlock)]:
                remove(part, block)
            return network

    return Ablated(**dict(start))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("validation", type=Path)
    parser.add_argument("--steps", type=int, default=1200)
    parser.add_argument("--encoder", default="bmtnet-large", help="The model to take it from.")
    options = parser.parse_args()
    examples, validation = load_examples(options.photos, 88), load_examples(options.validation, 32)
    inpainter = setup.trained_checkpoint("inpainter", "quad").network()

    print("| left out | seed | validation, dB |\n| --- | --- | --- |")
    for part, seed in [("nothing", 1), *((part, 0) for part in PARTS)]:
        start = setup.fresh_checkpoint(SHAPE, examples, seed)
        start.weights |= setup.encoder_of(options.encoder)
        budget = {"minutes": None, "steps": options.steps, "crops": 8, "side": 64}
        recipe = Recipe(cfa="hybridevs", seed=seed, rate=4e-3, **budget)
        start.runs.append(run := Run(command="ablation", recipe=recipe))
        with tempfile.TemporaryDirectory() as folder:
            filler = None if part == "the inpainter" else inpainter
            loop.train(without(part, start), Path(folder, "a.pt"), examples, validation, filler)
        print(f"| {part} | {seed} | {run.validation_psnr:.2f} |", flush=True)


if __name__ == "__main__":
    main()
