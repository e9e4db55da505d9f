"""Opening a model folder."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load

from seqtab.errors import bad_input
from seqtab.schemas.features import Vocabularies
from seqtab.schemas.model_folder import ModelFolder, SequenceModelFolder

DESCRIPTION, VOCABULARIES, WEIGHTS = "model.json", "vocabularies.json", "weights.safetensors"
POPULARITY, PROJECTIONS = "popularity.safetensors", "projections.safetensors"
PROBES, CLUSTERS = "probes.safetensors", "clusters.safetensors"
_OF = {"ads": "event logs", "bertis": "integer sequences"}
_Description = TypeVar("_Description", ModelFolder, SequenceModelFolder)


def flow_of(folder: Path) -> str:
    if not (file := folder / DESCRIPTION).is_file():
        cure = "Give the folder that holds model.json, such as runs/NAME/MODEL/model"
        raise bad_input(folder, "this is not a model folder", cure)
    with blaming_damage(file):
        stored = json.loads(file.read_bytes())
        flow, version = stored["flow"], stored["format_version"]
        if version != 1:
            raise bad_input(file, f"this is format {version}, and seqtab reads 1", "Upgrade seqtab")
        if flow not in _OF:
            raise ValueError(flow)
        return flow


def read_description(folder: Path, schema: type[_Description]) -> _Description:
    if (flow := flow_of(folder)) != (wanted := schema.model_fields["flow"].default):
        cure = f"Give the model folder of a project with `flow: {wanted}`"
        raise bad_input(folder, f"this is a model of {_OF[flow]}", cure)
    with blaming_damage(folder / DESCRIPTION):
        return schema.read(folder / DESCRIPTION)


@contextmanager
def blaming_damage(file: Path | str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError):
        cure = "Copy the model folder again"
        raise bad_input(file, "this file is missing or damaged", cure) from None


@dataclass(frozen=True)
class SavedModel:
    """A model of event logs, whole in memory, so that it outlives its folder."""

    description: ModelFolder
    files: dict[str, bytes]

    @classmethod
    def open(cls, folder: Path) -> Self:
        described, files = read_description(folder, ModelFolder), {}
        numerics = (*described.layout.events.numeric, *described.layout.static.numeric)
        optional = {
            POPULARITY: described.recipe.forecast,
            PROJECTIONS: any(column.of_vector for column in numerics),
            PROBES: described.probes,
            CLUSTERS: described.bots,
        }
        for name in (DESCRIPTION, VOCABULARIES, WEIGHTS, *filter(optional.get, optional)):
            with blaming_damage(folder / name):
                files[name] = (folder / name).read_bytes()
                check: Any = json.loads if name.endswith(".json") else load
                check(files[name])
        return cls(described, files)

    @cached_property
    def vocabularies(self) -> Vocabularies:
        with blaming_damage(VOCABULARIES):
            return Vocabularies.model_validate_json(self.files[VOCABULARIES])

    def tensors(self, name: str) -> dict[str, np.ndarray]:
        return load(self.files[name]) if name in self.files else {}

    def write(self, folder: Path, *names: str) -> None:
        """Those of the named files that it has, or else all."""
        for name in self.files.keys() & (names or self.files):
            (folder / name).write_bytes(self.files[name])
