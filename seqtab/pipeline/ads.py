"""The wiring of the ads flow.

ingest → validate → encode → views → pretrain → export → probe, predict, segments and bots
    → bundle → report

A back-test is this same wiring at an earlier `as_of`.
"""

from datetime import datetime
from functools import cached_property, partial
from typing import NamedTuple

from seqtab.data.model_folder import (
    BLENDS,
    CLUSTERS,
    NETWORKS,
    POPULARITY,
    PROBES,
    PROJECTIONS,
    SEGMENTS,
    WEIGHTS,
    SavedModel,
)
from seqtab.data.prepare.sources import input_schema, sources_of
from seqtab.errors import InputError, RunError
from seqtab.pipeline import ads_stages as stages
from seqtab.pipeline import model_stages, predict_stages
from seqtab.pipeline.runner import Entry
from seqtab.pipeline.wiring import Pipeline, once
from seqtab.registry import MODELS
from seqtab.schemas.model_folder import InputSchema
from seqtab.schemas.project.ads import AdsProject
from seqtab.schemas.project.sources import shown_date
from seqtab.schemas.recipes import ModelSettings
from seqtab.schemas.results.ads import BASELINES, Baseline
from seqtab.schemas.results.questions import BACKTEST_PLAN, PREDICTIONS, BacktestPlan
from seqtab.schemas.results.segments import ASSIGNMENTS
from seqtab.schemas.stages import Stage, reaches

_EVENT_ARRAYS = ["offsets.npy", "times.npy", "rows.npy", "clock.json", "events.*", "popularity.*"]


class Comparisons(NamedTuple):
    """What the report compares the probes with. Whatever has failed is absent."""

    arrays: Entry  # with the labelled rows
    baselines: dict[Baseline, Entry]
    untrained: Entry | None  # the probe of the first model at step 0
    leaks: Entry | None
    blend: Entry | None


class QuestionEntries(NamedTuple):
    """What the report says about the questions. Whatever has failed is absent."""

    plan: Entry
    blend: Entry | None
    backtest: Entry | None


