"""GFF3, as Prokka, Bakta, Prodigal and NCBI write it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from metatrawl.errors import InputError
from metatrawl.genomes.features import KINDS, WRAPPERS, AnnotatedScaffold, Feature
from metatrawl.genomes.text import split_fasta

_NEXT_FILE = b"\n##gff-version"
_REGION = re.compile(r"##sequence-region\s+(\S+)\s+1\s+(\d{1,18})\s*$")
_POSITION = re.compile(r"-?\d{1,18}")
_STRANDS = {"+": 1, "-": -1}
_INHERITED = ("locus_tag", "gene", "pseudo", "pseudogene")


class _Row(NamedTuple):
    scaffold: str
    type: str
    first: int
    last: int
    strand: int
    phase: int
    attributes: dict[str, str]


def sequences(path: Path, text: bytes) -> Iterator[tuple[str, bytes]]:
    for _, _, fasta in _files(text):
        yield from split_fasta(fasta) if fasta else ()


def scaffolds(path: Path, text: bytes) -> Iterator[AnnotatedScaffold]:
    for offset, table, fasta in _files(text):
        found: dict[str, AnnotatedScaffold] = {}
        for header, letters in split_fasta(fasta) if fasta else ():
            name = (header.split() or [""])[0]
            found[name] = AnnotatedScaffold(name, len(letters), letters)
        rows = list(_rows(path, table, text.count(b"\n", 0, offset) + 1, found))
        for same in _by_feature(rows):
            scaffold = found[same[0].scaffold]
            scaffold.features.append(_feature(same, scaffold))
        yield from found.values()


def _files(text: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """The offset, the features and the sequence of each file that `cat` has joined into this one."""
    start = 0
    while start < len(text):
        end = text.find(_NEXT_FILE, start) + 1 or len(text)
        middle = text.find(b"\n>", start, end) + 1 or end
        yield start, text[start:middle], text[middle:end]
        start = end


def _rows(path: Path, table: bytes, first_line: int, found: dict[str, AnnotatedScaffold]) -> Iterator[_Row]:
    """Yield the lines of features, and note in `found` what the file says of each scaffold."""

    def scaffold_named(name: str) -> AnnotatedScaffold:
        name = name if name in found else (unquote(name).split() or [""])[0]
        return found.get(name) or found.setdefault(name, AnnotatedScaffold(name))

    for number, line in enumerate(table.decode(errors="replace").split("\n"), first_line):
        if line.startswith("#") or not line.strip():
            if region := _REGION.match(line):
                scaffold = scaffold_named(region[1])
                if scaffold.letters is not None and len(scaffold.letters) < int(region[2]):
                    has = f"{scaffold.name} has {len(scaffold.letters):,} of its {int(region[2]):,} bases"
                    raise InputError(f"{path} is cut short: {has}")
                scaffold.length = scaffold.length or int(region[2])
            continue
        cells = line.split("\t", 8)
        if len(cells) < 9 or not (_POSITION.fullmatch(cells[3]) and _POSITION.fullmatch(cells[4])):
            raise InputError(f"{path}, line {number}: GFF3 has nine columns between tabs, with positions in 4 and 5")
        name, _, kind, first, last, _, strand, phase, attributes = cells
        if kind == "CDS" and (strand not in _STRANDS or phase not in ("0", "1", "2", ".")):
            raise InputError(f"{path}, line {number}: a CDS needs the strand + or -, and a phase from 0 to 2")
        scaffold, said = scaffold_named(name), _attributes(attributes)
        scaffold.circular |= said.get("Is_circular", "").lower() == "true"
        skipped = int(phase) if phase in ("1", "2") else 0
        yield _Row(scaffold.name, kind, int(first), int(last), _STRANDS.get(strand, 0), skipped, said)


def _attributes(column: str) -> dict[str, str]:
    pairs = (pair.partition("=") for pair in column.split(";"))
    return {key.strip(): unquote(value.strip()) for key, _, value in pairs}


def _by_feature(rows: Sequence[_Row]) -> list[list[_Row]]:
    """Group the lines that are pieces of one gene, and give them what only their parents say."""
    possible_parents = (row for row in rows if row.type not in KINDS and row.attributes.get("ID"))
    by_id = {(row.scaffold, row.attributes["ID"]): row for row in possible_parents}
    features = defaultdict(list)
    for number, row in enumerate(rows):
        if row.type in KINDS or row.type in WRAPPERS:
            said = row.attributes
            _inherit(row, by_id)
            if "start_type" in said and "ID" in said:  # Prodigal's ID is 1_7 for the gene that it names SCAFFOLD_7
                said["ID"] = f"{row.scaffold}_{said['ID'].rpartition('_')[2]}"
            # Copies of one protein may share an ID, but not a locus tag or parent.
            identity = said.get("ID") or said.get("Parent") or number, said.get("locus_tag"), said.get("Parent")
            features[row.scaffold, row.type, row.strand, identity].append(row)
    return list(features.values())


def _inherit(row: _Row, by_id: Mapping[tuple[str, str], _Row]) -> None:
    elder = row
    for _ in range(2):  # the gene, or a transcript and then the gene
        if not (parent := by_id.get((row.scaffold, elder.attributes.get("Parent", "")))):
            return
        elder = parent
        for key in _INHERITED:
            if key in parent.attributes:
                row.attributes.setdefault(key, parent.attributes[key])
        if parent.type == "pseudogene":
            row.attributes["pseudo"] = "true"


def _feature(rows: Sequence[_Row], scaffold: AnnotatedScaffold) -> Feature:
    rows = sorted({(row.first, row.last): row for row in rows}.values(), key=lambda row: row.first)
    if rows[1:] and rows[0].first == 1 and (scaffold.circular or rows[-1].last == scaffold.length):
        gap, after = max((later.first - earlier.last, n) for n, (earlier, later) in enumerate(pairwise(rows), 1))
        if 2 * gap > rows[-1].last:  # the short way from piece to piece is across the origin
            rows = rows[after:] + rows[:after]
    left, right = rows[0], rows[-1]
    at_start, ends = right if left.strand < 0 else left, left.attributes.get("partial", "")  # Prodigal's is 00 to 11
    return Feature(
        left.type,
        [(row.first, row.last) for row in rows],
        left.strand,
        at_start.phase,
        open_left="start_range" in left.attributes or ends in ("10", "11"),
        open_right="end_range" in right.attributes or ends in ("01", "11"),
        qualifiers=at_start.attributes,
    )
