"""Telling the samples, runs and files that a project has, or has had, from new ones."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import Any, Self

from metatrawl.archives.runs import ArchiveRuns
from metatrawl.io.fingerprints import digest, mark_of
from metatrawl.project.catalog import Connection, Project, remember, remembered
from metatrawl.project.inputs import RegisteredFiles, registered_files
from metatrawl.project.metadata import LISTED_AS
from metatrawl.project.runs import registered_samples, run_states
from metatrawl.project.sql import NAMES, bind_names, fetch_values

_PURGED = "purged"


@dataclass(frozen=True)
class SecretSet:
    """Texts of which only digests are kept: it can say whether it holds one, but cannot list them."""

    salt: str = field(default_factory=lambda: os.urandom(8).hex())
    digests: set[str] = field(default_factory=set)

    @classmethod
    def from_json(cls, stored: dict[str, Any] | None) -> Self:
        return cls(stored["salt"], set(stored["digests"])) if stored else cls()

    def as_json(self) -> dict[str, Any]:
        return {"salt": self.salt, "digests": sorted(self.digests)}

    def update(self, texts: Iterable[str]) -> None:
        self.digests.update(map(self._digest, texts))

    def __contains__(self, text: str) -> bool:
        return bool(self.digests) and self._digest(text) in self.digests

    def _digest(self, text: str) -> str:
        return digest(self.salt, text.casefold())[:16]


class KnownSamples:
    """What a project has registered and what it has purged. With no connection, there is no project yet."""

    def __init__(self, project: Project, connection: Connection | None = None) -> None:
        self._project = project
        self.states = run_states(connection) if connection else {}
        self.files: dict[str, list[RegisteredFiles]] = registered_files(connection) if connection else {}
        self.purged = SecretSet.from_json(remembered(connection).get(_PURGED) if connection else None)
        self.runs: dict[str, Collection[str]] = dict.fromkeys(self.states, ())
        if connection and (others := [name for name in self.states if name not in self.files]):
            for sample in registered_samples(project, connection, others):
                if isinstance(sample.source, ArchiveRuns):
                    self.runs[sample.sample_id] = sample.source.accessions
        self._by_run = {run.upper(): name for name, runs in self.runs.items() for run in runs}
        groups = [(name, group) for name, groups in self.files.items() for group in groups]
        self._by_path = {path: name for name, group in groups for path in group.paths}
        self._by_content = {
            mark: (name, path)
            for name, group in groups
            for path, mark in zip(group.paths, group.ends, strict=False)
            if not mark.startswith("0:")
        }

    def has_run(self, accession: str) -> bool:
        return accession.upper() in self._by_run

    def has_file(self, file: Path) -> bool:
        return self._project.portable(file) in self._by_path

    def paths_of(self, name: str) -> list[Path]:
        return [self._project.locate(path) for group in self.files.get(name, ()) for path in group.paths]

    def files_not_among(self, name: str, files: Collection[Path]) -> list[Path]:
        """The sample's files that these include neither by path nor by content."""
        listed = {sign for file in files for sign in (self._project.portable(file), mark_of(file))}
        return [
            self._project.locate(path)
            for group in self.files.get(name, ())
            for path, mark in zip_longest(group.paths, group.ends, fillvalue="")
            if not (path in listed or mark in listed or mark.startswith("0:"))
        ]

    def sample_of(self, file: Path) -> str | None:
        """The sample that has this file, even if the file has since been moved, renamed or linked to."""
        if name := self._by_path.get(self._project.portable(file)):
            return name
        if self._by_content and (alike := self._by_content.get(mark_of(file))):
            before = self._project.locate(alike[1])
            return alike[0] if not before.exists() or before.samefile(file) else None
        return None

    def was_removed(self, name: str, files: Iterable[Path] = ()) -> bool:
        """Whether the sample was deleted or purged, and has not been registered since."""
        if name in self.states:
            return self.states[name] == "deleted"
        if not self.purged.digests:
            return False
        signs = (sign for file in files if file.exists() for sign in (self._project.portable(file), mark_of(file)))
        return name in self.purged or any(sign in self.purged for sign in signs)


def note_purged(project: Project, connection: Connection, names: Collection[str]) -> None:
    """Keep digests of the samples' names, runs and files, so that a folder or table cannot bring them back."""
    known = KnownSamples(project, connection)
    for name in names:
        groups = known.files.get(name, ())
        marks = (mark for group in groups for mark in group.ends if not mark.startswith("0:"))
        known.purged.update(
            [name, *known.runs.get(name, ()), *marks, *(path for each in groups for path in each.paths)]
        )
    query = f"SELECT value FROM sample_metadata WHERE key = '{LISTED_AS}' AND sample_id IN {NAMES}"
    known.purged.update(fetch_values(connection, query, bind_names(names)))
    remember(connection, {_PURGED: known.purged.as_json()})
