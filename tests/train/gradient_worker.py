"""Under torchrun: save the gradients of `gradients`. Arguments: the arrays, and the file."""

import sys
from pathlib import Path

import numpy as np
import torch

from seqtab.data.encode.arrays import Arrays
from seqtab.registry import model_named, names_of
from seqtab.schemas.recipes import ModelSettings
from seqtab.train.ranks import join_process_group
from seqtab.train.steps import backward, wrap_in_ddp


def gradients(folder, ranks):
    """Of each model, on 7 users (uneven shares) and then on 1 (an empty share)."""
    data, found = Arrays.open(folder), {}
    for name in names_of("ads"):
        model = model_named(name)
        work = model.objective(data, model.recipe(data, ModelSettings(size="tiny")), ranks)
        model = wrap_in_ddp(work.model)
        for users in (7, 1):
            model.zero_grad()
            backward(model, work.batcher.batch(np.arange(users), step=0), ranks)
            found[name, users] = {n: p.grad.clone() for n, p in work.model.named_parameters()}
    return found


if __name__ == "__main__":
    with join_process_group() as joined_ranks:
        result = gradients(Path(sys.argv[1]), joined_ranks)
        if joined_ranks.rank == 1:
            torch.save(result, sys.argv[2])
