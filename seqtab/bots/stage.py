"""The bots stage: flag users at a fixed false-positive rate, and measure the flags."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from safetensors.numpy import save_file

from seqtab.bots import heuristics
from seqtab.bots.calibration import humans_needed, uneven_humans_needed
from seqtab.bots.clusters import assign, fit_clusterings
from seqtab.bots.describe import Describer
from seqtab.bots.detector import BotDetector, Method, Rule
from seqtab.bots.flagging import flag_everyone, flagged_clusters
from seqtab.bots.heuristics import Mask
from seqtab.bots.rules import apply_rules, statistics
from seqtab.data.encode.arrays import Arrays
from seqtab.data.outputs import read_embeddings
from seqtab.data.prepare.labels import FOLDS
from seqtab.data.prepare.samples import Sample, file_of, sample_of
from seqtab.data.ragged import Ints
from seqtab.data.scans import aligned
from seqtab.data.tables import Tables
from seqtab.evaluate.features import feature_table
from seqtab.evaluate.intervals import Floats, estimate, weighted_mean
from seqtab.evaluate.linear import standardising
from seqtab.evaluate.threads import in_threads
from seqtab.schemas.model_folder import SavedBotRule
from seqtab.schemas.project.bots import BotRule
from seqtab.schemas.results.ads import BotsResult, Flags

_CURVE = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)


def judge_of(
    vectors: np.ndarray, data: Arrays, sample: Sample, rule: BotRule, seed: int
) -> BotDetector:
    mean, scale = standardising(vectors)
    standard, behaviour = (vectors - mean) / scale, heuristics.behaviour(data, sample.rows)
    clusterings = fit_clusterings(standard, rule.clusters, rule.method == "combined", seed)
    opinions = [np.zeros(len(each)) for each in clusterings]
    if rule.rules:
        tables = statistics(data, sample, behaviour, clusterings)
        opinions = [apply_rules(rule.rules, table) for table in tables]
    traits = [heuristics.cluster_traits(behaviour, each) for each in clusterings]
    events = data.lengths_of(sample.rows)
    return BotDetector(
        standard, clusterings, traits, opinions, events, _sizes(events, rule), rule.fpr, seed
    )


def _sizes(events: Ints, rule: BotRule) -> Ints:
    return events if rule.unit == "events" else np.ones_like(events)


def held_out_flags(
    judge: BotDetector, method: Method, humans: Mask, folds: Ints, rates: list[float]
) -> Mask:
    """[rates, users] each user's flag under a rule fitted without the humans of its fold."""
    flags = np.zeros((len(rates), len(humans)), bool)

    def flag(fold: int) -> None:
        rule, own = judge.fit(humans & (folds != fold), method), folds == fold
        flags[:, own] = rule.scores[own] > judge.cuts(rule, rates)[:, None]

    in_threads(flag, np.unique(folds), judge.standard.nbytes)
    return flags


