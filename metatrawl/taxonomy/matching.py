"""Finding the rows of taxonomy tables that are about the user's genomes. Nothing changes until they are stored."""

import os
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from metatrawl.errors import InputError
from metatrawl.genomes.names import fasta_stem
from metatrawl.genomes.rows import RowMatcher
from metatrawl.log import event, left_out
from metatrawl.taxonomy.folder import KeptLineages
from metatrawl.taxonomy.public import public_id
from metatrawl.taxonomy.tables import TaxonomyTable, read_taxonomy

_SUMMARY_NAME = re.compile(r"(^|[._])(bac120|ar53|ar122|gtdbtk)[._]summary\.tsv(\.gz)?$")
_SHOWN = 3


@dataclass
class Lineages:
    """What tables say: `given` and `found` by the genome's name, and `public` by accession, for any genome."""

    given: dict[str, str] = field(default_factory=dict)
    found: dict[str, str] = field(default_factory=dict)
    public: dict[str, str] = field(default_factory=dict)

    @property
    def named(self) -> int:
        return len({genome for rows in (self.given, self.found) for genome, lineage in rows.items() if lineage})

    @property
    def kept_for_later(self) -> int:
        return len(self.public)

    def of(self, genomes: Container[str]) -> "Lineages":
        """Only what is said of these genomes."""
        tables = (self.given, self.found)
        return Lineages(*({name: lineage for name, lineage in rows.items() if name in genomes} for rows in tables))

    def store(self, home: Path) -> None:
        """Keep them in a genome cache's folder, or in a project's store."""
        KeptLineages(home, "given").update(self.public | self.given)
        KeptLineages(home, "found").update(self.found)


def match_tables(
    tables: Sequence[Path], genomes: Mapping[str, Path | None], folders: Sequence[Path] = (), more_to_come: bool = True
) -> Lineages:
    """Read these tables, and GTDB-Tk's summaries in the folders. `genomes` has each one's file, if that is known.

    A table that matches no genome is refused. A public catalogue such as GTDB's is not, if there are `more_to_come`,
    or if another matches: few studies have archaea, but GTDB's two files are given together.
    """
    lineages, matcher = Lineages(), _Matcher(genomes)
    unmatched_catalogues, a_catalogue_matches = [], False
    for table in map(read_taxonomy, tables):
        matched, public = matcher.match(table)
        if not matched and not public:
            raise _no_match(table, genomes)
        if not matched:
            unmatched_catalogues.append(table)
        a_catalogue_matches |= bool(matched and public)
        _add(lineages.given, matched)
        lineages.public |= public
    if unmatched_catalogues and not (more_to_come or a_catalogue_matches):
        raise _no_match(unmatched_catalogues[0], genomes)
    for table in unmatched_catalogues:
        event(table=table.path, step="names", status="kept", cause="it will name genomes that are fetched later")
    for path in _summaries_in(folders, without=tables):
        try:
            if not (matched := matcher.match(table := read_taxonomy(path), was_given=False)[0]):
                raise _no_match(table, genomes)
            _add(lineages.found, matched)
        except InputError as error:  # the user did not ask for this table
            left_out(str(error), table=path)
    return lineages


def is_summary(path: Path) -> bool:
    """Whether a file is named as GTDB-Tk names its summaries."""
    return bool(_SUMMARY_NAME.search(path.name))


class _Matcher:
    def __init__(self, genomes: Mapping[str, Path | None]) -> None:
        self._by_file = RowMatcher({genome: file for genome, file in genomes.items() if file})
        # A fixed reference's genomes have no files, but are often named after them.
        self._by_stem = {_stem(genome): genome for genome, file in genomes.items() if not file}
        self._by_id = defaultdict[str | None, list[str]](list)
        for genome in filter(public_id, genomes):
            self._by_id[public_id(genome)].append(genome)

    def match(self, table: TaxonomyTable, was_given: bool = True) -> tuple[dict[str, str], dict[str, str]]:
        """The lineages of the genomes that the table lists and, of a catalogue, those of all its accessions."""
        matched, public = dict[str, str](), dict[str, str]()
        for name, lineage in table.lineages.items():
            if not table.is_summary and (key := public_id(name)):
                public[key] = lineage
            else:
                matched |= dict.fromkeys(self._genomes_of(table.path, name, was_given), lineage)
        listed = {genome: public[key] for key, genomes in self._by_id.items() if key in public for genome in genomes}
        return listed | matched, public

    def _genomes_of(self, table: Path, name: str, was_given: bool) -> list[str]:
        if genome := self._by_file.genome(table, name, was_given):
            return [genome]
        spellings = (_stem(name), *(f"{folder.name}_{_stem(name)}" for folder in table.absolute().parents))
        if genome := next(filter(None, map(self._by_stem.get, spellings)), None):
            return [genome]
        return self._by_id.get(public_id(name), [])


def _stem(name: str) -> str:
    return fasta_stem(PurePath(name.replace("/", "_")))


def _add(lineages: dict[str, str], later: Mapping[str, str]) -> None:
    """A later table corrects an earlier one, unless it could not place the genome."""
    lineages |= {genome: lineage or lineages.get(genome, lineage) for genome, lineage in later.items()}


def _summaries_in(folders: Iterable[Path], without: Iterable[Path]) -> Iterator[Path]:
    """Each summary once: GTDB-Tk links to them from the folder above. Those in subfolders come last."""
    seen = {path.resolve() for path in without}
    for folder in folders:
        places = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
        for path in sorted(filter(is_summary, places), key=lambda path: (len(path.parts), path)):
            if not path.name.startswith(".") and path.resolve() not in seen:
                seen.add(path.resolve())
                yield path


def _no_match(table: TaxonomyTable, genomes: Iterable[str]) -> InputError:
    listed, known = (", ".join(list(names)[:_SHOWN]) for names in (table.lineages, genomes))
    ours = f"the genomes have names such as {known}" if known else "there are no genomes yet"
    return InputError(f"{table.path} matches no genome: it lists names such as {listed}, and {ours}")
