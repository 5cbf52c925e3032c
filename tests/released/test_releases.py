"""Projects that releases wrote must open, answer as they did, and grow. released_project.py writes them."""

import subprocess
import sys

import duckdb
import pytest
from released_project import DB, RELEASES, answers, assert_as_recorded
from small_study import GENOME, strain, write_reads

from metatrawl import __version__, open_comparison
from metatrawl.errors import FormatVersionError
from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.parsing import fasta_records
from metatrawl.project.catalog import Project
from metatrawl.strains.folder import Results


def test_this_release_has_its_project():
    assert __version__ in RELEASES, "write it with: python tests/released_project.py"


@pytest.mark.filterwarnings("error::UserWarning")
def test_it_answers_as_it_did_and_is_sound(release, folder, metatrawl):
    assert_as_recorded(release, folder)
    assert "problems=0" in metatrawl("verify", "--db", folder / DB).stdout


def test_one_more_sample_adds_only_its_own_row_and_pairs(release, folder, metatrawl):
    def run(line):
        done = metatrawl(*line.split(), "--db", DB, cwd=folder, env={"METATRAWL_ARCHIVES__DOWNLOAD_GENOMES": "false"})
        return set((done.stdout + done.stderr).split())

    scaffolds = {name: letters.decode() for name, letters in fasta_records(GenomeCache(folder / "cache").fasta(GENOME))}
    write_reads(folder / "new", strain(scaffolds, 9))
    (folder / "new.csv").write_text("sample_id,read_1,read_2\nnew,new_1.fastq.gz,new_2.fastq.gz\n")
    run("samples add-reads --input-file new.csv")
    said = run("sync-profile")
    assert {"requested=1", "imported=1"} <= said and not any(word.startswith("stale_samples") for word in said)
    assert "new_rows=1" in run("matrix sync-build")
    assert "new_pairs=4" in run("matrix sync-compare")
    run("strains call --output-dir strains")

    pairs = open_comparison(folder / "compares").pairs("new").collect()
    assert dict(pairs.select("sample_1", "popani_differences").rows()) == {
        "SRR000001": 7,
        "SRR000002": 7,
        "imported": 5,
        "mixed": 4,
    }
    assert_as_recorded(release, folder, without="new")


@pytest.mark.parametrize(
    "constant",
    [
        "project.catalog.FORMAT_VERSION",
        "store.store.FORMAT_VERSION",
        "matrix.base.FORMAT_VERSION",
        "compare.database.FORMAT_VERSION",
        "genomes.cache._RECORD_VERSION",
        "strains.folder.LEDGER_VERSION",
    ],
)
def test_each_version_is_checked(constant, folder, monkeypatch):
    monkeypatch.setattr(f"metatrawl.{constant}", 0)
    with pytest.raises(FormatVersionError):
        answers(folder)
        GenomeCache(folder / "cache").origin(GENOME)
        Results(folder / "strains", "call").hold("")


def schema(path):
    with duckdb.connect(path, read_only=True) as connection:
        columns = "SELECT table_name, column_name, data_type, is_nullable FROM duckdb_columns() WHERE NOT internal"
        return connection.execute(f"{columns} ORDER BY table_name, column_index").fetchall()


def test_reading_leaves_the_catalog_as_it_is_and_writing_upgrades_it(release, folder, tmp_path):
    before = (folder / DB).read_bytes()
    assert_as_recorded(release, folder)
    assert (folder / DB).read_bytes() == before
    with Project.open(folder / DB).write():
        pass
    assert schema(folder / DB) == schema(Project.create(tmp_path / "new.duckdb").path)
    assert_as_recorded(release, folder)


def test_a_kill_during_the_transaction_of_an_upgrade_leaves_the_old_catalog(release, folder):
    before = schema(folder / DB)
    kill = f"with Project.open({str(folder / DB)!r}).write_catalog_alone(): os.kill(os.getpid(), 9)"
    script = f"import os\nfrom metatrawl.project.catalog import Project\n{kill}"
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert_as_recorded(release, folder)
    assert schema(folder / DB) == before
