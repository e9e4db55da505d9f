"""What makes a function a stage: a Prefect task that is retried, and says when it was cached."""

import copy
import functools
import inspect
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, Self, TypeVar

from prefect import task
from prefect.states import Completed

from seqtab.data.capacity import Capacity
from seqtab.errors import InputError
from seqtab.schemas.project.ads import Project
from seqtab.schemas.results.report import Failure
from seqtab.schemas.stages import Stage
from seqtab.tasks.cache.store import Entry, Store
from seqtab.tasks.launch.cluster import RayCluster
from seqtab.tasks.stages.retries import RETRIED
from seqtab.tasks.stages.shards import map_shards
from seqtab.tasks.tracking.console import say, warn
from seqtab.tasks.tracking.weights_and_biases import Tracker

P = ParamSpec("P")
T = TypeVar("T")


class Run:
    """What the stages of one flow run share. None of it is part of a stage's key by itself."""

    def __init__(self, project: Project, store: Store, tracker: Tracker, jobs: int) -> None:
        self.store, self.tracker, self.processes = store, tracker, project.train.processes
        self.failures = tracker.failures  # one list, to which W&B and a sweep's trials add too
        self.jobs = jobs  # how many trainings share this machine
        self.cluster = RayCluster(project.scale) if project.scale.ray else None
        self.capacity = Capacity(project.scale.memory, functools.partial(map_shards, self.cluster))

    @classmethod
    def of(cls, project: Project, store: Path, jobs: int = 1) -> Self:
        tracker = Tracker(project.wandb, store, project.model_dump(mode="json"))
        return cls(project, Store(store), tracker, jobs)

    def attempt(self, what: str, work: Callable[[], T]) -> T | None:
        """Do something that the embeddings can go without. If it fails, that is noted."""
        try:
            return work()
        except InputError:
            raise
        except Exception as error:
            self.failures.append(failure := Failure.of(what, error))
            warn(f"{failure} The run goes on without it.")
            return None

    def for_trial(self, project: Project, title: str) -> "Run":
        """The same store and W&B group."""
        tracker = copy.copy(self.tracker)
        tracker.project, tracker.title = project.model_dump(mode="json"), title
        return Run(project, self.store, tracker, self.jobs)


class Built(dict[Stage, list[Entry]]):
    """The entries that a flow has obtained, by stage."""

    def add(self, stage: Stage, entry: Entry) -> Entry:
        self.setdefault(stage, []).append(entry)
        return entry


def stage(function: Callable[P, Entry]) -> Callable[P, Entry]:
    """The task has the first word of the function's name.

    Its runs also have the value of the argument `name`.
    """
    title = function.__name__.partition("_")[0]
    named = "name" in inspect.signature(function).parameters

    @functools.wraps(function)
    def with_state(*args: P.args, **kwargs: P.kwargs) -> Any:
        entry = function(*args, **kwargs)
        return Completed(name="Cached", data=entry) if entry.cached else entry

    prefect_task: Any = task(
        name=title,
        task_run_name=f"{title} {{name}}" if named else title,
        **RETRIED,
    )(with_state)

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> Entry:
        began = time.monotonic()
        entry: Entry = prefect_task(*args, **kwargs, return_state=True).result()
        name = inspect.signature(function).bind(*args, **kwargs).arguments.get("name", "")
        outcome = "Cached" if entry.cached else f"Completed in {time.monotonic() - began:.1f} s"
        say(f"{title:9} {name:18} {outcome}")
        return entry

    return call
