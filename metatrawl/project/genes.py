"""The genes of a project's genomes, with their strands, phases, genetic codes and products."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from metatrawl.errors import InputError, MetaTrawlError
from metatrawl.genomes.codons import completed
from metatrawl.genomes.gene_fasta import read_gene_fasta
from metatrawl.genomes.parsing import read_genomes
from metatrawl.genomes.reference import Gene, Genes
from metatrawl.project.catalog import Project, remembered
from metatrawl.project.sources import GenomeSources
from metatrawl.project.sql import LIVE_SAMPLES, Connection


class ProjectGenes:
    """Reads genes from the store, and makes up for what it lacks from the genes' own file or from the sequence."""

    def __init__(self, project: Project) -> None:
        self._project, self._store = project, project.store

    def of(self, genome: str) -> list[Gene]:
        """The genes that the genome's latest sample has, by scaffold and position."""
        with self._project.read() as connection:
            latest = latest_genes(connection, genome)
        if not latest:
            raise InputError(f"{self._project.path} has no sample with genes of a genome named {genome}")
        return self.stored(*latest[0])

    def stored(self, genome: str, reference_id: str, genes_id: str) -> list[Gene]:
        """The genes with these ids, in the order of `Store.genes`."""
        genes = self._store.genes(genes_id)
        ranges = zip(genes.names, genes.scaffolds, genes.first.tolist(), genes.last.tolist(), strict=True)
        stated = self._stated(genome, genes_id, self._store.gene_details(genes_id))
        return completed(stated or [Gene(*row) for row in ranges], self._store.reference(reference_id))

    def products(self, genome: str, genes_id: str) -> dict[str, str]:
        """The product of each gene whose annotation names one."""
        if not (kept := self._store.gene_details(genes_id)):  # 2.0.0 read no annotations
            return {}
        return {gene.name: gene.product for gene in self._stated(genome, genes_id, kept) if gene.product}

    def _stated(self, genome: str, genes_id: str, kept: Sequence[Gene]) -> Sequence[Gene]:
        """What the genes' file says of them, if that is known.

        The file itself is read if the store has not `kept` this, as in 2.0.0, or if the file has changed since.
        """
        reference, cache = self._sources.reference, self._sources.cache
        file = (reference.genes or reference.fasta) if reference else cache.genes(genome)
        with suppress(MetaTrawlError, OSError):  # a project can be read without its cache or reference
            if not kept or _written_at(file) > _written_at(self._store.path("genes", genes_id)):
                present = self._of_reference.get(genome) if reference else self._of_cache(genome)
                if present is not None and present.id == genes_id:
                    return present.details
        return kept

    def _of_cache(self, genome: str) -> Genes:
        cache = self._sources.cache
        return Genes.from_genes(read_gene_fasta(cache.checked(genome, cache.genes(genome))))

    @cached_property
    def _of_reference(self) -> dict[str, Genes | None]:
        assert self._sources.reference
        return {genome.name: genome.genes for genome in read_genomes(*self._sources.reference.files)[0]}

    @cached_property
    def _sources(self) -> GenomeSources:
        with self._project.read() as connection:
            return GenomeSources.from_settings(self._project, remembered(connection))


def latest_genes(connection: Connection, genome: str | None) -> list[tuple[str, str, str]]:
    """Return each genome that has genes, or just this one, with the reference_id and genes_id of its latest sample."""
    query = f"""
        SELECT DISTINCT ON (genome) genome, reference_id, genes_id
        FROM {LIVE_SAMPLES} JOIN sample_genomes USING (sample_id)
        WHERE genes_id IS NOT NULL AND reference_id IS NOT NULL AND coalesce(genome = ?, true)
        ORDER BY genome, s.updated_at DESC, sample_id
    """
    return connection.execute(query, [genome]).fetchall()


def _written_at(path: Path) -> int:
    return path.stat().st_mtime_ns
