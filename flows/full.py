"""The flow behind `seqtab run`, `seqtab demo` and every deployment."""

from pathlib import Path

from prefect import flow

from seqtab.errors import IncompleteError
from seqtab.flows.projects import ads, bertis
from seqtab.project.loading import load_project
from seqtab.project.preflight import check_run
from seqtab.schemas.project.ads import AdsProject
from seqtab.schemas.stages import Stage, stages_of
from seqtab.tasks.cache.locations import DEMO_FOLDER, default_out, store_in


@flow(name="seqtab")
def full(
    project: str | None = None,
    out: str | None = None,
    stage: Stage = "report",
    overrides: list[str] | None = None,
) -> None:
    """Run a project up to `stage`. Without a project, run both flows on simulated data."""
    if project is None:
        from seqtab.demo import PROJECTS

        demo = Path(out or DEMO_FOLDER).absolute()
        store = store_in(demo)
        results = {
            write(demo / name / "data"): demo / name
            for name, write in PROJECTS.items()
            if stage in stages_of(name)
        }
    else:
        path = Path(project).absolute()
        store = store_in(path.parent)
        results = {path: Path(out).absolute() if out else default_out(path)}
    projects = {path: load_project(path, overrides or ()) for path in results}
    for path, settings in projects.items():
        check_run(settings, path, stage, [results[path], store])
    incomplete = []
    for path, settings in projects.items():
        try:
            if isinstance(settings, AdsProject):
                ads(settings, store, results[path], stage)
            else:
                bertis(settings, store, results[path], stage)
        except IncompleteError as error:  # the demo's other flow still runs
            incomplete.append(str(error))
    if incomplete:
        raise IncompleteError("\n".join(incomplete))
