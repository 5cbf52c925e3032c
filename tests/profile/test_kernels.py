"""Each kernel beside a slow, obvious twin."""

import io
import re
from collections import Counter as Tally
from collections import defaultdict

import dnaio
import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_reads import Lab, mates_of, random_dna, reverse_complement, substitute

from metatrawl.genomes.reference import decode_bases, encode_bases
from metatrawl.profile.alignment_kernels import longest_matches, measure_identity
from metatrawl.profile.alignments import RECORD, Alignments
from metatrawl.profile.place_kernels import edit_distance
from metatrawl.profile.seed_table_kernels import MAX_PLACES
from metatrawl.profile.seeds import build_table, find_seeds, look_up
from metatrawl.profile.target import MARGIN, MappingTarget
from metatrawl.profile.triage import triage
from metatrawl.reads import blocks, fastq
from metatrawl.reads.batch import FIRST_MATE
from metatrawl.reads.sources import ReadFiles
from metatrawl.reads.trimming_kernels import ADAPTERS, trim

SEEDS = pytest.mark.parametrize("seed", range(5))


def canonical(word):
    return min(word, reverse_complement(word))


def naive_seeds(sequence):
    def rank(word):
        return (int(canonical(word).translate(str.maketrans("ACGT", "0123")), 4) ^ 0x5A93) * 0x9E37 % 2**16

    for at in range(len(sequence) - 18):
        if "N" not in (word := sequence[at : at + 19]):
            ranks = [rank(word[i : i + 8]) for i in range(12)]
            if min(ranks) in (ranks[0], ranks[-1]):
                yield at, word


def distance(one, other):
    return sum(a != b or a == "N" for a, b in zip(one, other, strict=True))


def letters(reads, index, reverse=False):
    text = decode_bases(reads.bases[reads.starts[index] :][: reads.lengths[index]]).decode()
    return reverse_complement(text) if reverse else text


@SEEDS
def test_seeds(seed):
    rng = np.random.default_rng(seed)
    half = "N".join(random_dna(rng, length) for length in (2500, 18, 19, rng.integers(300))) + "A" * 30
    sequence = half + reverse_complement(half)
    cells, hashes = find_seeds(np.array(encode_bases(sequence.encode() + b"N" * 64)), 0, len(sequence))
    expected = list(naive_seeds(sequence))
    assert cells.tolist() == [at for at, _ in expected]
    assert np.diff(cells[cells < 2480]).max() <= 11
    words = [word for _, word in expected]
    assert len(set(zip(words, hashes, strict=True))) == len(set(words)) == len(set(hashes))
    assert (
        len(set(zip(map(canonical, words), hashes >> 1, strict=True)))
        == len(set(hashes >> 1))
        == len(set(map(canonical, words)))
    )


def repetitive_genome(rng):
    repeat, unit = random_dna(rng, 400), random_dna(rng, 60)
    copies = [repeat, reverse_complement(repeat), substitute(repeat, range(0, 400, 70)), unit * 40]
    return "".join(random_dna(rng, 600) + copy for copy in copies) + random_dna(rng, 600)


