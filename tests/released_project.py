"""Writes the small project of this release that later releases must open, and its answers, into tests/released.

python tests/released_project.py    (needs BLAST+)
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import duckdb
import polars as pl
import pytest
from small_study import GENOME, serve_genome, simulated_scaffolds, strain, write_proteins, write_reads
from standin import StandIn

from metatrawl import StrainSettings, __version__, open_comparison, open_database, open_strains
from metatrawl.ensembl.assemblies import record_organisms
from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.names import Organism
from metatrawl.project.catalog import Project

RELEASED = Path(__file__).with_name("released")
RELEASES = sorted(path.stem for path in RELEASED.glob("*.json"))
DB = "study.duckdb"
LENGTH = 6000

_STEPS = """\
runs add SRR000001 SRR000002 SRR000003 SRR000004
samples add-reads --input-file inputs/reads.csv
sync-profile --sylph-db genomes.syldb
profiles export --run-id SRR000003 --output-dir passing
profiles import --run-id imported --add-run --profile-file passing/SRR000003.profile.parquet \
    --genome-stats-file passing/SRR000003.genome_stats.parquet --gene-stats-file passing/SRR000003.gene_stats.parquet \
    --sylph-abundance-file passing/SRR000003.sylph.tsv
runs delete SRR000003
samples add-metadata --input-file inputs/metadata.csv
genes annotate --blast-db passing/proteins
matrix sync-build --matrix-dir matrices --storage-mode counts --min-breadth 0.5
matrix sync-compare --compare-dir compares --calculate all
strains call --output-dir strains"""


def write_release():
    with tempfile.TemporaryDirectory() as scratch:
        _make(folder := Path(scratch, "study"))
        _refuse_own_paths(folder)
        with tarfile.open(RELEASED / f"{__version__}.tar.xz", "w:xz") as archive:
            archive.add(folder, folder.name, filter=_without_owner)
        lines = (f"{json.dumps(name)}: {json.dumps(columns)}" for name, columns in answers(folder).items())
        (RELEASED / f"{__version__}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def _without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def _make(folder):
    """Two samples of one strain, one that also has another, an imported one, a deleted one and one that is held."""
    scaffolds = simulated_scaffolds(LENGTH)
    (inputs := folder / "inputs").mkdir(parents=True)
    write_reads(inputs / "mixed", strain(scaffolds, 2), strain(scaffolds, 5))
    (inputs / "reads.csv").write_text("sample_id,read_1,read_2\nmixed,mixed_1.fastq.gz,mixed_2.fastq.gz\n")
    (inputs / "metadata.csv").write_text("sample_id,subject,group\nSRR000001,a,one\nSRR000002,b,one\nmixed,c,two\n")
    write_proteins(folder / "passing" / "proteins", scaffolds)
    record_organisms(Project.create(folder / DB), GenomeCache(folder / "cache"), {GENOME: Organism(2, "Simulated")})
    with StandIn(folder / "passing" / "archive") as archive:
        serve_genome(archive, scaffolds, folder / "genomes.syldb")
        for run, differences, strategy in (1, 2, "WGS"), (2, 2, "WGS"), (3, 14, "WGS"), (4, 0, "AMPLICON"):
            files = write_reads(archive.folder / str(run), strain(scaffolds, differences))
            archive.add_run(f"SRR00000{run}", *files, library_strategy=strategy)
        env = os.environ | archive.environment | {"METATRAWL_DB": DB, "PREFECT_API_URL": ""}
        for line in _STEPS.splitlines():
            subprocess.run([sys.executable, "-m", "metatrawl", *line.split()], cwd=folder, env=env, check=True)
    shutil.rmtree(folder / "passing")


def _refuse_own_paths(folder):
    """DuckDB compresses text, so its tables are read too."""
    contents = {path: path.read_bytes().decode("latin-1") for path in folder.rglob("*") if path.is_file()}
    for path in folder.rglob("*.duckdb"):
        with duckdb.connect(path, read_only=True) as connection:
            for (table,) in connection.execute("SHOW TABLES").fetchall():
                contents[path / table] = str(connection.execute(f"FROM {table}").fetchall())
    own = folder.parent.name, str(RELEASED.parents[1]), sys.prefix
    assert not (found := [path for path, text in contents.items() if any(word in text for word in own)]), found


def answers(folder):
    """What the project says, as the columns of each query."""
    db, compared = open_database(folder / DB), open_comparison(folder / "compares")
    strains = open_strains(folder / DB, settings=StrainSettings(method="popani"))
    genome, names = db.genome(GENOME), db.samples().collect().filter(pl.col("counts_kind") == "raw")["sample_id"]
    queries = {
        "samples": db.samples(complete_only=False).lazy().drop("created_at", "updated_at"),
        "genomes": db.genomes(),
        "metadata": db.sample_metadata().lazy().select("sample_id", "subject", "group", "library_strategy"),
        "genome_stats": genome.genome_stats(),
        "gene_stats": genome.gene_stats(functions=True),
        "abundance": genome.sylph_abundance(),
        "counts": _sums(genome.profiles().lazy()),
        "raw_counts": _sums(genome.profiles(raw=True).lazy().filter(pl.col("sample_id").is_in(names.to_list()))),
        "pairs": compared.pairs(),
        "gene_pairs": compared.genes(),
        "snvs": compared.snvs(),
        "verdicts": strains.pairs().lazy(),
    }
    frames = {name: query.collect() for name, query in queries.items()}
    return {name: _sorted(frame).to_dict(as_series=False) for name, frame in frames.items()}


def rows(columns, names, without=None):
    return [row for row in zip(*map(columns.get, names), strict=True) if not (without and without in row)]


def roughly(cell):
    return pytest.approx(cell, rel=1e-9) if isinstance(cell, float) else cell


def assert_as_recorded(release, folder, without=None):
    """Later releases may add columns, and fill the two that 2.0.0 left empty."""
    found = answers(folder)
    for query, columns in json.loads((RELEASED / f"{release}.json").read_text()).items():
        empty = [name for name in ("presence", "genome_taxonomy") if not any(columns.get(name, ()))]
        recorded = {name: cells for name, cells in columns.items() if name not in empty}
        expected = [tuple(map(roughly, row)) for row in rows(recorded, recorded)]
        assert expected and rows(found[query], recorded, without) == expected, query


def _sums(positions):
    """Weighted by position, so that a count in another place shows."""
    counts = pl.col("A", "C", "G", "T", "ref_base_bitmask").cast(pl.Int64)
    return positions.group_by("sample_id", "chrom").agg(pl.len(), (counts * pl.col("pos")).sum())


def _sorted(frame):
    keys = ("sample_id", "sample_1", "sample_2", "genome", "gene", "chrom", "pos")
    return frame.sort([key for key in keys if key in frame.columns])


if __name__ == "__main__":
    write_release()
