"""The report stage of the bertis flow: it writes metrics.json and decides what the page says."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from seqtab.report.page import write_report
from seqtab.report.plots import Gallery, plot_estimates, plot_losses
from seqtab.report.tables import INTERVALS, LOSS_CAPTION, losses_table, shown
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
    "masked": "a hidden term among the first 25",
    "last": "the last term",
    "sample": "the last term in `sample`",
}
_PREDICTORS = {
    "mean": "linear guess",
    "geometric": "geometric guess",
    "rules": "rules alone",
    "network": "network alone",
    "guided": "rules with the guide",
    "both": "network and rules",
}
_TEST_NOTE = (
    "The two guesses assume that neighbouring terms have a constant difference or ratio. Rules "
    "look for an exact pattern, or for a match among the training sequences. The guide is a small "
    "network that chooses which transforms they try. The log error is the "
    "mean distance from the truth in powers of ten. A relative squared error of 1 is as good as "
    f"always answering the mean. {INTERVALS}"
)
_TASKS = {
    "masked": "Predict a hidden term from the terms on both sides of it.",
    "next_term": "Predict the next term from the terms before it.",
    "next_part": "Decide whether one part of a sequence continues another.",
}
_UNMEASURED = Evaluation(tests={}, next_part={}, categories={}, similarity={})
_NO_BASELINES = Baselines(tests={}, trees=None)


def report(
    valid: Path,
    baselines: Path | None,
    models: Mapping[str, tuple[Path, Path, Path | None]],
    out: Path,
) -> BertisMetrics:
    """Write the report and metrics.json to `out`, and return the metrics.

    `models` has each model's folders of views, training and evaluation (None if that failed).
    """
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
        panels = {_heading(t): {who: a.exact for who, a in _answers(metrics, t)} for t in tests}
        title = "What share of the answers is exactly right?"
        gallery.add(title, "metrics.png", plot_estimates, panels)
    gallery.add(LOSS_CAPTION, "losses.png", plot_losses, trainings)
    mark = " (synthetic data)" if data.simulated else ""
    headline = [*(_test(metrics, name, mark) for name in tests)]
    headline += [_confirmed(metrics, mark), _other_tasks(metrics, mark)]
    losses = losses_table(trainings, _TASKS)
    details = [_sources(metrics), _categories(metrics), losses, _training(metrics)]
    content = Report(
        title=f"seqtab: integer sequences{mark}",
        summary="\n".join([_data(data), *_findings(metrics)]),
        headline=[table for table in headline if table.rows],
        warnings=metrics.warnings,
        figures=gallery.figures,
        details=[table for table in details if table.rows],
        failures=tuple(gallery.failures),
    )
    write_report(content, out)
    return metrics


def headline_figures(metrics: BertisMetrics) -> dict[str, float]:
    """Return the main figures by name, for experiment tracking."""
    figures: dict[str, float] = {}
    for name, model in metrics.models.items():
        for test, result in model.tests.items():
            figures |= {f"{name}/{test}/{who}": a.exact.value for who, a in result.answers.items()}
        figures |= {f"{name}/next_part/{kind}": a.value for kind, a in model.next_part.items()}
        figures |= {f"{name}/auc/{state}": c.mean.value for state, c in model.categories.items()}
    return figures


def _data(data: SequenceProfile) -> str:
    splits = ", ".join(f"{count:,} {split}" for split, count in data.sequences.items())
    text = (
        f"This run read {sum(data.sequences.values()):,} sequences ({splits}). The longest has "
        f"{data.longest:,} terms, and the largest term has {data.most_digits:,} digits."
    )
    if data.beyond_2_53:
        text += f" {data.beyond_2_53:.1%} of the terms are too large for float64 to hold exactly."
    return text


def _findings(metrics: BertisMetrics) -> Iterator[str]:
    """Yield a sentence for each test that compares the first model with the best baseline."""
    name, model = next(iter(metrics.models.items()))
    for test, result in model.tests.items():
        exact = (result.answers.get("both") or result.answers["network"]).exact.value
        text = f"{name} predicts {_TESTS[test]} exactly in {exact:.0%} of {result.cases:,} cases"
        if baselines := metrics.baselines.tests.get(test):
            best = max(answers.exact.value for answers in baselines.answers.values())
            text += f" (the best baseline without a network: {best:.0%})"
        yield f"{text}."


def _heading(test: str) -> str:
    return _TESTS[test].replace("`", "").capitalize()


def _warnings(models: Mapping[str, SequenceModelMetrics]) -> Iterator[str]:
    for name, model in models.items():
        if (counts := model.views.windows) and counts.out_of_range:
            yield f"{name} left out {counts.out_of_range:,} sequences beyond the range of float64."
        if counts and counts.saturated:
            yield f"{name} clipped terms to 1e50 in {counts.saturated:,} sequences."
        if model.last_validation_loss["total"] > 0.99 * model.first_validation_loss["total"]:
            yield f"The validation loss of {name} did not fall in training. Raise `train.steps`."


def _answers(metrics: BertisMetrics, test: str) -> Iterator[tuple[str, Answers]]:
    results = {"": metrics.baselines.tests}
    results |= {f"{name}, ": model.tests for name, model in metrics.models.items()}
    for prefix, tests in results.items():
        if test in tests:
            yield from ((prefix + _PREDICTORS[who], a) for who, a in tests[test].answers.items())


def _tests(metrics: BertisMetrics) -> dict[str, Test]:
    """Return each test that some model or baseline took. They all had the same cases."""
    everyone = (metrics.baselines.tests, *(model.tests for model in metrics.models.values()))
    return {name: test for tests in everyone for name, test in tests.items()}


def _test(metrics: BertisMetrics, name: str, mark: str) -> ReportTable:
    test = _tests(metrics)[name]
    return ReportTable(
        title=f"How well is {_heading(name).lower()} predicted?{mark}",
        note=f"In {test.near_duplicates:,} of the {test.cases:,} cases, a training sequence is a "
        "near-duplicate, with the same 12 surrounding terms. "
        + (_TEST_NOTE if name == next(iter(_tests(metrics))) else "The columns are as above."),
        columns=[
            "Predictor",
            "Exactly right",
            "Without near-duplicates",
            "Log error",
            "Relative squared error",
        ],
        rows=[
            [
                who,
                *(shown(share, ".1%") for share in (a.exact, a.exact_without_near_duplicates)),
                shown(a.log_error),
                f"{a.squared_error_ratio.value:.3g}" if a.squared_error_ratio else "-",
            ]
            for who, a in _answers(metrics, name)
        ],
    )


def _confirmed(metrics: BertisMetrics, mark: str) -> ReportTable:
    methods = {_PREDICTORS["rules"]: metrics.baselines.tests}
    methods |= {name: model.tests for name, model in metrics.models.items()}
    return ReportTable(
        title=f"How often does the answer come with a confirmed formula?{mark}",
        note="A formula is confirmed if it gives all the known terms exactly, with enough of them "
        "to spare. That is strong evidence, and not a proof.",
        columns=["Test", "Predictor", "Confirmed", "Of those, right"],
        rows=[
            [_heading(name), who, shown(found.share, ".1%"), shown(found.right, ".1%")]
            for name in _tests(metrics)
            for who, tests in methods.items()
            if name in tests and (found := tests[name].confirmed)
        ],
    )


def _other_tasks(metrics: BertisMetrics, mark: str) -> ReportTable:
    rows = []
    for name, model in metrics.models.items():
        for kind, accuracy in model.next_part.items():
            rows.append([f"Tell the true continuation from a {kind} one", name, shown(accuracy)])
        for state, similar in model.similarity.items():
            who = name if state == "trained" else f"{name}, untrained"
            searches = {
                "Find a sequence from a shifted copy": similar.shifted_copy,
                "Find 10 sequences of the same category": similar.category_precision,
            }
            rows += [[task, who, shown(figure)] for task, figure in searches.items() if figure]
    rows += [
        ["Predict the categories (mean AUC)", who, shown(c.mean)]
        for who, c in _classifiers(metrics).items()
    ]
    return ReportTable(
        title=f"How well do the models do other tasks?{mark}",
        note="Results are on the test split. They are shares of right answers unless marked as "
        "AUC. A matched continuation is a false one with about the same first and last terms, "
        "mean and spread as the true one. A shifted copy lacks the sequence's first three terms.",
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
        title="How well is each category predicted?",
        note="Each cell is a ROC AUC on the test split. A model's column comes from a linear model "
        "on its embeddings.",
        columns=["Category", *classifiers],
        rows=[
            [label, *(shown(each.each[label]) for each in classifiers.values())] for label in labels
        ],
    )


def _sources(metrics: BertisMetrics) -> ReportTable:
    every_test = (item for model in metrics.models.values() for item in model.tests.items())
    tests = {name: test for name, test in every_test if test.sources}
    sources = dict.fromkeys(source for test in tests.values() for source in test.sources)
    return ReportTable(
        title="Where did the right answers come from?",
        note="The network and the rules each propose answers. Each right answer counts for the "
        "source whose proposal ranked highest.",
        columns=["Source", *map(_heading, tests)],
        rows=[[s, *(f"{test.sources.get(s, 0):,}" for test in tests.values())] for s in sources],
    )


def _training(metrics: BertisMetrics) -> ReportTable:
    def row(model: SequenceModelMetrics) -> list[str]:
        shape, plan = model.recipe.encoder, model.recipe.optimisation
        counts = (shape.width, shape.blocks, model.parameters, plan.steps, plan.batch)
        optimiser = f"{plan.optimiser} at {plan.learning_rate:g}"
        return [*(f"{count:,}" for count in counts), f"{model.views.epochs:.3g}", optimiser]

    return ReportTable(
        title="How was each model trained?",
        columns=["Model", "Width", "Blocks", "Parameters", "Steps", "Batch", "Epochs", "Optimiser"],
        rows=[[name, *row(model)] for name, model in metrics.models.items()],
    )
