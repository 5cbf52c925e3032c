"""Projects that hold one species on several genomes: no rate may come out inflated."""

import shutil
from itertools import product

import numpy as np
import polars as pl
import pytest
from cohorts import as_imported
from mags import ANCESTOR, CARRIES, LENGTH, MAGS, STRANGER, Mag, project, strain

from metatrawl import StrainSettings, open_strains, write_report
from metatrawl.genomes.reference import UNKNOWN, Reference
from metatrawl.project.profiles import Provenance
from metatrawl.store.counts import GenomeCounts
from metatrawl.strains import copies
from metatrawl.strains.lifting import align, pool
from metatrawl.strains.outputs import open_outputs


def rates(strains):
    return strains.sharing_by("group", permutations=99).row(0, named=True)


@pytest.fixture(scope="module")
def own_mags(tmp_path_factory):
    """Each sample has mapped to the assembly of its own strain."""
    samples = {name: [MAGS[own].mapped(own)] for name, own in CARRIES.items()}
    return project(tmp_path_factory.mktemp("own_mags"), samples)


@pytest.mark.parametrize("seed", range(3))
def test_pooled_counts_are_those_of_mapping_to_the_target(seed):
    rng = np.random.default_rng(seed)
    target, copy = Mag("t", strain("t"), seed), Mag("c", strain("c", 0.04), seed + 10)
    (one, two), depths = (strain("x"), strain("y")), rng.poisson(2, (3, LENGTH))
    alignment = align(copy.genome.reference, target.genome.reference)

    def pooled(on_copy, on_target):
        parts = (copy, on_copy, alignment), (target, on_target, None)
        dense = [(GenomeCounts.from_dense(mag.genome.reference, counts), how) for mag, counts, how in parts]
        return pool(dense, target.genome.reference).dense()

    direct = target.counts(one, depths[2])
    is_aligned = pooled(copy.counts(one, np.ones(LENGTH, int)), 0 * direct).any(axis=1)
    assert is_aligned.mean() > 0.8
    found = pooled(copy.counts(one, depths[0]) + copy.counts(two, depths[1]), direct)
    expected = direct + is_aligned[:, None] * (target.counts(one, depths[0]) + target.counts(two, depths[1]))
    assert np.array_equal(found, expected)


def test_unrelated_and_unknown_sequences_do_not_align():
    target = MAGS["a"].genome.reference
    for bases in (STRANGER, np.full(500, UNKNOWN, np.uint8), ANCESTOR[:3]):
        assert not len(align(Reference.from_scaffolds({"s": bases}), target).starts)


def test_samples_on_their_own_copies_get_the_true_rate(own_mags):
    strains = open_strains(own_mags)
    assert set(strains.pairs()["verdict"]) == {"same"}
    found = rates(strains)
    assert (found["within_shared"], found["within_comparable"]) == (2, 3)
    assert (found["between_shared"], found["between_comparable"]) == (0, 12)
    assert strains.sharing().columns[-1] == "sharing_rate"
    texts = " ".join(write_report(own_mags).findings["text"])
    assert "2 of 15 comparable pairs of samples, in 1 of 1 species" in texts
    assert "67% of comparable species" in texts and "are copies of 1 species" in texts


def test_call_writes_the_species_and_their_pairs(own_mags):
    (outputs := open_outputs(own_mags, None, None, StrainSettings())).calls()
    assert sorted(pl.read_csv(outputs.folder / "same_species.csv")["genome"]) == ["bin_a", "bin_b", "bin_c", "bin_d"]
    pairs = pl.read_csv(outputs.folder / "species_pairs.csv").select("sample_1", "sample_2", "verdict").rows()
    assert len(pairs) == 15
    assert all((verdict == "different") == (CARRIES[one] != CARRIES[other]) for one, other, verdict in pairs)


