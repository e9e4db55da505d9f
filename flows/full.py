"""The flow behind `seqtab run`, `seqtab demo` and every deployment."""

from pathlib import Path

from prefect import flow

from seqtab.errors import IncompleteError
from seqtab.flows.projects import run_project
from seqtab.project.loading import load_project
from seqtab.project.preflight import check_run, unfit_stage
from seqtab.schemas.project.locations import WithoutPassword
from seqtab.schemas.stages import Stage
from seqtab.tasks.cache.locations import DEMO_FOLDER, default_out, store_in
from seqtab.tasks.tracking.outages import call_flow
from seqtab.tasks.tracking.records import warn_of_other_results


@flow(name="seqtab")
def full(
    project: str | None = None,
    out: str | None = None,
    stage: Stage = "report",
    overrides: list[WithoutPassword] | None = None,
) -> None:
    """Run a project up to `stage`. Without a project, run both flows on simulated data."""
    # `out_folders` maps each project file to the folder for its results.
    if project is None:
        from seqtab.demo import PROJECTS

        demo = Path(out or DEMO_FOLDER).absolute()
        store = store_in(demo)
        written = {write(demo / name / "data"): demo / name for name, write in PROJECTS.items()}
        out_folders = {
            path: folder
            for path, folder in written.items()
            if not unfit_stage(load_project(path, overrides or ()), stage)
        }
    else:
        path = Path(project).absolute()
        store = store_in(path.parent)
        out_folders = {path: Path(out).absolute() if out else default_out(path)}
    # Every project is checked before any is run.
    projects = {path: load_project(path, overrides or ()) for path in out_folders}
    for path, loaded in projects.items():
        check_run(loaded, path, stage, [out_folders[path], store])
        warn_of_other_results(out_folders[path], loaded, path)
    incomplete = []
    for path, loaded in projects.items():
        try:
            named = run_project.with_options(name=f"seqtab-{loaded.flow}")
            call_flow(named, loaded, path, store, out_folders[path], stage)
        except IncompleteError as error:  # the demo's other flow still runs
            incomplete.append(str(error))
    if incomplete:
        raise IncompleteError("\n".join(incomplete))
