"""A small genome with every odd kind of gene, and its annotation as each tool writes it."""

import random
from itertools import product
from urllib.parse import quote

from metatrawl.genomes.reference import Gene

SENSE = [codon for codon in map("".join, product("ACGT", repeat=3)) if codon not in ("TAA", "TAG", "TGA")]
LONG_NAME = "NODE_1_length_9000_cov_27.667845"


def reverse(letters):
    return letters.translate(str.maketrans("ACGT", "TGCA"))[::-1]


def coding(rng, codons, stop="TAA", sense=SENSE):
    return "ATG" + "".join(rng.choices(sense, k=codons - 2)) + stop


def _made():
    rng = random.Random(1)
    scaffolds = {"chr": rng.choices("ACGT", k=9000), "plasmid": rng.choices("ACGT", k=2500)}
    genes, read = [], {}

    def add(scaffold, pieces, strand, main=None, **details):
        parts = tuple(pieces) if pieces[1:] else ()
        details = {"code": 11 if details.get("kind", "CDS") in ("CDS", "pseudogene") else None} | details
        name = f"TAG_{len(genes) + 1:05}"
        gene = Gene(name, scaffold, *(main or (pieces[0][0], pieces[-1][1])), strand, parts=parts, **details)
        cells = [cell for first, last in pieces for cell in range(first - 1, last)]
        if gene.kind == "CDS":
            whole = coding(rng, len(cells) // 3 + 2 * gene.partial_start, ("TAA", "TGA")[len(genes) % 2])
            read[name] = whole[-len(cells) :]
            for cell, base in zip(cells, read[name] if strand > 0 else reverse(read[name]), strict=True):
                scaffolds[scaffold][cell] = base
        genes.append(gene)

    add("chr", [(1, 302)], 1, phase=2, partial_start=True, product="cut off at the left")
    add("chr", [(401, 1000)], -1, symbol="recA", product="2,3-diol kinase; 50% of a=b+c, with a name that is so long")
    add("chr", [(1101, 1172), (1174, 1701)], 1, symbol="prfB", product="release factor 2")
    add("chr", [(1801, 1876)], -1, kind="tRNA", product="tRNA-Ala")
    add("chr", [(2001, 2500)], 1, kind="pseudogene", product="transposase")
    add("chr", [(2601, 2900), (2902, 3201)], -1, product="slips on the other strand")
    for start in range(3301, 8000, 700):
        add("chr", [(start, start + 599)], (1, -1)[start % 3 % 2], product="hypothetical protein")
    add("chr", [(8700, 9000)], -1, phase=1, partial_start=True, product="cut off at the right")
    add("plasmid", [(501, 1100)], 1, product="RepA")
    add("plasmid", [(2301, 2500), (1, 400)], -1, main=(1, 400), product="across the origin")
    ordered = sorted(genes, key=lambda gene: (gene.scaffold, gene.first))
    return {name: "".join(letters) for name, letters in scaffolds.items()}, ordered, read


SCAFFOLDS, GENES, CODING_LETTERS = _made()


def fasta(scaffolds=SCAFFOLDS, names=None):
    return "".join(f">{(names or {}).get(name, name)}\n{letters}\n" for name, letters in scaffolds.items())


def _open_ends(gene):
    return (gene.partial_start, gene.partial_end)[:: gene.strand]


def gff(names=None, sequence=True, ncbi=False, genes=GENES):
    """NCBI wraps each feature in a gene, which alone has the locus tag here, and counts on past the origin."""
    lines = ["##gff-version 3"]
    for scaffold, letters in SCAFFOLDS.items():
        name, circular = (names or {}).get(scaffold, scaffold), ";Is_circular=true" * (scaffold == "plasmid")
        lines += [f"##sequence-region {name} 1 {len(letters)}"]
        lines += [f"{name}\t.\tregion\t1\t{len(letters)}\t.\t+\t.\tID={name}{circular}"]
        for gene in (gene for gene in genes if gene.scaffold == scaffold):
            pieces, strand, is_pseudo = gene.pieces, " +-"[gene.strand], gene.kind == "pseudogene"
            if ncbi and pieces[0][0] > pieces[-1][0]:
                pieces = [(pieces[0][0], len(letters) + pieces[1][1])]
            own = f"locus_tag={gene.name}" + (f";gene={gene.symbol}" if gene.symbol else "")
            if ncbi:
                place = f"{pieces[0][0]}\t{pieces[-1][1]}\t.\t{strand}\t."
                lines += [f"{name}\t.\t{'pseudogene' if is_pseudo else 'gene'}\t{place}\tID=gene-{gene.name};{own}"]
                said = f"ID=cds-{quote(gene.product)};Parent=gene-{gene.name}"
            else:
                said = f"ID={gene.name};{own}" + ";pseudo=True" * is_pseudo
            said += f";product={quote(gene.product, safe=' +')}" + f";transl_table={gene.code}" * bool(gene.code)
            said += ";start_range=.,1" * _open_ends(gene)[0] + ";end_range=9000,." * _open_ends(gene)[1]
            kind, phase = "CDS" if is_pseudo else gene.kind, gene.phase if gene.code else "."
            lines += [f"{name}\t.\t{kind}\t{a}\t{b}\t.\t{strand}\t{phase}\t{said}" for a, b in pieces[:: gene.strand]]
    return "\n".join(lines) + "\n" + f"##FASTA\n{fasta(names=names)}" * sequence


def genbank(names=None, ncbi=False):
    """Prokka leaves VERSION empty, and lets a long name run into the length."""
    lines = []
    for scaffold, letters in SCAFFOLDS.items():
        name, shape = (names or {}).get(scaffold, scaffold), "circular" if scaffold == "plasmid" else "linear"
        locus = "OTHER" if ncbi else name
        lines += [f"LOCUS       {locus:<16}{len(letters):>{max(28 - len(locus), 0)}} bp   DNA {shape}", "01-JAN-2025"]
        lines += ["ACCESSION   ", f"VERSION     {name * ncbi}", "FEATURES             Location/Qualifiers"]
        lines += [f"     source          1..{len(letters)}", '                     /organism="Genus species"']
        for gene in (gene for gene in GENES if gene.scaffold == scaffold):
            left, right = _open_ends(gene)
            place = ",".join(f"{'<' * left}{first}..{'>' * right}{last}" for first, last in gene.pieces)
            place = f"join({place})" if gene.parts else place
            place = f"complement({place})" if gene.strand < 0 else place
            own = [f'/locus_tag="{gene.name}"'] + ["/pseudo"] * (gene.kind == "pseudogene")
            said = own + [f"/codon_start={gene.phase + 1}", f"/transl_table={gene.code}"] * bool(gene.code)
            said += [f'/gene="{gene.symbol}"'] * bool(gene.symbol)
            said += f'/product="{gene.product}"'.replace(" with ", "\nwith ").split("\n")
            for kind, qualifiers in ("gene", own), (gene.kind.replace("pseudogene", "CDS"), said):
                lines += [f"     {kind:<16}{place}", *(" " * 21 + line for line in qualifiers)]
        rows = [f"{at + 1:>9} {letters[at : at + 60].lower()}" for at in range(0, len(letters), 60)]
        lines += ["ORIGIN", *rows, "//"]
    return "\n".join(lines) + "\n"
