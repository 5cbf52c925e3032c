"""Making the rows that a damaged catalog has lost again from the store, and saying what the store cannot give."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace

import pyarrow as pa

from metatrawl.errors import DamagedFileError
from metatrawl.genomes.reference import Genes
from metatrawl.profile.specs import Counted
from metatrawl.profile.summary import summarise
from metatrawl.project import mending
from metatrawl.project.catalog import Connection
from metatrawl.project.gene_stats import PARTS, add_parts, forget_parts, parts_of_sample
from metatrawl.project.mending import GENE_ROWS
from metatrawl.project.profiles import ReadTotals
from metatrawl.project.salvage import PartialRow
from metatrawl.store.gene_stats import GeneStatsFiles
from metatrawl.store.records import StoredGenome
from metatrawl.store.store import Store
from metatrawl.verify.originals import Originals
from metatrawl.verify.problems import listed, setting_aside

_OF_READS = {"reads_mapped", "gap_mean", "gap_std", "fug"}

_AGAIN = "`runs retry --include-complete` and sync-profile make them again from the reads."
_NO_SPACING = f"Lost for {{}}: values of reads_mapped, gap_mean, gap_std or fug, which are now empty. {_AGAIN}"
_NO_ABUNDANCES = (
    f"Lost for {{}}: sylph's abundances, in whole or in part. Such a genome fails --min-sylph-abundance. {_AGAIN}"
)
_NO_INPUTS = "Lost for {}: the record of the files that they were profiled from."
_NO_GENES = f"Lost for {{}}: which genes were used, if any, and so their statistics. {_AGAIN}"
_NOT_AS_IMPORTED = (
    "Lost for {}: imported statistics. Where the counts and their whole reference are known, they were estimated from "
    "those. To get the imported values back, run `profiles add` or `migrate` as before."
)
_NO_COUNTS = "The counts of {} cannot be read either. They are pending, to be profiled or imported again."


class Remaker:
    """Works on a new catalog that holds the whole rows of the old one. `partial` has what is left of the others."""

    def __init__(
        self, connection: Connection, store: Store, originals: Originals, partial: Mapping[str, Sequence[PartialRow]]
    ) -> None:
        self._connection, self._store, self._originals, self._partial = connection, store, originals, partial
        self._gene_files = GeneStatsFiles(store)
        self._losses: dict[str, set[str]] = defaultdict(set)

    def remake(self, threads: int) -> list[str]:
        """Fill every gap that the store can fill, and return a sentence on each kind of loss."""
        for table in ("genome_stats", "sylph_abundance"):
            mending.insert_partial_rows(self._connection, table, self._partial.get(table, ()))
        listed_again = self._list_imported_parts_again() if PARTS in self._partial else set()
        if "sample_genomes" in self._partial:
            self._list_genomes_again()
        in_genomes = self._samples_with_gaps("genome_stats")
        in_genes = self._samples_with_gaps(PARTS) - listed_again | self._samples_with_gaps(GENE_ROWS)
        for sample_id in sorted(in_genomes | in_genes):
            try:
                self._summarise_again(sample_id, sample_id in in_genomes, sample_id in in_genes, threads)
            except DamagedFileError:
                self._give_up(sample_id)
        self._losses[_NO_SPACING] = self._samples_with_gaps_in_spacing(in_genomes)
        self._losses[_NO_ABUNDANCES] = self._samples_with_gaps("sylph_abundance")
        if "sylph_abundance" in self._partial:
            mending.list_screened_genomes(self._connection)
        self._losses[_NO_INPUTS] = self._samples_with_gaps("profile_inputs")
        mending.mark_for_import(self._connection, sorted(self._losses[_NOT_AS_IMPORTED]))
        return [loss.format(listed(sorted(samples))) for loss, samples in self._losses.items() if samples]

    def _samples_with_gaps(self, table: str) -> set[str]:
        rows = self._partial.get(table, ())
        samples = {row["sample_id"] for row in rows if "sample_id" in row} - self._losses[_NO_COUNTS]
        if any("sample_id" not in row for row in rows):
            table = PARTS if table == GENE_ROWS else table  # those rows have been moved
            gene_counts = self._gene_counts() if table == PARTS else {}
            samples |= mending.samples_lacking_rows(self._connection, table, gene_counts)
        return samples

    def _gene_counts(self) -> dict[str, int]:
        """Count the genes of each set. Unreadable ones count as too many, so that their samples are looked at."""
        counts = dict.fromkeys(mending.genes_in_use(self._connection), 1 << 62)
        for genes_id in counts:
            with suppress(DamagedFileError):
                counts[genes_id] = len(self._store.genes(genes_id))
        return counts

    def _samples_with_gaps_in_spacing(self, samples: set[str]) -> set[str]:
        rows, needed = self._partial.get("genome_stats", ()), _OF_READS | {*mending.KEYS["genome_stats"]}
        if all("sample_id" in row for row in rows):
            samples = {row["sample_id"] for row in rows if not row.keys() >= needed}
        return samples - self._losses[_NO_COUNTS] - self._losses[_NOT_AS_IMPORTED]

    def _summarise_again(self, sample_id: str, of_genomes: bool, of_genes: bool, threads: int) -> None:
        file, provenance = mending.profile_of(self._connection, sample_id)
        for genome in file.genomes:
            self._mend_store("references", genome.genome, genome.reference_id)
            self._mend_store("genes", genome.genome, genome.genes_id)
        if provenance.counts_kind != "raw":
            self._losses[_NOT_AS_IMPORTED].add(sample_id)
            # A reference that was pieced together from imports may be shorter than the genome.
            whole = [genome for genome in file.genomes if not self._store.reference(genome.reference_id).partial]
            file = replace(file, genomes=tuple(whole) if provenance.counts_kind == "filtered" else ())
        counted = Counted(sample_id, self._store.folder, file, provenance, ReadTotals(), defaultdict(dict))
        profile = summarise(counted, provenance.error_model, threads)
        if of_genomes and profile.genome_stats:
            mending.fill_gaps(self._connection, "genome_stats", sample_id, profile.genome_stats)
        if of_genes and (genes := profile.gene_stats):
            if provenance.counts_kind != "raw":
                with suppress(DamagedFileError):
                    kept = self._gene_files.read_all(parts_of_sample(self._connection, sample_id))
                    genes = mending.filled_gene_stats(self._connection, kept, genes)
            mending.replace_gene_stats(self._connection, self._gene_files, sample_id, genes)

    def _list_imported_parts_again(self) -> set[str]:
        """Imported gene statistics cannot be computed, but their files list their parts. Return the samples."""
        listed_again = set()
        named = {row["file"] for row in self._partial[PARTS] if "file" in row}
        for sample_id in mending.imported_samples(self._connection):
            files = self._gene_files.of_sample(sample_id)
            own = named.union(part.file for part in parts_of_sample(self._connection, sample_id)).intersection(files)
            if len(files := list(own or files)) == 1:  # a killed import may have left another
                with suppress(DamagedFileError):
                    parts = self._gene_files.list_parts(sample_id, files[0])
                    forget_parts(self._connection, [sample_id])
                    add_parts(self._connection, parts)
                    listed_again.add(sample_id)
        return listed_again

    def _list_genomes_again(self) -> None:
        """Make the lost rows of sample_genomes from the samples' files, which say all but which genes were used."""
        known = [row for row in self._partial["sample_genomes"] if row.keys() >= {"sample_id", "genome", "genes_id"}]
        genes_ids = {(row["sample_id"], row["genome"]): row["genes_id"] for row in known}
        for sample_id, (file, listed_genomes) in mending.samples_with_counts(self._connection).items():
            try:
                if self._store.count_genomes(file) > listed_genomes:
                    self._list_genomes_of(sample_id, file, genes_ids)
            except DamagedFileError:
                self._give_up(sample_id)

    def _list_genomes_of(self, sample_id: str, file: str, genes_ids: Mapping[tuple[str, str], str | None]) -> None:
        listed_slots = {genome.slot for genome in mending.profile_of(self._connection, sample_id)[0].genomes}
        rows = []
        for genome in self._store.list_genomes(file, sample_id):
            if genome.slot not in listed_slots:
                self._mend_store("references", genome.genome, genome.reference_id)
                key = sample_id, genome.genome
                genes_id = genes_ids[key] if key in genes_ids else self._find_genes(sample_id, genome)
                rows.append(asdict(replace(self._store.measured(file, genome), genes_id=genes_id)))
        mending.fill_gaps(self._connection, "sample_genomes", sample_id, pa.Table.from_pylist(rows))

    def _find_genes(self, sample_id: str, genome: StoredGenome) -> str | None:
        """Find the stored genes that the sample's statistics describe or, failing that, that go with its genome."""
        parts, described = parts_of_sample(self._connection, sample_id, genome.genome), []
        if parts and parts[0].genes_id:
            return parts[0].genes_id
        if not parts and not self._partial.keys() & {PARTS, GENE_ROWS}:
            return None
        with suppress(DamagedFileError):
            described = [(row["gene"], row["length"]) for row in self._gene_files.read_all(parts).to_pylist()]
        reference = self._store.reference(genome.reference_id)
        for genes_id in self._likely_genes(genome, any_stored=bool(described)):
            self._mend_store("genes", genome.genome, genes_id)
            with suppress(DamagedFileError):
                genes = self._store.genes(genes_id)
                if {*genes.scaffolds} <= {*reference.scaffolds} and _include(genes, described):
                    return genes_id
        self._losses[_NO_GENES].add(sample_id)
        return None

    def _likely_genes(self, genome: StoredGenome, any_stored: bool) -> Iterator[str]:
        yield from mending.genes_in_use(self._connection, genome.reference_id)
        if (original := self._originals.find(genome.genome, genome.reference_id)) and (genes := original[1].genes):
            yield from [genes.id] if self._store.path("genes", genes.id).exists() else []
        if any_stored:
            yield from (path.stem for path in self._store.files("genes"))

    def _mend_store(self, kind: str, genome: str, content_id: str | None) -> None:
        """Write a damaged reference or set of genes again from its original, so that no counts are lost for it."""
        if not content_id:
            return
        try:
            self._store.check(kind, content_id)
        except DamagedFileError:
            if original := self._originals.find(genome, content_id):
                setting_aside(self._store.path(kind, content_id))()
                self._store.add_genome(original[1])

    def _give_up(self, sample_id: str) -> None:
        mending.make_pending(self._connection, sample_id)
        for samples in self._losses.values():
            samples.discard(sample_id)
        self._losses[_NO_COUNTS].add(sample_id)


def _include(genes: Genes, described: Sequence[tuple[str, int | None]]) -> bool:
    """Tell whether there is a gene of each of these names, and of that length where it is known."""
    known = {*zip(genes.names, (genes.last - genes.first + 1).tolist(), strict=True)}
    return {*described} <= known | {(name, None) for name in genes.names}
