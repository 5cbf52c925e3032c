"""ZipStrain's layouts, in both directions, against upstream itself."""

import os
import shutil

import h5py
import numpy as np
import polars as pl
import pytest
from cohorts import Cohort, make_counts, make_genome, naive_results, read_tables

from metatrawl import open_comparison
from metatrawl.matrix.layouts import convert_matrix
from metatrawl.matrix.settings import BuildSettings
from metatrawl.project.runs import delete_runs

LAYOUTS = {f"{mode}-{sparse}": (mode, sparse) for mode in ("bitmask", "counts") for sparse in (False, True)}
GENOME = make_genome()
SAMPLES = {f"S{n}": make_counts(GENOME, n) for n in range(4)}


def write_bundles(folder):
    reference, genes = GENOME.reference, GENOME.genes
    pl.DataFrame({"genome": ["g"], "coverage": 7.0, "breadth": 0.9, "ber": 0.9}).write_parquet(folder / "stats.parquet")
    (folder / "sylph.csv").write_text("genome,accession,abundance\nGCF_1.1,GCF_1.1,50\n")
    for name, counts in SAMPLES.items():
        scaffold, position = reference.locate(cells := np.flatnonzero(counts.any(axis=1)))
        columns = {"chrom": np.array(reference.scaffolds)[scaffold], "genome": "g", "gene": "NA"}
        columns |= {
            "pos": position.astype(np.int32),
            **dict(zip("ACGT", counts[cells].astype(np.int32).T, strict=True)),
        }
        pl.DataFrame(columns | {"ref_base_bitmask": 1 << reference.bases[cells] & 15}).write_parquet(
            folder / f"{name}.pq"
        )
    tables = {
        "manifest.csv": [("run_id,profile_file,genome_stats_file,sylph_abundance_file",)]
        + [(f"{name},{name}.pq,stats.parquet,sylph.csv",) for name in SAMPLES],
        "g.bed": [(name, 0, length) for name, length in zip(reference.scaffolds, reference.lengths, strict=True)],
        "g.stb": [(name, "g") for name in reference.scaffolds],
        "g.gene_ranges.tsv": zip(genes.names, genes.scaffolds, genes.first, genes.last, strict=True),
    }
    for name, rows in tables.items():
        (folder / name).write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))


@pytest.fixture(scope="module")
def theirs(upstream, tmp_path_factory):
    """A folder whose `m` holds upstream's matrix in each layout, and `c` its comparison of each."""
    folder = tmp_path_factory.mktemp("upstream")
    write_bundles(folder)
    (folder / "m").mkdir()

    def run(*arguments):
        upstream("metatrawl", *arguments, "--db", "p.duckdb", cwd=folder)

    run("profiles", "add", "--manifest", "manifest.csv", "--add-runs", "--allow-incompatible-profiles")
    for name, (mode, sparse) in LAYOUTS.items():
        files = ["--bed-file", "g.bed", "--stb-file", "g.stb", "--gene-range-table", "g.gene_ranges.tsv"]
        layout = ["--storage-mode", mode, *["--sparse"] * sparse, "--min-breadth", 0.5]
        run("matrix", "build", "--genome", "g", "--output-file", f"m/{name}.h5", *files, *layout)
    run("matrix", "sync-compare", "--matrix-dir", "m", "--compare-dir", "c", "--calculate", "all")
    return folder


def assert_same_rows(ours, theirs):
    found, expected = read_tables(ours), read_tables(theirs)
    assert expected["results"]
    for table in expected.keys() - {"metadata"}:
        assert [row[:10] for row in found[table]] == expected[table]


def test_we_read_upstreams_four_layouts(cohort, theirs):
    assert cohort.compare(matrices=theirs / "m", min_overlap=0) == {"compared": 4}
    for name in LAYOUTS:
        assert_same_rows(cohort.folder / f"c/{name}.duckdb", theirs / f"c/{name}.duckdb")
    assert cohort.results(genome="counts-True") == naive_results(GENOME, SAMPLES)
    snvs = open_comparison(cohort.folder / "c/bitmask-False.duckdb").snvs().collect()
    assert snvs["ref_base"].null_count() == snvs["consensus"].null_count() == len(snvs) > 0


