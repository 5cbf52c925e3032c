"""However mates are laid out and named, they give the counts of two clean files."""

import re
from dataclasses import replace

import numpy as np
import pytest
from made_reads import fastq, mates_of, random_dna, random_sam, reverse_complement, substitute

from metatrawl.errors import InputError
from metatrawl.reads import blocks
from metatrawl.reads.batch import FIRST_MATE
from metatrawl.reads.fastq import text_batches
from metatrawl.reads.joined import Joint, find_joint
from metatrawl.reads.repeats import DistantMates
from metatrawl.reads.sources import AlignmentFile, ReadFiles
from metatrawl.screen.sequences import read_pairs
from metatrawl.sheets.samples import read_reads_sheet

CLEAN = "M1:2:FC:1:7:{n}:91 {mate}:N:0:ACGT"
KNEADED = ["M1:2:FC:1:7:{n}:91.{mate}:N:0:4#0/{mate}", "M1:2:FC:1:7:{n}:91_{mate}:N:0:ACGT"]


@pytest.fixture
def genome(rng):
    """With a repeat, in which a read's name decides its place."""
    repeat = random_dna(rng, 400)
    return random_dna(rng, 1500) + repeat + random_dna(rng, 700) + repeat


def random_pairs(rng, genome, count, length=100):
    """From both strands, with errors. Many mates overlap."""
    pairs = []
    for _ in range(count):
        fragment = genome[(start := rng.integers(len(genome) - 350)) : start + rng.integers(length + 20, 350)]
        mates = mates_of(fragment if rng.random() < 0.5 else reverse_complement(fragment), length)
        pairs.append(tuple(substitute(mate, rng.integers(length, size=rng.integers(3))) for mate in mates))
    return pairs


def two_files(lab, pairs, style=CLEAN):
    texts = (
        fastq(reads, [style.format(n=n, mate=mate) for n in range(len(pairs))])
        for mate, reads in enumerate(zip(*pairs, strict=True), 1)
    )
    return ReadFiles((tuple(lab.write(text, ".fq") for text in texts),))


def one_file(lab, reads, names):
    return ReadFiles((), (lab.write(fastq(reads, names), ".fq"),))


def interleaved(lab, pairs, style=CLEAN):
    names = [style.format(n=n, mate=mate) for n in range(len(pairs)) for mate in (1, 2)]
    return one_file(lab, [read for pair in pairs for read in pair], names)


def joined(lab, pairs):
    return one_file(lab, ["".join(pair) for pair in pairs], [CLEAN.format(n=n, mate=1) for n in range(len(pairs))])


@pytest.mark.parametrize("inclusion", ["paired", "proper-pairs"])
def test_every_layout_gives_the_counts_of_two_clean_files(lab, rng, genome, engine, inclusion):
    pairs = [*random_pairs(rng, genome, 200), (genome[:100], genome[1200:1300]), (genome[:100], random_dna(rng, 100))]
    reference = lab.reference(G=genome)
    clean = lab.profile(reference, two_files(lab, pairs), engine, read_inclusion=inclusion)
    assert clean.totals.reads_filtered and 0 < clean.depth().sum() < 190 * len(pairs)
    layouts = [(joined(lab, pairs), ("joined_mates",)), (interleaved(lab, pairs), ())]
    if inclusion == "paired":
        layouts += [(two_files(lab, pairs, KNEADED[0]), ()), (interleaved(lab, pairs, KNEADED[1]), ())]
    for files, flags in layouts:
        found = lab.profile(reference, files, engine, read_inclusion=inclusion)
        assert np.array_equal(found.dense(), clean.dense())
        assert found.totals == replace(clean.totals, flags=flags)


