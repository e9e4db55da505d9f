"""ingest → validate → encode → views → pretrain → export → probe, bots → bundle → report"""

from pathlib import Path
from typing import get_args

from prefect import flow

from seqtab.data.sources import input_schema, sources_of
from seqtab.schemas.project import AdsProject
from seqtab.schemas.stages import Stage
from seqtab.tasks import ads as stages
from seqtab.tasks.publish import Publication
from seqtab.tasks.reporting import announce
from seqtab.tasks.stage import Run
from seqtab.tasks.store import Entry
from seqtab.tasks.tracking import Tracker
from seqtab.tasks.training import export, pretrain

# Files that only some projects produce. One left by an earlier run would mislead.
_OPTIONAL = ("bots.parquet", "model/probes.safetensors", "model/clusters.safetensors")


@flow(name="seqtab-ads", validate_parameters=False)
def ads(project: AdsProject, store: Path, out: Path, stage: Stage = "report") -> None:
    """Build `stage` and all that it needs."""
    tracker = Tracker(project.wandb, store, project.model_dump(mode="json"))
    run = Run(store, tracker, project.train.processes)
    results = Publication(run.store, out)
    entries = _build(run, project, stage, results)
    results.commit()
    announce(run, entries, results)


def _build(run: Run, project: AdsProject, stage: Stage, results: Publication) -> list[Entry]:
    def reaches(other: Stage) -> bool:
        return get_args(Stage).index(stage) >= get_args(Stage).index(other)

    sources, user = sources_of(project), project.events.user
    tables = {name: stages.ingest(run, name, source) for name, source in sources.items()}
    if stage == "ingest":
        return list(tables.values())
    valid = stages.validate(run, tables, sources)
    if stage == "validate":
        return [valid]
    arrays = stages.encode(run, tables["events"], tables.get("users"), valid)
    if stage == "encode":
        return [arrays]

    models: dict[str, stages.Results] = {}
    last: dict[str, Entry] = {}
    for name in project.models:
        inputs, probe, bots = stages.arrays_read_by(name), None, None
        last[name] = views = stages.views(run, name, arrays, project.train)
        if not reaches("pretrain"):
            continue
        last[name] = trained = pretrain(run, name, "ads", arrays, inputs, views)
        if not reaches("export"):
            continue
        last[name] = embeddings = export(run, name, "ads", arrays, inputs, trained, user)
        results.add(embeddings, "embeddings.parquet", into=name)
        if project.labels and reaches("probe") and stage != "bots":
            last[name] = probe = stages.probe(run, name, embeddings, arrays, tables["labels"])
        if project.bots and reaches("bots"):
            rule, seed = project.bots.rule, project.train.seed
            last[name] = bots = stages.bots(run, name, embeddings, arrays, tables, rule, user, seed)
            results.add(bots, "bots.parquet", into=name)
        if reaches("bundle"):
            schema = input_schema(project)
            last[name] = bundle = stages.bundle(run, name, schema, arrays, trained, probe, bots)
            results.add(bundle, "model/*", into=name)
            results.withdraw(*(f"{name}/{file}" for file in _OPTIONAL))
            models[name] = stages.Results(views, trained, probe, bots, bundle)
    if stage != "report":
        return list(last.values())
    report = stages.report(run, valid, arrays, models)
    results.add(report, "report.html", "metrics.json")
    return [report]
