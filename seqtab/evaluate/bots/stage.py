"""The bots stage: flag users at a fixed false-positive rate, and measure the flags."""

import json
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from safetensors.numpy import save_file

from seqtab.data.arrays import Arrays
from seqtab.data.ids import original_ids, text_ids
from seqtab.data.labels import FOLDS
from seqtab.data.outputs import read_embeddings, write_columns
from seqtab.data.scans import aligned
from seqtab.data.tables import Tables
from seqtab.evaluate.bots import heuristics
from seqtab.evaluate.bots.calibration import humans_needed
from seqtab.evaluate.bots.clusters import fit_clusterings, standardising
from seqtab.evaluate.bots.describe import Describer
from seqtab.evaluate.bots.heuristics import Mask
from seqtab.evaluate.bots.judge import Judge, Method, Rule
from seqtab.evaluate.bots.rules import apply_rules, statistics
from seqtab.evaluate.features import feature_table
from seqtab.evaluate.intervals import Floats, estimate, weighted_mean
from seqtab.evaluate.threads import in_threads
from seqtab.nn.ragged import Ints
from seqtab.schemas.ads_metrics import BotsResult, Cluster, Flags
from seqtab.schemas.bots import BotRule

_CURVE = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)
_EXAMPLES = 3


def judge_of(vectors: np.ndarray, data: Arrays, rule: BotRule, seed: int) -> Judge:
    mean, scale = standardising(vectors)
    standard, behaviour = (vectors - mean) / scale, heuristics.behaviour(data)
    clusterings = fit_clusterings(standard, rule.clusters, rule.method == "combined", seed)
    opinions = [
        apply_rules(rule.rules, statistics(data, behaviour, each))
        if rule.rules
        else np.zeros(len(each))
        for each in clusterings
    ]
    traits = [heuristics.cluster_traits(behaviour, each) for each in clusterings]
    sizes = data.lengths if rule.unit == "events" else np.ones(data.users, np.int64)
    return Judge(standard, clusterings, traits, opinions, data.lengths, sizes, rule.fpr, seed)


def held_out_flags(
    judge: Judge, method: Method, humans: Mask, folds: Ints, rates: list[float]
) -> Mask:
    """[rates, users] each user's flag under a rule fitted without the humans of its fold."""
    flags = np.zeros((len(rates), len(humans)), bool)

    def flag(fold: int) -> None:
        rule, own = judge.fit(humans & (folds != fold), method), folds == fold
        flags[:, own] = rule.scores[own] > judge.cuts(rule, rates)[:, None]

    in_threads(flag, np.unique(folds))
    return flags


def find_bots(
    embeddings: Path, arrays: Path, tables: Tables, rule: BotRule, user: str, seed: int, out: Path
) -> None:
    assert rule.method
    vectors, ids = read_embeddings(embeddings), text_ids(arrays)
    judge = judge_of(vectors, Arrays.open(arrays), rule, seed)
    humans, bots = (
        _members(ids, tables.humans) & (judge.sizes > 0),
        _members(ids, tables.known_bots),
    )
    (fitted,) = in_threads(lambda method: judge.fit(humans, method), [rule.method])
    (cut,) = judge.cuts(fitted, [rule.fpr]).tolist()
    cluster, flagged = judge.clusterings[0].cluster, fitted.scores > cut
    columns = {"cluster": cluster.astype(np.int32), "score": fitted.scores, "flagged": flagged}
    write_columns({user: original_ids(arrays), **columns}, out / "bots.parquet")
    _save(vectors, judge, fitted, out / "clusters.safetensors")

    folds, describer = _folds(ids, tables.labels, humans, seed), Describer(feature_table(arrays))
    compared: list[Method] = [rule.method, "clusters", "rate limit"]
    methods = {m: _measured(judge, m, humans, bots, folds) for m in dict.fromkeys(compared)}
    clusters, examples = _flagged_clusters(judge, fitted.scores, flagged, humans, ids, describer)
    (out / "examples.json").write_text(json.dumps(examples), encoding="utf-8")
    weights = fitted.scorer.rankings[0].weights.tolist()
    BotsResult(
        asked_fpr=rule.fpr,
        unit=rule.unit,
        method=rule.method,
        methods=methods,
        clusters=len(judge.clusterings[0]),
        cut=cut if math.isfinite(cut) else None,
        limit=fitted.scorer.limit if math.isfinite(fitted.scorer.limit) else None,
        weights=dict(zip(heuristics.HEURISTICS, weights, strict=True)),
        flagged_users=int(flagged.sum()),
        flagged_clusters=clusters,
        warnings=[
            *_warnings(rule, methods[rule.method], judge.sizes[humans], cut, bool(flagged.any())),
            *describer.doubts(humans),
        ],
    ).write(out / "bots.json")


