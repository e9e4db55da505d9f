"""ingest → validate → encode → views → pretrain → export → evaluate → bundle → report"""

from functools import partial
from pathlib import Path

from prefect import flow

from seqtab.schemas.project.bertis import BertisProject
from seqtab.schemas.stages import Stage, reaches
from seqtab.tasks.cache.publish import Publication
from seqtab.tasks.stages import bertis as stages
from seqtab.tasks.stages.reporting import REPORT_FILES, add_report, finish
from seqtab.tasks.stages.runner import Built, Run
from seqtab.tasks.stages.training import export, pretrain

# Files that only some projects produce. One left by an earlier run would mislead.
_OPTIONAL = ("model/probes.safetensors", "model/ranking.safetensors")


@flow(name="seqtab-bertis", validate_parameters=False)
def bertis(project: BertisProject, store: Path, out: Path, stage: Stage = "report") -> None:
    """Build `stage` and all that it needs."""
    run = Run.of(project, store)
    results = Publication(run.store, out)
    finish(run, project, stage, build(run, project, stage, results), results)


def build(run: Run, project: BertisProject, stage: Stage, results: Publication) -> Built:
    built = Built()
    sources = {"sequences": project.sequences, "sample": project.sample, "labels": project.labels}
    tables = (
        {"sequences": stages.ingest_synthetic(run, project.synthetic)} if project.synthetic else {}
    )
    tables |= {name: stages.ingest(run, name, source) for name, source in sources.items() if source}
    corpus, labels = tables["sequences"], tables.get("labels")
    built["ingest"] = list(tables.values())
    if stage == "ingest":
        return built
    paths = {name: str(source.path) for name, source in sources.items() if source}
    valid = built.add("validate", stages.validate(run, tables, paths))
    if stage == "validate":
        return built
    arrays = built.add("encode", stages.encode(run, corpus, valid))
    if stage == "encode":
        return built
    # Before any training, as the thesis's preprocessing may refuse the data.
    plans = {n: stages.views(run, n, arrays, project.train, project.thesis) for n in project.models}
    built["views"] = list(plans.values())
    if stage == "views":
        return built
    if reaches(stage, "evaluate"):
        index = stages.index(run, corpus)
        cases = stages.propose(run, corpus, tables.get("sample"), index, project.cases)

    models: dict[str, stages.BertisResults] = {}
    id_column = (project.sequences and project.sequences.id) or "id"
    for name, views in plans.items():
        trained = built.add("pretrain", pretrain(run, name, "bertis", arrays, stages.ARRAYS, views))
        if not reaches(stage, "export"):
            continue
        embeddings = export(run, name, "bertis", arrays, stages.ARRAYS, trained, id_column)
        results.add(built.add("export", embeddings), "embeddings.parquet", into=name)
        if not reaches(stage, "evaluate"):
            continue
        # The thesis has no rules.
        ranked = stages.rank(run, name, trained, cases) if name == "bertis" else None
        measure = partial(
            stages.evaluate,
            run,
            name,
            corpus,
            arrays,
            labels,
            cases,
            trained,
            ranked,
            embeddings,
            project.cases.test,
        )
        evaluated = (
            measure() if stage == "evaluate" else run.attempt(f"The tests of {name}", measure)
        )
        if evaluated:
            built.add("evaluate", evaluated)
        if reaches(stage, "bundle"):
            bundle = stages.bundle(run, name, arrays, index, trained, ranked, embeddings, evaluated)
            results.add(built.add("bundle", bundle), "model/*", into=name)
            results.withdraw(*(f"{name}/{file}" for file in _OPTIONAL))
            models[name] = stages.BertisResults(views, trained, evaluated, bundle)
    if stage == "report":
        results.commit(outdated=REPORT_FILES)  # now, in case a comparison ends the whole process
        compare = partial(stages.baselines, run, corpus, arrays, labels, cases)
        baselines = run.attempt("The comparison with the rules alone and with trees", compare)
        add_report(run, built, results, partial(stages.report, run, valid, baselines, models))
    return built
