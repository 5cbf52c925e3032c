"""A threshold for each species: the popANI that best parts a subject's own samples from those of unrelated people."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metatrawl.strains.genome import GenomeStrains
from metatrawl.strains.people import People

THRESHOLDS = pl.Schema(
    {"genome": pl.String, "threshold": pl.Float64, "subjects": pl.Int64}
    | {"same_subject_pairs": pl.Int64, "unrelated_pairs": pl.Int64}
    | {"same_subject_passing": pl.Float64, "unrelated_passing": pl.Float64, "note": pl.String}
)
DISTRIBUTIONS = pl.Schema(
    {"genome": pl.String, "popani_from": pl.Float64, "popani_to": pl.Float64}
    | {"same_subject_pairs": pl.Int64, "unrelated_pairs": pl.Int64}
)

_LEAST_SUBJECTS, _LEAST_UNRELATED, _MOST_UNRELATED_PASSING = 5, 20, 0.05
# Differences per position that a bin may reach: 1, 2 and 5 times the powers of ten.
_EDGES = np.array([0, *(digit * 10.0**power for power in range(-6, -1) for digit in (1, 2, 5)), 1])
Rates = NDArray[np.float64]


@dataclass(frozen=True)
class Calibration:
    thresholds: pl.DataFrame
    """THRESHOLDS: a row for each genome. Where `threshold` is null, `note` says why."""
    distributions: pl.DataFrame
    """DISTRIBUTIONS: the pairs with a popANI of at least `popani_from`, and under `popani_to` unless that is 100."""


def calibrate(genomes: Iterable[GenomeStrains], people: People) -> Calibration:
    rows, bins, ani = [], [DISTRIBUTIONS.to_frame()], np.round(100 - 100 * _EDGES, 6)
    for strains in genomes:
        own, unrelated, subjects = _rates(strains, people)
        row = {"genome": strains.genome, "subjects": subjects}
        row |= {"same_subject_pairs": len(own), "unrelated_pairs": len(unrelated)}
        rows.append(row | _propose(own, unrelated, subjects))
        counts = [np.diff(np.searchsorted(rates, _EDGES[1:], "right"), prepend=0) for rates in (own, unrelated)]
        columns = [[strains.genome] * (len(ani) - 1), ani[1:], ani[:-1], *counts]
        bins.append(pl.DataFrame(dict(zip(DISTRIBUTIONS, columns, strict=True)), DISTRIBUTIONS))
    return Calibration(pl.DataFrame(rows, THRESHOLDS), pl.concat(bins))


def _rates(strains: GenomeStrains, people: People) -> tuple[Rates, Rates, int]:
    """Sorted differences per position of both kinds of pair, and how many subjects have the first kind."""
    rows = np.array([people.rows[sample] for sample in strains.samples])
    usable = people.has_subject[rows] & ~people.control[rows] & ~strains.mixed
    own, unrelated, subjects = [np.empty(0)], [np.empty(0)], set()
    for sample in np.flatnonzero(usable).tolist():
        rates = strains.distances(sample, strains.least_positions)[:sample]
        known = usable[:sample] & ~np.isnan(rates)
        own.append(rates[known & (people.subject[rows[:sample]] == people.subject[rows[sample]])])
        unrelated.append(rates[known & ~people.related(rows[:sample], rows[sample])])
        if len(own[-1]):
            subjects.add(people.subject[rows[sample]])
    return np.sort(np.concatenate(own)), np.sort(np.concatenate(unrelated)), len(subjects)


def _propose(own: Rates, unrelated: Rates, subjects: int) -> dict[str, object]:
    """The best Youden's index that passes few unrelated pairs, moved to the middle of the widest gap near it."""
    if subjects < _LEAST_SUBJECTS:
        return {"note": f"fewer than {_LEAST_SUBJECTS} subjects have two comparable, unmixed samples"}
    if len(unrelated) < _LEAST_UNRELATED:
        return {"note": f"fewer than {_LEAST_UNRELATED} pairs of samples are from different groups"}

    def passing(rates: Rates, cuts: Rates | float) -> Rates:
        return np.searchsorted(rates, cuts, "right") / len(rates)

    # A subject whose strain was replaced looks unrelated, and must not draw the cut into the unrelated pairs.
    gain = np.where(passing(unrelated, own) <= _MOST_UNRELATED_PASSING, passing(own, own) - passing(unrelated, own), 0)
    if gain.max() < 0.5:
        return {"note": "the two distributions overlap too much"}
    # From the first cut that is nearly the best, to the first unrelated pair after the best.
    cut = own[np.argmax(gain >= gain.max() - max(_MOST_UNRELATED_PASSING, 1.5 / len(own)))]
    last = unrelated[np.searchsorted(unrelated, own[gain.argmax()], "right")]
    steps = np.concatenate([rates[(rates >= cut) & (rates <= last)] for rates in (own, unrelated)])
    steps = np.unique(np.maximum(steps, _EDGES[1]))
    if len(steps) > 1:
        widest = np.argmax(steps[1:] / steps[:-1])
        cut = np.sqrt(steps[widest] * steps[widest + 1])
    return {
        "threshold": round(100 - 100 * float(cut), 6),
        "same_subject_passing": float(passing(own, cut)),
        "unrelated_passing": float(passing(unrelated, cut)),
    }
