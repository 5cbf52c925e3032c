"""Keeping the species of a cache's genomes up to date. NumPy loads only if there is something to compare."""

import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from metatrawl.errors import DamagedFileError, InputError
from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.species_table import Grouping, Match, Merits, SpeciesTable
from metatrawl.log import left_out, step
from metatrawl.process.parallel import ordered_map
from metatrawl.species.identifying import sequence_key

if TYPE_CHECKING:
    from metatrawl.species.kmers import Kmers

_UNKNOWN_QUALITY = 50
"""A genome that no table lists ranks as a MAG of just medium quality."""
GTDB_CLOSEST = 97.0
"""No two of GTDB's representatives are more alike. Fetched genomes may be GTDB's, so up to here they stay apart."""


class CachedGenomes:
    """Reads a cache's genomes for comparisons, and keeps their k-mers for the next."""

    def __init__(self, cache: GenomeCache, threads: int | None) -> None:
        self.cache, self.threads = cache, threads or os.cpu_count() or 1
        self._sketches: dict[tuple[str, str], Kmers] = {}

    def contigs(self, genome: str) -> list[bytes]:
        from metatrawl.genomes.parsing import fasta_records

        return [letters for _, letters in fasta_records(self.cache.checked(genome, self.cache.fasta(genome)))]

    def sketch(self, genome: str, contigs: Sequence[bytes] = ()) -> "Kmers":
        from metatrawl.species.kmers import sketch

        if (key := (genome, self.cache.mark(genome))) not in self._sketches:
            self._sketches[key] = sketch(contigs or self.contigs(genome))
        return self._sketches[key]

    def describe(self, genome: str) -> Merits | None:
        """None for a damaged genome. That fails the samples that need it, and no others."""
        from metatrawl.species.grouping import contiguity

        with suppress(InputError, DamagedFileError):
            if all(contigs := self.contigs(genome)):
                self.sketch(genome, contigs)
                lengths = [len(contig) for contig in contigs]
                return Merits(self.cache.mark(genome), contiguity(lengths), sequence=sequence_key(contigs))
        return None

    def group(self, genomes: Sequence[str], representatives: Sequence[str], ani: float) -> dict[str, Match]:
        from metatrawl.species.grouping import group

        return group(genomes, self.contigs, ani, self.threads, representatives, self.sketch)

    def closest(self, queries: Sequence[str], references: Sequence[str], ani: float) -> dict[str, Match]:
        from metatrawl.species.grouping import closest

        return closest(queries, references, self.contigs, ani, self.threads, self.sketch)

    def merge_linked(self, grouping: Grouping, best_first: Sequence[str], new: Collection[str], ani: float) -> None:
        from metatrawl.species.linking import merge_linked

        merge_linked(grouping, best_first, new, self.contigs, ani, self.threads, self.sketch)

    def mixtures(self, suspects: Sequence[str], genomes: Sequence[str], ani: float) -> dict[str, list[str]]:
        from metatrawl.species.mixtures import find_mixtures

        return find_mixtures(suspects, genomes, self.contigs, ani, self.threads, self.sketch)


