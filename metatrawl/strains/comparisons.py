"""The part of a folder of comparisons that holds for the project as it is now, and its counts as arrays."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import polars as pl

from metatrawl.changes.notice import outdated_for_results
from metatrawl.changes.species import missing_from_results
from metatrawl.compare.database import Description, State, read_state, reading
from metatrawl.compare.tiles import Member
from metatrawl.errors import InputError
from metatrawl.io.fingerprints import stamp
from metatrawl.matrix.registry import read_records
from metatrawl.matrix.rows import MatrixRow
from metatrawl.matrix.selection import Candidate, Roster
from metatrawl.matrix.settings import Recipe
from metatrawl.process.parallel import ordered_map
from metatrawl.project.catalog import Project
from metatrawl.project.profiles import GenomeProfile, profiled_samples
from metatrawl.project.runs import PENDING, STOPPED
from metatrawl.project.statistics import genome_lengths, stated_alleles
from metatrawl.strains.mixtures import Alleles
from metatrawl.strains.sites import VariedSites
from metatrawl.strains.verdicts import PairCounts

T = TypeVar("T")
Omission = tuple[str | None, str | None, str]
"""A genome and a sample, of which one may be None for all, and the cause."""

_SYNC = "run matrix sync-build, then matrix sync-compare"
_FOREIGN = (
    "another program wrote its comparison, so it cannot be checked; run matrix sync-compare on the same matrices "
    "with a new --compare-dir, and give that here"
)
_PAIRS_PER_BATCH = 500_000


@dataclass(frozen=True)
class UsableComparison:
    """One genome's comparison.

    Its `members`, sorted by name, are current and have all been compared with each other.
    """

    path: Path
    stamp: str
    about: Description
    members: list[Member]
    stated_alleles: Mapping[str, tuple[int, ...]]

    def counts(self) -> PairCounts:
        """Read the pairs' counts into square arrays."""
        size, about = len(self.members), self.about
        # The pairs of samples that are left out fall into a spare cell after the arrays.
        places = np.full(max(member.slot for member in self.members) + 2, size * size)
        places[[member.slot for member in self.members]] = range(size)
        arrays = [np.zeros(size * size + 1, np.int32) for _ in range(3)]
        with reading(self.path) as connection:
            if stamp(self.path) != self.stamp:
                raise InputError(f"{self.path} has changed since it was opened; run this again")
            query = "SELECT slot_1, slot_2, positions, popani_differences, coalesce(conani_differences, -1) FROM pairs"
            for batch in connection.sql(query).to_arrow_reader(_PAIRS_PER_BATCH):
                slot_1, slot_2, *columns = (column.to_numpy() for column in batch.columns)
                first, second = places.take(slot_1, mode="clip"), places.take(slot_2, mode="clip")
                for cells in (first * size + second, second * size + first):
                    np.minimum(cells, size * size, out=cells)
                    for array, column in zip(arrays, columns, strict=True):
                        array[cells] = column
        positions, differences, consensus = (array[:-1].reshape(size, size) for array in arrays)
        unknown = [not member.has_consensus for member in self.members]
        consensus[unknown] = consensus[:, unknown] = -1
        names = [member.sample_name for member in self.members]
        return PairCounts(about.genome, about.genome_length, about.min_cov, names, positions, differences, consensus)

    def alleles(self) -> Alleles:
        """Count each sample's varied positions, from its statistics or, if it was imported without them, from the
        matrix.
        """
        known = dict(self.stated_alleles)
        if missing := [member for member in self.members if member.sample_name not in known]:
            known |= zip(
                (member.sample_name for member in missing), self._each_row(_count_alleles, missing), strict=True
            )
        covered, polymorphic, balanced = np.array([known[member.sample_name] for member in self.members], np.int64).T
        return Alleles(covered, polymorphic, balanced, self._varied_sites)

    def _varied_sites(self, samples: list[int]) -> list[VariedSites]:
        return self._each_row(VariedSites.of, [self.members[sample] for sample in samples])

    def _each_row(self, use: Callable[[MatrixRow], T], members: list[Member]) -> list[T]:
        """Apply `use` to each member's row of the matrix, which must still be the row that was compared."""
        from metatrawl.matrix.layouts import open_matrix  # h5py loads only for the few samples that need it

        path = self.path.parent / self.about.matrix
        if not path.is_file():
            raise InputError(f"{path} is missing, and only it has the alleles of {members[0].sample_name}; {_SYNC}")

        def read(member: Member) -> T:
            index = header.rows.get(member.sample_name)
            # The keys of another program's matrix are hashes of its rows, which an unchanged file spares us.
            unchanged = header.keys is None and header.written_at == self.about.written_at
            if index is None or not (unchanged or matrix.key(index) == member.key):
                raise InputError(f"{path} no longer holds {member.sample_name} as it was compared; {_SYNC}")
            return use(matrix.row(index))

        with open_matrix(path, self.about.genome) as matrix:
            header = matrix.header
            return list(ordered_map(read, members, pl.thread_pool_size()))


