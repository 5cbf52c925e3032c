"""The child processes of a screen. pysylph holds the GIL and can end its process, so it never runs in ours.

A child answers each line of JSON on stdin with one on stdout, and ends with its stdin. Imports stay light.
"""

import json
import sys
from itertools import tee
from operator import itemgetter
from typing import Any

import pysylph

from metatrawl.errors import InputError


class Worker:
    profiler: pysylph.Profiler

    def load(self, database: str) -> dict[str, int]:
        """Returns how samples must be sketched for this database."""
        try:
            genomes = pysylph.Database.load(database)
        except (OSError, ValueError) as error:
            raise InputError(f"{database} is cut short or not a sylph database: {error}") from error
        if len(k := {genome.k for genome in genomes}) != 1:
            raise InputError(f"{database} holds {'genomes sketched with different k' if k else 'no genomes'}")
        self.profiler = pysylph.Profiler(genomes, minimum_ani=None, seq_id=None)
        return {"c": min(genome.c for genome in genomes), "k": k.pop()}

    def sketch(self, pairs: list[list[str]], singles: list[str], output: str, c: int, k: "pysylph.lib.K") -> None:
        from metatrawl.screen.sequences import read_pairs

        first, second = tee(read_pairs(pairs, singles))
        sketch = pysylph.Sketcher(c=c, k=k).sketch_paired(
            "sample", map(itemgetter(0), first), map(itemgetter(1), second)
        )
        sketch.dump(output)

    def profile(self, sketch: str) -> list[tuple[str, float, float]]:
        hits = self.profiler.profile(pysylph.SampleSketch.load(sketch))
        return [(hit.genome_sketch.name, hit.taxonomic_abundance, hit.coverage) for hit in hits]


def main() -> None:
    worker = Worker()
    for line in sys.stdin:
        method, arguments = json.loads(line)
        try:
            reply: dict[str, Any] = {"result": getattr(worker, method)(**arguments)}
        except InputError as error:
            reply = {"input_error": str(error)}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