@pytest.mark.parametrize("style", [CLEAN, *KNEADED, "SRR1.{n} length=100", "r{n}/{mate}"])
@pytest.mark.parametrize("block_bytes", [5000, 1 << 20])
def test_files_of_mates_that_were_joined_with_cat_are_refused(lab, rng, genome, monkeypatch, style, block_bytes):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block_bytes)
    ((first, second),) = two_files(lab, random_pairs(rng, genome, 60), style).pairs
    assert sum(map(len, text_batches(ReadFiles(singles=(first, second))))) == 120
    with pytest.raises(InputError, match="joined with cat"):
        list(text_batches(ReadFiles(singles=(lab.write(first.read_text() + second.read_text(), ".fq"),))))


def test_a_copy_of_the_first_mates_is_refused(lab, rng, genome):
    ((first, _),) = two_files(lab, random_pairs(rng, genome, 20)).pairs
    copy = lab.write(first.read_text(), ".fq")
    with pytest.raises(InputError, match="is a copy"):
        list(text_batches(ReadFiles(((first, copy),))))
    with pytest.raises(InputError, match=r"line 2: .* is a copy"):
        read_reads_sheet(lab.write(f"sample_id,read_1,read_2\ns,{first},{copy}\n", ".csv"))


def test_the_screen_gets_the_same_pairs(lab, rng, genome):
    pairs = random_pairs(rng, genome, 200)
    for files in two_files(lab, pairs), interleaved(lab, pairs), joined(lab, pairs):
        assert list(read_pairs(files)) == pairs


def paired_records(files):
    """The first mates' numbers in the file, for reads whose length is their number."""
    batches = [batch.reads() for batch in text_batches(files)]
    return sorted(length for reads in batches for length in reads.lengths[reads.roles == FIRST_MATE].tolist())


def numbered(lab, names):
    return one_file(lab, ["A" * number for number in range(len(names))], names)


@pytest.mark.parametrize(
    ("names", "firsts"),
    [
        ("SRR1.1 SRR1.2", []),
        ("SRR1.1 SRR1.2 SRR1.3 SRR1.4", []),
        ("read_1 read_2 read_17", []),
        ("read_0 read_1 read_2", []),
        ("r r r r", []),
        ("a/1 b/1 c/2", []),
        ("SRR1.1 SRR1.1 SRR1.2 SRR1.2 SRR1.3", [0, 2]),
        ("SRR1.1.1 SRR1.1.2 SRR1.10.1 SRR1.10.2", [0, 2]),
        ("a/2 b/1 b/2 c/1 d/1 d/2", [1, 4]),
        ("SRR1.1.1.length=99#0/1 SRR1.1.1.length=100#0/2", [0]),
    ],
)
def test_which_neighbours_are_mates(lab, names, firsts):
    assert paired_records(numbered(lab, names.split())) == firsts


def test_sra_names_out_of_step_are_not_mates(lab):
    paths = tuple(lab.write(fastq(["ACGT"], [name]), ".fq") for name in ("SRR1.1", "SRR1.2"))
    assert paired_records(ReadFiles((paths,))) == []


def plain_pairing(names):
    def mates(index):
        one, two = names[index : index + 2]
        others = names[max(0, index - 1) : index] + names[index + 2 : index + 3]
        if one == two:
            return one not in others
        endings = re.fullmatch(r"(.*[/_])[12] \1[12]", f"{one} {two}")
        return endings and (one[-2] == "/" or not any(other.startswith(one[:-1]) for other in others))

    firsts = []
    for index in range(len(names) - 1):
        if index - 1 not in firsts and mates(index):
            firsts.append(index)
    return firsts


@pytest.mark.parametrize("block_bytes", [9, 150, 10_000])
def test_neighbours_are_paired_as_plain_python_does_whatever_the_blocks(lab, rng, monkeypatch, block_bytes):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(DistantMates, "refuse_among", lambda *_: None)  # these few names come again and again
    for _ in range(30):
        styles = rng.choice(["a", "b", "a/{}", "b/{}", "a_{}", "c_{}", "d:{}:N:0", "e.{}:Y:0#0/1"], 20)
        names = [style.format(rng.integers(1, 3)) for style in np.repeat(styles, rng.integers(1, 4, 20))]
        files, cut = numbered(lab, names), [re.sub(r"\.?\d:[NY]:.*", "", name) for name in names]
        assert paired_records(files) == plain_pairing(cut)
        assert sum(map(len, text_batches(files))) == len(names)


