"""Runs the stages of a pipeline as Prefect tasks, with retries, the cache and torchrun."""

import copy
import functools
import inspect
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

from prefect import task
from prefect.states import Completed

from seqtab.data.capacity import Capacity
from seqtab.errors import InputError
from seqtab.pipeline.runner import Entry, Runner
from seqtab.progress import watched_by
from seqtab.schemas.project.ads import Project
from seqtab.schemas.results.report import Failure
from seqtab.schemas.training import Job
from seqtab.tasks.cache.store import Store
from seqtab.tasks.launch.cluster import RayCluster
from seqtab.tasks.stages import inputs
from seqtab.tasks.stages.retries import RETRIED
from seqtab.tasks.stages.shards import map_shards
from seqtab.tasks.stages.training import Trainer
from seqtab.tasks.tracking.console import ProgressBar, say, warn
from seqtab.tasks.tracking.weights_and_biases import Tracker

T = TypeVar("T")


class PrefectRunner(Runner):
    """What the stages of one flow run share. None of it is part of a stage's key by itself."""

    def __init__(self, project: Project, store: Store, tracker: Tracker, jobs: int) -> None:
        cluster = RayCluster(project.scale) if project.scale.ray else None
        super().__init__(
            store.folder, Capacity(project.scale.memory, functools.partial(map_shards, cluster))
        )
        self.store, self.tracker, self.copies = store, tracker, inputs.StoredCopies(store)
        self.failures = tracker.failures  # one list, to which W&B and a sweep's trials add too
        self.trainer = Trainer(project.train.processes, jobs, cluster)

    @classmethod
    def of(cls, project: Project, store: Path, jobs: int = 1) -> Self:
        tracker = Tracker(project.wandb, store, project.model_dump(mode="json"))
        return cls(project, Store(store), tracker, jobs)

    def for_trial(self, project: Project, title: str) -> "PrefectRunner":
        """Return the runner of a sweep's trial, which shares this store and W&B group."""
        tracker = copy.copy(self.tracker)
        tracker.project, tracker.title = project.model_dump(mode="json"), title
        runner = PrefectRunner(project, self.store, tracker, self.trainer.jobs)
        runner.copies = self.copies  # so that all trials see the same rows of a database
        return runner

    def call(self, function: Callable[..., Entry], *args: Any, **kwargs: Any) -> Entry:
        began, prefect_task = time.monotonic(), _task_of(function)
        name = inspect.signature(function).bind(self, *args, **kwargs).arguments.get("name", "")
        if self.mark:
            name += self.mark
            prefect_task = prefect_task.with_options(task_run_name=f"{prefect_task.name} {name}")
        with ProgressBar(f"{prefect_task.name} {name}".strip()) as bar, watched_by(bar.show):
            entry: Entry = prefect_task(self, *args, **kwargs, return_state=True).result()
        outcome = "Cached" if entry.cached else f"Completed in {time.monotonic() - began:.1f} s"
        say(f"{prefect_task.name:9} {name:18} {outcome}")
        return entry

    def obtain(
        self,
        stage: str,
        build: Callable[[Path], None],
        reads: object,
        extra_code: Iterable[str] = (),
        files: Sequence[Path] = (),
    ) -> Entry:
        return self.store.obtain(stage, build, reads, extra_code, files)

    def attempt(self, what: str, work: Callable[[], T]) -> T | None:
        """Note a failure and go on, unless the input is at fault."""
        try:
            return work()
        except InputError:
            raise
        except Exception as error:
            self.failures.append(failure := Failure.of(what, error))
            warn(f"{failure} The run goes on without it.")
            return None

    def ingest_together(self, ingest: Callable[[], T]) -> T:
        return inputs.of_one_moment(self.store, ingest)

    def has_gpu(self) -> bool:
        return self.trainer.has_gpu()

    def train(self, title: str, job: Job) -> None:
        self.trainer.train(title + self.mark, job, self.tracker)

    def export(self, job: Job, rows: int) -> None:
        self.trainer.export(job, shards=-(-rows // self.capacity.exported_users))


@functools.cache
def _task_of(function: Callable[..., Entry]) -> Any:
    """Wrap a stage in a task that is named by the first word of the function's name.

    Each of its runs is also named by the argument `name`, and ends as `Cached` if it was.
    """

    @functools.wraps(function)
    def with_state(*args: Any, **kwargs: Any) -> Any:
        entry = function(*args, **kwargs)
        return Completed(name="Cached", data=entry) if entry.cached else entry

    title = function.__name__.partition("_")[0]
    named = "name" in inspect.signature(function).parameters
    return task(name=title, task_run_name=f"{title} {{name}}" if named else title, **RETRIED)(
        with_state
    )
