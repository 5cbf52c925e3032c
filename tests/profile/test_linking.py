"""Joint counts against a plain list of what each fragment shows."""

from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
import pytest
from made_reads import random_dna

from metatrawl.profile import linking, spill
from metatrawl.profile.alignments import DELETION, INSERTION, MATCH, RECORD, SKIP, SOFT_CLIP, Alignments
from metatrawl.profile.counter import Counter
from metatrawl.profile.target import MappingTarget
from metatrawl.reads.batch import NO_CALL
from metatrawl.settings.counting import MIN_COV, ReadFilters
from metatrawl.store.links import decode_links, encode_links

FILTERS = ReadFilters(read_inclusion="all-mapped", min_read_ani=0, min_mapq=1, min_baseq=20)
LENGTH = 80
CIGARS = [
    [(LENGTH, MATCH)],
    [(30, MATCH), (3, DELETION), (50, MATCH)],
    [(6, SOFT_CLIP), (8, MATCH), (2, INSERTION), (64, MATCH)],
]


class AllAreCopies:
    def include(self, keys, _name_hashes):
        return np.ones(len(keys), bool)


def placed(start, cigar):
    """The place in the read of each cell that it shows."""
    cell, at, places = start, 0, {}
    for length, operation in cigar:
        if operation == MATCH:
            places |= {cell + step: at + step for step in range(length)}
        cell += length * (operation in (MATCH, DELETION, SKIP))
        at += length * (operation in (MATCH, INSERTION, SOFT_CLIP))
    return places


