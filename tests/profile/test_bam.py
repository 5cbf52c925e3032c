"""Our own BAM reader: batches and threads change nothing, and damage is refused. samtools checks the counts."""

import gzip

import numpy as np
import pysam
import pytest
from made_reads import UNFILTERED, random_dna, random_sam

from metatrawl.errors import InputError, UnsupportedReadsError
from metatrawl.profile import bam
from metatrawl.reads import bam_bytes
from metatrawl.reads.bam import BamStream
from metatrawl.reads.sources import AlignmentFile


@pytest.fixture
def genome(rng):
    return random_dna(rng, 3000)


def as_bam(lab, text):
    pysam.view("-b", "-o", str(path := lab.write("", ".bam")), str(lab.write(text, ".sam")), catch_stdout=False)
    return path


def in_blocks(lab, content, size=60_000):
    with pysam.BGZFile(str(path := lab.write("", ".bam")), "wb") as file:
        for at in range(0, len(content), size):
            file.write(content[at : at + size])
            file.flush()
    return path


@pytest.mark.parametrize("threads", [1, 3])
def test_order_batches_and_threads_change_nothing(lab, rng, genome, monkeypatch, threads):
    head, *records = random_sam(rng, genome, 300).splitlines(keepends=True)
    records = [line for line in records if rng.random() < 0.95]  # some wait for their mates in vain
    reference = lab.reference(G=genome)
    whole = lab.profile(reference, AlignmentFile(as_bam(lab, head + "".join(records))), **UNFILTERED).counted
    for module, name in ((bam, "BATCH_BYTES"), (bam_bytes, "CHUNK_BYTES")):
        monkeypatch.setattr(module, name, 700)
    monkeypatch.setattr(bam, "LAYOUT_RECORDS", 10)
    for order in (records, sorted(records, key=lambda line: int(line.split("\t")[3])), rng.permutation(records)):
        path = in_blocks(lab, gzip.decompress(as_bam(lab, head + "".join(order)).read_bytes()), 311)
        counted = lab.profile(reference, AlignmentFile(path), threads=threads, **UNFILTERED).counted
        assert (counted.file, counted.totals, counted.spacing) == (whole.file, whole.totals, whole.spacing)
    assert whole.totals.reads_in == sum(not int(line.split("\t")[1]) & 0x100 for line in records)


def test_records_whose_mates_never_come_do_not_pile_up(lab, rng, genome, monkeypatch):
    head, *records = random_sam(rng, genome, 600).splitlines(keepends=True)
    reference, source = lab.reference(G=genome), AlignmentFile(as_bam(lab, head + "".join(records[::2])))
    whole, sizes, pair = lab.profile(reference, source, **UNFILTERED).counted, [], bam.overlapping_mates
    for module, name in ((bam, "BATCH_BYTES"), (bam_bytes, "CHUNK_BYTES")):
        monkeypatch.setattr(module, name, 3000)
    monkeypatch.setattr(bam, "LAYOUT_RECORDS", 10)
    monkeypatch.setattr(bam, "overlapping_mates", lambda records: sizes.append(len(records)) or pair(records))
    source = AlignmentFile(in_blocks(lab, gzip.decompress(source.path.read_bytes()), 3000))
    assert lab.profile(reference, source, **UNFILTERED).counted.file == whole.file
    assert len(sizes) > 10 and max(sizes) < 100


@pytest.mark.parametrize(
    ("cigar", "as_linear"),
    [("100M", "60M40S"), ("5S55M2I38M3H", "5S55M2I5M33S"), ("60M4I36M", "60M40S"), ("58M5D42M", "58M42S")],
)
def test_an_alignment_across_the_origin_of_a_circular_scaffold_is_clipped(lab, genome, cigar, as_linear):
    def profile(topology, steps):
        read = f"r\t0\tchr\t2941\t60\t{steps}\t*\t0\t0\t{genome[-60:]}{genome[:40]}\t*\n"
        path = as_bam(lab, f"@SQ\tTP:{topology}\tSN:chr\tLN:3000\n{read}")
        return lab.profile(lab.reference(G=genome), AlignmentFile(path), **UNFILTERED).dense()

    assert np.array_equal(counts := profile("circular", cigar), profile("linear", as_linear)) and counts.sum() >= 58
    with pytest.raises(InputError, match="runs past the end"):
        profile("linear", cigar)


