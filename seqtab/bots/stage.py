"""The bots stage: fit the score, calibrate its threshold, flag every user and measure the flags."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from safetensors.numpy import save_file

from seqtab.ads.features.horizons import horizons_of
from seqtab.bots.clusters import assign, fit_clusterings
from seqtab.bots.describe import Describer
from seqtab.bots.detector import BotDetector, BotScorer, Method
from seqtab.bots.flagging import flag_everyone, flagged_clusters
from seqtab.bots.heuristics import HEURISTICS, Mask, automation, behaviour, cluster_heuristics
from seqtab.bots.reasons import BotExplainer
from seqtab.bots.rules import apply_rules, cluster_statistics
from seqtab.bots.scoring import AppliedRule
from seqtab.bots.validation import assign_folds, measure_method, review_summary
from seqtab.bots.verdicts import reviewed_among, verdicts_in
from seqtab.bots.warnings import implausible_share, threshold_warnings, unmatched_warning
from seqtab.bots.weights import activity_basis
from seqtab.data.encode.arrays import Arrays
from seqtab.data.ids import text_ids
from seqtab.data.model_folder import CLUSTERS, VOCABULARIES
from seqtab.data.outputs import read_embeddings
from seqtab.data.prepare.samples import Sample, file_of, sample_of
from seqtab.data.ragged import Ints
from seqtab.data.scans import aligned
from seqtab.data.tables import Tables
from seqtab.evaluate.features import MIN_GROUP, feature_table
from seqtab.evaluate.linear import mean_and_scale
from seqtab.evaluate.threads import in_threads
from seqtab.schemas.features import Vocabularies
from seqtab.schemas.model_folder import SavedBotRule
from seqtab.schemas.project.bots import BotRule
from seqtab.schemas.results.ads import BotExamples, BotsResult
from seqtab.schemas.results.questions import TopUser

_NAMED_USERS = 10


def build_detector(
    vectors: np.ndarray, data: Arrays, sample: Sample, rule: BotRule, seed: int
) -> BotDetector:
    """Cluster the sample's embeddings and measure its behaviour. No known human is read yet."""
    mean, scale = mean_and_scale(vectors)
    standard = (vectors - mean) / scale
    behaviours = behaviour(data, sample.rows)
    clusterings = fit_clusterings(standard, rule.clusters, rule.method == "combined", seed)
    rule_scores = [np.zeros(len(each)) for each in clusterings]
    if rule.rules:
        tables = cluster_statistics(data, sample, behaviours, clusterings)
        rule_scores = [apply_rules(rule.rules, table) for table in tables]
    heuristics = [cluster_heuristics(behaviours, each) for each in clusterings]
    events = data.lengths_of(sample.rows)
    activity = None if rule.representative else activity_basis(data, sample.rows)
    sizes, robotic = _sizes(events, rule), automation(behaviours)
    return BotDetector(
        standard,
        clusterings,
        heuristics,
        rule_scores,
        events,
        sizes,
        rule.fpr,
        seed,
        activity,
        robotic,
    )


