"""The report's plots."""

import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVarTuple

import numpy as np

from seqtab.schemas.results.estimates import Estimate
from seqtab.schemas.results.report import Failure, Figure
from seqtab.schemas.training import TrainingRecord

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Plot

Ts = TypeVarTuple("Ts")
_PANELS_PER_ROW, _NAMES_IN_A_LEGEND = 3, 12


class Gallery:
    """The figures of one report. A plot that fails is noted, and the report goes without it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.figures: list[Figure] = []
        self.failures: list[Failure] = []

    def add(self, title: str, file: str, plot: Callable[[*Ts], "Plot"], *args: *Ts) -> None:
        """Save the result of `plot(*args)` as `file`, with `title` as its caption."""
        self.figures += self.drawn(title, file, plot, *args)

    def drawn(
        self, title: str, file: str, plot: Callable[[*Ts], "Plot"], *args: *Ts
    ) -> list[Figure]:
        """Do as `add` does, but return the figure, if there is one, for a section of its own."""
        try:
            plot(*args).savefig(self.folder / file, dpi=110)
        except Exception as error:
            self.failures.append(Failure.of(f"The plot {file}", error))
            return []
        return [Figure(title=title, file=file)]


def plot_losses(trainings: Mapping[str, TrainingRecord]) -> "Plot":
    figure, panels = _panels(list(trainings), 2.8)
    for axes, training in zip(panels, trainings.values(), strict=True):
        axes.plot(*zip(*training.curve("train"), strict=True), color="#a9bdd6", label="training")
        axes.plot(*zip(*training.curve("validation"), strict=True), "o-", ms=3, label="validation")
        axes.set(xlabel="training step", ylabel="total loss")
    panels[0].legend(frameon=False)
    return figure


def plot_estimates(estimates: Mapping[str, Mapping[str, Estimate]]) -> "Plot":
    """Plot a panel for each metric, with a dot and an interval for each model."""
    figure, panels = _panels(list(estimates), 1 + 0.23 * max(map(len, estimates.values())))
    for axes, models in zip(panels, estimates.values(), strict=True):
        for row, estimate in enumerate(models.values()):
            axes.hlines(row, estimate.low, estimate.high, f"C{row}")
            axes.plot(estimate.value, row, "o", color=f"C{row}")
        axes.set_yticks(range(len(models)), list(models))
        axes.set_ylim(len(models) - 0.5, -0.5)
        values = [each.value for each in models.values()]
        if 0 < 1000 * min(values) < max(values):
            axes.set_xscale("log")
        else:
            axes.locator_params("x", nbins=4)
    return figure


def plot_curves(
    curves: Mapping[str, Mapping[str, Sequence[tuple[float, float]]]], x_label: str, x_scale: str
) -> "Plot":
    """Plot a panel for each metric, with a line for each model."""
    figure, panels = _panels(list(curves), 3.0)
    for axes, lines in zip(panels, curves.values(), strict=True):
        for name, points in lines.items():
            axes.plot(*zip(*points, strict=True), "o-", ms=3, label=name)
        axes.set(xlabel=x_label, xscale=x_scale)
    panels[0].legend(frameon=False, fontsize=8)
    return figure


def plot_gains(curves: Mapping[str, Sequence[tuple[float, float]]], what: str) -> "Plot":
    """Plot the share of `what` that the users with the highest scores hold, for each ranking."""
    figure, (axes,) = _panels([""], 3.2)
    for index, (name, points) in enumerate(curves.items()):  # later ones show on top of the first
        axes.plot(
            *zip(*points, strict=True), "--" if index else "-", label=name, lw=1.2 if index else 2.4
        )
    axes.plot([0, 1], [0, 1], ":", color="#5a6572", label="at random")
    axes.set(xlabel="share of users, highest scores first", ylabel=f"share of {what}")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:.0%}")
    axes.legend(frameon=False, fontsize=8)
    return figure


def plot_calibration(points: Sequence[tuple[float, float]], shares: bool) -> "Plot":
    """Plot what came true against what was predicted."""
    figure, (axes,) = _panels([""], 3.2)
    ends = [np.min(points), np.max(points)]
    axes.plot(ends, ends, ":", color="#5a6572", label="exactly as predicted")
    axes.plot(*zip(*points, strict=True), "o-", ms=4, label="a tenth of the users")
    axes.set(xlabel="predicted", ylabel="came true")
    for axis in (axes.xaxis, axes.yaxis) if shares else ():
        axis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    axes.legend(frameon=False, fontsize=8)
    return figure


def plot_maps(maps: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> "Plot":
    """Plot each model's users as dots, with the flagged ones in red."""
    figure, panels = _panels(list(maps), 3.4)
    for axes, (points, flagged) in zip(panels, maps.values(), strict=True):
        axes.plot(*points[~flagged].T, ".", ms=2, color="#7d9cc4", alpha=0.5, label="other users")
        axes.set(xticks=[], yticks=[])
        if flagged.any():
            axes.plot(*points[flagged].T, ".", ms=2, color="#c8402f", alpha=0.7, label="flagged")
            axes.legend(frameon=False, fontsize=8, markerscale=3)
    return figure


def plot_segments(points: np.ndarray, segments: np.ndarray, names: Sequence[str]) -> "Plot":
    """Plot the users in the colours of their segments, with each one's number at its middle."""
    import matplotlib

    figure, (axes,) = _panels([""], 5)
    figure.set_figwidth(9.6 if len(names) <= _NAMES_IN_A_LEGEND else 6)
    palette = matplotlib.colormaps["tab10" if len(names) <= 10 else "tab20"]
    colours = palette(segments % palette.N)
    axes.scatter(points[:, 0], points[:, 1], s=6, c=colours, alpha=0.55, linewidths=0)
    axes.set(xticks=[], yticks=[])
    for index, name in enumerate(names):
        colour = palette(index % palette.N)
        axes.plot([], [], "o", color=colour, label=textwrap.fill(f"{index}: {name}", 48))
        if len(own := points[segments == index]):
            box = {"boxstyle": "circle", "facecolor": "white", "edgecolor": colour, "lw": 2}
            x, y = np.median(own, 0)
            axes.text(x, y, str(index), ha="center", va="center", fontsize=9, bbox=box)
    if len(names) <= _NAMES_IN_A_LEGEND:
        legend = figure.legend(loc="outside right center", frameon=False, fontsize=9)
        for text in legend.get_texts():
            text.set_parse_math(False)
    return figure


def _panels(titles: list[str], height: float) -> tuple["Plot", list["Axes"]]:
    import matplotlib.figure  # late, so that only the plots fail if the library cannot load

    columns, rows = min(_PANELS_PER_ROW, len(titles)), math.ceil(len(titles) / _PANELS_PER_ROW)
    figure = matplotlib.figure.Figure(figsize=(3.9 * columns, height * rows), layout="constrained")
    panels = [figure.add_subplot(rows, columns, index + 1) for index in range(len(titles))]
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(title[:40], fontsize=10, parse_math=False)  # a user's $ is not TeX
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels
