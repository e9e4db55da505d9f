"""Bot flags where they are hardest: biased and few known humans, rare bots, and many splits."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import sets
from sets import FPR, row

import seqtab
from seqtab.bots.clusters import assign
from seqtab.bots.detector import BotDetector, Method
from seqtab.bots.learning import Picker, Reviewed
from seqtab.bots.stage import build_detector
from seqtab.data.encode.arrays import Arrays
from seqtab.data.outputs import read_embeddings
from seqtab.data.prepare.samples import sample_of
from seqtab.evaluate.linear import mean_and_scale
from seqtab.evaluate.threads import in_threads
from seqtab.schemas.project.bots import BotRule

RARE, SAMPLES, VERDICTS = 0.02, 20, 50
# The events that make a visitor a known human, in the sets that have such events.
HUMAN_EVENTS = {"apachelogs": "extension = 'css'"}


class Case(NamedTuple):
    detector: BotDetector
    positive: np.ndarray  # [users] those with label 1
    unseen: BotDetector | None = None  # the bots that were thinned out, as new users


def case_of(
    settings: dict[str, Any], labels: pl.DataFrame, stem: Path, unseen: pl.DataFrame | None = None
) -> Case:
    """Train on a project's events. `unseen` are the events of other users to describe."""
    project = sets.saved(settings | {"labels": None, "bots": None}, Path(f"{stem}.yaml"))
    folder = sets.seqtab("run", project, stem, "--stage=bundle") / "seqtab"
    users = pl.read_parquet(folder / "embeddings.parquet", columns=["user_id"])
    positive = users.join(labels, "user_id", "left", maintain_order="left")["label"] == 1
    vectors, rule = (
        read_embeddings(folder / "embeddings.parquet"),
        BotRule(fpr=FPR, unit="users", method="combined"),
    )
    with sets.encoded(project) as (arrays, _):
        detector = build_detector(vectors, Arrays.open(arrays), sample_of(arrays), rule, 0)
    if unseen is None:
        return Case(detector, positive.to_numpy())
    table = (
        seqtab.load(folder / "model")
        .embed(unseen)
        .join(unseen.group_by("user_id").len(), "user_id")
    )
    mean, scale = mean_and_scale(vectors)
    standard = (table["embedding"].to_numpy() - mean) / scale
    clusterings = [assign(standard, each.centres) for each in detector.clusterings]
    others = replace(
        detector, vectors=standard, clusterings=clusterings, events=table["len"].to_numpy()
    )
    return Case(detector, positive.to_numpy(), others)


def flags_of(detector: BotDetector, known: np.ndarray, method: Method = "combined") -> np.ndarray:
    fitted = detector.fit(known, method)
    return fitted.scores > detector.thresholds(fitted, [FPR])


def print_shop(title: str, case: Case) -> None:
    """A shop has no bots, and its known humans are those who buy in the next period."""

    def shares(seed: int) -> list[float]:
        ours = replace(case.detector, seed=seed)
        return [
            flags_of(each, case.positive).mean() for each in (ours, replace(ours, activity=None))
        ]

    row("Set", "Flagged", "Without weights")
    row(title, *np.mean(in_threads(shares, range(6)), 0).tolist())


