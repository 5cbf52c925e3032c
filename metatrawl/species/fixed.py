"""One genome for each species of a fixed reference."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from metatrawl.genomes.names import ACCESSION
from metatrawl.genomes.reference import Reference
from metatrawl.genomes.species_table import Grouping
from metatrawl.species.cached import GTDB_CLOSEST
from metatrawl.species.grouping import contiguity, group
from metatrawl.species.kmers import sketch
from metatrawl.species.linking import merge_linked


def choose_representatives(
    genomes: Sequence[str], load: Callable[[str], Reference], in_use: Mapping[str, int], ani: float, threads: int
) -> dict[str, str]:
    """The genome that stands for each. It is the one that most samples use, or else the most contiguous."""
    ranks, sketches = {}, {}
    for genome in genomes:
        reference = load(genome)
        ranks[genome] = (-in_use.get(genome, 0), -contiguity(reference.lengths.tolist()), genome)
        sketches[genome] = sketch(reference)
    best_first = sorted(genomes, key=ranks.__getitem__)
    accessions = [genome for genome in best_first if ACCESSION.fullmatch(genome)]
    matches = group(accessions, load, max(ani, GTDB_CLOSEST), threads, (), sketches.__getitem__)
    leaders = [genome for genome in accessions if matches[genome].representative == genome]
    own = [genome for genome in best_first if genome not in matches]
    matches |= group(own, load, ani, threads, leaders, sketches.__getitem__)
    merge_linked(Grouping(matches), own, set(own), load, ani, threads, sketches.__getitem__)
    species = defaultdict(list)
    for genome, match in matches.items():
        species[match.representative].append(genome)
    return {
        genome: min(members, key=lambda member: (-in_use.get(member, 0), member != leader, member))
        for leader, members in species.items()
        for genome in members
    }
