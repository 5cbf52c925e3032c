"""GTDB's species, which stay as GTDB has them, and the user's genomes that belong to them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from metatrawl.archives.settings import ArchiveSettings
from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.names import ACCESSION, is_sketch_name
from metatrawl.genomes.species_table import Grouping
from metatrawl.io.fingerprints import mark_of
from metatrawl.log import step
from metatrawl.screen.contents import Sampling, SketchedGenome
from metatrawl.screen.listing import listed_genomes
from metatrawl.screen.lookup import SampleKmers
from metatrawl.screen.opened import OpenDatabases
from metatrawl.species.cached import CachedGenomes
from metatrawl.species.kmers import KmerIndex, sketch

_FETCHED_FOR_EACH = 3


def gtdb_genomes(database: Path, cache: GenomeCache, added_by_user: Collection[str]) -> dict[str, SketchedGenome]:
    """The genomes of a sylph database that are taken for GTDB's: those that it names by an accession.

    That does not hold in a database that we built, nor for a genome that the user added, unless a path says "gtdb".
    """
    found, is_named_gtdb = {}, "gtdb" in database.name.lower()
    for genome in listed_genomes(database, cache.folder):
        may_be_gtdbs = is_named_gtdb or genome.name not in added_by_user or "gtdb" in genome.file.lower()
        if may_be_gtdbs and ACCESSION.fullmatch(genome.name) and not is_sketch_name(genome.file):
            found[genome.name] = genome
    return found


def join_gtdb(
    genomes: CachedGenomes,
    grouping: Grouping,
    database: Path,
    of_gtdb: dict[str, SketchedGenome],
    ani: float,
    settings: ArchiveSettings,
) -> None:
    """Look in GTDB's database for each species that was not looked for yet, and fetch the closest genomes for ANI."""
    searched = grouping.searched.setdefault(mark_of(database), [])
    settled = {*searched, *(genome for genome, match in grouping.joined.items() if match.representative in of_gtdb)}
    if not (new := [genome for genome in grouping.leaders() if genome not in settled and genome not in of_gtdb]):
        return
    with step("species", database=database) as details:
        candidates = _candidates(genomes, new, database, of_gtdb, ani)
        wanted = sorted({name for names in candidates.values() for name in names})
        fetched = genomes.cache.fetch(wanted, replace(settings, skip_unavailable_genomes=True))
        matches = genomes.closest(sorted(candidates), fetched, ani)
        grouping.joined |= matches
        searched += [genome for genome in new if set(candidates.get(genome, ())) <= set(fetched)]
        details |= {"genomes": len(new), "joined": len(matches)}


def _candidates(
    genomes: CachedGenomes, leaders: Sequence[str], database: Path, of_gtdb: dict[str, SketchedGenome], ani: float
) -> dict[str, list[str]]:
    """For each of the `leaders` that has any, the genomes of GTDB with which it shares most k-mers."""
    first = next(iter(of_gtdb.values()))
    sampling = Sampling(first.c, first.k)
    sketches = [sketch(genomes.contigs(genome), *sampling) for genome in leaders]
    index, hashes = KmerIndex(sketches, first.k), np.sort(np.concatenate(sketches))
    shares: dict[str, list[tuple[float, str]]] = defaultdict(list)
    with OpenDatabases([database], genomes.cache.folder) as gtdb:
        # A genome of the same species has at least 1% of a GTDB genome's k-mers, which is more than the index asks.
        for genome in gtdb.shortlist(SampleKmers(hashes, np.ones(len(hashes), np.uint32), sampling)):
            if genome.name in of_gtdb:
                for place, share in index.candidates(gtdb.counted_kmers(genome, sampling), ani).items():
                    shares[leaders[place]].append((-share, genome.name))
    return {genome: [name for _, name in sorted(found)[:_FETCHED_FOR_EACH]] for genome, found in shares.items()}
