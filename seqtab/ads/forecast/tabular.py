"""Scales the tabular inputs, and starts parts of the embedding at their principal components."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_BINS = 8
PARTS = _BINS + 2


class Binning(nn.Module):
    """Encodes an aggregate as its logarithm, whether it is missing, and piecewise linearly.

    The pieces are its octiles. They let a linear map bend, as a tree's splits would.
    """

    edges: Tensor

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.register_buffer("edges", torch.zeros(columns, _BINS + 1))

    def fit(self, values: Tensor) -> None:
        levels = torch.linspace(0.002, 0.998, _BINS + 1)
        self.edges = values.asinh().nanquantile(levels, 0).T.nan_to_num().contiguous()

    def forward(self, values: Tensor) -> Tensor:
        """[rows, columns] -> [rows, columns * PARTS], NaN where a value is missing."""
        low, high, logs = self.edges[:, :1], self.edges[:, -1:], values.asinh()[..., None]
        overall = 4 * (logs.clamp(low, high) - low) / (high - low).clamp(min=1e-3)
        steps = ((logs - self.edges[:, :-1]) / self.edges.diff().clamp(min=1e-3)).clamp(0, 1)
        return torch.cat([overall, logs.isnan(), steps], 2).flatten(1)


class TabularInput(nn.Module):
    """One input table: a layer into the network, a shortcut to the embedding, and a head back.

    The shortcut starts at the principal components, because gradient descent on a CPU would take
    far too long to learn to keep a thousand inputs.
    """

    mean: Tensor
    scale: Tensor
    kept: Tensor

    def __init__(
        self, columns: int, hidden: int, place: slice, embedding: int, reconstructed: bool
    ) -> None:
        """`place` is its part of the embedding. `reconstructed` adds the head `recall`."""
        super().__init__()
        self.place = place
        self.register_buffer("mean", torch.zeros(columns))
        self.register_buffer("scale", torch.ones(columns))
        self.register_buffer("kept", torch.ones(columns))  # 0 for what is read but not kept
        self.inward = nn.Linear(columns, hidden)
        self.shortcut = nn.Linear(columns, place.stop - place.start, bias=False)
        self.recall = nn.Linear(embedding, columns) if reconstructed else None

    def fit(self, values: Tensor, least_scale: float | None) -> None:
        """Standardise, dividing by no less than `least_scale`. If that is None, only centre."""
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
        """Start at the principal components. Return the inverse map, [columns, shortcut]."""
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
        """Return the reconstruction's mean squared error over columns, summed over rows."""
        assert self.recall is not None
        return ((self.recall(embedding).float() - scaled).square() * self.kept).mean(1).sum()
