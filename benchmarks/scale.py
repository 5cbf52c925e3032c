"""Tiny samples through real subflows: orchestration errors, CPU seconds a sample, and memory over time.

    python benchmarks/scale.py WORK --samples 2000 --server served

"private" is `metatrawl sync-profile` on its own server; "served" is a run of that deployment under `metatrawl serve`.
CPU is that of every process, server and worker included. It also covers profiling and committing the samples, so it
is an upper bound on the overhead.
"""

import argparse
import os
import random
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
from harness import Bench, header, row, size_on_disk

METATRAWL = Path(sys.executable).with_name("metatrawl")
FINAL = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")
IDLE_CORES = 0.1


def make_project(bench, folder, samples):
    """Each sample is 100 reads of one 5 kb genome. A first one compiles the kernels and sets the reference."""
    genome = "".join(random.Random(0).choices("ACGT", k=5000))
    (folder / "g.fna").write_text(f">chr\n{genome}\n")
    (folder / "g.stb").write_text("chr\tg\n")
    reads = (f"@r{at}\n{genome[at : at + 100]}\n+\n{'IH' * 50}\n" for at in range(0, 4000, 40))
    (folder / "reads.fastq").write_text("".join(reads))

    def add(names):
        for name in names:
            os.link(folder / "reads.fastq", folder / f"{name}.fastq")
        (folder / "sheet.csv").write_text("sample_id,read_1\n" + "".join(f"{name},{name}.fastq\n" for name in names))
        bench.ours("samples", "add-reads", "--db", db, "--input-file", folder / "sheet.csv")

    bench.ours("init", "--db", db := folder / "project.duckdb")
    add(["first"])
    bench.ours("sync-profile", "--db", db, "--reference-genome", folder / "g.fna", "--reference-stb", folder / "g.stb")
    add([f"s{number}" for number in range(samples)])
    return db


class Tree:
    """A process with all its descendants, watched over time."""

    def __init__(self, process):
        self.process, self.memory = process, {"server": [], "others": []}

    def cpu(self):
        return sum(sum(process.cpu_times()[:4]) for process in self._members())

    def watch_until(self, ended):
        while not ended():
            with suppress(psutil.Error):
                sizes = Counter()
                for process in self._members():
                    is_server = any(word.endswith("_server") for word in process.cmdline())
                    sizes["server" if is_server else "others"] += process.memory_info().rss
                for part, series in self.memory.items():
                    series.append(sizes[part])
            time.sleep(1)

    def peaks(self, part):
        """In megabytes, for each fifth of the run."""
        series = self.memory[part]
        fifths = (series[len(series) * n // 5 : len(series) * (n + 1) // 5] for n in range(5))
        return " ".join(f"{max(fifth, default=0) / 1e6:.0f}" for fifth in fifths)

    def _members(self):
        return [self.process, *self.process.children(recursive=True)]


def on_private_server(bench, db, log):
    before = sum(os.times()[2:4])
    process = psutil.Popen([METATRAWL, "sync-profile", "--db", db], env=bench.env, stdout=log, stderr=log)
    (tree := Tree(process)).watch_until(lambda: process.poll() is not None)
    lines = Path(log.name).read_text().splitlines()
    errors = sum(not line.startswith(("METATRAWL ", "sync-profile ")) or "status=retry" in line for line in lines)
    return tree, sum(os.times()[2:4]) - before, errors + bool(process.returncode), 0


def on_served_server(bench, db, log):
    state = Path(f"{db}.prefect")
    process = psutil.Popen([METATRAWL, "serve", "--db", db, "--port=0"], env=bench.env, stdout=log, stderr=log)
    try:
        while "Serving at " not in (shown := Path(log.name).read_text()):
            if process.poll() is not None:
                sys.exit(shown)
            time.sleep(0.5)
        address = shown.split("Serving at ")[1].split()[0]
        auth = tuple((state / "password").read_text().strip().split(":"))
        api = httpx.Client(base_url=f"{address}/api", auth=auth, trust_env=False, timeout=120)
        chain, deployment = (api.get(f"/deployments/name/{n}/{n}").json()["id"] for n in ("sync-all", "sync-profile"))
        api.post(f"/deployments/{chain}/pause_deployment").raise_for_status()
        tree = Tree(process)
        before, stored = tree.cpu(), size_on_disk(state)
        run = api.post(f"/deployments/{deployment}/create_flow_run", json={}).json()["id"]
        tree.watch_until(lambda: api.get(f"/flow_runs/{run}").json()["state_type"] in FINAL)
        cpu = cpu_once_idle(tree) - before
        return tree, cpu, served_errors(api, state / "server.log"), size_on_disk(state) - stored
    finally:
        process.terminate()
        process.wait()


def cpu_once_idle(tree):
    """The server records tasks and events in the background, which counts too."""
    while True:
        before = tree.cpu()
        time.sleep(5)
        if (now := tree.cpu()) - before < 5 * IDLE_CORES:
            return now


def served_errors(api, server_log):
    """Flow and task runs that did not complete, warnings that any run logged, and the server's own."""
    unfinished = {"state": {"type": {"any_": ["PENDING", "RUNNING", "FAILED", "CRASHED", "CANCELLED"]}}}
    errors = {
        kind: api.post(f"/{kind}/count", json={kind: unfinished}).raise_for_status().json()
        for kind in ("flow_runs", "task_runs")
    }
    errors["warnings"] = len(api.post("/logs/filter", json={"logs": {"level": {"ge_": 30}}}).raise_for_status().json())
    errors["server"] = sum(map(server_log.read_text().count, ("| WARNING", "| ERROR")))
    return ", ".join(f"{count} {kind}" for kind, count in errors.items() if count) or 0


def main():
    servers = {"private": on_private_server, "served": on_served_server}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--server", choices=servers, action="append", help="[default: both]")
    bench = Bench(parser)
    samples = bench.args.samples
    memory = ("server MB, by fifths", "others MB, by fifths")
    header("server", "samples done", "errors", "CPU s a sample", *memory, "server kB a sample", "wall s")
    for name in bench.args.server or servers:
        with bench.fresh_folder() as folder, (bench.work / f"scale-{name}.log").open("w") as log:
            db, started = make_project(bench, Path(folder), samples), time.monotonic()
            tree, cpu, errors, stored = servers[name](bench, db, log)
            wall = time.monotonic() - started
            status = subprocess.check_output([METATRAWL, "status", "--db", db], text=True)
            done = int(dict(line.split("=") for line in status.split())["complete_samples"]) - 1
            figures = (f"{cpu / samples:.3f}", *map(tree.peaks, tree.memory), f"{stored / samples / 1e3:.0f}")
            row(name, f"{done} of {samples}", errors, *figures, f"{wall:.0f}")


if __name__ == "__main__":
    main()
