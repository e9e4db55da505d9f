"""A simulated shop, for the demo and the tests. No figure from it describes real customers.

It has one planted cause: most customers who complain then leave. The columns `colour`, `weight`,
`region` and `height` are noise.
"""

from datetime import datetime

import numpy as np
import polars as pl

START, DAYS = datetime(2024, 1, 1), 240
_COLOURS = ["red", "green", "blue", "black", "white", "pink"]

PROJECT = """\
# A simulated shop. The figures show that the pipeline works, and nothing about real customers.
flow: ads
events:
  path: events.parquet
  features:
    kind: categorical
    colour: categorical
    amount: numeric
    weight: numeric
    is_refund: categorical
users:
  path: users.parquet
  features: {region: categorical, height: numeric}
questions:
  lapses: {ask: none, where: "NOT is_refund", within: 28d, among: {within: 45d}}
  spend: {ask: sum, of: amount, within: 28d}
train: {size: tiny, steps: 60}
"""


def shop(users: int, seed: int = 0) -> dict[str, pl.DataFrame]:
    """Return the tables `events` and `users`. Some customers buy more, and more often."""
    rng = np.random.default_rng(seed)
    user = np.repeat(np.arange(users), rng.poisson(DAYS / 7 * rng.lognormal(0, 0.4, users)) + 1)
    complains_from = np.where(rng.random(users) < 0.45, rng.uniform(20, DAYS, users), np.inf)
    leaves, worth = rng.random(users) < 0.9, rng.lognormal(3, 0.6, users)
    # A complaint takes the place of an order, so the number of events does not give it away.
    events = (
        pl.DataFrame({"user_id": user, "day": rng.uniform(0, DAYS, len(user))})
        .with_columns(late=pl.col("day") >= complains_from[user], leaves=leaves[user])
        .sort("user_id", "day")
        .with_columns(nth=pl.col("late").cum_sum().over("user_id"))
        .filter(~pl.col("leaves") | (pl.col("nth") <= 1))
    )
    size = len(events)
    events = events.select(
        "user_id",
        time=START + pl.duration(seconds=(pl.col("day") * 86_400).cast(pl.Int64)),
        kind=pl.when(pl.col("nth") == 1).then(pl.lit("complaint")).otherwise(pl.lit("order")),
        colour=rng.choice(_COLOURS, size),
        amount=(worth[events["user_id"]] * rng.lognormal(0, 0.3, size)).round(2),
        weight=rng.lognormal(1, 0.5, size).round(2),
        is_refund=rng.random(size) < 0.05,
    )
    attributes = {
        "user_id": np.arange(users),
        "region": rng.choice(["north", "east", "south", "west"], users),
        "height": rng.normal(170, 9, users).round(),
    }
    return {"events": events, "users": pl.DataFrame(attributes)}
