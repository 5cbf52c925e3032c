"""Finding out which complete samples hold a species that the sylph databases have gained. No reads are fetched."""

import logging
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from itertools import islice

from metatrawl.changes.species import GENOMES_NAMED, NewSpecies
from metatrawl.errors import DamagedFileError, FormatVersionError, InputError, UnsupportedReadsError
from metatrawl.genomes.species_table import read_species
from metatrawl.log import event, step
from metatrawl.process.parallel import ordered_map
from metatrawl.project.catalog import Project
from metatrawl.project.genome_use import genomes_in_use
from metatrawl.project.screens import Finding, Screened, genomes_of_samples, kept_sketches, record_findings
from metatrawl.reads.sources import ReadFiles
from metatrawl.screen.contents import SketchedGenome
from metatrawl.screen.kept import KeptSketch, fitted
from metatrawl.screen.opened import OpenDatabases
from metatrawl.screen.second_look import can_tell, genomes_held
from metatrawl.screen.sketching import sketch_reads
from metatrawl.species.choosing import SpeciesReferences
from metatrawl.species.gtdb import gtdb_genomes
from metatrawl.store.sketches import Sketches
from metatrawl.sync.plan import Setup
from metatrawl.sync.scratch import Scratch

_MOST_THREADS = 8  # a deep sample takes about half a gigabyte
_RECORDED_AT_ONCE = 100


def examine(setup: Setup, species: NewSpecies) -> None:
    """Look into the samples, by their sketches or else their local reads, and record what is found."""
    assert species.databases_id
    project, samples = setup.project, species.to_examine()
    sources, config = setup.sources, setup.config
    with OpenDatabases(sources.sylph_dbs, sources.cache.folder) as databases:
        SpeciesReferences(  # a genome that belongs to one of the project's species is not new
            sources.cache,
            sources.sylph_dbs,
            genomes_in_use(project),
            config.species_ani,
            config.archives,
            setup.threads,
        ).prepare()
        examiner = _Examiner(setup, species, databases, reads_files=True)
        with step("examine") as details, closing(examiner.each(samples)) as findings:
            _record(project, findings, species.databases_id)
            details["samples"] = len(samples)


def _record(project: Project, findings: Iterator[Screened], databases_id: str) -> None:
    while found := list(islice(findings, _RECORDED_AT_ONCE)):
        with project.write() as connection:
            record_findings(connection, found, databases_id)
            kept = kept_sketches(connection, only_live=False)
        for sample in found:  # a new sketch of a sample that was purged meanwhile must not stay
            if sample.sketch and sample.sketch != kept.get(sample.sample_id):
                (Sketches(project.store_folder).store / sample.sketch).unlink(missing_ok=True)


def as_sketches_tell(setup: Setup, species: NewSpecies) -> NewSpecies:
    """The same samples with what their kept sketches show. No reads are read, and nothing is written."""
    if not (samples := species.to_examine()):
        return species
    with OpenDatabases(setup.sources.sylph_dbs, setup.sources.cache.folder, may_write=False) as databases:
        examiner = _Examiner(setup, species, databases, reads_files=False)
        found = {sample.sample_id: sample for sample in examiner.each(samples)}
    return replace(species, samples=[found.get(sample.sample_id, sample) for sample in species.samples])


class _Examiner:
    def __init__(self, setup: Setup, species: NewSpecies, databases: OpenDatabases, *, reads_files: bool) -> None:
        self._setup, self._species = setup, species
        self._sketches = Sketches(setup.project.store_folder)
        self._databases, self._genomes = databases, databases.genomes
        table = read_species(cached := setup.sources.cache)
        of_gtdb = {name for database in databases.paths for name in gtdb_genomes(database, cached, table.sources)}
        self._species_of = cache(partial(table.grouping(setup.config.species_ani).representative, of_gtdb=of_gtdb))
        self._screened_species = set(map(self._species_of, self._genomes))
        self._gained_since = cache(self._find_gained)
        self._scratch = Scratch(setup.scratch_dir, setup.project.path, setup.config.scratch_gb) if reads_files else None

    def each(self, samples: Sequence[Screened]) -> Generator[Screened]:
        with self._setup.project.read() as connection:
            own = genomes_of_samples(connection, [sample.sample_id for sample in samples])

        def examine_one(sample: Screened) -> Screened:
            return self._examine(sample, own.get(sample.sample_id, []))

        yield from ordered_map(examine_one, samples, min(self._setup.threads, _MOST_THREADS))

    def _examine(self, sample: Screened, own: list[str]) -> Screened:
        own_species = set(map(self._species_of, own))
        new = [name for name in self._gained_since(sample.complete_for) if self._species_of(name) not in own_species]
        rivals = [genome for name, genome in self._genomes.items() if self._species_of(name) in own_species]
        sketch = self._kept_sketch(sample) if new else None
        held, unknown = self._look(sketch, new, rivals)
        if unknown and not held and (sketch := self._sketch_reads(sample.sample_id)):
            sample = replace(sample, sketch=self._keep(sample, sketch))
            held, unknown = self._look(sketch, unknown, rivals)
        if held:
            return replace(sample, finding="holds", genomes=held)
        if unknown:
            return replace(sample, finding="unknown", genomes=unknown[: GENOMES_NAMED + 1])
        finding: Finding = "nothing" if own_species <= self._screened_species else "dropped"
        return replace(sample, complete_for=self._species.databases_id or "", finding=finding, genomes=[])

    def _find_gained(self, databases_id: str) -> list[str]:
        lengths = self._sketches.listed_genomes(databases_id)
        return sorted(name for name, genome in self._genomes.items() if lengths.get(name) != genome.bases)

    def _look(
        self, sketch: KeptSketch | None, names: list[str], rivals: list[SketchedGenome]
    ) -> tuple[list[str], list[str]]:
        """Return those of the genomes that the sample holds, and those of which the sketch cannot tell."""
        if sketch is None:
            return [], names
        in_view = {name: self._genomes[name] for name in names if can_tell(sketch.sampling, self._genomes[name])}
        held = genomes_held(self._databases, sketch, list(in_view.values()), rivals)
        return [genome.name for genome in held], [name for name in names if name not in in_view]

    def _kept_sketch(self, sample: Screened) -> KeptSketch | None:
        if not sample.sketch:
            return None
        try:
            return KeptSketch.from_bytes(self._sketches.read(sample.sketch), self._sketches.store / sample.sketch)
        except FormatVersionError:
            raise
        except DamagedFileError as error:
            event(logging.WARNING, sample=sample.sample_id, step="examine", status="warning", cause=error)
            return None

    def _sketch_reads(self, name: str) -> KeptSketch | None:
        if not (self._scratch and self._species.has_local_reads(name)):
            return None
        reads, sampling = self._species.sources[name], self._databases.sampling
        assert isinstance(reads, ReadFiles)
        try:
            with self._scratch.sample_folder(name) as folder:
                sketch_reads(reads, sampling, folder / "reads.sylsp")
                return KeptSketch.of(folder / "reads.sylsp", sampling)
        except (InputError, UnsupportedReadsError) as error:
            event(logging.WARNING, sample=name, step="examine", status="warning", cause=error)
            return None

    def _keep(self, sample: Screened, sketch: KeptSketch) -> str | None:
        """A sample that has a sketch already keeps that one: the new one would have to be as thin."""
        if sample.sketch:
            return sample.sketch
        content = fitted(sketch.to_bytes(), self._sketches.room_beside(sample.profile_file), self._sketches.store)
        return self._sketches.add(sample.sample_id, content) if content else None