def noisy_fragments(rng, genome, count):
    for _ in range(count):
        at, length = rng.integers(len(genome) - 400), rng.integers(120, 400)
        fragment = substitute(genome[at : at + length], rng.choice(length, rng.integers(length // 12), replace=False))
        yield reverse_complement(fragment) if rng.random() < 0.5 else fragment


def lying_apart(seeds):
    free = 0
    for at, word in seeds:
        if at >= free:
            free = at + 19
            yield at, word


@SEEDS
def test_places_and_their_edits(lab, seed):
    rng, apart = np.random.default_rng(seed), seed % 2 == 1
    genome = repetitive_genome(rng)
    axis = MappingTarget.load(lab.reference(G=genome)).axis
    reads = lab.batch(singles=[fragment[: rng.integers(10, 400)] for fragment in noisy_fragments(rng, genome, 40)])
    found = look_up(reads, build_table(axis.bases, threads=1 + apart), axis.bases, 0.95 if apart else 0.5)

    text, index = decode_bases(axis.bases).decode(), defaultdict(list)
    for at, word in naive_seeds(genome):
        index[word].append(MARGIN + at)
    for read in range(40):
        strands = letters(reads, read), letters(reads, read, reverse=True)
        seeds = list(naive_seeds(strands[0]))
        if apart and len(few := list(lying_apart(seeds))) >= max(10, 0.75 * (1 - 0.95) * len(strands[0])):
            seeds = few
        hits = [(at, 0, index[word]) for at, word in seeds]
        hits += [(len(strands[0]) - 19 - at, 1, index[reverse_complement(word)]) for at, word in seeds]
        votes = Tally(2 * (cell - at) + strand for at, strand, cells in hits for cell in cells)
        assert found.repeats[read] == any(len(cells) >= MAX_PLACES for *_, cells in hits)
        if not found.repeats[read]:
            edits = {key: distance(strands[key & 1], text[key >> 1 :][: len(strands[0])]) for key in votes}
            listed = found.places[found.bounds[read] : found.bounds[read + 1]][["key", "votes", "edits"]].tolist()
            assert sorted(listed) == sorted((key, votes[key], edits[key]) for key in votes)


def test_the_table_grows_for_a_reference_that_is_dense_in_seeds(rng):
    """In a short tandem repeat, far more than one 19-mer in six is a seed."""
    genome = "".join(random_dna(rng, 5) * 12 for _ in range(300)) + "N" * 64
    bases = np.array(encode_bases(genome.encode()))
    tags = build_table(bases).tags.reshape(-1, 32)[:, :10]
    copies = Tally(find_seeds(bases, 0, len(bases))[1] >> 1)
    assert np.count_nonzero(tags) == sum(min(count, MAX_PLACES) for count in copies.values()) > len(bases) / 4


def naive_edit_distance(read, window):
    row = [0] * (len(window) + 1)
    for done, base in enumerate(read, 1):
        above, row = row, [done]
        for column, letter in enumerate(window):
            row.append(min(above[column] + (base != letter), above[column + 1] + 1, row[-1] + 1))
    return min(row)


compiled_edit_distance = numba.njit(lambda *arguments: edit_distance(*arguments))


@SEEDS
def test_edit_distance(lab, seed):
    rng = np.random.default_rng(seed)
    genome, texts = random_dna(rng, 400), []
    for _ in range(12):
        read = genome[100 : rng.integers(140, 250)]
        for at in rng.integers(len(read), size=rng.integers(7)):
            read = read[:at] + random_dna(rng, rng.integers(4)) + read[at + rng.integers(4) :]
        texts.append(read)
    axis, reads = MappingTarget.load(lab.reference(G=genome)).axis, lab.batch(singles=texts)
    found = [compiled_edit_distance(reads, axis.bases, read, 2 * (MARGIN + 100)) for read in range(12)]
    assert found == [naive_edit_distance(read, genome[60:300]) for read in texts]


def all_edits(genome, read):
    windows = np.lib.stride_tricks.sliding_window_view(encode_bases(genome.encode()), len(read))
    return (windows != encode_bases(read.encode())).sum(axis=1)


def best_pair_edits(genome, first, second):
    """Of every ungapped, facing placement within 1,000 bases: the fewest edits, and how many places have them."""
    totals = []
    for forward, reverse in ((first, second), (second, first)):
        left, right = all_edits(genome, forward), all_edits(genome, reverse_complement(reverse))
        for at in np.flatnonzero(left <= len(forward) // 4):
            totals.append(left[at] + right[max(0, at - len(reverse) + 1) : at + 1001 - len(reverse)].min())
    return min(totals), totals.count(min(totals))


@SEEDS
def test_settled_pairs_lie_at_a_best_place(lab, seed):
    rng = np.random.default_rng(seed)
    genome = repetitive_genome(rng)
    pairs = [mates_of(fragment) for fragment in noisy_fragments(rng, genome, 80)]
    axis, reads = MappingTarget.load(lab.reference(G=genome)).axis, lab.batch([*pairs, mates_of(random_dna(rng, 300))])
    records = triage(reads, axis, build_table(axis.bases), 0.5).records
    by_name = {int(record["name_hash"]): records[records["name_hash"] == record["name_hash"]] for record in records}
    assert int(reads.name_hashes[160]) not in by_name and len(by_name) > 75
    clear = 0
    for pair, name in zip(pairs, reads.name_hashes[:160:2].tolist(), strict=True):
        mates = by_name.get(name, records[:0])
        if (mates["cigar_end"] - mates["cigar_begin"]).tolist() != [1, 1]:  # it was aligned
            continue
        for read, record in zip(pair, mates, strict=True):
            placed = reverse_complement(read) if record["flags"] & 16 else read
            assert decode_bases(reads.bases[record["offset"] :][:100]).decode() == placed
            assert record["edits"] == distance(placed, genome[record["start"] - MARGIN :][:100])
        fewest, ties = best_pair_edits(genome, *pair)
        assert (mates["edits"].sum(), mates["mapq"][0] == 0) == (fewest, ties > 1)
        clear += 1
    assert clear > 30


def naive_trim(first, second):
    mirrored = reverse_complement(second)
    for shift in range(len(second) - 23 if len(first) >= 24 else 0):
        overlap = min(len(first), len(second) - shift)
        probed = first[:8] == mirrored[shift:][:8] or first[8:16] == mirrored[shift:][8:16]
        if probed and 10 * distance(first[:overlap], mirrored[shift:][:overlap]) <= overlap:
            first, second = first[: len(second) - shift], second[: len(second) - shift]
            break
    for read in first, second:
        read = re.split(b"|".join(ADAPTERS).decode(), read)[0]
        yield len(re.split(r"(..)\1{16}", read)[0])


@SEEDS
def test_trimming(lab, seed):
    rng = np.random.default_rng(seed)
    pairs = []
    for _ in range(200):
        insert = random_dna(rng, rng.integers(5, 260))
        adapter = rng.choice([*map(bytes.decode, ADAPTERS), "TTGACC", "G" * 34, "AT" * 17])
        mates = [
            (side + adapter + random_dna(rng, 200))[: rng.integers(10, 200)]
            for side in (insert, reverse_complement(insert))
        ]
        pairs.append([substitute(mate, rng.integers(len(mate), size=rng.integers(4))) for mate in mates])
    reads = lab.batch(pairs)
    trim(reads)
    assert reads.lengths.reshape(-1, 2).tolist() == [list(naive_trim(*pair)) for pair in pairs]


@SEEDS
def test_identity_and_longest_match(lab, seed):
    rng = np.random.default_rng(seed)
    genome = random_dna(rng, 400)
    axis = MappingTarget.load(lab.reference(G={"a": random_dna(rng, 50), "b": genome, "c": random_dna(rng, 50)})).axis
    for _ in range(100):
        lead, left, gap, right, trail = rng.integers(1, [40, 130, 5, 130, 40])
        start, inserted = (
            rng.choice([rng.integers(20), 400 - left - gap - right - rng.integers(20)]),
            rng.random() < 0.5,
        )
        resumed = start + left + gap * (not inserted)
        cells = [
            *range(start - lead, start + left),
            *[None] * (gap * inserted),
            *range(resumed, resumed + right + trail),
        ]
        on_genome = [cell is not None and 0 <= cell < 400 for cell in cells]
        read = [
            genome[c] if on and rng.random() < 0.8 else rng.choice(list("ACGT"))
            for c, on in zip(cells, on_genome, strict=True)
        ]
        edits = gap + sum(on and base != genome[c] for base, c, on in zip(read, cells, on_genome, strict=True))
        cigar = np.array([lead << 4 | 4, left << 4, gap << 4 | 2 - inserted, right << 4, trail << 4 | 4], np.uint32)
        records = np.zeros(1, RECORD)
        records[["start", "scaffold", "cigar_end"]] = axis.starts[1] + start, 1, 5
        bases = np.array(encode_bases("".join(read).encode() + b"N" * 64))
        measure_identity(alignments := Alignments(records, cigar, bases, bases), axis)
        assert records[["edits", "span"]].tolist() == [(edits, sum(on_genome) + gap * inserted)]
        same = "".join("x="[on and base == genome[c]] for base, c, on in zip(read, cells, on_genome, strict=True))
        runs = f"{same[lead : lead + left]}x{same[-trail - right : -trail]}".split("x")
        assert longest_matches(alignments, axis.bases, np.arange(1)) == [max(map(len, runs))]


RECORDS = st.lists(
    st.tuples(
        st.text("ab@+/ 1", max_size=90).map("r{}".format),
        st.lists(st.tuples(st.sampled_from("ACGTNacgtR."), st.sampled_from("!+@I~")), max_size=140),
    ),
    max_size=12,
)


@given(RECORDS, st.sampled_from(["\n", "\r\n"]), st.sampled_from([0, 1, 3]), st.sampled_from([7, 100, 10_000]))
def test_fastq_parsing_equals_dnaio(tmp_path_factory, records, newline, final_newlines, block_bytes):
    lines = [
        part
        for number, (name, read) in enumerate(records)
        for part in (f"@{number}{name}", "".join(b for b, _ in read), "+", "".join(q for _, q in read))
    ]
    clean = "".join(line + "\n" for line in lines)
    if lines and not lines[-1]:
        final_newlines += 1
    path = Lab(tmp_path_factory.mktemp("fastq")).write(newline.join(lines) + newline * final_newlines, ".fq")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "BLOCK_BYTES", block_bytes)
        batches = [batch.reads() for batch in fastq.text_batches(ReadFiles((), (path,)))]
    found = []
    for reads in batches:
        forward, mirrored = np.split(reads.bases[: 2 * reads.size], 2)
        assert decode_bases(mirrored).decode() == reverse_complement(decode_bases(forward).decode())
        assert np.array_equal(reads.qualities[: reads.size], reads.qualities[reads.size : 2 * reads.size][::-1])
        assert FIRST_MATE not in reads.roles
        for index, (start, length) in enumerate(zip(reads.starts, reads.lengths, strict=True)):
            found.append((letters(reads, index), (reads.qualities[start : start + length] + 33).tobytes().decode()))
    expected = dnaio.FastqReader(io.BytesIO(clean.encode()))
    assert found == [(r.sequence.upper().replace("R", "N").replace(".", "N"), r.qualities) for r in expected]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("r\nACGT\n", "record 1 does not start with '@'"),
        ("@r\nACGT\n+\nIIII\n@s\nAC\nGT\n+\nII\nII\n", "record 2 has no '\\+'"),
        ("@r\nACGT\n+\nII", "record 1 has unequal numbers"),
        ("@r\nACGT\n+\nIIII\n@s\nAC", "ends inside record 2"),
        ("@r\nACGT\n+\nI\tII\n", "no Phred score"),
    ],
)
def test_bad_fastq_names_the_file_and_the_cause(lab, text, cause):
    path = lab.write(text, ".fq")
    with pytest.raises(fastq.InputError, match=f"{path}.*{cause}"):
        [batch.reads() for batch in fastq.text_batches(ReadFiles((), (path,)))]
