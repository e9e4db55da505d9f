"""Logs to Weights & Biases. A flow run is a group, with a run for each training and the report.

Only aggregates are logged. Model folders hold the user's values in their vocabularies, so they are
referenced and not uploaded.
"""

import os
import shlex
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqtab.schemas.project.settings import Tracking
from seqtab.schemas.results.report import Failure, Report
from seqtab.schemas.training import Progress
from seqtab.tasks.tracking.console import warn

if TYPE_CHECKING:
    import wandb

_TIMEOUT_SECONDS = 30


class Tracker:
    """Logs one flow run. A failure of W&B is added to `failures`, and never stops the run."""

    def __init__(self, settings: Tracking, store: Path, project: Mapping[str, Any]) -> None:
        self.settings, self.project, self.mode = settings, project, settings.mode
        self.group = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:6]}"
        self.title: str | None = None  # the name of a sweep's trial, which its W&B run takes
        self.folder = store / "wandb" / self.group
        self.failures: list[Failure] = []

    @contextmanager
    def training(
        self, name: str, recipe: Mapping[str, Any]
    ) -> Iterator[Callable[[Progress], None]]:
        """Start a W&B run for one training, and yield the function that logs its losses."""
        run = None
        if self.mode != "disabled":
            with self._disable_on_error():
                run = self._start(self.title or name, "pretrain", {"recipe": recipe})

        def log(point: Progress) -> None:
            if run and self.mode != "disabled":
                with self._disable_on_error():
                    losses = point.losses.items()
                    run.log({f"{point.split}/{head}": loss for head, loss in losses}, point.step)

        failed = True
        try:
            yield log
            failed = False
        finally:
            if run:
                with self._disable_on_error():
                    run.finish(int(failed))

    def report(
        self, folder: Path, figures: Mapping[str, float], models: Mapping[str, Path]
    ) -> None:
        """Log the report in `folder`, and a reference to each of the model folders."""
        if self.mode == "disabled":
            return
        report = Report.read(folder / "public/report.json")
        with self._disable_on_error(), ExitStack() as stack:
            import wandb

            run = self._start("report", "report", {})
            stack.callback(run.finish)  # `with run` would print the traceback of any error
            run.notes = report.summary
            logged: dict[str, Any] = dict(figures)
            parts = [("", [*report.headline, *report.details], report.figures)]
            parts += [(f"{_slug(s.title)[:60]}/", [*s.tables], s.figures) for s in report.sections]
            for prefix, tables, images in parts:
                for table in tables:
                    columns: list[Any] = list(table.columns)
                    logged[prefix + _slug(table.title)] = wandb.Table(columns, table.rows)
                logged |= {prefix + _slug(f.title): wandb.Image(folder / f.file) for f in images}
            run.log(logged)
            files = wandb.Artifact("report", "report")
            for name in ("public/report.html", "metrics.json"):
                files.add_file(str(folder / name))
            run.log_artifact(files)
            for name, model in models.items():
                reference = wandb.Artifact(name, "model")
                reference.add_reference(model.absolute().as_uri())
                run.log_artifact(reference)

    def sync_command(self) -> str | None:
        """Return the command that uploads what this flow run has logged offline."""
        runs = self.folder / "wandb"
        if not any(runs.glob("offline-run-*")):
            return None
        return f"wandb sync {shlex.quote(str(runs))}/offline-run-*"

    @contextmanager
    def _disable_on_error(self) -> Iterator[None]:
        """Turn W&B off if the block fails, because the training matters more than its charts."""
        try:
            yield
        except Exception as error:
            warn(f"W&B failed, so the rest of this run is not logged there: {error}")
            self.failures.append(Failure.of("Logging to W&B", error))
            self.mode = "disabled"

    def _start(self, name: str, job_type: str, config: Mapping[str, Any]) -> "wandb.Run":
        """Start a W&B run, and fall back to offline mode if it cannot go online."""
        import wandb

        self.folder.mkdir(parents=True, exist_ok=True)
        # By default these lie in the home folder, which a container may not be able to write to.
        for variable in ("WANDB_DATA_DIR", "WANDB_CACHE_DIR"):
            os.environ.setdefault(variable, str(self.folder.parent.absolute()))
        try:
            return wandb.init(
                mode=self.mode,
                project=self.settings.project,
                entity=self.settings.entity,
                group=self.group,
                name=name,
                job_type=job_type,
                dir=self.folder,
                config={"project": self.project, **config},
                reinit="create_new",
                settings=wandb.Settings(
                    silent=True,
                    init_timeout=float(os.environ.get("WANDB_INIT_TIMEOUT", _TIMEOUT_SECONDS)),
                    finish_timeout=2 * _TIMEOUT_SECONDS,  # by default it would wait for ever
                    finish_timeout_raises=True,
                    console="off",  # the terminal may show a user's values, in an error
                    disable_git=True,
                    save_code=False,
                    x_disable_meta=True,
                    x_disable_stats=True,
                    x_save_requirements=False,
                ),
            )
        except Exception as error:
            if self.mode != "online":
                raise
            warn(f"W&B cannot go online, so this run is logged offline: {error}")
            self.failures.append(Failure.of("The upload to W&B", error))
            self.mode = "offline"
            return self._start(name, job_type, config)


def _slug(title: str) -> str:
    return "-".join("".join(c if c.isalnum() else " " for c in title.lower()).split())
