"""Both ways of measuring ANI, and grouping with the k-mer filter against grouping without it."""

from pathlib import Path

import numpy as np
import pytest
from conftest import require
from made_mags import ancestor, changed, contigs

from metatrawl.genomes.parsing import fasta_records
from metatrawl.species import ani
from metatrawl.species.ani import similarity
from metatrawl.species.grouping import group

PYLORI = Path("/usr/share/doc/ragout/examples/H.Pylori/references")


@pytest.fixture(params=["skani", "shared words"])
def either(request, monkeypatch):
    if request.param == "skani":
        pytest.importorskip("pyskani")
    monkeypatch.setattr(ani, "HAS_SKANI", request.param == "skani")


@pytest.mark.parametrize(("share", "is_same"), [(0.01, True), (0.04, True), (0.065, False)])
def test_half_a_genome_has_the_ani_of_the_whole(either, share, is_same):
    whole = ancestor(1, 200_000)
    found = similarity(contigs(changed(whole, share, 1)[:100_000], 10), contigs(whole))
    assert found == pytest.approx((100 - 100 * share, 1, 0.5), rel=0.12)
    assert found.ani == pytest.approx(100 - 100 * share, abs=0.7) and found.same_species() == is_same


def test_a_shared_island_or_plasmid_makes_no_species(either):
    host = ancestor(1, 200_000)
    assert similarity(contigs(ancestor(2)), contigs(host)) == (0, 0, 0)
    assert not similarity(contigs(np.append(ancestor(2, 80_000), host[:20_000])), contigs(host)).same_species()
    assert not similarity(contigs(host[:6000]), contigs(host)).same_species()


@pytest.mark.parametrize("strain", ["ELS37", "SJM180", "Puno120"])
def test_the_two_agree_on_real_genomes_near_the_limit(strain, monkeypatch):
    pytest.importorskip("pyskani")
    require(PYLORI.is_dir(), "ragout-examples is not installed")
    pair = [[letters for _, letters in fasta_records(PYLORI / f"{name}.fasta.gz")] for name in (strain, "G27")]
    by_skani = similarity(*pair)
    monkeypatch.setattr(ani, "HAS_SKANI", False)
    by_words = similarity(*pair)
    assert 93 < by_skani.ani < 97 and by_words.ani == pytest.approx(by_skani.ani, abs=0.5)
    assert by_words[1:] == pytest.approx(by_skani[1:], abs=0.1)


@pytest.mark.parametrize("threads", [1, 3])
def test_grouping_is_as_if_all_pairs_were_compared(either, threads):
    rng, genomes = np.random.default_rng(threads), {}
    for number in range(14):
        start, codes = rng.integers(0, 20_000), changed(ancestor(number % 3, 60_000), rng.uniform(0, 0.045), number)
        genomes[f"g{number}"] = contigs(codes[start : start + 40_000], 3)

    def fits(genome, leaders):
        found = {leader: similarity(genomes[genome], genomes[leader]) for leader in leaders}
        return {leader: result.ani for leader, result in found.items() if result.same_species()}

    leaders = []
    for genome in genomes:
        leaders += [] if fits(genome, leaders) else [genome]
    expected = {genome: max(found := fits(genome, leaders), key=found.get) for genome in genomes}
    assert 3 < len(leaders) < 14
    matches = group(list(genomes), genomes.get, threads=threads)
    assert {genome: match.representative for genome, match in matches.items()} == expected
