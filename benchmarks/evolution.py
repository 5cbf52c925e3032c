"""`variants change` against known truth: planted changes, and halves of real libraries, between which none happened.

python benchmarks/evolution.py [--shared ../shared]

The sizes and seeds were fixed before the run. The rules were tuned on the tests and on the seeds 101 to 110.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness import ROOT, header, row

sys.path.insert(0, str(ROOT / "tests"))

from made_changes import LIMITS, Species, moved, real_halves, with_changes

from metatrawl.variants.movement import Movement
from metatrawl.variants.parallel import GeneHits

LENGTH, SEEDS, DEPTHS = 500_000, range(201, 211), (3, 10, 30, 100)
SWEEPS, STANDING, LOST_GENES, BLOCK = 6, 200, 3, 5000


def planted(species, depth):
    """Yields each case's title and two samples; and what is to be found, as a set, with the way to find it."""
    strain, far, near = species.strain, species.relative(10_000), species.relative(100)
    (mutant, cells), sample = species.mutant(SWEEPS), species.sample

    def mixed(other, share, **noise):
        return sample((strain, depth * (1 - share)), (other, depth * share), **noise)

    plain, swept = sample((strain, depth)), set(cells.tolist())
    yield "No change; 1% of G read as T in one", plain, sample((strain, depth), oxidised=0.01), set()
    guest = slice(50_000, 60_000)
    visited = sample((strain, depth), (species.relative(40_000), depth / 2, guest))
    yield "No change; a relative's reads on 10 kb", plain, visited, set()
    yield "No change; two strains at 70:30", mixed(far, 0.3), mixed(far, 0.3), set()
    yield "Six sweeps, 0% to 100%", plain, sample((mutant, depth)), swept
    yield "Six sweeps, 10% to 90%", mixed(mutant, 0.1), mixed(mutant, 0.9), swept
    yield "Six sweeps, 0% to 30%", plain, mixed(mutant, 0.3), swept
    other, standing = species.mutant(STANDING)
    both = sample((mutant, 0.7 * depth), (with_changes(mutant, standing), 0.3 * depth))
    yield "Six sweeps, 0% to 100%, beside 200 steady SNVs", mixed(other, 0.3), both, swept
    yield "Replaced by a strain 1% away", plain, sample((far, depth)), None
    yield "Replaced by a strain 100 per Mb away", plain, sample((near, depth)), None
    yield "Two strains shift, 80:20 to 20:80", mixed(far, 0.2), mixed(far, 0.8), None
    yield "Two strains shift, 70:30 to 50:50", mixed(far, 0.3), mixed(far, 0.5), None


def verdicts_and_snvs():
    verdicts, snvs = {}, {}
    for seed in SEEDS:
        species = Species(LENGTH, seed)
        for depth in DEPTHS:
            for title, first, second, truth in planted(species, depth):
                change = species.compare(first, second)
                verdicts.setdefault(title, {}).setdefault(depth, Counter())[change.evidence.verdict] += 1
                if truth is not None:
                    found = set(moved(change.movement))
                    tally = snvs.setdefault(title, {}).setdefault(depth, Counter())
                    tally.update(true=len(found & truth), false=len(found - truth))
    header("Verdicts", *(f"{depth}x" for depth in DEPTHS))
    for title, own in verdicts.items():
        row(title, *(", ".join(f"{n} {verdict}" for verdict, n in own[depth].most_common()) for depth in DEPTHS))
    header(f"SNVs found (of {SWEEPS * len(SEEDS)} where planted), and invented", *(f"{depth}x" for depth in DEPTHS))
    for title, own in snvs.items():
        row(title, *(f"{own[depth]['true']}, {own[depth]['false']}" for depth in DEPTHS))


def overlaps(blocks, stretch):
    return [block for block in blocks if block.first < stretch.stop and block.last >= stretch.start]


