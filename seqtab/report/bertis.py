"""The report stage of the bertis flow: `metrics.json` and what the page says."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from seqtab.report.page import write_report
from seqtab.report.plots import Gallery, plot_estimates, plot_losses
from seqtab.report.tables import losses_table, shown
from seqtab.schemas.bertis_recipes import read_recipe
from seqtab.schemas.results.bertis import (
    Answers,
    Baselines,
    BertisMetrics,
    CategoryScores,
    Evaluation,
    SequenceModelMetrics,
    SequenceProfile,
    SequenceViews,
    Test,
)
from seqtab.schemas.results.report import Report, ReportTable
from seqtab.schemas.training import TrainingRecord

_TESTS = {
    "masked": "A masked term of the first 25",
    "last": "The last term",
    "sample": "The last term, on the sample",
}
_WHO = {
    "mean": "mean of neighbours, or linear",
    "geometric": "geometric",
    "rules": "rules alone",
    "network": "network alone",
    "both": "network and rules",
}
_UNMEASURED = Evaluation(tests={}, next_part={}, categories={}, similarity={})
_NO_BASELINES = Baselines(tests={}, trees=None)


def report(
    valid: Path,
    baselines: Path | None,
    models: Mapping[str, tuple[Path, Path, Path | None]],
    out: Path,
) -> BertisMetrics:
    """`models` has each one's folders of views, training and evaluation. What failed has none."""
    data = SequenceProfile.read(valid / "profile.json")
    trainings = {name: TrainingRecord.read(f[1] / "training.json") for name, f in models.items()}
    results = {
        name: SequenceModelMetrics(
            **dict(Evaluation.read(evaluated / "evaluation.json") if evaluated else _UNMEASURED),
            recipe=read_recipe(views / "recipe.json"),
            views=SequenceViews.read(views / "views.json"),
            parameters=trainings[name].parameters,
            first_validation_loss=trainings[name].validations[0],
            last_validation_loss=trainings[name].validations[-1],
        )
        for name, (views, _, evaluated) in models.items()
    }
    metrics = BertisMetrics(
        data=data,
        baselines=Baselines.read(baselines / "baselines.json") if baselines else _NO_BASELINES,
        models=results,
        warnings=[*data.warnings, *_warnings(results)],
    )
    metrics.write(out / "metrics.json")

    gallery = Gallery(out)
    if tests := _tests(metrics):
        panels = {_TESTS[t]: {who: a.exact for who, a in _answers(metrics, t)} for t in tests}
        gallery.add("Exact answers", "metrics.png", partial(plot_estimates, panels))
    gallery.add("Losses", "losses.png", partial(plot_losses, trainings))
    mark = " (synthetic data)" if data.simulated else ""
    headline = [*(_test(metrics, name, mark) for name in tests), _other_tasks(metrics, mark)]
    details = [_sources(metrics), _categories(metrics), losses_table(trainings), _training(metrics)]
    splits = ", ".join(f"{count:,} {split}" for split, count in data.sequences.items())
    content = Report(
        title=f"seqtab: integer sequences{mark}",
        summary=f"Sequences: {splits}. The longest has {data.longest:,} terms, and terms have "
        f"up to {data.most_digits:,} digits; {data.beyond_2_53:.1%} of the terms exceed 2^53.",
        headline=[table for table in headline if table.rows],
        warnings=metrics.warnings,
        figures=gallery.figures,
        details=[table for table in details if table.rows],
        failures=tuple(gallery.failures),
    )
    write_report(content, out)
    return metrics


def headline_figures(metrics: BertisMetrics) -> dict[str, float]:
    figures: dict[str, float] = {}
    for name, model in metrics.models.items():
        for test, result in model.tests.items():
            figures |= {f"{name}/{test}/{who}": a.exact.value for who, a in result.answers.items()}
        figures |= {f"{name}/next_part/{kind}": a.value for kind, a in model.next_part.items()}
        figures |= {f"{name}/auc/{state}": c.mean.value for state, c in model.categories.items()}
    return figures


def _warnings(models: Mapping[str, SequenceModelMetrics]) -> Iterator[str]:
    for name, model in models.items():
        if (counts := model.views.windows) and counts.out_of_range:
            yield f"{name} left out {counts.out_of_range:,} sequences beyond the range of float64."
        if counts and counts.saturated:
            yield f"{name} reads terms beyond 1e50 as 1e50, in {counts.saturated:,} sequences."
        if model.last_validation_loss["total"] > 0.99 * model.first_validation_loss["total"]:
            yield f"{name}: the validation loss did not fall."


