"""Which samples belong in a genome's matrix, and why the others do not."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache, cached_property
from typing import Self

from metatrawl.errors import InputError
from metatrawl.matrix.registry import digest
from metatrawl.matrix.settings import FILTERS, Recipe
from metatrawl.project.catalog import Connection
from metatrawl.project.profiles import GenomeProfile, genome_profiles
from metatrawl.settings import BAM_ENGINE, MIN_COV, ErrorModel, ReadFilters

_UNKNOWN_ENGINES = (BAM_ENGINE, "unknown")

# In the order of FILTERS. A sample with no row of abundance at all was never screened, so its abundance is unknown.
_MEASURES = """
    SELECT sample_id, genome, coalesce(coverage, 0), coalesce(breadth, 0), coalesce(ber, 0),
           CASE WHEN sample_id IN (SELECT sample_id FROM sylph_abundance) THEN coalesce(abundance, 0) END
    FROM genome_stats
    LEFT JOIN (SELECT sample_id, genome, max(abundance) AS abundance FROM sylph_abundance GROUP BY ALL)
        USING (sample_id, genome)
    WHERE $1::VARCHAR IS NULL OR genome = $1
"""
_STATES = """
    SELECT r.run_id, r.status, CASE WHEN s.updated_at > s.created_at THEN s.updated_at ELSE 0 END
    FROM sra_runs r LEFT JOIN samples s ON s.sample_id = r.run_id
"""


def row_key(profile: GenomeProfile) -> str:
    """Changes whenever the sample's counts, its reference or its error model do."""
    return f"{profile.stored.digest}:{_treatment(profile.provenance.counts_kind, profile.provenance.error_model)}"


@cache
def _treatment(counts_kind: str, model: ErrorModel | None) -> str:
    return digest(counts_kind, model and vars(model))[:8]


@dataclass(frozen=True)
class Candidate:
    """A live sample with counts on the genome. `measures` are what FILTERS judge; None if it has no statistics."""

    profile: GenomeProfile
    measures: tuple[float | None, ...] | None

    @property
    def key(self) -> str:
        return row_key(self.profile)

    @property
    def unscreened(self) -> bool:
        return self.measures is not None and self.measures[-1] is None

    def rejection(self, recipe: Recipe) -> str | None:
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


@dataclass(frozen=True)
class Roster:
    """The project's samples at one moment. `replaced` gives the time of each last re-import."""

    candidates: Mapping[str, Sequence[Candidate]]
    states: Mapping[str, str]
    replaced: Mapping[str, float]

    @classmethod
    def read(cls, connection: Connection, genome: str | None = None) -> Self:
        measures = {row[:2]: row[2:] for row in connection.execute(_MEASURES, [genome]).fetchall()}
        candidates = defaultdict(list)
        for profile in genome_profiles(connection, genome=genome):
            name = profile.stored.genome
            candidates[name].append(Candidate(profile, measures.get((profile.sample_id, name))))
        rows = connection.execute(_STATES).fetchall()
        return cls(dict(candidates), {row[0]: row[1] for row in rows}, {row[0]: row[2] for row in rows if row[2]})

    def select(self, genome: str, recipe: Recipe) -> Selection:
        return Selection(recipe, [c for c in self.candidates.get(genome, ()) if c.rejection(recipe) is None])

    def outdated(self, selection: Selection, keys: Mapping[str, str]) -> frozenset[str]:
        """Of rows that a sync built, those that it would not build now. Other projects' samples are not judged."""
        return frozenset(name for name, key in keys.items() if name in self.states and selection.keys.get(name) != key)

    def changed_since(self, time: float) -> frozenset[str]:
        """The samples that a matrix from elsewhere, written at that time, cannot have right."""
        deleted = (name for name, state in self.states.items() if state == "deleted")
        return frozenset(deleted).union(name for name, replaced in self.replaced.items() if replaced > time)