def series_genes_and_blocks():
    tallies, edges = {}, {}

    def note(title, depth, true, false):
        tallies.setdefault(title, {}).setdefault(depth, Counter()).update(true=true, false=false)

    for seed in SEEDS:
        species = Species(LENGTH, seed)
        strain, sample = species.strain, species.sample
        for depth in DEPTHS:
            plain, (mutant, cells) = sample((strain, depth)), species.mutant(SWEEPS)
            series = [sample((strain, depth * (1 - f)), (mutant, depth * f)) for f in (0, 0.1, 0.5, 0.9, 1)]
            found = np.isin(moved(Movement.among(series.copy, LIMITS)), cells)
            note("Sweeps along five samples (of 60)", depth, found.sum(), (~found).sum())

            lost = np.sort(species.rng.choice(len(species.genes), LOST_GENES, replace=False))
            found = np.isin(species.gene_changes(plain, sample(*species.without(lost, depth))).genes, lost)
            note("Lost genes of 900 bases (of 30)", depth, found.sum(), (~found).sum())

            start = int(species.rng.integers(10_000, LENGTH - 10_000))
            stretch, far = slice(start, start + BLOCK), species.relative(10_000)
            far[stretch] = strain[stretch]
            for kind, other in (("recombined", species.relative(20_000, stretch)), ("identical", far)):
                change = species.compare(plain, sample((other, depth)))
                hits = overlaps(getattr(change, kind), stretch)
                false = len(change.recombined + change.identical) - len(hits)
                note(f"{kind.capitalize()} blocks of 5 kb (of 10)", depth, bool(hits), false)
                if hits:
                    edges.setdefault(kind, []).extend([hits[0].first - start, hits[-1].last + 1 - stretch.stop])
    header("Found, and invented", *(f"{depth}x" for depth in DEPTHS))
    for title, own in tallies.items():
        row(title, *(f"{own[depth]['true']}, {own[depth]['false']}" for depth in DEPTHS))
    for kind, errors in edges.items():
        print(f"The ends of {kind} blocks are off by a median of {np.median(np.abs(errors)):.0f} bases.")


def parallel_hits(studies=200, subjects=20, genes=3000, mutations=5):
    header("Subjects in which a gene of median size is hit", f"Found in {studies} studies", "Other genes found")
    for hit in (0, 3, 4, 6):
        rng, true, false = np.random.default_rng([SEEDS[0], hit]), 0, 0
        for _ in range(studies):
            sites, hits = rng.lognormal(6.5, 0.7, genes), GeneHits()
            sites[0] = np.median(sites)
            for subject in range(subjects):
                seen = sites * np.append(1, rng.random(genes - 1) < 0.8)
                own = np.append(rng.choice(genes, mutations, p=seen / seen.sum()), np.zeros(int(subject < hit), int))
                hits.add(f"p{subject}", own, rng.integers(0, 10**9, len(own)), seen)
            found = [gene.number for gene in hits.in_several_subjects() if gene.q_value <= LIMITS.fdr]
            true, false = true + (0 in found), false + len(set(found) - {0})
        row(hit, true, false)


def halves(shared):
    header("Library", "Depth of a half", "Sites that vary", "SNVs found", "Verdicts")
    for library in ("hmp0041", "hmp0062", "hmp0075"):
        changes = []
        for seed in SEEDS:
            with TemporaryDirectory() as folder:
                changes.append(real_halves(shared, library, seed, Path(folder)).evidence)
        verdicts = ", ".join(f"{n} {verdict}" for verdict, n in Counter(c.verdict for c in changes).most_common())
        depth, varied = np.mean([(c.depth_1, c.sites_varied) for c in changes], axis=0)
        row(library, f"{depth:.0f}x", f"{varied:.0f}", sum(c.snvs_moved for c in changes), verdicts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared")
    shared = parser.parse_args().shared
    verdicts_and_snvs()
    series_genes_and_blocks()
    parallel_hits()
    halves(shared)
