"""Grouping genomes into species, wherever their sequences come from."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from metatrawl.genomes.species_table import SPECIES_ANI, Match
from metatrawl.process.parallel import ordered_map
from metatrawl.species.ani import Comparer, Sequences
from metatrawl.species.kmers import KmerIndex, Kmers, sketch

Load = Callable[[str], Sequences]
"""Gives a genome by its name. Few genomes are in memory at a time."""


def contiguity(lengths: Sequence[int]) -> float:
    """The logarithm of N50 times the cube of the length, so that one long contig does not beat a whole genome."""
    longest_first, total = sorted(lengths, reverse=True), sum(lengths)
    n50 = next(n for n, so_far in zip(longest_first, accumulate(longest_first), strict=True) if 2 * so_far >= total)
    return round(math.log10(n50) + 3 * math.log10(total), 3)


def group(
    genomes: Sequence[str],
    load: Load,
    ani: float = SPECIES_ANI,
    threads: int = 1,
    representatives: Sequence[str] = (),
    sketch_of: Callable[[str], Kmers] | None = None,
) -> dict[str, Match]:
    """Give each genome its representative. The genomes come best first, and the `representatives` exist already.

    A genome that fits no representative becomes one. Any other joins the one that it is closest to.
    """
    if len(genomes) + len(representatives) < 2 or not genomes:
        return {genome: Match(genome) for genome in genomes}
    search = _Search(genomes, load, ani, threads, sketch_of)
    search.offer_all(representatives)
    for genome in genomes:
        if genome not in search.matches:
            search.matches[genome] = Match(genome)
            search.offer(genome, search.sketches[genome])
    return search.matches


def closest(
    queries: Sequence[str],
    references: Sequence[str],
    load: Load,
    ani: float = SPECIES_ANI,
    threads: int = 1,
    sketch_of: Callable[[str], Kmers] | None = None,
) -> dict[str, Match]:
    """The closest of the references, for each query that is of one's species."""
    if not (queries and references):
        return {}
    search = _Search(queries, load, ani, threads, sketch_of)
    search.offer_all(references)
    return search.matches


def fitting_pairs(
    queries: Sequence[str],
    references: Sequence[str],
    is_wanted: Callable[[str, str], bool],
    load: Load,
    ani: float,
    threads: int,
    sketch_of: Callable[[str], Kmers],
) -> Iterator[tuple[str, Match]]:
    """Each query with each reference of its species. Only the pairs that are wanted are compared."""
    if queries and references:
        search = _Search(queries, load, ani, threads, sketch_of)
        for reference, kmers in zip(references, ordered_map(sketch_of, references, threads), strict=True):
            yield from search.fitting(reference, kmers, is_wanted)


class _Search:
    """Genomes that are offered one representative after another, and keep the closest that they fit."""

    def __init__(
        self, genomes: Sequence[str], load: Load, ani: float, threads: int, sketch_of: Callable[[str], Kmers] | None
    ) -> None:
        self._genomes, self._load, self._ani, self._threads = genomes, load, ani, threads
        self._sketch_of = sketch_of or (lambda genome: sketch(load(genome)))
        self.sketches = dict(zip(genomes, ordered_map(self._sketch_of, genomes, threads), strict=True))
        self._index = KmerIndex(list(self.sketches.values()))
        self.matches: dict[str, Match] = {}

    def offer_all(self, representatives: Sequence[str]) -> None:
        sketches = ordered_map(self._sketch_of, representatives, self._threads)
        for representative, kmers in zip(representatives, sketches, strict=True):
            self.offer(representative, kmers)

    def offer(self, representative: str, kmers: Kmers) -> None:
        for genome, match in self.fitting(representative, kmers, lambda g, _: self.matches.get(g) != Match(g)):
            if (earlier := self.matches.get(genome)) is None or match.ani > earlier.ani:
                self.matches[genome] = match

    def fitting(
        self, representative: str, kmers: Kmers, is_wanted: Callable[[str, str], bool]
    ) -> Iterator[tuple[str, Match]]:
        alike = (self._genomes[place] for place in self._index.candidates(kmers, self._ani))
        if not (candidates := [genome for genome in alike if is_wanted(genome, representative)]):
            return
        comparer = Comparer(self._load(representative))
        results = ordered_map(lambda genome: comparer.to(self._load(genome)), candidates, self._threads)
        for genome, found in zip(candidates, results, strict=True):
            if found.same_species(self._ani):
                yield genome, Match(representative, round(found.ani, 2))
