"""The peak memory and the time of `seqtab.similar`, for 1,000 queries on 0.5 GB of embeddings.

Each case runs in a fresh process, whose peak includes Python, the libraries and any frame. The
rival is scikit-learn's exact search on the standardised embeddings. It takes about a minute.
"""

import multiprocessing
import re
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import seqtab

USERS, WIDTH, QUERIES, K = 500_000, 256, 1000, 10
ASKED = np.arange(0, USERS, USERS // QUERIES)


def write(file: Path) -> None:
    vectors = np.random.default_rng(0).standard_normal((USERS, WIDTH), np.float32)
    table = pl.DataFrame({"user_id": np.arange(USERS), "embedding": vectors})
    table.write_parquet(file, row_group_size=USERS)  # the hardest kind of file to read piecemeal


def from_a_file(file: Path) -> np.ndarray:
    return seqtab.similar(file, ASKED, K)["neighbour"].to_numpy()


def from_a_frame(file: Path) -> np.ndarray:
    table = pl.read_parquet(file)
    Path("/proc/self/clear_refs").write_text("5")  # the peak of Polars's reader is not seqtab's
    return seqtab.similar(table, ASKED, K)["neighbour"].to_numpy()


def scikit_learn(file: Path) -> np.ndarray:
    from sklearn.neighbors import NearestNeighbors
    from sklearn.preprocessing import StandardScaler, normalize

    vectors = pl.read_parquet(file)["embedding"].to_numpy(writable=True)
    Path("/proc/self/clear_refs").write_text("5")
    vectors = normalize(StandardScaler(copy=False).fit_transform(vectors), copy=False)
    search = NearestNeighbors(n_neighbors=K + 1, algorithm="brute").fit(vectors)
    return search.kneighbors(vectors[ASKED], return_distance=False)[:, 1:].ravel()


def measure(case: str, file: Path) -> tuple[np.ndarray, str]:
    began, used = time.perf_counter(), time.process_time()
    found = globals()[case](file)
    seconds = f"{time.perf_counter() - began:.1f} s | {time.process_time() - used:.1f} s of CPU"
    (peak,) = re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())
    return found, f"{int(peak) * 1024 / 1e9:.2f} GB | {seconds}"


def main() -> None:
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, context.Pool(1, maxtasksperchild=1) as pool:
        pool.apply(write, [file := Path(folder) / "embeddings.parquet"])
        expected = None
        for case in ("scikit_learn", "from_a_file", "from_a_frame"):
            found, figures = pool.apply(measure, [case, file])
            expected = found if expected is None else expected
            print(f"| {case} | {figures} | {np.mean(found == expected):.2%} the same |", flush=True)


if __name__ == "__main__":
    main()
