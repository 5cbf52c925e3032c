"""From one BAM straight to inStrain's tables, with no project."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from metatrawl.genomes.codons import completed
from metatrawl.genomes.parsing import read_genomes, read_scaffolds
from metatrawl.genomes.reference import Genome
from metatrawl.log import event
from metatrawl.process.parallel import ordered_map
from metatrawl.profile.bam import AlignmentReader, match_scaffolds, open_alignments
from metatrawl.profile.counter import Counter
from metatrawl.profile.target import MappingTarget
from metatrawl.reads.survey import ReadSurvey
from metatrawl.settings.counting import ReadFilters
from metatrawl.variants.instrain_pairs import JudgedPairs, RecordFacts
from metatrawl.variants.instrain_settings import InStrainFilters, InStrainRules
from metatrawl.variants.instrain_sites import InStrainGenome
from metatrawl.variants.instrain_tables import TableDrafts, Tables, genome_tables, room_for_drafts


@dataclass(frozen=True)
class ProfileFiles:
    """What `inStrain profile` takes. With no `stb`, all scaffolds are one genome."""

    alignments: Path
    fasta: Path
    genes: Path | None = None
    stb: Path | None = None


def profile_alignments(
    files: ProfileFiles, output: Path, filters: InStrainFilters, rules: InStrainRules, threads: int
) -> int:
    """Write the four tables into the folder `output`. Returns how many genomes have reads."""
    rules = rules.for_quality(filters.min_base_quality)
    with room_for_drafts(output) as scratch:
        genomes, counter, pairs = _count(files, filters, scratch, threads)
        drafts, covered = TableDrafts.begin(scratch / "tables"), 0
        describe = partial(_tables, genomes, counter, pairs, rules)
        for tables in filter(None, ordered_map(describe, range(len(genomes)), threads, depth=1)):
            drafts.add(tables)
            covered += 1
        drafts.publish(output)
    if not covered:
        event(logging.WARNING, file=files.alignments, step="profile", status="warning", reason="no base was counted")
    return covered


def _count(
    files: ProfileFiles, filters: InStrainFilters, scratch: Path, threads: int
) -> tuple[list[Genome], Counter, JudgedPairs]:
    """Read the file twice: to judge its pairs, and to count those that pass."""
    path = files.alignments
    opened = partial(open_alignments, path, (files.fasta,), scratch, threads)
    with ThreadPoolExecutor(1) as beside, opened() as stream:
        reading = beside.submit(read_genomes, files.fasta, files.stb or _one_genome(files, scratch), files.genes)
        facts = RecordFacts.read(path, stream)
        genomes, _ = reading.result()
    references = [genome.reference for genome in genomes]
    target = MappingTarget.of(references, sum(len(reference.bases) + 1 for reference in references))
    scaffolds = match_scaffolds(path, stream.contigs, target)
    pairs = facts.judge(scaffolds, len(target.scaffolds), filters)
    del facts
    only_quality = ReadFilters(0, filters.min_base_quality, 0, "all-mapped", remove_duplicates=False)
    counter = Counter(target, only_quality, scratch, collect_linkage=True)
    with opened() as stream:
        stream.add_flags(pairs.flags)
        AlignmentReader(path, stream, scaffolds, ReadSurvey(), scratch).count(counter.add, target.axis, threads)
    return genomes, counter, pairs


def _tables(
    genomes: list[Genome], counter: Counter, pairs: JudgedPairs, rules: InStrainRules, index: int
) -> Tables | None:
    if not (totals := counter.totals(index)).covered:
        return None
    assert counter.traces
    name, reference, genes = genomes[index].name, totals.reference, genomes[index].genes
    genome = InStrainGenome.of(name, reference, completed(genes.details, reference) if genes else [])
    first = int(counter.target.axis.starts.searchsorted(counter.target.offsets[index]))
    read_totals = pairs.totals(slice(first, first + len(reference.scaffolds)))
    return genome_tables(genome, totals.counts(), partial(counter.traces.links, index), rules, read_totals)


def _one_genome(files: ProfileFiles, scratch: Path) -> Path:
    """Write an stb that gives every scaffold to one genome, under inStrain's name for it."""
    lines = (f"{name}\tall_scaffolds\n" for name, _ in read_scaffolds(files.fasta))
    (stb := scratch / "all_scaffolds.stb").write_text("".join(lines), "utf-8")
    return stb
