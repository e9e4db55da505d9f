"""Times `seqtab api` for one user against `model.score`, and then with eight clients at once.

The project's tables must be single Parquet files. It is trained for a few steps only, since speed
does not depend on the weights. Without a project, the demo's shop is used, with segments and bots.
"""

import argparse
import json
import os
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import count
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import polars as pl
import psutil
import sets

import seqtab
from seqtab.demo import write_shop_project
from seqtab.project.loading import load_project
from seqtab.schemas.project.ads import AdsProject
from seqtab.schemas.project.sources import names_in
from seqtab.tasks.launch.processes import child_process
from seqtab.tasks.launch.server import free_port

CLIENTS, USERS = 8, 40
Frames = dict[str, pl.DataFrame]


def users_of(project: AdsProject) -> list[Frames]:
    """Return the typed rows of some random users who have an event before `as_of`."""
    sections = project.event_tables | ({"users": project.users} if project.users else {})
    tables = {name: pl.read_parquet(section.path) for name, section in sections.items()}
    ids = {name: names_in(each.user or project.events.user) for name, each in sections.items()}
    for name, events in project.event_tables.items() if project.as_of else ():
        times = pl.col(events.time).cast(pl.Datetime("us"))
        tables[name] = tables[name].filter(times < project.as_of.replace(tzinfo=None))
    chosen = tables["events"].select(ids["events"]).unique(maintain_order=True)
    return [
        {n: t.filter(**dict(zip(ids[n], user, strict=True))) for n, t in tables.items()}
        for user in chosen.sample(USERS, seed=0).rows()
    ]


def arguments_of(tables: dict[str, Any]) -> dict[str, Any]:
    """Name the tables as both `model.score` and a request do."""
    more = {name: table for name, table in tables.items() if name not in ("events", "users")}
    users = tables.get("users", ())
    return {"events": tables["events"], "users": users if len(users) else None, "more": more}


def one_user(folder: Path, client: httpx.Client, cases: list, server: psutil.Process) -> dict:
    """Take turns on each user. CPU time counts this process and the server."""
    first, second = seqtab.load(folder), seqtab.load(folder)  # a model remembers its last moment

    def cost(work: Callable[..., object], *given: Any, **named: Any) -> np.ndarray:
        def clocks() -> np.ndarray:
            return np.array([time.perf_counter(), time.process_time() + cpu_seconds(server)])

        before = clocks()
        work(*given, **named)
        return 1000 * (clocks() - before)

    def post(body: bytes) -> None:
        client.post("/score", content=body).raise_for_status()

    taken = np.array(
        [
            [cost(first.score, **typed), cost(second.score, **text), cost(post, body)]
            for typed, text, body in cases * 3
        ]
    )[len(cases) :]  # [calls, ways, clocks], without the round that warms up
    wall, cpu = np.median(taken[..., 0], 0), taken[..., 1].mean(0)
    sets.row("One user", "Median ms", "Ratio", "Mean CPU ms", "Ratio")
    for i, way in enumerate(("model.score, typed", "model.score, times as text", "POST /score")):
        sets.row(way, *(f"{x:.2f}" for x in (wall[i], wall[i] / wall[0], cpu[i], cpu[i] / cpu[0])))
    return {"text_ratio": round(wall[1] / wall[0], 2), "http_ratio": round(wall[2] / wall[0], 2)}


def cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def under_load(url: str, bodies: list[bytes], server: psutil.Process, seconds: float) -> dict:
    """Have every client ask without a pause, and compare each answer with a lone client's."""
    with httpx.Client(base_url=url, trust_env=False, timeout=120) as lone:
        expected = [lone.post("/score", content=body).raise_for_status().content for body in bodies]
    end = time.monotonic() + seconds

    def ask(first: int) -> list[tuple[float, bool]]:
        found = []
        with httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
            for i in (n % len(bodies) for n in count(first)):
                if (began := time.monotonic()) > end:
                    break
                answer = client.post("/score", content=bodies[i])
                found.append((1000 * (time.monotonic() - began), answer.content != expected[i]))
        return found

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients, memory = pool.map(ask, range(0, len(bodies), len(bodies) // CLIENTS)), []
        for _ in range(6):
            time.sleep(seconds / 6)
            memory.append(round(server.memory_info().rss / 1e6))
        taken, wrong = np.array([each for found in clients for each in found]).T
    median, slowest = np.percentile(taken, [50, 99]).round().tolist()
    figures = {"requests": len(taken), "errors_or_different": int(wrong.sum())}
    return figures | {"median_ms": median, "p99_ms": slowest, "server_mb": memory}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path, nargs="?")
    parser.add_argument("--set", action="append", default=[], help="as for `seqtab run`")
    parser.add_argument("--model", type=Path, help="the project's model folder, if it is trained")
    parser.add_argument("--seconds", type=float, default=60, help="of the eight clients")
    parser.add_argument("--work", type=Path, default=Path("runs/service"))
    options = parser.parse_args()
    warnings.simplefilter("ignore", seqtab.InputWarning)
    options.work.mkdir(parents=True, exist_ok=True)
    path, overrides = options.project, ["models=[seqtab]", "train={steps: 4}", *options.set]
    if not path:
        path = write_shop_project(options.work / "shop")
        overrides += ["segments=4", "bots={}"]
    project = load_project(path, overrides)
    if not (folder := options.model):
        settings = ("--stage=bundle", *(f"--set={each}" for each in overrides))
        folder = sets.seqtab("run", path, options.work / path.stem, *settings) / "seqtab/model"

    # As in a live service, each request has a moment of its own.
    cases = []
    for hours, frames in enumerate(users_of(project), 1):
        latest = max(
            frames[name][events.time].cast(pl.Datetime("us")).max()
            for name, events in project.event_tables.items()
            if len(frames[name])
        )
        as_of = {"as_of": (latest + timedelta(hours=hours)).isoformat()}
        rows = {name: json.loads(frame.write_json()) for name, frame in frames.items()}
        text = {n: f.cast({pl.selectors.temporal(): pl.String}) for n, f in frames.items()}
        body = json.dumps(arguments_of(rows) | as_of).encode()
        cases.append((arguments_of(frames) | as_of, arguments_of(text) | as_of, body))

    log, port = options.work / "api.log", free_port()
    url = f"http://127.0.0.1:{port}"
    command = [str(Path(sys.executable).parent / "seqtab"), "api", str(folder), f"--port={port}"]
    with (
        child_process(command, os.environ, log) as process,
        httpx.Client(base_url=url, trust_env=False, timeout=120) as client,
    ):
        while "Ctrl-C" not in log.read_text():
            assert process.poll() is None, log.read_text()
            time.sleep(0.2)
        server = psutil.Process(process.pid)
        result = one_user(folder, client, cases, server)
        result |= under_load(url, [body for *_, body in cases], server, options.seconds)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
