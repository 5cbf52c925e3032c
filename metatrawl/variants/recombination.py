"""Masking recombined blocks in an alignment, with no tree given.

The strains are joined by the shortest network that connects them. Where two neighbours in it differ in a dense block,
that stretch is masked in all strains on the smaller side of their link. So a block that a whole clade inherited is
found too, and the strains that keep a stretch differ there only by single mutations.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metatrawl.genomes.reference import UNKNOWN, Reference
from metatrawl.process.parallel import ordered_map
from metatrawl.tracking.distances import measure_distances
from metatrawl.tracking.genotypes import Bases, Genotype
from metatrawl.tracking.places import Cells, Flags
from metatrawl.variants.blocks import BlockSearch, DifferenceBlock

MASKED_BLOCKS = pl.Schema(
    {"chrom": pl.String, "start": pl.Int64, "end": pl.Int64, "sample_1": pl.String, "sample_2": pl.String}
    | {"differences": pl.Int64, "samples_masked": pl.Int64}
)


def known_cells(strain: Genotype, length: int) -> Flags:
    return np.unpackbits(strain.known, count=length, bitorder="little").view(np.bool_)


def mask_recombined(
    columns: Bases, cells: Cells, strains: Mapping[str, Genotype], reference: Reference, is_core: Flags, threads: int
) -> pl.DataFrame:
    """Mask `columns`, the strains' bases at `cells`, in place. In the table, `sample_1` is on the masked side."""
    names, genotypes = list(strains), list(strains.values())
    links = _shortest_network(_rates_of_difference(genotypes, reference, threads))

    def blocks_on(link: tuple[int, int]) -> list[DifferenceBlock]:
        one, other = columns[list(link)]
        is_compared = np.logical_and.reduce([is_core, *(known_cells(genotypes[end], len(is_core)) for end in link)])
        differences = cells[(one != other) & (np.maximum(one, other) < UNKNOWN)]
        return BlockSearch(reference, is_compared).recombined(differences)

    found, rows = list(ordered_map(blocks_on, links, threads)), []
    beyond = np.eye(len(names), dtype=np.bool_)
    for (new, earlier), blocks in zip(reversed(links), reversed(found), strict=True):
        beyond[earlier] |= beyond[new]
        is_smaller = 2 * beyond[new].sum() <= len(names)
        side = np.flatnonzero(beyond[new] == is_smaller)
        pair = (names[new], names[earlier]) if is_smaller else (names[earlier], names[new])
        for block in blocks:
            columns[side, slice(*np.searchsorted(cells, [block.first, block.last + 1]))] = UNKNOWN
            scaffolds, ends = reference.locate(np.array([block.first, block.last]))
            rows.append((reference.scaffolds[scaffolds[0]], *ends.tolist(), *pair, block.differences, len(side)))
    return pl.DataFrame(rows, MASKED_BLOCKS, orient="row").sort(pl.all())


def _rates_of_difference(genotypes: Sequence[Genotype], reference: Reference, threads: int) -> NDArray[np.float32]:
    """Two strains with little in common count as far apart."""
    with ThreadPoolExecutor(threads) as pool:
        distances = measure_distances(genotypes.__getitem__, len(genotypes), reference.bases, pool)
    return np.divide(distances.differences + 1, distances.positions + 1, dtype=np.float32)


def _shortest_network(distances: NDArray[np.float32]) -> list[tuple[int, int]]:
    """Prim's minimum spanning tree. Each link joins a new strain to an earlier one."""
    is_joined, nearest = np.arange(len(distances)) == 0, np.zeros(len(distances), np.int64)
    shortest, links = distances[0].copy(), []
    while not is_joined.all():
        new = int(np.where(is_joined, np.inf, shortest).argmin())
        links.append((new, int(nearest[new])))
        is_joined[new] = True
        nearest[distances[new] < shortest] = new
        np.minimum(shortest, distances[new], out=shortest)
    return links
