"""Queries of comparisons: pairs, their genes, the positions where they differ, and a cohort's variable positions."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import polars as pl
from numpy.typing import NDArray

from metatrawl.changes.notice import find_changes
from metatrawl.compare.database import State, read_state, reading
from metatrawl.compare.schema import gene_results_query, named_pairs_query, results_query
from metatrawl.compare.sites import ALLELE_SETS, Sites, open_sites
from metatrawl.compare.tiles import Member, pending_tiles
from metatrawl.errors import DamagedFileError, InputError
from metatrawl.io.files import file_name, user_path
from metatrawl.io.fingerprints import stamp
from metatrawl.matrix.selection import Roster
from metatrawl.matrix.settings import Recipe
from metatrawl.project.catalog import Project
from metatrawl.project.names import read_taxa
from metatrawl.query.base import Query, Scan
from metatrawl.query.functions import hits_and_products, schema_with_functions
from metatrawl.taxonomy.naming import Taxon

_ROWS_PER_BATCH = 1_000_000


def _schema(*columns: tuple[str, type[pl.DataType]]) -> pl.Schema:
    return pl.Schema([(name, dtype) for names, dtype in columns for name in names.split()])


_PAIR = [("sample_idx_1 sample_idx_2", pl.Int32), ("sample_1 sample_2", pl.String)]
_PAIR += [("genome_idx", pl.Int32), ("genome", pl.String)]
_COUNTS = ("total_positions share_allele_pos", pl.Int64)
_PAIRS = _schema(
    *_PAIR,
    _COUNTS,
    ("genome_ani", pl.Float64),
    ("max_consecutive_length max_bridged_length popani_differences conani_differences", pl.Int64),
)
_GENES = _schema(*_PAIR, ("gene", pl.String), ("gene_pop_ani", pl.Float64), _COUNTS)
_SAMPLES = _schema(("genome", pl.String), ("sample_idx", pl.Int32), ("sample_id", pl.String))
_GENOMES = _schema(
    ("genome calculate ani_method", pl.String),
    ("min_cov genome_length samples pairs_done pairs_left taxon_id", pl.Int64),
    ("name", pl.String),
)
_DIFFERENCES = _schema(
    ("genome sample_1 sample_2 chrom", pl.String),
    ("pos", pl.Int64),
    ("ref_base alleles_1 alleles_2 consensus_1 consensus_2", pl.String),
)
_SNVS = _schema(("genome sample_id chrom", pl.String), ("pos", pl.Int64), ("ref_base alleles consensus", pl.String))


def open_comparison(path: str | Path, matrix_dir: str | Path | None = None) -> "Comparison":
    """Open one genome's comparison, or a folder of them. Give `matrix_dir` if the matrices have moved apart from it."""
    resolved = user_path(path).resolve()
    if not resolved.exists():
        raise InputError(f"{path} does not exist. Make comparisons with: metatrawl matrix sync-compare")
    if resolved.is_file():
        read_state(resolved)
    return Comparison(resolved, None if matrix_dir is None else user_path(matrix_dir).resolve())


