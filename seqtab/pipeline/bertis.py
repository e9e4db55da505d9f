"""The wiring of the bertis flow.

ingest → validate → encode → views → pretrain → export → evaluate → bundle → report
"""

from functools import partial

from seqtab.pipeline import bertis_stages as stages
from seqtab.pipeline import model_stages
from seqtab.pipeline.runner import Entry
from seqtab.pipeline.wiring import Pipeline, once
from seqtab.registry import MODELS
from seqtab.schemas.project.bertis import BertisProject, SourceFile
from seqtab.schemas.recipes import ModelSettings

_ARRAYS = ["*.npy"]
_OPTIONAL = (
    "probes.safetensors",
    "ranking.safetensors",
    "rules.safetensors",
    "mixture.json",
    "known/names.json",
)


class BertisPipeline(Pipeline[BertisProject]):
    optional_files = tuple(f"model/{name}" for name in _OPTIONAL)

    @once
    def ingest(self) -> dict[str, Entry]:
        tables = {}
        if self.project.synthetic:
            tables["sequences"] = stages.ingest_synthetic(self.run, self.project.synthetic)
        return tables | {n: stages.ingest(self.run, n, s) for n, s in self._sources().items()}

    @once
    def validate(self) -> Entry:
        paths = {name: str(source.path) for name, source in self._sources().items()}
        return stages.validate(self.run, self.ingest(), paths)

    @once
    def encode(self) -> Entry:
        return stages.encode(self.run, self.ingest()["sequences"], self.validate())

    @once
    def views(self, model: str) -> Entry:
        settings = ModelSettings.of(self.project.train, thesis=self.project.thesis)
        return model_stages.views(self.run, model, self.encode(), _ARRAYS, settings)

    @once
    def pretrain(self, model: str) -> Entry:
        return model_stages.pretrain(self.run, model, self.encode(), _ARRAYS, self.views(model))

    @once
    def export(self, model: str) -> Entry:
        files, trained = self.project.sequences, self.pretrain(model)
        id_column = files.id if files and files.id else "id"
        return model_stages.export(self.run, model, self.encode(), _ARRAYS, trained, id_column)

    @once
    def index(self) -> Entry:
        return stages.index(self.run, self.ingest()["sequences"])

    @once
    def guide(self) -> Entry:
        return stages.guide(self.run, self.index())

    @once
    def propose(self) -> Entry:
        corpus, sample = self.ingest()["sequences"], self.ingest().get("sample")
        search = self.index(), self.guide()
        return stages.propose(self.run, corpus, sample, *search, self.project.cases)

    @once
    def rank(self, model: str) -> Entry | None:
        if not MODELS[model].uses_rules:
            return None
        return stages.rank(self.run, model, self.pretrain(model), self.propose())

    @once
    def evaluate(self, model: str) -> Entry:
        results = self.pretrain(model), self.rank(model), self.export(model)
        return stages.evaluate(self.run, model, *self._data(), *results, self.project.cases.test)

    @once
    def bundle(self, model: str) -> Entry:
        """Write the model folder, even if its tests fail."""
        known = self.index(), self.guide(), self.ingest().get("names")
        results = self.pretrain(model), self.rank(model), self.export(model)
        evaluated = self.run.attempt(f"The tests of {model}", partial(self.evaluate, model))
        return stages.bundle(self.run, model, self.encode(), *known, *results, evaluated)

    def baselines(self) -> Entry | None:
        what = "The comparison with the rules alone and with trees"
        return self.run.attempt(what, lambda: stages.baselines(self.run, *self._data()))

    def _data(self) -> tuple[Entry, Entry, Entry | None, Entry]:
        """Return what every evaluation reads: the corpus, its arrays, labels and test cases."""
        tables = self.ingest()
        return tables["sequences"], self.encode(), tables.get("labels"), self.propose()

    def _sources(self) -> dict[str, SourceFile]:
        project = self.project
        given = {
            "sequences": project.sequences,
            "sample": project.sample,
            "labels": project.labels,
            "names": project.names,
        }
        return {name: source for name, source in given.items() if source}
