"""Whether a log that comes as three tables does as well as the same log in one file.

The tables differ in their format, in their columns and in the names of the user and the time. Both
forms go through `seqtab init` and `seqtab run`, and neither project is edited. `--by COLUMN` gives
each value of that column to one table, as separate systems would, and there every column gets
another name. Without it, the rows are dealt at random, and the features keep their names.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import sets

NAMES = {
    "first.csv": {"user_id": "customer", "time": "ordered_at"},
    "second.parquet": {"user_id": "visitor_id", "time": "ts"},
    "third.csv": {"user_id": "account", "time": "opened"},
}


def parts_of(events: pl.DataFrame, by: str | None) -> np.ndarray:
    if by is None:
        return np.random.default_rng(0).integers(len(NAMES), size=len(events))
    values = events[by].value_counts().sort("count", by, descending=True)[by]
    return events[by].replace_strict(values, np.arange(len(values)) % len(NAMES)).to_numpy()


def write_forms(data: Path, by: str | None, folder: Path) -> None:
    events = pl.read_parquet(data / "events.parquet")
    parts, last = parts_of(events, by), events.columns[-1]
    # The third table lacks a column, so the single file must not have those cells either.
    events = events.with_columns(pl.when(pl.Series(parts < 2)).then(pl.col(last)).alias(last))
    events.write_parquet(folder / "events.parquet")
    for i, (file, names) in enumerate(NAMES.items()):
        table = events.filter(parts == i).drop([last] if i == 2 else [])
        own = {name: f"{name}_{'abc'[i]}" for name in table.columns} if by else {}
        table = table.rename(own | names)
        (table.write_csv if file.endswith(".csv") else table.write_parquet)(folder / file)


def measure(data: Path, files: list[str], project: Path) -> dict[str, dict[str, float]]:
    command = [Path(sys.executable).parent / "seqtab", "init", *files, "-o", project.name]
    command += ["--labels", "labels.parquet"]
    if (users := data / "users.parquet").exists():
        command += ["--users", users]
    if cutoff := sets.meta_of(data)["cutoff"]:
        command += ["--as-of", cutoff]
    project.unlink(missing_ok=True)
    subprocess.run(command, check=True, cwd=project.parent, stdout=sys.stderr)
    out = sets.seqtab("run", project, project.with_suffix(""))
    return {
        label: {name: row["score"]["value"] for name, row in found["rows"].items()}
        for label, found in sets.metrics_in(out)["labels"].items()
    }


def main() -> None:
    parser = sets.parser_for(__doc__)
    parser.add_argument("--by", help="the column whose values are dealt to the tables")
    parser.add_argument("--labels", nargs="+", default=["label"])
    options = parser.parse_args()
    sets.row("Data set", "Label", "Features", "One file, AUC", "Three files", "Difference")
    for data in sets.chosen_sets(options):
        folder = options.work.absolute() / f"split-{data.name}-{options.by or 'random'}"
        folder.mkdir(exist_ok=True)
        write_forms(data, options.by, folder)
        labels = pl.read_parquet(data / "labels.parquet")
        labels.select("user_id", *options.labels, "fold").write_parquet(folder / "labels.parquet")
        three = measure(data, list(NAMES), folder / "three.yaml")
        for label, rows in measure(data, ["events.parquet"], folder / "one.yaml").items():
            for name, auc in rows.items():
                sets.row(data.name, label, name, auc, three[label][name], three[label][name] - auc)


if __name__ == "__main__":
    main()
