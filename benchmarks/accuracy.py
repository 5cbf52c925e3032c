"""Accuracy of the three engines against known truth, and against bowtie2 on real reads. Nothing here is timed."""

import argparse
import importlib
import logging
import sys
from dataclasses import dataclass

import numpy as np
from harness import Bench, header, row

from metatrawl.execution.shell import Shell
from metatrawl.profile.specs import CountSpec, IndexSpec
from metatrawl.profile.stages import count_reads, prepare_cached_reference, prepare_fixed_reference
from metatrawl.reads.sources import ReadFiles
from metatrawl.settings.counting import MIN_COV, ErrorModel, ReadFilters
from metatrawl.store.store import Store

ENGINES = ("bowtie2", "minimap2", "triage")
BASES_PER_DRIFT = 1000
STRAIN_BASES = {5: 20_000_000, 15: 6_666_666, 50: 1_000_000, 300: 200_000}
"""At most so much of the strains is sequenced at each depth, because bowtie2 is slow."""
WIDE_DRAWS = {5: (8, 20_000_000), 15: (1, 20_000_000), 50: (2, 5_000_000), 300: (2, 1_000_000)}
"""False differences are rare and come in clusters, so their rate needs more: at each depth, so many draws so long."""
RELATIVE_BASES, RELATIVE_DRAWS = 1_000_000, 4


@dataclass
class Differences:
    positions: int
    population: int
    """Positions that share no allele."""
    consensus: int


def compare(one, other, min_depth=MIN_COV):
    both = (one.sum(axis=1) >= min_depth) & (other.sum(axis=1) >= min_depth)
    one, other = one[both], other[both]
    top = (one == one.max(axis=1, keepdims=True)) & (other == other.max(axis=1, keepdims=True))
    return Differences(len(one), int((~((one > 0) & (other > 0)).any(axis=1)).sum()), int((~top.any(axis=1)).sum()))


class Study:
    def __init__(self, bench):
        self.bench, self.store = bench, bench.work / "store"
        sys.dont_write_bytecode = True
        sys.path.append(str(bench.args.shared / "workloads"))
        self.genomes, self.simulator = importlib.import_module("genomes"), importlib.import_module("make_reads")
        files = []
        for accession, (folder, strain, _) in self.genomes.SPECIES.items():
            files.append((accession, bench.work / f"{accession}.fna", None))
            self.genomes.write_fasta(files[-1][1], self.genomes.load(folder, strain))
        self.reference = prepare_cached_reference(self.store, files)

    def strains(self, rng, bases):
        """A stretch of another sequenced strain of each species, `bases` long in all."""
        chosen = [self.genomes.load(folder, rng.choice(others)) for folder, _, others in self.genomes.SPECIES.values()]
        whole = [np.concatenate(list(scaffolds.values())) for scaffolds in chosen]
        share = min(1, bases / sum(map(len, whole)))
        return [np.roll(codes, rng.integers(len(codes)))[: int(share * len(codes))] for codes in whole]

    def sequence(self, name, rng, *parts):
        """Reads of (sequences, depth) parts. Files are kept, so a rerun with the same seed finds them."""
        paths = tuple(self.bench.work / f"{name}-{self.bench.args.seed}_{n}.fq.gz" for n in "12")
        rng = rng.spawn(1)[0]
        if not paths[1].exists():
            pairs = [(codes, int(depth * len(codes) / 300)) for sequences, depth in parts for codes in sequences]
            mates = np.concatenate([self.simulator.fragments(*pair, rng) for pair in pairs], axis=1)
            for path, reads in zip(paths, mates, strict=True):
                self.simulator.write_fastq(path, name, reads, rng)
        return ReadFiles((paths,))

    def counts(self, reads, engine, reference=None):
        """Error-filtered A, C, G and T of all genomes, and how many cells have any raw count. bowtie2's are kept."""
        reference, store = reference or self.reference, Store(self.store)
        index = IndexSpec(reference, engine, self.bench.work / "index")
        spec = CountSpec("sample", reads, index, ReadFilters(), self.bench.work / "scratch")
        kept = self.bench.work / f"{reads.paths[0].name}.bowtie2.npz"
        if engine == "bowtie2" and kept.exists():
            return np.load(kept)["counts"], int(np.load(kept)["covered"])
        file = count_reads(spec, self.bench.args.threads, Shell().run).file
        found = {stored.genome: store.counts(file.path, stored) for stored in file.genomes}
        counts = np.concatenate(
            [
                found[genome.genome].without_errors(ErrorModel()).dense()
                if genome.genome in found
                else np.zeros((len(store.reference(genome.reference_id).bases), 4), np.uint32)
                for genome in reference.genomes
            ]
        )
        covered = sum(np.count_nonzero(raw.depth) for raw in found.values())
        if engine == "bowtie2":
            np.savez_compressed(kept, counts=counts, covered=covered)
        return counts, covered


