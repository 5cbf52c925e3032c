"""Strains shared over species comparable, for every pair of samples."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metatrawl.strains.compositions import Composition
from metatrawl.strains.genome import GenomeStrains
from metatrawl.strains.verdicts import INSUFFICIENT, is_shared

SHARING = pl.Schema(
    dict.fromkeys(("sample_1", "sample_2"), pl.String)
    | {"strains_shared": pl.Int32, "species_comparable": pl.Int32, "sharing_rate": pl.Float64}
)
_ROWS_PER_FRAME = 256


@dataclass(frozen=True, eq=False)
class Links:
    """One genome's pairs that share a strain, at a bit each. Samples are rows of the metadata."""

    genome: str
    rows: NDArray[np.int64]
    bits: NDArray[np.uint8]

    def partners(self, sample: int) -> NDArray[np.int64]:
        """The samples that have a strain of this genome in common with `sample`."""
        place = np.searchsorted(self.rows, sample)
        if place == len(self.rows) or self.rows[place] != sample:
            return self.rows[:0]
        return self.rows[np.unpackbits(self.bits[place], count=len(self.rows)).view(bool)]


class SharingTally:
    """Counts of genomes for every pair of samples, as (samples, samples) arrays.

    `shared` counts the verdicts `same` and `probable`, and `comparable` counts those and `different`.
    """

    def __init__(self, samples: list[str], genomes: Iterable[GenomeStrains], isolates: Collection[str] = ()) -> None:
        self._isolates = list(isolates)
        self.samples, self.links, self.compositions = samples, list[Links](), list[Composition]()
        self.shared, self.comparable = np.zeros((2, len(samples), len(samples)), np.uint16)
        places = {sample: row for row, sample in enumerate(samples)}
        for strains in genomes:
            rows, same = np.array([places[sample] for sample in strains.samples]), is_shared(strains.verdicts)
            self.shared[np.ix_(rows, rows)] += same
            self.comparable[np.ix_(rows, rows)] += strains.verdicts != INSUFFICIENT
            self.links.append(Links(strains.genome, rows, np.packbits(same, axis=1)))
            self.compositions.append(Composition.of(strains.sample_strains(), places))

    def shared_genomes(self, first: int, second: int) -> list[str]:
        return [links.genome for links in self.links if second in links.partners(first)]

    def frames(self) -> Iterator[pl.DataFrame]:
        """The rows of SHARING for the pairs with a comparable species, a bounded number at a time.

        A pair with an isolate has no rate: it is 0 or 1 by one species, and would skew any mean of rates.
        """
        with_isolate = pl.any_horizontal(pl.col("sample_1", "sample_2").is_in(self._isolates))
        names = pl.Series(self.samples, dtype=pl.String)
        for start in range(0, len(names) or 1, _ROWS_PER_FRAME):
            first, second = np.nonzero(np.triu(self.comparable[start : start + _ROWS_PER_FRAME], start + 1))
            first += start
            shared, comparable = (counts[first, second].astype(np.int32) for counts in (self.shared, self.comparable))
            columns = [names.gather(first), names.gather(second), shared, comparable, shared / comparable]
            frame = pl.DataFrame(dict(zip(SHARING, columns, strict=True)), SHARING)
            yield frame.with_columns(pl.when(~with_isolate).then("sharing_rate"))
