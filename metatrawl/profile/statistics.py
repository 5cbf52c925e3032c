"""Genome and gene statistics of one sample. docs/profiling.md defines each."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from metatrawl.genomes.reference import UNKNOWN, Genes, Reference
from metatrawl.settings.counting import MIN_COV
from metatrawl.store.counts import GenomeCounts, reference_counts

Statistics = dict[str, float | int | None]

_OF_AN_ASSEMBLY = ("breadth", "genome_length", "ref_ani", "conANI_reference", "SNS_count")

_BREADTH_RATE = 0.883
"""Breadth is expected to be 1 - exp(-rate * coverage); from inStrain (Olm et al. 2021)."""


@dataclass(frozen=True)
class ReadStarts:
    """The distinct cells where a genome's first mates and single reads begin, and how many such reads there are."""

    cells: NDArray[np.int64]
    reads: int


def spacing_statistics(reference: Reference, starts: ReadStarts) -> Statistics:
    """How evenly reads are spread. A scaffold's end closes the gap after its last read."""
    if not starts.reads:
        return {"reads_mapped": 0, "gap_mean": None, "gap_std": None, "fug": None}
    scaffold, _ = reference.locate(starts.cells)
    following = np.append(starts.cells[1:], len(reference.bases))
    # Reads that share a start have gaps of 0, which add nothing to these sums.
    gaps = np.minimum(following, (reference.starts + reference.lengths - 1)[scaffold]) - starts.cells
    expected = max(1, round(reference.genome_length / (starts.reads + np.count_nonzero(np.diff(scaffold)) + 1)))
    return {
        "reads_mapped": starts.reads,
        "gap_mean": int(gaps.sum()) / starts.reads,
        "gap_std": _sample_deviation(starts.reads, int(gaps.sum()), int(gaps @ gaps)),
        "fug": 1 - int(np.maximum(gaps - expected, 0).sum()) / (starts.reads * expected),
    }


def coverage_statistics(raw: GenomeCounts) -> Statistics:
    """Depth and breadth over the genome. The median and the deviation are those of the covered positions."""
    length = raw.reference.genome_length
    cells = np.bincount(raw.depth)
    depths = np.flatnonzero(cells[1:]) + 1
    histogram = list(zip(depths.tolist(), cells[depths].tolist(), strict=True))
    covered, total, squares = (sum(count * depth**power for depth, count in histogram) for power in range(3))
    middle = np.searchsorted(np.cumsum(cells[depths]), [(covered + 1) // 2, covered // 2 + 1])
    return {
        "coverage": total / length,
        "breadth": covered / length,
        "ber": covered / length / -math.expm1(-_BREADTH_RATE * total / length) if covered else None,
        "coverage_median": float(depths[middle].mean()) if covered else None,
        "coverage_std": _sample_deviation(covered, total, squares),
        "genome_length": length,
    }


def allele_statistics(filtered: GenomeCounts) -> Statistics:
    """How the sample's alleles differ from the reference and among themselves, once errors are filtered out."""
    called = _called(filtered)
    counts, depth = filtered.site_counts, filtered.depth[filtered.sites].astype(np.int64)
    on_reference = reference_counts(filtered.reference.bases[filtered.sites], counts)
    top = np.maximum.reduce(list(counts.T)).astype(np.int64)
    site_called, total = called[filtered.sites], np.count_nonzero(called)
    mixed = np.count_nonzero(_is_heterogeneous(top, depth))
    return {
        "5x_cov_sites": int(np.count_nonzero(filtered.depth >= MIN_COV)),
        "heterogeneity": _ratio(mixed, np.count_nonzero(filtered.depth > MIN_COV)),
        "ref_ani": _ratio(100 * (total - np.count_nonzero(site_called & (on_reference == 0))), total),
        "conANI_reference": _ratio(100 * (total - np.count_nonzero(site_called & (on_reference != top))), total),
        "SNS_count": int(np.count_nonzero(site_called & (top == depth) & (on_reference == 0))),
        "SNV_count": int(np.count_nonzero(site_called & (top < depth))),
    }


def gene_statistics(raw: GenomeCounts, filtered: GenomeCounts, genes: Genes) -> pa.Table:
    """Each gene over its whole range, whatever other genes overlap it."""
    begins, ends = genes.cells(raw.reference)
    called = _called(filtered)
    on_reference = reference_counts(raw.reference.bases[filtered.sites], filtered.site_counts)
    substituted = filtered.sites[called[filtered.sites] & (on_reference == 0)]
    differences = np.searchsorted(substituted, ends) - np.searchsorted(substituted, begins)
    positions, lengths = _range_sums(called, begins, ends), ends - begins
    return pa.table(
        {
            "gene": pa.array(genes.names, pa.string()),
            "length": lengths,
            "coverage": _range_sums(raw.depth, begins, ends) / lengths,
            "breadth": _range_sums(raw.depth > 0, begins, ends) / lengths,
            "ref_ani": pa.array(100 * (positions - differences) / np.maximum(positions, 1), mask=positions == 0),
        }
    )


def without_depths(genome: Statistics, genes: pa.Table | None) -> tuple[Statistics, pa.Table | None]:
    """An isolate's statistics: all that rests on reads is null."""
    if genes is not None:
        genes = genes.drop_columns("coverage").append_column("coverage", pa.nulls(len(genes), pa.float64()))
    return {name: value if name in _OF_AN_ASSEMBLY else None for name, value in genome.items()}, genes


def _is_heterogeneous(top: NDArray[np.int64], depth: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Flag the sites where the commonest allele has at most four fifths of the reads, which errors seldom cause."""
    return (depth > MIN_COV) & (5 * top <= 4 * depth)


def _called(filtered: GenomeCounts) -> NDArray[np.bool_]:
    """Flag the cells that are deep enough to call alleles, and where the reference's base is known."""
    return (filtered.depth >= MIN_COV) & (filtered.reference.bases != UNKNOWN)


def _range_sums(values: NDArray, begins: NDArray[np.int64], ends: NDArray[np.int64]) -> NDArray[np.int64]:
    bounds = np.column_stack([begins, ends]).ravel()
    return np.add.reduceat(np.append(values, values[:1]), bounds, dtype=np.int64)[::2]


def _ratio(part: float | np.integer, whole: int | np.integer) -> float | None:
    return float(part / whole) if whole else None


def _sample_deviation(count: int, total: int, squares: int) -> float | None:
    return math.sqrt((count * squares - total * total) / (count * (count - 1))) if count > 1 else None
