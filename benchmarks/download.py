"""Downloading a run from a stand-in for ENA on loopback: ours, md5 included, against curl with and without md5sum.

A file's md5 cannot be split among cores, so the time of md5 alone is the floor of any checked download.
Ours is timed from the request for the file: a sync starts Python once for all its downloads.
"""

import argparse
import os
import sys
from pathlib import Path

from harness import ROOT, Bench, header, measure, row

sys.path.insert(0, str(ROOT / "tests"))
from standin import StandIn

OURS = """
import sys, time
from pathlib import Path
from metatrawl.archives.reads import fetch_reads, plan_reads
from metatrawl.archives.runs import ArchiveRuns
from metatrawl.archives.settings import ArchiveSettings

settings = ArchiveSettings(ena_url=sys.argv[1], sra_toolkit=False)
plan, started = plan_reads(ArchiveRuns((sys.argv[2],)), settings), time.perf_counter()
fetch_reads(plan, Path.cwd(), settings, None)
Path("seconds").write_text(str(time.perf_counter() - started))
"""

MD5 = """
import hashlib, sys
from concurrent.futures import ThreadPoolExecutor

list(ThreadPoolExecutor().map(lambda name: hashlib.file_digest(open(name, "rb"), "md5"), sys.argv[1:]))
"""


def commands(archive, accession):
    """curl fetches mates side by side, as we do, and md5sum checks them side by side."""
    files = [path for url, path in archive.files.items() if f"/{accession}/" in url]
    urls = " ".join(f"http://{url}" for url in archive.runs[accession]["fastq_ftp"].split(";"))
    curl = f"curl --no-progress-meter --fail --parallel --parallel-immediate --remote-name-all {urls}"
    return {
        "ours": [sys.executable, "-c", OURS, archive.settings().ena_url, accession],
        "curl": ["sh", "-c", curl],
        "curl, then md5sum": ["sh", "-c", f"{curl} && ls | xargs -P 2 -n 1 md5sum"],
        "md5 alone, of files in memory": [sys.executable, "-c", MD5, *files],
    }


def best_time(bench, command, env):
    times = []
    for _ in range(bench.args.repeats):
        with bench.fresh_folder() as folder:
            wall, own = measure(command, folder, env).wall, Path(folder, "seconds")
            times.append(float(own.read_text()) if own.exists() else wall)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000, help="size of each file")
    parser.add_argument("--repeats", type=int, default=5)
    bench = Bench(parser)
    with bench.fresh_folder() as folder, StandIn(folder) as archive:
        with (source := archive.folder / "reads.fastq.gz").open("wb") as file:
            file.writelines([os.urandom(10**6)] * bench.args.megabytes)
        archive.add_run("SRR1", source)
        archive.add_run("SRR2", source, source)
        header("Run", "Client", "MB/s", "Our speed as a share of it")
        for accession, layout, files in (("SRR1", "single-end", 1), ("SRR2", "paired", 2)):
            env = bench.env | archive.environment
            times = {name: best_time(bench, command, env) for name, command in commands(archive, accession).items()}
            for name, seconds in times.items():
                row(layout, name, f"{files * bench.args.megabytes / seconds:.0f}", f"{seconds / times['ours']:.0%}")


if __name__ == "__main__":
    main()
