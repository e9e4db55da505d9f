"""The setting `bots.rules`: SQL expressions whose values are added to the clusters' scores."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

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


def cluster_statistics(
    data: Arrays, sample: Sample, behaviour: Floats, clusterings: Iterable[Clustering]
) -> Iterator[dict[str, np.ndarray]]:
    """Yield, for each clustering, the columns that a rule can read, with a row per cluster."""
    per_event, static = data.layout.events.numeric[:-1], data.layout.static.numeric
    histories = (HistoryWindow.final(data, some) for some in in_chunks(data, sample.rows))
    of_events = [p.mean(unscaled(p.numbers[:, :-1], per_event)) for p in histories]
    of_users = unscaled(HistoryWindow.final(data, sample.rows).static_numbers, static)
    numbers = np.hstack([np.concatenate(of_events), of_users])
    for clustering in clusterings:
        count = partial(np.bincount, clustering.cluster, minlength=len(clustering))
        users, events = count(sample.weights), count(sample.weights * data.lengths_of(sample.rows))
        _, speed, regularity, repetition = cluster_means(behaviour, clustering).T
        (distance,) = cluster_means(clustering.distance[:, None], clustering).T
        figures = (users, events, np.expm1(-speed), -regularity, repetition, distance)
        means = zip((*per_event, *static), cluster_means(numbers, clustering).T, strict=True)
        yield dict(zip(STATISTICS, figures, strict=True)) | {f"mean_{c.name}": m for c, m in means}


def apply_rules(rules: Mapping[str, str], statistics: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return the sum of the rules for each cluster. True counts as 1, and NULL as 0."""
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
                rows = db.table("clusters").select(value).fetchall()
                values = np.array([cell or 0.0 for (cell,) in rows])
                if len(values) != len(total) or not np.isfinite(values).all():
                    raise ValueError("it does not give each cluster one finite value")
            except (duckdb.Error, ValueError) as error:
                cure = f"Write an SQL expression over {', '.join(statistics)}"
                raise bad_input(f"bots.rules.{name}", sql.reason(error), cure) from None
            total += values
    return total


def check_rules(rules: Mapping[str, str], numerics: Iterable[str]) -> None:
    """Refuse an invalid rule before any work is done, by running it on an empty table."""
    names = [*STATISTICS, *(f"mean_{name}" for name in numerics)]
    apply_rules(rules, dict.fromkeys(names, np.zeros(0)))