@dataclass(frozen=True)
class _File:
    """One comparison, as it was when a read began. Its `state` lacks the `outdated` members."""

    path: Path
    stamp: str
    state: State
    outdated: Sequence[Member] = ()

    def as_the_project_has_it(self, roster: Roster) -> "_File":
        keys, written_at = {m.sample_name: m.key for m in self.state.members}, self.state.description.written_at
        if written_at is None:
            names = roster.outdated(roster.select(self.genome, Recipe(), among=keys), keys)
        else:
            names = roster.changed_since(written_at)
        kept = [member for member in self.state.members if member.sample_name not in names]
        outdated = [member for member in self.state.members if member.sample_name in names]
        return replace(self, state=replace(self.state, members=kept), outdated=outdated)

    @property
    def genome(self) -> str:
        return self.state.description.genome

    @property
    def project(self) -> Path:
        return (self.path.parent / self.state.description.project).resolve()

    def members(self, names: Iterable[str] | None = None) -> list[Member]:
        """All, in the matrix's order; or those of the named that it has, in the order given."""
        by_name = {member.sample_name: member for member in sorted(self.state.members, key=lambda m: m.sample_idx)}
        return [by_name[name] for name in (by_name if names is None else dict.fromkeys(names)) if name in by_name]

    def read(self, sql: str) -> pl.DataFrame:
        with reading(self.path, pl.thread_pool_size()) as connection:
            if stamp(self.path) != self.stamp:
                raise InputError(f"{self.path} changed while it was being read; run the query again")
            return connection.sql(sql).pl()

    def hits(self) -> pl.DataFrame:
        return hits_and_products(Project.open(self.project), self.genome, self.state.description.genes_id)

    def pair_choices(self, names: Sequence[str]) -> Iterator[str]:
        """Yield conditions on the table `pairs` that give, batch by batch, the pairs that hold all these samples."""
        gone = ", ".join(str(member.slot) for member in self.outdated)
        for choice in self._slot_choices(names):
            yield f"({choice}) AND slot_1 NOT IN ({gone}) AND slot_2 NOT IN ({gone})" if gone else choice

    def _slot_choices(self, names: Sequence[str]) -> Iterator[str]:
        slots = [member.slot for member in self.members(names)]
        if len(slots) < len(names):
            return
        if len(slots) == 2:
            yield f"slot_1 = {min(slots)} AND slot_2 = {max(slots)}"
        elif slots:
            yield f"slot_1 = {slots[0]} OR slot_2 = {slots[0]}"
        elif members := self.state.members:
            step = max(1, _ROWS_PER_BATCH // len(members))
            for first in range(0, len(members), step):
                yield f"slot_2 BETWEEN {members[first].slot} AND {members[first : first + step][-1].slot}"


@dataclass(frozen=True)
class Comparison:
    """One genome's comparison, or a folder of them.

    Every method gives a `Query`. In a folder, `genome` chooses one comparison; without it, all are read.
    """

    path: Path
    matrix_dir: Path | None = None

    def genomes(self) -> Query:
        """Query each comparison's settings, and how far it has come."""

        def source(_: Scan) -> Iterator[pl.DataFrame]:
            taxa_at = cache(_taxa)
            for file in self._files(None):
                _report_outdated(file, ())
                yield _summary(file.state, taxa_at(file.project).get(file.genome, Taxon()))

        return Query(_GENOMES, source)

    def samples(self, genome: str | None = None) -> Query:
        def read(file: _File, _: Scan) -> Iterator[pl.DataFrame]:
            rows = [(file.genome, member.sample_idx, member.sample_name) for member in file.members()]
            yield pl.DataFrame(rows, _SAMPLES, orient="row")

        return self._query(_SAMPLES, genome, (), read)

    def pairs(self, *samples: str, genome: str | None = None, sample: str | None = None) -> Query:
        """Query the rows of matrix_compare_results: all, those of one sample, or that of two."""
        names = _pair_names(*samples, sample)

        def read(file: _File, _: Scan) -> Iterator[pl.DataFrame]:
            for choice in file.pair_choices(names):
                query = results_query(file.state.description.method, f"(FROM pairs WHERE {choice})")
                yield file.read(f"{query} ORDER BY sample_idx_1, sample_idx_2")

        return self._query(_PAIRS, genome, names, read)

    def genes(
        self, *samples: str, genome: str | None = None, sample: str | None = None, functions: bool = False
    ) -> Query:
        """Query matrix_compare_gene_results and their counts: all rows, those of one sample, or those of two.

        `functions` adds each gene's best hit, from the comparison's project.
        """
        names = _pair_names(*samples, sample)

        def read(file: _File, scan: Scan) -> Iterator[pl.DataFrame]:
            if not (genes := file.state.description.genes):
                return
            hits = file.hits() if functions else None
            for choice in file.pair_choices(names):
                listed = file.read(f"{named_pairs_query(choice)} ORDER BY sample_idx_1, sample_idx_2")
                for batch in scan.prune(listed).iter_slices(max(1, _ROWS_PER_BATCH // genes)):
                    chosen = f"(FROM pairs WHERE rowid IN ({', '.join(map(str, batch['rowid']))}))"
                    query = gene_results_query(chosen, with_counts=True)
                    rows = file.read(f"{query} ORDER BY sample_idx_1, sample_idx_2, gene_idx")
                    yield rows if hits is None else rows.join(hits, ["genome", "gene"], "left", maintain_order="left")

        return self._query(schema_with_functions(_GENES) if functions else _GENES, genome, names, read)

    def differences(self, sample_1: str, sample_2: str, *, genome: str | None = None) -> Query:
        """Query the positions that count against a pair, by the comparison's ANI method, with both samples' bases."""
        names = _pair_names(sample_1, sample_2)

        def read(file: _File, _: Scan) -> Iterator[pl.DataFrame]:
            if len(pair := file.members(names)) < 2:
                return
            with self._sites(file) as sites:
                cells = sites.differing(pair)
                columns = [_bases(sites, member, cells, f"_{number}") for number, member in enumerate(pair, 1)]
                frame = _positions(sites, cells).with_columns(*columns[0], *columns[1])
            yield frame.with_columns(sample_1=pl.lit(sample_1), sample_2=pl.lit(sample_2))

        return self._query(_DIFFERENCES, genome, names, read)

    def snvs(self, genome: str | None = None, *, samples: Sequence[str] | None = None) -> Query:
        """Query each sample's bases at the positions that it covers, of those where the samples vary."""
        if isinstance(samples, str):
            raise InputError(f"samples must be a list of names, such as [{samples!r}]")

        def read(file: _File, scan: Scan) -> Iterator[pl.DataFrame]:
            members = file.members(samples)
            listed = pl.DataFrame({"sample_id": [m.sample_name for m in members]}, {"sample_id": pl.String})
            with self._sites(file) as sites:  # a matrix is never changed in place, so this blocks no writer
                cells = sites.variable(members)
                positions = _positions(sites, cells)
                for member in file.members(scan.prune(listed)["sample_id"]):
                    frame = positions.with_columns(*_bases(sites, member, cells), sample_id=pl.lit(member.sample_name))
                    yield frame.drop_nulls("alleles")

        return self._query(_SNVS, genome, samples or (), read)

    def _query(
        self,
        schema: pl.Schema,
        genome: str | None,
        names: Sequence[str],
        read: Callable[[_File, Scan], Iterable[pl.DataFrame]],
    ) -> Query:
        def source(scan: Scan) -> Iterator[pl.DataFrame]:
            missing = set(names)
            for file in self._files(genome):
                _report_outdated(file, names)
                missing -= {member.sample_name for member in file.state.members}
                if len(scan.prune(pl.DataFrame({"genome": [file.genome]}))):
                    yield from read(file, scan)
            if missing:
                raise InputError(f"{min(missing)} is in no comparison of {self.path}; `matrix explain` says why")

        return Query(schema, source)

    def _files(self, genome: str | None) -> Iterator[_File]:
        paths = sorted(self.path.glob("*.duckdb")) if self.path.is_dir() else [self.path]
        if genome is not None and (own := self.path / f"{file_name(genome)}.duckdb") in paths:
            paths = [own]
        found, roster_at = genome is None, cache(partial(_roster, genome))
        for path in paths:
            file = _File(path, stamp(path), read_state(path))
            if genome in (None, file.genome):
                found = True
                roster = roster_at(file.project)
                yield file.as_the_project_has_it(roster) if roster else file
        if not found:
            raise InputError(f"{self.path} has no comparison of the genome {genome}")

    def _sites(self, file: _File) -> AbstractContextManager[Sites]:
        matrix = file.path.parent / file.state.description.matrix
        return open_sites(self.matrix_dir / matrix.name if self.matrix_dir else matrix, file.state)


def _project(db: Path) -> Project | None:
    """Open a comparison's project. Return None if the comparison has been taken away from it."""
    try:
        return Project.open(db)
    except (InputError, DamagedFileError):
        return None


def _taxa(db: Path) -> dict[str, Taxon]:
    return read_taxa(project) if (project := _project(db)) else {}


def _roster(genome: str | None, db: Path) -> Roster | None:
    if not (project := _project(db)):
        return None
    changed = find_changes(project, look=False).outdated  # a query must not stop to read a copied FASTQ file
    with project.read() as connection:
        return Roster(project, connection, changed, genome)


def _report_outdated(file: _File, asked: Sequence[str]) -> None:
    names = {member.sample_name for member in file.outdated}
    cause = f"deleted or changed since {file.path} was synced. Run: matrix sync-build, then matrix sync-compare"
    if named := names.intersection(asked):
        raise InputError(f"{min(named)} was {cause}")
    if names:
        warnings.warn(f"Left out: {len(names)} sample(s), such as {min(names)}, {cause}", stacklevel=2)


def _pair_names(*given: str | None) -> list[str]:
    names = [name for name in given if name is not None]
    if len(names) > 2 or len(set(names)) < len(names):
        raise InputError(f"A pair is two different samples, not {', '.join(names)}")
    return names


def _summary(state: State, taxon: Taxon) -> pl.DataFrame:
    count, about = len(state.members), state.description
    left = sum(tile.pairs for tile in pending_tiles(state.members, count or 1))
    settings = (about.genome, about.calculate, about.ani_method, about.min_cov, about.genome_length)
    row = (*settings, count, count * (count - 1) // 2 - left, left, taxon.taxon_id, taxon.name)
    return pl.DataFrame([row], _GENOMES, orient="row")


def _text(name: str, sets: NDArray) -> pl.Series:
    return pl.Series(name, ALLELE_SETS).gather(sets)


def _bases(sites: Sites, member: Member, cells: NDArray, suffix: str = "") -> list[pl.Series]:
    seen, top = sites.alleles(member, cells)
    return [_text(f"alleles{suffix}", seen), _text(f"consensus{suffix}", top)]


def _positions(sites: Sites, cells: NDArray) -> pl.DataFrame:
    axis = sites.matrix.axis
    scaffold, position = axis.reference.locate(cells)
    chrom = pl.Series("chrom", axis.reference.scaffolds).gather(scaffold)
    frame = pl.DataFrame([chrom, pl.Series("pos", position), _text("ref_base", sites.reference_bases(cells))])
    return frame.with_columns(genome=pl.lit(axis.name))
