"""The tabular inputs, and the parts of the embedding that start as their principal components."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_BINS = 8
PARTS = _BINS + 2


class Binning(nn.Module):
    """An aggregate as its logarithm, whether it is missing, and its way through each octile.

    The octiles let a linear map bend, as a tree's splits would.
    """

    edges: Tensor

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.register_buffer("edges", torch.zeros(columns, _BINS + 1))

    def fit(self, values: Tensor) -> None:
        levels = torch.linspace(0.002, 0.998, _BINS + 1)
        self.edges = values.asinh().nanquantile(levels, 0).T.nan_to_num().contiguous()

    def forward(self, values: Tensor) -> Tensor:
        """[users, columns] -> [users, columns * PARTS], NaN where a value is missing."""
        low, high, logs = self.edges[:, :1], self.edges[:, -1:], values.asinh()[..., None]
        overall = 4 * (logs.clamp(low, high) - low) / (high - low).clamp(min=1e-3)
        steps = ((logs - self.edges[:, :-1]) / self.edges.diff().clamp(min=1e-3)).clamp(0, 1)
        return torch.cat([overall, logs.isnan(), steps], 2).flatten(1)


class Summary(nn.Module):
    """One table of inputs: its way into the network, its shortcut to the embedding, and back.

    Gradient descent alone takes far longer than a CPU has to learn to keep a thousand inputs.
    """

    mean: Tensor
    scale: Tensor
    kept: Tensor

    def __init__(
        self, columns: int, hidden: int, place: slice, embedding: int, recalled: bool
    ) -> None:
        """`place` is its part of the embedding. `recalled` adds the head that predicts it back."""
        super().__init__()
        self.place = place
        self.register_buffer("mean", torch.zeros(columns))
        self.register_buffer("scale", torch.ones(columns))
        self.register_buffer("kept", torch.ones(columns))  # 0 for what is read but not kept
        self.inward = nn.Linear(columns, hidden)
        self.shortcut = nn.Linear(columns, place.stop - place.start, bias=False)
        self.recall = nn.Linear(embedding, columns) if recalled else None

    def fit(self, values: Tensor, least_scale: float | None) -> None:
        """Standardises, but does not blow up columns that hardly vary. None only centres."""
        self.mean = values.nanmean(0).nan_to_num()
        if least_scale is not None:
            spread = (values - self.mean).nan_to_num().square().mean(0).sqrt()
            self.scale = spread.clamp(min=least_scale)
        # What never varies in training gets no gradient, and must not add noise when it does vary.
        self.inward.weight.data[:, ~self(values).any(0)] = 0

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean) / self.scale).nan_to_num()

    @torch.no_grad()
    def start(self, scaled: Tensor) -> Tensor:
        """Start at the principal components. Returns the map back, [columns, width of `place`]."""
        x, width = scaled * self.kept, self.shortcut.out_features
        x = F.pad(x, (0, 0, 0, max(0, width - len(x))))  # there may be fewer users than dimensions
        _, strengths, axes = torch.svd_lowrank(x, min(2 * width, *x.shape), niter=3)
        size = (strengths[:width].square().mean() / len(scaled)).clamp(min=1e-4).sqrt()
        # Mixed at random, so that a probe's standardising keeps strong components strong.
        mixed = axes[:, :width] @ torch.linalg.qr(torch.randn(width, width)).Q
        self.shortcut.weight.copy_(mixed.T * self.kept / size)
        if self.recall is not None:
            nn.init.zeros_(self.recall.weight)
            nn.init.zeros_(self.recall.bias)
            self.recall.weight[:, self.place] = mixed * size
        return mixed * size

    def loss(self, embedding: Tensor, scaled: Tensor) -> Tensor:
        """The mean squared error over columns, summed over users."""
        assert self.recall is not None
        return ((self.recall(embedding).float() - scaled).square() * self.kept).mean(1).sum()
