"""The error model and every statistic, beside versions written straight from their definitions."""

import itertools
import math
import statistics
from dataclasses import replace

import numpy as np
import pytest
from made_reads import random_dna, substitute, tiled_pairs
from scipy.stats import poisson

from metatrawl.genomes.reference import Genes, Genome, Reference
from metatrawl.profile.restate import outdated_samples, restate
from metatrawl.profile.stages import prepare_fixed_reference
from metatrawl.profile.summary import describe_genome, summarise
from metatrawl.project.catalog import Project
from metatrawl.project.profiles import commit_profiles
from metatrawl.settings.counting import ErrorModel
from metatrawl.store.counts import GenomeCounts
from metatrawl.store.store import Store

MODELS = [ErrorModel(), ErrorModel(min_freq=0), ErrorModel(0.05, 1e-3, 0.2), ErrorModel(0.3, 1e-9, 0), None]


def naive_filter(row, model):
    if model is None:
        return row
    depth = sum(row)
    bound = int(np.argmax(poisson.sf(np.arange(depth + 20), depth * model.error_rate / 3) <= model.p_threshold))
    return [count if count > bound and count >= model.min_freq * depth else 0 for count in row]


def random_counts(seed):
    rng = np.random.default_rng(seed)
    scaffolds = {
        name: rng.choice(5, length, p=[0.24] * 4 + [0.04]).astype(np.uint8) for name, length in [("b", 90), ("a", 60)]
    }
    reference = Reference.from_scaffolds(scaffolds)
    counts = rng.choice([0, 1, 2, 3, 4, 5, 6, 20, 54, 55, 940], (151, 4)) * (rng.random((151, 4)) < 0.15)
    counts[np.arange(151), reference.bases & 3] = rng.choice([0, 0, 1, 2, 4, 5, 6, 24, 212, 213], 151)
    if seed % 2:  # stretches in which the depth does not change, with a site in one
        counts[8:58], counts[96:140] = 0, 0
        counts[np.arange(8, 58), reference.bases[8:58] & 3] = 7
        counts[20] = 4, 0, 3, 0
    counts[60] = 0
    return GenomeCounts.from_dense(reference, counts)


def percent(part, whole):
    return 100 * len(part) / len(whole) if whole else None


def called_rows(rows, bases):
    return [(row, row[base]) for row, base in zip(rows, bases, strict=True) if sum(row) >= 5 and base < 4]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("seed", range(4))
def test_error_model_and_statistics(seed, model, tmp_path):
    raw = random_counts(seed)
    filtered, bases = raw.without_errors(model), raw.reference.bases.tolist()
    rows = [naive_filter(row, model) for row in raw.dense().tolist()]
    assert filtered.dense().tolist() == rows
    for least in (2, 5):
        quick = raw.without_errors(model, least).dense().tolist()
        assert [row if sum(row) >= least else 0 for row in quick] == [row if sum(row) >= least else 0 for row in rows]

    ranges = [("outer", "a", 1, 60), ("nested", "a", 10, 20), ("point", "b", 5, 5), ("last", "b", 40, 90)]
    store = Store(tmp_path)
    encoded = store.encode(Genome("g", raw.reference, Genes.from_ranges(ranges)), raw)
    of_genome, of_genes = describe_genome(store, encoded, encoded.blobs, model)

    depths = [depth for depth in raw.dense().sum(axis=1).tolist() if depth]
    called, deep = called_rows(rows, bases), [row for row in rows if sum(row) > 5]
    assert of_genome == pytest.approx(
        {
            "coverage": sum(depths) / 150,
            "breadth": len(depths) / 150,
            "ber": len(depths) / 150 / (1 - math.exp(-0.883 * sum(depths) / 150)),
            "coverage_median": statistics.median(depths),
            "coverage_std": statistics.stdev(depths),
            "genome_length": 150,
            "5x_cov_sites": sum(sum(row) >= 5 for row in rows),
            "heterogeneity": sum(max(row) / sum(row) <= 0.8 for row in deep) / len(deep),
            "ref_ani": percent([row for row, own in called if own], called),
            "conANI_reference": percent([row for row, own in called if own == max(row)], called),
            "SNS_count": sum(row.count(0) == 3 and not own for row, own in called),
            "SNV_count": sum(row.count(0) < 3 for row, _ in called),
        }
    )

    for gene, (name, scaffold, first, last) in zip(of_genes.to_pylist(), ranges, strict=True):
        cells = slice(61 * (scaffold == "b") + first - 1, 61 * (scaffold == "b") + last)
        depth, called = raw.dense()[cells].sum(axis=1), called_rows(rows[cells], bases[cells])
        ref_ani = percent([row for row, own in called if own], called)
        expected = {"length": len(depth), "coverage": depth.mean(), "breadth": (depth > 0).mean(), "ref_ani": ref_ani}
        assert gene == pytest.approx({"gene": name, **expected})


