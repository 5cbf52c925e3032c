"""What a user gives is used, refused, or named as left out."""

import gzip
import json

import click
import pytest
from click.testing import CliRunner

from metatrawl.cli import cli
from metatrawl.config.workflow import load_config
from metatrawl.errors import InputError
from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.many import cached_genomes, join_from_folders
from metatrawl.genomes.names import fasta_files_in, read_genome_list
from metatrawl.interchange.bundle import read_manifest
from metatrawl.io.tables import read_table
from metatrawl.log import logger


@pytest.fixture(autouse=True)
def logs_as_before(monkeypatch):
    """A command that runs in this process would send all later log lines to stderr."""
    monkeypatch.setattr("metatrawl.cli.log_to_stderr", lambda: None)
    monkeypatch.setattr(logger, "propagate", True)


def commands(command=cli, words=()):
    if isinstance(command, click.Group):
        for name, inner in command.commands.items():
            yield from commands(inner, (*words, name))
    else:
        yield words, command


def test_every_option_of_one_value_is_refused_twice():
    tried = 0
    for words, command in commands():
        for option in command.params:
            if (
                isinstance(option, click.Option)
                and not option.multiple
                and (option.secondary_opts or not option.is_flag)
            ):
                value = [] if option.is_flag else ["1"] * option.nargs
                twice = [option.opts[0], *value, (option.secondary_opts or option.opts)[-1], *value]
                done = CliRunner().invoke(cli, [*words, *twice])
                assert (done.exit_code, "is given 2 times" in done.stderr) == (2, True), (words, twice)
                assert option.opts[0] in done.stderr
                tried += 1
    assert tried > 200


def test_no_two_options_fill_one_parameter():
    for words, command in commands():
        names = [parameter.name for parameter in command.params]
        assert len(names) == len(set(names)), words


def test_lists_flags_and_values_that_look_like_options_may_repeat(tmp_path):
    db = f"--db={tmp_path / 'p.duckdb'}"
    for name in ("SRR1", "SRR2"):
        (tmp_path / name).write_text(name)
    lists = [f"--input-file={tmp_path / name}" for name in ("SRR1", "SRR2")]
    assert CliRunner().invoke(cli, ["runs", "add", db, *lists, *["--include-held"] * 2]).stdout.startswith("added=2")
    assert CliRunner().invoke(cli, ["runs", "add", db, "--as-names", "--", "--db"]).stdout.startswith("added=1")
    assert CliRunner().invoke(cli, ["runs", "list", db, db]).exit_code == 2


def fill(folder, files):
    for name, text in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())


def test_a_folder_of_genomes_names_what_it_passes_over(tmp_path, caplog):
    fill(tmp_path, dict.fromkeys(["a.FASTA", "b.fsa_nt.gz", "c.gbk", "more.fa/d.fa", "._a.FASTA"], ">s\nACGT\n"))
    assert [file.name for file in fasta_files_in(tmp_path)] == ["a.FASTA", "b.fsa_nt.gz"]
    assert [message.split()[1] for message in caplog.messages] == [
        f"file={tmp_path}/c.gbk",
        f"folder={tmp_path}/more.fa",
    ]


def test_a_file_put_into_the_cache_by_hand_is_named(tmp_path, caplog):
    fill(tmp_path, dict.fromkeys(["genomes/a.fna", "genomes/b.fa"], ">s\nACGT\n"))
    assert cached_genomes(GenomeCache(tmp_path)) == ["a"]
    assert "b.fa step=input status=left-out" in caplog.text


@pytest.mark.parametrize("genes", ["genomes", "genes"])
def test_matrix_files_take_every_fasta_ending(tmp_path, caplog, genes):
    fill(tmp_path / "genomes", {"a.fna": ">a\nACGTAC\n", "b.fa.gz": ">b\nGGGCCC\n", "notes.txt": ""})
    endings = {"a": "fna", "b": "fasta.gz", "lost": "fna"}
    fill(tmp_path / genes, {f"{name}.genes.{end}": f">{name}_1 # 1 # 3 # 1\nACG\n" for name, end in endings.items()})
    folders = tmp_path / "genomes", tmp_path / genes
    joined = join_from_folders(*folders, [], tmp_path / "out")
    assert (joined["accessions"], joined["reference_fasta"].read_text()) == (2, ">a\nACGTAC\n>b\nGGGCCC\n")
    assert [message.split()[1].rpartition("/")[2] for message in caplog.messages] == ["notes.txt", "lost.genes.fna"]
    fill(tmp_path / "genomes", {"a.fa": ">a\nTTTTTT\n"})
    with pytest.raises(InputError, match="would both be named a"):
        join_from_folders(*folders, [], tmp_path / "out")


def test_a_manifest_names_a_column_of_files_that_it_does_not_know(tmp_path, caplog):
    table = "run_id,profile_file,genome_stats_file,genes,site\nr,p,g,n,gut\n"
    fill(tmp_path, {"p": "1", "g": "2", "n": "3", "m.csv": table})
    read_manifest(tmp_path / "m.csv")
    assert [message.split()[2] for message in caplog.messages] == ["column=genes"]


def test_rows_above_the_header_and_rival_columns_are_named(tmp_path, caplog):
    def said(text):
        fill(tmp_path, {"t.csv": text})
        caplog.clear()
        read_table(tmp_path / "t.csv", ["sample_id"], aliases={"sample_id": ["sample"]})
        return caplog.text

    assert not said("My study,\nsample_id,sample\nz,z\ny,\n")
    assert "line=1 first=a step=input status=left-out" in said("a,gut\nsample_id,site\nz,gut\n")
    assert 'used="Sample ID" other=sample' in said("sample,Sample ID\nx,y\n")


def test_later_sheets_of_a_plain_list_are_named(tmp_path, caplog):
    import openpyxl

    book = openpyxl.Workbook()
    book.active.append(["one"])
    book.create_sheet("blank")
    book.create_sheet("more").append(["two"])
    book.save(tmp_path / "list.xlsx")
    assert read_genome_list(tmp_path / "list.xlsx") == ["one"]
    assert [message.split()[2] for message in caplog.messages] == ["sheet=more"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.toml", "threads = 1\nthreads = 2"),
        ("c.toml", "[archives]\nattempts = 1\n[Archives]\nattempts = 2"),
        ("c.json", '{"archives": {"attempts": 1, "attempts": 2}}'),
        ("c.json", json.dumps({"threads": 1, "Threads": 2})),
    ],
)
def test_a_config_key_is_refused_twice(tmp_path, name, text):
    fill(tmp_path, {name: text})
    with pytest.raises(InputError, match=r"given twice|Cannot overwrite"):
        load_config(tmp_path / name)


def test_a_key_of_the_deployments_is_refused_twice(tmp_path):
    from types import SimpleNamespace

    from metatrawl.deployments.deploy import _definitions

    fill(tmp_path, {"p.yaml": "deployments:\n- name: a\n  work_pool: {name: p}\n  name: b\n"})
    with pytest.raises(InputError, match="line 4: name is given twice"):
        _definitions(SimpleNamespace(definitions=tmp_path / "p.yaml"))
