"""The real reads of four HMP samples over one contig, as the tests of flows use them."""

SAMPLES = ("hmp0041", "hmp0062", "hmp0074", "hmp0075")
RUNS = {f"SRR00000{number}": sample for number, sample in enumerate(SAMPLES, 1)}
GENOME = "GCF_000269965.1"


def read_files(shared, sample):
    """First mates, second mates and orphans."""
    return [shared / "data" / "hmp" / f"{sample}{ending}.fastq.gz" for ending in ("_1", "_2", "")]


def reference(shared):
    folder = shared / "data" / "hmp"
    return {"reference_genome": folder / "reference.fa", "reference_stb": folder / "reference.stb"}


def serve(archive, shared):
    for run, sample in RUNS.items():
        archive.add_run(run, *read_files(shared, sample))
    archive.add_genome(GENOME, reference(shared)["reference_genome"])
