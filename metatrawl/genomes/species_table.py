"""The cache's record of which genome stands for which. metatrawl.species fills it."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

from metatrawl.errors import DamagedFileError, InputError
from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.names import ACCESSION
from metatrawl.io.files import locked
from metatrawl.io.fingerprints import digest
from metatrawl.io.notes import read_note, write_note

SPECIES_ANI = 95.0
_LOWEST_ANI = 85


class Match(NamedTuple):
    """The genome that stands for another, and their ANI in percent. That is 0 if only a third genome links them."""

    representative: str
    ani: float = 100.0


class Merits(NamedTuple):
    """What decides a genome's rank. It holds for as long as the cache gives the genome that `mark`.

    `sequence` tells the same genome in another file.
    """

    mark: str
    contiguity: float
    quality: float | None = None
    sequence: str = ""


class OtherFile(NamedTuple):
    """A user's file that was not copied: it holds a cached `genome` again, or was passed over for a `cause`."""

    stamp: str
    genome: str = ""
    cause: str = ""


@dataclass
class Grouping:
    """The species at one ANI.

    `members` gives each grouped genome its representative, which may be itself. A representative may in turn have
    `joined` a genome of GTDB or NCBI. `compared` are the fetched genomes that the user's were compared with, and
    `searched` the representatives that were looked for in each GTDB database. A genome that is `mixed` holds
    several species, such as those of the two genomes given for it, and belongs to none.
    """

    members: dict[str, Match] = field(default_factory=dict)
    joined: dict[str, Match] = field(default_factory=dict)
    compared: list[str] = field(default_factory=list)
    searched: dict[str, list[str]] = field(default_factory=dict)
    mixed: dict[str, list[str]] = field(default_factory=dict)

    def representative(self, genome: str, of_gtdb: Collection[str] = ()) -> str:
        """The genome that stands for this one. A genome that is not grouped, or is GTDB's, stands for itself."""
        while genome not in of_gtdb:
            match = self.joined.get(genome) or self.members.get(genome)
            if match is None or match.representative == genome:
                break
            genome = match.representative
        return genome

    def leader(self, genome: str) -> str:
        """Like `representative`, but for a user's genome it is one of the user's, even if that has joined GTDB's."""
        return self.members.get(genome, Match(genome)).representative

    def leaders(self) -> list[str]:
        return [genome for genome, match in self.members.items() if match.representative == genome]

    def members_of(self) -> dict[str, list[str]]:
        """The grouped genomes of each species, by its representative."""
        species = defaultdict(list)
        for genome in sorted(self.members):
            species[self.representative(genome)].append(genome)
        return dict(species)

    def forget(self, genome: str) -> None:
        """Take out a genome that has changed or gone, and those that it stood for, so that they are grouped again."""
        self.members = {name: match for name, match in self.members.items() if genome not in (name, match[0])}
        self.joined = {name: match for name, match in self.joined.items() if genome not in (name, match[0])}
        self.compared = [name for name in self.compared if name != genome]
        self.searched = {}
        self.mixed.pop(genome, None)


@dataclass
class SpeciesTable:
    """Projects that share a cache may differ in their ANI, so there is a grouping for each.

    `sources` are the genomes that the user added, with a stamp of the file. `used` are those that a sample may have
    been mapped to. `database` tells whether the cache's own sylph database is current. `replaced` genomes were used,
    and have changed since. `removed` has the `sequence` of each genome that the user took out.
    """

    ani: float = SPECIES_ANI
    genomes: dict[str, Merits] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)
    used: list[str] = field(default_factory=list)
    groupings: dict[str, Grouping] = field(default_factory=dict)
    database: str = ""
    other_files: dict[str, OtherFile] = field(default_factory=dict)
    replaced: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)

    def grouping(self, ani: float | None = None) -> Grouping:
        """The grouping at this ANI, or else at the cache's own. At 0, each genome stands for itself."""
        ani = self.ani if ani is None else ani
        return self.groupings.setdefault(f"{ani:g}", Grouping()) if ani else Grouping()

    def standing(self, genome: str) -> tuple[str | None, float | None, float | None]:
        """A genome's representative, its ANI to that, and its quality. Each is None if it is not known."""
        grouping = self.grouping()
        quality = self.genomes[genome].quality if genome in self.genomes else None
        if self.ani and self.is_own(genome) and genome not in grouping.members:
            return None, None, quality
        representative = grouping.representative(genome)
        match = grouping.joined.get(genome) or grouping.members.get(genome, Match(genome))
        return representative, match.ani if match.ani and match.representative == representative else None, quality

    def is_own(self, genome: str) -> bool:
        """Whether the user gave the genome. Any other was fetched by its accession."""
        return genome in self.sources or not ACCESSION.fullmatch(genome)


def check_species_ani(ani: float | None) -> None:
    if ani and not _LOWEST_ANI <= ani <= 100:
        raise InputError(f"species_ani is {ani:g}, but must be a percentage from {_LOWEST_ANI} to 100, or 0 for off")


def species_file(cache: GenomeCache) -> Path:
    return cache.folder / "species.json"


def read_species(cache: GenomeCache) -> SpeciesTable:
    if (note := read_note(species_file(cache))) is None:
        return SpeciesTable()
    if note.pop("checksum", None) != digest(note):
        raise DamagedFileError(f"{species_file(cache)} is damaged. Delete it, and the genomes are grouped again.")
    table = SpeciesTable(**note)
    table.genomes = {genome: Merits(*fields) for genome, fields in note["genomes"].items()}
    table.other_files = {file: OtherFile(*fields) for file, fields in table.other_files.items()}
    for ani, fields in note["groupings"].items():
        matches = {key: {name: Match(*match) for name, match in fields[key].items()} for key in ("members", "joined")}
        table.groupings[ani] = Grouping(**fields | matches)
    return table


@contextmanager
def editing_species(cache: GenomeCache) -> Iterator[SpeciesTable]:
    """Lock the table, and write what the block makes of it. Of a read-only cache, the block gets a copy."""
    with ExitStack() as lock:
        is_writable = False
        with suppress(OSError):
            lock.enter_context(locked(cache.folder / ".locks" / "species"))
            is_writable = True
        table = read_species(cache)
        yield table
        if is_writable:
            note = asdict(table)
            write_note(species_file(cache), note | {"checksum": digest(note)})
