"""The real trainer and export against the paper's model written plainly, on a CPU.

The plain model pads each batch to its longest history. The sorted one is what a careful engineer
would write with the same parts: it sorts a batch by length, and pads it a bucket at a time.

It needs only torch, NumPy, safetensors and pydantic. For a GPU, see gpu.py.
"""

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

sys.path.append(str(Path(__file__).parents[1]))  # for a machine where seqtab is not installed

from plain import generated, plainly
from timing import Timing, in_turns, timed

from seqtab.ads.paper.model import PaperEmbedder, PaperPretraining
from seqtab.registry import model_named
from seqtab.schemas.recipes import ModelSettings
from seqtab.train.optimisers import optimiser_for
from seqtab.train.ranks import Ranks
from seqtab.train.steps import backward, steps_from

RANKS = Ranks()
BUCKETS = (8, 16, 32)  # of a batch that is sorted by length; the fastest is the rival


def matmul_ceiling() -> float:
    x = torch.randn(2048, 2048)
    return 2 * 2048**3 / min(timed(lambda: x @ x, 2, RANKS.device)[0] for _ in range(4))


def useful_flops(work: PaperPretraining, mask_rate: float) -> float:
    """Of the encoder's forward pass on a user: no padding, and no row that nothing reads."""
    tokens, shape = work.batcher.arrays.lengths + work.batcher.leading, work.recipe.encoder
    queries = (shape.blocks - 1) * tokens + 1 + mask_rate * (tokens - 1)
    keys_and_values = 4 * shape.width**2 * shape.blocks * tokens
    return np.mean(keys_and_values + queries * shape.width * (20 * shape.width + 4 * tokens))


def check_agreement(work: PaperPretraining, plain: torch.nn.Module) -> None:
    """Before anything is timed: the same loss, and the same gradient of the first block."""
    batch, found = work.training_batch(0), []
    first = work.model.encoder.blocks[0].up, plain.encoder.stack.layers[0].linear1
    for model, layer in zip((work.model, plain), first, strict=True):
        terms = backward(model, batch, RANKS)
        found.append((torch.stack([term.total.detach() for term in terms]), layer.weight.grad))
        model.zero_grad()
    for ours, theirs in zip(*found, strict=True):
        if (error := (ours - theirs).norm() / theirs.norm()) > 1e-3:
            sys.exit(f"The two models disagree, by {error:.2g}.")


def stepper(work: PaperPretraining, model: torch.nn.Module) -> Callable[[], None]:
    """A function that takes the next training step of a rival."""
    adam = torch.optim.Adam(model.parameters(), work.optimisation.learning_rate)
    numbers = iter(range(1, work.optimisation.steps))

    def step() -> None:
        backward(model, work.training_batch(next(numbers)), RANKS)
        adam.step()
        adam.zero_grad()

    return step


def report(title: str, timings: dict[str, Timing], users: int, flops: float) -> dict[str, float]:
    """`flops` is a user's share of the ceiling's second."""
    print(f"\n| {title} | Users a second | Useful FLOP/s of the ceiling | Peak GB |")
    for name, (seconds, peak) in timings.items():
        print(f"| {name} | {users / seconds:,.0f} | {users * flops / seconds:.0%} | {peak:.1f} |")
    return {name: users / seconds for name, (seconds, _) in timings.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--full", action="store_true", help="histories of 100 events each")
    options = parser.parse_args()
    batch = options.batch
    arrays = generated(16 * batch, options.full)
    settings = ModelSettings(size="paper", batch=batch, steps=10_000)
    recipe = model_named("sequence-tab-mlm").recipe(arrays, settings)
    work = PaperPretraining(arrays, recipe, RANKS)
    optimiser = optimiser_for(work.model, recipe.optimisation)
    steps = steps_from(0, work, optimiser, RANKS)
    nested = plainly(work.model, nested=True)
    rivals = {"plain": plainly(work.model)}
    rivals |= {f"sorted, {count} buckets": plainly(work.model, buckets=count) for count in BUCKETS}
    for rival in rivals.values():
        check_agreement(work, rival)

    ceiling = matmul_ceiling()
    print(
        f"{torch.get_num_threads()} CPU threads: {ceiling / 1e9:,.0f} GFLOP/s. "
        f"Batch {batch}, {arrays.lengths.mean():.1f} events a user."
    )
    steppers = {name: stepper(work, rival) for name, rival in rivals.items()}
    timings = in_turns({"seqtab": lambda: next(steps), **steppers}, options.rounds, 1, RANKS.device)
    # The backward pass is twice the forward one, and a user has two views.
    train = report(
        "Training", timings, batch, 3 * 2 * useful_flops(work, recipe.mask_rate) / ceiling
    )

    users, models = np.arange(512), {"seqtab": work.model, **rivals, "plain, nested": nested}
    embedders = {
        n: PaperEmbedder(model.eval(), arrays, recipe, RANKS) for n, model in models.items()
    }
    with torch.no_grad():
        timings = in_turns(
            {n: lambda e=e: e(users) for n, e in embedders.items()}, options.rounds, 1, RANKS.device
        )
    embed = report("Embedding", timings, len(users), useful_flops(work, 0) / ceiling)
    sorted_ = rivals.keys() - {"plain"}
    result = {
        "train_users_per_second": train["seqtab"],
        "train_vs_plain": train["seqtab"] / train["plain"],
        "train_vs_sorted": train["seqtab"] / max(train[name] for name in sorted_),
        "embed_vs_sorted": embed["seqtab"] / max(embed[name] for name in sorted_),
        "embed_vs_plain": embed["seqtab"] / embed["plain"],
        "embed_vs_nested": embed["seqtab"] / embed["plain, nested"],
    }
    print(json.dumps({name: round(figure, 2) for name, figure in result.items()}))


if __name__ == "__main__":
    main()
