"""Gathers the results of all models and baselines into the content of metrics.json."""

from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from seqtab.data.prepare.labels import Label
from seqtab.evaluate import paper
from seqtab.evaluate.folds import score
from seqtab.evaluate.geometry import Geometry, geometry
from seqtab.evaluate.intervals import difference, estimate, ratio
from seqtab.registry import MODELS
from seqtab.schemas.features import Layout
from seqtab.schemas.recipes import Recipe, ViewPlan
from seqtab.schemas.results.ads import (
    BASELINES,
    BLEND,
    BLEND_SCORES,
    REGRESSION,
    TREES,
    AdsMetrics,
    Baseline,
    BaselineResult,
    BlendResult,
    BotExamples,
    BotMetrics,
    BotsResult,
    Comparison,
    LabelMetrics,
    MethodMetrics,
    ModelMetrics,
    PredictorScores,
    ProbeResult,
)
from seqtab.schemas.results.estimates import Estimate, Measured
from seqtab.schemas.tables import Profile
from seqtab.schemas.training import TrainingRecord

_MIN_EFFECTIVE_RANK = 2.0
_MIN_SHARE_READ = 0.5  # of all events


class ModelRun(NamedTuple):
    """What the stages of one model have written."""

    recipe: Recipe
    views: ViewPlan
    training: TrainingRecord
    geometry: Geometry
    probe: ProbeResult | None
    predictions: Path | None  # the probe's folder
    bots: BotsResult | None
    examples: BotExamples | None

    @classmethod
    def read(
        cls, views: Path, trained: Path, embeddings: Path, probe: Path | None, bots: Path | None
    ) -> Self:
        return cls(
            Recipe.read(views / "recipe.json"),
            ViewPlan.read(views / "views.json"),
            TrainingRecord.read(trained / "training.json"),
            geometry(embeddings / "embeddings.parquet", bots),
            ProbeResult.read(probe / "probe.json") if probe else None,
            probe,
            BotsResult.read(bots / "bots.json") if bots else None,
            BotExamples.read(bots / "examples.json") if bots else None,
        )


class BaselineRuns(NamedTuple):
    """What the stages of the baselines have written. Any that has failed is absent."""

    labels: Mapping[str, Label]
    folders: Mapping[Baseline, Path]
    untrained: Path | None  # the folder of the untrained model's probe
    leaks: list[str]  # warnings about aggregates that give a label away
    blend: Path | None = None  # the folder of the labels' blends


def compare(
    profile: Profile, layout: Layout, runs: Mapping[str, ModelRun], baselines: BaselineRuns | None
) -> AdsMetrics:
    """Compare the models with the baselines and with each other, and collect all warnings."""
    leaks = baselines.leaks if baselines else []
    base = runs.get(paper.BASELINE)
    return AdsMetrics(
        data=profile,
        labels=dict(_labels(runs, baselines)) if baselines else {},
        models={name: _model(run, base, layout) for name, run in runs.items()},
        warnings=[*profile.warnings, *leaks, *_warnings(layout, runs)],
    )


def headline_figures(metrics: AdsMetrics) -> dict[str, float]:
    """Return the main figures by name, for experiment tracking."""
    figures: dict[str, float] = {}
    for name, question in metrics.questions.items():
        figures[f"{name}/mean prediction"] = question.mean or 0
        for test in question.backtests[:1]:
            rankings = {"predictions": test.blend, "trees": test.trees, "rule": test.rule}
            for who, ranking in rankings.items():
                figures[f"{name}/backtest/{who}/{test.metric.lower()}"] = ranking.score.value
                if ranking.top_tenth is not None:
                    figures[f"{name}/backtest/{who}/top tenth"] = ranking.top_tenth
    for label, result in metrics.labels.items():
        metric = "auc" if result.metric == "AUC" else "r2"
        figures |= {
            f"{name}/{metric}/{label}": row.score.value for name, row in result.rows.items()
        }
    for name, model in metrics.models.items():
        if model.bots and model.bots.methods:
            flags = model.bots.methods[model.bots.method]
            figures[f"{name}/fpr"] = flags.fpr.value
            if flags.recall:
                figures[f"{name}/recall"] = flags.recall.absolute.value
    return figures


