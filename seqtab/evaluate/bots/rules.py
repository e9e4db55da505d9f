"""The user's own rules: SQL expressions over each cluster's statistics."""

from collections.abc import Iterable, Mapping

import duckdb
import numpy as np
import pyarrow as pa

from seqtab.ads.aggregates import unscaled
from seqtab.ads.histories import Stretch
from seqtab.data import sql
from seqtab.data.arrays import Arrays
from seqtab.errors import bad_input
from seqtab.evaluate.bots.clusters import Clustering
from seqtab.evaluate.bots.heuristics import cluster_means
from seqtab.evaluate.intervals import Floats

STATISTICS = ("users", "events", "gap_seconds", "irregularity", "repetition", "distance")


def statistics(data: Arrays, behaviour: Floats, clustering: Clustering) -> dict[str, np.ndarray]:
    """[clusters] for each of `STATISTICS`, and the mean of each numeric feature."""
    users = np.bincount(clustering.cluster, minlength=len(clustering))
    _, speed, regularity, repetition = cluster_means(behaviour, clustering).T
    (distance,) = cluster_means(clustering.distance[:, None], clustering).T
    events = np.bincount(clustering.cluster, data.lengths, len(clustering))
    figures = (users, events, np.expm1(-speed), -regularity, repetition, distance)
    found = dict(zip(STATISTICS, figures, strict=True))
    everyone = Stretch.whole(data, np.arange(data.users))
    per_event = data.layout.events.numeric[:-1]
    values = [
        everyone.mean(unscaled(data.events.numbers[:, :-1], per_event)),
        unscaled(data.static.numbers, data.layout.static.numeric),
    ]
    means = cluster_means(np.hstack(values), clustering).T
    columns = (*per_event, *data.layout.static.numeric)
    return found | {f"mean_{c.name}": mean for c, mean in zip(columns, means, strict=True)}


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
