"""The core alignment of a simulated tree, whose samples have all that would mislead a program for trees."""

import re
import subprocess

import numpy as np
import polars as pl
import pytest
from cohorts import Cohort
from exports import RAW, export, read_fasta
from made_strains import made_reference, mutated, sequenced

from metatrawl.errors import InputError
from metatrawl.genomes.reference import Genome, decode_bases
from metatrawl.tracking.places import WINDOW

LENGTH = 100_000
BLOCK, REPEAT, LOST = slice(20_000, 24_000), slice(60_000, 62_000), slice(80_000, 85_000)
CLADES = [{"a1", "a2"}, {"b1", "b2"}, {"a1", "a2", "b1", "b2"}, {"c_1_", "c2"}, {"d1", "d2"}]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Clade a and sample c2 took the same block from afar. The repeat's other copy piles up in b1 and d1."""
    rng, reference = np.random.default_rng(1), made_reference(LENGTH)
    strains = {"": mutated(reference.bases, 1000, rng)}
    for name, parent in {"ab": "", "cd": "", "a": "ab", "b": "ab", "c": "cd", "d": "cd"}.items():
        strains[name] = mutated(strains[parent], 150, rng)
    strains = {clade + number: mutated(strains[clade], 150, rng) for clade in "abcd" for number in "12"}
    far = mutated(reference.bases, 25_000, rng)
    for name in ("a1", "a2", "c2"):
        strains[name][BLOCK] = far[BLOCK]
    samples = {name: [(bases, 20)] for name, bases in strains.items()}
    samples["c(1)"] = samples.pop("c1")
    for name in ("b1", "d1"):
        samples[name].append((far, 120, REPEAT))
    samples["b2"] = [(strains["b2"], 60), (strains["d2"], 6)]
    samples["d2"] = [(strains["d2"], 20, part) for part in (slice(0, LOST.start), slice(LOST.stop, LENGTH))]
    samples |= {"thin": [(strains["a1"], 2)], "even": [(strains["b1"], 20), (strains["d1"], 20)]}
    cohort = Cohort(tmp_path_factory.mktemp("alignment"))
    for name, parts in samples.items():
        cohort.add(name, (Genome("g", reference), sequenced(reference, parts, rng).dense()), provenance=RAW)
    return cohort, strains | {"c_1_": strains["c1"]}, export(cohort, "alignment")


def clades_by_iqtree(program, folder):
    """Each branch as the side of it that lacks d2."""
    constant = (folder / "g.constant_sites.txt").read_text().strip()
    command = [program("iqtree2"), "-s", "g.core_snps.fna", "-fconst", constant, "-m", "JC", "-fast", "-seed", "1"]
    said = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    assert "names are changed" not in said
    tree, open_clades, clades = (folder / "g.core_snps.fna.treefile").read_text(), [set()], []
    for token in re.findall(r"[()]|(?<=[(,])[\w.-]+", tree):
        if token == "(":
            open_clades.append(set())
        elif token == ")":
            clades.append(open_clades.pop())
            open_clades[-1] |= clades[-1]
        else:
            open_clades[-1].add(token)
    return as_branches(clades[:-1], clades[-1]), sum(map(float, re.findall(r":([\d.]+)", tree)))


def as_branches(clades, everyone):
    return {frozenset(everyone - clade if "d2" in clade else clade) for clade in clades}


def test_iqtree_finds_the_true_tree_and_its_length(study, program):
    cohort, _, folder = study
    true = as_branches(CLADES, set().union(*CLADES))
    branches, length = clades_by_iqtree(program, folder)
    assert branches == true and length == pytest.approx(14 * 150e-6, rel=0.12)
    assert clades_by_iqtree(program, export(cohort, "alignment", "--keep-recombined", folder="kept"))[0] != true


def test_every_base_is_the_strains_own_or_n(study):
    _, strains, folder = study
    cells, rows = pl.read_csv(folder / "g.core_snps.csv")["pos"].to_numpy() - 1, read_fasta(folder / "g.core_snps.fna")
    for name, letters in rows.items():
        true = decode_bases(strains[name][cells]).decode()
        assert all(ours in (base, "N") for ours, base in zip(letters, true, strict=True))
        assert letters.count("N") < 0.15 * len(letters)
    assert all(len(set(column) - {"N"}) > 1 for column in zip(*rows.values(), strict=True))
    assert {rows["d2"][n] for n in np.flatnonzero((cells >= LOST.start) & (cells < LOST.stop))} == {"N"}
    constant = sum(map(int, (folder / "g.constant_sites.txt").read_text().split(",")))
    assert constant + len(cells) == LENGTH - 3 * WINDOW  # all but the three windows that the repeat touches


def test_the_tables_say_what_was_left_out(study):
    folder = study[2]
    samples = pl.read_csv(folder / "g.core_samples.csv")
    why = dict(samples.drop_nulls("left_out").select("sample_id", "left_out").rows())
    assert why.keys() == {"even", "thin"} and "several strains" in why["even"] and "shows only" in why["thin"]
    assert samples.filter(sample_id="c(1)")["label"].item() == "c_1_"
    blocks = pl.read_csv(folder / "g.recombined.csv")
    assert blocks["samples_masked"].sum() == 3
    assert all(abs(start - BLOCK.start) + abs(end - BLOCK.stop) < 1500 for start, end in blocks["start", "end"].rows())


def test_too_few_samples_give_an_error_and_no_file(study):
    with pytest.raises(InputError, match="Nothing was written"):
        export(study[0], "alignment", "--sample=a1", "--sample=b1", "--sample=thin", folder="few")
    assert not (study[0].folder / "few").exists()
