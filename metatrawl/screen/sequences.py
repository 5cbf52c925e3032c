"""All of a sample's files as one stream of pairs, for the `sylph` program."""

from collections.abc import Iterator
from itertools import repeat

from metatrawl.reads.fastq import text_batches
from metatrawl.reads.sources import ReadFiles

_NO_MATE = "N"


def read_pairs(reads: ReadFiles) -> Iterator[tuple[str, str]]:
    """A read without a mate gets one that is too short to hold a k-mer."""
    for batch in text_batches(reads):
        mates = batch.second.sequences() if batch.second else repeat(_NO_MATE)
        yield from zip(batch.first.sequences(), mates, strict=False)
