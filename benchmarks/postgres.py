"""Reads a large table from a Postgres server on loopback, beside psql's COPY of it to a file.

Each reading is a process of its own, so that its peak memory is known. The server is started here.
With 10 million rows it takes about five minutes.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

TABLE = """CREATE UNLOGGED TABLE events AS SELECT
    (hashint8(n) & 2147483647) % ({rows} / 28) AS user_id,
    timestamptz '2024-03-01 00:00+00' + (hashint8(-n - 1) & 2097151) * interval '1 s' AS time,
    md5((n % 50000)::text)::uuid AS product,
    (ARRAY['home', 'search', 'detail', 'basket'])[1 + n % 4] AS placement,
    ((hashint8(3 * n) & 16383) / 100.0)::numeric(8, 2) AS price
    FROM generate_series(1::bigint, {rows}) AS n"""
FEATURES = {"product": "categorical", "placement": "categorical", "price": "numeric"}


def read(step: str, url: str, folder: Path, rows: int) -> None:
    """Take the table's snapshot, or run the whole ingest stage, which starts with that."""
    import pyarrow.parquet as pq

    from seqtab.data.prepare.sources import sources_of
    from seqtab.data.read.reader import wanted_in_copy
    from seqtab.data.tables import info_of
    from seqtab.pipeline.ads_stages import ingest
    from seqtab.pipeline.runner import Runner
    from seqtab.schemas.project.ads import AdsProject

    events = {"path": url, "table": "events", "features": FEATURES}
    source = sources_of(AdsProject.model_validate({"flow": "ads", "events": events}))["events"]
    run = Runner(folder)
    if step == "ingest":
        assert info_of(ingest(run, "events", source).folder).rows == rows
    else:
        with run.files_at(source.location, wanted_in_copy(source)) as (file,):
            assert pq.read_metadata(file).num_rows == rows


def measured(command: list[object]) -> tuple[float, float, float]:
    """Return a command's seconds, its own seconds of CPU, and its peak GB of memory."""
    began = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)))
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert not process.returncode
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 976_562


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--read", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.read:
        return read(*options.read[:2], Path(options.read[2]), options.rows)

    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from postgres_server import PASSWORD, postgres_server

    os.environ["PGPASSWORD"] = PASSWORD
    taken: dict[str, list[tuple[float, float, float]]] = {}
    with postgres_server() as server:
        server.run(TABLE.format(rows=options.rows))
        server.run("VACUUM ANALYZE events")
        for _ in range(options.rounds):
            with tempfile.TemporaryDirectory() as folder:
                copy = ["-o", Path(folder) / "copy", "-c"]
                own = [sys.executable, __file__, f"--rows={options.rows}", "--read"]
                commands = {
                    "COPY, as CSV": server.psql(*copy, "COPY events TO STDOUT CSV"),
                    "COPY, as binary": server.psql(*copy, "COPY events TO STDOUT BINARY"),
                    "seqtab's snapshot": [*own, "snapshot", server.url, folder],
                    "The snapshot and ingest": [*own, "ingest", server.url, folder],
                }
                for name, command in commands.items():
                    taken.setdefault(name, []).append(measured(command))
    print(f"{options.rows:,} rows\n")
    print("| Reading | Seconds | Times COPY | The client's CPU seconds | Peak GB |")
    print("|---|---|---|---|---|")
    base = median(wall for wall, _, _ in taken["COPY, as CSV"])
    for name, rounds in taken.items():
        walls, cpus, peaks = zip(*rounds, strict=True)
        wall = median(walls)
        print(
            f"| {name} | {wall:.1f} | {wall / base:.1f} | {median(cpus):.1f} | {max(peaks):.2f} |"
        )


if __name__ == "__main__":
    main()
