"""The stages, in the order in which they run."""

from typing import Literal

Stage = Literal[
    "ingest",
    "validate",
    "encode",
    "views",
    "pretrain",
    "export",
    "probe",
    "bots",
    "bundle",
    "report",
]
