"""Files with the columns that the documents of ZipStrain 2 and upstream MetaTrawl 2 give."""

import json
from dataclasses import replace

import duckdb
import h5py
import polars as pl
import pytest
from click.testing import CliRunner
from cohorts import Cohort, make_counts, make_genome
from made_bundles import ONE, as_rows, bring_in, make_bundle, profile_rows

from metatrawl import MetaTrawlError, open_comparison, open_database
from metatrawl.cli import cli
from metatrawl.interchange.bundle import read_manifest
from metatrawl.interchange.importing import ImportOptions, import_bundles
from metatrawl.interchange.migrate import migrate_project
from metatrawl.matrix.layouts import read_header
from metatrawl.project.catalog import Project

# As floats, the first two would be one number.
IDS = pl.Series("gene_id", [2**64 - 2, 2**64 - 1, 7], pl.UInt64)
ROWS = profile_rows(1).drop("gene")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project.create(tmp_path_factory.mktemp("second") / "p.duckdb")


@pytest.fixture
def bundle(tmp_path):
    made = replace(make_bundle(tmp_path, "s", ROWS), gene_info_file=tmp_path / "gene_info.parquet")
    ROWS.write_parquet(made.profile_file, metadata={"zipstrain_profile_schema": "2"})
    genes = pl.DataFrame(IDS).with_columns(genome=pl.lit(ONE), chrom=pl.lit("s10"), start=1, end=9, length=9)
    genes.with_columns(coverage=pl.Series([1.0, 2, 3]), breadth=0.5, dN=None).write_parquet(made.gene_stats_file)
    genes.with_columns(gene=pl.Series(["b", "c", "a"]), strand=1).reverse().write_parquet(made.gene_info_file)
    return made


def coverages(project):
    return open_database(project.path).sample("s").gene_stats().collect().select("gene", "coverage").rows()


def test_a_bundle_is_imported_by_upstreams_flags(project, bundle):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in vars(bundle).items() if value]
    unused = ["--reference-codons-file=r.parquet", "--codon-counts-file=c.parquet"]
    done = CliRunner().invoke(cli, ["profiles", "import", f"--db={project.path}", "--add-run", *flags, *unused])
    assert done.exit_code == 0, done.output
    assert as_rows(open_database(project.path).sample("s").profile().collect()) == as_rows(ROWS)
    assert coverages(project) == [("a", 3), ("b", 1), ("c", 2)]


def test_a_manifest_may_name_the_catalog_and_tables_may_be_text(project, bundle, tmp_path):
    doubled = pl.read_parquet(bundle.gene_stats_file).with_columns(pl.col("coverage") * 2)
    doubled.write_csv(tmp_path / "genes.csv")
    row = {name: str(value) for name, value in vars(bundle).items() if value} | {"gene_stats_file": "genes.csv"}
    pl.DataFrame([row]).write_csv(tmp_path / "m.csv")
    bring_in(project, *read_manifest(tmp_path / "m.csv")[0])
    assert coverages(project) == [("a", 6), ("b", 2), ("c", 4)]


def test_what_cannot_be_read_rightly_is_refused_by_name(project, bundle, tmp_path):
    def cause(**changes):
        return import_bundles(project, [replace(bundle, **changes)], ImportOptions(add_runs=True)).failed["s"]

    assert "ZipStrain 2's gene statistics" in cause(gene_info_file=None)
    assert "ZipStrain 2's statistics of genes" in cause(genome_stats_file=bundle.gene_stats_file)
    pl.read_parquet(bundle.gene_info_file).head(2).write_parquet(other := tmp_path / "other.parquet")
    assert f"lacks the gene_id {2**64 - 2}" in cause(gene_info_file=other)
    ROWS.write_parquet(other, metadata={"zipstrain_profile_schema": "3"})
    assert "reads ZipStrain 1 and 2" in cause(profile_file=other)
    (later := tmp_path / "p.json").write_text(json.dumps({"manifest_version": 2}))
    assert "upstream MetaTrawl 2" in cause(provenance_file=later)


@pytest.mark.parametrize("mark", ["gene_catalog (gene_id UBIGINT)", "database_metadata AS SELECT 2 AS schema_version"])
def test_a_project_is_refused_by_name_and_nothing_is_made(tmp_path, mark):
    with duckdb.connect(old := tmp_path / "old.duckdb") as connection:
        connection.execute(f"CREATE TABLE sra_runs (run_id TEXT); CREATE TABLE {mark}")
    before, new = old.read_bytes(), tmp_path / "new.duckdb"
    for route in (open_database, Project.create, lambda path: migrate_project(path, new)):
        with pytest.raises(MetaTrawlError, match="is a project of upstream MetaTrawl 2"):
            route(old)
    with pytest.raises(MetaTrawlError, match="ZipStrain, 1 or 2, are not read"):
        open_comparison(old)
    assert old.read_bytes() == before and not new.exists()


def test_a_matrix_in_a_later_format_is_refused_by_name(tmp_path):
    cohort, genome = Cohort(tmp_path), make_genome()
    cohort.add_all(genome, {"a": make_counts(genome, 0)})
    cohort.build(layout="zipstrain")
    (matrix,) = (tmp_path / "m").glob("*.h5")
    sound = matrix.read_bytes()
    for change in (
        lambda file: file.attrs.update(zipstrain_hdf5_version="2"),
        lambda file: file["metadata"].attrs.update(layout="another"),
        lambda file: file.create_dataset("genes/gene_id", data=[1]),
    ):
        matrix.write_bytes(sound)
        with h5py.File(matrix, "r+") as file:
            change(file)
        with pytest.raises(MetaTrawlError, match="is a matrix of ZipStrain 2 or later"):
            read_header(matrix)
