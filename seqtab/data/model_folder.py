"""Opening a model folder."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from pydantic import ValidationError
from safetensors.numpy import load

from seqtab.data.integrity import Shape, check_hash, check_shapes, damaged_file, reporting_damage
from seqtab.data.tables import aliases, lookup_file
from seqtab.errors import bad_input
from seqtab.registry import MODELS, names_of
from seqtab.schemas.features import RESERVED, Layout, Vocabularies
from seqtab.schemas.model_folder import InputSchema, ModelFolder, SequenceModelFolder

DESCRIPTION, VOCABULARIES, WEIGHTS = "model.json", "vocabularies.json", "weights.safetensors"
POPULARITY, PROJECTIONS = "popularity.safetensors", "projections.safetensors"
PROBES, CLUSTERS = "probes.safetensors", "clusters.safetensors"
BLENDS, NETWORKS = "blends.json", "blends.safetensors"
SEGMENTS = "segments.safetensors"
ENCODING = VOCABULARIES, POPULARITY, PROJECTIONS
_OF = {"ads": "event logs", "bertis": "integer sequences"}
_Description = TypeVar("_Description", ModelFolder, SequenceModelFolder)
_Tensors = dict[str, np.ndarray]


def flow_of(folder: Path) -> str:
    if not (file := folder / DESCRIPTION).is_file():
        cure = "Give the folder that holds model.json, such as runs/NAME/MODEL/model"
        raise bad_input(folder, "this is not a model folder", cure)
    with reporting_damage(file):
        stored = json.loads(file.read_bytes())
        flow, version = stored["flow"], stored["format_version"]
        if version not in (1, 2):
            problem = f"this is format {version}, and seqtab reads 1 and 2"
            raise bad_input(file, problem, "Upgrade seqtab")
        if flow not in _OF:
            raise ValueError(flow)
        return flow


def read_description(folder: Path, schema: type[_Description]) -> _Description:
    if (flow := flow_of(folder)) != (wanted := schema.model_fields["flow"].default):
        cure = f"Give the model folder of a project with `flow: {wanted}`"
        raise bad_input(folder, f"this is a model of {_OF[flow]}", cure)
    with reporting_damage(folder / DESCRIPTION):
        try:
            return schema.read(folder / DESCRIPTION)
        except ValidationError as error:
            if any(each["type"] != "extra_forbidden" for each in error.errors()):
                raise
            key = ".".join(map(str, error.errors()[0]["loc"]))
            problem = f"it has the key `{key}`, which this version of seqtab does not know"
            cure = "Upgrade seqtab, or take the key out if it was added by hand"
            raise bad_input(folder / DESCRIPTION, problem, cure) from None


@dataclass(frozen=True)
class SavedEncoding:
    """The fitted vocabularies and scalers, with which other tables can be encoded alike."""

    files: dict[str, bytes]
    folder: Path  # where it was read from, for errors
    layout: Layout
    inputs: InputSchema

    @cached_property
    def vocabularies(self) -> Vocabularies:
        with reporting_damage(self.folder / VOCABULARIES):
            return Vocabularies.model_validate_json(self.files[VOCABULARIES])

    def tensors(self, name: str) -> dict[str, np.ndarray]:
        return load(self.files[name]) if name in self.files else {}

    def write(self, folder: Path, *names: str) -> None:
        """Write those of the named files that it has, or else all."""
        for name in self.files.keys() & (names or self.files):
            (folder / name).write_bytes(self.files[name])


@dataclass(frozen=True)
class SavedModel(SavedEncoding):
    """A model of event logs, whole in memory, so that it outlives its folder."""

    description: ModelFolder

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Refuses a folder whose files do not belong together."""
        described, files = read_description(folder, ModelFolder), {}
        if described.recipe.name not in names_of("ads"):
            problem = f"this version of seqtab has no model {described.recipe.name!r}"
            raise bad_input(folder / DESCRIPTION, problem, "Upgrade seqtab")
        numerics = (*described.layout.events.numeric, *described.layout.static.numeric)
        optional = {
            POPULARITY: MODELS[described.recipe.name].reads_aggregates
            or POPULARITY in described.files,
            PROJECTIONS: any(column.of_vector for column in numerics),
            PROBES: described.probes,
            CLUSTERS: described.bots,
            BLENDS: described.predicted,
            NETWORKS: described.predicted,
            SEGMENTS: described.segments,
        }
        lookups = [lookup_file(folder, i).name for i in range(len(described.inputs.lookups))]
        for name in (DESCRIPTION, VOCABULARIES, WEIGHTS, *filter(optional.get, optional), *lookups):
            with reporting_damage(folder / name):
                files[name] = (folder / name).read_bytes()
                if name not in lookups:
                    check: Any = json.loads if name.endswith(".json") else load
                    check(files[name])
            if name != DESCRIPTION:
                check_hash(described, folder, name, hashlib.sha256(files[name]).hexdigest())
        saved = cls(files, folder, described.layout, described.inputs, described)
        saved._check_vocabularies()
        for name in files.keys() & _SHAPES:
            tensors = saved.tensors(name)
            check_shapes(folder / name, tensors, _SHAPES[name](described, tensors))
        return saved

    def _check_vocabularies(self) -> None:
        for table in ("events", "static"):
            columns = getattr(self.description.layout, table).symbolic
            needed = [column.size - RESERVED - column.buckets for column in columns]
            if (found := [len(set(own)) for own in getattr(self.vocabularies, table)]) != needed:
                evidence = f"its columns have {found} values, where the model needs {needed}"
                raise damaged_file(self.folder / VOCABULARIES, evidence)


