"""What runs in which order."""

import metatrawl.tasks  # noqa: F401 - turns Prefect's telemetry off before any flow imports Prefect
