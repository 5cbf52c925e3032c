"""From a table of databases and species to their metadata files."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from metatrawl.ensembl.address import Login
from metatrawl.ensembl.answers import Answer, AnswerCache, ask_cache, ask_server
from metatrawl.ensembl.meta import FILE_FIELDS, UNKNOWN, Meta, Species
from metatrawl.ensembl.outputs import DatabaseFolder
from metatrawl.ensembl.table import Entry, read_entries
from metatrawl.errors import InputError, MetaTrawlError
from metatrawl.log import Progress, event


@dataclass(frozen=True)
class Lookup:
    """With `offline`, cached answers are taken on trust and the server is not asked."""

    csv: Path
    login: Login
    outdir: Path
    offline: bool = False

    @property
    def enriched_csv(self) -> Path:
        return self.outdir / f"{self.csv.stem}_enriched.csv"


@dataclass(frozen=True)
class Described:
    """`cached` counts the databases whose rows were not read again."""

    entries: list[Entry]
    databases: int
    cached: int


def describe_species(lookup: Lookup, progress: Progress) -> Described:
    entries, by_database = read_entries(lookup.csv), defaultdict[str, list[Entry]](list)
    for entry in entries:
        if not entry.error:
            by_database[entry.dbname].append(entry)
    cache = AnswerCache(lookup.outdir / ".ensembl-cache", lookup.login)
    if lookup.offline:
        event(logging.WARNING, step="ensembl", status="warning", cause="offline, so the answers may be out of date")
        answers = ask_cache(lookup.login, list(by_database), cache)
    else:
        answers = ask_server(lookup.login, list(by_database), cache, progress)
    for dbname, rows in by_database.items():
        try:
            _describe_database(DatabaseFolder(lookup.outdir, dbname), rows, answers[dbname])
        except OSError as error:
            for entry in rows:
                entry.error, entry.species = f"Its files cannot be written: {error}", None
    cached = sum(isinstance(answer, Answer) and answer.cached for answer in answers.values())
    return Described(entries, len(answers), cached)


def _describe_database(folder: DatabaseFolder, entries: Sequence[Entry], answer: Answer | MetaTrawlError) -> None:
    meta = Meta(entries[0].dbname, answer.rows) if isinstance(answer, Answer) else None
    found = {}
    for entry in entries:
        assert entry.species_id is not None
        try:
            if not meta:
                raise InputError(answer)
            entry.species = meta.species(entry.species_id)
        except InputError as error:
            entry.error = str(error)
            folder.drop_species(entry.species_id)
        else:
            found[entry.species_id] = entry.species
            _warn(entry, entry.species, meta)
    if found:
        folder.write(found)


def _warn(entry: Entry, species: Species, meta: Meta) -> None:
    causes = [f"{gap} for species_id={entry.species_id}" for field, gap in species.gaps.items() if field in FILE_FIELDS]
    causes += [
        f"{field} is {value} in Ensembl, which replaces the table's {entry.row[field]}"
        for field, value in species.fields.items()
        if entry.row[field].upper() not in ("", UNKNOWN, value.upper())
    ]
    if meta.is_collection and not entry.row["species_id"]:
        causes.append(f"line {entry.row.line} has no species_id, so species 1 of the collection is taken")
    for cause in causes:
        event(logging.WARNING, dbname=entry.dbname, step="ensembl", status="warning", cause=cause)
