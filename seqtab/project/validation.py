"""Validates settings against a schema, and explains each mistake with its place and its cure."""

import difflib
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from seqtab.data.read.days import day_of, needing_order, orders_of
from seqtab.errors import InputError, bad_input, excerpt
from seqtab.schemas.base import Schema
from seqtab.schemas.project.ads import AdsProject, Project
from seqtab.schemas.project.bertis import BertisProject
from seqtab.schemas.project.reading import Order

PROJECT_SCHEMAS: dict[str, type[Project]] = {"ads": AdsProject, "bertis": BertisProject}
_MAX_ERRORS = 20
_Schema = TypeVar("_Schema", bound=Schema)


def validate_settings(
    schema: type[_Schema],
    settings: object,
    source: Path | str,
    overrides: Sequence[str] = (),
    tree: yaml.Node | None = None,
) -> _Schema:
    """Return the settings as an instance of `schema`, or raise an error that lists the mistakes.

    `source` names where they came from. If it is a file, their paths are relative to it.
    """
    folder = source.absolute().parent if isinstance(source, Path) else Path()
    # `as_of` may be a date in any usual form, if the order of its day and month is unambiguous.
    if isinstance(settings, dict) and isinstance(as_of := settings.get("as_of"), str):
        orders: Sequence[Order | None] = orders_of([as_of]) if needing_order([as_of]) else [None]
        if len(orders) == 1 and (day := day_of(as_of, orders[0])):
            settings = settings | {"as_of": day}
    try:
        return schema.model_validate(settings, context={"folder": folder})
    except ValidationError as error:
        details = error.errors()[:_MAX_ERRORS]
        messages = [_explain(detail, source, tree, overrides) for detail in details]
        raise InputError("\n".join(messages)) from None


def _explain(
    detail: ErrorDetails, path: Path | str, tree: yaml.Node | None, overrides: Sequence[str]
) -> str:
    """Reword one of pydantic's errors, and name the override or the line that caused it."""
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
        value = "not valid" if isinstance(detail["input"], dict) else excerpt(detail["input"])
        problem = f"`{key}` is {value}" if key else "the settings do not fit together"
        cure = message[0].upper() + message[1:]
        if detail["type"] == "path_type":
            cure = "Give the path of a table or, from Python, a Polars, pandas or Arrow frame"
        if detail["type"] == "model_type":
            cure = "Give it keys and values"
        if detail["type"] in ("int_type", "float_type") and isinstance(detail["input"], str):
            cure += ", written without quotes"
    for override in reversed(overrides):
        changed = override.partition("=")[0].split(".")
        if keys and all(a == b for a, b in zip(changed, keys, strict=False)):
            return str(bad_input(f"--set {override}", problem, cure))
    return str(bad_input(path, problem, cure, row=line_of(keys, tree)))


def _known_keys() -> set[str]:
    schemas = [flow.model_json_schema() for flow in PROJECT_SCHEMAS.values()]
    parts = [part for schema in schemas for part in (schema, *schema["$defs"].values())]
    return {key for part in parts for key in part["properties"]}


def line_of(keys: list[str], node: yaml.Node | None) -> str | None:
    """Return the line of a nested key, such as "line 3", or that of its nearest parent."""
    line = None
    for key in keys:
        pairs = node.value if isinstance(node, yaml.MappingNode) else []
        found = next((pair for pair in pairs if pair[0].value == key), None)
        if found is None:
            break
        line, node = f"line {found[0].start_mark.line + 1}", found[1]
    return line
