"""A large generated event log, with attributes and labels. Only its size and shape mean anything.

Histories are log-normal with a mean of 28 events, and each is spread over the whole file. The
products overflow a vocabulary. One user in fifty is a bot, which keeps to a few products.
"""

from pathlib import Path

from seqtab.data import sql
from seqtab.data.tables import SIMULATED

MEAN_EVENTS, _PASSES = 28, 4
PROJECT = """\
flow: ads
events:
  path: events.parquet
  features: {product: categorical, placement: categorical, query: text, price: numeric}
users:
  path: users.parquet
  features: {tier: categorical, devices: numeric}
as_of: 2024-04-01
labels: {path: labels.parquet, columns: [purchased]}
bots: {humans: {label: purchased}, known_bots: {label: known_bot}, unit: users}
train: {size: tiny, steps: 50}
"""


def write_project(folder: Path, events: int) -> Path:
    if (project := folder / "project.yaml").exists():
        return project
    folder.mkdir(parents=True, exist_ok=True)
    with sql.database(folder) as db:
        db.execute(f"""
            CREATE MACRO draw(key) AS (hash(hash(key)) % 1000003 + 0.5) / 1000003;
            CREATE TABLE users AS SELECT
                i * 2654435761 % 4294967296 AS user_id,
                draw((i, 'bot')) < 0.02 AS bot,
                (draw((i, 'tier')) * 4)::INT AS tier,
                sqrt(-2 * ln(draw((i, 1)))) * cos(2 * pi() * draw((i, 2))) AS normal,
                ceil(({MEAN_EVENTS} - 0.5) * exp(0.9 * normal - 0.405))::INT AS length
            FROM range({events // MEAN_EVENTS}) AS t(i)""")
        positions = " UNION ALL ".join(
            f"SELECT *, unnest(range({start}, length, {_PASSES})) AS n FROM users"
            for start in range(_PASSES)
        )
        tables = {
            "users": "SELECT user_id, tier, 1 + user_id % 3 AS devices FROM users",
            "labels": """SELECT user_id, bot AND user_id % 2 = 0 AS known_bot,
                NOT bot AND draw(user_id) < 0.02 * (1 + tier) * exp(normal / 2) AS purchased
                FROM users""",
            "events": f"""SELECT user_id,
                    make_timestamp(1000000 * (1709251200 + hash(user_id, n, 1) % 2678400)::BIGINT)
                        AS time,
                    floor(500000 * draw((user_id, if(bot, n % 3, n))) ** 3)::INT AS product,
                    ['home', 'search', 'detail', 'basket'][1 + (hash(user_id, n) % 4)::INT]
                        AS placement,
                    'kind' || product % 50 || ' brand' || product % 997 AS query,
                    round(100 * draw(product), 2) AS price
                FROM ({positions})""",
        }
        for name, query in tables.items():
            file = sql.text(folder / f"{name}.parquet")
            db.execute(f"COPY ({query}) TO {file} (KV_METADATA {{{sql.name(SIMULATED)}: 'true'}})")
    project.write_text(PROJECT)
    return project
