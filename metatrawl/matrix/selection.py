"""Which samples belong in a genome's matrix, and why the others do not."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache, cached_property
from typing import TYPE_CHECKING

from metatrawl.errors import InputError
from metatrawl.io.fingerprints import digest
from metatrawl.matrix.settings import FILTERS, Recipe
from metatrawl.project.candidates import digest_genomes, read_candidates
from metatrawl.project.catalog import Connection, Project
from metatrawl.project.profiles import STORED_COLUMNS, GenomeProfile, LiveSamples, replaced_at
from metatrawl.project.runs import run_states
from metatrawl.settings.counting import ASSEMBLY_ENGINE, BAM_ENGINE, MIN_COV, ErrorModel, ReadFilters

if TYPE_CHECKING:
    import pyarrow as pa

_UNKNOWN_ENGINES = (BAM_ENGINE, "unknown")

PAGE_ROWS = 250_000


def row_key(profile: GenomeProfile) -> str:
    """Return a key that changes whenever the sample's counts, its reference or its error model do."""
    return f"{profile.stored.digest}:{_treatment(profile.provenance.counts_kind, profile.provenance.error_model)}"


@cache
def _treatment(counts_kind: str, model: ErrorModel | None) -> str:
    return digest(counts_kind, model and vars(model))[:8]


@dataclass(frozen=True, slots=True)
class Candidate:
    """A live sample with counts on the genome. `measures` are what FILTERS judge; None if it has no statistics.

    `change` says why the counts are not of the sample's present inputs, if they are not.
    """

    profile: GenomeProfile
    measures: tuple[float | None, ...] | None
    change: str | None = None

    @property
    def key(self) -> str:
        return row_key(self.profile)

    @property
    def unscreened(self) -> bool:
        has_reads = self.profile.provenance.engine != ASSEMBLY_ENGINE
        return has_reads and self.measures is not None and self.measures[-1] is None

    def rejection(self, recipe: Recipe) -> str | None:
        """Return why the sample is left out of the matrix, or None if it passes."""
        if self.change:
            return f"{self.change}; run sync-profile"
        if self.measures is None:
            return "it has no genome_stats row for this genome"
        failed = [
            f"{name.removeprefix('min_')} {value:g} is under {name} {least:g}"
            for name, value in zip(FILTERS, self.measures, strict=True)
            if (least := getattr(recipe, name)) and value is not None and not value >= least
        ]
        return "; ".join(failed) or None


@dataclass(frozen=True)
class Selection:
    """The samples of one genome that pass a recipe's filters, by name."""

    recipe: Recipe
    passing: Sequence[Candidate]

    @cached_property
    def profiles(self) -> tuple[GenomeProfile, ...]:
        return tuple(candidate.profile for candidate in self.passing)

    @cached_property
    def keys(self) -> dict[str, str]:
        return {candidate.profile.sample_id: candidate.key for candidate in self.passing}

    @property
    def min_cov(self) -> int:
        return self.recipe.min_cov or max(self._allele_thresholds.values(), default=MIN_COV)

    def require_compatible(self) -> None:
        """Refuse samples that were stored or profiled too differently to share a matrix."""
        for sample, threshold in self._allele_thresholds.items():
            if self.recipe.storage_mode == "counts" or threshold != self.min_cov:
                raise InputError(
                    f"{sample} came from allele-mask storage, which keeps alleles at a depth of {threshold} and no "
                    f"counts. Its matrix needs --storage-mode bitmask and --matrix-min-cov {threshold}."
                )
        if not self.recipe.allow_incompatible_profiles and (conflicts := self._conflicts()):
            raise InputError(
                f"The samples were profiled with different settings, which can make strains look different: "
                f"{'; '.join(conflicts)}. Profile them alike, or give --allow-incompatible-profiles."
            )

    @cached_property
    def _allele_thresholds(self) -> dict[str, int]:
        return {
            profile.sample_id: profile.provenance.settings.get("min_cov", MIN_COV)
            for profile in self.profiles
            if profile.provenance.counts_kind == "alleles"
        }

    def _conflicts(self) -> list[str]:
        filters = [field.name for field in fields(ReadFilters)]
        examples: dict[str, dict[object, str]] = defaultdict(dict)
        for profile in self.profiles:
            made = profile.provenance
            if made.engine == ASSEMBLY_ENGINE:
                continue
            if made.engine not in _UNKNOWN_ENGINES:
                examples["engine"].setdefault(made.engine, profile.sample_id)
            for name in filters:
                if (value := made.settings.get(name)) is not None:
                    examples[name].setdefault(value, profile.sample_id)
        return [
            f"{name} is " + " but ".join(f"{value} in {sample}" for value, sample in values.items())
            for name, values in examples.items()
            if len(values) > 1
        ]


