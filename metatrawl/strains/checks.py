"""Links that laboratory mistakes explain better than transmission does."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np
import polars as pl

from metatrawl.strains.identity import Identities, Suspicion
from metatrawl.strains.people import Codes, People
from metatrawl.strains.sharing import SampleLinks, SharingTally

CHECKS = pl.Schema(
    dict.fromkeys(("check", "sample_1", "sample_2"), pl.String)
    | {"strains_shared": pl.Int32, "species_comparable": pl.Int32, "genomes": pl.String, "evidence": pl.String}
    | {"names": pl.String}
)
"""`check` is duplicate, swap, replacement, control or neighbour. `genomes` are those shared, `names` their species.

`sample_1` is the control, or the sample whose strains have replaced those of the other's subject.
"""

_COMMON_IN_GROUPS = 3


def find_problems(
    tally: SharingTally, people: People, coverage: pl.DataFrame, species: Mapping[str, str] | None = None
) -> pl.DataFrame:
    """List probable duplicates, swaps and contamination, as rows of CHECKS."""
    mislabelled = Identities(tally, people, coverage).findings()
    plates = _Plates(people, mislabelled)
    rows = []
    for found in (*mislabelled, *plates.controls(tally), *plates.neighbours(tally)):
        pair = found.first, found.second
        counts = int(tally.shared[pair]), int(tally.comparable[pair])
        names, genomes = (people.samples[sample] for sample in pair), tally.shared_genomes(*pair)
        called = "; ".join(species.get(genome, genome) for genome in genomes) if species else ""
        rows.append((found.check, *names, *counts, " ".join(genomes) or None, found.evidence, called or None))
    return pl.DataFrame(rows, CHECKS, orient="row")


@dataclass(frozen=True)
class _Well:
    plate: str | None
    row: int
    column: int

    def around(self) -> Iterator["_Well"]:
        """The eight wells that touch this one."""
        return (_Well(self.plate, self.row + i, self.column + j) for i, j in product((-1, 0, 1), repeat=2) if i or j)


class _Plates:
    """The checks for contamination, which need to know where each sample lay on its plate."""

    def __init__(self, people: People, mislabelled: list[Suspicion]) -> None:
        self._people, self._wells = people, people.metadata["well"].to_list()
        at = defaultdict(list)
        for sample, (plate, well) in enumerate(zip(people.metadata["plate"], self._wells, strict=True)):
            if well and not people.isolate[sample]:
                at[_Well(plate, ord(well[0]), int(well[1:]))].append(sample)
        self._beside = defaultdict[int, set[int]](set)
        for well, samples in at.items():
            for sample in samples:
                self._beside[sample] = {other for near in well.around() for other in at.get(near, ())}
        # A mislabelled sample may really be from the other's subject, whose relatives then share with it rightly.
        self._aliases = defaultdict[int, list[int]](list)
        for found in mislabelled:
            self._aliases[found.first].append(found.second)
            self._aliases[found.second].append(found.first)

    def controls(self, tally: SharingTally) -> Iterator[Suspicion]:
        """Find the samples that share a strain with a negative control, which should have none.

        Adjacent wells come first.
        """
        for control in (self._people.metadata["control"] == "negative").arg_true():
            beside = self._beside[control]
            sharing = np.flatnonzero((tally.shared[control] > 0) & ~self._people.isolate)
            for other in sorted(sharing.tolist(), key=lambda other: other not in beside):
                where = f" in the next well ({self._wells[control]}, {self._wells[other]})" if other in beside else ""
                yield Suspicion("control", control, other, f"A negative control has a strain of a sample{where}.")

    def neighbours(self, tally: SharingTally) -> Iterator[Suspicion]:
        """Find unrelated samples in adjacent wells that share a strain for which a spill is the best explanation."""
        negative = (self._people.metadata["control"] == "negative").fill_null(False).to_numpy()
        for first, second in sorted((a, b) for a, beside in self._beside.items() for b in beside if a < b):
            if not tally.shared[first, second] or negative[[first, second]].any() or self._related(first, second):
                continue
            if any(self._unexplained(links, first, second) for links in tally.links):
                wells = f"{self._wells[first]} and {self._wells[second]}"
                yield Suspicion("neighbour", first, second, f"Unrelated samples in the wells {wells} share a strain.")

    def _related(self, first: int, second: int) -> bool:
        """Whether two samples are of one subject or group, by their own labels or by those they may really have."""
        pairs = product([first, *self._aliases[first]], [second, *self._aliases[second]])
        return any(self._people.related(*pair) for pair in pairs)

    def _unexplained(self, links: SampleLinks, first: int, second: int) -> bool:
        """Whether two samples share this genome's strain, and neither relatives nor its being common explain that.

        Only carriers in wells further off count, because the spill may have reached the near ones too.
        """
        people, ones = self._people, links.partners(first)
        if second not in ones:
            return False
        carriers = np.intersect1d(ones, links.partners(second))
        far = np.setdiff1d(carriers[~people.set_aside[carriers]], [*self._beside[first], *self._beside[second]])
        kin_of_first, kin_of_second = people.related(far, first), people.related(far, second)
        both_have_a_source = kin_of_first.any() and kin_of_second.any()
        return not both_have_a_source and not self._is_common(far[~kin_of_first & ~kin_of_second])

    def _is_common(self, unrelated_carriers: Codes) -> bool:
        """A strain that several unrelated groups carry, in wells elsewhere, is widespread and no sign of a spill."""
        return len(set(self._people.group[unrelated_carriers])) >= _COMMON_IN_GROUPS
