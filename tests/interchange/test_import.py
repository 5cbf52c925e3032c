import random
import tempfile
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_bundles import ONE, SEQUENCES, TWO, as_rows, bring_in, make_bundle, make_cache, profile_rows

from metatrawl import open_database
from metatrawl.interchange.export import write_manifest
from metatrawl.interchange.importing import ImportOptions, import_bundles
from metatrawl.project.catalog import Project
from metatrawl.project.profiles import genome_profiles
from metatrawl.project.runs import delete_runs


@pytest.fixture
def project(tmp_path):
    return Project.create(tmp_path / "p.duckdb")


def sample(project, name):
    return open_database(project.path).sample(name)


def stored(project, name, genome=ONE):
    with project.read() as connection:
        (profile,) = genome_profiles(connection, genome=genome, sample_id=name)
    return profile.stored


def failure(project, bundle, **options):
    return import_bundles(project, [bundle], ImportOptions(**{"add_runs": True} | options)).failed[bundle.run_id]


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from([0.02, 0.5, 1]), st.booleans(), st.booleans(), st.integers(20, 600))
def test_rows_come_back_whatever_their_order_grouping_and_reference(seed, breadth, shuffled, cached, group):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        project = Project.create(folder / "p.duckdb")
        rows = {f"s{n}": profile_rows(seed + n, breadth) for n in range(3)}
        written = {n: frame.sample(fraction=1, shuffle=shuffled, seed=seed) for n, frame in rows.items()}
        bundles = [make_bundle(folder, n, frame, row_group_size=group) for n, frame in written.items()]
        bring_in(project, *bundles, cache_dir=make_cache(folder / "cache") if cached else None, threads=2)
        for n, frame in rows.items():
            assert as_rows(sample(project, n).profile().collect()) == as_rows(frame)


def test_partial_references_are_shared_extended_and_kept_by_their_samples(project, tmp_path):
    whole = profile_rows(1, breadth=1)
    early = make_bundle(tmp_path, "early", whole.filter(pl.col("pos") < 50))
    bring_in(project, early)
    first = stored(project, "early")
    bring_in(project, make_bundle(tmp_path, "late", whole.filter(pl.col("pos") >= 40)))
    bring_in(project, make_bundle(tmp_path, "spread", profile_rows(2, breadth=0.5)))
    bring_in(project, early)
    assert stored(project, "early") == first
    assert stored(project, "spread").reference_id == stored(project, "late").reference_id != first.reference_id
    assert project.store.reference(first.reference_id).partial