class Regrouping:
    """One update of the table, at one ANI. The caller holds the table's lock.

    The user's genomes are grouped among themselves, and a group then joins a fetched genome if it fits one.
    A genome that has a species keeps it, though a new genome may make one species of two.
    """

    def __init__(self, genomes: CachedGenomes, table: SpeciesTable, ani: float | None = None) -> None:
        self._genomes, self._cache, self._table = genomes, genomes.cache, table
        self._ani = table.ani if ani is None else ani
        self._grouping = table.grouping(ani)
        self._cached = set(self._cache.genomes())
        for genome, described in list(table.genomes.items()):
            with suppress(DamagedFileError):
                if genome not in self._cached or self._cache.mark(genome) != described.mark:
                    del table.genomes[genome]
                    if genome in table.used and genome in self._cached:
                        table.used.remove(genome)
                        table.replaced.append(genome)
                    for grouping in table.groupings.values():
                        grouping.forget(genome)

    def describe(self, genomes: Iterable[str], just_copied: Collection[str] = ()) -> None:
        new = sorted(set(genomes) - self._table.genomes.keys())
        for genome, found in zip(new, ordered_map(self._genomes.describe, new, self._genomes.threads), strict=True):
            if found:
                self._table.genomes[genome] = found
                # Genes show that the genome was here before it could be grouped, so samples may use it.
                if self._cache.genes(genome).exists() and genome not in (
                    *self._table.used,
                    *self._table.replaced,
                    *just_copied,
                ):
                    self._table.used.append(genome)

    def update(self, fetched: Iterable[str] = (), of_gtdb: Collection[str] = (), in_use: Sequence[str] = ()) -> None:
        """Group the user's genomes, and those of the `fetched` ones that are not GTDB's. `in_use` rank first."""
        if not self._ani:
            return
        own = set(filter(self._table.is_own, self._cached))
        others = {genome for genome in self._cached.intersection(fetched) - own if genome not in of_gtdb}
        new_leaders = []
        in_use = [genome for genome in in_use if genome not in self._table.replaced]
        if new := (own | others) - self._grouping.members.keys() - self._grouping.mixed.keys():
            with step("species") as details:
                self.describe(new)
                new_leaders = self._place_own(new & own, own, in_use) if new & own else []
                self._place(new & others, self._cached - own, max(self._ani, GTDB_CLOSEST), in_use)
                details |= {"genomes": len(self._grouping.members), "species": len(self._grouping.leaders())}
        self._set_apart(of_gtdb)
        self._join_fetched(own, new_leaders, of_gtdb)

    def promote_better(self, genomes: Iterable[str]) -> None:
        """Let these genomes lead their species if they are better, unless samples use it or that would split it."""
        members = self._grouping.members
        challengers = [genome for genome in genomes if genome in members]
        for leader in sorted(set(map(self._grouping.leader, challengers))):
            species = [genome for genome, match in members.items() if match.representative == leader]
            best = min(species, key=self._rank)
            if best not in challengers or self._rank(best) >= self._rank(leader) or leader in self._table.used:
                continue
            others = [genome for genome in species if genome != best]
            rivals = [genome for genome in self._grouping.leaders() if genome != leader and self._table.is_own(genome)]
            matches = self._genomes.closest(others, [best], self._ani)
            if len(matches) == len(others) and not self._genomes.closest([best], rivals, self._ani):
                members |= matches | {best: Match(best)}
                if leader in self._grouping.joined:
                    self._grouping.joined[best] = self._grouping.joined.pop(leader)

    def _rank(self, genome: str) -> tuple[bool, float, float]:
        """Lower is better."""
        merits = self._table.genomes[genome]
        quality = _UNKNOWN_QUALITY if merits.quality is None else merits.quality
        return genome not in self._table.used, -quality, -merits.contiguity

    def _best_first(self, genomes: Iterable[str], in_use: Sequence[str]) -> list[str]:
        """Those that can be read."""
        places = {genome: place for place, genome in enumerate(in_use)}
        readable = sorted(self._table.genomes.keys() & genomes)
        return sorted(readable, key=lambda genome: (places.get(genome, len(places)), self._rank(genome)))

    def _place(self, new: set[str], among: set[str], ani: float, in_use: Sequence[str]) -> None:
        """Give new genomes their species."""
        leaders = [genome for genome in self._grouping.leaders() if genome in among]
        self._grouping.members |= self._genomes.group(self._best_first(new, in_use), leaders, ani)

    def _place_own(self, new: set[str], own: set[str], in_use: Sequence[str]) -> list[str]:
        """Like `_place`, but mixtures are passed over and linked species merged. Returns the new representatives."""
        grouping = self._grouping
        self._pass_over_mixtures(sorted(self._table.genomes.keys() & (new | own.intersection(grouping.leaders()))))
        new = own - grouping.members.keys() - grouping.mixed.keys()
        self._place(new, own, self._ani, in_use)
        self._genomes.merge_linked(grouping, self._best_first(own & grouping.members.keys(), in_use), new, self._ani)
        return [genome for genome in grouping.leaders() if genome in new]

    def _pass_over_mixtures(self, genomes: Sequence[str]) -> None:
        """A genome that a table gives medium quality or more is taken to be one species."""
        suspects = [genome for genome in genomes if (self._table.genomes[genome].quality or 0) < _UNKNOWN_QUALITY]
        for genome, parts in self._genomes.mixtures(suspects, genomes, self._ani).items():
            self._grouping.forget(genome)
            self._grouping.mixed[genome] = parts
            cause = f"it holds both {' and '.join(parts)}, which are not one species, so it stands for none"
            left_out(f"{cause}. If it is one genome, give its quality with --quality", genome=genome)

    def _set_apart(self, of_gtdb: Collection[str]) -> None:
        """Let each of GTDB's genomes stand for itself, even if the user added it and it was grouped with others."""
        members, joined = self._grouping.members, self._grouping.joined
        for genome in [genome for genome in members if genome in of_gtdb]:
            joined.pop(genome, None)
            if (match := members[genome]).representative not in of_gtdb:
                joined.setdefault(match.representative, Match(genome, match.ani))
            members[genome] = Match(genome)

    def _join_fetched(self, own: set[str], new_leaders: Sequence[str], of_gtdb: Collection[str]) -> None:
        """Compare each of the user's species with each fetched genome, once. GTDB's are found through its database."""
        grouping = self._grouping
        free = [g for g in grouping.leaders() if g in own and g not in grouping.joined and g not in of_gtdb]
        fetched = {genome for genome in self._cached - own if genome not in of_gtdb}
        new_fetched = fetched.difference(grouping.compared)
        queries, references = (free, new_fetched) if new_fetched else (new_leaders, fetched)
        if queries and (references := fetched if new_leaders else references):
            self.describe(references)
            readable = references & self._table.genomes.keys()
            grouping.joined |= self._genomes.closest([g for g in queries if g in free], sorted(readable), self._ani)
            grouping.compared = sorted(readable.union(grouping.compared))
