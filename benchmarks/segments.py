"""How stable are segments across training seeds, and how good are lookalikes?

Segments: the adjusted Rand index between two training seeds. The rivals are plain k-means on the
same embeddings, and on recency, frequency and spend (RFM). Like seqtab, the first keeps the seed
of its k-means fixed. RFM has no training, so there it is that seed which changes.

Lookalikes: 100 seeds are drawn from a category label's positives, and the figure is the share of
the other positives that the lookalikes hold. RFM gets seqtab's own method, nearness to the seeds'
mean, and nearness to the nearest seeds, with frequency in events and in visits. Its best of these
six is picked on the very labels that are reported. No model reads any label.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from sets import chosen_sets, meta_of, parser_for, project_for, row, saved, seqtab
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.preprocessing import scale

from seqtab import lookalikes

SEGMENTS, SEEDS, DRAWS, SIZES = 8, 100, 20, (200, 1000)
SPEND = ("sales_price", "sales_value")


def trained(folder: Path, work: Path, seed: int) -> Path:
    """Return the folder with a model's embeddings and segments."""
    project = project_for(folder) | {"segments": SEGMENTS, "train": {"seed": seed}}
    del project["labels"]
    file = saved(project, work / f"{folder.name}-segments-{seed}.yaml")
    return seqtab("run", file, file.with_suffix(""), "--stage=segments") / "seqtab"


def rfm_of(folder: Path, ids: pl.Series) -> dict[str, np.ndarray]:
    """Return standardised logarithms of recency, frequency and spend, for two frequencies."""
    events, time = pl.read_parquet(folder / "events.parquet"), pl.col("time")
    (spend,) = (name for name in SPEND if name in events)
    end = pl.lit(meta_of(folder)["cutoff"]).str.to_datetime()
    users = events.group_by("user_id").agg(
        recency=(end - time.max().cast(pl.Datetime)).dt.total_seconds() / 86_400,
        spend=pl.col(spend).sum().clip(0),
        events=pl.len(),
        visits=time.n_unique(),
    )
    users = ids.to_frame().join(users, "user_id", "left", maintain_order="left")
    users = users.with_columns(pl.col("recency").fill_null(strategy="max")).fill_null(0)
    return {
        name: scale(np.log1p(users["recency", name, "spend"].to_numpy()))
        for name in ("events", "visits")
    }


def compare_segments(folder: Path, models: list[Path]) -> None:
    ours = [pl.read_parquet(model / "segments.parquet") for model in models]
    vectors = [pl.read_parquet(m / "embeddings.parquet")["embedding"].to_numpy() for m in models]
    rfm = rfm_of(folder, ours[0]["user_id"])["visits"]
    labelings = {"seqtab": [table["segment"] for table in ours]}
    rivals = {
        "k-means on embeddings": [(0, points.astype(np.float64)) for points in vectors],
        "k-means on RFM": [(0, rfm), (1, rfm)],
    }
    for name, pair in rivals.items():
        labelings[name] = [
            KMeans(SEGMENTS, n_init=40, random_state=seed).fit_predict(scale(points))
            for seed, points in pair
        ]
    for name, pair in labelings.items():
        row(folder.name, "adjusted Rand index", name, adjusted_rand_score(*pair))
    both = ours[0].join(ours[1], "user_id").group_by("segment", "name")
    matched = both.agg(pl.len(), pl.col("name_right").mode().first()).sort("segment")
    for segment in matched.iter_rows():
        row(*segment)


def rankings(
    embeddings: pl.DataFrame, rfm: dict[str, np.ndarray], seeds: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each method's rows, best first, without the seeds."""
    numbered = pl.int_range(len(embeddings), eager=True).alias("row").to_frame()
    for name, points in {"seqtab": embeddings["embedding"], **rfm}.items():
        table = numbered.with_columns(embedding=pl.Series(points))
        yield name, lookalikes(table, seeds, max(SIZES))["row"].to_numpy()
    for name, points in rfm.items():
        distances = {
            "mean": np.linalg.norm(points - points[seeds].mean(0), axis=1),
            "nearest": np.sort(pairwise_distances(points, points[seeds]))[:, :10].mean(1),
        }
        for how, distance in distances.items():
            order = np.argsort(distance, kind="stable")
            yield f"{name}, {how}", order[~np.isin(order, seeds)]


def compare_lookalikes(folder: Path, model: Path) -> None:
    embeddings = pl.read_parquet(model / "embeddings.parquet")
    labels = pl.read_parquet(folder / "labels.parquet")
    labels = embeddings.select("user_id").join(labels, "user_id", "left", maintain_order="left")
    rfm, rng = rfm_of(folder, embeddings["user_id"]), np.random.default_rng(0)
    for label in meta_of(folder)["targets"]:
        positive = labels[label].fill_null(0).to_numpy() == 1
        held: dict[str, list[list[float]]] = {}
        for _ in range(DRAWS):
            seeds = rng.choice(np.flatnonzero(positive), SEEDS, replace=False)
            for name, rows in rankings(embeddings, rfm, seeds):
                found = [positive[rows[:k]].sum() / (positive.sum() - SEEDS) for k in SIZES]
                held.setdefault(name, []).append(found)
        for i, k in enumerate(SIZES):
            rivals = {name: np.array(draws)[:, i] for name, draws in held.items()}
            ours, best = rivals.pop("seqtab"), max(rivals, key=lambda name: rivals[name].mean())
            nearest = max(own.mean() for name, own in rivals.items() if "," in name)
            wins = f"{(ours > rivals[best]).sum()} of {DRAWS}"
            chance = k / (len(positive) - SEEDS)
            row(label, k, ours.mean(), rivals[best].mean(), best, wins, nearest, chance)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--stability", nargs="*", default=["tafeng"], help="sets to train twice")
    options = parser.parse_args()
    for folder in chosen_sets(options, "purchase"):
        if not meta_of(folder).get("targets"):
            continue
        seeds = (0, 1) if folder.name in options.stability else (0,)
        models = [trained(folder, options.work, seed) for seed in seeds]
        if len(models) > 1:
            compare_segments(folder, models)
        row("Label", "k", "seqtab", "Best RFM", "Which", "Draws won", "Nearest by RFM", "Chance")
        compare_lookalikes(folder, models[0])


if __name__ == "__main__":
    main()
