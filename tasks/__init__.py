"""Stages as Prefect tasks, and the ways to run them."""

import os

# Prefect reports usage by default, starting at its import, which every module of ours reaches through this package.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
os.environ.setdefault("PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY", "false")
