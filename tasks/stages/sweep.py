"""The stages of a sweep: each trial's figures, and the report on all of them."""

from pathlib import Path

from seqtab.pipeline.runner import Entry, folder_of, stage
from seqtab.registry import MODELS
from seqtab.schemas.results.sweep import SweepMetrics
from seqtab.tasks.stages.reporting import obtain_report, track
from seqtab.tasks.stages.runner import PrefectRunner


@stage
def score_users(
    run: PrefectRunner, name: str, trained: Entry, probe: Entry | None, bots: Entry | None
) -> Entry:
    def build(out: Path) -> None:
        from seqtab.evaluate.scores import score_users

        score_users(folder_of(probe), folder_of(bots), trained.folder, out)

    return run.obtain("score", build, [trained, probe, bots])


@stage
def score_sequences(
    run: PrefectRunner, name: str, trained: Entry, corpus: Entry, arrays: Entry, count: int
) -> Entry:
    def build(out: Path) -> None:
        from seqtab.evaluate.scores import write_scores
        from seqtab.evaluate.sequences.stages import EvaluationData, validation_figures

        data = EvaluationData(corpus.folder, arrays.folder)
        write_scores(validation_figures(data, trained.folder, count), {}, trained.folder, out)

    return run.obtain("score", build, [trained, corpus, arrays, count], [MODELS[name].module])


@stage
def report(run: PrefectRunner, metrics: SweepMetrics) -> Entry:
    def build(out: Path) -> None:
        from seqtab.report.sweep import report

        report(metrics, out)
        track(run, out, {}, {})

    return obtain_report(run, "sweep", build, metrics)
