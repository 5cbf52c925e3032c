"""Find which metagenomic samples share which bacterial strains."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "2.0.0"
__all__ = [
    "MetaTrawlError",
    "ProfileCountsUnavailableError",
    "ReportSettings",
    "StrainSettings",
    "add_metadata",
    "open_comparison",
    "open_database",
    "open_strains",
    "search_strains",
    "write_report",
]

from metatrawl.errors import MetaTrawlError, ProfileCountsUnavailableError

if TYPE_CHECKING:
    from metatrawl.project.metadata import add_metadata
    from metatrawl.query.comparison import open_comparison
    from metatrawl.query.database import open_database
    from metatrawl.report.settings import ReportSettings
    from metatrawl.report.sync import write_report
    from metatrawl.strains.settings import StrainSettings
    from metatrawl.strains.study import open_strains
    from metatrawl.trawl.search import search_strains

# Imported on first use, so that the command line starts without Polars.
_LAZY = {
    "add_metadata": "metatrawl.project.metadata",
    "open_comparison": "metatrawl.query.comparison",
    "open_database": "metatrawl.query.database",
    "open_strains": "metatrawl.strains.study",
    "search_strains": "metatrawl.trawl.search",
    "write_report": "metatrawl.report.sync",
    "ReportSettings": "metatrawl.report.settings",
    "StrainSettings": "metatrawl.strains.settings",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