def batch_of(rng, target, fragments):
    """Pairs, a third of which overlap, in any order. Also gives the places of each read."""
    count = 2 * fragments
    genomes = rng.integers(len(target.offsets), size=fragments)
    first = np.array(target.offsets)[genomes] + rng.integers(0, 400, fragments)
    starts = np.column_stack([first, first + rng.integers(0, 230, fragments)]).ravel()
    order, records = rng.permutation(count), np.zeros(count, RECORD)
    records["start"], records["offset"], records["span"] = starts[order], LENGTH * np.arange(count), LENGTH
    records["mate"] = np.where(order // 2 % 7, np.argsort(order)[order ^ 1], -1)
    records["mapq"] = rng.random(count) > 0.1
    cigars = [CIGARS[kind] for kind in rng.integers(3, size=count)]
    records["cigar_end"] = np.cumsum([len(cigar) for cigar in cigars])
    records["cigar_begin"] = records["cigar_end"] - [len(cigar) for cigar in cigars]
    places = [placed(int(start), cigar) for start, cigar in zip(records["start"], cigars, strict=True)]
    bases = rng.choice([0, 1, 2, 3, NO_CALL], (count, LENGTH))
    for read, cells in enumerate(places):
        same = [cell for cell in cells if rng.random() < 0.7 and target.axis.bases[cell] < 4]
        bases[read, [cells[cell] for cell in same]] = target.axis.bases[same]
    qualities = rng.choice([10, 30], bases.shape, p=[0.1, 0.9])
    padded = (np.pad(array.ravel(), (0, 128)).astype(np.uint8) for array in (bases, qualities))
    steps = np.array([length << 4 | operation for cigar in cigars for length, operation in cigar], np.uint32)
    return Alignments(records, steps, *padded), places


def shown_by_fragments(batch, places):
    """Each fragment's base by cell, in a batch whose overlaps the counter has settled."""
    fragments = {}
    for read, record in enumerate(batch.records):
        shown = fragments.setdefault(max(read, record["mate"]), {})
        for cell, at in places[read].items() if record["mapq"] else ():
            if batch.bases[record["offset"] + at] < 4 and batch.qualities[record["offset"] + at] >= 20:
                assert cell not in shown
                shown[cell] = batch.bases[record["offset"] + at]
    return list(fragments.values())


def slow_joint_counts(fragments, begin, groups):
    tables = {}
    for cells in groups:
        table = np.zeros((4,) * len(cells), int)
        for shown in fragments:
            if all(begin + cell in shown for cell in cells):
                table[tuple(shown[begin + cell] for cell in cells)] += 1
        if table.sum() >= MIN_COV:
            tables[cells] = table.tolist()
    return tables


@pytest.mark.parametrize(("seed", "most_pairs", "partners"), [(0, 10_000, 100), (1, 100, 4), (2, 1, 2)])
def test_links_equal_their_slow_twin(lab, monkeypatch, seed, most_pairs, partners):
    monkeypatch.setattr(spill, "HELD_BYTES", 8_000)
    monkeypatch.setattr(linking, "_PART_BITS", 7)
    monkeypatch.setattr(linking, "_PAIRS_AT_ONCE", 37)
    monkeypatch.setattr(linking, "MOST_PAIRS", most_pairs)
    rng = np.random.default_rng(seed)
    target = MappingTarget.load(
        lab.reference(**{name: random_dna(rng, 300) + "N" + random_dna(rng, 420) for name in "AB"})
    )
    kept, copies = ([batch_of(rng, target, 40) for _ in range(batches)] for batches in (6, 2))
    again = [Alignments._make(array.copy() for array in batch) for batch, _ in copies]
    counter = Counter(target, FILTERS, lab.folder, collect_linkage=True)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(counter.add, [batch for batch, _ in kept + copies]))
        list(pool.map(counter.take_back, [AllAreCopies()] * len(again), again))

    fragments = [shown for batch in kept for shown in shown_by_fragments(*batch)]
    cells = [0, 63, 64, 100, 102, 150, 191, 192, 193, 194, 220, 255, 256, 299, 300, 301, 330, 380, 400, 401]
    cells += [450, 470, 500, 550, 600, 720]
    pairs = [(cells[i], cells[j]) for i, j in combinations(range(len(cells)), 2) if j - i <= partners]
    triples = [(cell, cell + 1, cell + 2) for cell in cells if {cell + 1, cell + 2} <= set(cells)]
    for index, begin in enumerate(target.offsets):
        links = decode_links(encode_links(counter.traces.links(index, np.array(cells))))
        found = list(zip(zip(links.first, links.second, strict=True), links.counts.tolist(), strict=True))
        assert found == list(slow_joint_counts(fragments, begin, pairs).items())
        found = {
            (cell, cell + 1, cell + 2): table
            for cell, table in zip(links.triples, links.triple_counts.tolist(), strict=True)
        }
        assert found == slow_joint_counts(fragments, begin, triples)
        assert len(found) == 3


def test_a_fragment_with_a_very_long_gap_is_counted_but_links_nothing(lab):
    target = MappingTarget.load(lab.reference(A="A" * 9000))
    records = np.zeros(MIN_COV, RECORD)
    records["start"], records["cigar_end"], records["mate"] = target.offsets[0], 3, -1
    records["span"], records["mapq"] = 20, 60
    steps = np.array([10 << 4 | MATCH, 8186 << 4 | SKIP, 10 << 4 | MATCH], np.uint32)
    counter = Counter(target, FILTERS, lab.folder, collect_linkage=True)
    counter.add(Alignments(records, steps, np.ones(200, np.uint8), np.full(200, 30, np.uint8)))
    assert counter.genome_counts(0).dense().sum(axis=0).tolist() == [0, 20 * MIN_COV, 0, 0]
    assert counter.traces.links(0, np.array([1, 5, 8200])) is None


def test_sites_vary_if_they_have_two_alleles_that_errors_do_not_explain():
    counts = np.array(
        [[9, 2, 0, 0], [9, 3, 0, 0], [0, 0, 0, 9], [2, 2, 0, 0], [990, 0, 9, 0], [0, 900, 0, 10]], np.uint32
    )
    assert linking.variable_cells(np.arange(6), counts).tolist() == [1, 5]
