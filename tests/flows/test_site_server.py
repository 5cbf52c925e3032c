"""With PREFECT_API_URL set: a stock Prefect server, as a site would run it."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import hmp
import httpx
import pytest

ROOT = Path(__file__).parents[2]


def eventually(read):
    """The first true value. The server takes a while to start, and records logs and tasks in the background."""
    for _ in range(400):
        try:
            if value := read():
                return value
        except httpx.TransportError:
            pass
        time.sleep(0.3)
    pytest.fail("the server never gave it")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The environment of the server's clients, and a function that lists one kind of its objects."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    home, url = tmp_path_factory.mktemp("prefect"), f"http://127.0.0.1:{port}/api"
    env = {"PREFECT_HOME": str(home), "PREFECT_API_URL": url, "no_proxy": "127.0.0.1"}
    command = [sys.executable, "-m", "prefect", "server", "start", "--host=127.0.0.1", f"--port={port}", "--no-ui"]
    with subprocess.Popen(command, env=os.environ | env, cwd=home, stdout=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: httpx.get(f"{url}/health", trust_env=False).is_success)
            yield env, lambda kind: httpx.post(f"{url}/{kind}/filter", json={}, trust_env=False).json()
        finally:
            server.terminate()


def test_a_sync_shows_its_subflows_tasks_and_lines_but_no_secret(site, metatrawl, archive, shared, tmp_path):
    env, listed = site
    (tmp_path / "workflow.toml").write_text("[stages.profile.environment]\nTOKEN = 'hunter2'")
    fasta, stb = hmp.reference(shared).values()
    sync = f"sync-profile --reference-genome {fasta} --reference-stb {stb} --workflow-config workflow.toml"
    for command in ("init", "runs add SRR000003", sync):
        done = metatrawl(*command.split(), cwd=tmp_path, env=env | {"METATRAWL_DB": "project.duckdb"})
    assert all(line.startswith("METATRAWL ") for line in done.stderr.splitlines())
    runs = {run["name"]: run for run in listed("flow_runs")}
    assert len(runs) == 2 and all(run["state_type"] == "COMPLETED" for run in runs.values())
    [line] = eventually(lambda: [log for log in listed("logs") if "step=cleanup" in log["message"]])
    assert line["flow_run_id"] == runs["SRR000003"]["id"]
    stages = {"sra_download", "prepare_profile", "bowtie_build", "alignment", "profile"}
    eventually(lambda: {tag for task in listed("task_runs") for tag in task["tags"]} == stages)
    assert "hunter2" not in repr([listed(kind) for kind in ("flow_runs", "task_runs", "logs")])


def test_prefect_yaml_works_with_plain_prefect_deploy(site, tmp_path):
    env, listed = site
    (tmp_path / "prefect.yaml").write_text((ROOT / "prefect.yaml").read_text())
    for command in ("work-pool create metatrawl --type process", "deploy --all"):
        arguments = [sys.executable, "-m", "prefect", "--no-prompt", *command.split()]
        subprocess.run(arguments, cwd=tmp_path, env=os.environ | env | {"METATRAWL_DB": "/p.duckdb"}, check=True)
    deployments = listed("deployments")
    scheduled = {"sync-all", "sync-profile", "matrix-build", "compare", "genes-annotate"}
    assert {found["name"] for found in deployments} == scheduled | {"blast", "ensembl-metadata", "strains-search"}
    for found in deployments:
        assert found["parameters"] == {"db": "/p.duckdb"} and len(found["schedules"]) == (found["name"] in scheduled)
        assert found["concurrency_options"]["collision_strategy"] == ("CANCEL_NEW" if found["schedules"] else "ENQUEUE")