def joint_of(lab, reads):
    return find_joint(blocks.read_blocks(one_file(lab, reads, None).singles[0]))[0]


@pytest.mark.parametrize(("first", "barcode", "second"), [(36, 0, 36), (101, 0, 99), (90, 0, 120), (100, 8, 100)])
def test_the_joint_is_found_to_the_base(lab, rng, genome, first, barcode, second):
    pairs = random_pairs(rng, genome, 500, 120)
    reads = [one[:first] + random_dna(rng, barcode) + two[:second] for one, two in pairs] + ["G" * 72] * 50
    assert joint_of(lab, reads) == Joint(first + barcode + second, first, first + barcode)


def test_true_reads_are_never_parted(lab, rng, genome):
    reads = [first for first, _ in random_pairs(rng, genome, 400, 200)]
    adapter = random_dna(rng, 100)
    kinds = {
        "single": reads,
        "merged": [read[: rng.integers(190, 201)] for read in reads],
        "dark cycles": [read[:99] + "NNN" + read[102:] for read in reads],
        "inserts of one length": [read[:100] + adapter for read in reads],
        "noise after the middle": [read[:100] + random_dna(rng, 100) for read in reads],
        "amplicons": [genome[:100] + read[100:] for read in reads],
    }
    assert {kind: joint_of(lab, reads) for kind, reads in kinds.items()} == dict.fromkeys(kinds)


def test_joined_mates_of_varying_lengths_are_refused(lab, rng, genome):
    pairs = [(one[: rng.choice([100, 100, 93, 85])], two) for one, two in random_pairs(rng, genome, 400)]
    with pytest.raises(InputError, match="joined in one record"):
        lab.profile(lab.reference(G=genome), joined(lab, pairs))


def test_a_run_labelled_paired_is_flagged_only_if_it_has_no_mates(lab, rng, genome):
    pairs = random_pairs(rng, genome, 100)
    single = one_file(lab, [first for first, _ in pairs], [f"SRR1.{n}" for n in range(1, 101)])
    for files, flags in (single, ("paired_run_without_mates",)), (interleaved(lab, pairs), ()):
        found = lab.profile(lab.reference(G=genome), replace(files, labelled_paired=files.singles))
        assert found.depth().any() and found.totals.flags == flags


@pytest.mark.parametrize("suffix", ["/{}", ".{}", ".{}:N:0:4#0", " {}:N:0:ACGT"])
def test_suffixed_mates_and_whole_headers_in_alignments(lab, rng, genome, suffix):
    text, reference = random_sam(rng, genome, 100), lab.reference(G=genome)
    odd = re.sub(
        r"^(pair\d+)\t(\d+)",
        lambda match: f"{match[1]}{suffix.format(1 + (int(match[2]) >> 7 & 1))}\t{match[2]}",
        re.sub(r"chr\t", "chr some species, complete\t", text),
        flags=re.MULTILINE,
    )
    clean, found = (lab.profile(reference, AlignmentFile(lab.write(t, ".sam")), min_read_ani=0) for t in (text, odd))
    assert clean.depth().any() and np.array_equal(found.dense(), clean.dense())


def test_sra_names_in_alignments_are_not_mates(lab, genome):
    """Two fragments at one place, each of which has lost a mate."""
    records = [("SRR1.1", 99, 1, 300), ("SRR1.2", 147, 1, 250)]
    lines = [f"{n}\t{f}\tchr\t{at}\t60\t50M\t=\t{to}\t0\t{genome[:50]}\t*\n" for n, f, at, to in records]
    path = lab.write(f"@SQ\tSN:chr\tLN:{len(genome)}\n" + "".join(lines), ".sam")
    assert lab.profile(lab.reference(G=genome), AlignmentFile(path)).depth().max() == 2
