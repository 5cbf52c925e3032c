"""Writing samples as ZipStrain bundles."""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from metatrawl.errors import InputError
from metatrawl.genomes.reference import BASES, Genes
from metatrawl.interchange.bundle import MANIFEST_COLUMNS, Bundle, provenance_beside
from metatrawl.interchange.bundle_folder import BundleFolder
from metatrawl.interchange.provenance import provenance_text
from metatrawl.io.files import published
from metatrawl.project.catalog import Project
from metatrawl.project.gene_stats import gene_stats_of_sample
from metatrawl.project.profiles import SampleProfile, read_profile
from metatrawl.query.positions import WINDOW_CELLS, Positions, require_counts
from metatrawl.store.gene_stats import GeneStatsFiles
from metatrawl.store.store import Store

_TEXT = pa.dictionary(pa.uint32(), pa.string())
_PROFILE = pa.schema(
    dict.fromkeys(("chrom", "genome", "gene"), _TEXT)
    | dict.fromkeys(("pos", *BASES), pa.int32())
    | {"ref_base_bitmask": pa.uint8()}
)
_REAL, _WHOLE = pa.float64(), pa.int64()
_GENOME_STATS = pa.schema({
    "genome": pa.string(), "coverage": _REAL, "coverage_median": _REAL, "coverage_std": _REAL, "breadth": _REAL,
    "genome_length": _WHOLE, "gap_mean": _REAL, "gap_std": _REAL, "5x_cov_sites": _WHOLE, "heterogeneity": _REAL,
    "ber": _REAL, "fug": _REAL, "reads_mapped": _WHOLE, "ref_ani": _REAL, "conANI_reference": _REAL,
    "SNS_count": _WHOLE, "SNV_count": _WHOLE,
})  # fmt: skip
_GENE_STATS = pa.schema({
    "genome": pa.string(), "gene": pa.string(), "length": _WHOLE, "breadth": _REAL, "coverage": _REAL, "ref_ani": _REAL,
})  # fmt: skip


def write_bundle(store: Store, profile: SampleProfile, folder: BundleFolder) -> Bundle:
    """Write error-filtered counts, statistics and provenance."""
    require_counts(profile.sample_id, profile.provenance)
    with folder.replacing(profile.sample_id) as staged:
        assert staged.gene_stats_file and staged.sylph_abundance_file
        with published(staged.profile_file) as partial:
            _write_positions(store, profile, partial)
        _write_statistics(profile.genome_stats, _GENOME_STATS, staged.genome_stats_file)
        _write_statistics(profile.gene_stats, _GENE_STATS, staged.gene_stats_file)
        abundances = [] if profile.sylph_abundance is None else profile.sylph_abundance.to_pylist()
        columns = ("genome", "accession", "abundance")
        _write_text(
            staged.sylph_abundance_file, [columns, *([row.get(c) for c in columns] for row in abundances)], "\t"
        )
        if text := provenance_text(profile):
            with published(provenance_beside(staged.profile_file)) as partial:
                partial.write_text(text)
    bundle = Bundle.in_folder(folder.path, profile.sample_id)
    return bundle if text else replace(bundle, provenance_file=None)


def write_manifest(bundles: Sequence[Bundle], path: Path) -> None:
    """List the bundles' files by their full paths, which upstream's `profiles add` and ours read alike."""
    rows = [[b.run_id, *(getattr(b, column).absolute() for column in MANIFEST_COLUMNS[1:])] for b in bundles]
    _write_text(path, [MANIFEST_COLUMNS, *rows], ",")


def load_profile(project: Project, sample_id: str) -> SampleProfile:
    """Return a complete sample as it was committed, or refuse its name."""
    with project.read() as connection:
        if not (profile := read_profile(connection, sample_id)):
            raise InputError(f"{project.path} has no complete sample {sample_id}")
        return replace(profile, gene_stats=gene_stats_of_sample(connection, GeneStatsFiles(project.store), sample_id))


