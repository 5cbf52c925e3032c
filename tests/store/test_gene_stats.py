"""Gene statistics come back from their files exactly, and only the wanted parts are read."""

import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from cohorts import Cohort, make_counts, make_genome

from metatrawl import open_database
from metatrawl.errors import DamagedFileError, FormatVersionError
from metatrawl.genomes.reference import Genes
from metatrawl.profile.specs import Counted
from metatrawl.profile.summary import summarise
from metatrawl.project.profiles import Provenance, ReadTotals, commit_profiles, profiled_at
from metatrawl.project.runs import delete_runs
from metatrawl.purge.samples import purge_samples
from metatrawl.settings.counting import ErrorModel
from metatrawl.store import gene_stats
from metatrawl.store.gene_codec import GENE_STATS
from metatrawl.store.gene_stats import GeneStatsFiles
from metatrawl.store.store import Store
from metatrawl.verify.originals import Originals
from metatrawl.verify.store import check_store

GENES = 40


def with_genes(name, seed=0):
    genome = make_genome(name, (900,), seed)
    ranges = [
        (f"{name}_{number}", genome.reference.scaffolds[0], number + 1, 9 * number + 30) for number in range(GENES)
    ]
    return replace(genome, genes=Genes.from_ranges(ranges))


def random_rows(genome, rng, which):
    names, lengths = np.array(genome.genes.names), genome.genes.last - genome.genes.first + 1
    if which == "some in another order":
        chosen = rng.permutation(GENES)[:25]
        names, lengths = names[chosen], lengths[chosen]
    columns = {
        "genome": [genome.name] * len(names),
        "gene": ['é "\n', *names[1:]] if which == "another name" else names,
        "coverage": rng.integers(0, rng.choice([9, 2**31, 2**40]), len(names)) / lengths,
        "breadth": rng.integers(rng.choice([-1, 0]), 9, len(names)) / lengths,
        "ber": pa.nulls(len(names), pa.float64()),
        "ref_ani": pa.array(100 * rng.random(len(names)), mask=rng.random(len(names)) < rng.choice([0, 0.5])),
        "length": [None, *lengths[1:].tolist()] if which == "a length less" else lengths,
    }
    return pa.table(columns, schema=GENE_STATS)


@pytest.mark.parametrize("which", ["all", "some in another order", "another name", "a length less"])
@pytest.mark.parametrize("seed", range(4))
def test_rows_come_back_exactly(tmp_path, seed, which):
    files, rng = GeneStatsFiles(Store(tmp_path)), np.random.default_rng(seed)
    files.store.add_genome(known := with_genes("known"))
    tables = [random_rows(genome, rng, which) for genome in (known, with_genes("unknown"))]
    mixed = pa.concat_tables([tables[1][:7], tables[0], tables[1][7:]])
    files.write(encoded := files.encode("s", mixed, {"known": known.genes.id}))
    assert files.read_all(encoded.parts) == pa.concat_tables(tables)
    assert files.list_parts("s", encoded.path) == encoded.parts
    leaves_names_out = which in ("all", "some in another order")
    assert [part.genes_id for part in encoded.parts] == [known.genes.id if leaves_names_out else None, None]


@pytest.fixture
def study(tmp_path):
    """Two samples with raw counts on two genomes."""
    study, genomes = Cohort(tmp_path), [with_genes("g"), with_genes("h", 1)]
    for seed, name in enumerate("AB"):
        file = study.profile(name, *((genome, make_counts(genome, seed)) for genome in genomes)).file
        counted = Counted(
            name, study.project.store_folder, file, Provenance("triage"), ReadTotals(), {"g": {}, "h": {}}
        )
        commit_profiles(study.project, [summarise(counted, ErrorModel(), 1)])
    return study


def rows_of(study):
    return open_database(study.db).genome("g").gene_stats().collect().rows()


def files_of(study, name):
    return [study.project.store_folder / file for file in GeneStatsFiles(study.project.store).of_sample(name)]


def problems(study):
    return check_store(study.project, Originals(study.project, {}), threads=1).problems


def test_a_query_reads_only_its_parts(study, monkeypatch):
    read, parts, db = GeneStatsFiles.read, [], open_database(study.db)

    def noting(files, part, *others, **named):
        parts.append(part.sample_id + part.genome)
        return read(files, part, *others, **named)

    monkeypatch.setattr(GeneStatsFiles, "read", noting)
    assert len(db.genome("g").gene_stats().collect()) == 2 * GENES
    assert len(db.genome("h").gene_stats().lazy().filter(pl.col("sample_id") == "B").collect()) == GENES
    assert len(db.sample("A").gene_stats(gene="h_3").lazy().filter(pl.col("genome") == "h").collect()) == 1
    assert parts == ["Ag", "Bg", "Bh", "Ah"]


@pytest.mark.parametrize("harm", ["last byte", "version", "cut short", "folder lost"])
def test_a_spoilt_file_is_named_and_computed_again(study, harm):
    query, (path,) = open_database(study.db).sample("A").gene_stats(), files_of(study, "A")
    expected, content = query.collect().rows(), path.read_bytes()
    spoilt = {"last byte": content[:-1] + b"?", "version": content.replace(b"1\n", b"3\n", 1), "cut short": content[:9]}
    if harm in spoilt:
        path.write_bytes(spoilt[harm])
    else:
        shutil.rmtree(path.parents[1])
    with pytest.raises(DamagedFileError, match=path.name):
        query.collect()
    (problem,) = problems(study)
    problem.repair()
    assert "again from the counts" in problem.remedy and query.collect().rows() == expected and not problems(study)


def test_an_imported_sample_whose_file_is_lost_is_marked_to_be_imported_again(study):
    profile = study.profile("I", (genome := with_genes("g"), make_counts(genome, 5)))
    commit_profiles(study.project, [replace(profile, gene_stats=random_rows(genome, np.random.default_rng(1), "all"))])
    files_of(study, "I")[0].unlink()
    (problem,) = problems(study)
    problem.repair()
    with study.project.read() as connection:
        assert [name for name, time in profiled_at(connection).items() if not time] == ["I"]


def test_a_file_of_another_version_is_refused(study, monkeypatch):
    monkeypatch.setattr(gene_stats, "FORMAT_VERSION", 2)
    with pytest.raises(FormatVersionError):
        rows_of(study)


def test_a_sample_keeps_one_file_and_a_purged_one_none(study):
    profile, (first,) = study.profile("A", (genome := with_genes("g"), make_counts(genome, 5))), files_of(study, "A")
    profile = replace(profile, gene_stats=random_rows(genome, np.random.default_rng(1), "all"))
    left_by_a_kill = first.read_bytes()
    for _ in range(2):
        commit_profiles(study.project, [profile])
        assert len(files_of(study, "A")) == 1 and not first.exists() and len(rows_of(study)) == 2 * GENES
    delete_runs(study.project, ["A"])
    assert len(files_of(study, "A")) == 1 and len(rows_of(study)) == GENES
    first.write_bytes(left_by_a_kill)
    purge_samples(study.db, ["A"])
    commit_profiles(study.project, [profile], only_if_live=True)
    assert not files_of(study, "A") and len(files_of(study, "B")) == 1