def _probe_shapes(described: ModelFolder, _: _Tensors) -> dict[str, Shape]:
    count = len(described.probes)
    return {"weights": (count, described.recipe.output), "bias": (count,)}


def _segment_shapes(described: ModelFolder, _: _Tensors) -> dict[str, Shape]:
    count = len(described.segments)
    return {"weights": (count, described.recipe.output), "bias": (count,)}


def _cluster_shapes(described: ModelFolder, tensors: _Tensors) -> dict[str, Shape]:
    width = described.recipe.output
    shapes: dict[str, Shape] = {"mean": (width,), "scale": (width,), "linear": (width + 1,)}
    for i in range(max(1, sum(name.startswith("centres.") for name in tensors))):
        count = _size(tensors, f"scores.{i}")
        shapes |= {f"centres.{i}": (count, width), f"scores.{i}": (count,)}
    # Format 1 has neither of these, and in later ones the file's hash covers them.
    added = ("verdicts", "reasons.") if described.format_version > 1 else ()
    return shapes | {name: x.shape for name, x in tensors.items() if name.startswith(added)}


def _popularity_shapes(described: ModelFolder, tensors: _Tensors) -> dict[str, Shape]:
    shapes: dict[str, Shape] = {}
    for i in range(len(described.layout.events.symbolic)):
        values, entries = _size(tensors, f"hashes.{i}"), _size(tensors, f"times.{i}")
        sizes = {"hashes": values, "users": values}
        if f"times.{i}" in tensors:  # format 1 has no times
            sizes |= {"offsets": values + 1, "times": entries, "users": entries, "limit": 1}
        shapes |= {f"{name}.{i}": (size,) for name, size in sizes.items()}
    return shapes


def _projection_shapes(described: ModelFolder, tensors: _Tensors) -> dict[str, Shape]:
    inputs, shapes = described.inputs, dict[str, Shape]()
    for table, features in (("events", inputs.event_features), ("static", inputs.static_features)):
        numerics = getattr(described.layout, table).numeric
        components = Counter(c.name.rpartition("[")[0] for c in numerics if c.of_vector)
        for feature, alias in zip(features, aliases(features), strict=True):
            key = f"{table}.{alias}"
            if components[feature] or f"{key}.mean" in tensors:
                length = _size(tensors, f"{key}.mean")
                shapes |= {f"{key}.mean": (length,), f"{key}.axes": (length, components[feature])}
    return shapes


def _size(tensors: _Tensors, name: str) -> int:
    return tensors[name].size if name in tensors else 0


# The weights are checked by the network that loads them.
_SHAPES = {
    PROBES: _probe_shapes,
    SEGMENTS: _segment_shapes,
    CLUSTERS: _cluster_shapes,
    POPULARITY: _popularity_shapes,
    PROJECTIONS: _projection_shapes,
}
