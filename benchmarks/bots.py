"""Bot flags where they are hardest: rare bots, few known humans, and many splits."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import sets
from sets import FPR, row

from seqtab.bots.detector import BotDetector, BotScorer, Method
from seqtab.bots.stage import build_detector
from seqtab.data.encode.arrays import Arrays
from seqtab.data.outputs import read_embeddings
from seqtab.data.prepare.samples import sample_of
from seqtab.evaluate.intervals import weighted_mean
from seqtab.evaluate.threads import in_threads
from seqtab.schemas.project.bots import BotRule

RARE, KNOWN, SAMPLES = 0.02, 0.05, 20


def detector_and_bots(
    settings: dict[str, Any], labels: pl.DataFrame, stem: Path
) -> tuple[BotDetector, np.ndarray]:
    """Return a detector for the project's embeddings, and which users are bots."""
    project = sets.saved(settings | {"labels": None, "bots": None}, Path(f"{stem}.yaml"))
    file = sets.seqtab("run", project, stem, "--stage=export") / "seqtab/embeddings.parquet"
    users = pl.read_parquet(file, columns=["user_id"])
    bots = users.join(labels, "user_id", "left", maintain_order="left")["label"] == 1
    with sets.encoded(project) as (arrays, _):
        rule = BotRule(fpr=FPR, unit="users", method="combined")
        return build_detector(
            read_embeddings(file), Arrays.open(arrays), sample_of(arrays), rule, 0
        ), bots.to_numpy()


def flags_of(detector: BotDetector, known: np.ndarray, method: Method = "combined") -> np.ndarray:
    fitted = detector.fit(known, method)
    return fitted.scores > detector.thresholds(fitted, [FPR])


def print_few_humans(title: str, detector: BotDetector, bots: np.ndarray) -> None:
    """A human is known with a probability in proportion to the square root of its events."""
    humans, figures = np.flatnonzero(~bots), []
    weights = np.sqrt(detector.events[humans])
    for seed in range(SAMPLES):
        rng, known = np.random.default_rng(seed), np.zeros(len(bots), bool)
        count = round(KNOWN * len(humans))
        known[rng.choice(humans, count, replace=False, p=weights / weights.sum())] = True
        both = [
            flags_of(replace(detector, seed=seed), known, m) for m in ("combined", "rate limit")
        ]
        figures.append([flags[of].mean() for flags in both for of in (bots, ~bots & ~known)])
    below = sum(ours < limit for ours, _, limit, _ in figures)
    row(title, count, *np.mean(figures, 0).tolist(), f"{below} of {SAMPLES}")


def print_promise(title: str, detector: BotDetector, bots: np.ndarray, splits: int) -> None:
    """Half of the humans are known, and the rate is measured on the others."""
    units = {"users": detector.sizes, "events": detector.events}

    def measured(seed: int) -> list[tuple[float, float]]:
        known = ~bots & (np.random.default_rng(seed).random(len(bots)) < 0.5)
        others, figures, fitted = ~bots & ~known, [], {}

        # The score is slow to fit, and the same for both units.
        class CachingDetector(BotDetector):
            def _fit_combined(self, humans: np.ndarray) -> BotScorer:
                if (key := humans.tobytes()) not in fitted:
                    fitted[key] = super()._fit_combined(humans)
                return fitted[key]

        for sizes in units.values():
            given = {field.name: getattr(detector, field.name) for field in fields(detector)}
            flags = flags_of(CachingDetector(**given | {"seed": seed, "sizes": sizes}), known)
            rate = weighted_mean(flags[others], sizes[others])
            figures.append((rate.value, float(np.std(rate.draws))))
        return figures

    by_unit = np.transpose(in_threads(measured, range(splits)), (1, 2, 0))
    for unit, (rates, errors) in zip(units, by_unit, strict=True):
        row(f"{title}, {unit}", rates.mean(), (rates > FPR).sum(), (rates - errors > FPR).sum())


def main() -> None:
    parser = sets.parser_for(__doc__)
    parser.add_argument("--splits", type=int, default=100)
    options = parser.parse_args()
    whole, rare = {}, {}
    for folder in sets.chosen_sets(options, "bot"):
        settings, stem = sets.project_for(folder), options.work.absolute() / folder.name
        labels = pl.read_parquet(folder / "labels.parquet").sort("user_id")
        whole[folder.name] = detector_and_bots(settings, labels, Path(f"{stem}-whole"))
        humans, bots = (labels.filter(label=value) for value in (0, 1))
        kept = pl.concat([humans, bots.sample(round(len(humans) * RARE / (1 - RARE)), seed=0)])
        settings["events"]["path"] = file = f"{stem}-rare.parquet"
        events = pl.read_parquet(folder / "events.parquet")
        events.join(kept, "user_id", "semi", maintain_order="left").write_parquet(file)
        rare[folder.name] = detector_and_bots(settings, labels, Path(f"{stem}-rare"))

    row("Set", "Known humans", "Recall", "True FPR", "Rate limit", "Its true FPR", "Below it in")
    for name in whole:
        print_few_humans(f"{name}, {RARE:.0%} bots", *rare[name])
        print_few_humans(f"{name}, all bots", *whole[name])
    print()
    row("Set, unit", "Mean FPR", "Splits above the asked rate", "By over a standard error")
    for name, (detector, bots) in whole.items():
        print_promise(name, detector, bots, options.splits)


if __name__ == "__main__":
    main()
