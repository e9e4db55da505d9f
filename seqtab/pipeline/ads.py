"""The wiring of the ads flow.

ingest → validate → encode → views → pretrain → export → probe and bots → bundle → report
"""

from functools import cached_property, partial
from typing import NamedTuple

from seqtab.data.model_folder import CLUSTERS, PROBES, PROJECTIONS, WEIGHTS, SavedModel
from seqtab.data.prepare.sources import input_schema, sources_of
from seqtab.pipeline import ads_stages as stages
from seqtab.pipeline import model_stages
from seqtab.pipeline.runner import Entry
from seqtab.pipeline.wiring import Pipeline, once
from seqtab.registry import MODELS
from seqtab.schemas.project.ads import AdsProject
from seqtab.schemas.recipes import ModelSettings
from seqtab.schemas.results.ads import BASELINES, Baseline

_EVENT_ARRAYS = ["offsets.npy", "times.npy", "clock.json", "events.*", "popularity.*"]


class Comparisons(NamedTuple):
    """What the report compares the probes with. Whatever has failed is absent."""

    baselines: dict[Baseline, Entry]
    untrained: Entry | None  # the probe of the first model at step 0
    leaks: Entry | None


class AdsPipeline(Pipeline[AdsProject]):
    optional_files = (
        "bots.parquet",
        *(f"model/{name}" for name in (PROBES, CLUSTERS, PROJECTIONS)),
    )

    @once
    def ingest(self) -> dict[str, Entry]:
        return stages.ingest_all(self.run, sources_of(self.project))

    @once
    def validate(self) -> Entry:
        return stages.validate(self.run, self.ingest(), sources_of(self.project))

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
        return self._export(model, model, self.pretrain(model))

    @once
    def probe(self, model: str) -> Entry:
        # The figures with few labels take many fits, and the paper's models are only compared with.
        few_labels = not MODELS[model].from_paper
        return stages.probe(self.run, model, self.export(model), *self._data(), few_labels)

    @once
    def bots(self, model: str) -> Entry:
        assert self.project.bots
        rule, user = self.project.bots.rule_for(model), self.project.events.user
        embeddings, seed = self.export(model), self.project.train.seed
        return stages.bots(self.run, model, embeddings, *self._data(), rule, user, seed)

    @once
    def bundle(self, model: str) -> Entry:
        """Write the model folder, even if its probe or its bot detection fails."""
        trained, probe, bots = self.pretrain(model), None, None
        if self.project.labels:
            probe = self.run.attempt(f"The probe of {model}", partial(self.probe, model))
        if self.project.bots:
            bots = self.run.attempt(f"The bot detection of {model}", partial(self.bots, model))
        inputs = input_schema(self.project, stages.folders_of(self.ingest()))
        return stages.bundle(self.run, model, inputs, self.encode(), trained, probe, bots)

    def comparisons(self) -> Comparisons:
        run, baselines = self.run, {}
        for name, title in BASELINES.items():
            fit = partial(stages.baseline, run, name, *self._data())
            wanted = self.project.compare or name != "own-features"
            if wanted and (entry := run.attempt(f"The comparison with {title}", fit)):
                baselines[name] = entry
        return Comparisons(
            baselines,
            run.attempt("The comparison with the untrained model", self._probe_untrained),
            run.attempt("The search for leaks", partial(stages.leaks, run, *self._data())),
        )

    def _probe_untrained(self) -> Entry:
        title, model, valid = "untrained", self.project.models[0], self.validate()
        start = self._pretrain(title, model, stages.blank(self.run, title, self.views(model)))
        embeddings = self._export(title, model, start, valid if valid.only(stages.PROBED) else None)
        return stages.probe(self.run, title, embeddings, *self._data(), few_labels=False)

    def _pretrain(self, title: str, model: str, views: Entry) -> Entry:
        start = self._earlier.folder / WEIGHTS if self._earlier else None
        return model_stages.pretrain(
            self.run, title, self.encode(), _arrays_read_by(model), views, start
        )

    def _export(
        self, title: str, model: str, trained: Entry, samples: Entry | None = None
    ) -> Entry:
        inputs, user = _arrays_read_by(model), self.project.events.user
        return model_stages.export(self.run, title, self.encode(), inputs, trained, user, samples)

    def _data(self) -> tuple[Entry, dict[str, Entry], Entry]:
        """Return what every evaluation reads: the arrays, the tables and the samples."""
        return self.encode(), self.ingest(), self.validate()

    @cached_property
    def _earlier(self) -> SavedModel | None:
        """The model whose pretraining is continued."""
        return SavedModel.open(self.project.start_from) if self.project.start_from else None


def _arrays_read_by(model: str) -> list[str]:
    return [*_EVENT_ARRAYS, "static.*"] if MODELS[model].reads_attributes else _EVENT_ARRAYS
