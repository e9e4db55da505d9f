"""`seqtab init` on a wide CSV file, beside an earlier commit. It takes about four minutes.

Each is run as a command, so the times include Python's start and the imports.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl

ROOT = Path(__file__).parents[1]
PROGRAM = "import sys; from seqtab.cli import main; sys.exit(main())"


def write_table(file: Path, rows: int, columns: int, mixed: bool) -> None:
    """Write a user, a time and decimals. If `mixed`, counts and categories take two thirds."""
    rng = np.random.default_rng(0)
    times = np.datetime64("2024-01-01", "ms") + 1000 * rng.integers(90 * 86_400, size=rows)
    table = {"user_id": rng.integers(200, size=rows), "time": times}
    for i in range(columns - 2):
        kinds = rng.normal(size=rows).round(4), rng.poisson(4, rows), rng.choice([*"abcdef"], rows)
        table[f"x{i}"] = kinds[i % 3 if mixed else 0]
    pl.DataFrame(table).write_csv(file, datetime_format="%Y-%m-%d %H:%M:%S")


def timed_init(source: Path, file: Path) -> tuple[float, float]:
    """Return the seconds on the clock and on the CPU that the code in `source` takes."""
    (out := file.with_suffix(".yaml")).unlink(missing_ok=True)
    command = [sys.executable, "-c", PROGRAM, "init", file, "-o", out]
    environment = os.environ | {"PYTHONPATH": str(source), "PYTHONDONTWRITEBYTECODE": ""}
    used, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, cwd=file.parent, env=environment, check=True, stdout=subprocess.DEVNULL)
    wall, now = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, now.ru_utime + now.ru_stime - used.ru_utime - used.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", default="b74a870", help="the commit to compare with")
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--columns", type=int, default=300)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        (old := Path(folder) / "old").mkdir()
        archive = subprocess.check_output(["git", "archive", options.against], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=old, check=True)
        write_table(file := Path(folder) / "events.csv", 100, 3, mixed=False)
        for source in (old, ROOT):  # so that Python has compiled both
            timed_init(source, file)
        print("| Columns | Measure | Before, s | Now, s | Ratio |")
        for title in ("numbers", "mixed"):
            write_table(file, options.rows, options.columns, mixed=title == "mixed")
            rounds = [[timed_init(s, file) for s in (old, ROOT)] for _ in range(options.rounds)]
            for index, measure in enumerate(("wall time", "CPU time")):
                before, now = (median(each[side][index] for each in rounds) for side in (0, 1))
                figures = f"{before:.1f} | {now:.1f} | {now / before:.3f}"
                print(f"| {title} | {measure} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
