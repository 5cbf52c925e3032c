"""A coding genome, and strains of it whose mutations are neutral or selected."""

import numpy as np

from metatrawl.genomes.reference import Gene, Genes, Genome, Reference, encode_bases
from metatrawl.variants.coding import EFFECTS, CodingMap
from metatrawl.variants.genetic_codes import CODONS, IS_SENSE

GENE_LENGTH, SPACING = 903, 1000


def coding_genome(genes, rng, name="g"):
    """Its genes lie on either strand in turn."""
    bases, details = rng.integers(0, 4, genes * SPACING, np.uint8), []
    sense = np.array([encode_bases(CODONS[number].encode()) for number in np.flatnonzero(IS_SENSE[11])])
    for number in range(genes):
        middle = sense[rng.integers(len(sense), size=GENE_LENGTH // 3 - 2)].ravel()
        gene, start = np.concatenate([encode_bases(b"ATG"), middle, encode_bases(b"TAA")]), number * SPACING + 10
        strand = -1 if number % 2 else 1
        bases[start : start + GENE_LENGTH] = gene if strand > 0 else 3 - gene[::-1]
        details.append(Gene(f"gene{number}", "chr", start + 1, start + GENE_LENGTH, strand, code=11, product="enzyme"))
    return Genome(name, Reference.from_scaffolds({"chr": bases}), Genes.from_genes(details))


def evolved(genome, rate, rng, kappa=4, kept_nonsynonymous=1.0):
    """The bases of a strain. A transition is `kappa` times as likely as each transversion."""
    bases = genome.reference.bases.copy()
    cells = rng.choice(len(bases), round(rate * len(bases)), replace=False)
    alleles = bases[cells] ^ rng.choice([2, 1, 3], len(cells), p=np.array([kappa, 1, 1]) / (kappa + 2)).astype(np.uint8)
    changes = CodingMap(genome.reference, genome.genes.details).changes(cells, alleles)
    is_kept, harmful = np.ones(len(cells), bool), changes.rows[changes.effects != EFFECTS.index("synonymous")]
    is_kept[harmful] = rng.random(len(harmful)) < kept_nonsynonymous
    bases[cells[is_kept]] = alleles[is_kept]
    return bases


def true_diversity(strains):
    """Of (bases, depth) pairs: the chance that two cells of the population differ at a position."""
    total = sum(depth for _, depth in strains)
    return sum(a * b / total**2 * np.mean(one != other) for one, a in strains for other, b in strains)
