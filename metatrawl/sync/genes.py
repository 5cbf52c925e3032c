"""Annotating the cache's genes: a BLAST search of each genome that has no current hits."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from metatrawl.blast.annotations import Annotations, commit_hits
from metatrawl.blast.chunks import Split
from metatrawl.blast.hits import best_hits
from metatrawl.blast.search import Search
from metatrawl.blast.settings import GeneSearch
from metatrawl.config.workflow import WorkflowConfig
from metatrawl.execution.calls import Launch, call_directly
from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.many import annotate_all, cached_genomes, worth_annotating
from metatrawl.io.fingerprints import stamp
from metatrawl.log import Progress, event, no_progress
from metatrawl.project.catalog import Project
from metatrawl.project.functions import Annotated
from metatrawl.sync.blast import searching

# Each has a copy of its genes in the store meanwhile. So many give a large cluster some hundreds of chunks.
_GENOMES_AT_ONCE = 200


@dataclass(frozen=True)
class Annotating:
    """Of the `genomes` asked for, those that are `pending` have no hits of this search for their present genes."""

    annotations: Annotations
    search: Search
    key: str
    cache: GenomeCache
    genomes: Sequence[str]
    pending: Sequence[str]

    @classmethod
    def plan(cls, db: Path, asked: GeneSearch, cache_dir: Path | None, genomes: Sequence[str]) -> Self:
        annotations = Annotations.read(project := Project.open(db))
        search, cache = annotations.search(asked), GenomeCache(cache_dir or project.locate(annotations.cache_dir))
        key, names = search.key(), cached_genomes(cache, genomes)
        names = names if genomes else worth_annotating(cache, names)
        pending = [name for name in names if not annotations.is_done(name, key, cache.genes(name))]
        return cls(annotations, search, key, cache, names, pending)

    def run(
        self, chunk_mb: float, config: WorkflowConfig, progress: Progress = no_progress, launch: Launch = call_directly
    ) -> dict[str, int]:
        """Commit each genome as it ends, and count the genomes by what happened to them."""
        if self.pending:
            self._search(chunk_mb, config, progress, launch)
        else:
            self.annotations.adopt(self.search, self.key, self.cache)
        return {"annotated": len(self.pending), "up_to_date": len(self.genomes) - len(self.pending)}

    def _search(self, chunk_mb: float, config: WorkflowConfig, progress: Progress, launch: Launch) -> None:
        project, done = self.annotations.project, 0
        with searching(self.search, config, project.store_folder / "annotating", launch) as searcher:
            self.annotations.adopt(self.search, searcher.key, self.cache)
            for start in range(0, len(self.pending), _GENOMES_AT_ONCE):
                annotate_all(self.cache, genomes := self.pending[start : start + _GENOMES_AT_ONCE], config.threads)
                files = {genome: self.cache.checked(genome, self.cache.genes(genome)) for genome in genomes}
                stamps = {genome: stamp(file) for genome, file in files.items()}  # before the files are read
                for genome, split in searcher.run(files, chunk_mb, no_progress):
                    _commit(project, genome, searcher.key, stamps[genome], split)
                    progress(done := done + 1, len(self.pending))


def _commit(project: Project, genome: str, key: str, genes_stamp: str, split: Split) -> None:
    from metatrawl.genomes.parsing import read_gene_ranges  # NumPy, which a run with nothing to do goes without
    from metatrawl.genomes.reference import Genes

    ranges = read_gene_ranges(split.query.file)
    hits = best_hits(split.lines(), {gene: last - first + 1 for gene, _, first, last in ranges})
    commit_hits(project, Annotated(genome, key, split.query.digest, genes_stamp, Genes.from_ranges(ranges).id), hits)
    event(genome=genome, step="annotate", status="done", genes=len(ranges), hits=len(hits))