def find_bots(
    embeddings: Path,
    arrays: Path,
    tables: Tables,
    rule: BotRule,
    user: str,
    seed: int,
    out: Path,
    samples: Path | None = None,
    verdict_file: Path | None = None,
    hidden: str | None = None,
) -> None:
    """Write the flags, the fitted tensors, the measurements and example users to `out`.

    `hidden` is the condition of the events that have been taken out of `arrays`.
    """
    assert rule.method
    data, words = Arrays.open(arrays), Vocabularies.read(arrays / VOCABULARIES)
    verdicts, notes = verdicts_in(verdict_file, user, text_ids(arrays), bool(data.clock.lookback))
    sample = _with_reviewed(sample_of(arrays, samples, "judged"), verdicts)
    vectors, reviewed = (
        read_embeddings(embeddings, sample.rows),
        reviewed_among(sample.rows, verdicts),
    )
    detector = build_detector(vectors, data, sample, rule, seed)
    humans = _is_in(sample.ids, tables.humans) & (detector.sizes > 0)

    (fitted,) = in_threads(lambda method: detector.fit(humans, method, reviewed), [rule.method])
    (threshold,) = detector.thresholds(fitted, [rule.fpr]).tolist()
    # Without a threshold, the users at the top of the ranking get the reasons.
    top = float(np.quantile(fitted.scores, 1 - rule.fpr)) if math.isinf(threshold) else None
    saved = SavedBotRule(
        cut=_finite(threshold),
        limit=_finite(fitted.scorer.event_limit),
        fpr=rule.fpr,
        unit=rule.unit,
        hidden=hidden,
        explained=top,
    )
    saved.write(out / "rule.json")
    ranked, above = np.argsort(-fitted.scores, kind="stable"), fitted.scores > threshold
    high = ranked[
        : max(int((fitted.scores > (threshold if top is None else top)).sum()), MIN_GROUP)
    ]
    explainer, peers = BotExplainer(data, words, horizons_of(data)), humans & (detector.events > 0)
    contrasts = explainer.fit(
        sample.rows[high], sample.rows[peers | ~peers.any()], bool(peers.any())
    )
    tensors = _tensors(vectors, detector, fitted.scorer) | contrasts.tensors()
    save_file(tensors, out / CLUSTERS)
    applied = AppliedRule(saved, tensors, data, words)
    totals = flag_everyone(embeddings, arrays, applied, verdicts, user, out / "bots.parquet")

    describer, flagged = Describer(feature_table(arrays, sample.rows)), int(totals[1].sum())
    clusters, examples = flagged_clusters(
        totals, sample, detector.clusterings[0].cluster, fitted.scores, threshold, humans, describer
    )
    highest = ranked[~reviewed.humans[ranked]][:_NAMED_USERS]
    named = zip(highest.tolist(), applied.reasons(sample.rows[highest]), strict=True)
    tops = [
        TopUser(id=sample.ids["id"][i], predicted=fitted.scores[i], reasons=r) for i, r in named
    ]
    BotExamples(by_cluster=examples, highest=tops).write(out / "examples.json")

    methods = {}
    if humans.any():
        bots = _is_in(sample.ids, tables.known_bots) & (detector.sizes > 0)
        bot_sample = _bot_sample(embeddings, arrays, samples, detector, tensors, rule)
        folds = assign_folds(sample.ids, tables.labels, humans, seed)
        compared: list[Method] = [rule.method, "clusters", "rate limit"]
        for method in dict.fromkeys(compared):
            methods[method] = measure_method(
                detector, method, humans, bots, folds, sample.weights, bot_sample, reviewed
            )
        weights = fitted.weights.each[humans] if fitted.weights else None
        notes += threshold_warnings(
            rule, methods[rule.method], detector.sizes[humans], weights, threshold, flagged
        )
        if rule.method == "combined" and fitted.scorer.event_limit == 0:
            notes.append(
                "The bot score is only the number of events, because at this false-positive rate "
                "a plain rate limit flags more than the embeddings do."
            )
        if fitted.weights:
            notes += unmatched_warning(np.average(fitted.weights.unmatched, weights=sample.weights))
        notes += describer.doubts(humans, weighted=weights is not None)
    BotsResult(
        asked_fpr=rule.fpr,
        unit=rule.unit,
        method=rule.method,
        methods={str(method): flags for method, flags in methods.items()},
        known_humans=round(sample.weights[humans].sum()),
        weighted=fitted.weights is not None,
        hidden=hidden,
        verdicts=review_summary(reviewed, above),
        clusters=len(detector.clusterings[0]),
        cut=saved.cut,
        limit=saved.limit,
        weights=dict(zip(HEURISTICS, fitted.scorer.clusters[0].weights.tolist(), strict=True)),
        flagged_users=flagged,
        flagged_clusters=clusters,
        warnings=notes,
        alarms=list(implausible_share(rule, flagged / data.users)) if humans.any() else [],
    ).write(out / "bots.json")


def _with_reviewed(sample: Sample, verdicts: pl.DataFrame) -> Sample:
    """Add the users with a verdict to the sample. Each stands for itself alone."""
    table = sample.ids.with_columns(row=sample.rows, weight=sample.weights)
    added = verdicts.select("id", pl.col("row").cast(pl.Int64), weight=1.0)
    table = pl.concat([table, added]).unique("row", keep="first").sort("row")
    return Sample(table.select("id"), table["row"].to_numpy(), table["weight"].to_numpy())


def _bot_sample(
    embeddings: Path,
    arrays: Path,
    samples: Path | None,
    detector: BotDetector,
    tensors: dict[str, np.ndarray],
    rule: BotRule,
) -> BotDetector | None:
    """Describe the sample of known bots, if there is one. The main sample may hold too few."""
    if not file_of(samples, "caught"):
        return None
    rows = sample_of(arrays, samples, "caught").rows
    standard = (read_embeddings(embeddings, rows) - tensors["mean"]) / tensors["scale"]
    events = Arrays.open(arrays).lengths_of(rows)
    clusterings = [assign(standard, each.centres) for each in detector.clusterings]
    return replace(
        detector,
        vectors=standard,
        clusterings=clusterings,
        events=events,
        sizes=_sizes(events, rule),
    )


def _sizes(events: Ints, rule: BotRule) -> Ints:
    return events if rule.unit == "events" else np.ones_like(events)


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _is_in(ids: pl.DataFrame, table: Path | None) -> Mask:
    return aligned(ids, table)["present"].to_numpy() if table else np.zeros(len(ids), bool)


def _tensors(
    vectors: np.ndarray, detector: BotDetector, scorer: BotScorer
) -> dict[str, np.ndarray]:
    mean, scale = mean_and_scale(vectors)
    tensors = {"mean": mean, "scale": scale, "linear": scorer.linear}
    if scorer.from_verdicts is not None:
        tensors["verdicts"] = scorer.from_verdicts
    for index, clusters in enumerate(scorer.clusters):
        tensors[f"centres.{index}"] = detector.clusterings[index].centres
        tensors[f"scores.{index}"] = clusters.scores
    return tensors
