"""ZipStrain's four layouts: allele masks or counts, dense or sparse, with bases in the order A, T, C, G."""

import hashlib
import threading
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from metatrawl.errors import FormatVersionError, InputError
from metatrawl.genomes.reference import UNKNOWN, Genes, Genome, Reference
from metatrawl.matrix.base import HEADER, Header, Matrix, reading
from metatrawl.matrix.output import writing
from metatrawl.matrix.rows import BASE_BITS, MatrixRow, allele_bytes
from metatrawl.matrix.settings import FILTERS, StorageMode
from metatrawl.store.counts import GenomeCounts

FORMAT_VERSION = 1
SEMANTICS = {"bitmask": "packed_allele_presence_after_cov_filter", "counts": "allele_counts_after_cov_filter"}

_LAYOUTS: dict[tuple[StorageMode, bool], str] = {
    ("bitmask", False): "per_genome_sample_major_bitmask_hdf5",
    ("counts", False): "per_genome_sample_major_dense_matrix_hdf5",
    ("bitmask", True): "per_genome_sample_major_sparse_bitmask_hdf5",
    ("counts", True): "per_genome_sample_major_sparse_indices_matrix_hdf5",
}
_OUR_BASE_OF_THEIRS, _THEIR_BASE_OF_OURS = [0, 3, 1, 2], [0, 2, 3, 1]
_MASK_BITS = np.arange(256)[:, None] >> np.arange(4) & 1
_OUR_MASK = (_MASK_BITS @ BASE_BITS[_OUR_BASE_OF_THEIRS]).astype(np.uint8)
_THEIR_MASK = (_MASK_BITS @ BASE_BITS[_THEIR_BASE_OF_OURS]).astype(np.uint8)
_FIRST_BASE = _MASK_BITS.argmax(axis=1).astype(np.uint8)
_CHUNK = 1 << 20
# Reads that map to a genome differ from each other at far fewer cells than this.
_CELLS_PER_SITE = 8


class CountOverflowError(InputError):
    """A count does not fit the matrix's integers."""