def find_bots(
    embeddings: Path,
    arrays: Path,
    tables: Tables,
    rule: BotRule,
    user: str,
    seed: int,
    out: Path,
    samples: Path | None = None,
) -> None:
    assert rule.method
    data, sample = Arrays.open(arrays), sample_of(arrays, samples, "judged")
    vectors = read_embeddings(embeddings, sample.rows)
    judge = judge_of(vectors, data, sample, rule, seed)
    humans, bots = (
        _members(sample.ids, t) & (judge.sizes > 0) for t in (tables.humans, tables.known_bots)
    )
    (fitted,) = in_threads(lambda method: judge.fit(humans, method), [rule.method])
    (cut,), limit = judge.cuts(fitted, [rule.fpr]).tolist(), fitted.scorer.limit
    finite = {name: x if math.isfinite(x) else None for name, x in (("cut", cut), ("limit", limit))}
    save_file(tensors := _tensors(vectors, judge, fitted), out / "clusters.safetensors")
    saved = SavedBotRule(**finite, fpr=rule.fpr, unit=rule.unit)
    totals = flag_everyone(embeddings, arrays, tensors, saved, user, out / "bots.parquet")

    caught = None
    if file_of(samples, "caught"):  # too few of them may be in the sample, which must not seek them
        rows = sample_of(arrays, samples, "caught").rows
        standard = (read_embeddings(embeddings, rows) - tensors["mean"]) / tensors["scale"]
        caught = replace(
            judge,
            standard=standard,
            clusterings=[assign(standard, each.centres) for each in judge.clusterings],
            events=data.lengths_of(rows),
            sizes=_sizes(data.lengths_of(rows), rule),
        )
    folds = _folds(sample.ids, tables.labels, humans, seed)
    compared: list[Method] = [rule.method, "clusters", "rate limit"]
    methods = {
        method: _measured(judge, method, humans, bots, folds, sample.weights, caught)
        for method in dict.fromkeys(compared)
    }
    words, cluster = Describer(feature_table(arrays, sample.rows)), judge.clusterings[0].cluster
    clusters, examples = flagged_clusters(
        totals, sample, cluster, fitted.scores, cut, humans, words
    )
    (out / "examples.json").write_text(json.dumps(examples), encoding="utf-8")
    weights, flagged = fitted.scorer.rankings[0].weights.tolist(), int(totals[1].sum())
    BotsResult(
        asked_fpr=rule.fpr,
        unit=rule.unit,
        method=rule.method,
        methods=methods,
        clusters=len(judge.clusterings[0]),
        **finite,
        weights=dict(zip(heuristics.HEURISTICS, weights, strict=True)),
        flagged_users=flagged,
        flagged_clusters=clusters,
        warnings=[
            *_warnings(rule, methods[rule.method], judge.sizes[humans], cut, flagged > 0),
            *words.doubts(humans),
        ],
    ).write(out / "bots.json")


def _measured(
    judge: BotDetector,
    method: Method,
    humans: Mask,
    bots: Mask,
    folds: Ints,
    weights: Floats,
    caught: BotDetector | None,
) -> Flags:
    """`caught` has known bots from outside the sample, on whom recall is then measured."""
    rates, sizes = [judge.fpr, *_CURVE], judge.sizes
    flags = held_out_flags(judge, method, humans, folds, rates)
    found, of_bots, bot_folds = flags[:, bots], sizes[bots], folds[bots]
    if caught:
        rule = judge.fit(humans, method)
        found, of_bots = caught.scores(rule.scorer) > judge.cuts(rule, rates)[:, None], caught.sizes
        bot_folds = np.zeros(len(of_bots), np.int64)

    def share(flagged: Mask, sizes: Ints) -> float:
        return float(np.average(flagged, weights=sizes))

    curve = zip(flags[1:, humans], found[1:], strict=True) if len(of_bots) else ()
    return Flags(
        fpr=weighted_mean(flags[0, humans], sizes[humans]),
        recall=weighted_mean(found[0], of_bots) if len(of_bots) else None,
        recall_by_fold=[
            share(found[0, bot_folds == f], of_bots[bot_folds == f]) for f in np.unique(bot_folds)
        ],
        flagged_users=round(weights[flags[0]].sum()),
        curve=[(share(false, sizes[humans]), share(true, of_bots)) for false, true in curve],
    )


def _tensors(vectors: np.ndarray, judge: BotDetector, rule: Rule) -> dict[str, np.ndarray]:
    mean, scale = standardising(vectors)
    tensors = {"mean": mean, "scale": scale, "linear": rule.scorer.linear}
    for index, ranking in enumerate(rule.scorer.rankings):
        tensors[f"centres.{index}"] = judge.clusterings[index].centres
        tensors[f"scores.{index}"] = ranking.scores
    return tensors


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
    needed = math.ceil(uneven_humans_needed(rule.fpr, sizes))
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
