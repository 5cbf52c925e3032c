"""Finding the files that hold several species, such as a metagenome's assembly, by the genomes that lie within them."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from metatrawl.process.parallel import ordered_map
from metatrawl.species.ani import contigs_of, similarity
from metatrawl.species.grouping import Load
from metatrawl.species.kmers import KmerIndex, Kmers, sketch

_CONTAINED = 0.3
"""This share of a genome's k-mers is in a file that has all of it at 96% identity."""
_LEAST_SHARE, _LEAST_KMERS = 0.1, 2500
"""A part is a tenth of the file or 500,000 bases, so that a plasmid is none."""
_ROOM = 1.25
"""Two parts that lie side by side may together be this much larger than the file."""
_SOME_OVERLAP, _SURE_OVERLAP = 0.05, 0.3
"""Shares of the k-mers of the smaller part. Between the two, the parts may be close species."""
_KMERS_OF_A_PIECE = 10


def find_mixtures(
    suspects: Sequence[str],
    genomes: Sequence[str],
    load: Load,
    ani: float,
    threads: int,
    sketch_of: Callable[[str], Kmers],
) -> dict[str, list[str]]:
    """Those of the suspects that contain two of the `genomes` which nothing shows to be one species, with the two."""
    if not suspects or len(genomes) < 3:
        return {}
    sketches = dict(zip(genomes, ordered_map(sketch_of, genomes, threads), strict=True))
    index = KmerIndex(list(sketches.values()))

    @cache
    def differ(one: str, other: str) -> bool:
        return 0 < similarity(load(one), load(other)).ani < ani

    mixtures = {}
    for suspect in suspects:
        size = len(kmers := sketches[suspect])
        within = (genomes[place] for place, share in index.candidates(kmers, ani).items() if share >= _CONTAINED)
        sizes = {part: len(sketches[part]) for part in within}
        sizes = {part: own for part, own in sizes.items() if min(_LEAST_SHARE * size, _LEAST_KMERS) <= own < size}
        room = _ROOM * size - min(sizes.values(), default=0)
        if len(parts := sorted((part for part in sizes if sizes[part] <= room), key=lambda part: -sizes[part])) < 2:
            continue
        covers = _join_overlapping({part: np.isin(kmers, sketches[part]) for part in parts}, differ)
        if len(covers) > 1:
            contigs = [sketch([contig]) for contig in contigs_of(load(suspect))]
            if len(apart := _join_neighbours({part: kmers[cover] for part, cover in covers.items()}, contigs)) > 1:
                mixtures[suspect] = apart[:2]
    return mixtures


def _join_overlapping(
    covers: dict[str, NDArray[np.bool_]], differ: Callable[[str, str], bool]
) -> dict[str, NDArray[np.bool_]]:
    """`covers` marks the file's k-mers that each part has. Parts of one species become one, named by the first."""
    joined: dict[str, NDArray[np.bool_]] = {}
    for part, cover in covers.items():
        size = int(cover.sum())
        overlaps = {first: (cover & own).sum() / max(1, min(size, int(own.sum()))) for first, own in joined.items()}
        kin = [
            first
            for first, overlap in overlaps.items()
            if overlap >= _SURE_OVERLAP or (overlap >= _SOME_OVERLAP and not differ(first, part))
        ]
        joined[kin[0] if kin else part] = np.logical_or.reduce([cover, *map(joined.pop, kin)])
    return joined


def _join_neighbours(parts: dict[str, Kmers], contigs: Sequence[Kmers]) -> list[str]:
    """One of each set of parts that the file's contigs tie together, as they do the halves of a bin that was split."""
    kmers, first_at, counts = np.unique(np.concatenate(list(parts.values())), return_index=True, return_counts=True)
    owners = np.repeat(np.arange(len(parts)), [len(own) for own in parts.values()])[first_at]
    sets = np.arange(len(parts))
    for contig in contigs:
        places = np.searchsorted(kmers, contig).clip(max=len(kmers) - 1)
        of_one_part = places[(kmers[places] == contig) & (counts[places] == 1)]
        pieces = np.bincount(owners[of_one_part], minlength=len(parts))
        if len(tied := sets[pieces >= max(_KMERS_OF_A_PIECE, _LEAST_SHARE * len(contig))]) > 1:
            sets[np.isin(sets, tied)] = tied.min()
    return [part for place, part in enumerate(parts) if sets[place] == place]
