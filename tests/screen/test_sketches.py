"""Our sketch of reads is sylph's, and the kept one tells which species a screen would find."""

import platform
import random
import re
from collections import Counter

import numpy as np
import pysylph
import pytest
from made_reads import reverse_complement

from metatrawl.reads.sources import ReadFiles
from metatrawl.screen import sketching
from metatrawl.screen.contents import Sampling
from metatrawl.screen.kept import KeptSketch, fitted
from metatrawl.screen.opened import OpenDatabases
from metatrawl.screen.second_look import can_tell, genomes_held
from metatrawl.screen.sylph_files import sample_entries


def fastq(path, reads):
    path.write_text("".join(f"@read{n}x\n{read}\n+\n{'I' * len(read)}\n" for n, read in enumerate(reads)))
    return path


def sketch(folder, sampling, pairs=(), singles=()):
    mates = tuple(fastq(folder / f"{mate}.fq", [pair[mate] for pair in pairs]) for mate in (0, 1))
    reads = ReadFiles((mates,), (fastq(folder / "singles.fq", singles),))
    sketching.sketch_reads(reads, sampling, folder / "reads.sylsp")
    return folder / "reads.sylsp"


def plain_kmers(read, sampling):
    def number(kmer):
        return int(kmer.translate(str.maketrans("ACGT", "0123")), 4)

    for start in range((len(read) - sampling.k + 1) // 4 * 4):
        kmer = read[start : start + sampling.k]
        key = ~(min(number(kmer), number(reverse_complement(kmer))) * (2**21 + 1)) % 2**64
        for shift, factor in (24, 265), (14, 21), (28, 2**31 + 1):
            key = (key ^ key >> shift) * factor % 2**64
        if key < sampling.limit:
            yield key


def plain_counts(sampling, pairs, singles):
    counts, seen = Counter(), set()

    def count(kmers, stretches, most):
        for kmer in kmers:
            is_copy = False
            for first in (0, 1) if stretches and counts[kmer] < most else ():
                mark = (kmer, *(stretch[first:32:2] for stretch in stretches))
                is_copy |= mark in seen
                seen.add(mark)
            counts[kmer] += not (is_copy and counts[kmer])

    for pair in pairs:
        stretches = list(map(as_read, pair))
        first, second = (list(plain_kmers(mate, sampling)) for mate in stretches)
        count(first + [kmer for kmer in second if kmer not in first], min(map(len, pair)) > 32 and stretches, np.inf)
    for read in map(as_read, singles):
        count(plain_kmers(read, sampling), 66 <= len(read) <= 400 and (read, read[len(read) // 2 :]), 4)
    return counts


def as_read(letters):
    return re.sub("[^ACGT]", "A", letters.upper().replace("U", "T"))


def awkward_reads(chance, count):
    """Of any length, with odd letters, from few enough places that many are copies."""
    genome = "".join(chance.choices("ACGT", k=900)) + "A" * 200 + "AC" * 200
    for _ in range(count):
        read = list(genome[chance.randrange(0, 1400, 47) :][: chance.choice([150, 150, 66, chance.randrange(450)])])
        if read and chance.random() < 0.5:
            read[chance.randrange(len(read))] = chance.choice("ACGTNacgtuUR.")
        yield "".join(read)


@pytest.mark.parametrize("sampling", [Sampling(1, 31), Sampling(7, 21), Sampling(20, 31)])
def test_counts_equal_the_plain_ones_wherever_they_wait(tmp_path, monkeypatch, sampling):
    reads = list(awkward_reads(random.Random(sampling.c), 450))
    pairs, singles = list(zip(reads[:150], reads[150:300], strict=True)), reads[300:]
    expected = sorted(plain_counts(sampling, pairs, singles).items())
    assert sample_entries(sketch(tmp_path, sampling, pairs, singles)).tolist() == expected
    monkeypatch.setattr(sketching, "SIGHTINGS_IN_MEMORY", 50)
    monkeypatch.setattr("metatrawl.reads.blocks.BLOCK_BYTES", 4096)
    assert sample_entries(sketch(tmp_path, sampling, pairs, singles)).tolist() == expected


@pytest.mark.skipif(platform.machine() != "x86_64", reason="elsewhere, sylph takes a read's last k-mers too")
@pytest.mark.parametrize("sampling", [Sampling(1, 21), Sampling(10, 31)])
def test_pysylph_makes_the_same_sketch_of_pairs(tmp_path, sampling):
    reads = list(awkward_reads(random.Random(0), 2000))
    expected = pysylph.Sketcher(**sampling._asdict(), fpr=0).sketch_paired("sample", reads[:1000], reads[1000:])
    ours = pysylph.SampleSketch.load(sketch(tmp_path, sampling, list(zip(reads[:1000], reads[1000:], strict=True))))
    assert (ours.kmer_counts, ours.c, ours.k) == (expected.kmer_counts, *sampling)


def letters(codes):
    return np.frombuffer(b"ACGT", np.uint8)[codes].tobytes().decode()


def changed(rng, codes, share):
    return (codes + (rng.random(len(codes)) < share) * rng.integers(1, 4, len(codes))) % 4


def reads_at(rng, codes, depth):
    text = letters(codes)
    return [text[start : start + 150] for start in rng.integers(0, len(text) - 150, int(depth * len(text) / 150))]


def test_a_second_look_finds_a_thin_species_and_no_relative(tmp_path):
    rng, sampling = np.random.default_rng(1), Sampling(20, 31)
    codes = {name: rng.integers(0, 4, 300_000) for name in ("own", "thin", "absent", "unlisted")}
    codes |= {"relative": changed(rng, codes["own"], 0.1), "twin": changed(rng, codes["own"], 0.035)}
    codes["distant"] = changed(rng, unlisted := codes.pop("unlisted"), 0.1)
    sketches = [pysylph.Sketcher(c=20).sketch_genome(name, [letters(genome)]) for name, genome in codes.items()]
    pysylph.Database(sketches).dump(str(tmp_path / "d.syldb"))
    databases = OpenDatabases([tmp_path / "d.syldb"], tmp_path)
    genomes = dict(databases.genomes)
    own, new = [genomes.pop("own")], list(genomes.values())
    reads = reads_at(rng, codes["own"], 8) + reads_at(rng, unlisted, 8)
    reads += reads_at(rng, changed(rng, codes["thin"], 0.01), 0.3)
    whole = KeptSketch.of(sketch(tmp_path, sampling, singles=reads), sampling).to_bytes()
    thinned = fitted(whole, len(whole) // 4, tmp_path)
    assert len(thinned) <= len(whole) // 4 and fitted(whole, len(whole) // 60, tmp_path) is None
    for content in whole, thinned:
        kept = KeptSketch.from_bytes(content, tmp_path)
        assert all(can_tell(kept.sampling, genome) for genome in new)
        assert [genome.file for genome in genomes_held(databases, kept, new, own)] == ["thin"]
    assert [genome.file for genome in genomes_held(databases, kept, new, [])] == ["thin", "twin"]
    databases.__exit__()
    assert not can_tell(Sampling(200, 31), new[0]) and not can_tell(Sampling(20, 21), new[0])


def test_a_sketch_of_no_reads_holds_nothing(tmp_path):
    sampling = Sampling(200, 31)
    kept = KeptSketch.from_bytes(KeptSketch.of(sketch(tmp_path, sampling), sampling).to_bytes(), tmp_path)
    assert kept.kmers().counts_of(np.arange(3, dtype=np.uint64)).tolist() == [0, 0, 0]