def print_few_humans(title: str, case: Case, power: float = 0.5) -> None:
    """A twentieth of the humans are known, with chances as this power of their events."""
    (detector, bots, _), humans = case, np.flatnonzero(~case.positive)
    chances = detector.events[humans] ** power

    def measured(seed: int) -> list[float]:
        rng, known = np.random.default_rng(seed), np.zeros(len(bots), bool)
        known[rng.choice(humans, len(humans) // 20, replace=False, p=chances / chances.sum())] = (
            True
        )
        ours = replace(detector, seed=seed)
        every = (
            flags_of(ours, known),
            flags_of(replace(ours, activity=None), known),
            flags_of(ours, known, "rate limit"),
        )
        return [
            flags[of].sum() / max(1, of.sum()) for flags in every for of in (bots, ~bots & ~known)
        ]

    figures = np.array(in_threads(measured, range(SAMPLES)))
    row(
        "Set",
        "Known",
        "Recall",
        "True rate",
        "Unweighted",
        "Its rate",
        "Rate limit",
        "Its rate",
        "Above 5%",
    )
    row(
        title,
        len(humans) // 20,
        *figures.mean(0).tolist(),
        f"{(figures[:, 1] > FPR).sum()} of {SAMPLES}",
    )


def print_verdicts(title: str, case: Case) -> None:
    """A tenth of the humans are known at random, and the review page's queue gets true verdicts."""
    _, bots, unseen = case
    assert unseen

    def measured(seed: int) -> list[float]:
        detector, figures = replace(case.detector, seed=seed), []
        known = ~bots & (np.random.default_rng(seed).random(len(bots)) < 0.1)
        scorer = detector.fit(known, "combined").scorer
        parts = (
            detector.scores(scorer._replace(linear=linear, event_limit=np.inf))
            for linear in (scorer.linear, 0 * scorer.linear)
        )
        picker = Picker(detector.vectors, *parts, known, detector.events, scorer.event_limit)
        reviewed = Reviewed.nobody(len(bots))
        for count in (0, VERDICTS):
            for _ in range(count):
                pick = picker.pick(picker.scores(reviewed), reviewed, detector.events > 0)
                assert pick
                (reviewed.bots if bots[pick.user] else reviewed.humans)[pick.user] = True
                reviewed.random[pick.user] = pick.at_random
            fitted = detector.fit(known, "combined", reviewed)
            (threshold,), new = detector.thresholds(fitted, [FPR]), unseen.scores(fitted.scorer)
            flags, waiting = fitted.scores > threshold, ~(reviewed.bots | reviewed.humans | known)
            exact = np.quantile(fitted.scores[waiting & ~bots], 1 - FPR)
            figures += [
                (new > threshold).mean(),
                flags[waiting & bots].mean(),
                flags[waiting & ~bots].mean(),
                (new > exact).mean(),
            ]
        return figures

    row(
        "Set",
        "Verdicts",
        "Recall: new bots",
        "The log's bots",
        "True rate",
        "New bots at a true 5%",
    )
    for count, figures in zip(
        (0, VERDICTS), np.mean(in_threads(measured, range(SAMPLES)), 0).reshape(2, -1), strict=True
    ):
        row(title, count, *figures.tolist())


def print_promise(title: str, case: Case, splits: int) -> None:
    """A random half of the humans are known, and the rate is measured on the others."""
    detector, bots, _ = case

    def measured(seed: int) -> float:
        known = ~bots & (np.random.default_rng(seed).random(len(bots)) < 0.5)
        flags = flags_of(replace(detector, seed=seed, sizes=sizes, activity=None), known)
        return float(np.average(flags[~bots & ~known], weights=sizes[~bots & ~known]))

    row("Set, unit", "Mean rate", "Splits above the asked rate")
    for unit, sizes in {"users": detector.sizes, "events": detector.events}.items():  # noqa: B007
        rates = np.array(in_threads(measured, range(splits)))
        row(f"{title}, {unit}", rates.mean(), f"{(rates > FPR).sum()} of {splits}")


def print_by_event(folder: Path, work: Path, seeds: int = 3) -> None:
    """The known humans are those with a certain event, and each seed is a whole run."""
    bots = {"humans": {"where": HUMAN_EVENTS[folder.name]}, "fpr": FPR, "unit": "users"}
    settings, figures = sets.project_for(folder) | {"labels": None, "bots": bots}, []
    project = sets.saved(settings, work / f"{folder.name}-by-event.yaml")
    for seed in range(seeds):
        out = sets.seqtab(
            "run", project, project.with_suffix(""), "--stage=bots", f"--set=train.seed={seed}"
        )
        table = pl.read_parquet(out / "seqtab/bots.parquet").join(
            pl.read_parquet(folder / "labels.parquet"), "user_id"
        )
        figures.append(
            [
                each["flagged"].mean()
                for each in (table, table.filter(label=0), table.filter(label=1))
            ]
        )
    row("Set", "Flagged: all", "Label 0", "Label 1")
    row(folder.name, *np.mean(figures, 0).tolist())


def main() -> None:
    parser = sets.parser_for(__doc__)
    parser.add_argument("--splits", type=int, default=100, help="0 leaves that test out")
    options = parser.parse_args()
    for folder in sets.chosen_sets(options):
        settings, work, name = sets.project_for(folder), options.work.absolute(), folder.name
        labels = pl.read_parquet(folder / "labels.parquet").sort("user_id")
        if sets.meta_of(folder)["task"] == "purchase":
            print_shop(name, shop := case_of(settings, labels, work / f"{name}-whole"))
            nobody = np.zeros_like(shop.positive)
            print_few_humans(f"{name}, strongly biased", shop._replace(positive=nobody), power=1)
        if sets.meta_of(folder)["task"] != "bot":
            continue
        print_few_humans(name, whole := case_of(settings, labels, work / f"{name}-whole"))
        if options.splits:
            print_promise(name, whole, options.splits)
        if name in HUMAN_EVENTS:
            print_by_event(folder, work)
        humans, bots = (labels.filter(label=value) for value in (0, 1))
        kept = pl.concat([humans, bots.sample(round(len(humans) * RARE / (1 - RARE)), seed=0)])
        settings["events"]["path"] = file = str(work / f"{name}-rare.parquet")
        events = pl.read_parquet(folder / "events.parquet")
        events.join(kept, "user_id", "semi", maintain_order="left").write_parquet(file)
        rare = case_of(
            settings, labels, work / f"{name}-rare", events.join(kept, "user_id", "anti")
        )
        print_few_humans(f"{name}, {RARE:.0%} bots", rare)
        print_verdicts(f"{name}, {RARE:.0%} bots", rare)


if __name__ == "__main__":
    main()
