"""open_comparison."""

import shutil

import duckdb
import polars as pl
import pytest
from cohorts import make_counts, make_genome, matches, read_tables

from metatrawl import MetaTrawlError, open_comparison
from metatrawl.project.runs import delete_runs
from metatrawl.query import comparison


@pytest.fixture
def compared(cohort, genome, samples):
    """With a second genome, and a sample that came last but sorts first."""
    other = make_genome("h", seed=1)
    cohort.build()
    cohort.compare()
    samples["A"] = make_counts(genome, 9)
    cohort.add("A", (genome, samples["A"]), (other, make_counts(other, 1)))
    cohort.add("B", (other, make_counts(other, 2)))
    cohort.build()
    cohort.compare()
    return open_comparison(cohort.folder / "c")


def letters(counts, least):
    return "".join(base for base, count in zip("ACGT", counts, strict=True) if count >= least)


def place(genome, cell):
    scaffold, position = genome.reference.locate(cell)
    return genome.reference.scaffolds[scaffold], position, [*"ACGT", None][genome.reference.bases[cell]]


def test_pairs_and_genes_are_the_rows_of_the_tables(cohort, compared, monkeypatch, tmp_path):
    monkeypatch.setattr(comparison, "_ROWS_PER_BATCH", 20)
    tables = read_tables(cohort.folder / "c/g.duckdb")
    for query, rows in ((compared.pairs, tables["results"]), (compared.genes, tables["gene_results"])):
        for names in ((), ("S2",), ("S3", "A")):
            found = sorted(row[: len(rows[0])] for row in query(*names, genome="g").collect().rows())
            assert found == [row for row in rows if set(names) <= set(row[2:4])] != []
    assert compared.pairs(sample="A").collect()["genome"].to_list() == ["g"] * 5 + ["h"]
    assert pl.read_parquet(compared.genes().sink_parquet(tmp_path / "genes.parquet")).equals(compared.genes().collect())
    summary = compared.genomes().collect().select("genome", "samples", "pairs_done", "pairs_left")
    assert summary.rows() == [("g", 6, 15, 0), ("h", 2, 1, 0)]
    assert compared.samples("h").collect().rows() == [("h", 0, "A"), ("h", 1, "B")]


def test_a_lazy_filter_chooses_pairs_before_their_genes_are_expanded(compared, monkeypatch):
    expected = compared.genes("S1", "S4").collect()
    heights, read = [], comparison._File.read
    monkeypatch.setattr(comparison._File, "read", lambda *a: heights.append(len(frame := read(*a))) or frame)
    chosen = (pl.col("genome") == "g") & (pl.col("sample_1") == "S1") & (pl.col("sample_2") == "S4")
    assert compared.genes().lazy().filter(chosen).collect().equals(expected)
    assert heights == [15, len(expected)]


@pytest.mark.parametrize("method", ["popani", "conani", "cosani_0.9"])
def test_differences_are_the_positions_that_do_not_match(cohort, genome, samples, method):
    cohort.build(storage_mode="counts")
    cohort.compare(ani_method=method, calculate="ani")
    expected = [
        (*place(genome, cell), letters(a, 1), letters(b, 1), letters(a, max(a)), letters(b, max(b)))
        for cell, (a, b) in enumerate(zip(samples["S3"].tolist(), samples["S1"].tolist(), strict=True))
        if min(sum(a), sum(b)) >= 5 and not matches(a, b, method)
    ]
    found = open_comparison(cohort.folder / "c/g.duckdb").differences("S3", "S1").collect()
    assert found.rows() == [("g", "S3", "S1", *row) for row in expected] != []


def test_snvs_are_the_covered_positions_where_the_samples_vary(genome, samples, compared):
    chosen = {name: samples[name] * (samples[name].sum(axis=1, keepdims=True) >= 5) for name in ("S2", "A")}
    varies = (sum(chosen.values()) > 0).sum(axis=1) > 1
    expected = [
        ("g", name, *place(genome, cell), letters(counts, 1), letters(counts, max(counts)))
        for name, rows in chosen.items()
        for cell, counts in enumerate(rows)
        if varies[cell] and counts.any()
    ]
    assert compared.snvs("g", samples=list(chosen)).collect().rows() == expected != []


def test_positions_are_never_read_from_a_matrix_that_has_changed(cohort, genome, compared):
    shutil.copytree(cohort.folder / "m", cohort.folder / "kept")
    before = compared.differences("S0", "S1").collect()
    cohort.add("S1", (genome, make_counts(genome, 7)))
    cohort.build()
    cohort.db.unlink()  # which would tell of the change first
    with pytest.raises(MetaTrawlError, match="no longer holds S1"):
        compared.differences("S0", "S1").collect()
    assert open_comparison(cohort.folder / "c", cohort.folder / "kept").differences("S0", "S1").collect().equals(before)


@pytest.mark.parametrize("query", ["pairs", "genes", "samples", "snvs", "genomes"])
def test_samples_that_changed_since_the_sync_are_not_served(cohort, genome, compared, query):
    cohort.add("S1", (genome, make_counts(genome, 7)))
    cohort.add("S2", (genome, make_counts(genome, 2)))  # the same counts
    delete_runs(cohort.project, ["S3"])
    with pytest.warns(UserWarning, match="2 sample.*S1"):
        served = getattr(compared, query)().collect()
    with pytest.raises(MetaTrawlError, match="S3 was deleted or changed"):
        compared.pairs("S0", "S3").collect()
    cohort.compare()
    expected = getattr(compared, query)().collect()
    assert served.select(~pl.selectors.contains("sample_idx")).equals(
        expected.select(~pl.selectors.contains("sample_idx"))
    )


def test_a_comparison_whose_samples_are_all_deleted_is_empty(cohort, compared):
    delete_runs(cohort.project, ["A", "B"])
    with pytest.warns(UserWarning):
        assert compared.pairs(genome="h").collect().is_empty()
        assert compared.genomes().collect()["samples"].to_list() == [5, 0]


def test_a_comparison_away_from_its_project_is_served_as_it_is(cohort, compared, tmp_path_factory):
    copy = shutil.copytree(cohort.folder / "c", tmp_path_factory.mktemp("elsewhere") / "c")
    assert open_comparison(copy).pairs().collect().equals(compared.pairs().collect())


def test_wrong_names_are_errors_and_not_empty_tables(compared):
    for query, cause in ((compared.pairs("nobody"), "nobody is in no"), (compared.pairs(genome="x"), "genome x")):
        with pytest.raises(MetaTrawlError, match=cause):
            query.collect()


def test_queries_work_beside_a_notebooks_own_connection(cohort, compared):
    with duckdb.connect(cohort.folder / "c/g.duckdb", read_only=True):
        assert len(compared.pairs(genome="g").collect()) == 15
