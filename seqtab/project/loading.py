"""Reading a project file."""

import difflib
import itertools
import json
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from seqtab.data.model_folder import SavedModel
from seqtab.data.prepare.ingest import check_headers
from seqtab.data.prepare.sources import sources_of
from seqtab.data.read.days import day_of, needing_order, orders_of
from seqtab.data.read.files import find_files
from seqtab.errors import InputError, bad_input, excerpt
from seqtab.project.settings_text import apply_override, parse_yaml, read_yaml
from seqtab.registry import model_named
from seqtab.schemas.base import Schema
from seqtab.schemas.project.ads import AdsProject, Project
from seqtab.schemas.project.bertis import BertisProject
from seqtab.schemas.project.reading import Order
from seqtab.schemas.project.sources import url_of
from seqtab.schemas.stages import stages_of

_FLOWS: dict[str, type[Project]] = {"ads": AdsProject, "bertis": BertisProject}
_MOST_TRIALS = 1000
_Schema = TypeVar("_Schema", bound=Schema)


def load_project(path: Path, overrides: Sequence[str] = ()) -> Project:
    """`overrides` are `key.path=value`, with values in YAML."""
    settings, tree = read_yaml(path)
    if not isinstance(settings, dict):
        raise bad_input(path, "expected keys and values", "Start with `flow: ads` and `events:`")
    for override in overrides:
        apply_override(override, settings)
    flow = settings.get("flow")
    if not isinstance(flow, str) or flow not in _FLOWS:
        problem = "`flow` is missing" if flow is None else f"`flow` is {excerpt(flow)}"
        cure = "Write `flow: ads` for an event log, or `flow: bertis` for integer sequences"
        raise bad_input(path, problem, cure, row=_line_of(["flow"], tree))
    return validated(_FLOWS[flow], settings, path, overrides, tree)


def validated(
    schema: type[_Schema],
    settings: object,
    source: Path | str,
    overrides: Sequence[str] = (),
    tree: yaml.Node | None = None,
) -> _Schema:
    """Paths are relative to `source` if that is a file."""
    folder = source.absolute().parent if isinstance(source, Path) else Path()
    if isinstance(settings, dict) and isinstance(as_of := settings.get("as_of"), str):
        orders: Sequence[Order | None] = orders_of([as_of]) if needing_order([as_of]) else [None]
        if len(orders) == 1 and (day := day_of(as_of, orders[0])):
            settings = settings | {"as_of": day}
    try:
        return schema.model_validate(settings, context={"folder": folder})
    except ValidationError as error:
        messages = [_explain(detail, source, tree, overrides) for detail in error.errors()[:20]]
        raise InputError("\n".join(messages)) from None


def check_run(project: Project, path: Path, stage: str, folders: Sequence[Path]) -> None:
    """The mistakes that show without reading any rows. `folders` will be written to."""
    if stage not in (stages := stages_of(project.flow)):
        problem = f"the {project.flow} flow has no stage {stage}"
        raise bad_input(path, problem, f"Pick one of {', '.join(stages)}")
    needs = {"probe": "labels", "bots": "bots"}.get(stage)
    if needs and getattr(project, needs) is None:
        raise bad_input(path, f"the stage {stage} needs `{needs}`", "Add it, or pick another stage")
    for folder in folders:
        check_writable(folder)
    if isinstance(project, AdsProject):
        check_headers(sources_of(project).values())
        if project.start_from:
            _check_start(project, path, SavedModel.open(project.start_from))
        if project.bots and project.bots.rules:
            from seqtab.bots.rules import check_rules  # late: it loads scikit-learn

            features = [
                *project.events.features.items(),
                *(project.users.features.items() if project.users else ()),
            ]
            check_rules(
                project.bots.rules,
                (name for name, kind in features if kind in ("numeric", "datetime")),
            )
    else:
        for source in (project.sequences, project.sample, project.labels):
            if source and not url_of(source.path):
                find_files(source.path)


def check_writable(folder: Path) -> None:
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        cure = "Give another --out, or set SEQTAB_STORE"
        raise bad_input(nearest, "not a folder that can be written to", cure)