def _count_alleles(row: MatrixRow) -> tuple[int, ...]:
    several = len(VariedSites.of(row).sites)
    return int(np.bitwise_count(row.covered).sum()), several, several


@dataclass(frozen=True)
class Holding:
    """What one sample has of the genomes of one species. `profiles` and `depths` are by genome."""

    profiles: Mapping[str, GenomeProfile]
    depths: Mapping[str, float]
    breadth: float


def _as_one(candidates: Sequence[Candidate]) -> Candidate:
    """The sample with the measures that it would have if its reads on these genomes lay on one."""
    measured = [candidate.measures for candidate in candidates if candidate.measures]
    if len(measured) < 2:
        return next((candidate for candidate in candidates if candidate.measures), candidates[0])
    coverage, breadth, _, abundance = (
        None if all(value is None for value in values) else sum(filter(None, values))
        for values in zip(*measured, strict=True)
    )
    # Split reads lie unevenly on every copy, so their BER says nothing.
    return replace(candidates[0], measures=(coverage, breadth and min(breadth, 1), None, abundance))


class UsableComparisons:
    """The usable comparisons by genome, and what is left out of them."""

    def __init__(self, project: Project, folder: Path) -> None:
        if not folder.is_dir():
            raise InputError(f"The folder {folder} does not exist. Make comparisons with: matrix sync-compare")
        self._project = project
        changed = outdated_for_results(project)
        with project.read() as connection:
            self._roster, self._matrices = Roster(project, connection, changed), read_records(connection, "matrix")
            self._profiled = profiled_samples(connection)
            self._lengths = genome_lengths(connection)
            alleles = pl.DataFrame(stated_alleles(connection))
        self._alleles = alleles.partition_by("genome", include_key=False, as_dict=True)
        self.by_genome: dict[str, UsableComparison] = {}
        self.left_out: list[Omission] = list(self._without_current_profile())
        for path in sorted(folder.glob("*.duckdb")):
            if not path.name.startswith(".") and path.resolve() != project.path:
                self._add(path)
        self.left_out += [(genome, None, f"it has no comparison; {_SYNC}") for genome in self._never_compared()]
        self.left_out += missing_from_results(project, self.by_genome)

    def holdings(self, genomes: Sequence[str]) -> dict[str, Holding]:
        """The samples, sorted, that hold the species of these genomes, at least one of which is in `by_genome`.

        Those are the compared samples, and any that would pass the matrix's filters if the genomes were one. A strain
        that is like no copy has its reads split, and to drop its samples would favour those that share.
        """
        sources = [self.by_genome[genome] for genome in genomes if genome in self.by_genome]
        record = self._matrices.get(self._project.portable(sources[0].path.parent / sources[0].about.matrix))
        recipe = Recipe(**record.settings) if record else Recipe()
        found, depths = defaultdict[str, list[Candidate]](list), defaultdict[str, dict[str, float]](dict)
        for source in sources:
            for member in source.members:
                depths[member.sample_name][source.about.genome] = 1.0  # unless the project knows better, below
        compared = set(depths)
        self._roster.expect(genomes)
        for genome in genomes:
            for candidate in self._roster.candidates(genome):
                found[candidate.profile.sample_id].append(candidate)
                if candidate.measures and (coverage := candidate.measures[0]) is not None:
                    depths[candidate.profile.sample_id][genome] = coverage
        whole = {sample: _as_one(candidates) for sample, candidates in found.items()}
        passing = {sample for sample, candidate in whole.items() if candidate.rejection(recipe) is None}
        outdated = {sample for genome, sample, _ in self.left_out if genome is None or genome in genomes}
        holdings = {}
        for sample in sorted(compared | (passing - outdated)):
            breadth = measures[1] if sample in whole and (measures := whole[sample].measures) else None
            profiles = {candidate.profile.stored.genome: candidate.profile for candidate in found[sample]}
            holdings[sample] = Holding(profiles, depths[sample], 1.0 if breadth is None else breadth)
        return holdings

    def _without_current_profile(self) -> Iterator[Omission]:
        for name, state in sorted(self._roster.states.items()):
            advice = "`runs list --failed` says why it has no new profile" if state in STOPPED else "run sync-profile"
            if cause := self._roster.changed.get(name):
                yield None, name, f"{cause}; {advice}"
            elif state in PENDING and name not in self._profiled:
                yield None, name, f"it is not profiled; {advice}"

    def _never_compared(self) -> list[str]:
        """The genomes that should have a comparison and have none: at least two samples pass their matrix's filters."""
        used = (self._project.portable(source.path.parent / source.about.matrix) for source in self.by_genome.values())
        folders, seen = {Path(path).parent for path in used}, {*self.by_genome, *(row[0] for row in self.left_out)}
        records = [record for record in self._matrices.values() if Path(record.path).parent in folders]
        recipes = {record.genome: Recipe(**record.settings) for record in records}
        unseen = sorted(genome for genome, samples in self._roster.sizes.items() if samples > 1 and genome not in seen)
        self._roster.expect(unseen)
        return [name for name in unseen if len(self._roster.select(name, recipes.get(name, Recipe())).passing) > 1]

    def _add(self, path: Path) -> None:
        version = stamp(path)
        try:
            state = read_state(path)
        except InputError:
            self.left_out.append((path.stem, None, _FOREIGN))
            return
        about, causes = state.description, dict(self._objections(path, state))
        if other := self.by_genome.get(about.genome):
            raise InputError(f"{other.path} and {path} are both comparisons of {about.genome}; move one away")
        self.left_out += [(about.genome, name, cause) for name, cause in causes.items() if cause]
        members = sorted((m for m in state.members if m.sample_name not in causes), key=lambda m: m.sample_name)
        if members and None not in causes:
            # A reference that was pieced together from imports lacks what no sample covers.
            about = replace(about, genome_length=max(about.genome_length, self._lengths.get(about.genome) or 0))
            self.by_genome[about.genome] = UsableComparison(
                path, version, about, members, self._stated(about.genome, members)
            )

    def _stated(self, genome: str, members: list[Member]) -> dict[str, tuple[int, ...]]:
        if (rows := self._alleles.get((genome,))) is None:
            return {}
        compared = rows.filter(pl.col("sample_id").is_in([member.sample_name for member in members]))
        return {row[0]: row[1:] for row in compared.iter_rows()}

    def _objections(self, path: Path, state: State) -> Iterator[tuple[str | None, str]]:
        """Yield each sample that must be left out of a comparison, or None for all, with the cause.

        The cause is empty for a sample that the user has taken out, or that is left out of every genome.
        """
        about, roster = state.description, self._roster
        keys = {member.sample_name: member.key for member in state.members}
        before = -1
        for member in state.members:
            if member.compared_below <= before or not member.key:
                yield member.sample_name, "its comparison was not finished; run matrix sync-compare"
            before = member.slot
        if about.written_at is not None:
            for name in sorted(roster.changed_since(about.written_at).intersection(keys)):
                yield (
                    name,
                    ""
                    if roster.states[name] == "deleted" or name in roster.changed
                    else f"it has changed since; {_SYNC}",
                )
            return
        record = self._matrices.get(self._project.portable(path.parent / about.matrix))
        selection = roster.select(about.genome, Recipe(**record.settings) if record else Recipe())
        if record and selection.passing and selection.min_cov != about.min_cov:
            yield None, f"it was compared at a least depth of {about.min_cov}, not {selection.min_cov}; {_SYNC}"
        for name in sorted(roster.outdated(selection, keys)):
            yield name, f"it has changed since; {_SYNC}" if name in selection.keys else ""
        for name in sorted(selection.keys.keys() - keys.keys()) if record else ():
            yield name, f"it is not in the comparison; {_SYNC}"
