"""Strains shared over species comparable, for every pair of samples."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metatrawl.strains.compositions import Composition
from metatrawl.strains.genome import GenomeStrains
from metatrawl.strains.species import SpeciesStrains
from metatrawl.strains.verdicts import INSUFFICIENT, is_shared

SHARING = pl.Schema(
    dict.fromkeys(("sample_1", "sample_2"), pl.String)
    | {"strains_shared": pl.Int32, "species_comparable": pl.Int32, "sharing_rate": pl.Float64}
)
"""If any pair has an unresolved species, `species_unresolved`, `sharing_rate_low` and `sharing_rate_high` follow."""
_ROWS_PER_FRAME = 256


@dataclass(frozen=True, eq=False)
class SampleLinks:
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
    """Counts of species for every pair of samples, as (samples, samples) arrays.

    `shared` counts the verdicts `same` and `probable`, and `comparable` counts those and `different`. `unresolved`
    counts the species that both samples hold, but on copies that could not be compared.
    """

    def __init__(
        self, samples: list[str], species: Iterable[GenomeStrains | SpeciesStrains], isolates: Collection[str] = ()
    ) -> None:
        self._isolates = list(isolates)
        self.samples, self.links, self.compositions = samples, list[SampleLinks](), list[Composition]()
        self.shared, self.comparable = np.zeros((2, len(samples), len(samples)), np.uint16)
        self.unresolved, self.has_unresolved = np.zeros(self.shared.shape, np.uint16), False
        places = {sample: row for row, sample in enumerate(samples)}
        for each in species:
            strains = each.strains if isinstance(each, SpeciesStrains) else each
            rows, same = np.array([places[sample] for sample in strains.samples]), is_shared(strains.verdicts)
            self.shared[np.ix_(rows, rows)] += same
            self.comparable[np.ix_(rows, rows)] += strains.verdicts != INSUFFICIENT
            if isinstance(each, SpeciesStrains) and each.unresolved.any():
                self.unresolved[np.ix_(rows, rows)] += each.unresolved
                self.has_unresolved = True
            self.links.append(SampleLinks(strains.genome, rows, np.packbits(same, axis=1)))
            self.compositions.append(Composition.of(strains.sample_strains(), places))

    def held(self, rows: slice = slice(None)) -> NDArray[np.uint16]:
        """The species that are comparable or unresolved."""
        return self.comparable[rows] + self.unresolved[rows] if self.has_unresolved else self.comparable[rows]

    def shared_genomes(self, first: int, second: int) -> list[str]:
        return [links.genome for links in self.links if second in links.partners(first)]

    def frames(self) -> Iterator[pl.DataFrame]:
        """The rows of SHARING for the pairs with a comparable or unresolved species, a bounded number at a time.

        A pair with an isolate has no rate: it is 0 or 1 by one species, and would skew any mean of rates.
        """
        with_isolate = pl.any_horizontal(pl.col("sample_1", "sample_2").is_in(self._isolates))
        names = pl.Series(self.samples, dtype=pl.String)
        for start in range(0, len(names) or 1, _ROWS_PER_FRAME):
            first, second = np.nonzero(np.triu(self.held(slice(start, start + _ROWS_PER_FRAME)), start + 1))
            first += start
            shared, comparable = (counts[first, second].astype(np.int32) for counts in (self.shared, self.comparable))
            columns = [
                names.gather(first),
                names.gather(second),
                shared,
                comparable,
                shared / np.maximum(comparable, 1),
            ]
            frame = pl.DataFrame(dict(zip(SHARING, columns, strict=True)), SHARING)
            if self.has_unresolved:
                frame = frame.with_columns(species_unresolved=self.unresolved[first, second].astype(np.int32))
                frame = with_bounds(frame, "sharing_rate", "strains_shared", "species_comparable", "species_unresolved")
            rates = (name for name in frame.columns if name.startswith("sharing_rate"))
            yield frame.with_columns(pl.when(~with_isolate).then(name) for name in rates)


def with_bounds(table: pl.DataFrame, rate: str, shared: str, comparable: str, unresolved: str) -> pl.DataFrame:
    """Withhold the rates that have unresolved species, and add what each is if none of those is shared, or all are."""
    held = (pl.col(comparable) + pl.col(unresolved)).replace(0, None)
    return table.with_columns(
        pl.when(pl.col(unresolved) == 0).then(rate).alias(rate),
        (pl.col(shared) / held).alias(f"{rate}_low"),
        ((pl.col(shared) + pl.col(unresolved)) / held).alias(f"{rate}_high"),
    )
