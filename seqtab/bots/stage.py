"""The bots stage: fit the score, calibrate its threshold, flag every user and measure the flags."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from safetensors.numpy import save_file

from seqtab.bots.calibration import humans_needed, uneven_humans_needed
from seqtab.bots.clusters import assign, fit_clusterings
from seqtab.bots.describe import Describer
from seqtab.bots.detector import MIN_TRAINING_HUMANS, BotDetector, BotScorer, Method
from seqtab.bots.flagging import flag_everyone, flagged_clusters
from seqtab.bots.heuristics import HEURISTICS, Mask, behaviour, cluster_heuristics
from seqtab.bots.rules import apply_rules, cluster_statistics
from seqtab.bots.validation import assign_folds, measure_method
from seqtab.data.encode.arrays import Arrays
from seqtab.data.outputs import read_embeddings
from seqtab.data.prepare.samples import Sample, file_of, sample_of
from seqtab.data.ragged import Ints
from seqtab.data.scans import aligned
from seqtab.data.tables import Tables
from seqtab.evaluate.features import feature_table
from seqtab.evaluate.intervals import estimate
from seqtab.evaluate.linear import mean_and_scale
from seqtab.evaluate.threads import in_threads
from seqtab.schemas.model_folder import SavedBotRule
from seqtab.schemas.project.bots import BotRule
from seqtab.schemas.results.ads import BotsResult, Flags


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
    return BotDetector(
        standard, clusterings, heuristics, rule_scores, events, _sizes(events, rule), rule.fpr, seed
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
) -> None:
    """Write the flags, the fitted tensors, the measurements and example users to `out`."""
    assert rule.method
    data, sample = Arrays.open(arrays), sample_of(arrays, samples, "judged")
    vectors = read_embeddings(embeddings, sample.rows)
    detector = build_detector(vectors, data, sample, rule, seed)
    humans = _is_in(sample.ids, tables.humans) & (detector.sizes > 0)
    bots = _is_in(sample.ids, tables.known_bots) & (detector.sizes > 0)

    (fitted,) = in_threads(lambda method: detector.fit(humans, method), [rule.method])
    (threshold,) = detector.thresholds(fitted, [rule.fpr]).tolist()
    limit = _finite(fitted.scorer.event_limit)
    saved = SavedBotRule(cut=_finite(threshold), limit=limit, fpr=rule.fpr, unit=rule.unit)
    tensors = _tensors(vectors, detector, fitted.scorer)
    save_file(tensors, out / "clusters.safetensors")
    totals = flag_everyone(embeddings, arrays, tensors, saved, user, out / "bots.parquet")

    # The sample is drawn without regard to known bots, so it may hold too few to measure recall.
    bot_sample = None
    if file_of(samples, "caught"):
        rows = sample_of(arrays, samples, "caught").rows
        standard = (read_embeddings(embeddings, rows) - tensors["mean"]) / tensors["scale"]
        bot_sample = replace(
            detector,
            vectors=standard,
            clusterings=[assign(standard, each.centres) for each in detector.clusterings],
            events=data.lengths_of(rows),
            sizes=_sizes(data.lengths_of(rows), rule),
        )
    folds = assign_folds(sample.ids, tables.labels, humans, seed)
    compared: list[Method] = [rule.method, "clusters", "rate limit"]
    methods = {
        method: measure_method(detector, method, humans, bots, folds, sample.weights, bot_sample)
        for method in dict.fromkeys(compared)
    }

    describer = Describer(feature_table(arrays, sample.rows))
    clusters, examples = flagged_clusters(
        totals, sample, detector.clusterings[0].cluster, fitted.scores, threshold, humans, describer
    )
    (out / "examples.json").write_text(json.dumps(examples), encoding="utf-8")
    flagged = int(totals[1].sum())
    warnings = _warnings(rule, methods[rule.method], detector.sizes[humans], threshold, flagged)
    BotsResult(
        asked_fpr=rule.fpr,
        unit=rule.unit,
        method=rule.method,
        methods=methods,
        clusters=len(detector.clusterings[0]),
        cut=saved.cut,
        limit=saved.limit,
        weights=dict(zip(HEURISTICS, fitted.scorer.clusters[0].weights.tolist(), strict=True)),
        flagged_users=flagged,
        flagged_clusters=clusters,
        warnings=[*warnings, *describer.doubts(humans)],
    ).write(out / "bots.json")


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
    for index, clusters in enumerate(scorer.clusters):
        tensors[f"centres.{index}"] = detector.clusterings[index].centres
        tensors[f"scores.{index}"] = clusters.scores
    return tensors


def _warnings(
    rule: BotRule, flags: Flags, human_sizes: Ints, threshold: float, flagged: int
) -> Iterator[str]:
    rate, humans = f"a false-positive rate of {100 * rule.fpr:g}%", len(human_sizes)
    needed = math.ceil(uneven_humans_needed(rule.fpr, human_sizes))
    if math.isinf(threshold):
        least, cure = f"{humans_needed(rule.fpr) + MIN_TRAINING_HUMANS:,}", "Add known humans"
        if rule.unit == "events":
            least += f", or about {2 * needed:,} if their numbers of events vary as much as here"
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
