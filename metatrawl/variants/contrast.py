"""How a sample's alleles differ from the reference, or from those of another sample."""

from typing import NamedTuple

import numpy as np

from metatrawl.store.counts import GenomeCounts, reference_counts
from metatrawl.variants.alleles import AlleleRules, Bases, Flags, Integers, Variants, call_variants, depths_of
from metatrawl.variants.significance import q_values

_STRAY_READS = 0.05
_FALSE_DISCOVERIES = 0.01


class Contrast(NamedTuple):
    """Fixed differences turn the bases of `origin` into those of `target`. Both have a base for every cell.

    Polymorphisms are the `alleles` at `cells`, each an alternative to the base of `target`.
    """

    is_callable: Flags
    origin: Bases
    target: Bases
    cells: Integers
    alleles: Integers


def against_reference(counts: GenomeCounts, rules: AlleleRules) -> Contrast:
    """A difference is fixed where the sample lacks the reference's base. Every lesser allele is a polymorphism."""
    variants = call_variants(counts, rules)
    is_callable, is_called = counts.depth >= rules.min_cov, depths_of(variants.alleles) > 0
    is_callable[variants.cells[~is_called]] = False
    origin = (target := variants.consensus_of(counts.reference)).copy()
    is_fixed = is_called & _lacks(variants, variants.reference)
    origin[variants.cells[is_fixed]] = variants.reference[is_fixed]
    rows, alleles = np.nonzero(variants.alleles & (variants.consensus[:, None] != np.arange(4)))
    return Contrast(is_callable, origin, target, variants.cells[rows], alleles)


def against_sample(counts: GenomeCounts, rules: AlleleRules, other: GenomeCounts, its_rules: AlleleRules) -> Contrast:
    """A difference is fixed where each lacks the other's base. Beside a shared allele, one's own is a polymorphism."""
    cells = np.union1d(call_variants(counts, rules).cells, call_variants(other, its_rules).cells)
    ours, theirs = Variants.at(counts, cells, rules), Variants.at(other, cells, its_rules)
    is_callable = (counts.depth >= rules.min_cov) & (other.depth >= its_rules.min_cov)
    is_callable[cells] = is_called = (depths_of(ours.alleles) > 0) & (depths_of(theirs.alleles) > 0)
    shared = ours.alleles & theirs.alleles
    is_fixed = is_called & (depths_of(shared) == 0) & _lacks(ours, theirs.consensus) & _lacks(theirs, ours.consensus)
    target = ours.consensus_of(counts.reference)
    is_mixed = depths_of(shared) > 0
    target[cells[is_mixed]] = (shared * (ours.counts + theirs.counts)).argmax(axis=1)[is_mixed]
    origin = target.copy()
    origin[cells[is_fixed]] = theirs.consensus[is_fixed]
    rows, alleles = np.nonzero(
        _of_one_alone(ours, theirs, is_mixed[:, None] & (target[cells][:, None] != np.arange(4)))
    )
    return Contrast(is_callable, origin, target, cells[rows], alleles)


def _lacks(variants: Variants, bases: Bases) -> Flags:
    """In a thin mixture, a base is often there with too few reads to be an allele."""
    reads = reference_counts(bases, variants.counts)
    is_allele = reference_counts(bases, variants.alleles.view(np.uint8)) > 0
    return (reads <= _STRAY_READS * variants.depth) & ~is_allele


def _of_one_alone(one: Variants, other: Variants, is_tested: Flags) -> Flags:
    """The alleles whose reads all fall into one sample, where chance does not explain that."""
    is_tested = is_tested & (one.alleles | other.alleles)
    share = (one.depth / np.maximum(one.depth + other.depth, 1))[:, None]
    all_in_one = np.where(
        other.counts == 0, share**one.counts, np.where(one.counts == 0, (1 - share) ** other.counts, 1)
    )
    is_tested[is_tested] = q_values(np.minimum(1, 2 * all_in_one[is_tested])) <= _FALSE_DISCOVERIES
    return is_tested