class Roster:
    """The project's samples. `replaced` gives the time of each last re-import.

    `changed` are the `outdated_profiles`, with their causes. They belong in no matrix.

    `digests` has every genome of a live sample, with a number that changes whenever its candidates do. Those are read
    only when asked for, a page of genomes at a time, and the digest is then that of what was read.
    """

    def __init__(
        self, project: Project, connection: Connection, changed: Mapping[str, str], genome: str | None = None
    ) -> None:
        self.changed = changed
        self.states: Mapping[str, str] = run_states(connection)
        self.replaced: Mapping[str, float] = replaced_at(connection)
        self.digests: dict[str, int] = {}
        self._project, self._page = project, dict[str, "pa.Table"]()
        self._sizes = self._read_digests(connection, genome)
        self._coming = dict(self._sizes)

    @property
    def sizes(self) -> Mapping[str, int]:
        """The number of samples with counts on each genome."""
        return self._sizes

    def expect(self, genomes: Iterable[str]) -> None:
        """Read ahead only these genomes, in this order."""
        self._coming = {genome: self._sizes.get(genome, 0) for genome in genomes}

    def candidates(self, genome: str, among: Collection[str] | None = None) -> list[Candidate]:
        return self._candidates(genome, Recipe(), among)

    def select(self, genome: str, recipe: Recipe, among: Collection[str] | None = None) -> Selection:
        return Selection(recipe, [c for c in self._candidates(genome, recipe, among) if c.rejection(recipe) is None])

    def outdated(self, selection: Selection, keys: Mapping[str, str]) -> frozenset[str]:
        """Find the rows that a sync built and would not build now. Other projects' samples are not judged."""
        return frozenset(name for name, key in keys.items() if name in self.states and selection.keys.get(name) != key)

    def changed_since(self, time: float) -> frozenset[str]:
        """Find the samples that a matrix from elsewhere, written at that time, cannot have right."""
        deleted = (name for name, state in self.states.items() if state == "deleted")
        return frozenset(deleted).union(self.changed, (name for name, at in self.replaced.items() if at > time))

    def _candidates(self, genome: str, recipe: Recipe, among: Collection[str] | None) -> list[Candidate]:
        """Return a genome's candidates, less those that plainly fail the recipe: making objects of them is slow."""
        if genome in self._sizes and genome not in self._page:
            self._read_page(genome)
        if genome not in self._page:
            return []
        import pyarrow as pa  # a sync with nothing to do never comes here
        import pyarrow.compute as pc

        rows = self._page[genome]
        for name in FILTERS:
            if least := getattr(recipe, name):
                rows = rows.filter(~(rows[name].to_numpy() < least))
        if among is not None:
            rows = rows.filter(pc.is_in(rows["sample_id"], pa.array(list(among), pa.string())))
        stored, measures = (
            zip(*(rows[name].to_pylist() for name in names), strict=True)
            for names in (STORED_COLUMNS.split(", "), FILTERS)
        )
        return [
            Candidate(profile, values if measured else None, self.changed.get(profile.sample_id))
            for row, values, measured in zip(stored, measures, rows["measured"].to_pylist(), strict=True)
            if (profile := self._samples.profile(*row))
        ]

    def _read_digests(self, connection: Connection, genomes: str | Sequence[str] | None) -> dict[str, int]:
        """Bring these genomes' digests up to date, and return each one's number of samples."""
        rows = digest_genomes(connection, genomes, self.changed)
        self.digests |= {row.genome: row.digest for row in rows}
        return {row.genome: row.samples for row in rows}

    def _read_page(self, first: str) -> None:
        self._coming.pop(first, None)
        genomes, size = [first], self._sizes[first]
        while self._coming and size < PAGE_ROWS:
            genomes.append(next(iter(self._coming)))
            size += self._coming.pop(genomes[-1])
        self._page = {}
        with self._project.read() as connection:
            self.digests |= dict.fromkeys(genomes, 0)
            self._read_digests(connection, genomes)
            self._samples = LiveSamples(connection)
            table = read_candidates(connection, genomes)
        start = 0
        for genome, count in Counter(table["genome"].to_pylist()).items():
            self._page[genome], start = table.slice(start, count), start + count
