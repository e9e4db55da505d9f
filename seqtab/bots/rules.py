"""The user's own rules: SQL expressions over each cluster's statistics."""

from collections.abc import Iterable, Iterator, Mapping

import duckdb
import numpy as np
import pyarrow as pa

from seqtab.ads.features.aggregates import unscaled
from seqtab.ads.features.histories import HistoryWindow, in_chunks
from seqtab.bots.clusters import Clustering
from seqtab.bots.heuristics import cluster_means
from seqtab.data import sql
from seqtab.data.encode.arrays import Arrays
from seqtab.data.prepare.samples import Sample
from seqtab.errors import bad_input
from seqtab.evaluate.intervals import Floats

STATISTICS = ("users", "events", "gap_seconds", "irregularity", "repetition", "distance")


def statistics(
    data: Arrays, sample: Sample, behaviour: Floats, clusterings: Iterable[Clustering]
) -> Iterator[dict[str, np.ndarray]]:
    """[clusters] for each of `STATISTICS`, and the mean of each numeric feature."""
    per_event, static = data.layout.events.numeric[:-1], data.layout.static.numeric
    histories = (HistoryWindow.whole(data, some) for some in in_chunks(data, sample.rows))
    of_events = [p.mean(unscaled(data.events.numbers[p.rows, :-1], per_event)) for p in histories]
    numbers = np.hstack(
        [np.concatenate(of_events), unscaled(data.static.numbers[sample.rows], static)]
    )
    for clustering in clusterings:
        users, events = (
            np.bincount(clustering.cluster, sample.weights * each, len(clustering))
            for each in (1, data.lengths_of(sample.rows))
        )
        _, speed, regularity, repetition = cluster_means(behaviour, clustering).T
        (distance,) = cluster_means(clustering.distance[:, None], clustering).T
        figures = (users, events, np.expm1(-speed), -regularity, repetition, distance)
        means = zip((*per_event, *static), cluster_means(numbers, clustering).T, strict=True)
        yield dict(zip(STATISTICS, figures, strict=True)) | {f"mean_{c.name}": m for c, m in means}


def apply_rules(rules: Mapping[str, str], statistics: Mapping[str, np.ndarray]) -> np.ndarray:
    """[clusters] the sum of the rules. True counts as 1, and NULL as 0."""
    total = np.zeros(len(statistics["users"]))
    if not rules:
        return total
    table = pa.table(
        {name: pa.array(x, pa.float64(), from_pandas=True) for name, x in statistics.items()}
    )
    with sql.database() as db:
        db.register("clusters", table)
        sql.seal(db)
        for name, rule in rules.items():
            try:
                value = duckdb.SQLExpression(rule).cast(duckdb.sqltype("DOUBLE")).alias("value")
                values = np.array(
                    [v or 0.0 for (v,) in db.table("clusters").select(value).fetchall()]
                )
                if len(values) != len(total) or not np.isfinite(values).all():
                    raise ValueError("it does not give each cluster one finite value")
            except (duckdb.Error, ValueError) as error:
                cure = f"Write an SQL expression over {', '.join(statistics)}"
                raise bad_input(f"bots.rules.{name}", sql.reason(error), cure) from None
            total += values
    return total


def check_rules(rules: Mapping[str, str], numerics: Iterable[str]) -> None:
    names = [*STATISTICS, *(f"mean_{name}" for name in numerics)]
    apply_rules(rules, dict.fromkeys(names, np.zeros(0)))
