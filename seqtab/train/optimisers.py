"""Optimisers and the learning-rate schedule."""

import torch
from torch import nn

from seqtab.schemas.training import Optimisation
from seqtab.train.muon import Muon

_WARMUP_SHARE = 0.05


def optimiser_for(model: nn.Module, plan: Optimisation) -> torch.optim.Optimizer:
    if plan.optimiser == "adam":
        return torch.optim.Adam(model.parameters(), plan.learning_rate, fused=True)
    if plan.optimiser == "muon":
        return Muon(model, plan.learning_rate)
    if plan.optimiser == "rmsprop":
        return torch.optim.RMSprop(model.parameters(), plan.learning_rate, alpha=0.9, eps=1e-7)
    return torch.optim.SGD(model.parameters(), plan.learning_rate)


def learning_rate_at(step: int, plan: Optimisation) -> float:
    if plan.schedule == "constant":
        return plan.learning_rate
    warmup = max(1.0, _WARMUP_SHARE * plan.steps)
    return plan.learning_rate * min((step + 1) / warmup, 1 - step / plan.steps)
