"""Following tables of metadata: the project has what a table says now, and not what it said before."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from metatrawl.intake.followed import Followed
from metatrawl.intake.inputs import StudyInputs
from metatrawl.io.fingerprints import content_digest, digest
from metatrawl.log import left_out
from metatrawl.project.catalog import Connection
from metatrawl.project.known import KnownSamples, SecretSet
from metatrawl.project.metadata import LISTED_AS, MetadataTable, forget_metadata, store_metadata

_KIND = "metadata"


@dataclass(frozen=True)
class ChangedTable:
    """`samples` has the name to store each row under, or None. `before` notes the table's last rows and columns."""

    table: MetadataTable
    samples: Sequence[str | None]
    matched: int
    before: Mapping[str, Any]

    def store(self, connection: Connection) -> None:
        described = SecretSet.from_json(self.before.get("samples"))
        forget_metadata(connection, described.__contains__, self.before.get("columns", ()))
        store_metadata(connection, self.table, self.samples)


def changed_tables(
    given: StudyInputs,
    followed: Followed,
    known: KnownSamples,
    spellings: Mapping[str, str],
    renamed: Callable[[], Mapping[str, str]],
) -> list[ChangedTable]:
    """Check and return the tables that are new or edited, or whose unmatched rows may now match a sample.

    `renamed` gives `samples_by_present_name`. It is called only for a table with rows that name no sample.
    """
    changed, renamed = [], cache(renamed)

    def names_now() -> str:
        return digest(sorted(spellings), sorted(renamed().items()))

    for path, _ in followed.look(_KIND, given.metadata):
        before = followed.note(_KIND, path)
        id_column = given.id_column or before.get("id_column")
        state = {"digest": content_digest(path), "id_column": id_column}
        if state.items() <= before.items() and (before["among"] is None or before["among"] == names_now()):
            continue
        table, meant = _with_samples(MetadataTable.read(path, id_column), spellings, renamed)
        samples = [
            sample or (None if name in known.purged else name) for sample, name in zip(meant, table.ids, strict=True)
        ]
        table.cells(samples, {})  # refuses rows that disagree
        if unmatched := [name for name, sample in zip(samples, meant, strict=True) if name and not sample]:
            left_out("they match no sample yet", table=path, rows=len(unmatched), first=unmatched[0])
        # Digests, since a purge must leave no name behind.
        (described := SecretSet()).update(filter(None, samples))
        now = {"samples": described.as_json(), "columns": list(table.columns)}
        may_change = unmatched or LISTED_AS in table.columns
        followed.set_note(_KIND, path, state | now | {"among": names_now() if may_change else None})
        changed.append(ChangedTable(table, samples, len(set(meant) - {None}), before))
    return changed


def _with_samples(
    table: MetadataTable, spellings: Mapping[str, str], renamed: Callable[[], Mapping[str, str]]
) -> tuple[MetadataTable, list[str | None]]:
    """The sample that each row means. One with no row of its own takes the row that is named like its files."""
    named = [spellings.get(name) or spellings.get(name.casefold()) for name in table.ids]
    if all(named):
        return table, named
    described = set(named)
    meant = table.samples(
        {name: sample for name, sample in renamed().items() if sample not in described} | {**spellings}
    )
    listed_as = [name if sample != own else "" for name, sample, own in zip(table.ids, meant, named, strict=True)]
    return replace(table, columns=table.columns | {LISTED_AS: listed_as}) if any(listed_as) else table, meant
