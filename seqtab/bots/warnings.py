"""Warns when the flags say less than they seem to, or nothing at all."""

import math
from collections.abc import Iterator

import numpy as np

from seqtab.bots.calibration import humans_needed, uneven_humans_needed
from seqtab.bots.detector import MIN_TRAINING_HUMANS
from seqtab.data.ragged import Ints
from seqtab.evaluate.intervals import estimate
from seqtab.schemas.project.bots import BotRule
from seqtab.schemas.results.ads import Flags

_IMPLAUSIBLE = 0.1  # the share of users by which the flags may exceed the false-positive rate


def implausible_share(rule: BotRule, share: float) -> Iterator[str]:
    if share > rule.fpr + _IMPLAUSIBLE:
        yield (
            f"Do not block on these flags yet: {share:.0%} of users are flagged. If you expect far "
            "fewer bots, your known humans are not typical of your users, and the false-positive "
            "rate is higher than shown. To find out, judge some users with `seqtab review`."
        )


def unmatched_warning(share: float) -> Iterator[str]:
    if share >= 0.01:
        yield (
            f"{share:.0%} of users are so quiet that hardly any known human is like them. The "
            "threshold assumes that they are all human, so it may miss bots. Add some quiet "
            "known humans."
        )


def threshold_warnings(
    rule: BotRule,
    flags: Flags,
    human_sizes: Ints,
    weights: np.ndarray | None,
    threshold: float,
    flagged: int,
) -> Iterator[str]:
    """Say if there are too few known humans for the rate. `weights` are theirs, if they differ."""
    rate, humans = f"a false-positive rate of {100 * rule.fpr:g}%", len(human_sizes)
    # Unequal weights make the humans worth fewer: this is Kish's design effect.
    effect = 1 if weights is None else float(np.square(weights).mean() / weights.mean() ** 2)
    needed = math.ceil(effect * uneven_humans_needed(rule.fpr, human_sizes))
    if math.isinf(threshold):
        cure = "Add known humans"
        least = f"{humans_needed(rule.fpr) + MIN_TRAINING_HUMANS * (weights is None):,}"
        if rule.unit == "events" or weights is not None:
            least += f", or about {2 * needed:,} if their activity is as uneven as here"
        if rule.unit == "events":
            cure += ", set `bots.unit: users`,"
        yield (
            f"Nobody is flagged, because {humans:,} known humans are too few to guarantee {rate}. "
            f"That takes at least {least}. {cure} or raise `bots.fpr`."
        )
    elif not flagged:
        yield f"Nobody can be flagged at {rate}, because known humans have the highest bot scores."
    elif humans < 4 * needed:
        yield (
            f"With only {humans:,} known humans, the threshold has to be cautious to guarantee "
            f"{rate}. With {4 * needed:,} or more, it would flag more bots."
        )
    if estimate(flags.fpr).low > rule.fpr:
        yield f"You asked for {rate}, but {flags.fpr.value:.2%} was measured on known humans."
