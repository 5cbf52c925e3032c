"""The blast and genes-annotate flows on a real Prefect server."""

import shutil

from made_searches import counts, fasta
from tiny import TinyProject, eventually

from metatrawl import open_database
from metatrawl.genomes.cache import GenomeCache


def test_blast_runs_by_command_and_by_deployment(served, searches, metatrawl, tmp_path):
    expected = searches.single("blastx", "-evalue", "1e-3")
    done = metatrawl(*searches.words("blastx", tmp_path / "hits", "-evalue", "1e-3"), env=served.env)
    assert (tmp_path / "hits").read_bytes() == expected
    [run] = served.listed("flow_runs", flows={"name": {"any_": ["blast"]}})
    tasks = {"task_runs": {"flow_run_id": {"any_": [run["id"]]}, "name": {"like_": "blast query:"}}}
    eventually(lambda: len(served.listed("task_runs", **tasks)) == counts(done)["chunks_searched"] > 1)

    shutil.copy(searches.query("blastx"), served.folder / "query.fa")
    form = {"program": "blastx", "query": "query.fa", "blast_db": str(searches.database("blastx")), "output": "hits"}
    form |= {"options": ["-evalue", "1e-3"], "resources": {"workers": 1}}
    start = f"/deployments/{served.deployment('blast')['id']}/create_flow_run"
    assert served.ended(served.api.post(start, json={"parameters": form}).json()["id"])["type"] == "COMPLETED"
    assert (served.folder / "hits").read_bytes() == expected


def test_the_deployment_annotates_new_genomes_as_the_command_last_did(served, searches, metatrawl, tmp_path):
    db = TinyProject(tmp_path).db
    (tmp_path / "piece.fa").write_text(fasta([("chr", searches.genome[:21_000])]))
    GenomeCache(tmp_path / "cache").add("first", tmp_path / "piece.fa")
    metatrawl("genes", "annotate", "--db", db, "--blast-db", searches.database("blastx"), env=served.env)
    assert served.listed("flow_runs", flows={"name": {"any_": ["genes-annotate"]}})
    GenomeCache(tmp_path / "cache").add("second", tmp_path / "piece.fa")
    assert served.ended(served.start_run("genes-annotate", db=db))["type"] == "COMPLETED"
    assert set(open_database(db).gene_functions().collect()["genome"]) == {"first", "second"}
