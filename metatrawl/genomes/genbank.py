"""GenBank flat files.

gb-io reads the features. Names and lengths are read here, because no library takes the LOCUS lines that Prokka writes
for long names, in which name and length run together.
"""

import io
import re
from collections.abc import Iterator
from pathlib import Path

import gb_io

from metatrawl.errors import InputError
from metatrawl.genomes.features import KINDS, WRAPPERS, AnnotatedScaffold, Feature
from metatrawl.log import left_out

_LOCUS = re.compile(r"LOCUS\s+(\S*?)\s*(\d{1,18})\s+bp\b(.*)")
_VERSION = re.compile(r"^VERSION +(?!unknown\b)(\w\S*)", re.MULTILINE)
_GENE_LINE = re.compile(rb"^ {5}(?:%s) " % "|".join([*KINDS, *WRAPPERS]).encode(), re.MULTILINE)
_NOT_LETTERS = b"0123456789 \t\n"
_WRAPPED_AT_HYPHEN = re.compile(r"(?<=\S-)\n")


def sequences(path: Path, text: bytes) -> Iterator[tuple[str, bytes]]:
    records = [scaffold for scaffold, _ in _records(path, text)]
    if any(scaffold.letters for scaffold in records):
        yield from ((scaffold.name, scaffold.letters or b"") for scaffold in records)


def scaffolds(path: Path, text: bytes) -> Iterator[AnnotatedScaffold]:
    for scaffold, table in _records(path, text):
        scaffold.features += _features(path, scaffold.name, table)
        yield scaffold


def _records(path: Path, text: bytes) -> Iterator[tuple[AnnotatedScaffold, bytes]]:
    """Each record's scaffold, and the text of its table of features."""
    *records, rest = text.split(b"\n//")
    if rest.strip():
        raise InputError(f"{path} is cut short: its last record does not end in //")
    for number, record in enumerate(records, 1):
        described, _, origin = record.lstrip().partition(b"\nORIGIN")
        head, _, table = described.partition(b"\nFEATURES")
        letters = origin.partition(b"\n")[2].translate(None, _NOT_LETTERS).upper()
        yield _scaffold(path, number, head.decode(errors="replace"), letters), table


def _scaffold(path: Path, number: int, head: str, letters: bytes) -> AnnotatedScaffold:
    if not (locus := _LOCUS.match(head)):
        raise InputError(f"{path}: record {number} does not start with the LOCUS line of a DNA sequence")
    name, length = locus[1], int(locus[2])
    if letters:
        if not locus[2].endswith(str(len(letters))) or (length != len(letters) and locus.end(1) != locus.start(2)):
            raise InputError(f"{path}: {name} has {len(letters):,} bases, but its LOCUS line says {locus[2]}")
        name, length = (name + locus[2]).removesuffix(str(len(letters))), len(letters)
    version = _VERSION.search(head)
    return AnnotatedScaffold(version[1] if version else name, length, letters or None, "circular" in locus[3])


def _features(path: Path, scaffold: str, table: bytes) -> Iterator[Feature]:
    if not (expected := len(_GENE_LINE.findall(table))):
        return
    text = b"LOCUS       features 0 bp DNA linear\nFEATURES" + table.decode(errors="replace").encode() + b"\n//\n"
    try:
        found = [feature for record in gb_io.load(io.BytesIO(text)) for feature in record.features]
    except ValueError as error:
        raise InputError(f"{path}: the features of {scaffold} are not in GenBank's format") from error
    wanted = [feature for feature in found if feature.kind in KINDS or feature.kind in WRAPPERS]
    if len(wanted) < expected or any(_is_unreadable(feature.location) for feature in wanted):
        raise InputError(f"{path}: a gene of {scaffold} has a location that is not in GenBank's format")
    for feature in wanted:
        said = {item.key: _WRAPPED_AT_HYPHEN.sub("", item.value or "") for item in reversed(feature.qualifiers)}
        stranded = list(_ranges(feature.location, 1))
        if len(strands := {strand for _, strand in stranded}) != 1 or 0 in strands:
            if feature.kind in KINDS:
                left_out("it does not lie on one strand of one scaffold", file=path, gene=said.get("locus_tag"))
            continue
        strand = strands.pop()
        ranges = [piece for piece, _ in stranded if piece][::strand]
        phase = {"2": 1, "3": 2}.get(said.get("codon_start", ""), 0)
        pieces = [(piece.start + 1, piece.end) for piece in ranges]
        yield Feature(feature.kind, pieces, strand, phase, ranges[0].before, ranges[-1].after, said)


def _is_unreadable(location: gb_io.Location) -> bool:
    """gb-io takes any text that it cannot read for the name of another record."""
    return isinstance(location, gb_io.External) and location.location is None


def _ranges(location: gb_io.Location, strand: int) -> Iterator[tuple[gb_io.Range | None, int]]:
    """A location's ranges in the order of reading, each with its strand. What is no range has the strand 0."""
    if isinstance(location, gb_io.Range):
        yield location, strand
    elif isinstance(location, gb_io.Complement):
        yield from reversed(list(_ranges(location.location, -strand)))
    elif isinstance(location, gb_io.Join | gb_io.Order):
        for part in location.locations:
            yield from _ranges(part, strand)
    else:
        yield None, 0
