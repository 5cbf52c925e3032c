"""Making one species of two that a member links, as a whole genome links two partial MAGs."""

from collections.abc import Callable, Collection, Sequence

from metatrawl.genomes.species_table import Grouping, Match
from metatrawl.species.ani import similarity
from metatrawl.species.grouping import Load, fitting_pairs
from metatrawl.species.kmers import Kmers

_CLEARLY_BELOW = 2.0
"""Representatives that are this many points under the limit stay apart: one's reads would not map to the other."""


def merge_linked(
    grouping: Grouping,
    best_first: Sequence[str],
    new: Collection[str],
    load: Load,
    ani: float,
    threads: int,
    sketch_of: Callable[[str], Kmers],
) -> None:
    """Merge the species of these genomes wherever a member of one fits the other's representative.

    The earlier representative stays. Two genomes that are both not `new` were compared before.
    """
    members, joined = grouping.members, grouping.joined
    places = {genome: place for place, genome in enumerate(best_first) if grouping.leader(genome) == genome}
    if len(places) < 2:
        return
    has_new_leader = any(genome in new for genome in places)
    followers = [genome for genome in best_first if genome not in places and (has_new_leader or genome in new)]

    def is_wanted(genome: str, leader: str) -> bool:
        return grouping.leader(genome) != leader and (genome in new or leader in new)

    for genome, match in list(fitting_pairs(followers, list(places), is_wanted, load, ani, threads, sketch_of)):
        leaders = {grouping.leader(genome), grouping.leader(match.representative)}
        if len(leaders) < 2 or not leaders <= places.keys():
            continue
        kept, merged = sorted(leaders, key=places.__getitem__)
        between = similarity(load(merged), load(kept))
        differ = between.same_species(0) and between.ani < ani - _CLEARLY_BELOW
        if differ or len({joined[leader].representative for leader in leaders if leader in joined}) > 1:
            continue
        members |= {name: Match(kept, 0) for name, own in members.items() if own.representative == merged}
        if match.representative == kept:
            members[genome] = match
        if merged in joined:
            joined.setdefault(kept, Match(joined.pop(merged).representative, 0))
