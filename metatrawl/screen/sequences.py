"""All of a sample's files as one stream of pairs, so that they make one sketch."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat, zip_longest
from operator import attrgetter
from os import PathLike

import dnaio
from isal import igzip_lib

from metatrawl.errors import InputError

File = str | PathLike[str]

_NO_MATE = "N"


def read_pairs(pairs: Iterable[Sequence[File]], singles: Iterable[File]) -> Iterator[tuple[str, str]]:
    """A read without a mate gets one too short to hold a k-mer.

    Sylph uses pairing only to find duplicates, so mates that are out of step do no harm.
    """
    paired = (zip_longest(*map(_sequences, files), fillvalue=_NO_MATE) for files in pairs)
    unpaired = (zip(_sequences(file), repeat(_NO_MATE)) for file in singles)
    return chain.from_iterable(chain(paired, unpaired))


def _sequences(file: File) -> Iterator[str]:
    try:
        with dnaio.open(file, open_threads=0) as records:
            yield from map(attrgetter("sequence"), records)
    except (OSError, EOFError, zlib.error, igzip_lib.IsalError) as error:
        raise InputError(f"{file} is missing, cut short or damaged: {error}") from error
    except (dnaio.FileFormatError, dnaio.UnknownFileFormat) as error:
        raise InputError(f"{file} is not sound FASTQ: {error}") from error
