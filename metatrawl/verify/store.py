"""The store: every file that a live sample needs, against the digests in the catalog."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from metatrawl.archives.runs import RUN, ArchiveRuns
from metatrawl.errors import DamagedFileError, MetaTrawlError
from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.parsing import read_genome, read_genomes
from metatrawl.genomes.reference import Genome
from metatrawl.project.catalog import Project, remembered
from metatrawl.project.runs import Source, registered_samples, retry_runs
from metatrawl.reads.sources import ReadFiles
from metatrawl.verify.problems import Checked, Problem, check_each, setting_aside

_LIVE = "FROM sample_genomes JOIN samples USING (sample_id) JOIN sra_runs r USING (run_id) WHERE r.status != 'deleted'"
_PROFILES = f"SELECT profile_file, list(reference_id ORDER BY slot), list(digest ORDER BY slot) {_LIVE} GROUP BY ALL"
_COLUMNS = {"references": "reference_id", "genes": "genes_id"}
_NAMED = 3


@dataclass(frozen=True)
class _Shared:
    """A file of bases or genes, which the samples of a genome share."""

    kind: str
    id: str
    genome: str


def check_store(project: Project, cache: GenomeCache, threads: int) -> Checked:
    with project.read() as connection:
        profiles = sorted(connection.execute(_PROFILES).fetchall())
        shared = [
            _Shared(kind, *row)
            for kind, column in _COLUMNS.items()
            for row in connection.execute(
                f"SELECT {column}, min(genome) {_LIVE} AND {column} IS NOT NULL GROUP BY ALL ORDER BY 2, 1"
            ).fetchall()
        ]
    checker = _Checker(project, cache)
    parts = check_each(checker.shared, shared, threads), check_each(checker.profile, profiles, threads)
    return Checked(sum(part.files for part in parts), [problem for part in parts for problem in part.problems])


class _Checker:
    def __init__(self, project: Project, cache: GenomeCache) -> None:
        self._project, self._store, self._cache = project, project.store, cache

    def profile(self, row: tuple[str, list[str], list[str]]) -> Iterator[Problem]:
        try:
            self._store.check_profile(*row)
        except DamagedFileError as error:
            yield from self._redo(str(error), "profile_file", row[0], lambda: None)  # a new profile replaces the file

    def shared(self, file: _Shared) -> Iterator[Problem]:
        set_aside = setting_aside(self._store.path(file.kind, file.id))
        try:
            (self._store.reference if file.kind == "references" else self._store.genes)(file.id)
        except DamagedFileError as error:
            if source := self._source_of(file):
                remedy = f"Set it aside, and write it again from {source}."
                yield Problem(str(error), remedy, partial(self._restore, file, set_aside))
            else:
                yield from self._redo(str(error), _COLUMNS[file.kind], file.id, set_aside)

    def _restore(self, file: _Shared, set_aside: Callable[[], None]) -> None:
        set_aside()
        for _, genome in self._originals(file):
            self._store.add_genome(genome)

    def _source_of(self, file: _Shared) -> Path | None:
        return next((path for path, _ in self._originals(file)), None)

    def _originals(self, file: _Shared) -> list[tuple[Path, Genome]]:
        """Those with the very content that the file had."""
        found = [(path, genome) for path, genome in self._fixed_reference if genome.name == file.genome]
        with suppress(MetaTrawlError, OSError):
            fasta, genes = self._cache.fasta(file.genome), self._cache.genes(file.genome)
            found.append((fasta, read_genome(file.genome, fasta, genes if genes.exists() else None)))
        return [(path, g) for path, g in found if file.id in (g.reference.id, g.genes is not None and g.genes.id)]

    @cached_property
    def _fixed_reference(self) -> list[tuple[Path, Genome]]:
        with self._project.read() as connection:
            known = remembered(connection)
        names = ("reference_genome", "reference_stb", "reference_genome_genes")
        files = [self._project.locate(known[name]) for name in names if known.get(name)]
        with suppress(MetaTrawlError, OSError):
            return [(files[0], genome) for genome in read_genomes(*files)[0]] if files else []
        return []

    def _redo(self, cause: str, column: str, value: str, set_aside: Callable[[], None]) -> Iterator[Problem]:
        """The samples are looked up anew, since a sync may have replaced the file meanwhile."""
        with self._project.read() as connection:
            query = f"SELECT DISTINCT sample_id, counts_kind = 'raw' {_LIVE} AND {column} = ? ORDER BY 1"
            is_raw = dict(connection.execute(query, [value]).fetchall())
            samples = registered_samples(self._project, connection, [name for name, raw in is_raw.items() if raw])
        fresh = [sample.sample_id for sample in samples if _can_be_read(sample.source)]

        def profile_again() -> None:
            set_aside()
            retry_runs(self._project, fresh, include_complete=True)

        def import_again() -> None:
            set_aside()
            with self._project.write() as connection:  # migrate copies what is newer in its source
                connection.execute("UPDATE samples SET updated_at = 0 WHERE list_contains(?, sample_id)", [imported])

        if fresh:
            yield Problem(cause, f"Mark {_listed(fresh)} to be profiled again.", profile_again, "sync-profile")
        if imported := [name for name, raw in is_raw.items() if not raw]:
            remedy = f"Mark {_listed(imported)} to be imported again."
            yield Problem(cause, remedy, import_again, "profiles add, or migrate, as before")
        if lost := sorted(is_raw.keys() - {*fresh, *imported}):
            yield Problem(
                cause, f"The reads of {_listed(lost)} are gone. Put back those or this file, or delete the runs."
            )


def _can_be_read(source: Source) -> bool:
    if isinstance(source, ArchiveRuns):
        return all(map(RUN.fullmatch, source.accessions))
    return all(path.exists() for path in (source.paths if isinstance(source, ReadFiles) else [source.path]))


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else "")
