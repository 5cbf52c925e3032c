"""The analyses across genomes that a report shows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from metatrawl.report.samples import own_name, shown_columns
from metatrawl.strains.calibration import Calibration
from metatrawl.strains.permutation import GROUPS
from metatrawl.strains.settings import PERMUTATIONS
from metatrawl.strains.study import Strains

MOST_PAIRS = 1000

# A permutation takes time by the square of the subjects, so a large study gets fewer, and tests only what is asked.
_LARGE_STUDY, _FEWER_PERMUTATIONS = 1000, 999
_MOST_COLUMNS = 12


@dataclass(frozen=True)
class Sharing:
    groups: pl.DataFrame
    """The columns of GROUPS, and whether the column was `asked` for."""
    closest: pl.DataFrame
    sharing_pairs: int
    comparable_pairs: int
    checks: pl.DataFrame
    calibration: Calibration | None
    """None unless some subject has several samples."""
    same_species: pl.DataFrame
    """The genomes that are copies of one species. The next three count such a species once."""
    species: int
    species_shared: int
    shared_by_sample: pl.Series
    """For each sample, the species in which it shares a strain."""
    unresolved_pairs: int

    @classmethod
    def of(cls, strains: Strains, by: tuple[str, ...]) -> Self:
        tally, kept, sharing, comparable = strains.tally, [], 0, 0
        for frame in tally.frames():
            shared = frame.filter(pl.col("strains_shared") > 0)
            sharing, comparable = sharing + len(shared), comparable + int((frame["species_comparable"] > 0).sum())
            kept.append(_closest(shared))
        calibration = strains.calibrate() if strains.people.subject_names.drop_nulls().is_duplicated().any() else None
        by_sample = np.zeros(len(tally.samples), np.int64)
        for links in tally.links:
            by_sample[links.rows] += links.bits.any(axis=1)
        return cls(
            _groups(strains, by),
            _closest(pl.concat(kept)),
            sharing,
            comparable,
            strains.checks(),
            calibration,
            same_species=strains.same_species(),
            species=len(tally.links),
            species_shared=sum(bool(links.bits.any()) for links in tally.links),
            shared_by_sample=pl.Series(by_sample),
            unresolved_pairs=int(np.count_nonzero(tally.unresolved)) // 2 if tally.has_unresolved else 0,
        )


def _closest(pairs: pl.DataFrame) -> pl.DataFrame:
    return pairs.sort("strains_shared", "sharing_rate", descending=True, nulls_last=True, maintain_order=True).head(
        MOST_PAIRS
    )


def _groups(strains: Strains, by: tuple[str, ...]) -> pl.DataFrame:
    """Test the columns that were asked for and, in a small study, every other one that groups the samples in
    a new way.
    """
    people, settings = strains.people, strains.settings
    subject = people.subject_names.name
    asked = [*(own_name(people, name) for name in (settings.group_column, *by)), subject]
    large = len(people.samples) > _LARGE_STUDY
    others = [] if large else [name for name in shown_columns(people) if name not in ("well", "control")]
    # The test knows the subjects' column only by the name that the settings give it.
    names = dict.fromkeys(subject if name == own_name(people, subject) else name for name in asked + others)
    columns, groupings = [], set()
    for name in names:
        # One date in two spellings is one test.
        grouping = _grouping(people.metadata[name])
        if _has_groups(people.metadata[name]) and (name in asked or grouping not in groupings):
            columns.append(name)
            groupings.add(grouping)
    columns = columns[: max(_MOST_COLUMNS, len(asked))]
    tests = GROUPS.to_frame()
    if columns:
        tests = strains.sharing_by(*columns, permutations=_FEWER_PERMUTATIONS if large else PERMUTATIONS)
    rate = "rate_low" if "within_rate_low" in tests else "rate"  # a withheld rate still has its bounds
    return tests.drop_nulls([f"within_{rate}", f"between_{rate}"]).with_columns(asked=pl.col("column").is_in(asked))


def _grouping(values: pl.Series) -> tuple[int | None, ...]:
    """A key that is equal for columns that group the samples alike: for each sample, the first that has its value."""
    first = dict[str, int]()
    return tuple(value and first.setdefault(value, row) for row, value in enumerate(values))


def _has_groups(values: pl.Series) -> bool:
    return 1 < values.drop_nulls().n_unique() < values.count()