def _write_positions(store: Store, profile: SampleProfile, path: Path) -> None:
    scaffolds = sorted(
        (name, slot, index)
        for slot, genome in enumerate(profile.file.genomes)
        for index, name in enumerate(store.reference(genome.reference_id).scaffolds)
    )
    # Without the Arrow schema, readers see the dictionary columns as plain text.
    with pq.ParquetWriter(
        path,
        _PROFILE,
        compression="zstd",
        store_schema=False,
        use_dictionary=[name for name in _PROFILE.names if name != "pos"],
        column_encoding={"pos": "DELTA_BINARY_PACKED"},
    ) as writer:
        waiting: list[pa.RecordBatch] = []
        rows = 0
        for batch in _sorted_batches(store, profile, scaffolds):
            waiting.append(batch)
            if (rows := rows + len(batch)) >= WINDOW_CELLS // 2:
                writer.write_table(pa.Table.from_batches(waiting).unify_dictionaries())
                waiting, rows = [], 0
        if waiting:
            writer.write_table(pa.Table.from_batches(waiting).unify_dictionaries())
        # Where genomes share a scaffold name, its positions start again.
        if len({name for name, _, _ in scaffolds}) == len(scaffolds):
            writer.add_key_value_metadata({"zipstrain_sorted_by": "chrom,pos"})


def _sorted_batches(
    store: Store, profile: SampleProfile, scaffolds: list[tuple[str, int, int]]
) -> Iterator[pa.RecordBatch]:
    """Yield rows by scaffold name. Genomes may alternate, so each stays decoded until its last scaffold."""
    unwritten = Counter(slot for _, slot, _ in scaffolds)
    decoded: dict[int, _GenomeRows] = {}
    for slot, group in groupby(scaffolds, key=lambda scaffold: scaffold[1]):
        indices = [index for _, _, index in group]
        if slot not in decoded:
            decoded[slot] = _GenomeRows(store, profile, slot)
        yield from decoded[slot].batches(indices[0], indices[-1])
        unwritten[slot] -= len(indices)
        if not unwritten[slot]:
            del decoded[slot]


class _GenomeRows:
    def __init__(self, store: Store, profile: SampleProfile, slot: int) -> None:
        stored = profile.file.genomes[slot]
        counts = store.counts(str(profile.file.path), stored)
        genes = store.genes(stored.genes_id) if stored.genes_id else Genes.from_ranges([])
        self._positions = Positions.of(counts, profile.provenance.error_model)
        self._reference = counts.reference
        self._genome = pa.array([stored.genome])
        self._scaffolds = pa.array(counts.reference.scaffolds)
        # Entry 0 is no gene: it starts before every cell and holds none.
        self._genes = pa.array(["NA", *genes.names])
        self._gene_starts, self._gene_stops = (np.concatenate([[-1], ends]) for ends in genes.cells(counts.reference))

    def batches(self, first: int, last: int) -> Iterator[pa.RecordBatch]:
        starts = self._reference.starts
        for rows in self._positions.windows(starts[first], starts[last] + self._reference.lengths[last]):
            # ZipStrain's label: the latest gene to start, if it has not ended.
            gene = np.searchsorted(self._gene_starts, rows.cells, side="right") - 1
            gene *= rows.cells < self._gene_stops[gene]
            texts = (rows.scaffolds(), self._scaffolds), (np.zeros(len(rows)), self._genome), (gene, self._genes)
            columns = [pa.DictionaryArray.from_arrays(codes.astype(np.uint32), names) for codes, names in texts]
            columns += [rows.pos().astype(np.int32), *(rows.base_counts(base, np.int32) for base in range(4))]
            yield pa.record_batch([*columns, rows.ref_base_bitmask()], schema=_PROFILE)


def _write_statistics(table: pa.Table | None, schema: pa.Schema, path: Path) -> None:
    table = schema.empty_table() if table is None else table
    columns = [table[name] if name in table.schema.names else pa.nulls(len(table)) for name in schema.names]
    with published(path) as partial:
        pq.write_table(pa.table(columns, schema=schema), partial, compression="zstd")


def _write_text(path: Path, rows: Sequence[Sequence[object]], separator: str) -> None:
    with published(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator, lineterminator="\n").writerows(rows)