def test_thin_samples_do_not_each_store_the_reference_again(project, tmp_path):
    length, count = 160_000, 20
    sequence = "".join(random.Random(0).choices("ACGT", k=length))
    whole = profile_rows(1, breadth=1, sequences={ONE: {"s": sequence}})
    rows = {f"s{n}": whole.filter(pl.col("pos") // 1000 % count == n) for n in range(count)}
    bring_in(project, *(make_bundle(tmp_path, name, frame) for name, frame in rows.items()), threads=1)
    stored_bytes = sum(file.stat().st_size for file in project.store_folder.glob("references/*/*"))
    assert stored_bytes < 5 * length // 4  # whole copies would be over 10 times its two bits a base
    for name, frame in rows.items():
        assert (
            sample(project, name).profile().collect().sort("pos")["ref_base_bitmask"].equals(frame["ref_base_bitmask"])
        )


@pytest.mark.parametrize("cached", [False, True])
def test_another_sequence_under_the_same_name_gets_its_own_reference(project, tmp_path, cached):
    other = profile_rows(1, sequences={ONE: {"s10": SEQUENCES[ONE]["s10"][::-1]}})
    bundles = make_bundle(tmp_path, "a", profile_rows(1)), make_bundle(tmp_path, "b", other)
    bring_in(project, *bundles, cache_dir=make_cache(tmp_path / "cache") if cached else None)
    assert stored(project, "a").reference_id != stored(project, "b").reference_id
    assert as_rows(sample(project, "b").profile().collect()) == as_rows(other)


def test_the_cache_is_remembered_and_gives_whole_references_with_genes(project, tmp_path):
    bring_in(project, cache_dir=make_cache(tmp_path / "cache"))
    bring_in(project, make_bundle(tmp_path, "a", profile_rows(1, breadth=0.1)))
    reference = project.store.reference(stored(project, "a").reference_id)
    assert (reference.partial, reference.lengths.tolist()) == (False, [201, 90, 7])
    assert project.store.genes(stored(project, "a").genes_id).names == ("s10_1", "s10_2", "s10_3")


def test_a_profile_without_reference_bases(project, tmp_path):
    rows = profile_rows(1)
    bare = make_bundle(tmp_path, "bare", rows.drop("ref_base_bitmask"))
    bring_in(project, bare)
    assert as_rows(sample(project, "bare").profile().collect()) == as_rows(rows.with_columns(ref_base_bitmask=None))
    bring_in(project, bare, make_bundle(tmp_path, "usual", rows), cache_dir=make_cache(tmp_path / "cache"))
    assert stored(project, "bare") == stored(project, "usual")


def test_counts_past_16_bits_widen_the_columns(project, tmp_path):
    rows = profile_rows(1).with_columns(pl.col("C") * 70_000)
    bring_in(project, make_bundle(tmp_path, "deep", rows), make_bundle(tmp_path, "usual", profile_rows(2)))
    assert as_rows(sample(project, "deep").profile().collect()) == as_rows(rows)
    assert open_database(project.path).genome(ONE).profiles().lazy().collect()["C"].dtype == pl.UInt32
    assert sample(project, "usual").profile().collect()["C"].dtype == pl.UInt16


def test_an_empty_profile_is_a_complete_sample(project, tmp_path):
    bundle = make_bundle(tmp_path, "empty", profile_rows(1).clear())
    bundle.sylph_abundance_file.write_text("")
    bring_in(project, bundle)
    assert open_database(project.path).samples().collect()["sample_id"].to_list() == ["empty"]
    assert sample(project, "empty").profile().collect().is_empty()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda rows: pl.concat([rows, rows.head(1)]), "position 1 of s10 has more than one row"),
        (lambda rows: rows.with_columns(pl.col("pos") - 1), "column pos holds 0"),
        (lambda rows: rows.with_columns(pl.col("G") - 1), "column G holds -1"),
        (lambda rows: rows.with_columns(pl.col("G") / 7), "column G does not hold whole numbers"),
        (lambda rows: rows.with_columns(pl.col("T").replace(0, None)), "column T has empty cells"),
        (lambda rows: rows.with_columns(pl.col("pos") + 2_000_000_000), "column pos holds 2000000001"),
        (lambda rows: rows.with_columns(pl.col("genome") + "x"), "has none of its genomes"),
        (lambda rows: rows.drop("chrom"), "no chrom column"),
    ],
)
def test_a_bad_profile_is_named_and_leaves_the_sample_as_it_was(project, tmp_path, spoil, cause):
    rows = profile_rows(1, breadth=1)
    bring_in(project, bundle := make_bundle(tmp_path, "a", rows))
    spoil(rows).write_parquet(bundle.profile_file)
    message = failure(project, bundle)
    assert cause in message and str(bundle.profile_file) in message
    assert as_rows(sample(project, "a").profile().collect()) == as_rows(rows)


def test_infinite_statistics_are_null_and_repeated_sylph_rows_are_averaged(project, tmp_path):
    bundle = make_bundle(tmp_path, "a", profile_rows(1))
    text = tmp_path / "stats.csv"
    text.write_text(f"Genome;Coverage;BER;fug;genome_length;extra\n{ONE};0;inf;-inf;298.0;x\n{TWO};2.5;0.9;NA;;y\n")
    bundle.sylph_abundance_file.write_text(
        "Sample_file\tGenome_file\tTaxonomic_abundance\tAdjusted_ANI\n"
        f"r_1.fq\tdb/{ONE}_genomic.fna.gz\t10\t99\nr_2.fq\tdb/{ONE}_genomic.fna.gz\t20\t99\nr_1.fq\t{TWO}.fna\t90\t98\n"
    )
    bring_in(project, replace(bundle, genome_stats_file=text))
    stats = sample(project, "a").genome_stats().collect().select("coverage", "ber", "fug", "genome_length")
    assert stats.rows() == [(0, None, None, 298), (2.5, 0.9, None, None)]
    assert sample(project, "a").sylph_abundance().collect()[:, :4].rows() == [("a", ONE, ONE, 15), ("a", TWO, TWO, 90)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"genome,ber\n{ONE},1\n{ONE},2\n", "more than one row"),
        (f"genome;ber\n{ONE};0,9\n", "ber is '0,9'"),
        (f"genome,abundance\n{ONE},9\n", "no coverage, breadth or ber"),
    ],
)
def test_bad_statistics_are_named(project, tmp_path, text, cause):
    bundle = make_bundle(tmp_path, "a", profile_rows(1))
    bundle.genome_stats_file.write_text(text)
    assert cause in failure(project, bundle)


