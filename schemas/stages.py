"""The stages, in the order in which they run."""

from typing import Literal, get_args

Stage = Literal[
    "ingest",
    "validate",
    "encode",
    "views",
    "pretrain",
    "export",
    "probe",
    "predict",
    "segments",
    "bots",
    "evaluate",
    "bundle",
    "report",
]


def stages_of(flow: str) -> list[Stage]:
    others = ("evaluate",) if flow == "ads" else ("probe", "predict", "segments", "bots")
    return [stage for stage in get_args(Stage) if stage not in others]


def reaches(last: Stage, stage: Stage) -> bool:
    """Tell whether a run that stops after `last` gets as far as `stage`."""
    return get_args(Stage).index(last) >= get_args(Stage).index(stage)