def _flagged_clusters(
    judge: Judge, scores: Floats, flagged: Mask, humans: Mask, ids: pl.DataFrame, words: Describer
) -> tuple[list[Cluster], dict[int, list[str]]]:
    """Those of which half is flagged, worst first, and some ids of each."""
    cluster, clusters, examples = judge.clusterings[0].cluster, [], {}
    for index in np.unique(cluster[flagged]).tolist():
        members = cluster == index
        if 2 * flagged[members].sum() >= members.sum():
            worst = np.flatnonzero(members)[np.argsort(-scores[members], kind="stable")]
            examples[index] = ids["id"][worst[flagged[worst]][:_EXAMPLES]].to_list()
            clusters.append(
                Cluster(
                    cluster=index,
                    users=int(members.sum()),
                    flagged=int(flagged[members].sum()),
                    events=int(judge.events[members].sum()),
                    known_humans=int(humans[members].sum()),
                    score=float(scores[members].mean()),
                    description=words.traits(members),
                )
            )
    return sorted(clusters, key=lambda each: -each.score), examples


def _measured(judge: Judge, method: Method, humans: Mask, bots: Mask, folds: Ints) -> Flags:
    asked, *others = held_out_flags(judge, method, humans, folds, [judge.fpr, *_CURVE])
    sizes, bots = judge.sizes, bots & (judge.sizes > 0)

    def share(flags: Mask, of: Mask) -> float:
        return float(np.average(flags[of], weights=sizes[of]))

    return Flags(
        fpr=weighted_mean(asked[humans], sizes[humans]),
        recall=weighted_mean(asked[bots], sizes[bots]) if bots.any() else None,
        recall_by_fold=[share(asked, bots & (folds == fold)) for fold in np.unique(folds[bots])],
        flagged_users=int(asked.sum()),
        curve=[(share(flags, humans), share(flags, bots)) for flags in others if bots.any()],
    )


def _save(vectors: np.ndarray, judge: Judge, rule: Rule, file: Path) -> None:
    mean, scale = standardising(vectors)
    tensors = {"mean": mean, "scale": scale, "linear": rule.scorer.linear}
    for index, ranking in enumerate(rule.scorer.rankings):
        tensors[f"centres.{index}"] = judge.clusterings[index].centres
        tensors[f"scores.{index}"] = ranking.scores
    save_file(tensors, file)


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
    return dealt % FOLDS


def _warnings(
    rule: BotRule, flags: Flags, sizes: Ints, cut: float, any_flagged: bool
) -> Iterator[str]:
    rate, humans = f"a false-positive rate of {rule.fpr:g}", len(sizes)
    # The bound allows for a flagged human as large as the largest.
    needed = math.ceil(humans_needed(rule.fpr) * sizes.max() / sizes.mean())
    if math.isinf(cut):
        why = f"that takes at least {humans_needed(rule.fpr) + 4:,}"
        if rule.unit == "events":
            why += f", and about {2 * needed:,} if their events are as uneven as these"
        unit = ", set `bots.unit: users`" if rule.unit == "events" else ""
        yield (
            f"Nobody is flagged: {humans:,} known humans cannot vouch for {rate}, as {why}. "
            f"Give more of them{unit}, or raise `bots.fpr`."
        )
    elif not any_flagged:
        yield f"Nobody can be flagged at {rate}: known humans are among the highest scores."
    elif humans < 4 * needed:
        yield (
            f"{humans:,} known humans are few for {rate}, so the cut is cautious. "
            f"With {4 * needed:,} or more it would flag more bots."
        )
    if estimate(flags.fpr).low > rule.fpr:
        yield f"The measured false-positive rate, {flags.fpr.value:.3g}, is above the asked one."