def test_upstream_compares_the_matrices_that_we_build_and_convert(cohort, theirs, upstream):
    cohort.add_all(GENOME, SAMPLES)
    cohort.build("native", storage_mode="counts")
    (cohort.folder / "m").mkdir()
    for name, (mode, sparse) in LAYOUTS.items():
        cohort.build(name, layout="zipstrain", storage_mode=mode, sparse=sparse)
        shutil.copy(cohort.folder / name / "g.h5", cohort.folder / f"m/{name}.h5")
        settings = BuildSettings(storage_mode=mode, sparse=sparse)
        convert_matrix(cohort.folder / "native/g.h5", cohort.folder / f"m/converted-{name}.h5", None, settings, 2)
        with h5py.File(cohort.folder / f"m/{name}.h5") as ours, h5py.File(theirs / f"m/{name}.h5") as expected:
            for dataset in ("matrices/0/indices", "matrices/0/values") if sparse else ("matrices/0",):
                assert np.array_equal(ours[dataset], expected[dataset])
    folders = ("--matrix-dir", cohort.folder / "m", "--compare-dir", cohort.folder / "c")
    upstream("metatrawl", "matrix", "sync-compare", "--db", theirs / "p.duckdb", *folders, "--calculate", "all")
    outputs = list(cohort.folder.glob("c/*.duckdb"))
    assert len(outputs) == 8
    for output in outputs:
        assert_same_rows(output, theirs / "c/bitmask-False.duckdb")


@pytest.mark.parametrize("method", ["conani", "cosani_0.9"])
def test_other_methods_equal_upstreams(cohort, theirs, upstream, method):
    files = ("--matrix-file", theirs / "m/counts-False.h5", "--output-file", cohort.folder / "theirs.duckdb")
    upstream("metatrawl", "matrix", "compare", "--db", theirs / "p.duckdb", *files, "--ani-method", method)
    convert_matrix(theirs / "m/counts-True.h5", cohort.folder / "m/g.h5", None, BuildSettings(), 2)
    cohort.compare(ani_method=method, min_overlap=0)
    assert_same_rows(cohort.folder / "c/g.duckdb", cohort.folder / "theirs.duckdb")


def test_upstreams_files_are_replaced_only_when_asked(tmp_path, theirs):
    cohort = Cohort(tmp_path)
    cohort.add_all(GENOME, SAMPLES | {"narrow": SAMPLES["S0"] * (np.arange(len(SAMPLES["S0"])) < 50)[:, None]})
    copies = {
        tmp_path / "m/g.h5": theirs / "m/counts-True.h5",
        tmp_path / "c/g.duckdb": theirs / "c/counts-True.duckdb",
    }
    for copy, original in copies.items():
        copy.parent.mkdir()
        shutil.copy(original, copy)
    assert cohort.build() == cohort.compare(min_overlap=0) == {"failed": 1}
    assert all(copy.read_bytes() == original.read_bytes() for copy, original in copies.items())
    cohort.build(overwrite=True)
    cohort.compare(overwrite=True)
    assert cohort.results() == naive_results(GENOME, SAMPLES), "upstream's --min-breadth is taken over"


def test_upstreams_matrix_does_not_serve_samples_that_have_changed(cohort, theirs):
    (cohort.folder / "m").mkdir()
    path = shutil.copy(theirs / "m/counts-False.h5", cohort.folder / "m/g.h5")
    os.utime(path, (0, 1))
    cohort.add_all(GENOME, SAMPLES)
    cohort.compare(min_overlap=0)
    assert len(cohort.results().pairs) == 6
    delete_runs(cohort.project, ["S0"])
    cohort.add("S2", (GENOME, make_counts(GENOME, 9)))
    cohort.compare()
    assert cohort.results() == naive_results(GENOME, {name: SAMPLES[name] for name in ("S1", "S3")})


def test_counts_past_16_bits_widen_the_matrix_or_are_refused(cohort, log):
    samples = {"A": SAMPLES["S0"] * np.uint32(10_000), "B": SAMPLES["S1"]}
    cohort.add_all(GENOME, samples)
    assert cohort.build(layout="zipstrain", storage_mode="counts", count_dtype="uint16") == {"failed": 1}
    assert "does not fit" in log.text
    cohort.build(count_dtype="auto")
    cohort.compare(ani_method="cosani_0.9", min_overlap=0)
    assert cohort.results() == naive_results(GENOME, samples, "cosani_0.9")
