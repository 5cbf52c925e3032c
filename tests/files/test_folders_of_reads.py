"""Folders of FASTQ files as sequencers, archives and trimmers name them."""

import gzip
import random

import pytest
from click.testing import CliRunner

from metatrawl.cli import cli
from metatrawl.errors import InputError
from metatrawl.sheets.folders import read_folder


def write(folder, files):
    """Each word is NAME, or NAME=FRAGMENTS: files of the same FRAGMENTS have the same read names, as mates do.

    After FRAGMENTS, +TEXT is the names' comment, and ~SEED gives files the same bases.
    """
    for word in files.split():
        name, _, fragments = word.partition("=")
        fragments, _, bases_of = (fragments or "f").partition("~")
        fragments, _, comment = fragments.partition("+")
        letters = random.Random(bases_of or name)
        reads = "".join(
            f"@{fragments}.{n + 10} {comment}\n{''.join(letters.choices('ACGT', k=30))}\n+\n{'I' * 30}\n"
            for n in range(8)
        )
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(reads.encode()) if name.endswith(".gz") else reads.encode())


def shown(found):
    return {
        name: " ".join([*(f"{a.name}+{b.name}" for a, b in reads.pairs), *(file.name for file in reads.singles)])
        for name, reads in found.samples.items()
    }


@pytest.mark.parametrize(
    ("first", "second", "sample"),
    [
        ("A_S1_L001_R1_001.fastq.gz", "A_S1_L001_R2_001.fastq.gz", "A"),
        ("A_S12_R1_001.fq", "A_S12_R2_001.fq", "A"),
        ("S1_S1_L001_R1_001.fq", "S1_S1_L001_R2_001.fq", "S1"),
        ("S1_L001_R1_001.fq", "S1_L001_R2_001.fq", "S1"),
        ("mouse_S1_R1.fq", "mouse_S1_R2.fq", "mouse_S1"),
        ("patient_1_1.fq", "patient_1_2.fq", "patient_1"),
        ("patient_2_R1.FASTQ", "patient_2_R2.FASTQ", "patient_2"),
        ("mouse_R2_1.fq", "mouse_R2_2.fq", "mouse_R2"),
        ("R1_R1.fq", "R1_R2.fq", "R1"),
        ("A.1.fq", "A.2.fq", "A"),
        ("A.R1.fq", "A.R2.fq", "A"),
        ("A_forward_paired.fq", "A_reverse_paired.fq", "A"),
        ("A_1.clean.fq", "A_2.clean.fq", "A"),
        ("A_1_val_1.fq", "A_2_val_2.fq", "A"),
        ("p_1_R1_val_1.fq", "p_1_R2_val_2.fq", "p_1"),
        ("SRR1_1_kneaddata_paired_1.fq", "SRR1_1_kneaddata_paired_2.fq", "SRR1"),
        ("B/reads_1.fq", "B/reads_2.fq", "B"),
        ("B/R1.fq", "B/R2.fq", "B"),
        ("first/A_R1.fq", "second/A_R2.fq", "A"),
    ],
)
def test_mates_are_paired(tmp_path, first, second, sample):
    write(tmp_path, f"{first} {second}")
    [(name, reads)] = read_folder(tmp_path).samples.items()
    assert (name, reads.pairs, reads.singles) == (sample, ((tmp_path / first, tmp_path / second),), ())


def lane(number):
    return f"M1:7:FC:{number}:1101:1:2"


