"""The record of one cached stage."""

from typing import Literal

from pydantic import JsonValue

from seqtab.schemas.base import Schema


class Key(Schema):
    """Everything that decides a stage's result. Its hash names the stage's cache entry."""

    format_version: Literal[1] = 1
    stage: str
    reads: JsonValue  # the digests of its inputs, and its settings
    code: dict[str, str]  # the digest of each module
    libraries: dict[str, str]  # the version of each


class Manifest(Schema):
    key: Key
    files: dict[str, str]  # the SHA-256 of each output, by its relative path