def _answers(metrics: BertisMetrics, test: str) -> Iterator[tuple[str, Answers]]:
    results = {"": metrics.baselines.tests}
    results |= {f"{name}, ": model.tests for name, model in metrics.models.items()}
    for prefix, tests in results.items():
        if test in tests:
            yield from ((prefix + _WHO[who], a) for who, a in tests[test].answers.items())


def _tests(metrics: BertisMetrics) -> dict[str, Test]:
    """Each test that anyone has taken. All who took it had the same cases."""
    everyone = (metrics.baselines.tests, *(model.tests for model in metrics.models.values()))
    return {name: test for tests in everyone for name, test in tests.items()}


def _test(metrics: BertisMetrics, name: str, mark: str) -> ReportTable:
    test = _tests(metrics)[name]
    return ReportTable(
        title=f"{_TESTS[name]}{mark}",
        note=f"{test.cases:,} cases, of which {test.near_duplicates:,} share 12 surrounding terms "
        "with a training sequence. Brackets are 95% intervals over cases.",
        columns=[
            "Answered by",
            "Exact",
            "Exact, no near-duplicate",
            "Error in signed log10",
            "Squared error / variance of the truths",
        ],
        rows=[
            [
                who,
                *map(shown, (a.exact, a.exact_without_near_duplicates, a.log_error)),
                f"{a.squared_error_ratio.value:.3g}" if a.squared_error_ratio else "-",
            ]
            for who, a in _answers(metrics, name)
        ],
    )


def _other_tasks(metrics: BertisMetrics, mark: str) -> ReportTable:
    rows = []
    for name, model in metrics.models.items():
        for kind, accuracy in model.next_part.items():
            rows.append([f"Next part, {kind} negatives: accuracy", name, shown(accuracy)])
        for state, similar in model.similarity.items():
            who = name if state == "trained" else f"{name}, untrained"
            searches = {
                "Search: a shifted copy finds its sequence": similar.shifted_copy,
                "Search: 10 nearest share a category": similar.category_precision,
            }
            rows += [[task, who, shown(figure)] for task, figure in searches.items() if figure]
    rows += [
        ["Categories: mean AUC", who, shown(c.mean)] for who, c in _classifiers(metrics).items()
    ]
    return ReportTable(
        title=f"Other tasks{mark}",
        note="On the test split. Matched negatives have about the same ends, mean and spread.",
        columns=["Task", "Model", "Result"],
        rows=sorted(rows, key=lambda row: row[0]),
    )


def _classifiers(metrics: BertisMetrics) -> dict[str, CategoryScores]:
    probes = {
        name if state == "trained" else f"{name}, untrained": result
        for name, model in metrics.models.items()
        for state, result in model.categories.items()
    }
    trees = metrics.baselines.trees
    return probes | ({"boosted trees on statistics": trees} if trees else {})


def _categories(metrics: BertisMetrics) -> ReportTable:
    classifiers = _classifiers(metrics)
    labels = dict.fromkeys(label for each in classifiers.values() for label in each.each)
    return ReportTable(
        title="AUC of each category",
        columns=["Category", *classifiers],
        rows=[
            [label, *(shown(each.each[label]) for each in classifiers.values())] for label in labels
        ],
    )


def _sources(metrics: BertisMetrics) -> ReportTable:
    tests = metrics.models["bertis"].tests if "bertis" in metrics.models else {}
    sources = dict.fromkeys(source for test in tests.values() for source in test.sources)
    return ReportTable(
        title="Where the right answers came from",
        note="Network and rules: the source that made the best case for each right answer.",
        columns=["Source", *(_TESTS[name] for name in tests)],
        rows=[[s, *(f"{test.sources.get(s, 0):,}" for test in tests.values())] for s in sources],
    )


def _training(metrics: BertisMetrics) -> ReportTable:
    def row(model: SequenceModelMetrics) -> list[str]:
        shape, plan = model.recipe.encoder, model.recipe.optimisation
        counts = (shape.width, shape.blocks, model.parameters, plan.steps, plan.batch)
        optimiser = f"{plan.optimiser} at {plan.learning_rate:g}"
        return [*(f"{count:,}" for count in counts), f"{model.views.epochs:.3g}", optimiser]

    return ReportTable(
        title="Training",
        columns=["Model", "Width", "Blocks", "Parameters", "Steps", "Batch", "Epochs", "Optimiser"],
        rows=[[name, *row(model)] for name, model in metrics.models.items()],
    )
