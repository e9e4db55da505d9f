"""What two random columns of attributes cost: a number, and a category of 200 values."""

from pathlib import Path

import numpy as np
import polars as pl
import sets


def scores(project: Path, out: Path) -> dict[str, float]:
    sets.seqtab("sweep", project, out, "--vary=train.seed=[0]", "--set=bots=null")
    (trial,) = sets.metrics_in(out)["trials"]
    return {title: figure["value"] for title, figure in trial["scores"]["figures"].items()}


def main() -> None:
    options = sets.parser_for(__doc__).parse_args()
    sets.row("Set, label", "As given", "With random columns", "Change")
    for folder in sets.chosen_sets(options):
        settings, stem = sets.project_for(folder), options.work.absolute() / folder.name
        plain = scores(sets.saved(settings, Path(f"{stem}.yaml")), Path(f"{stem}-plain"))

        users = pl.read_parquet(folder / "labels.parquet").select("user_id").sort("user_id")
        if "users" in settings:
            given = pl.read_parquet(settings["users"]["path"])
            users = users.join(given, "user_id", "left", maintain_order="left")
        rng, file = np.random.default_rng(0), Path(f"{stem}-random.parquet")
        noise = {"noise": rng.normal(size=len(users)), "tag": rng.integers(200, size=len(users))}
        users.with_columns(**noise).write_parquet(file)
        features = settings.get("users", {}).get("features", {})
        features |= {"noise": "numeric", "tag": "categorical"}
        settings["users"] = {"path": str(file), "features": features}
        noisy = scores(sets.saved(settings, file.with_suffix(".yaml")), file.with_suffix(""))
        for title, score in plain.items():
            sets.row(f"{folder.name}, {title}", score, noisy[title], noisy[title] - score)


if __name__ == "__main__":
    main()