class ZipStrainMatrix(Matrix):
    """A matrix in one of ZipStrain's layouts.

    It has no reference, so a cell takes a base of the first row that covers it.
    """

    def __init__(self, path: Path, file: h5py.File, genome: str | None) -> None:
        super().__init__(path, file)
        _require_known_layout(path, file)
        metadata = file["metadata"].attrs
        self.layout = metadata["layout"]
        mode, self._sparse = {name: kind for kind, name in _LAYOUTS.items()}[self.layout]
        genomes = dict(zip(self._column("genomes/genome"), self._column("genomes/genome_idx"), strict=True))
        if len(genomes) > 1 and genome not in genomes:
            raise InputError(f"{path} holds several genomes. Choose one with --genome: {', '.join(genomes)}")
        genome = genome if len(genomes) > 1 and genome else next(iter(genomes))
        samples = self._column("samples/sample_name")[: file.attrs.get("metatrawl_committed_sample_count")]
        # Upstream may have appended to a file of ours, which is then no longer ours.
        if HEADER not in file or (header := Header.read(file)).samples != samples:
            filters = {name: float(value) for name in FILTERS if (value := metadata.get(f"metatrawl_{name}"))}
            min_cov, written_at = int(metadata["coverage_filter_min_cov"]), path.stat().st_mtime
            header = Header(genome, samples, None, min_cov, mode, [], genomes[genome], written_at, filters)
        self.header = replace(header, presence_only=samples) if mode == "bitmask" else header
        self._values = file[f"matrices/{self.header.genome_idx}"]
        self._learning = threading.Lock()

    @cached_property
    def axis(self) -> Genome:
        with reading(self.path):
            scaffolds = self._of_genome("genome_scaffolds", "axis_start", "chrom", "vector_length", "min_pos")
            starts, names, lengths, firsts = zip(*sorted(scaffolds), strict=True)
            bases = np.full(sum(lengths) + len(lengths) - 1, UNKNOWN, np.uint8)
            reference = Reference(names, np.array(lengths, np.int64), bases, partial=True)
            if reference.starts.tolist() != list(starts) or set(firsts) != {1}:
                raise InputError(f"{self.path} does not hold whole scaffolds with one cell between them")
            before = {name: start - 1 for name, start in zip(names, starts, strict=True)}
            rows = self._of_genome("genes", "gene", "chrom", "axis_start", "axis_end") if "genes" in self._file else []
            ranges = [(gene, chrom, start - before[chrom], end - before[chrom]) for gene, chrom, start, end in rows]
            if any(not 1 <= first <= last <= lengths[reference.scaffold_index[s]] for _, s, first, last in ranges):
                raise ValueError("a gene lies outside its scaffold")
        self._their_bases = np.zeros(len(bases), np.uint8)
        return Genome(self.header.genome, reference, Genes.from_ranges(ranges) if ranges else None)

    @property
    def most_sites(self) -> int:
        return len(self.axis.reference.bases) // _CELLS_PER_SITE

    def key(self, index: int) -> str:
        if self.header.keys is not None:
            return self.header.keys[index]
        return hashlib.sha256(self._dense(index).data).hexdigest()[:32]

    def row(self, index: int, *, with_depth: bool = False) -> MatrixRow:
        values = self._dense(index)
        masks = values if values.ndim == 1 else _masks_of_counts(values)
        covered, sites = np.packbits(masks, bitorder="little"), self._sites(masks)
        if values.ndim == 1:
            return MatrixRow(covered, sites, _OUR_MASK[masks[sites]] * np.uint8(17))
        site_counts = np.ascontiguousarray(values[sites][:, _THEIR_BASE_OF_OURS], np.uint32)
        depth = values.sum(axis=1, dtype=np.uint32) if with_depth else None
        return MatrixRow(covered, sites, allele_bytes(site_counts), site_counts, depth)

    def _sites(self, masks: NDArray[np.uint8]) -> NDArray[np.uint32]:
        """The cells where a row is not just the axis's base. A cell that no earlier row covered gets its base first."""
        bases, theirs = self.axis.reference.bases, self._their_bases
        with self._learning:
            sites = np.flatnonzero((masks != theirs) & (masks != 0))
            new = sites[theirs[sites] == 0]
            bases[new] = _FIRST_BASE[_OUR_MASK[masks[new]]]
            theirs[new] = _THEIR_MASK[BASE_BITS[bases[new]]]
        return sites[masks[sites] != theirs[sites]].astype(np.uint32)

    def _dense(self, index: int) -> NDArray:
        with self._learning:
            cells = len(self.axis.reference.bases)
        shape = (cells,) if self.header.storage_mode == "bitmask" else (cells, 4)
        with reading(self.path):
            if not self._sparse:
                return self._values[index].reshape(shape)
            start, end = self._values["indptr"][index : index + 2]
            dense = np.zeros(shape, self._values["values"].dtype)
            dense.ravel()[self._values["indices"][start:end]] = self._values["values"][start:end]
            return dense

    def _column(self, name: str) -> list[Any]:
        dataset = self._file[name]
        return (dataset.asstr() if h5py.check_string_dtype(dataset.dtype) else dataset)[:].tolist()

    def _of_genome(self, table: str, *columns: str) -> list[tuple[Any, ...]]:
        rows = zip(*(self._column(f"{table}/{column}") for column in ("genome_idx", *columns)), strict=True)
        return [row[1:] for row in rows if row[0] == self.header.genome_idx]


def _require_known_layout(path: Path, file: h5py.File) -> None:
    """ZipStrain 2 calls its matrices internal, and describes no format for them."""
    version = file.attrs["zipstrain_hdf5_version"]
    if str(version) != str(FORMAT_VERSION):
        found = f"format version {version}"
    elif file["metadata"].attrs["layout"] not in _LAYOUTS.values():
        found = f"the layout {file['metadata'].attrs['layout']}"
    elif "genes/gene_id" in file:
        found = "numbered genes"
    else:
        return
    raise FormatVersionError(
        f"{path} has {found}, so is a matrix of ZipStrain 2 or later. This release reads those of ZipStrain 1. "
        "Import the samples' bundles, and build it again with: matrix sync-build"
    )


def _masks_of_counts(counts: NDArray[np.integer]) -> NDArray[np.uint8]:
    seen = (counts > 0).view("<u4").ravel()
    return ((seen | seen >> 7 | seen >> 14 | seen >> 21) & 15).astype(np.uint8)


def write_zipstrain(
    path: Path, header: Header, axis: Genome, rows: Iterable[MatrixRow], sparse: bool, dtype: str
) -> None:
    """Write a matrix that ZipStrain can read. `dtype` is that of counts; masks are always bytes."""
    header = replace(header, genome_idx=0)
    dtype = "uint8" if header.storage_mode == "bitmask" else dtype
    with writing(path, (_values(row, axis.reference, dtype) for row in rows)) as (file, values):
        (_write_sparse if sparse else _write_dense)(file, values)
        _write_samples(file, header.samples)
        _write_axis(file, axis)
        file.create_group("metadata").attrs.update(
            layout=_LAYOUTS[header.storage_mode, sparse],
            storage_mode=header.storage_mode,
            matrix_dtype=dtype,
            count_dtype=dtype,
            matrix_value_semantics=SEMANTICS[header.storage_mode],
            coverage_filter_min_cov=str(header.min_cov),
            genome_scope=header.genome,
            has_gene_ranges=str(int(bool(axis.genes))),
            separator_rows_between_scaffolds="1",
            input_format="hdf5",
            **{f"metatrawl_{name}": str(header.recipe.get(name) or "") for name in FILTERS},
        )
        header.write(file)


