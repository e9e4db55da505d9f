import copy

import torch
from torch import nn

from seqtab.train.optimisers import Muon, orthogonalised


def step(model: nn.Module, optimiser: Muon) -> float:
    codes = torch.arange(8)
    loss = nn.functional.cross_entropy(model(codes), codes * 3 % 8)
    loss.backward()
    optimiser.step()
    optimiser.zero_grad()
    return loss.item()


def small_model() -> nn.Module:
    torch.manual_seed(0)
    return nn.Sequential(nn.Embedding(8, 6), nn.Linear(6, 12), nn.GELU(), nn.Linear(12, 8))


def test_singular_values_move_to_about_one() -> None:
    torch.manual_seed(0)
    matrix = torch.randn(40, 8) * torch.logspace(0, 1.5, 8)
    for each in (matrix, matrix.T):
        values = torch.linalg.svdvals(orthogonalised(each))
        assert values.min() > 0.6 and values.max() < 1.3


def test_every_parameter_is_trained() -> None:
    model = small_model()
    start, optimiser = copy.deepcopy(model), Muon(model, 0.05)
    losses = [step(model, optimiser) for _ in range(40)]
    assert losses[-1] < losses[0] / 10
    for before, after in zip(start.parameters(), model.parameters(), strict=True):
        assert not torch.equal(before, after)


def test_a_restored_optimiser_continues_exactly() -> None:
    model = small_model()
    optimiser = Muon(model, 0.05)
    for _ in range(3):
        step(model, optimiser)
    other = copy.deepcopy(model)
    restored = Muon(other, 0.05)
    restored.load_state_dict(copy.deepcopy(optimiser.state_dict()))
    assert [step(model, optimiser) for _ in range(3)] == [step(other, restored) for _ in range(3)]