def _labels(
    runs: Mapping[str, ModelRun], baselines: BaselineRuns
) -> Iterator[tuple[str, LabelMetrics]]:
    first_name, first = next(iter(runs.items()))
    untrained = f"{first_name}, untrained"
    by_row = {
        BASELINES[name]: BaselineResult.read(folder / "baseline.json").labels
        for name, folder in baselines.folders.items()
    }
    if baselines.untrained:
        by_row[untrained] = ProbeResult.read(baselines.untrained / "probe.json").labels
    by_row |= {name: run.probe.labels for name, run in runs.items() if run.probe}
    if not by_row:
        return
    for index, (name, label) in enumerate(baselines.labels.items()):
        results = {row: labels[name] for row, labels in by_row.items()}
        scores = {row: result.score for row, result in results.items()}
        if first.predictions and TREES in scores:
            folders = first.predictions, baselines.folders["trees"]
            blend = np.mean([np.load(each / f"predictions-{index}.npy") for each in folders], 0)
            scores[f"{first_name} + aggregates"] = score(blend, label)
        if baselines.blend:
            scores[BLEND] = BlendResult.read(baselines.blend / BLEND_SCORES).labels[name]
        rows = {}
        for row, figure in scores.items():
            few = results[row].few_labels if row in results else {}
            ablations = scores if row == first_name else {}
            rows[row] = PredictorScores(
                score=estimate(figure),
                minus_trees=_minus(figure, scores.get(TREES)),
                minus_regression=_minus(figure, ablations.get(REGRESSION)),
                minus_untrained=_minus(figure, ablations.get(untrained)),
                few_labels={count: estimate(each) for count, each in few.items()},
            )
        result = next(iter(results.values()))
        yield name, LabelMetrics(metric=result.metric, users=result.users, rows=rows)


def _minus(figure: Measured, base: Measured | None) -> Estimate | None:
    return difference(figure, base) if base else None


def _model(run: ModelRun, base: ModelRun | None, layout: Layout) -> ModelMetrics:
    name = run.recipe.name
    base_labels = base.probe.labels if base and base.probe else {}
    probe = {
        label: _comparison(
            result.score,
            base_labels[label].score if base_labels else None,
            paper.PAPER_AUC.get(name) if result.metric == "AUC" else None,
        )
        for label, result in (run.probe.labels if run.probe else {}).items()
    }
    differences = paper.differences(run.recipe, run.views, run.training, layout)
    return ModelMetrics(
        recipe=run.recipe,
        differs_from_paper=list(differences) if name in paper.PAPER_AUC else [],
        first_validation_loss=run.training.validations[0],
        last_validation_loss=run.training.validations[-1],
        probe=probe,
        bots=_bots(name, run.bots, base.bots if base else None) if run.bots else None,
    )


def _bots(name: str, bots: BotsResult, base: BotsResult | None) -> BotMetrics:
    methods = {}
    for method, flags in bots.methods.items():
        base_recall = paper_ratio = None
        if method == "clusters":  # only the paper's own method is compared with the paper
            base_recall = base.methods[method].recall if base else None
            paper_ratio = paper.PAPER_RECALL.get(name)
        methods[method] = MethodMetrics(
            fpr=estimate(flags.fpr),
            recall=_comparison(flags.recall, base_recall, paper_ratio) if flags.recall else None,
            flagged_users=flags.flagged_users,
            curve=flags.curve,
        )
    return BotMetrics(
        asked_fpr=bots.asked_fpr,
        unit=bots.unit,
        method=bots.method,
        methods=methods,
        known_humans=bots.known_humans,
        weighted=bots.weighted,
        verdicts=bots.verdicts,
        clusters=bots.clusters,
        heuristic_weights=bots.weights,
        flagged_users=bots.flagged_users,
        flagged_clusters=bots.flagged_clusters,
    )


def _comparison(measured: Measured, base: Measured | None, papers: float | None) -> Comparison:
    relative = ratio(measured, base) if base else None
    return Comparison(absolute=estimate(measured), relative=relative, paper_relative=papers)


def _warnings(layout: Layout, runs: Mapping[str, ModelRun]) -> Iterator[str]:
    for column in (*layout.events.symbolic, *layout.static.symbolic):
        if column.unknown_share > 0.5:
            yield (
                f"{column.unknown_share:.0%} of the values of {column.name!r} are too rare to "
                "learn, so the model treats them all as one unknown value."
            )
    for name, run in runs.items():
        if MODELS[name].from_paper and MODELS[name].reads_attributes and not layout.static.fields:
            yield f"There is no `users` table, so {name} is the same model as {paper.BASELINE}."
        losses = run.training.validations
        if losses[-1]["total"] >= losses[0]["total"]:
            yield f"The validation loss of {name} did not fall in training. Raise `train.steps`."
        if (rank := run.geometry.effective_rank) < min(_MIN_EFFECTIVE_RANK, run.recipe.output / 4):
            yield (
                f"The embeddings of {name} have collapsed: they vary in only about {rank:.1f} "
                "directions. Check that the features vary, or lower `train.learning_rate`."
            )
        if not MODELS[name].reads_aggregates and run.views.events_seen < _MIN_SHARE_READ:
            yield (
                f"{name} reads each user's latest {run.recipe.max_events} events, which are only "
                f"{run.views.events_seen:.0%} of all events. The model seqtab summarises whole "
                "histories."
            )
    # Most of these are about the known humans, so they are the same for every model.
    about_bots = {name: run.bots.warnings for name, run in runs.items() if run.bots}
    for warning in dict.fromkeys(chain(*about_bots.values())):
        names = [name for name, warnings in about_bots.items() if warning in warnings]
        yield warning if len(names) == len(runs) else f"{', '.join(names)}: {warning}"
