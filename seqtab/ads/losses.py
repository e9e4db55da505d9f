"""The losses: a head for each field (equation 9), and the contrast between views (equation 10)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seqtab.ads.batches import SymbolTargets, Targets
from seqtab.schemas.features import TableLayout
from seqtab.train.objective import Term
from seqtab.train.ranks import Ranks


class Heads(nn.Module):
    """Predicts the fields of one table from the output of their tokens."""

    def __init__(
        self,
        table: str,
        layout: TableLayout,
        embedders: nn.ModuleList,
        width: int,
        softmax_up_to: int,
    ) -> None:
        super().__init__()
        self.names = [f"{table}/{name}" for name in layout.names]
        self.sampled = [c.kind == "text" or c.size > softmax_up_to for c in layout.symbolic]
        self.symbols = nn.ModuleList(
            nn.Linear(width, e.get_parameter("table").shape[1] if sampled else column.size)
            for column, e, sampled in zip(layout.symbolic, embedders, self.sampled, strict=True)
        )
        self.numbers = nn.ModuleList(nn.Linear(width, 1) for _ in layout.numeric)

    def forward(self, outputs: Tensor, targets: Targets, embedders: nn.ModuleList) -> list[Term]:
        losses = []
        for index, asked in enumerate(targets.symbols):
            prediction = self.symbols[index](outputs.index_select(0, asked.tokens)).float()
            if self.sampled[index]:
                losses.append(sampled_loss(prediction, asked, embedders[index]))
            else:
                losses.append(F.cross_entropy(prediction, asked.truth.codes, reduction="none"))
        for head, (tokens, truth) in zip(self.numbers, targets.numbers, strict=True):
            # One column of all tokens is cheaper to compute than a copy of the asked rows.
            losses.append((head(outputs)[:, 0].float().index_select(0, tokens) - truth).square())
        return [
            Term(name, loss.sum(), len(loss)) for name, loss in zip(self.names, losses, strict=True)
        ]


def sampled_loss(prediction: Tensor, asked: SymbolTargets, embed: nn.Module) -> Tensor:
    """Return the cross entropy of the true value against random ones, scored by dot products."""
    right = (prediction * embed(asked.truth)).sum(1)  # [targets]
    wrong = (prediction @ embed(asked.negatives).T).float()  # [targets, negatives]
    return _against(right, wrong, asked.truth.codes[:, None] == asked.negatives.codes)


def contrastive_loss(first: Tensor, second: Tensor, users: int, ranks: Ranks) -> Tensor:
    """Compute equation 10 for this rank's users, against the first views of all other users."""
    mine, everyone = ranks.share(users), torch.arange(users, device=first.device)
    # Unnormalised dot products are too large for bf16's three digits.
    with torch.autocast(first.device.type, enabled=False):
        first, second = first.float(), second.float()
        others = first @ ranks.gather(first, users).T  # [this rank's users, users]
        return _against((first * second).sum(1), others, everyone[mine, None] == everyone)


def _against(right: Tensor, wrong: Tensor, same: Tensor) -> Tensor:
    """Return -log softmax of `right` among `wrong`, without the negatives that are the `same`."""
    lowest = torch.finfo(wrong.dtype).min
    return torch.logaddexp(right, wrong.masked_fill(same, lowest).logsumexp(1)) - right
