"""On the same alignments, the counter gives what `samtools mpileup -A -B` gives."""

import re

import numpy as np
import pysam
import pytest
from made_reads import UNFILTERED, random_dna, random_sam

from metatrawl.genomes.reference import decode_bases
from metatrawl.profile.counter import Counter
from metatrawl.profile.engines import mappers
from metatrawl.profile.specs import IndexSpec
from metatrawl.profile.stages import prepare_fixed_reference
from metatrawl.reads.fastq import text_batches
from metatrawl.reads.sources import AlignmentFile, ReadFiles
from metatrawl.reads.trimming_kernels import trim
from metatrawl.settings.counting import ReadFilters


@pytest.fixture
def mpileup(tmp_path):
    """The samtools that pysam carries. Debian's 1.16 counts a base twice after a deletion in one of two mates."""

    def count(alignments, length, min_baseq=13, min_mapq=0):
        pysam.sort("-o", ordered := str(tmp_path / "sorted.bam"), str(alignments))
        options = ["-A", "-B", "-d", "0", "-Q", str(min_baseq), "-q", str(min_mapq)]
        text = pysam.mpileup(*options, "--no-output-ends", *["--no-output-ins", "--no-output-del"] * 2, ordered)
        counts = np.zeros((length, 4), int)
        for line in text.splitlines():
            _, position, _, _, bases, *_ = line.split("\t")
            counts[int(position) - 1] = [bases.upper().count(base) for base in "ACGT"]
        return counts

    return count


@pytest.mark.parametrize(("seed", "min_baseq", "min_mapq"), [(1, 13, 0), (2, 13, 10), (3, 1, 0), (4, 31, 0)])
def test_random_alignments(lab, mpileup, seed, min_baseq, min_mapq):
    rng = np.random.default_rng(seed)
    genome = random_dna(rng, 3000)
    sam = lab.write(random_sam(rng, genome, 400), ".sam")
    reference = lab.reference(G=genome[:1000] + "N" * 5 + genome[1005:])
    ours = lab.profile(reference, AlignmentFile(sam), min_baseq=min_baseq, min_mapq=min_mapq, **UNFILTERED)
    assert np.array_equal(ours.dense(), mpileup(sam, len(genome), min_baseq, min_mapq))


@pytest.mark.parametrize("name", ["hmp/hmp0041.bam", "hmp/hmp0062.bam", "infant204/204_7M.bam"])
def test_real_alignments(lab, mpileup, shared, name):
    bam = shared / "data" / name
    reference = prepare_fixed_reference(lab.store, bam.parent / "reference.fa", bam.parent / "reference.stb")
    ours = lab.profile(reference, AlignmentFile(bam), **UNFILTERED).dense(reference.genomes[0].genome)
    assert ours.sum() > 100_000
    assert np.array_equal(ours, mpileup(bam, len(ours)))


def sam_lines(alignments, origin):
    """Of one scaffold. Names are chosen so that samtools breaks ties between mates as the records' hashes do."""
    records = alignments.records
    for number, record in enumerate(records):
        steps = [(c >> 4, "MIDNS"[c & 15]) for c in alignments.cigars[record["cigar_begin"] : record["cigar_end"]]]
        bases = slice(record["offset"], record["offset"] + sum(n for n, op in steps if op != "D"))
        mate = records[record["mate"]] if record["mate"] >= 0 else record
        name = name_with_parity(f"{origin}.{min(number, record['mate'] % len(records))}", record["name_hash"] & 1)
        cigar = "".join(f"{n}{op}" for n, op in steps if n)
        place = "chr", record["start"] - 8191, record["mapq"], cigar, "=", mate["start"] - 8191, 0
        read = decode_bases(alignments.bases[bases]).decode(), (alignments.qualities[bases] + 33).tobytes().decode()
        yield "\t".join(map(str, (name, record["flags"], *place, *read))) + "\n"


def name_with_parity(stem, parity):
    for name in (f"{stem}.{n}" for n in range(99)):
        key = 0
        for letter in name.encode():
            key = (key * 31 + letter) % 2**32
        for left, right in ((15, 10), (3, 6), (11, 16)):
            key = (key + (key << left if left == 3 else ~(key << left))) % 2**32
            key ^= key >> right
        if key & 1 == parity:
            return name
    raise AssertionError(stem)


def test_alignments_of_our_engines(lab, mpileup, shared, embedded):
    hmp = shared / "data/hmp"
    reference = prepare_fixed_reference(lab.store, hmp / "reference.fa", hmp / "reference.stb")
    mapper = mappers.get(IndexSpec(reference, embedded, lab.folder), 1)
    counter = Counter(mapper.target, ReadFilters(**UNFILTERED), lab.folder)
    lines = [f"@SQ\tSN:chr\tLN:{reference.length}\n"]
    for batch in text_batches(ReadFiles(((hmp / "hmp0062_1.fastq.gz", hmp / "hmp0062_2.fastq.gz"),))):
        reads = batch.reads()
        trim(reads)
        for alignments in mapper.align(reads, 0):
            lines += sam_lines(alignments, len(lines))
            counter.add(alignments)
    assert sum(bool(re.search(r"\t\w*\d[IDS]\w*\t=", line)) for line in lines) > 20
    assert np.array_equal(
        counter.genome_counts(0).dense(), mpileup(lab.write("".join(lines), ".sam"), reference.length)
    )


def test_cram_in_any_order_equals_bam_and_leaves_the_reference_folder_alone(lab, shared):
    hmp = shared / "data/hmp"
    (own := lab.folder / "own").mkdir()
    for folder in (own, lab.folder):
        (folder / "reference.fa").write_bytes((hmp / "reference.fa").read_bytes())
    pysam.sort("-n", "-o", str(by_name := lab.folder / "by_name.bam"), str(hmp / "hmp0062.bam"))
    cram = lab.folder / "reads.cram"
    pysam.view("-C", "-T", str(lab.folder / "reference.fa"), "-o", str(cram), str(by_name), catch_stdout=False)
    (lab.folder / "reference.fa").unlink()
    reference = prepare_fixed_reference(lab.store, own / "reference.fa", hmp / "reference.stb")
    from_cram, from_bam = (lab.profile(reference, AlignmentFile(path)) for path in (cram, hmp / "hmp0062.bam"))
    assert from_cram.counted.file == from_bam.counted.file
    assert from_cram.counted.file.genomes
    assert from_cram.counted.provenance.engine == "bam"
    assert [path.name for path in own.iterdir()] == ["reference.fa"]