def _values(row: MatrixRow, reference: Reference, dtype: str) -> NDArray:
    if dtype == "uint8":
        return _THEIR_MASK.take(row.dense_alleles(reference.bases))
    assert row.depth is not None and row.site_counts is not None
    counts = GenomeCounts(reference, row.depth, row.sites.astype(np.int64), row.site_counts).dense()
    if (deepest := counts.max()) > np.iinfo(dtype).max:
        raise CountOverflowError(f"A count of {deepest} does not fit --count-dtype {dtype}; give uint32 or auto")
    return counts.astype(dtype).take(_OUR_BASE_OF_THEIRS, axis=1)


def _append(file: h5py.File, name: str, values: NDArray, chunks: tuple[int, ...]) -> None:
    if name not in file:
        shape = values.shape[1:]
        file.create_dataset(name, (0, *shape), values.dtype, maxshape=(None, *shape), chunks=chunks, fletcher32=True)
    dataset = file[name]
    start = len(dataset)
    dataset.resize(start + len(values), axis=0)
    dataset[start:] = values


def _write_dense(file: h5py.File, rows: Iterable[NDArray]) -> None:
    for values in rows:
        _append(file, "matrices/0", values[None], (1, *values.shape))


def _write_sparse(file: h5py.File, rows: Iterable[NDArray]) -> None:
    ends = [0]
    for values in rows:
        indices, chunks = np.flatnonzero(values), (min(values.size, _CHUNK),)
        _append(file, "matrices/0/indices", indices, chunks)
        _append(file, "matrices/0/values", values.ravel()[indices], chunks)
        ends.append(ends[-1] + len(indices))
    _write_table(file, "matrices/0", indptr=ends)


def _write_table(file: h5py.File, name: str, **columns: Sequence[int] | Sequence[str] | NDArray) -> None:
    for column, values in columns.items():
        checked = not isinstance(values[0], str)  # HDF5 has no checksum for text of variable length
        dtype = np.int64 if checked else h5py.string_dtype()
        file.create_dataset(f"{name}/{column}", data=list(values), dtype=dtype, maxshape=(None,), fletcher32=checked)


def _write_samples(file: h5py.File, samples: list[str]) -> None:
    _write_table(file, "samples", sample_idx=range(len(samples)), sample_name=samples)
    _write_table(file, "samples", required_sample_name=sorted(samples))
    file.attrs.update(
        zipstrain_hdf5_version=str(FORMAT_VERSION),
        metatrawl_build_state="complete",
        metatrawl_committed_sample_count=len(samples),
        metatrawl_required_sample_count=len(samples),
        metatrawl_required_sample_digest=hashlib.sha256("\x1f".join(sorted(samples)).encode()).hexdigest(),
    )


def _write_axis(file: h5py.File, axis: Genome) -> None:
    reference, genes, count = axis.reference, axis.genes, len(axis.reference.scaffolds)
    for prefix in ("", "contract_"):
        _write_table(
            file,
            f"{prefix}genomes",
            genome_idx=[0],
            genome=[axis.name],
            matrix_length=[len(reference.bases)],
            true_length=[reference.genome_length],
            scaffold_count=[count],
        )
        _write_table(
            file,
            f"{prefix}genome_scaffolds",
            genome_idx=[0] * count,
            scaffold_ordinal=range(count),
            genome=[axis.name] * count,
            chrom=reference.scaffolds,
            axis_start=reference.starts,
            axis_end=reference.starts + reference.lengths - 1,
            index_base=[1] * count,
            vector_length=reference.lengths,
            min_pos=[1] * count,
            max_pos=reference.lengths,
        )
    if genes:
        starts, ends = genes.cells(reference)
        _write_table(
            file,
            "genes",
            gene_idx=range(len(genes)),
            genome_idx=[0] * len(genes),
            genome=[axis.name] * len(genes),
            chrom=genes.scaffolds,
            gene=genes.names,
            axis_start=starts,
            axis_end=ends - 1,
        )
