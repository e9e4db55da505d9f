"""The report's LightGBM on one fixed split, to hold it against figures from outside seqtab.

It is fitted on folds 2 to 4 and scored on folds 0 and 1 together. A large set is cut to the first
60,000 users of its labels' file, and users without events are left out.
"""

from pathlib import Path

import polars as pl
import sets

from seqtab.data.prepare.labels import read_labels
from seqtab.data.prepare.samples import sample_of
from seqtab.evaluate.baselines.inputs import model_inputs
from seqtab.evaluate.baselines.trees import fit_trees
from seqtab.evaluate.folds import auc_of
from seqtab.evaluate.intervals import estimate

MOST_USERS, TEST_FOLDS = 60_000, 2


def measure(folder: Path, work: Path) -> None:
    settings, stem = sets.project_for(folder) | {"bots": None}, work.absolute() / folder.name
    active = pl.read_parquet(folder / "events.parquet", columns=["user_id"])
    users = pl.read_parquet(folder / "labels.parquet")[:MOST_USERS].join(active, "user_id", "semi")
    for name in settings.keys() & {"events", "users", "labels"}:
        table = pl.read_parquet(settings[name]["path"]).join(users, "user_id", "semi")
        settings[name]["path"] = f"{stem}-holdout-{name}.parquet"
        table.write_parquet(settings[name]["path"])
    with sets.encoded(sets.saved(settings, Path(f"{stem}-holdout.yaml"))) as (arrays, tables):
        ids, rows, _ = sample_of(arrays)
        x = model_inputs(arrays, rows).joined()
        for name, label in read_labels(ids, tables.labels, None).items():
            y, test = label.targets[:, 0], label.folds < TEST_FOLDS
            scores = fit_trees(x[label.rows[~test]], y[~test])(x[label.rows[test]])
            sets.row(
                f"{folder.name}, {name}", len(y), estimate(auc_of(scores, y[test])).shown(".4f")
            )


def main() -> None:
    options = sets.parser_for(__doc__).parse_args()
    sets.row("Set, label", "Users", "LightGBM, AUC")
    for folder in sets.chosen_sets(options):
        measure(folder, options.work)


if __name__ == "__main__":
    main()
