"""Genes that changed in more subjects than their size explains."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metatrawl.variants.significance import Floats, chance_of_at_least, q_values


class ParallelGene(NamedTuple):
    number: int
    subjects_hit: int
    subjects_callable: int
    subjects_expected: float
    distinct_sites: int
    subjects: str
    p_value: float
    q_value: float


class GeneHits:
    """Each subject's mutations that change a protein, and the sites of each gene at which one would have been seen."""

    def __init__(self) -> None:
        self._hits = defaultdict[str, set[tuple[int, int]]](set)
        self._sites = dict[str, Floats]()

    def add(self, subject: str, genes: NDArray[np.int64], cells: NDArray[np.int64], callable_sites: Floats) -> None:
        """What one pair of the subject's samples shows. A site that moved in several pairs counts once."""
        self._hits[subject].update(zip(genes.tolist(), cells.tolist(), strict=True))
        self._sites[subject] = np.maximum(self._sites.get(subject, 0), callable_sites)
        # A change that was seen where a sweep might have been missed was callable all the same.
        np.maximum.at(self._sites[subject], genes, 1)

    def in_several_subjects(self) -> list[ParallelGene]:
        """By chance, each subject's mutations would fall evenly on that subject's callable sites."""
        subjects = sorted(subject for subject, hits in self._hits.items() if hits)
        if len(subjects) < 2:
            return []
        sites = np.array([self._sites[subject] for subject in subjects])
        mutations = np.array([len(self._hits[subject]) for subject in subjects])
        chances = 1 - (1 - sites / sites.sum(axis=1, keepdims=True)) ** mutations[:, None]
        is_hit, cells = np.zeros(sites.shape, bool), defaultdict(set)
        for row, subject in enumerate(subjects):
            for gene, cell in self._hits[subject]:
                is_hit[row, gene] = True
                cells[gene].add(cell)
        times, is_tested = is_hit.sum(axis=0), sites.any(axis=0)
        p_values, q = chance_of_at_least(times, chances), np.ones(len(times))
        q[is_tested] = q_values(p_values[is_tested])
        genes = [
            ParallelGene(
                number=gene,
                subjects_hit=int(times[gene]),
                subjects_callable=int(np.count_nonzero(sites[:, gene])),
                subjects_expected=float(chances[:, gene].sum()),
                distinct_sites=len(cells[gene]),
                subjects="; ".join(subjects[row] for row in np.flatnonzero(is_hit[:, gene])),
                p_value=float(p_values[gene]),
                q_value=float(q[gene]),
            )
            for gene in np.flatnonzero(times > 1).tolist()
        ]
        return sorted(genes, key=lambda gene: gene.p_value)
