"""Small ZipStrain bundles and raw samples, with the rows that a query must give back."""

import json
from dataclasses import asdict, replace

import numpy as np
import polars as pl

from metatrawl.genomes.reference import Genome, Reference, encode_bases
from metatrawl.interchange.bundle import Bundle
from metatrawl.interchange.importing import ImportOptions, import_bundles
from metatrawl.project.profiles import Provenance, ReadTotals, SampleProfile, commit_profiles
from metatrawl.settings.counting import ErrorModel, ReadFilters
from metatrawl.store.counts import GenomeCounts

ONE, TWO = "GCF_000000001.1", "GCF_000000002.1"
BITS = {"A": 1, "C": 2, "G": 4, "T": 8}
COLUMNS = ["chrom", "pos", "genome", "A", "C", "G", "T", "ref_base_bitmask"]


def _letters(seed, length):
    return "".join(np.random.default_rng(seed).choice(list("ACGTN"), length, p=[0.24] * 4 + [0.04]))


# As text, the scaffolds of the two genomes alternate.
SEQUENCES = {
    ONE: {"s10": _letters(1, 201), "s3": _letters(2, 90), "s5": _letters(3, 7)},
    TWO: {"s2": _letters(4, 150), "s4": _letters(5, 60)},
}


def profile_rows(seed, breadth=0.8, sequences=SEQUENCES):
    """Mostly reference bases, with substitutions, mixtures and rows of zeros."""
    rng, rows = np.random.default_rng(seed), []
    for genome, scaffolds in sequences.items():
        for chrom, letters in scaffolds.items():
            for pos, letter in enumerate(letters, 1):
                counts = [int(rng.integers(1, 30)) * (base == letter) for base in "ACGT"]
                if rng.random() < 0.2:
                    counts = (rng.integers(1, 20, 4) * (rng.random(4) < 0.35)).tolist()
                if rng.random() < breadth:
                    rows.append((chrom, genome, "NA", pos, *counts, BITS.get(letter, 0)))
    schema = dict.fromkeys(["chrom", "genome", "gene"], pl.String) | dict.fromkeys(["pos", *"ACGT"], pl.Int32)
    return pl.DataFrame(rows, schema | {"ref_base_bitmask": pl.UInt8}, orient="row").sort("chrom", "pos")


def make_bundle(folder, run_id, rows, filters=None, row_group_size=97):
    folder.mkdir(parents=True, exist_ok=True)
    bundle = Bundle.in_folder(folder, run_id)
    rows.write_parquet(bundle.profile_file, row_group_size=row_group_size)
    genomes = rows.group_by("genome").agg(coverage=pl.col("A").mean(), breadth=pl.len() / 1000, ber=0.9)
    genomes.write_parquet(bundle.genome_stats_file)
    genes = genomes.select("genome", "coverage").join(pl.DataFrame({"gene": ["g2", "g10"], "length": 9}), how="cross")
    genes.write_parquet(bundle.gene_stats_file)
    genomes.select("genome", abundance="coverage").write_csv(bundle.sylph_abundance_file, separator="\t")
    if filters is None:
        return replace(bundle, provenance_file=None)
    contract = {"alignment": {"aligner": "bowtie2"}, "profile": filters}
    bundle.provenance_file.write_text(json.dumps({"manifest_version": 1, "contract": contract}))
    return bundle


def make_cache(folder, sequences=SEQUENCES):
    for kind in ("genomes", "genes"):
        (folder / kind).mkdir(parents=True)
    for genome, scaffolds in sequences.items():
        (folder / "genomes" / f"{genome}.fna").write_text("".join(f">{n}\n{s}\n" for n, s in scaffolds.items()))
    genes = [(1, 5, 120), (2, 20, 40), (3, 150, 201)]
    text = "".join(f">s10_{number} # {first} # {last} # 1 # x\nATG\n" for number, first, last in genes)
    (folder / "genes" / f"{ONE}.genes.fna").write_text(text)
    return folder


def bring_in(project, *bundles, **options):
    outcome = import_bundles(project, bundles, ImportOptions(**{"add_runs": True} | options))
    assert not outcome.failed
    return outcome


def add_raw_sample(project, sample_id, letters, counts):
    """A sample as profiling stores it: one genome, ONE, with the single scaffold "c"."""
    genome = Genome(ONE, Reference.from_scaffolds({"c": encode_bases(letters.encode())}))
    encoded = project.store.encode(genome, GenomeCounts.from_dense(genome.reference, np.array(counts)))
    provenance = Provenance("triage", asdict(ReadFilters(min_baseq=20)), "raw", ErrorModel())
    stats = pl.DataFrame({"genome": [ONE], "coverage": [1.5], "breadth": [0.5], "ber": [0.7]}).to_arrow()
    file = project.store.add_profile(sample_id, [encoded])
    profile = SampleProfile(sample_id, file, provenance, ReadTotals(100, 60, 5, ("odd",)), stats)
    commit_profiles(project, [profile])
    return profile


def as_rows(frame):
    """In one order, and free of types."""
    return frame.select(COLUMNS).sort("genome", "chrom", "pos").rows()