def _check_start(project: AdsProject, path: Path, saved: SavedModel) -> None:
    inputs, users = saved.description.inputs, project.users
    ours_and_theirs: dict[str, tuple[object, object]] = {
        "models": (project.models, [saved.description.recipe.name]),
        "events.features": (project.events.features, inputs.event_features),
        "users.features": (users.features if users else {}, inputs.static_features),
        "text_model": (project.text_model, inputs.text_model),
    }
    for key, (ours, theirs) in ours_and_theirs.items():
        if json.dumps(ours) != json.dumps(theirs):  # the order counts too
            problem = f"`{key}` is not that of the model in `start_from`"
            raise bad_input(path, problem, f"Write {json.dumps(theirs, ensure_ascii=False)}")
    if (project.as_of is None) != (inputs.as_of is None):
        had, cure = ("with", "Add one") if inputs.as_of else ("without", "Remove `as_of`")
        raise bad_input(path, f"the model in `start_from` was trained {had} `as_of`", cure)
    model_named(saved.description.recipe.name).load_saved(saved)  # refuses unfit weights


class Planned(NamedTuple):
    settings: list[str]  # what sets this trial apart, as overrides
    project: Project  # with one model


def plan_trials(path: Path, vary: Sequence[str], overrides: Sequence[str]) -> list[Planned]:
    """Every combination of the values in `vary`, each `key.path=[a, b]`, for every model."""
    choices = []
    for varied in vary:
        key, _, text = varied.partition("=")
        source = f"--vary {varied}"
        if not (key and isinstance(values := parse_yaml(text, source), list) and values):
            cure = "Write, say, --vary 'train.batch=[16, 64]'"
            raise bad_input(source, "expected key.path=[value, ...]", cure)
        # The user's own spelling of each value, so that it is parsed as --set would.
        listed: Any = yaml.compose(text)
        spans = ((node.start_mark.index, node.end_mark.index) for node in listed.value)
        choices.append([f"{key}={text[start:end]}" for start, end in spans])
    if (count := math.prod(map(len, choices))) > _MOST_TRIALS:
        raise bad_input("--vary", f"this makes {count:,} trials", f"Keep to {_MOST_TRIALS:,}")
    trials = []
    for settings in itertools.product(*choices):
        project = load_project(path, [*overrides, *settings])
        for model in project.models:
            trials.append(Planned(list(settings), project.model_copy(update={"models": [model]})))
    return trials


def _explain(
    detail: ErrorDetails, path: Path | str, tree: yaml.Node | None, overrides: Sequence[str]
) -> str:
    keys = [str(part) for part in detail["loc"] if not str(part).startswith("<")]
    key = ".".join(keys)
    if detail["type"] == "extra_forbidden":
        close = difflib.get_close_matches(keys[-1], _known_keys() - {keys[-1]}, 1)
        problem = f"unknown key `{key}`"
        cure = f"Did you mean `{close[0]}`? If not, remove it" if close else "Remove it"
    elif detail["type"] == "missing":
        problem, cure = f"`{key}` is missing", "Add it"
    else:
        message = detail["msg"].removeprefix("Value error, ")
        got = "" if isinstance(detail["input"], dict) else f" is {excerpt(detail['input'])}"
        problem, cure = f"`{key}`{got}" if key else "conflict", message[0].upper() + message[1:]
        if detail["type"] == "model_type":
            cure = "Expected keys and values"
        if detail["type"] in ("int_type", "float_type") and isinstance(detail["input"], str):
            cure += ", written without quotes"
    for override in reversed(overrides):
        changed = override.partition("=")[0].split(".")
        if keys and all(a == b for a, b in zip(changed, keys, strict=False)):
            return str(bad_input(f"--set {override}", problem, cure))
    return str(bad_input(path, problem, cure, row=_line_of(keys, tree)))


def _known_keys() -> set[str]:
    schemas = [flow.model_json_schema() for flow in _FLOWS.values()]
    parts = [part for schema in schemas for part in (schema, *schema["$defs"].values())]
    return {key for part in parts for key in part["properties"]}


def _line_of(keys: list[str], node: yaml.Node | None) -> str | None:
    line = None
    for key in keys:
        pairs = node.value if isinstance(node, yaml.MappingNode) else []
        found = next((pair for pair in pairs if pair[0].value == key), None)
        if found is None:
            break
        line, node = f"line {found[0].start_mark.line + 1}", found[1]
    return line
