"""Loads a project file, with any overrides, into the schema of its flow."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from seqtab.errors import bad_input, excerpt
from seqtab.project.settings_text import apply_override, read_yaml
from seqtab.project.validation import PROJECT_SCHEMAS, line_of, validate_settings
from seqtab.schemas.project.ads import Project


def load_project(path: Path, overrides: Sequence[str] = ()) -> Project:
    """Read and validate a project file. Each override is `key.path=value`, with a YAML value."""
    settings, tree = read_yaml(path)
    if not isinstance(settings, dict):
        raise bad_input(path, "expected keys and values", "Start with `flow: ads` and `events:`")
    for override in overrides:
        apply_override(override, settings)
    return project_of(settings, path, overrides, tree)


def project_of(
    settings: dict[str, Any],
    source: Path | str,
    overrides: Sequence[str] = (),
    tree: yaml.Node | None = None,
) -> Project:
    """Validate the settings of either flow. `source` is their file, or what errors call them."""
    flow = settings.get("flow")
    if not isinstance(flow, str) or flow not in PROJECT_SCHEMAS:
        problem = "`flow` is missing" if flow is None else f"`flow` is {excerpt(flow)}"
        cure = "Write `flow: ads` for an event log, or `flow: bertis` for integer sequences"
        raise bad_input(source, problem, cure, row=line_of(["flow"], tree))
    return validate_settings(PROJECT_SCHEMAS[flow], settings, source, overrides, tree)