def same_strain_and_drift(study, rng):
    titles = "Depth", "Engine", "Mb compared", "Of bowtie2's", "False differences", "Per Mb", "Drift recall"
    header(*titles)
    for depth, bases in STRAIN_BASES.items():
        strains = study.strains(rng, bases)
        planted = [len(codes) // BASES_PER_DRIFT for codes in strains]
        drifted = [study.genomes.mutate(codes, count, rng) for codes, count in zip(strains, planted, strict=True)]
        samples = {"first": strains, "again": strains, "drifted": drifted}
        reads = [study.sequence(f"{name}{depth}", rng, (sequences, depth)) for name, sequences in samples.items()]
        standard = None
        for engine in study.bench.args.engines:
            first, again, later = (study.counts(files, engine)[0] for files in reads)
            same = compare(first, again)
            if engine == "bowtie2":
                standard = same.positions
            recall = compare(first, later).population / sum(planted)
            rate = 1e6 * same.population / same.positions
            shares = f"{same.positions / 1e6:.4f}", f"{same.positions / standard:.2%}" if standard else ""
            row(f"{depth}x", engine, *shares, same.population, f"{rate:.2f}", f"{recall:.2%}")


def false_differences(study, rng):
    header("Depth", "Engine", "Mb compared", "False differences", "Per Mb", "In each draw")
    for depth, (draws, bases) in WIDE_DRAWS.items():
        found = {engine: [] for engine in study.bench.args.wide_engines}
        for draw in range(draws):
            strains = study.strains(rng, bases)
            reads = [study.sequence(f"wide{depth}{name}{draw}", rng, (strains, depth)) for name in "ab"]
            for engine, results in found.items():
                results.append(compare(*(study.counts(files, engine)[0] for files in reads)))
        for engine, results in found.items():
            each, megabases = [same.population for same in results], sum(same.positions for same in results) / 1e6
            row(f"{depth}x", engine, f"{megabases:.2f}", sum(each), f"{sum(each) / megabases:.2f}", each)


def absent_relative(study, rng):
    """A relative at 90% of the reference and 30x: alone, and beside the true strain at 10x."""
    found, bases = {engine: [] for engine in study.bench.args.engines}, 0
    for draw in range(RELATIVE_DRAWS):
        strains = study.strains(rng, RELATIVE_BASES)
        relatives = [study.genomes.mutate(codes, len(codes) // 10, rng) for codes in strains]
        alone = study.sequence(f"relative{draw}", rng, (relatives, 30))
        mixed = study.sequence(f"mixed{draw}", rng, (relatives, 30), (strains, 10))
        pure = study.sequence(f"pure{draw}", rng, (strains, 10))
        bases += sum(map(len, strains))
        for engine, results in found.items():
            counts, covered = study.counts(alone, engine)
            added = compare(study.counts(mixed, engine)[0], study.counts(pure, engine)[0])
            called = np.count_nonzero(counts.sum(axis=1) >= MIN_COV)
            results.append((covered, called, added.population, added.consensus))
    header("Engine", "Alone: breadth", "Positions at 5x", "Mixed: popANI differences", "In each draw", "conANI")
    for engine, results in found.items():
        covered, called, population, consensus = np.array(results).T
        row(engine, f"{covered.sum() / bases:.2%}", called.sum(), population.sum(), population, consensus.sum())


def real_samples(study):
    data = study.bench.args.shared / "data"
    hmp = prepare_fixed_reference(study.store, data / "hmp/reference.fa", data / "hmp/reference.stb")
    for name in ("hmp0041", "hmp0062", "hmp0075"):
        first, second, orphans = (data / "hmp" / f"{name}{part}.fastq.gz" for part in ("_1", "_2", ""))
        yield name, hmp, ReadFiles(((first, second),), (orphans,))
    for name, fasta in {"instrain_n5": "*min1000.fa", "portiera": "*.fna.gz"}.items():
        reference = prepare_cached_reference(study.store, [(name, next((data / name).glob(fasta)), None)])
        yield name, reference, ReadFiles((tuple(sorted((data / name).glob("*.fastq.gz"))),))


def real_reads(study):
    """Against bowtie2, where both have an allele left after the error model, and where both have depth 5."""
    header("Sample", "Engine", "Sites in both", "Consensus differs", "Agreement", "At 5x", "Differs", "Agreement")
    disagreements = []
    for name, reference, reads in real_samples(study):
        standard = study.counts(reads, "bowtie2", reference)[0]
        for engine in filter(lambda engine: engine != "bowtie2", study.bench.args.engines):
            counts, cells = study.counts(reads, engine, reference)[0], []
            for found in (compare(standard, counts, 1), compare(standard, counts)):
                agreement = f"{1 - found.consensus / found.positions:.4%}" if found.positions else ""
                cells += found.positions, found.consensus, agreement
            row(name, engine, *cells)
            in_both = standard.any(axis=1) & counts.any(axis=1)
            for cell in np.flatnonzero(in_both & (standard.argmax(axis=1) != counts.argmax(axis=1))):
                if compare(standard[[cell]], counts[[cell]], 1).consensus:
                    disagreements.append((name, engine, cell, standard[cell], counts[cell]))
    header("Sample", "Engine", "Cell", "bowtie2's ACGT", "The engine's ACGT")
    for disagreement in disagreements:
        row(*disagreement)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--parts", nargs="+", default=["strains", "wide", "relative", "real"])
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=ENGINES)
    parser.add_argument("--wide-engines", nargs="+", choices=ENGINES, default=["triage"])
    logging.disable(logging.WARNING)
    study = Study(Bench(parser))
    args = study.bench.args
    if "strains" in args.parts:
        same_strain_and_drift(study, np.random.default_rng([args.seed, 0]))
    if "wide" in args.parts:
        false_differences(study, np.random.default_rng([args.seed, 2]))
    if "relative" in args.parts:
        absent_relative(study, np.random.default_rng([args.seed, 1]))
    if "real" in args.parts:
        real_reads(study)


if __name__ == "__main__":
    main()
