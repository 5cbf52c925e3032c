"""The isolates of a real outbreak of Listeria, made from the published SNP calls, and their published distances."""

import gzip

import polars as pl

from metatrawl.genomes.parsing import fasta_records


def write_inputs(data, folder, names=None):
    """Write the reference, its stb, and in isolates/ each genome. A base that was not called is an N."""
    ((header, reference),) = fasta_records(data / "CFSAN023463.fasta.gz")
    (folder / "isolates").mkdir(parents=True)
    (folder / "reference.fna").write_bytes(gzip.decompress((data / "CFSAN023463.fasta.gz").read_bytes()))
    (folder / "reference.stb").write_text(f"{header.split()[0]}\tlisteria\n")
    positions = [int(line.split()[1]) for line in (data / "snplist.txt").read_text().splitlines()]
    for name, calls in fasta_records(data / "snpma.fasta"):
        if names is None or name in names:
            genome = bytearray(reference)
            for position, base in zip(positions, calls.replace(b"-", b"N"), strict=True):
                genome[position - 1] = base
            (folder / "isolates" / f"{name}.fna").write_bytes(b">chromosome\n" + genome + b"\n")


def beside_published(pairs, matrix, column):
    """Each pair with `ours`, which is that column, the `published` distance, and whether they are `close`."""
    table = pl.read_csv(matrix, separator="\t")
    published = table.rename({table.columns[0]: "sample_1"}).unpivot(
        index="sample_1", variable_name="sample_2", value_name="published"
    )
    both = pairs.select("sample_1", "sample_2", ours=column).join(published, ["sample_1", "sample_2"])
    error = (pl.col("ours") - pl.col("published")).abs()
    return both.with_columns(error=error, close=((error <= 2) | (error <= 0.02 * pl.col("published"))).fill_null(False))
