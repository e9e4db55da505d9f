"""The content of run.json, which records what a run read and wrote so that it can be repeated."""

from typing import Literal

from pydantic import JsonValue

from seqtab.schemas.base import Schema
from seqtab.schemas.stages import Stage

RECORD = "run.json"


class Trained(Schema):
    """How a model was trained. If its weights were cached, this describes an earlier run."""

    recipe: JsonValue
    device: str
    ranks: int
    threads: int  # the number in each rank


class RunRecord(Schema):
    format_version: Literal[1] = 1
    project: dict[str, JsonValue]  # every key, with absolute paths and a fixed `as_of`
    project_file: str | None = None  # relative to run.json; earlier releases stored none
    stage: Stage
    inputs: dict[str, str]  # SHA-256, by path or URL
    models: dict[str, Trained]
    threads: int
    code: str  # SHA-256 of seqtab's source
    versions: dict[str, str]
    outputs: dict[str, str]  # SHA-256, by path relative to run.json
