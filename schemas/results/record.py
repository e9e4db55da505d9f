"""What a run was made from, and what it made."""

from typing import Literal

from pydantic import JsonValue

from seqtab.schemas.base import Schema
from seqtab.schemas.stages import Stage

RECORD = "run.json"


class Trained(Schema):
    """By the run that built the weights, which may be an earlier one."""

    recipe: JsonValue
    device: str
    ranks: int
    threads: int  # of each rank


class RunRecord(Schema):
    format_version: Literal[1] = 1
    project: dict[str, JsonValue]  # every key, with absolute paths and a fixed `as_of`
    stage: Stage
    inputs: dict[str, str]  # SHA-256, by path or URL
    models: dict[str, Trained]
    threads: int
    code: str  # SHA-256 of seqtab's source
    versions: dict[str, str]
    outputs: dict[str, str]  # SHA-256, by path from this file
