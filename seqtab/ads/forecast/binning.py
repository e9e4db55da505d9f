"""Encodes aggregates so that a linear map of them can bend."""

import torch
from torch import Tensor, nn

_BINS = 8
PARTS = _BINS + 2  # the logarithm comes first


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