class AdsPipeline(Pipeline[AdsProject]):
    optional_files = (
        "bots.parquet",
        PREDICTIONS,
        ASSIGNMENTS,
        *(
            f"model/{name}"
            for name in (PROBES, CLUSTERS, PROJECTIONS, POPULARITY, BLENDS, NETWORKS, SEGMENTS)
        ),
    )

    def run_to(self, last: Stage) -> list[Entry]:
        """Run the stages up to `last`. A bundle has no predictions until `add_predictions`."""
        if self.project.questions and reaches(last, "validate"):
            self.validate()
            self.questions()  # before any training, since a question may not fit the data
        if reaches(last, "views"):
            self.check_verdicts()
        if last != "predict":
            return super().run_to(last)
        super().run_to("export")
        return [self.predict(self.project.models[0])]

    @once
    def ingest(self) -> dict[str, Entry]:
        return stages.ingest_all(self.run, sources_of(self.project))

    @once
    def validate(self) -> Entry:
        return stages.validate(self.run, self.ingest(), sources_of(self.project))

    @once
    def questions(self) -> Entry:
        project, events = self.project, self.ingest()["events"]
        source = sources_of(project)["events"]
        return predict_stages.questions(
            self.run, events, source, project.questions, project.backtests
        )

    @once
    def encode(self) -> Entry:
        tables, valid = self.ingest(), self.validate()
        return stages.encode(self.run, tables, self.project.text_model, self._earlier, valid)

    @once
    def views(self, model: str) -> Entry:
        arrays, project = self.encode(), self.project
        settings = ModelSettings.of(project.train, gpu=self.run.has_gpu(), **dict(project.recipe))
        earlier = self._earlier.description.recipe if self._earlier else None
        return model_stages.views(
            self.run, model, arrays, _arrays_read_by(model), settings, earlier
        )

    @once
    def pretrain(self, model: str) -> Entry:
        return self._pretrain(model, model, self.views(model))

    @once
    def export(self, model: str) -> Entry:
        return self._export(model, model, self.pretrain(model), self.encode())

    @once
    def probe(self, model: str) -> Entry:
        # The figures with few labels take many fits, and the paper's models are only compared with.
        few_labels = not MODELS[model].from_paper
        embeddings = self.export(model)
        if self._has_dated_labels:
            embeddings = self._export_labelled(f"{model}, dated", model, self.pretrain(model))
        return stages.probe(self.run, model, embeddings, *self._labelled(), few_labels)

    @once
    def predict(self, model: str) -> Entry:
        """Predict every question and label. Only the project's first model does."""
        project, run = self.project, self.run
        plan = self.questions() if project.questions else None
        of_questions = self._blend_questions() if plan else None
        of_labels = None
        if project.labels and plan:  # the answers can do without them
            of_labels = run.attempt("The prediction of the labels", self._blend_labels)
        elif project.labels:
            of_labels = self._blend_labels()
        embeddings = self.export(model) if of_labels and not self._has_dated_labels else None
        return predict_stages.predict(
            run,
            model,
            self.encode(),
            self.pretrain(model),
            plan,
            of_questions,
            of_labels,
            embeddings,
            project.id_column,
        )

    @once
    def segments(self, model: str) -> Entry:
        count, user = self.project.segments, self.project.id_column
        assert count
        return stages.segments(self.run, model, self.export(model), self.encode(), count, user)

    @once
    def bots(self, model: str) -> Entry:
        project, arrays, embeddings = self.project, self.encode(), self.export(model)
        bots = project.bots
        assert bots
        if bots.hidden:
            arrays = self._encode_for_bots()
            embeddings = self._export(f"{model}/bots", model, self.pretrain(model), arrays)
        data = embeddings, arrays, self.ingest(), self.validate()
        settings = bots.rule_for(model), project.id_column, project.train.seed
        return stages.bots(self.run, model, *data, *settings, bots.verdicts, bots.hidden)

    @once
    def bundle(self, model: str) -> Entry:
        """Write the model folder, even if its probe, its segments or its bot detection fail."""
        trained, probe, bots, segments = self.pretrain(model), None, None, None
        if self.project.labels:
            probe = self.run.attempt(f"The probe of {model}", partial(self.probe, model))
        if self.project.segments:
            what = f"The segmentation of {model}"
            segments = self.run.attempt(what, partial(self.segments, model))
        if self.project.bots:
            bots = self.run.attempt(f"The bot detection of {model}", partial(self.bots, model))
        fitted = self.encode(), trained, probe, bots, segments
        return stages.bundle(self.run, model, self._inputs, *fitted)

    def check_verdicts(self) -> None:
        """Refuse a bad file of verdicts before any training. It is no input of an earlier stage."""
        project = self.project
        if project.bots and project.bots.verdicts:
            from seqtab.bots.verdicts import verdicts_in
            from seqtab.data.ids import text_ids

            ids = text_ids(self.encode().folder)
            verdicts_in(project.bots.verdicts, project.id_column, ids, bool(project.lookback))

    def add_predictions(self) -> None:
        """Predict, and add the predictors to the first model's bundle, unless that fails."""
        model = self.project.models[0]
        if predicted := self.run.attempt("The prediction", partial(self.predict, model)):
            parts = self.bundle(model), self.encode(), predicted
            self.built["bundle", model] = stages.bundle_predictors(self.run, "predictors", *parts)

    def backtests(self) -> QuestionEntries:
        """Run the flow again at each earlier date, and score its predictions."""
        plan, blend, predicted = self.questions(), self.built.get(("_blend_questions",)), {}
        dates = BacktestPlan.read(plan.folder / BACKTEST_PLAN).dates if blend else {}
        for date, names in dates.items():
            what = f"The back-test at {shown_date(date, self.project.timezone)}"
            if entry := self.run.attempt(what, partial(self._predict_at, date, names)):
                predicted[date] = entry
        arguments = self.run, self.encode(), plan, predicted, self.project.id_column
        score = partial(predict_stages.backtest, *arguments)
        scored = self.run.attempt("The scoring of the back-tests", score) if predicted else None
        return QuestionEntries(plan, blend, scored)

    def comparisons(self) -> Comparisons:
        run, baselines = self.run, {}
        for name, title in BASELINES.items():
            fit = partial(self._baseline, name)
            wanted = self.project.compare or name != "own-features"
            if wanted and (entry := run.attempt(f"The comparison with {title}", fit)):
                baselines[name] = entry
        return Comparisons(
            self._labelled()[0],
            baselines,
            run.attempt("The comparison with the untrained model", self._probe_untrained),
            run.attempt("The search for leaks", partial(stages.leaks, run, *self._labelled())),
            self.built.get(("_blend_labels",)),
        )

    @once
    def _baseline(self, name: Baseline) -> Entry:
        return stages.baseline(self.run, name, *self._labelled())

    @once
    def _blend_questions(self) -> Entry:
        model, plan = self.project.models[0], self.questions()
        arrays = self._encode_rows("cut-offs", plan) if self.project.lookback else self.encode()
        return predict_stages.blend_questions(
            self.run, "questions", model, arrays, self.pretrain(model), plan
        )

    @once
    def _blend_labels(self) -> Entry:
        model, trees = self.project.models[0], self._baseline("trees")
        embeddings = None if self._has_dated_labels else self.export(model)
        return predict_stages.blend_labels(
            self.run, "labels", model, self.pretrain(model), embeddings, trees, *self._labelled()
        )

    def _predict_at(self, date: datetime, names: list[str]) -> Entry:
        """Answer some of the questions as a run at an earlier `as_of` would have."""
        model = self.project.models[0]
        changes = {"as_of": date, "backtests": 0, "labels": None, "compare": None, "bots": None}
        changes["questions"] = {name: self.project.questions[name] for name in names}
        run = self.run.marked("@" + shown_date(date, self.project.timezone).replace(" ", "T"))
        then = AdsPipeline(run, self.project.model_copy(update=changes))
        try:
            blends, trained = then._blend_questions(), then.pretrain(model)
        except InputError as error:  # the input is good enough for today's answer
            raise RunError(f"the log before that date cannot be used: {error}") from None
        return predict_stages.predict_for_backtest(
            run, model, then.encode(), trained, then.questions(), blends
        )

    def _probe_untrained(self) -> Entry:
        title, model = "untrained", self.project.models[0]
        start = self._pretrain(title, model, stages.blank(self.run, title, self.views(model)))
        embeddings = self._export_labelled(title, model, start)
        return stages.probe(self.run, title, embeddings, *self._labelled(), few_labels=False)

    def _pretrain(self, title: str, model: str, views: Entry) -> Entry:
        start = self._earlier.folder / WEIGHTS if self._earlier else None
        return model_stages.pretrain(
            self.run, title, self.encode(), _arrays_read_by(model), views, start
        )

    def _export(
        self, title: str, model: str, trained: Entry, arrays: Entry, samples: Entry | None = None
    ) -> Entry:
        inputs, user = _arrays_read_by(model), self.project.id_column
        return model_stages.export(self.run, title, arrays, inputs, trained, user, samples)

    def _export_labelled(self, title: str, model: str, trained: Entry) -> Entry:
        """Embed only the rows that a probe reads."""
        arrays, _, valid = self._labelled()
        samples = valid if valid.only(stages.PROBED) else None
        return self._export(title, model, trained, arrays, samples)

    @once
    def _labelled(self) -> tuple[Entry, dict[str, Entry], Entry]:
        """Return what every use of the labels reads: the arrays, the tables and the samples."""
        tables, dated = self.ingest(), self._has_dated_labels
        arrays = self._encode_rows("labels", tables["labels"]) if dated else self.encode()
        return arrays, tables, self.validate()

    @once
    def _encode_for_bots(self) -> Entry:
        assert self.project.bots and self.project.bots.hidden
        where, source = self.project.bots.hidden, sources_of(self.project)["events"]
        data = self.ingest(), self._inputs, self.encode()
        return stages.encode_without(self.run, "bots", where, source, *data)

    def _encode_rows(self, title: str, at: Entry) -> Entry:
        tables, arrays = self.ingest(), self.encode()
        return predict_stages.encode_rows(self.run, title, tables, self._inputs, arrays, at)

    @property
    def _has_dated_labels(self) -> bool:
        return bool(self.project.labels and self.project.labels.time)

    @property
    def _inputs(self) -> InputSchema:
        return input_schema(self.project, stages.folders_of(self.ingest()))

    @cached_property
    def _earlier(self) -> SavedModel | None:
        """The model whose pretraining is continued."""
        return SavedModel.open(self.project.start_from) if self.project.start_from else None


def _arrays_read_by(model: str) -> list[str]:
    return [*_EVENT_ARRAYS, "static.*"] if MODELS[model].reads_attributes else _EVENT_ARRAYS
