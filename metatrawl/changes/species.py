"""What becomes of complete samples once the sylph databases have other genomes. `sync/examine.py` looks into them.

Their profiles stay in use meanwhile, since those still hold for the species that they have.
"""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self

from metatrawl.errors import InputError
from metatrawl.log import event
from metatrawl.project.catalog import Connection, Project, remembered
from metatrawl.project.runs import SampleSource, can_be_read, registered_samples
from metatrawl.project.screens import LAST_DATABASES, Screened, genomes_of_samples, screened_otherwise
from metatrawl.project.sources import GenomeSources
from metatrawl.reads.sources import ReadFiles
from metatrawl.screen.hits import genome_list_of
from metatrawl.screen.listing import genomes_by_name
from metatrawl.store.sketches import Sketches

GENOMES_NAMED = 3
_GONE = "its reads are gone, so it keeps its other species; put them back and sync"
_NOT_FETCHED = "it has no sketch that can tell; sync-profile --reprofile profiles it again from its reads"


@dataclass(frozen=True)
class NewSpecies:
    """The `samples` that were screened against other databases than the present ones, and where their reads are."""

    databases_id: str | None = None
    samples: Sequence[Screened] = ()
    sources: Mapping[str, SampleSource] = field(default_factory=dict)

    @classmethod
    def find(cls, project: Project, connection: Connection, sources: GenomeSources, known: Mapping[str, Any]) -> Self:
        """`known` are the settings that the project remembers. A sample with a list of genomes goes by that."""
        if not (databases_id := sources.sylph_db_id()):
            return cls()
        samples = screened_otherwise(connection, databases_id, known.get(LAST_DATABASES))
        if lists := sources.accessions_dir:
            samples = [sample for sample in samples if not genome_list_of(lists, sample.sample_id)]
        registered = registered_samples(project, connection, [s.sample_id for s in samples]) if samples else []
        return cls(databases_id, samples, {sample.sample_id: sample.source for sample in registered})

    def without(self, names: Collection[str]) -> "NewSpecies":
        return NewSpecies(self.databases_id, [s for s in self.samples if s.sample_id not in names], self.sources)

    def has_local_reads(self, name: str) -> bool:
        return isinstance(source := self.sources[name], ReadFiles) and can_be_read(source)

    def to_examine(self) -> list[Screened]:
        """Those that have not been looked into, and those that could not be but whose reads are here now."""
        return [
            sample
            for sample in self.samples
            if sample.finding is None or (sample.finding == "unknown" and self.has_local_reads(sample.sample_id))
        ]

    def to_profile(self, reprofile: bool) -> dict[str, str]:
        """The samples to profile again, with the cause. Without `reprofile`, those that surely hold a new species."""
        findings = ("holds", "unknown", "dropped") if reprofile else ("holds",)
        return {
            sample.sample_id: cause(sample)
            for sample in self.samples
            if sample.finding in findings and can_be_read(self.sources[sample.sample_id])
        }

    def with_dropped_genomes(self) -> list[str]:
        return [sample.sample_id for sample in self.samples if sample.finding == "dropped"]

    def left_behind(self) -> Iterator[tuple[Screened, str]]:
        """Yield each sample that holds a new species or may do so, with what the user can do about it."""
        for sample in self.samples:
            if sample.finding in ("holds", "unknown"):
                if not can_be_read(source := self.sources[sample.sample_id]):
                    yield sample, _GONE
                elif sample.finding == "holds" or isinstance(source, ReadFiles):
                    yield sample, "run sync-profile"
                else:
                    yield sample, _NOT_FETCHED

    def warn(self) -> None:
        names = defaultdict(list)
        for sample, advice in self.left_behind():
            names[cause(sample), advice].append(sample.sample_id)
        for (why, advice), samples in names.items():
            details = {"samples_left_behind": len(samples), "first": samples[0], "cause": why, "advice": advice}
            event(logging.WARNING, step="sync", status="warning", **details)


def list_screened_genomes(project: Project, sources: GenomeSources) -> None:
    """Note which genomes the databases have, if that is not known yet, to tell later which others are new.

    This only saves work, so a read-only project does without. A bad database is refused where it is loaded.
    """
    sketches = Sketches(project.store_folder)
    if (databases_id := sources.sylph_db_id()) and not sketches.lists_genomes(databases_id):
        with suppress(OSError, InputError):
            genomes = genomes_by_name(sources.sylph_dbs, sources.cache.folder)
            lengths = {name: genome.bases for name, genome in genomes.items()}
            if sources.sylph_db_id() == databases_id:
                sketches.list_genomes(databases_id, lengths)


def cause(sample: Screened) -> str:
    if sample.finding == "dropped":
        return "the sylph databases no longer have all its genomes"
    genomes = ", ".join(sample.genomes[:GENOMES_NAMED]) + (" and more" if sample.genomes[GENOMES_NAMED:] else "")
    if sample.finding == "holds":
        return f"it holds {genomes}, which the screen has gained since it was profiled"
    # Which genomes the databases had is not always known: 2.0.0 kept no list of them.
    return f"it is unexamined for {genomes}, which the screen may have lacked when it was profiled"


def missing_from_results(project: Project, compared: Collection[str]) -> Iterator[tuple[str, str, str]]:
    """Yield a genome, a sample that holds it but has no counts of it, and why.

    For the `compared` genomes, the samples that were never examined for them are yielded too.
    """
    with project.read() as connection:
        known = remembered(connection)
        species = NewSpecies.find(project, connection, GenomeSources.from_settings(project, known), known)
        unsure = [sample for sample in species.samples if sample.finding in (None, "unknown")]
        own = genomes_of_samples(connection, [sample.sample_id for sample in unsure]) if unsure else {}
    advice = {sample.sample_id: text for sample, text in species.left_behind()}
    looked_for = cache(Sketches(project.store_folder).listed_genomes)
    for sample in species.samples:
        name = sample.sample_id
        if sample.finding == "holds":
            genomes, why = sample.genomes, "it holds this species, which the screen gained later"
        elif sample.finding in (None, "unknown"):
            settled = looked_for(sample.complete_for)
            genomes = sorted({genome for genome in compared if genome not in settled}.difference(own.get(name, ())))
            why = "it is unexamined for this species, which the screen may have lacked when it was profiled"
        else:
            continue
        yield from ((genome, name, f"{why}; {advice.get(name, 'run sync-profile')}") for genome in genomes)
