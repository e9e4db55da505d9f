"""Plans a sweep: it turns the values of `--vary` into one project for each trial."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from seqtab.errors import bad_input
from seqtab.project.loading import load_project
from seqtab.project.settings_text import parse_yaml
from seqtab.schemas.project.ads import Project

_MAX_TRIALS = 1000


class PlannedTrial(NamedTuple):
    settings: list[str]  # what sets this trial apart, as overrides
    project: Project  # it has just one model


def plan_trials(path: Path, vary: Sequence[str], overrides: Sequence[str]) -> list[PlannedTrial]:
    """Return a trial for each model and each combination of the values in `vary`."""
    choices = [_overrides_of(varied) for varied in vary]
    if (count := math.prod(map(len, choices))) > _MAX_TRIALS:
        raise bad_input("--vary", f"this makes {count:,} trials", f"The limit is {_MAX_TRIALS:,}")
    trials = []
    for settings in itertools.product(*choices):
        project = load_project(path, [*overrides, *settings])
        for model in project.models:
            alone = project.model_copy(update={"models": [model]})
            trials.append(PlannedTrial(list(settings), alone))
    return trials


def _overrides_of(varied: str) -> list[str]:
    """Split `key=[a, b]` into `key=a` and `key=b`."""
    key, _, text = varied.partition("=")
    source = f"--vary {varied}"
    if not (key and isinstance(values := parse_yaml(text, source), list) and values):
        cure = "For example, write --vary 'train.batch=[16, 64]'"
        raise bad_input(source, "expected key.path=[value, ...]", cure)
    # Keep the user's own spelling of each value, so that it is parsed just as --set would parse it.
    listed: Any = yaml.compose(text)
    return [f"{key}={text[node.start_mark.index : node.end_mark.index]}" for node in listed.value]
