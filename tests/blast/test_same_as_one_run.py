"""A split search writes the bytes of a single run."""

import gzip
import random
import shutil
import tarfile
from itertools import cycle, product

import pytest
from made_searches import PROGRAMS, counts, fasta, make_database, run

from metatrawl.blast.search import Search
from metatrawl.config.workflow import load_config
from metatrawl.sync.blast import blast


def split(program, query, database, output, *options, chunk_mb=0.001, threads=2):
    config = load_config(None, {"threads": threads})
    chunks = blast(Search.of(program, str(database), options), query, output, chunk_mb, config)
    assert [path.name for path in output.parent.iterdir()] == [output.name]
    return chunks["searched"]


FORMATS = ["6", "10", "6 delim=@ qseqid qlen stitle qcovs evalue btop"]


# Format 7 has comments that name the program, so each program writes it. The others are merged alike for all.
@pytest.mark.parametrize(("name", "outfmt"), [*product(PROGRAMS, ["7"]), *zip(PROGRAMS, cycle(FORMATS))])
def test_every_program_and_format(searches, output, name, outfmt):
    chunk_mb = 0.07 if name == "blastn" else 0.001
    files = searches.query(name), searches.database(name), output
    assert split(name, *files, "-outfmt", outfmt, chunk_mb=chunk_mb) >= 3
    assert output.read_bytes() == searches.single(name, "-outfmt", outfmt)
    assert output.read_text().count("\n") > 20


def test_cutting_at_just_any_record_would_change_hits(searches, tmp_path):
    """Why chunks end where BLAST's batches do; and the proof that these searches can tell."""
    pieces = []
    for start in range(0, 50, 7):
        (tmp_path / "piece.fa").write_text(fasta(searches.genes[:50][start : start + 7]))
        pieces.append(searches.single("tblastx", query=tmp_path / "piece.fa"))
    assert b"".join(pieces) != searches.single("tblastx")


@pytest.mark.parametrize("task", ["blastn", "dc-megablast"])
def test_the_sensitive_tasks_of_blastn_equal_a_run_with_fixed_batches(searches, output, task, monkeypatch, caplog):
    assert split("blastn", searches.query("blastn"), searches.database("blastn"), output, "-task", task) == 3
    assert "BATCH_SIZE=100000" in caplog.text
    monkeypatch.setenv("BATCH_SIZE", "100000")
    assert output.read_bytes() == searches.single("blastn", "-task", task) != b""


@pytest.mark.parametrize(("chunk_mb", "threads"), [(2, 1), (2, 2), (0.02, 5)])
def test_chunk_size_threads_and_stray_variables_change_nothing(searches, output, monkeypatch, chunk_mb, threads):
    expected = searches.single("tblastx")
    monkeypatch.setenv("BATCH_SIZE", "32")
    monkeypatch.setenv("CHUNK_SIZE", "many")
    files = searches.query("tblastx"), searches.database("tblastx"), output
    assert (split("tblastx", *files, chunk_mb=chunk_mb, threads=threads) > 1) == (threads > 1)
    assert output.read_bytes() == expected


def test_a_query_as_people_save_it(searches, output, tmp_path):
    rng = random.Random(1)
    lines = fasta([*searches.genes[:30], ("empty", ""), *searches.genes[30:50], ("last", "")]).splitlines()
    noise = ["", "; comment", " 12 ac-gt X*"]
    text = "\n\n" + "".join(f"{line.lower()}\r\n{rng.choice(noise)}\r\n" for line in lines).replace(
        "empty\r\n 12", "e\n#"
    )
    (tmp_path / "plain.fa").write_bytes(text.rstrip().encode())
    (tmp_path / "saved.fa.gz").write_bytes(gzip.compress(text.rstrip().encode("utf-8-sig")))
    assert split("tblastx", tmp_path / "saved.fa.gz", searches.database("tblastx"), output, "-outfmt", "7") > 2
    assert output.read_bytes() == searches.single("tblastx", "-outfmt", "7", query=tmp_path / "plain.fa")


def test_an_empty_query_has_no_hits(searches, output, tmp_path, caplog):
    (tmp_path / "empty.fa").touch()
    assert split("blastx", tmp_path / "empty.fa", searches.database("blastx"), output, "-outfmt", "7") == 0
    assert output.read_bytes() == searches.single("blastx", "-outfmt", "7", query=tmp_path / "empty.fa")
    assert "empty.fa holds no sequence" in caplog.text


def test_records_that_are_empty_repeated_or_all_gaps(searches, output, tmp_path):
    gene, empty, gap = searches.genes[0], ("empty", ""), ("gap", "N" * 1500)
    (query := tmp_path / "odd.fa").write_text(fasta([empty, gene, empty, gap, gene, gene, gap, empty]))
    assert split("blastn", query, searches.database("blastn"), output, "-outfmt", "7") > 3
    assert output.read_bytes() == searches.single("blastn", "-outfmt", "7", query=query)


def test_an_output_named_gz_is_gzipped_and_can_be_written_again(searches, tmp_path):
    for _ in range(2):
        split("blastn", searches.query("blastn"), searches.database("blastn"), tmp_path / "hits.tsv.gz", chunk_mb=2)
    assert gzip.decompress((tmp_path / "hits.tsv.gz").read_bytes()) == searches.single("blastn")


def test_aliases_archives_and_awkward_folders(searches, output, tmp_path, monkeypatch):
    for part in (0, 1):
        make_database(tmp_path / "db" / f"part{part}", "prot", searches.proteins[part:20:2])
    run("blastdb_aliastool", "-dblist", "part0 part1", "-dbtype=prot", "-out=both", "-title=t", cwd=tmp_path / "db")
    expected = searches.single("blastx", database=tmp_path / "db" / "both")
    awkward = shutil.copytree(tmp_path / "db", tmp_path / "it's $(é) a;b")
    with tarfile.open(tmp_path / "packed.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "db", "inside")
    monkeypatch.setenv("BLASTDB", f"/nowhere:{tmp_path / 'db'}")
    for database in (awkward / "both", tmp_path / "packed.tar.gz", "both"):
        split("blastx", searches.query("blastx"), database, output)
        assert output.read_bytes() == expected != b""


def test_the_command_passes_options_through_and_needs_no_prefect(searches, metatrawl, output):
    options = ["-evalue", "1e-3", "-max_hsps", "1", "-query_gencode=4", "-outfmt", "10 qseqid evalue"]
    done = metatrawl(*searches.words("blastx", output, *options), env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert counts(done)["chunks_searched"] > 2
    assert output.read_bytes() == searches.single("blastx", *options) != b""
    assert " prefect" not in done.stderr and " numpy" not in done.stderr