def test_provenance_is_optional_but_other_read_filters_need_consent(project, tmp_path):
    rows = profile_rows(1)
    usual = make_bundle(tmp_path, "usual", rows, {"min_baseq": 13, "min_read_ani": None, "min_freq": 0})
    bring_in(project, replace(usual, provenance_file=None), make_bundle(tmp_path, "plain", rows))
    other = make_bundle(tmp_path, "other", rows, {"min_baseq": 30})
    assert "min_baseq 30, not 13" in failure(project, other)
    bring_in(project, other, allow_incompatible=True)
    with project.read() as connection:
        found = {p.sample_id: (p.provenance.engine, p.provenance.settings) for p in genome_profiles(connection)}
    assert found == {
        "usual": ("bowtie2", {"min_baseq": 13, "min_read_ani": 0}),
        "plain": ("unknown", {}),
        "other": ("bowtie2", {"min_baseq": 30}),
    }


def test_unknown_and_deleted_runs_need_add_runs(project, tmp_path):
    bundle = make_bundle(tmp_path, "a", profile_rows(1))
    assert "not registered" in failure(project, bundle, add_runs=False)
    bring_in(project, bundle)
    delete_runs(project, ["a"])
    assert "deleted" in failure(project, bundle, add_runs=False)
    bring_in(project, bundle)
    with project.read() as connection:
        assert connection.execute("SELECT status FROM sra_runs").fetchall() == [("complete",)]


def test_bad_rows_of_a_manifest_stop_no_other(metatrawl, project, tmp_path):
    names = ["cut", "good", "gone", "twice", "007"]
    bundles = {name: make_bundle(tmp_path, name, profile_rows(1)) for name in names}
    write_manifest([*bundles.values(), bundles["good"], replace(bundles["good"], run_id="twice")], tmp_path / "m.csv")
    bundles["cut"].profile_file.write_bytes(bundles["cut"].profile_file.read_bytes()[:-100])
    bundles["gone"].genome_stats_file.unlink()
    done = metatrawl("profiles", "add", "--db", project.path, "--manifest", tmp_path / "m.csv", "--add-runs", code=1)
    assert done.stdout == "imported=2 failed=3\n"
    assert all(f"sample={name} step=import status=failed" in done.stderr for name in ("cut", "gone", "twice"))
    listed = metatrawl("profiles", "list", "--db", project.path).stdout.splitlines()
    assert listed[1:] == [f"{name}\tunknown\tfiltered\t2\t{len(profile_rows(1))}" for name in ("007", "good")]


def test_the_manual_route(metatrawl, project, tmp_path):
    db, bundle = ("--db", project.path), make_bundle(tmp_path, "SRR2", profile_rows(1))
    metatrawl("runs", "add", *db, "SRR3", "SRR2", "SRR1")
    files = [text for name, path in list(vars(bundle).items())[1:5] for text in ("--" + name.replace("_", "-"), path)]
    assert metatrawl("profiles", "import", *db, "--run-id", "SRR2", *files).stdout == "imported=SRR2\n"
    assert metatrawl("profiles", "remaining", *db).stdout == "SRR1\nSRR3\n"
    metatrawl("profiles", "remaining", *db, "-o", tmp_path / "left.csv")
    assert (tmp_path / "left.csv").read_bytes() == b"run_id\r\nSRR1\r\nSRR3\r\n"


def test_an_export_never_replaces_the_project(metatrawl, project, tmp_path):
    bring_in(project, make_bundle(tmp_path, "a", profile_rows(1)))
    export = ("profiles", "export", "--db", project.path, "--run-id", "a", "--output-dir", tmp_path / "out")
    metatrawl(*export, "--manifest", project.path, "--overwrite", code=1)
    assert len(sample(project, "a").profile().collect())
