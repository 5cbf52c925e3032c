"""Whether the packages and programs that stages use are there."""

import re
import shutil
from dataclasses import dataclass
from importlib import import_module, metadata

from metatrawl.errors import InputError

_IMPORT_NAMES = {"pyyaml": "yaml"}
_OPTIONAL_PROGRAMS = {
    "prefetch": "runs of which ENA has no FASTQ",
    "fasterq-dump": "runs of which ENA has no FASTQ",
    "bowtie2": 'alignment_engine = "bowtie2"',
    "bowtie2-build": 'alignment_engine = "bowtie2"',
    "sylph": 'screen_engine = "sylph"',
}


@dataclass(frozen=True)
class Dependency:
    name: str
    required: bool
    works: bool
    detail: str


def dependencies() -> list[Dependency]:
    required = [line for line in metadata.requires("metatrawl") or () if "extra ==" not in line]
    packages = [_package(re.split(r"[^\w-]", line)[0]) for line in required]
    return [*packages, _mappy(), *(_program(name, purpose) for name, purpose in _OPTIONAL_PROGRAMS.items())]


def require_minimap2() -> None:
    if not (mappy := _package("mappy")).works:
        raise InputError(
            f"mappy cannot be imported ({mappy.detail}), and the minimap2 engine needs it. Install MetaTrawl with its "
            "extra `minimap2`, which needs a C compiler, or use the default engine, triage."
        )


def _mappy() -> Dependency:
    found = _package("mappy")
    purpose = "" if found.works else '; needed only for alignment_engine = "minimap2"'
    return Dependency(found.name, False, found.works, found.detail + purpose)


def _package(name: str) -> Dependency:
    """Imported for real: a compiled package can be installed and still not load."""
    try:
        import_module(_IMPORT_NAMES.get(name, name.replace("-", "_")))
    except Exception as error:
        return Dependency(name, True, False, str(error))
    return Dependency(name, True, True, metadata.version(name))


def _program(name: str, purpose: str) -> Dependency:
    path = shutil.which(name)
    return Dependency(name, False, bool(path), path or f"not on PATH; needed only for {purpose}")
