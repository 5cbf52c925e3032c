"""A threshold for each species: the identity that best parts a subject's own samples from those of unrelated people.

The identity is that of the samples' commonest strains, without recombined blocks; by the method popani, it is popANI.
"""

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
_LEAST_SEPARATION = 0.5
# Differences per position that a bin may reach: 1, 2 and 5 times the powers of ten.
_EDGES = np.array([0, *(digit * 10.0**power for power in range(-6, -1) for digit in (1, 2, 5)), 1])
Rates = NDArray[np.float64]


@dataclass(frozen=True)
class Calibration:
    thresholds: pl.DataFrame
    """THRESHOLDS: a row for each genome. Where `threshold` is null, `note` says why."""
    distributions: pl.DataFrame
    """DISTRIBUTIONS: the pairs with an identity of at least `popani_from`, and under `popani_to` unless that is 100."""


def calibrate(genomes: Iterable[GenomeStrains], people: People) -> Calibration:
    """Propose a threshold for each genome, and tabulate the identity of same-subject and of unrelated pairs."""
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
    """The sorted differences per position of same-subject pairs and of unrelated pairs, and the subjects behind the
    first.

    Controls, isolates, mixed samples and samples with no subject are left out. So are those too thin for distances
    of their own: they have their strain's, which only repeat the threshold in use.
    """
    rows = np.array([people.rows[sample] for sample in strains.samples])
    usable = people.has_subject[rows] & ~people.set_aside[rows] & ~strains.mixed & ~strains.stood_in_for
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
    """The threshold's columns of THRESHOLDS, or a note on why the pairs support none."""
    if subjects < _LEAST_SUBJECTS:
        return {"note": f"fewer than {_LEAST_SUBJECTS} subjects have two comparable, unmixed samples"}
    if len(unrelated) < _LEAST_UNRELATED:
        return {"note": f"fewer than {_LEAST_UNRELATED} pairs of samples are from different groups"}

    separation = _separation(own, unrelated)
    if separation.max() < _LEAST_SEPARATION:
        return {"note": "the two distributions overlap too much"}
    cut = _middle_of_widest_gap(own, unrelated, separation)
    return {
        "threshold": round(100 - 100 * cut, 6),
        "same_subject_passing": float(_passing(own, cut)),
        "unrelated_passing": float(_passing(unrelated, cut)),
    }


def _passing(rates: Rates, cuts: Rates | float) -> Rates:
    """The share of the sorted `rates` that each cut would call the same strain."""
    return np.searchsorted(rates, cuts, "right") / len(rates)


def _separation(own: Rates, unrelated: Rates) -> Rates:
    """Youden's index of a cut at each same-subject pair; 0 where the cut would pass too many unrelated pairs.

    A subject whose strain was replaced looks unrelated, and must not draw the cut into the unrelated pairs.
    """
    unrelated_passing = _passing(unrelated, own)
    return np.where(unrelated_passing <= _MOST_UNRELATED_PASSING, _passing(own, own) - unrelated_passing, 0)


def _middle_of_widest_gap(own: Rates, unrelated: Rates, separation: Rates) -> float:
    """The cut that lies furthest from any observed pair, on a log scale, so that a little noise changes no verdict.

    It is sought from the first cut that is nearly the best, to the first unrelated pair after the best.
    """
    nearly_best = separation >= separation.max() - max(_MOST_UNRELATED_PASSING, 1.5 / len(own))
    first = own[np.argmax(nearly_best)]
    last = unrelated[np.searchsorted(unrelated, own[separation.argmax()], "right")]
    steps = np.concatenate([rates[(rates >= first) & (rates <= last)] for rates in (own, unrelated)])
    steps = np.unique(np.maximum(steps, _EDGES[1]))
    if len(steps) < 2:
        return float(first)
    widest = np.argmax(steps[1:] / steps[:-1])
    return float(np.sqrt(steps[widest] * steps[widest + 1]))
