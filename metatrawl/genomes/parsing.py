"""Genomes from users' files: sequences, scaffold-to-genome tables (stb) and genes."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import takewhile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from metatrawl.errors import InputError
from metatrawl.genomes import genbank, gff
from metatrawl.genomes.features import AnnotatedScaffold, has_coding_genes, with_unique_names
from metatrawl.genomes.fitting import Scaffolds, fitted_genes, require_within
from metatrawl.genomes.gene_fasta import read_gene_fasta
from metatrawl.genomes.reference import Gene, Genes, Genome, Reference, encode_bases
from metatrawl.genomes.size import require_mappable_size
from metatrawl.genomes.text import kind_of, read_text, split_fasta
from metatrawl.io.limits import check_name
from metatrawl.io.tables import read_lines
from metatrawl.log import event

GeneRange = tuple[str, str, int, int]
"""Gene, scaffold, first and last position."""

_MOST_TITLES = 3
_NUCLEOTIDES = b"ACGTUNRYSWKMBDHVXacgtunryswkmbdhvx-.*"


def fasta_records(path: Path) -> Iterator[tuple[str, bytes]]:
    """The header, without ">", and the letters of each record of a plain or compressed file.

    A GenBank file, or a GFF3 file that ends in its sequence, reads like the FASTA file of that sequence.
    """
    kind, text = read_text(path)
    if kind == "fasta":
        yield from split_fasta(text)
    elif records := list((gff if kind == "gff" else genbank).sequences(path, text)):
        yield from records
    else:
        raise InputError(f"{path} holds no sequence. Give the genome's FASTA file, with this one beside it.")


def read_annotation(path: Path) -> list[AnnotatedScaffold] | None:
    """The scaffolds of a GFF3 or GenBank file, with their genes. None for a FASTA file or an empty one."""
    if not path.stat().st_size or kind_of(path) == "fasta":
        return None
    kind, text = read_text(path)
    return list((gff if kind == "gff" else genbank).scaffolds(path, text))


def read_scaffolds(path: Path) -> Iterator[tuple[str, NDArray[np.uint8]]]:
    """The name (the header's first word) and base codes of each scaffold, in the file's order."""
    for header, letters in fasta_records(path):
        if not header or not letters:
            raise InputError(f"{path} has a record with no {f'sequence: {header}' if header else 'name'}")
        if not (name := header.split()[0]).isprintable() or name[0] in '"#':  # BED would take these for its own
            raise InputError(f'{path}: the name {name[:80]!r} holds control characters, or starts with " or #')
        if foreign := letters.translate(None, _NUCLEOTIDES):
            raise InputError(f"{path} is not DNA: {name} holds {foreign[:1].decode('latin-1')!r}")
        yield name, encode_bases(letters)


def read_gene_ranges(path: Path) -> list[GeneRange]:
    """From a gene FASTA file, in its order."""
    return [gene[:4] for gene in read_gene_fasta(path)]


def read_genome(name: str, fasta: Path, genes_fasta: Path | None = None) -> Genome:
    """One genome from a file that holds nothing else."""
    scaffolds: dict[str, NDArray[np.uint8]] = {}
    for scaffold, codes in read_scaffolds(fasta):
        if scaffolds.setdefault(scaffold, codes) is not codes:
            raise InputError(f"{fasta} has two scaffolds named {scaffold}")
    genes = _fitting_genes(read_gene_fasta(genes_fasta), scaffolds, genes_fasta) if genes_fasta else None
    return Genome(name, Reference.from_scaffolds(scaffolds), genes)


def read_stb(path: Path) -> list[tuple[str, str]]:
    """(scaffold, genome) of each line. A heading or title reads as a scaffold that no FASTA has."""
    rows = (list(filter(None, cells)) for _, cells in read_lines(path, columns=2))
    if not (pairs := [(row[0].split()[0], row[1]) for row in rows if len(row) > 1]):
        raise InputError(f"{path} has no lines of a scaffold and its genome")
    return pairs


def read_genomes(fasta: Path, stb: Path, genes_fasta: Path | None = None) -> tuple[list[Genome], Reference | None]:
    """The genomes of a combined reference, by name, and the scaffolds that the stb gives to no genome.

    A name that several genomes share goes to them in turn, in the order of the two files. The genes are a gene
    FASTA, GFF3 or GenBank file. Without one, a reference that is itself GFF3 or GenBank gives its own.
    """
    require_mappable_size(fasta)
    owners = defaultdict(list)
    for scaffold, genome in dict.fromkeys(read_stb(stb)):
        owners[scaffold].append(genome)
    genomes: dict[str, dict[str, NDArray[np.uint8]]] = defaultdict(dict)
    unowned, seen = {}, defaultdict[str, int](int)
    for scaffold, codes in (in_order := list(read_scaffolds(fasta))):
        if scaffold not in owners:
            unowned[scaffold] = codes
        elif seen[scaffold] < len(owners[scaffold]):
            genomes[owners[scaffold][seen[scaffold]]][scaffold] = codes
        seen[scaffold] += 1
    if not genomes:
        raise InputError(f"{stb} names no scaffold of {fasta} in its first column")
    for genome in genomes:
        check_name(genome, "genome", stb)
    for scaffold, copies in seen.items():
        if copies != (named := len(owners.get(scaffold, [None]))):
            raise InputError(f"{fasta} has {copies} scaffolds named {scaffold}, but {stb} has {named} genomes for it")
    if unowned:
        event(logging.WARNING, step="reference", status="warning", scaffolds_without_genome=len(unowned), stb=stb)
    # The lines before the first scaffold of the FASTA file may be headings, unless they name one of its genomes.
    titles = {name for name in takewhile(lambda name: name not in seen, owners) if owners[name][0] not in genomes}
    if absent := [name for name in owners if name not in seen and (name not in titles or len(titles) > _MOST_TITLES)]:
        details = {"scaffolds_not_in_fasta": len(absent), "first": absent[0], "of_genome": owners[absent[0]][0]}
        event(logging.WARNING, step="reference", status="warning", **details, stb=stb)
    gene_file = genes_fasta or (None if kind_of(fasta) == "fasta" else fasta)
    genes = _genes_by_genome(gene_file, fasta, in_order, owners) if gene_file else {}
    return [
        Genome(
            name,
            Reference.from_scaffolds(scaffolds),
            _fitting_genes(genes.get(name, []), scaffolds, gene_file) if gene_file else None,
        )
        for name, scaffolds in sorted(genomes.items())
    ], (Reference.from_scaffolds(unowned) if unowned else None)


def _genes_by_genome(
    path: Path, fasta: Path, scaffolds: Scaffolds, owners: Mapping[str, list[str]]
) -> dict[str, list[Gene]]:
    """Give each gene of a combined reference to its genome."""
    genes: dict[str, list[Gene]] = defaultdict(list)
    if (annotation := read_annotation(path)) is None:
        for gene, turn in _with_turns(path, {name for name, _ in scaffolds}):
            if genomes := owners.get(gene.scaffold):
                genes[genomes[min(turn, len(genomes)) - 1]].append(gene)
        return genes
    if path != fasta and not has_coding_genes(annotation):
        raise InputError(f"{path} has no CDS features, so it gives no genes")
    turns = {name: iter(genomes) for name, genomes in owners.items()}
    for (name, _), own in zip(scaffolds, fitted_genes(path, annotation, fasta, scaffolds), strict=True):
        if name in turns:
            genes[next(turns[name])] += own
    return {genome: with_unique_names(own) for genome, own in genes.items()}


def _with_turns(path: Path, known: set[str]) -> Iterator[tuple[Gene, int]]:
    """Each gene of a gene FASTA file, and which of the scaffolds of that name it lies on, counted from 1."""
    turns, before = defaultdict[str, int](int), None
    for gene in read_gene_fasta(path):
        if (scaffold := gene.scaffold) not in known:
            raise InputError(f"{path}: gene {gene.name} lies on {scaffold}, which the reference does not have")
        if gene.name.rpartition("_")[0] == scaffold:  # Prodigal numbers each scaffold's genes from 1
            turns[scaffold] += gene.name == f"{scaffold}_1"
        else:  # the cache writes an annotation's genes in order
            turns[scaffold] += not before or before.scaffold != scaffold or before.first > gene.first
        yield (before := gene), max(turns[scaffold], 1)


def _fitting_genes(genes: list[Gene], scaffolds: Mapping[str, NDArray[np.uint8]], path: Path) -> Genes:
    for gene in genes:
        require_within(path, gene, len(scaffolds.get(gene.scaffold, ())))
    return Genes.from_genes(genes)
