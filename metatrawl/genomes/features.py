"""What GFF3 and GenBank files have in common: scaffolds, and features that become genes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from metatrawl.genomes.reference import CDS, PSEUDOGENE, Gene

KINDS = {kind: kind for kind in (CDS, "tRNA", "rRNA", "tmRNA", "ncRNA")} | {"pseudogenic_CDS": PSEUDOGENE}
"""The types of feature that are genes, each with its `Gene.kind`."""
KINDS |= dict.fromkeys(("misc_RNA", "SRP_RNA", "RNase_P_RNA", "antisense_RNA"), "ncRNA")
WRAPPERS = ("gene", PSEUDOGENE)
"""Types that only wrap one of those, except that a pseudogene may have nothing inside."""

Piece = tuple[int, int]


@dataclass(frozen=True)
class Feature:
    """A feature with its `pieces` in the order of the forward strand. Its ends may be open, beyond those pieces."""

    type: str
    pieces: Sequence[Piece]
    strand: int
    phase: int
    open_left: bool
    open_right: bool
    qualifiers: Mapping[str, str]


@dataclass
class AnnotatedScaffold:
    """A scaffold as an annotation has it. The file may leave out its length and its letters."""

    name: str
    length: int | None = None
    letters: bytes | None = None
    circular: bool = False
    features: list[Feature] = field(default_factory=list)

    def genes(self, scaffold: str, length: int) -> list[Gene]:
        """The genes, by position, as they lie on a scaffold of this name and length."""
        inner = [feature for feature in self.features if feature.type in KINDS]
        tags = {feature.qualifiers.get("locus_tag") for feature in inner} - {None}
        places = {tuple(feature.pieces) for feature in inner}
        bare = [
            feature
            for feature in self.features
            if feature.type in WRAPPERS
            and _is_pseudo(feature)
            and feature.qualifiers.get("locus_tag") not in tags
            and tuple(feature.pieces) not in places
        ]
        genes = {self._gene(feature, scaffold, length): None for feature in inner + bare}
        ordered = sorted(genes, key=lambda gene: (gene.first, gene.last))
        return [gene if gene.name else gene._replace(name=f"{scaffold}_{n}") for n, gene in enumerate(ordered, 1)]

    def _gene(self, feature: Feature, scaffold: str, length: int) -> Gene:
        said = feature.qualifiers
        kind = PSEUDOGENE if _is_pseudo(feature) else KINDS[feature.type]
        pieces = list(feature.pieces)
        if self.circular:
            pieces = [part for piece in pieces for part in _around_origin(piece, length)]
        elif kind not in (CDS, PSEUDOGENE):  # Bakta's RNA genes can overhang a contig
            pieces = [(max(first, 1), min(last, length)) for first, last in pieces]
        open_ends = (feature.open_left, feature.open_right)[:: feature.strand or 1]
        name = next(filter(None, map(said.get, ("locus_tag", "ID", "protein_id"))), "")
        return Gene(
            "_".join(_plain(name).replace("#", " ").split()),
            scaffold,
            *_main_range(pieces),
            strand=feature.strand,
            kind=kind,
            phase=feature.phase,
            partial_start=open_ends[0],
            partial_end=open_ends[1],
            code=genetic_code(said.get("transl_table", "")),
            symbol=_plain(said.get("gene", "")) or None,
            product=_plain(said.get("product", "")) or None,
            parts=tuple(pieces) if pieces[1:] else (),
        )


def genetic_code(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) <= 2 else None


def has_coding_genes(annotation: Iterable[AnnotatedScaffold]) -> bool:
    return any(feature.type == CDS for scaffold in annotation for feature in scaffold.features)


def with_unique_names(genes: Sequence[Gene]) -> list[Gene]:
    """Add _2, _3 and so on to a name that comes again among one genome's genes."""
    taken, copies, named = {gene.name for gene in genes}, dict[str, int](), []
    for gene in genes:
        if gene.name in copies:
            while (name := f"{gene.name}_{copies[gene.name]}") in taken:
                copies[gene.name] += 1
            taken.add(name)
            gene = gene._replace(name=name)
        copies[gene.name] = 2
        named.append(gene)
    return named


def _is_pseudo(feature: Feature) -> bool:
    said = feature.qualifiers
    return feature.type == PSEUDOGENE or PSEUDOGENE in said or said.get("pseudo", "false").lower() != "false"


def _plain(text: str) -> str:
    """Text on one line, with no control characters."""
    if not text.isprintable():
        text = "".join(letter if letter.isprintable() else " " for letter in text)
    return " ".join(text.split())


def _around_origin(piece: Piece, length: int) -> list[Piece]:
    """Cut a piece of a circular scaffold at the origin. GFF3 counts on past the scaffold's end."""
    if not -length < piece[0] <= 2 * length or not 0 <= abs(piece[1] - piece[0]) < length:
        return [piece]  # it fits nowhere, which is reported later
    first, last = ((position - 1) % length + 1 for position in piece)
    return [(first, last)] if first <= last else [(first, length), (1, last)]


def _main_range(pieces: Sequence[Piece]) -> Piece:
    """From the first piece to the last; for a gene across the origin, on its longer side."""
    sides = [pieces[0]]
    for first, last in pieces[1:]:
        if first < sides[-1][0]:
            sides.append((first, last))
        else:
            sides[-1] = (sides[-1][0], max(last, sides[-1][1]))
    return max(sides, key=lambda side: side[1] - side[0])
