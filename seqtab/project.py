"""Reading a project file."""

import difflib
import itertools
import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from seqtab.data.files import find_files
from seqtab.data.ingest import check_headers
from seqtab.data.sources import sources_of
from seqtab.errors import InputError, bad_input, excerpt
from seqtab.schemas.project import AdsProject, Project
from seqtab.schemas.sequence_project import BertisProject
from seqtab.schemas.stages import stages_of

_FLOWS: dict[str, type[Project]] = {"ads": AdsProject, "bertis": BertisProject}
_MOST_TRIALS = 1000
_KEPT_TYPES = {
    "null": r"~|null|",
    "bool": r"true|false|True|False",
    "int": r"0|-?[1-9][0-9]*",
    "float": r"-?([0-9]*\.[0-9]+([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    """YAML without its guesses: keys are text, `no` and `007` are text, and no key comes twice."""

    yaml_implicit_resolvers: dict[Any, Any] = {  # noqa: RUF012
        None: [
            (f"tag:yaml.org,2002:{name}", re.compile(rf"(?:{pattern})\Z"))
            for name, pattern in _KEPT_TYPES.items()
        ]
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"the key {key.value!r} comes twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


def load_project(path: Path, overrides: Sequence[str] = ()) -> Project:
    """`overrides` are `key.path=value`, with values in YAML."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise bad_input(path, str(error.strerror).lower(), "Give a project file's path") from None
    settings = _parse(content, path)
    if not isinstance(settings, dict):
        raise bad_input(path, "expected keys and values", "Start with `flow: ads` and `events:`")
    for override in overrides:
        _apply(override, settings)
    tree, flow = yaml.compose(content, _Loader), settings.get("flow")
    if not isinstance(flow, str) or flow not in _FLOWS:
        problem = "`flow` is missing" if flow is None else f"`flow` is {excerpt(flow)}"
        cure = "Write `flow: ads` for an event log, or `flow: bertis` for integer sequences"
        raise bad_input(path, problem, cure, row=_line_of(["flow"], tree))
    try:
        return _FLOWS[flow].model_validate(settings, context={"folder": path.absolute().parent})
    except ValidationError as error:
        messages = [_explain(detail, path, tree, overrides) for detail in error.errors()]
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
        nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            cure = "Give another --out, or set SEQTAB_STORE"
            raise bad_input(nearest, "not a folder that can be written to", cure)
    if isinstance(project, AdsProject):
        check_headers(sources_of(project).values())
        if project.bots and project.bots.rules:
            from seqtab.evaluate.bots.rules import check_rules  # late: it loads scikit-learn

            features = [
                *project.events.features.items(),
                *(project.users.features.items() if project.users else ()),
            ]
            check_rules(project.bots.rules, (name for name, kind in features if kind == "numeric"))
    else:
        for source in (project.sequences, project.sample, project.labels):
            if source:
                find_files(source.path)


class Planned(NamedTuple):
    settings: list[str]  # what sets this trial apart, as overrides
    project: Project  # with one model


def plan_trials(path: Path, vary: Sequence[str], overrides: Sequence[str]) -> list[Planned]:
    """Every combination of the values in `vary`, each `key.path=[a, b]`, for every model."""
    choices = []
    for varied in vary:
        key, _, text = varied.partition("=")
        source = f"--vary {varied}"
        if not (key and isinstance(values := _parse(text, source), list) and values):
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


def _parse(content: bytes | str, source: Path | str) -> Any:
    try:
        return yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}" if error.problem_mark else None
        raise bad_input(source, str(error.problem), "Correct the YAML there", row=line) from None
    except yaml.YAMLError:
        raise bad_input(source, "this is not UTF-8 text", "Save it as UTF-8") from None


def _apply(override: str, settings: dict[str, Any]) -> None:
    key, equals, value = override.partition("=")
    source = f"--set {override}"
    if not equals or not key:
        raise bad_input(source, "expected key.path=value", "Write, say, --set bots.fpr=0.05")
    *parents, last = key.split(".")
    for parent in parents:
        if settings.get(parent) is None:
            settings[parent] = {}
        if not isinstance(settings[parent], dict):
            raise bad_input(source, f"`{parent}` has no keys", f"Set `{parent}` as a whole")
        settings = settings[parent]
    settings[last] = _parse(value, source)


def _explain(
    detail: ErrorDetails, path: Path, tree: yaml.Node | None, overrides: Sequence[str]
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
