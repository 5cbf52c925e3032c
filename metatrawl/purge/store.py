"""Erasing samples' counts, gene statistics, linkage and sketches."""

from pathlib import Path

from metatrawl.errors import DamagedFileError
from metatrawl.io.files import sweep
from metatrawl.project.catalog import Project
from metatrawl.project.erasing import Traces
from metatrawl.purge.account import Purged
from metatrawl.store.gene_stats import GeneStatsFiles
from metatrawl.store.linkage import LinkageFiles
from metatrawl.store.sketches import Sketches


def erase_counts(project: Project, traces: Traces, purged: Purged) -> None:
    """A killed run may have left a file that the catalog never named, so all but the other samples' are looked into."""
    sweep(project.store_folder)
    for path in sorted(set(project.store.files("profiles")) - traces.counts_of_others):
        if path in traces.counts or _is_purged(project, path, purged):
            path.unlink(missing_ok=True)
            purged.erased.append(f"the counts in {path}")
    for name in purged.samples:
        for file in GeneStatsFiles(project.store).of_sample(name):
            (project.store_folder / file).unlink(missing_ok=True)
            purged.erased.append(f"the gene statistics in {project.store_folder / file}")
        purged.erased.extend(f"the linkage in {path}" for path in LinkageFiles(project.store_folder).remove(name))
        purged.erased.extend(f"the sketch of reads in {path}" for path in Sketches(project.store_folder).remove(name))


def samples_of_unnamed_counts(project: Project, traces: Traces) -> set[str]:
    """The samples that have a file in the store which the catalog does not name."""
    return project.store.samples_of(set(project.store.files("profiles")) - traces.counts - traces.counts_of_others)


def _is_purged(project: Project, path: Path, purged: Purged) -> bool:
    try:
        return project.store.sample_of(path) in purged.samples
    except DamagedFileError:
        purged.left.append(f"{path}, which belongs to no sample and cannot be read")
        return False
