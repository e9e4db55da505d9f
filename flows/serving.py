"""Defines the deployments of `seqtab serve`. deployments/prefect.yaml has them for a work pool."""

from typing import Any

from prefect import serve
from prefect.types.entrypoint import EntrypointType

from seqtab.flows.embed import embed
from seqtab.flows.full import full
from seqtab.tasks.tracking.console import say

# The description and default parameters of each deployment.
DEPLOYMENTS: dict[str, tuple[str, dict[str, Any]]] = {
    "full": ("Run every stage of a project.", {}),
    "stage": ("Run one stage of a project, and build what it needs.", {"stage": "validate"}),
    "embed": ("Embed and score new files with a model folder.", {}),
}


def serve_deployments(message: str) -> None:
    """Register the deployments, print `message`, and then carry out their runs."""
    deployments: list[Any] = [
        (embed if name == "embed" else full).to_deployment(
            name,
            description=description,
            parameters=parameters,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        for name, (description, parameters) in DEPLOYMENTS.items()
    ]
    for deployment in deployments:
        deployment.apply()  # so that the message's command works as soon as it is shown
    say(message)
    # Runs go one at a time, because each takes every core or GPU.
    serve(*deployments, limit=1, print_starting_message=False, pause_on_shutdown=False)
