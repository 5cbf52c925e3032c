"""inStrain's gene_info.tsv and genome_info.tsv: depth, plain diversity and numbers of variants."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metatrawl.store.counts import GenomeCounts
from metatrawl.variants.alleles import CLASSES, Variants, depths_of
from metatrawl.variants.instrain_sites import InStrainGenome
from metatrawl.variants.replication import irep

_RAREFIED_DEPTH = 50
_SCAFFOLD_EDGE = 100
_BREADTH_PER_DEPTH = 0.883


@dataclass(frozen=True, eq=False)
class PlainDiversity:
    """1 - the sum of the squared shares of the bases, errors and all, at the `cells` that are deep enough to call."""

    cells: NDArray[np.int64]
    depth: NDArray[np.uint32]
    values: NDArray[np.float64]

    @classmethod
    def of(cls, counts: GenomeCounts, min_cov: int) -> Self:
        called = (depth := counts.depth[counts.sites]) >= min_cov
        shares = counts.site_counts[called] / depth[called, None]
        return cls(counts.sites[called], depth[called], 1 - np.einsum("ij,ij->i", shares, shares))

    def between(self, begins: NDArray[np.int64], ends: NDArray[np.int64]) -> NDArray[np.float64]:
        """The sum over each range of cells."""
        return _range_sums(self.values, np.searchsorted(self.cells, begins), np.searchsorted(self.cells, ends))


def _range_sums(values: NDArray, begins: NDArray[np.int64], ends: NDArray[np.int64]) -> NDArray:
    """The sum of `values[begin:end]` for each range. The ranges may overlap, and be empty."""
    sums = np.add.reduceat(np.append(values, values.dtype.type(0)), np.stack([begins, ends], axis=1).ravel())
    return sums[::2] * (ends > begins)


def gene_table(
    genome: InStrainGenome, counts: GenomeCounts, diversity: PlainDiversity, changes: pl.DataFrame, min_cov: int
) -> pl.DataFrame:
    """A row for each gene that has reads. `changes` is from `gene_changes`."""
    genes, depth = genome.gene_table, counts.depth
    lengths = (genes["end"] - genes["start"] + 1).to_numpy()
    ranges = genes["cell"].to_numpy(), genes["cell"].to_numpy() + lengths
    called = _range_sums(depth >= min_cov, *ranges)
    synonymous, nonsynonymous = genome.sites.synonymous(), genome.sites.nonsynonymous()
    count = partial(np.bincount, minlength=len(genes))
    with np.errstate(divide="ignore", invalid="ignore"):
        columns = {
            "gene_length": lengths,
            "coverage": _range_sums(depth, *ranges) / lengths,
            "breadth": _range_sums(depth > 0, *ranges) / lengths,
            "breadth_minCov": called / lengths,
            "nucl_diversity": diversity.between(*ranges) / called,
        }
        indices, alleles = changes["gene_index"].to_numpy(), changes["allele_count"].to_numpy()
        is_type = {kind: (changes["mutation_type"] == kind).to_numpy() for kind in "SN"}
        for name, ratio, chosen in (("SNV", "pNpS_variants", alleles > 1), ("SNS", "dNdS_substitutions", alleles == 1)):
            columns[f"{name}_count"] = count(indices[chosen])
            silent, altering = (count(indices[chosen & is_type[kind]]) for kind in "SN")
            columns |= {f"{name}_S_count": silent, f"{name}_N_count": altering}
            columns[ratio] = np.where(silent > 0, (altering / nonsynonymous) / (silent / synonymous), np.nan)
        columns["divergent_site_count"] = count(indices)
    return genes.hstack(pl.DataFrame(columns)).filter(pl.col("coverage") > 0)


def genome_row(
    genome: InStrainGenome, counts: GenomeCounts, diversity: PlainDiversity, variants: Variants, min_cov: int
) -> dict[str, object]:
    """All of genome_info.tsv but for linkage and the numbers of reads."""
    reference, depth = genome.reference, counts.depth
    length, called = reference.genome_length, np.count_nonzero(depth >= min_cov)
    by_scaffold = np.add.reduceat(depth, reference.starts)
    coverage = by_scaffold.sum() / length
    classes = dict(zip(CLASSES, np.bincount(variants.classes, minlength=len(CLASSES)).tolist(), strict=True))
    population, alleles = classes["SNS"] + classes["pop_SNV"], depths_of(variants.alleles)
    consensus = population + classes["con_SNV"]
    return {
        "genome": genome.name,
        "coverage": coverage,
        "breadth": np.count_nonzero(depth) / length,
        "nucl_diversity": diversity.values.sum() / called if called else None,
        "length": length,
        "true_scaffolds": len(reference.scaffolds),
        "detected_scaffolds": np.count_nonzero(by_scaffold),
        **_spread_of_depth(counts),
        "breadth_minCov": called / length,
        "breadth_expected": 1 - np.exp(-_BREADTH_PER_DEPTH * coverage),
        "nucl_diversity_rarefied": _rarefied(diversity, depth >= max(_RAREFIED_DEPTH, min_cov)),
        "conANI_reference": 1 - consensus / called if called else None,
        "popANI_reference": 1 - population / called if called else None,
        "iRep": irep(reference, depth),
        "iRep_GC_corrected": "False",
        "consensus_divergent_sites": consensus,
        "population_divergent_sites": population,
        "SNS_count": np.count_nonzero(alleles == 1),
        "SNV_count": np.count_nonzero(alleles > 1),
        "divergent_site_count": len(alleles),
    }


def _rarefied(diversity: PlainDiversity, is_deep: NDArray[np.bool_]) -> float | None:
    """What inStrain's draws of 50 bases at each deep position give on average."""
    total, deep_cells = diversity.values[diversity.depth >= _RAREFIED_DEPTH].sum(), np.count_nonzero(is_deep)
    return total / deep_cells * (1 - 1 / _RAREFIED_DEPTH) if deep_cells else None


def _spread_of_depth(counts: GenomeCounts) -> dict[str, float]:
    """The median, standard deviation and standard error of the depths, without the ends of scaffolds."""
    begins, ends = counts.reference.starts, counts.reference.starts + counts.reference.lengths
    inner = zip((begins + _SCAFFOLD_EDGE).tolist(), (ends - _SCAFFOLD_EDGE).tolist(), strict=True)
    cells = np.bincount(np.concatenate([counts.depth[begin : max(begin, end)] for begin, end in inner]))
    if (total := cells.sum()) < 2:
        return {}
    depths = np.arange(len(cells))
    squares = (cells * (depths - (cells * depths).sum() / total) ** 2).sum()
    middle = np.searchsorted(np.cumsum(cells), [(total - 1) // 2, total // 2], side="right")
    return {
        "coverage_median": int(middle.mean()),
        "coverage_std": np.sqrt(squares / total),
        "coverage_SEM": np.sqrt(squares / (total - 1) / total),
    }
