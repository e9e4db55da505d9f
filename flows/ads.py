"""ingest → validate → encode → views → pretrain → export → probe, bots → bundle → report"""

from functools import partial
from pathlib import Path

from prefect import flow

from seqtab.data.model_folder import CLUSTERS, PROBES, PROJECTIONS, WEIGHTS
from seqtab.data.prepare.sources import input_schema, sources_of
from seqtab.schemas.project.ads import AdsProject
from seqtab.schemas.results.ads import BASELINES
from seqtab.schemas.stages import Stage, reaches
from seqtab.tasks.cache.publish import Publication
from seqtab.tasks.cache.store import Entry
from seqtab.tasks.stages import ads as stages
from seqtab.tasks.stages.inputs import of_one_moment
from seqtab.tasks.stages.reporting import REPORT_FILES, add_report, finish
from seqtab.tasks.stages.runner import Built, Run
from seqtab.tasks.stages.training import export, pretrain

# Files that only some projects produce. One left by an earlier run would mislead.
_OPTIONAL = ("bots.parquet", *(f"model/{name}" for name in (PROBES, CLUSTERS, PROJECTIONS)))


@flow(name="seqtab-ads", validate_parameters=False)
def ads(project: AdsProject, store: Path, out: Path, stage: Stage = "report") -> None:
    """Build `stage` and all that it needs."""
    run = Run.of(project, store)
    results = Publication(run.store, out)
    finish(run, project, stage, build(run, project, stage, results), results)


def build(run: Run, project: AdsProject, stage: Stage, results: Publication) -> Built:
    built, sources, user = Built(), sources_of(project), project.events.user
    tables = of_one_moment(
        run.store, lambda: {n: stages.ingest(run, n, s) for n, s in sources.items()}
    )
    built["ingest"] = list(tables.values())
    if stage == "ingest":
        return built
    valid = built.add("validate", stages.validate(run, tables, sources))
    if stage == "validate":
        return built
    events, users, earlier = tables["events"], tables.get("users"), project.start_from
    arrays = built.add(
        "encode", stages.encode(run, events, users, valid, project.text_model, earlier)
    )
    if stage == "encode":
        return built

    models: dict[str, stages.AdsResults] = {}
    for name in project.models:
        inputs, probe, bots = stages.arrays_read_by(name), None, None
        views = built.add(
            "views", stages.views(run, name, arrays, project.train, project.recipe, earlier)
        )
        if not reaches(stage, "pretrain"):
            continue
        weights = earlier / WEIGHTS if earlier else None
        trained = built.add("pretrain", pretrain(run, name, "ads", arrays, inputs, views, weights))
        if not reaches(stage, "export"):
            continue
        embeddings = built.add("export", export(run, name, "ads", arrays, inputs, trained, user))
        results.add(embeddings, "embeddings.parquet", into=name)
        # Without a probe or a bot rule there is still a model folder to write.
        attempt = run.attempt if reaches(stage, "bundle") else lambda _, work: work()
        if project.labels and reaches(stage, "probe") and stage != "bots":
            fit = partial(stages.probe, run, name, embeddings, arrays, tables, valid)
            if probe := attempt(f"The probe of {name}", fit):
                built.add("probe", probe)
        if project.bots and reaches(stage, "bots"):
            rule, seed = project.bots.rule_for(name), project.train.seed
            fit = partial(
                stages.bots, run, name, embeddings, arrays, tables, valid, rule, user, seed
            )
            if bots := attempt(f"The bot detection of {name}", fit):
                results.add(built.add("bots", bots), "bots.parquet", into=name)
        if reaches(stage, "bundle"):
            schema = input_schema(project, stages.folders_of(tables))
            bundle = stages.bundle(run, name, schema, arrays, trained, probe, bots)
            results.add(built.add("bundle", bundle), "model/*", into=name)
            results.withdraw(*(f"{name}/{file}" for file in _OPTIONAL))
            models[name] = stages.AdsResults(views, trained, embeddings, probe, bots, bundle)
    if stage == "report":
        results.commit(outdated=REPORT_FILES)  # now, in case a comparison ends the whole process
        rivals = None
        if project.labels:
            rivals = _compare(run, project, arrays, tables, valid, models[project.models[0]].views)
        report = partial(stages.report, run, valid, arrays, tables, models, rivals)
        add_report(run, built, results, report)
    return built


def _compare(
    run: Run,
    project: AdsProject,
    arrays: Entry,
    tables: dict[str, Entry],
    valid: Entry,
    views: Entry,
) -> stages.Comparisons:
    """Fit what the probes are set beside. `views` are the first model's."""

    def untrained() -> Entry:
        name, inputs = "untrained", stages.arrays_read_by(project.models[0])
        weights = project.start_from / WEIGHTS if project.start_from else None
        start = pretrain(run, name, "ads", arrays, inputs, stages.blank(run, name, views), weights)
        user, samples = project.events.user, stages.samples_of(valid)
        embeddings = export(run, name, "ads", arrays, inputs, start, user, samples)
        return stages.probe(run, name, embeddings, arrays, tables, valid)

    baselines = {}
    for name, title in BASELINES.items():
        fit = partial(stages.baseline, run, name, arrays, tables, valid)
        wanted = project.compare or name != "own-features"
        if wanted and (entry := run.attempt(f"The comparison with {title}", fit)):
            baselines[name] = entry
    return stages.Comparisons(
        baselines,
        run.attempt("The comparison with the untrained model", untrained),
        run.attempt("The search for leaks", partial(stages.leaks, run, arrays, tables, valid)),
    )