@pytest.mark.parametrize(
    ("files", "samples"),
    [
        (
            "x/A_L001_R1.fq x/A_L001_R2.fq y/A_L002_R1.fq=g y/A_L002_R2.fq=g",
            {"A": "A_L001_R1.fq+A_L001_R2.fq A_L002_R1.fq+A_L002_R2.fq"},
        ),
        ("SRR1_1.fq SRR1_2.fq SRR1.fq=g", {"SRR1": "SRR1_1.fq+SRR1_2.fq SRR1.fq"}),
        ("A_1P.fq A_2P.fq A_1U.fq=g A_2U.fq=h", {"A": "A_1P.fq+A_2P.fq A_1U.fq A_2U.fq"}),
        (
            "A_R1_kneaddata_paired_1.fq A_R1_kneaddata_paired_2.fq A_R1_kneaddata_unmatched_2.fq=g "
            "A_R1_kneaddata_hg39_bowtie2_paired_contam_1.fq A_R1_kneaddata.trimmed.1.fq",
            {"A": "A_R1_kneaddata_paired_1.fq+A_R1_kneaddata_paired_2.fq A_R1_kneaddata_unmatched_2.fq"},
        ),
        (
            "A_R1.fq B_R1.fq day_1.fq day_7.fq",
            {"A": "A_R1.fq", "B": "B_R1.fq", "day_1": "day_1.fq", "day_7": "day_7.fq"},
        ),
        (f"A_FC_L1.fq={lane(1)} A_FC_L2.fq={lane(2)}", {"A": "A_FC_L1.fq A_FC_L2.fq"}),
        (f"worm_L1.fq={lane(1)} worm_L2.fq={lane(1)}", {"worm_L1": "worm_L1.fq", "worm_L2": "worm_L2.fq"}),
    ],
)
def test_lanes_orphans_and_single_reads(tmp_path, files, samples):
    write(tmp_path, files)
    assert shown(read_folder(tmp_path)) == samples


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ("A_R2.fq", "no file of its first mates"),
        ("A_L001_R1.fq A_L001_R2.fq A_L002_R1.fq", "A_L002_R1.fq has no file of its mates"),
        ("A_R1.fq B_R1.fq B_R2.fq", "A_R1.fq has no file of its mates"),
        ("A_R1.fq A_R2.fq A_R1.trimmed.fq A_R2.trimmed.fq", "raw and trimmed"),
        ("A_R1.fq A_R2.fq A_R1_paired.fq A_R2_paired.fq", "two copies"),
        ("A_R1.fq=f~1 A_R2.fq A_nohuman_R1.fq=f~1 A_nohuman_R2.fq", "begin with the same reads"),
        ("A.fq A.fq.gz", "two copies"),
        ("A_R1.fq A_L001_R1.fq", "with its lanes joined"),
        ("A_R1.fq A_R2.fq A.fq", "may be a copy"),
        ("A_R1.fq=f~1 A_R2.fq=f~1", "begin with the same reads"),
        ("patient_1.fq patient_2.fq patient_3.fq", "three samples"),
        ("patient_1.fq=f patient_2.fq=g", "as of two samples"),
        ("patient_1.fq=f+1:N:0 patient_2.fq=f+1:N:0", "both hold first reads"),
        ("A_R1.fq A_R2.fq A_R3.fq", "barcodes"),
        ("x/A_R1.fq x/A_R2.fq y/A_R1.fq y/A_R2.fq", "in two folders"),
        ("A_S1_L001_R1_001.fq A_S2_L002_R1_001.fq", "two sample numbers"),
        ("worm_L1.fq worm_L2.fq", "two lanes"),
        ("A_1U.fq", "pairs are missing"),
        ("A.bam", "holds no FASTQ files"),
    ],
)
def test_what_is_ambiguous_is_refused(tmp_path, files, cause):
    write(tmp_path, files)
    with pytest.raises(InputError, match=cause):
        read_folder(tmp_path)


@pytest.mark.parametrize(("content", "cause"), [(b"", "is empty"), (b"<html>", "not a FASTQ file")])
def test_a_file_without_reads_is_refused(tmp_path, content, cause):
    write(tmp_path, "A_R1.fq")
    (tmp_path / "A_R2.fq").write_bytes(content)
    with pytest.raises(InputError, match=f"A_R2.fq .*{cause}"):
        read_folder(tmp_path)


def test_add_reads_shows_what_it_made_of_a_folder(tmp_path):
    write(tmp_path / "in", "A_R1.fq A_R2.fq A_I1.fq Undetermined_S0_L001_R1_001.fq ._A_R1.fq A_R1.fq.md5")
    (tmp_path / "in" / "loop").symlink_to(tmp_path / "in")
    done = CliRunner().invoke(cli, ["samples", "add-reads", "--db", str(tmp_path / "p.duckdb"), str(tmp_path / "in")])
    assert "A\tpaired\tA_R1.fq + A_R2.fq\n" in done.stdout and "added=1" in done.stdout
    for reason in "index reads", "reads of no sample", "hidden files", "checksums":
        assert reason in done.stderr
