"""What the pipelines of both flows share: each stage is run once, when it is first needed."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from seqtab.pipeline.runner import Entry, Runner
from seqtab.schemas.project.ads import Project
from seqtab.schemas.stages import Stage, reaches

ProjectT = TypeVar("ProjectT", bound=Project)
_Method = TypeVar("_Method", bound=Callable[..., Any])


def once(method: _Method) -> _Method:
    """Keep a stage's result in `built`, under the method's name and its arguments."""

    @functools.wraps(method)
    def remembering(self: "Pipeline[Any]", *names: str) -> Any:
        if (key := (method.__name__, *names)) not in self.built:
            self.built[key] = method(self, *names)
        return self.built[key]

    return remembering  # type: ignore[return-value]


class Pipeline(ABC, Generic[ProjectT]):
    """Has a method for each stage, which calls the methods of the stages that it needs.

    The stages from `views` on take the name of a model.
    """

    # Files of a model that only some projects produce. One left by an earlier run would mislead.
    optional_files: tuple[str, ...]

    def __init__(self, run: Runner, project: ProjectT) -> None:
        self.run, self.project = run, project
        self.built: dict[tuple[str, ...], Any] = {}

    def run_to(self, last: Stage) -> list[Entry]:
        """Run the stages up to `last`, which is not the report, and return its entries."""
        if last == "ingest":
            return list(self.ingest().values())
        if not reaches(last, "views"):
            return [getattr(self, last)()]
        for model in self.project.models:  # before any training, since a model may refuse the data
            self.views(model)
        entries = []
        for model in self.project.models:
            if reaches(last, "export"):
                self.export(model)
            entries.append(getattr(self, last)(model))
        return entries

    def entries_by_model(self) -> dict[str, dict[str, Entry]]:
        """Return each model's finished stages. One that failed or was not needed is absent."""
        return {
            model: {
                key[0]: entry for key, entry in self.built.items() if key[1:] == (model,) and entry
            }
            for model in self.project.models
        }

    @abstractmethod
    def ingest(self) -> dict[str, Entry]: ...

    @abstractmethod
    def validate(self) -> Entry: ...

    @abstractmethod
    def encode(self) -> Entry: ...

    @abstractmethod
    def views(self, model: str) -> Entry: ...

    @abstractmethod
    def pretrain(self, model: str) -> Entry: ...

    @abstractmethod
    def export(self, model: str) -> Entry: ...
