"""The ensembl-metadata flow on a real Prefect server."""

import random

from mysql_server import MARIADBD, PASSWORD, USER, MariaDB
from standin import StandIn
from tiny import TinyProject


def test_it_runs_by_command_and_by_deployment_and_no_password_is_stored(served, metatrawl, program, tmp_path):
    program(MARIADBD)
    db, table, config = TinyProject(tmp_path).db, tmp_path / "cores.csv", tmp_path / "workflow.toml"
    table.write_text("dbname\na_core\n")
    with MariaDB() as server, StandIn(tmp_path / "standin") as ncbi:
        server.load("a_core", [(1, "assembly.accession", "GCA_1.1")])
        server.sql("CREATE USER anonymous@'127.0.0.1'")
        server.sql("GRANT SELECT ON a_core.* TO anonymous@'127.0.0.1'")
        ncbi.add_genome("GCA_1.1", b">chr\n" + bytes(random.Random(0).choices(b"ACGT", k=16_000)))
        config.write_text(f"[archives]\nncbi_url = '{ncbi.settings().ncbi_url}'\n")

        url = server.url.replace("//", f"//{USER}:{PASSWORD}@")
        done = metatrawl("ensembl", "metadata", "--csv", table, "--mysql-url", url, cwd=tmp_path, env=served.env)
        [run] = served.listed("flow_runs", flows={"name": {"any_": ["ensembl-metadata"]}})
        assert run["parameters"]["mysql_url"] == server.url.replace("//", f"//{USER}@")

        start = f"/deployments/{served.deployment('ensembl-metadata')['id']}/create_flow_run"
        form = {"csv": "cores.csv", "mysql_user": "anonymous", "db": str(db), "workflow_config": str(config)}
        assert served.api.post(start, json={"parameters": form | {"mysql_url": url}}).is_error
        assert served.ended(served.start_run("ensembl-metadata", **form, mysql_url=server.url))["type"] == "COMPLETED"
    assert b"GCA_1.1" in (tmp_path / "project.duckdb.ensembl.syldb").read_bytes()
    files = [file for folder in (served.folder, tmp_path) for file in folder.rglob("*") if file.is_file()]
    secret = PASSWORD.partition("/")[0]
    assert secret not in done.stdout + done.stderr
    assert not [file for file in files if secret.encode() in file.read_bytes()]
