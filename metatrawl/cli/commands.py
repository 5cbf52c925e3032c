"""The list of commands. A command's module is imported only when it is called, so that none waits for the others."""

from collections.abc import Iterator, Mapping
from importlib import import_module

import click

MODULES = {
    "blast": "blast",
    "cache": "cache",
    "check": "status",
    "demo": "demo",
    "deploy": "serve",
    "ensembl": "ensembl",
    "folders": "folders",
    "genes": "genes",
    "init": "runs",
    "matrix": "matrix",
    "migrate": "profiles",
    "names": "names",
    "profile-sra": "sync",
    "profiles": "profiles",
    "report": "report",
    "restore": "verify",
    "run": "run",
    "runs": "runs",
    "samples": "samples",
    "serve": "serve",
    "status": "status",
    "strains": "strains",
    "sync-genome-views": "report",
    "sync-profile": "sync",
    "tables": "tables",
    "test": "status",
    "variants": "variants",
    "verify": "verify",
    "view": "report",
}
"""Each command's module in this folder. Its function there has the command's name, with underscores for dashes."""


class Commands(Mapping[str, click.Command]):
    """The commands by name."""

    def __getitem__(self, name: str) -> click.Command:
        return getattr(import_module(f"metatrawl.cli.{MODULES[name]}"), name.replace("-", "_"))

    def __iter__(self) -> Iterator[str]:
        return iter(MODULES)

    def __len__(self) -> int:
        return len(MODULES)
