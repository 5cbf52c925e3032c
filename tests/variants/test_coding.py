"""Genes, codons and effects, against a translation of whole genes letter by letter."""

import numpy as np
import pytest

from metatrawl.genomes.codons import gene_letters
from metatrawl.genomes.reference import BASES, Gene, Reference, decode_bases, encode_bases
from metatrawl.variants.coding import EFFECTS, CodingMap

# In the order in which NCBI prints it, which is not ours.
STANDARD = dict(
    zip(
        (a + b + c for a in "TCAG" for b in "TCAG" for c in "TCAG"),
        "FFLLSSSSYY**CC*WLLLLPPPPHHQQRRRRIIIMTTTTNNKKSSRRVVVVAAAADDEEGGGG",
        strict=True,
    )
)
TABLES = {11: STANDARD, 4: STANDARD | {"TGA": "W"}}
GENES = [
    Gene("at_edge", "a", 1, 30, -1, partial_start=True, code=11),
    Gene("overlapping", "a", 20, 62, 1, phase=2, partial_start=True, code=4),
    Gene("nested", "a", 25, 50, -1, phase=1, partial_start=True, code=11),
    Gene("rna", "a", 60, 70, 1, kind="tRNA"),
    Gene("around", "b", 50, 80, 1, partial_start=True, code=11, parts=((50, 80), (1, 11))),
    Gene("joined", "b", 8, 45, -1, phase=1, partial_start=True, code=4, parts=((8, 20), (31, 45))),
]


def codons_of(gene, reference, bases):
    start = reference.starts[reference.scaffold_index[gene.scaffold]]
    letters = gene_letters(gene, decode_bases(bases[start:]))[gene.phase :].decode()
    return [letters[at : at + 3] for at in range(0, len(letters) - 2, 3)] if gene.kind == "CDS" else []


@pytest.fixture(params=range(3))
def reference(request):
    rng = np.random.default_rng(request.param)
    return Reference.from_scaffolds({name: rng.choice(5, 80, p=[0.245] * 4 + [0.02]).astype(np.uint8) for name in "ab"})


def test_every_change_is_that_of_the_translated_gene(reference):
    cells = np.random.default_rng(0).permutation(np.repeat(np.flatnonzero(reference.bases < 4), 2))
    alleles = (reference.bases[cells] + np.arange(len(cells)) % 3 + 1) & 3
    expected, covered = set(), set()
    for row, (cell, allele) in enumerate(zip(cells, alleles, strict=True)):
        (changed := reference.bases.copy())[cell] = allele
        for number, gene in enumerate(GENES):
            covered |= {(row, number)} if cell in gene.cells(reference) else set()
            pairs = zip(codons_of(gene, reference, reference.bases), codons_of(gene, reference, changed), strict=True)
            for residue, (old, new) in enumerate(pairs, 1):
                if old != new:
                    table = TABLES[gene.code]
                    expected.add((row, number, f"{table.get(old, 'X')}{residue}{table.get(new, 'X')}"))
    found = CodingMap(reference, GENES).changes(cells, alleles)
    assert list(zip(found.rows, found.genes, strict=True)) == sorted(covered)
    entries = zip(found.rows, found.genes, found.old_residues, found.residues, found.new_residues, strict=True)
    assert {(row, gene, f"{chr(old)}{at}{chr(new)}") for row, gene, old, at, new in entries if at} == expected
    assert {EFFECTS[effect] for effect in found.effects[found.genes == 3]} == {"noncoding"}


@pytest.mark.parametrize("kappa", [1, 4])
def test_sites_are_those_of_the_callable_codons(reference, kappa):
    is_callable = np.random.default_rng(1).random(len(reference.bases)) < 0.9
    sites = CodingMap(reference, GENES).callable_sites(is_callable)
    for number, gene in enumerate(GENES):
        table, silent, total = TABLES.get(gene.code), 0, 0
        for codon in codons_of(gene, reference, np.where(is_callable, reference.bases, np.uint8(4))):
            for at, base in ((at, base) for at in range(3) for base in BASES if base != codon[at]):
                if table.get(codon, "*") != "*":
                    weight = (kappa if {base, codon[at]} in ({*"AG"}, {*"CT"}) else 1) / (kappa + 2)
                    total += weight
                    silent += weight * (table[codon[:at] + base + codon[at + 1 :]] == table[codon])
        assert sites.synonymous(kappa)[number] == pytest.approx(silent)
        assert sites.nonsynonymous(kappa)[number] == pytest.approx(total - silent)


@pytest.mark.parametrize(
    ("cell", "base", "partial", "change", "effect"),
    [
        (0, "A", False, "M1M", "synonymous"),
        (2, "A", False, "M1V", "start_lost"),
        (2, "A", True, "V1V", "synonymous"),
        (5, "A", False, "W2*", "stop_gained"),
        (6, "C", False, "*3Q", "stop_lost"),
        (7, "G", False, "*3*", "synonymous"),
        (3, "C", False, "W2R", "missense"),
    ],
)
def test_starts_and_stops(cell, base, partial, change, effect):
    reference = Reference.from_scaffolds({"a": encode_bases(b"GTGTGGTAA")})
    coding = CodingMap(reference, [Gene("g", "a", 1, 9, 1, partial_start=partial, code=11)])
    *_, residue, _, _, old, new, found = (
        part[0] for part in coding.changes(np.array([cell]), encode_bases(base.encode()))
    )
    assert (f"{chr(old)}{residue}{chr(new)}", EFFECTS[found]) == (change, effect)
    assert coding.callable_sites(np.ones(9, bool)).codons.tolist() == [1 + partial]
