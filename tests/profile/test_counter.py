"""The counter against a plain array of counts, with its events spread over many lots and parts."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from made_reads import random_dna

from metatrawl.profile import counter as counting
from metatrawl.profile import spill
from metatrawl.profile.alignments import RECORD, SECOND, Alignments
from metatrawl.profile.target import MappingTarget
from metatrawl.reads.batch import NO_CALL
from metatrawl.settings.counting import ReadFilters
from metatrawl.store.counts import GenomeCounts
from metatrawl.store.store import EncodedGenome

LENGTH = 70
FILTERS = ReadFilters(read_inclusion="all-mapped", min_read_ani=0, min_mapq=0, min_baseq=20)


class AllAreCopies:
    def include(self, keys, _name_hashes):
        return np.ones(len(keys), bool)


def reads_at(rng, target, starts):
    bases = target.axis.bases[starts[:, None] + np.arange(LENGTH)]
    bases = np.where(rng.random(bases.shape) < 0.03, rng.choice([0, 1, 2, 3, NO_CALL], bases.shape), bases)
    bases[bases == 4] = 2
    qualities = rng.choice([10, 30], bases.shape, p=[0.05, 0.95])
    records = np.zeros(len(starts), RECORD)
    records["start"], records["offset"] = starts, LENGTH * np.arange(len(starts))
    records["cigar_end"], records["mate"], records["span"] = 1, -1, LENGTH
    records["flags"] = rng.choice([0, SECOND], len(starts))
    padded = (np.pad(array.ravel(), (0, 128)).astype(np.uint8) for array in (bases, qualities))
    return Alignments(records, np.array([LENGTH << 4], np.uint32), *padded)


def slow_counts(target, batches):
    counts = np.zeros((len(target.axis.bases), 4), int)
    for records, _, bases, qualities in batches:
        cells = (records["start"][:, None] + np.arange(LENGTH)).ravel()
        counted = (qualities[: len(cells)] >= 20) & (bases[: len(cells)] < 4)
        np.add.at(counts, (cells[counted], bases[: len(cells)][counted]), 1)
    return counts


@pytest.mark.parametrize("seed", range(3))
def test_totals_equal_their_slow_twin(lab, monkeypatch, seed):
    monkeypatch.setattr(spill, "HELD_BYTES", 20_000)
    monkeypatch.setattr(counting, "_PART_BITS", 9)
    monkeypatch.setattr(counting, "_PART_SHIFT", 13)
    rng = np.random.default_rng(seed)
    genomes = {name: random_dna(rng, 700) + "NN" + random_dna(rng, rng.integers(300, 900)) for name in "ABCD"}
    reference = lab.reference(**genomes)
    target = MappingTarget.load(reference)
    deep, thin, _, undone = (
        offset + np.arange(len(genome.bases) - LENGTH + 1)
        for offset, genome in zip(target.offsets, target.references, strict=True)
    )
    piles = [*deep[[0, 1, 680, -1]]]
    kept = [reads_at(rng, target, np.r_[rng.choice(piles, 200), rng.choice(thin, 2)]) for _ in range(12)]
    copies = [reads_at(rng, target, np.r_[rng.choice(piles, 200), rng.choice(undone, 9)]) for _ in range(4)]

    counter = counting.Counter(target, FILTERS, lab.folder)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(counter.add, kept + copies))
        list(pool.map(counter.take_back, [AllAreCopies()] * len(copies), copies))

    expected = slow_counts(target, kept)
    leading, all_leading = (
        np.concatenate([batch.records["start"][batch.records["flags"] == 0] for batch in batches])
        for batches in (kept, kept + copies)
    )
    for index, stored in enumerate(reference.genomes):
        totals, begin = counter.totals(index), target.offsets[index]
        cells = np.arange(begin, begin + len(totals.steps))
        counts = GenomeCounts.from_dense(totals.reference, expected[cells])
        assert np.array_equal(totals.counts().dense(), expected[cells])
        assert totals.encoded(stored) == EncodedGenome.of(stored.genome, stored.reference_id, None, counts)
        assert totals.starts.reads == np.isin(leading, cells).sum()
        assert np.array_equal(totals.starts.cells + begin, np.intersect1d(all_leading, cells))
    assert counter.totals(0).max_depth > 512
