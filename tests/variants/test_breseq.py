"""Our own mapping of a real mixed population of phage lambda, against the SNPs that breseq finds in the same reads."""

import numpy as np
import pytest
from made_reads import Lab

from metatrawl.profile.stages import prepare_cached_reference
from metatrawl.reads.sources import ReadFiles
from metatrawl.settings.counting import ErrorModel
from metatrawl.store.counts import most_errors
from metatrawl.variants.alleles import AlleleRules, Variants


def breseq_snps(path):
    """The cell, base and frequency of each."""
    rows = [line.split("\t") for line in path.read_text().splitlines() if line.startswith("SNP\t")]
    shares = [float(dict(note.split("=", 1) for note in row[6:])["frequency"]) for row in rows]
    return (
        np.array([int(row[4]) - 1 for row in rows]),
        np.array(["ACGT".index(row[5]) for row in rows]),
        np.array(shares),
    )


# The reads have 35 bases, so the default filter allows them one edit. docs/instrain.md explains what is missed.
@pytest.mark.parametrize(
    ("filters", "fixed", "mixed"), [({}, (18, 17), (3, 1)), ({"min_read_ani": 0.9}, (21, 20), (6, 3))]
)
def test_so_many_are_found_and_are_within_five_points(shared, tmp_path, filters, fixed, mixed):
    folder, lab = shared / "data/lambda_mixed", Lab(tmp_path)
    reference = prepare_cached_reference(lab.store, [("G", folder / "lambda.fasta", None)])
    counts = lab.profile(reference, ReadFiles((), tuple(sorted(folder.glob("reads.*")))), **filters).counts["G"]
    cells, bases, shares = breseq_snps(folder / "expected.gd")
    sites = Variants.at(counts, cells, AlleleRules(least_reads=lambda depths: most_errors(ErrorModel(), depths) + 1))
    rows, is_fixed = np.arange(len(cells)), shares == 1
    found = sites.alleles[rows, bases]
    close = found & (abs(sites.counts[rows, bases] / sites.depth.clip(1) - shares) <= 0.05 + 1e-9)
    assert (is_fixed.sum(), (~is_fixed).sum()) == (21, 10)
    assert [(found[kind].sum(), close[kind].sum()) for kind in (is_fixed, ~is_fixed)] == [fixed, mixed]
    assert (sites.depth[is_fixed & ~found] < 5).all(), (
        "a fixed SNP may lack reads, but is never called as the reference"
    )
