"""The bots stage: flag whole clusters at a fixed false-positive rate, and measure the flags."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from safetensors.numpy import save_file

from seqtab.data.arrays import Arrays
from seqtab.data.ids import original_ids, text_ids
from seqtab.data.outputs import read_embeddings, write_columns
from seqtab.data.scans import aligned
from seqtab.data.tables import Tables
from seqtab.evaluate import heuristics
from seqtab.evaluate.clusters import fit_clusters
from seqtab.evaluate.heuristics import Mask, Ranking
from seqtab.evaluate.intervals import Floats, estimate, weighted_mean
from seqtab.nn.ragged import Ints
from seqtab.schemas.ads_metrics import BotsResult, Cluster
from seqtab.schemas.bots import BotRule
from seqtab.schemas.metrics import Measured

_FOLDS = 5


@dataclass(frozen=True)
class Judge:
    """Fits rules from known humans. It is never shown the known bots."""

    cluster: Ints  # [users]
    traits: Floats  # [clusters, heuristics]
    sizes: Ints  # [users] what each counts for: its events, or 1
    fpr: float
    seed: int

    def fit(self, humans: Mask) -> tuple[Ranking, float]:
        """Half of the humans rank the clusters and the rest set the cut.

        Humans that did both would find their own clusters too human, and the cut too loose.
        """
        ranking = np.zeros_like(humans)
        ranking[np.random.default_rng(self.seed).permutation(np.flatnonzero(humans))[1::2]] = True
        ranked, cutting = (
            heuristics.rank_clusters(self.traits, self.cluster, ranking),
            humans & ~ranking,
        )
        scores = ranked.scores[self.cluster[cutting]]
        highest = float(ranked.scores.max())
        return ranked, heuristics.calibrate(scores, self.sizes[cutting], self.fpr, highest)

    def held_out_flags(self, humans: Mask, folds: Ints) -> Mask:
        """Each user's flag under a rule fitted without the humans of that user's fold."""
        flags = np.zeros_like(humans)
        for fold in np.unique(folds):
            ranked, cut = self.fit(humans & (folds != fold))
            flags[folds == fold] = ranked.scores[self.cluster[folds == fold]] > cut
        return flags


def find_bots(
    embeddings: Path, arrays: Path, tables: Tables, rule: BotRule, user: str, seed: int, out: Path
) -> None:
    vectors, data, ids = read_embeddings(embeddings), Arrays.open(arrays), text_ids(arrays)
    clustering = fit_clusters(vectors, rule.clusters, seed)
    cluster, count = clustering.assign(vectors), len(clustering.centres)
    sizes = data.lengths if rule.unit == "events" else np.ones(data.users, np.int64)
    traits = heuristics.cluster_behaviour(heuristics.behaviour(data), cluster, count)
    judge = Judge(cluster, traits, sizes, rule.fpr, seed)

    humans = _members(ids, tables.humans) & (sizes > 0)
    ranked, cut = judge.fit(humans)
    scores = ranked.scores[cluster]
    columns = {"cluster": cluster.astype(np.int32), "score": scores, "flagged": scores > cut}
    write_columns({user: original_ids(arrays), **columns}, out / "bots.parquet")
    save_file({**clustering._asdict(), "scores": ranked.scores}, out / "clusters.safetensors")

    flags = judge.held_out_flags(humans, _folds(ids, tables.labels, humans, seed))
    bots, fpr = _members(ids, tables.known_bots), weighted_mean(flags[humans], sizes[humans])
    BotsResult(
        asked_fpr=rule.fpr,
        unit=rule.unit,
        fpr=fpr,
        recall=weighted_mean(flags[bots], sizes[bots]) if bots.any() else None,
        clusters=count,
        cut=cut,
        weights=dict(zip(heuristics.HEURISTICS, ranked.weights.tolist(), strict=True)),
        flagged_users=int((scores > cut).sum()),
        flagged_clusters=[
            Cluster(
                cluster=index,
                users=int((cluster == index).sum()),
                events=int(data.lengths[cluster == index].sum()),
                known_humans=int(humans[cluster == index].sum()),
                score=float(ranked.scores[index]),
            )
            for index in np.argsort(-ranked.scores).tolist()
            if ranked.scores[index] > cut
        ],
        warnings=list(_warnings(rule, fpr, int(humans.sum()), bool((scores > cut).any()))),
    ).write(out / "bots.json")


def _members(ids: pl.DataFrame, table: Path | None) -> Mask:
    return aligned(ids, table)["present"].to_numpy() if table else np.zeros(len(ids), bool)


def _folds(ids: pl.DataFrame, labels: Path | None, humans: Mask, seed: int) -> Ints:
    """The labels' folds where they spread the humans out; else humans are dealt out evenly."""
    order = np.random.default_rng([seed, 1]).permutation(len(ids))
    dealt = np.empty(len(ids), np.int64)
    dealt[order[np.argsort(~humans[order], kind="stable")]] = np.arange(len(ids))
    table = aligned(ids, labels) if labels else ids
    if "fold" in table:
        given = table["fold"].rank("dense").cast(pl.Int64).fill_null(0).to_numpy() - 1
        folds = np.where(given >= 0, given, dealt % (given.max() + 1))
        if humans.sum() - np.bincount(folds[humans]).max() >= 2:
            return folds
    return dealt % _FOLDS


def _warnings(rule: BotRule, fpr: Measured, humans: int, any_flagged: bool) -> Iterator[str]:
    if not any_flagged:
        yield (
            f"No cluster can be flagged at a false-positive rate of {rule.fpr:g} with "
            f"{humans:,} known humans. Give more of them, or raise `bots.fpr`."
        )
    if estimate(fpr).low > rule.fpr:
        yield f"The measured false-positive rate, {fpr.value:.3g}, is above the asked {rule.fpr:g}."
