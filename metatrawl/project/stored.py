"""Which files of the store the catalog's samples use."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, NamedTuple

from metatrawl.project.sql import (
    IS_LIVE,
    LIVE_SAMPLES,
    NAMES,
    Connection,
    bind_names,
    fetch_page,
    fetch_values,
    rows_about,
)

if TYPE_CHECKING:
    import pyarrow as pa

SharedKind = Literal["references", "genes"]
FileKind = Literal["profiles", SharedKind]

_COLUMNS: dict[FileKind, str] = {"profiles": "profile_file", "references": "reference_id", "genes": "genes_id"}
_LIVE_GENOMES = f"{LIVE_SAMPLES} JOIN sample_genomes USING (sample_id)"


class CountsFile(NamedTuple):
    """A sample's file, with the reference and the digest of each genome in it, in the order of their slots."""

    path: str
    reference_ids: list[str]
    digests: list[str]


class SharedFile(NamedTuple):
    """A file of bases or of genes, which the samples of a genome share."""

    kind: SharedKind
    id: str
    genome: str


class ReferenceUse(NamedTuple):
    """The samples whose counts of a genome lie on one reference, with one set of genes."""

    genome: str
    reference_id: str
    genes_id: str | None
    samples: list[str]


def counts_files(connection: Connection) -> list[CountsFile]:
    """Return the files of the live samples, by path."""
    query = f"""
        SELECT profile_file, list(reference_id ORDER BY slot), list(digest ORDER BY slot)
        FROM {_LIVE_GENOMES} GROUP BY ALL
    """
    return sorted(map(CountsFile._make, connection.execute(query).fetchall()))


def shared_files(connection: Connection, kind: SharedKind) -> list[SharedFile]:
    """Return the files of this kind that live samples use, by genome."""
    column = _COLUMNS[kind]
    query = f"SELECT {column}, min(genome) FROM {_LIVE_GENOMES} WHERE {column} IS NOT NULL GROUP BY ALL ORDER BY 2, 1"
    return [SharedFile(kind, *row) for row in connection.execute(query).fetchall()]


def users_of_files(connection: Connection, kind: FileKind, files: Iterable[str]) -> dict[str, bool]:
    """Return the live samples that use one of the files, and for each whether its counts are raw.

    Profiles are given by their paths, and references and genes by their ids.
    """
    query = f"SELECT DISTINCT sample_id, counts_kind = 'raw' FROM {_LIVE_GENOMES} WHERE {_COLUMNS[kind]} IN {NAMES}"
    return dict(connection.execute(f"{query} ORDER BY 1", bind_names(files)).fetchall())


def reference_uses(connection: Connection) -> list[ReferenceUse]:
    """Return every use of a reference, by deleted samples too. The one that was used last comes first."""
    query = """
        SELECT genome, reference_id, genes_id, list(sample_id) FROM sample_genomes JOIN samples USING (sample_id)
        GROUP BY ALL ORDER BY max(updated_at) DESC, reference_id, genes_id
    """
    return list(map(ReferenceUse._make, connection.execute(query).fetchall()))


def references_of_genomes(connection: Connection) -> dict[str, list[str]]:
    """Return the ids of the references on which live samples have each genome's counts, all sorted."""
    pairs = f"SELECT DISTINCT genome, reference_id FROM sample_genomes WHERE {IS_LIVE}"
    query = f"SELECT genome, list(reference_id ORDER BY reference_id) FROM ({pairs}) GROUP BY genome ORDER BY genome"
    return dict(connection.execute(query).fetchall())


def genes_used(connection: Connection, genome: str | None, sample_id: str | None) -> "pa.Table":
    """Return the `sample_id`, `genome` and `genes_id` of live samples. None means any genome, or any sample."""
    condition, parameters = rows_about(genome, sample_id)
    query = f"SELECT sample_id, genome, genes_id FROM sample_genomes WHERE {IS_LIVE} AND {condition}"
    return fetch_page(connection, query, parameters)


def genomes_with_counts(connection: Connection, samples: Iterable[str]) -> set[str]:
    """Return the genomes on which any of these samples has counts."""
    query = f"SELECT DISTINCT genome FROM sample_genomes WHERE sample_id IN {NAMES}"
    return set(fetch_values(connection, query, bind_names(samples)))
