"""One call of sylph's profiler. pysylph keeps the GIL and can end its process, so a screen does not run it in ours.

The arguments are the names of a database and a sketch. The hits are printed as JSON. Imports stay light.
"""

import json
import sys
from typing import BinaryIO

import pysylph


def profile(database: BinaryIO, sketch: BinaryIO, least_ani: float | None = None) -> list[tuple[str, float, float]]:
    """Return each hit's file, abundance and coverage."""
    profiler = pysylph.Profiler(pysylph.Database.load(database), minimum_ani=least_ani, seq_id=None)
    hits = profiler.profile(pysylph.SampleSketch.load(sketch))
    return [(hit.genome_sketch.name, hit.taxonomic_abundance, hit.coverage) for hit in hits]


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as genomes, open(sys.argv[2], "rb") as sample:  # noqa: PTH123
        json.dump(profile(genomes, sample), sys.stdout)
