"""Prefect flows. Internal: run them through the CLI or a deployment."""

import seqtab.tasks  # noqa: F401 (turns telemetry off before Prefect is imported)