def test_read_spacing(lab, rng):
    scaffolds = {name: random_dna(rng, 1500) for name in "abc"}
    starts = {name: sorted(rng.choice(rng.integers(1400, size=15), 20).tolist()) for name in "ac"}
    reads = [scaffolds[name][at : at + 100] for name in starts for at in starts[name]]
    counted = lab.profile(lab.reference(F=random_dna(rng, 333), G=scaffolds), lab.files(singles=reads)).counted
    gaps = [b - a for points in starts.values() for a, b in itertools.pairwise([*(at + 1 for at in points), 1500])]
    expected = round(4500 / 42)
    assert counted.spacing["G"] == pytest.approx(
        {
            "reads_mapped": 40,
            "gap_mean": statistics.mean(gaps),
            "gap_std": statistics.stdev(gaps),
            "fug": 1 - sum(max(gap - expected, 0) for gap in gaps) / (40 * expected),
        }
    )


def test_a_lone_read_has_a_finite_ber(lab, rng):
    genome = random_dna(rng, 5000)
    counted = lab.profile(lab.reference(G=genome), lab.files(singles=[genome[:100]])).counted
    (row,) = summarise(counted, ErrorModel(), 1).genome_stats.to_pylist()
    assert (row["coverage"], row["breadth"], row["ref_ani"]) == (0.02, 0.02, None)
    assert row["ber"] == pytest.approx(1.14, abs=0.01)


def test_restating_equals_profiling_with_the_new_model(lab, rng):
    genome = random_dna(rng, 2000)
    files = lab.files(tiled_pairs(genome, step=4) + tiled_pairs(substitute(genome, [700, 900]), step=25))
    inputs = (
        lab.write(f">c\n{genome}\n", ".fna"),
        lab.write("c\tG\n", ".stb"),
        lab.write(">c_1 # 600 # 1000 # 1\nA\n", ".fna"),
    )
    strict, tables = ErrorModel(min_freq=0.3), {}
    for name, model in {"restated": ErrorModel(), "fresh": strict}.items():
        project = Project.create(lab.folder / f"{name}.duckdb")
        counted = lab.profile(prepare_fixed_reference(project.store_folder, *inputs), files).counted
        profile = summarise(counted, model, 1)
        assert profile.genome_stats["SNV_count"].to_pylist() == [0 if model == strict else 2]
        commit_profiles(project, [replace(profile, sylph_abundance=profile.genome_stats.select(["genome"]))])
        with project.read() as connection:
            outdated = outdated_samples(connection, strict)
        assert len(outdated) == (model != strict)
        restate(project, dict.fromkeys(outdated, ()), None, strict, 1)
        with project.read() as connection:
            assert not outdated_samples(connection, strict)
            sources = "genome_stats", "gene_stats_parts", "sylph_abundance", "sample_genomes"
            tables[name] = [connection.execute(f"FROM {table}").fetchall() for table in sources]
            tables[name].append(connection.execute("SELECT * EXCLUDE (created_at, updated_at) FROM samples").fetchall())
    assert tables["restated"] == tables["fresh"]
    assert all(tables["fresh"])