def test_mates_equal_those_that_a_dict_finds(lab, rng):
    names = ["x" * rng.integers(1, 4) + str(rng.integers(60)) for _ in range(500)]
    path = as_bam(lab, "@SQ\tSN:chr\tLN:9\n" + "".join(f"{name}\t4\t*\t0\t0\t*\t*\t0\t0\tA\tI\n" for name in names))
    records = BamStream(bam_bytes.inflated(path, 1)).read(b"", 1 << 20)
    waiting, expected = {}, [-1] * len(names)
    for index, name in enumerate(names):
        if name in waiting:
            expected[index] = waiting.pop(name)
            expected[expected[index]] = index
        else:
            waiting[name] = index
    assert records.mates(np.arange(len(names)), records.name_lengths()).tolist() == expected


def test_a_file_without_records_or_qualities(lab, genome):
    reference, head = lab.reference(G=genome), "@SQ\tSN:chr\tLN:3000\n"
    assert lab.profile(reference, AlignmentFile(as_bam(lab, head))).counted.totals.reads_in == 0
    path = as_bam(lab, head + f"r\t0\tchr\t1\t60\t51M\t*\t0\t0\t{genome[:51]}\t*\n")
    assert lab.profile(reference, AlignmentFile(path), min_baseq=40).dense().sum() == 51


def test_bases_written_as_equal_signs_count_as_the_references(lab, rng, genome):
    reference, plain = lab.reference(G=genome), as_bam(lab, random_sam(rng, genome, 100))
    text = pysam.calmd("-e", str(plain), str(reference.fastas[0]))
    assert "=" * 8 in text
    for filters in (UNFILTERED, {"min_read_ani": 0.85}):
        ours, expected = (lab.profile(reference, AlignmentFile(p), **filters) for p in (as_bam(lab, text), plain))
        assert expected.dense().any() and np.array_equal(ours.dense(), expected.dense())


def test_hard_clips_that_could_overflow_the_span_are_refused(lab, genome):
    path = as_bam(lab, f"@SQ\tSN:chr\tLN:3000\nr\t0\tchr\t1\t60\t9M{'268435455H' * 9}\t*\t0\t0\t{genome[:9]}\t*\n")
    with pytest.raises(InputError, match="a CIGAR of another length"):
        lab.profile(lab.reference(G=genome), AlignmentFile(path))


def test_damaged_records_are_refused_or_counted_within_bounds(lab, rng, genome):
    content = gzip.decompress(as_bam(lab, random_sam(rng, genome, 2)).read_bytes())
    reference, refused = lab.reference(G=genome), 0
    first = content.index(b"pair0") - 36
    for at in [*range(first - 16, first + 56), *rng.integers(len(content), size=30)]:
        damaged = bytearray(content)
        damaged[at] ^= int(rng.choice([0x80, 0xFF, 0x10]))
        try:
            profiled = lab.profile(reference, AlignmentFile(in_blocks(lab, bytes(damaged))), **UNFILTERED)
        except (InputError, UnsupportedReadsError):
            refused += 1
        else:
            assert profiled.dense().sum() < len(content)
    assert refused > 30


def test_files_cut_anywhere_or_with_a_flipped_byte_are_refused(lab, rng, genome):
    whole, reference = as_bam(lab, random_sam(rng, genome, 20)), lab.reference(G=genome)
    content, end_marker = whole.read_bytes(), 28
    inside_a_record = in_blocks(lab, gzip.decompress(content)[:-5]).read_bytes()
    flipped = content[:-100] + bytes([content[-100] ^ 1]) + content[-99:]
    cram = lab.folder / "whole.cram"
    pysam.view("-C", "-T", str(reference.fastas[0]), "-o", str(cram), str(whole), catch_stdout=False)
    for damaged in (content[:-end_marker], content[:-3], inside_a_record, flipped, cram.read_bytes()[:-38]):
        (path := lab.write("", ".bam")).write_bytes(damaged)
        with pytest.raises(InputError, match="not a whole BAM"):
            lab.profile(reference, AlignmentFile(path))


def test_a_cram_file_of_other_bases_is_refused(lab, rng, genome):
    whole, cram = as_bam(lab, random_sam(rng, genome, 20)), lab.folder / "reads.cram"
    pysam.view(
        "-C", "-T", str(fasta := lab.reference(G=genome).fastas[0]), "-o", str(cram), str(whole), catch_stdout=False
    )
    fasta.unlink()
    with pytest.raises(InputError, match="or a CRAM file of this reference"):
        lab.profile(lab.reference(G=genome[::-1]), AlignmentFile(cram))