def test_without_pooling_the_rate_is_withheld_and_bounded(own_mags, tmp_path):
    db = shutil.copytree(own_mags.parent, tmp_path / "copy") / own_mags.name
    outputs = open_outputs(db, None, None, StrainSettings(method="popani"))
    found = outputs.sharing().row(0, named=True)
    assert (found["within_rate"], found["within_rate_low"], found["within_rate_high"]) == (None, 2 / 3, 1)
    assert (found["between_rate"], found["between_unresolved"], found["p_value"]) == (None, 12, None)
    assert found["p_value_high"] >= rates(open_strains(own_mags))["p_value"]
    pairs = outputs.study.sharing().filter(sample_1="i3", sample_2="m3")
    assert pairs.drop("sample_1", "sample_2").row(0) == (0, 0, None, 1, 0, 1)
    assert outputs.study.species_pairs()["verdict"].value_counts(sort=True).rows() == [("unresolved", 13), ("same", 2)]
    texts = " ".join(write_report(db).findings["text"])
    assert "67% to 100% of comparable species" in texts and "no more than chance" not in texts


def test_imported_profiles_are_grouped_by_their_partial_references(tmp_path):
    def imported(own, seed):
        depths = 20 * (np.random.default_rng(seed).random(LENGTH // 500) < 0.8).repeat(500)
        return [as_imported(MAGS[own].genome, MAGS[own].counts(strain(own), depths))]

    samples = {name: imported(own, seed) for seed, (name, own) in enumerate(CARRIES.items())}
    assert rates(open_strains(project(tmp_path, samples, Provenance("unknown", counts_kind="filtered"))))[
        "within_rate"
    ] == pytest.approx(2 / 3)


def test_a_strain_that_is_split_between_copies_counts_once(tmp_path):
    samples = {name: [MAGS[copy].mapped(own, 10) for copy in "ab"] for name, own in CARRIES.items()}
    db = project(tmp_path, samples)
    for method in ("markers", "popani"):
        found = rates(open_strains(db, settings=StrainSettings(method=method)))
        assert (found["within_shared"], found["within_comparable"]) == (2, 3)


def test_reads_that_fit_both_copies_make_no_match(tmp_path):
    """A mapper deals out such reads at random, and on the wrong copy a sample then shows only what the two share."""
    near = {"m1": strain("a", 0.0003), "i1": strain("b", 0.0003)}
    mags = {name: Mag(name, bases) for name, bases in near.items()}
    tells = np.convolve(near["m1"] != near["i1"], np.ones(301), "same") > 0
    samples = {name: [] for name in near}
    for name, copy in product(near, repeat=2):
        depths = np.where(tells, 30 * (name == copy), 15)
        samples[name].append((mags[copy].genome, mags[copy].counts(near[name], depths)))
    strains = open_strains(project(tmp_path, samples))
    assert strains.pairs()["popani"].to_list() == [100, 100]
    assert strains.pairs()["verdict"].to_list() == ["insufficient"] * 2
    assert strains.sharing().row(0)[2:] == (0, 1, 0)


def test_a_sample_that_fails_the_filters_only_because_it_is_split_still_counts(tmp_path):
    samples = {name: [MAGS["a"].mapped("a")] for name in ("m1", "i1", "m2")}
    samples |= {"i2": [MAGS[copy].mapped("x", 10) for copy in "ab"], "i3": [MAGS["b"].mapped("x", 10)]}
    strains = open_strains(project(tmp_path, samples, min_coverage=15))
    assert rates(strains)["within_rate"] == 0.5
    assert "i3" not in strains.sharing()["sample_1"]


def test_other_species_stay_apart_and_are_read_once(tmp_path, monkeypatch):
    bases = {"one": ANCESTOR, "relative": strain("r", 0.08), "stranger": STRANGER}
    bases |= {"GCF_000000001.1": STRANGER[::-1], "GCF_000000002.1": (STRANGER[::-1] + strain("g", 0.04) - ANCESTOR) % 4}
    mags = {name: Mag(name, own) for name, own in bases.items()}
    genomes = [(mag.genome, mag.counts(bases[name], np.full(LENGTH, 10))) for name, mag in mags.items()]
    db = project(tmp_path, {"m1": genomes, "i1": genomes})
    assert open_strains(db).sharing().row(0)[2:] == (5, 5, 1)
    monkeypatch.setattr(copies, "sequence_of", None)
    assert open_strains(db).same_species().is_empty()
    (tmp_path / "c" / ".metatrawl" / "copies.json").write_text("{")
    monkeypatch.undo()
    assert open_strains(db).same_species().is_empty()
