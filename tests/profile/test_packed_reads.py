"""The packed copy of a sample's reads gives what the files give, or is not there at all."""

import numpy as np
import pytest
from made_reads import fastq, mates_of, random_dna

from metatrawl.errors import ToolError
from metatrawl.execution.budget import Budget
from metatrawl.execution.shell import Shell
from metatrawl.profile.specs import CountSpec, IndexSpec
from metatrawl.profile.stages import count_reads
from metatrawl.reads import blocks
from metatrawl.reads.fastq import text_batches
from metatrawl.reads.packed import packed_batches, packing
from metatrawl.reads.sources import PackedCopy, ReadFiles
from metatrawl.settings.counting import ReadFilters


def packed(lab, files, room=10**9):
    with packing(files, copy := PackedCopy(lab.folder / "copy" / "reads.packed", room)) as add:
        for batch in text_batches(files):
            add(batch)
    return copy


def made_file(lab, rng, count, scores, shares=None):
    lines = []
    for number, length in enumerate(rng.choice([0, 1, 63, 64, 150], count)):
        bases = "".join(rng.choice(list("ACGTN"), length, p=[0.245] * 4 + [0.02]))
        lines.append(f"@r{number}x\n{bases}\n+\n{''.join(rng.choice(list(scores), length, p=shares))}\n")
    return lab.write("".join(lines), ".fq")


@pytest.mark.parametrize(
    ("scores", "shares"), [("F", None), ("#,:F", None), ("!#,:F~", [0.02] * 5 + [0.9]), ("!#+5:?FI~", None)]
)
def test_a_copy_equals_the_files(lab, rng, monkeypatch, scores, shares):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 5000)
    first, second, single = (made_file(lab, rng, count, scores, shares) for count in (90, 70, 40))
    files = ReadFiles(((first, second),), (single,))
    batches = list(zip(text_batches(files), packed_batches(files, packed(lab, files)), strict=True))
    assert len({text.kind for text, _ in batches}) == 3
    for text, copy in batches:
        expected, found = text.forward_reads(), copy.forward_reads()
        assert copy.kind == text.kind
        assert all(np.array_equal(found[at][: found.size], expected[at][: found.size]) for at in (0, 1))
        assert all(map(np.array_equal, found[2:], expected[2:]))


def test_a_copy_without_room_or_of_a_failed_screen_is_not_kept(lab, rng, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2000)
    files = ReadFiles(singles=(made_file(lab, rng, 90, "F"),))
    copy = packed(lab, files, room=3000)
    with pytest.raises(KeyError), packing(files, copy) as add:
        add(next(text_batches(files)))
        raise KeyError
    assert not list(copy.path.parent.iterdir())


@pytest.mark.parametrize("at", [0, 9, 500, -1])
def test_a_damaged_copy_is_refused_and_removed(lab, rng, at):
    files = ReadFiles(singles=(made_file(lab, rng, 90, "F"),))
    content = bytearray((copy := packed(lab, files)).path.read_bytes())
    content[at] ^= 0x40
    copy.path.write_bytes(content)
    with pytest.raises(ToolError, match="was damaged"):
        list(packed_batches(files, copy))
    assert not copy.path.exists()


def test_a_sample_with_duplicates_is_counted_from_its_copy_alone(lab, rng):
    genome = random_dna(rng, 30_000)
    pairs = [mates_of(genome[start : start + 300]) for start in rng.integers(29_000, size=100)] * 2
    files, reference = lab.files(pairs), lab.reference(G=genome)
    expected, copy = lab.profile(reference, files).counted, packed(lab, files)
    for path in files.paths:
        path.write_text(fastq([]))
    spec = CountSpec("sample", files, IndexSpec(reference, "triage", lab.folder), ReadFilters(), lab.folder, copy)
    assert count_reads(spec, 2, Shell().run) == expected and "duplicates_removed" in expected.totals.flags


def test_room_for_a_copy_is_taken_only_if_spare():
    disk = Budget(10)
    with disk.take_if_spare(7) as first, disk.take_if_spare(7) as second:
        assert (first, second) == (True, False)
    with disk.take_if_spare(10) as again, disk.take_if_spare(11) as too_much:
        assert (again, too_much) == (True, False)
