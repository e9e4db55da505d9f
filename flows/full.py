"""The flow behind the CLI and every deployment."""

from pathlib import Path

from prefect import flow

from seqtab.flows.ads import ads
from seqtab.project import check_run, load_project
from seqtab.schemas.stages import Stage
from seqtab.tasks.locations import DEMO, default_out, store_in


@flow(name="seqtab")
def full(
    project: str | None = None,
    out: str | None = None,
    stage: Stage = "report",
    overrides: list[str] | None = None,
) -> None:
    """Run a project up to `stage`. Without a project, run on simulated data."""
    if project is None:
        from seqtab.demo import write_ads_project

        demo = Path(out or DEMO).absolute()
        path, results, store = (
            write_ads_project(demo / "ads" / "data"),
            demo / "ads",
            store_in(demo),
        )
    else:
        path = Path(project).absolute()
        results = Path(out).absolute() if out else default_out(path)
        store = store_in(path.parent)
    settings = load_project(path, overrides or ())
    check_run(settings, path, stage, [results, store])
    ads(settings, store, results, stage)
