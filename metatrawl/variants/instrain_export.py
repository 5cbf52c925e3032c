"""A project's samples as inStrain's tables."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from metatrawl.io.files import file_name
from metatrawl.log import event, left_out
from metatrawl.process.parallel import ordered_map
from metatrawl.project.profiles import GenomeProfile
from metatrawl.variants.cohorts import GenomeCohort, has_raw_reads, is_isolate
from metatrawl.variants.exporting import Export
from metatrawl.variants.instrain_settings import InStrainRules
from metatrawl.variants.instrain_sites import InStrainGenome
from metatrawl.variants.instrain_tables import TableDrafts, Tables, genome_tables, room_for_drafts
from metatrawl.variants.linked import ProjectLinks

_NEED_ALL_COUNTS = ("nucl_diversity", "nucl_diversity_rarefied")


def write_instrain(cohorts: Iterable[GenomeCohort], export: Export) -> Iterator[Path]:
    """Write a folder of four tables for each sample that has counts, and yield each folder."""
    rules = InStrainRules(**{name: value for name, value in vars(export.alleles).items() if value is not None})
    links, isolates = None, set()
    drafts: dict[str, TableDrafts] = {}
    with room_for_drafts(export.folder) as scratch:
        for cohort in cohorts:
            links = links or ProjectLinks(cohort.project)
            isolates |= {profile.sample_id for profile in cohort.profiles if is_isolate(profile)}
            profiles = [profile for profile in cohort.profiles if not is_isolate(profile)]
            genome = InStrainGenome.of(cohort.genome, cohort.reference, cohort.genes)
            described = ordered_map(partial(_tables, cohort, genome, links, rules), profiles, export.threads, depth=1)
            for profile, tables in zip(profiles, described, strict=True):
                if (sample := profile.sample_id) not in drafts:
                    drafts[sample] = TableDrafts.begin(scratch / str(len(drafts)))
                    if "linkage.tsv" not in tables:
                        reason = f"its linkage.tsv has no rows: {links.why_not(profile)}"
                        event(logging.WARNING, sample=sample, step="export", status="warning", reason=reason)
                drafts[sample].add(tables)
        for sample in sorted(isolates):
            left_out("an isolate has no depth, which inStrain's tables need", sample=sample)
        for sample, draft in sorted(drafts.items()):
            draft.publish(folder := export.folder / file_name(sample))
            yield folder


def _tables(
    cohort: GenomeCohort, genome: InStrainGenome, links: ProjectLinks, rules: InStrainRules, profile: GenomeProfile
) -> Tables:
    if model := profile.provenance.error_model:
        rules = replace(rules, error_rate=model.error_rate)
    find_links = (lambda _: links.of(profile)) if links.has(profile) else None
    tables = genome_tables(genome, cohort.counts(profile), find_links, rules, read_totals={})
    if has_raw_reads(profile):
        return tables
    return {name: table.drop(_NEED_ALL_COUNTS, strict=False) for name, table in tables.items()}
