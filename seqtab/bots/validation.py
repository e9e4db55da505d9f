"""Cross-validation of a method's false-positive rate and recall."""

from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import binomtest

from seqtab.bots.detector import BotDetector, Method
from seqtab.bots.heuristics import Mask
from seqtab.bots.learning import Reviewed
from seqtab.data.prepare.labels import FOLDS
from seqtab.data.ragged import Ints
from seqtab.data.scans import aligned
from seqtab.evaluate.intervals import Floats, weighted_mean
from seqtab.evaluate.threads import in_threads
from seqtab.schemas.results.ads import Flags, ReviewSummary
from seqtab.schemas.results.estimates import Estimate

_CURVE_RATES = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)


def assign_folds(ids: pl.DataFrame, labels: Path | None, humans: Mask, seed: int) -> Ints:
    """Return the labels' folds if each leaves humans to fit on, or else stratified random folds."""
    order = np.random.default_rng([seed, 1]).permutation(len(ids))
    position = np.empty(len(ids), np.int64)  # in a shuffled order that has the humans first
    position[order[np.argsort(~humans[order], kind="stable")]] = np.arange(len(ids))
    table = aligned(ids, labels) if labels else ids
    if "fold" in table:
        given = table["fold"].rank("dense").cast(pl.Int64).fill_null(0).to_numpy() - 1
        folds = np.where(given >= 0, given, position % (given.max() + 1))
        if humans.sum() - np.bincount(folds[humans]).max() >= 2:
            return folds
    return position % FOLDS


def held_out_flags(
    detector: BotDetector,
    method: Method,
    humans: Mask,
    folds: Ints,
    rates: list[float],
    reviewed: Reviewed | None = None,
) -> Mask:
    """Flag each fold with a score and thresholds from the other folds, as [rates, users]."""
    flags = np.zeros((len(rates), len(humans)), bool)

    def flag(fold: int) -> None:
        held_out = folds == fold
        fitted = detector.fit(humans & ~held_out, method, reviewed and reviewed.without(held_out))
        flags[:, held_out] = fitted.scores[held_out] > detector.thresholds(fitted, rates)[:, None]

    in_threads(flag, np.unique(folds), detector.vectors.nbytes)
    return flags


def review_summary(reviewed: Reviewed, flagged: Mask) -> ReviewSummary:
    """Count the verdicts. `flagged` are the users whose scores lie above the threshold."""
    drawn, precision = reviewed.random & flagged, None
    if drawn.any():
        test = binomtest(int((drawn & reviewed.bots).sum()), int(drawn.sum()))
        low, high = test.proportion_ci()  # Clopper and Pearson's, which suits small counts
        precision = Estimate(value=test.statistic, low=low, high=high)
    return ReviewSummary(
        bots=int(reviewed.bots.sum()),
        humans=int(reviewed.humans.sum()),
        random=int(reviewed.random.sum()),
        random_humans=int((reviewed.random & reviewed.humans).sum()),
        random_flagged=int(drawn.sum()),
        precision=precision,
    )


def measure_method(
    detector: BotDetector,
    method: Method,
    humans: Mask,
    bots: Mask,
    folds: Ints,
    sample_weights: Floats,
    bot_sample: BotDetector | None,
    reviewed: Reviewed,
) -> Flags:
    """Measure the false-positive rate on `humans`, and recall on `bot_sample` or else on `bots`."""
    rates, sizes = [detector.fpr, *_CURVE_RATES], detector.sizes
    flags = held_out_flags(detector, method, humans, folds, rates, reviewed)
    caught, bot_sizes, bot_folds = flags[:, bots], sizes[bots], folds[bots]
    if bot_sample:
        fitted = detector.fit(humans, method, reviewed)
        caught = bot_sample.scores(fitted.scorer) > detector.thresholds(fitted, rates)[:, None]
        bot_sizes, bot_folds = bot_sample.sizes, np.zeros_like(bot_sample.sizes)

    if weights := detector.weights(humans, method):
        sizes = sizes * weights.each  # type: ignore[assignment]
    humans = humans & ~reviewed.bots

    def share(flagged: Mask, sizes: Ints) -> float:
        return float(np.average(flagged, weights=sizes))

    curve = zip(flags[1:, humans], caught[1:], strict=True) if len(bot_sizes) else ()
    in_folds = (bot_folds == fold for fold in np.unique(bot_folds))
    return Flags(
        fpr=weighted_mean(flags[0, humans], sizes[humans]),
        recall=weighted_mean(caught[0], bot_sizes) if len(bot_sizes) else None,
        recall_by_fold=[share(caught[0, rows], bot_sizes[rows]) for rows in in_folds],
        flagged_users=round(sample_weights[flags[0]].sum()),
        curve=[(share(false, sizes[humans]), share(true, bot_sizes)) for false, true in curve],
    )
