"""Prefect tasks, the stage cache, the torchrun launcher and W&B. Internal."""

import os

from seqtab.tasks.launch.proxies import bypass_proxy_on_loopback

# Prefect, Ray and W&B read these when they are imported. A user's own setting wins.
for _name, _value in {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "RAY_USAGE_STATS_ENABLED": "0",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_SILENT": "true",
}.items():
    os.environ.setdefault(_name, _value)
bypass_proxy_on_loopback()
