"""Finds the mistakes in a project that show before any rows are read or a server is started."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from seqtab.data.model_folder import SavedModel
from seqtab.data.prepare.conditions import check_condition
from seqtab.data.prepare.ingest import check_headers
from seqtab.data.prepare.sources import sources_of
from seqtab.data.read.files import files_read_in_place
from seqtab.errors import bad_input
from seqtab.registry import model_named
from seqtab.schemas.model_folder import SavedEvents
from seqtab.schemas.project.ads import AdsProject, Project
from seqtab.schemas.project.events import section_of
from seqtab.schemas.stages import stages_of


def check_run(project: Project, path: Path, stage: str, folders: Sequence[Path]) -> None:
    """Check the stage, the input files and their headers, and that `folders` can be written to."""
    if unfit := unfit_stage(project, stage):
        raise bad_input(path, *unfit)
    for folder in folders:
        check_writable(folder)
    if isinstance(project, AdsProject):
        check_headers((sources := sources_of(project)).values())
        for name, question in project.questions.items():
            for key, events in (("where", question.own), ("among.where", question.qualifying)):
                key = f"questions.{name}.{key}"
                check_condition(sources["events"], events.where, key, events.table)
        if project.start_from:
            _check_start(project, path, SavedModel.open(project.start_from))
        _check_bot_rules(project)
    else:
        for source in (project.sequences, project.sample, project.labels):
            if source:
                files_read_in_place(source.path)


def unfit_stage(project: Project, stage: str) -> tuple[str, str] | None:
    """Return the problem and its cure, if the project has no such stage to stop at."""
    if stage not in (stages := stages_of(project.flow)):
        return f"the {project.flow} flow has no stage {stage}", f"Pick one of {', '.join(stages)}"
    needs = {
        "probe": ["labels"],
        "predict": ["questions", "labels"],
        "bots": ["bots"],
        "segments": ["segments"],
    }.get(stage)
    if needs and not any(getattr(project, key) for key in needs):
        return f"the stage {stage} needs `{'` or `'.join(needs)}`", "Add it, or pick another stage"
    return None


def check_writable(folder: Path) -> None:
    """Check that a folder can be written to, or else that it can be created."""
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        cure = "Give another --out, or set SEQTAB_STORE"
        raise bad_input(nearest, "this is not a folder that can be written to", cure)


def _check_bot_rules(project: AdsProject) -> None:
    if project.bots and project.bots.rules:
        from seqtab.bots.rules import check_rules  # late: it loads scikit-learn

        attributes = project.users.features if project.users else {}
        features = [*project.event_features.items(), *attributes.items()]
        numeric = (name for name, kind in features if kind in ("numeric", "datetime"))
        check_rules(project.bots.rules, numeric)


def _check_start(project: AdsProject, path: Path, saved: SavedModel) -> None:
    """Check that the model in `start_from` reads the same inputs as the project's model."""
    inputs, users = saved.description.inputs, project.users
    ours_and_theirs: dict[str, tuple[object, object]] = {
        "models": (project.models, [saved.description.recipe.name]),
        "more_events": (list(project.more_events), list(inputs.event_tables)[1:]),
        **{
            f"{section_of(name)}.{key}": (ours.model_dump()[key], theirs.model_dump()[key])
            for name, theirs in inputs.event_tables.items()
            if name in project.event_tables
            for ours in [SavedEvents.of(project.event_tables[name])]
            for key in ("features", "lookups")
        },
        "users.features": (users.features if users else {}, inputs.static_features),
        "text_model": (project.text_model, inputs.text_model),
    }
    for key, (ours, theirs) in ours_and_theirs.items():
        if json.dumps(ours) != json.dumps(theirs):  # the order counts too
            problem = f"`{key}` differs from that of the model in `start_from`"
            raise bad_input(path, problem, f"Write {json.dumps(theirs, ensure_ascii=False)}")
    if bool(project.as_of or project.window.ends_with_log) == inputs.own_clocks:
        had, cure = "with", "Add one"
        if inputs.own_clocks:
            had, cure = "without", "Remove `as_of`, `questions` and `labels.time`"
        raise bad_input(path, f"the model in `start_from` was trained {had} `as_of`", cure)
    model_named(saved.description.recipe.name).load_saved(saved)  # refuses unfit weights
