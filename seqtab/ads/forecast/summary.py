"""Sums up a row's input tables by their principal components, which make most of the embedding.

They are computed and not trained, since gradient descent on a CPU would take far too long to learn
to keep thousands of inputs.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seqtab.ads.features.histories import Floats
from seqtab.ads.forecast.batches import ForecastInputs
from seqtab.ads.forecast.binning import PARTS, Binning
from seqtab.schemas.recipes import Forecast

# The total variances of the aggregates, the value counts and the attributes.
_VARIANCES = (1.0, 1.5, 0.1)
# With fewer components than this, the attributes weigh more, or no component would hold them.
_PLENTY = 224
# Standardising divides by no less, so that columns that hardly vary are not blown up.
_LEAST_SCALES = (0.2, None, 0.5)
_BEND = 0.5  # the weight of an aggregate's other parts, beside its logarithm


class PrincipalComponents(nn.Module):
    mean: Tensor
    axes: Tensor

    def __init__(self, plan: Forecast) -> None:
        super().__init__()
        self.without, sizes = plan.without, plan.columns
        self.binning = Binning(sizes["aggregates"])
        self.widths = [sizes["aggregates"] * PARTS, sizes["mixes"], sizes["attributes"]]
        self.register_buffer("mean", torch.zeros(sum(self.widths)))
        self.register_buffer("axes", torch.zeros(sum(self.widths), plan.components))

    def forward(self, inputs: ForecastInputs) -> Tensor:
        """Return [rows, components], whose variances have a mean of 1 and fall steeply."""
        return self._project(inputs.aggregates, inputs.value_counts, inputs.attributes)

    def of_tables(self, aggregates: Floats, value_counts: Floats, attributes: Floats) -> Floats:
        """Do as `forward` does, for NumPy's arrays."""
        tables = (aggregates, value_counts, attributes)
        device = self.axes.device
        return self._project(*(torch.from_numpy(x).to(device) for x in tables)).cpu().numpy()

    @torch.no_grad()
    def fit(self, sample: Sequence[ForecastInputs], emphasis: Tensor) -> None:
        """Fit on a sample of rows. `emphasis` holds a weight for each aggregate."""
        self.binning.fit(torch.cat([inputs.aggregates for inputs in sample]))
        x = torch.cat([self._joined(i.aggregates, i.value_counts, i.attributes) for i in sample])
        self.mean = x.nanmean(0).nan_to_num()
        x.sub_(self.mean).nan_to_num_()
        weights = self._weights(torch.linalg.vector_norm(x, dim=0) / len(x) ** 0.5, emphasis)
        used, count = weights.nonzero()[:, 0], self.axes.shape[1]
        x = x[:, used].mul_(weights[used])
        if "start" in self.without:
            axes = torch.randn(len(used), count)
        elif len(used):
            axes = torch.svd_lowrank(x, min(count + 32, *x.shape), niter=2)[2][:, :count]
        else:  # all users are alike
            return
        axes = F.pad(axes, (0, count - axes.shape[1]))  # there may be few users or columns
        self.axes[used] = weights[used, None] * axes / (x @ axes).square().mean().sqrt()

    def _project(self, *tables: Tensor) -> Tensor:
        return (self._joined(*tables) - self.mean).nan_to_num_() @ self.axes

    def _joined(self, aggregates: Tensor, value_counts: Tensor, attributes: Tensor) -> Tensor:
        return torch.cat([self.binning(aggregates), value_counts, attributes.asinh()], 1)

    def _weights(self, spreads: Tensor, of_aggregates: Tensor) -> Tensor:
        """Weigh the columns within each table, and then the tables against each other."""
        parts = torch.tensor([1.0, *[_BEND] * (PARTS - 1)])
        emphases = (
            torch.outer(of_aggregates, parts).flatten(),
            float("mixes" not in self.without),
            1.0,
        )
        variances = *_VARIANCES[:2], _VARIANCES[2] * max(1, _PLENTY / self.axes.shape[1])
        weights = []
        tables = zip(spreads.split(self.widths), emphases, _LEAST_SCALES, variances, strict=True)
        for spread, emphasis, least, variance in tables:
            # What never varies in training must not add noise when it does vary.
            own = emphasis * (spread > 1e-4) / (spread.clamp(min=least) if least else 1)
            weights.append(own * variance**0.5 / (own * spread).norm().clamp(min=0.1))
        return torch.cat(weights)
