"""Whether groups share more strains within than between. Pairs are not independent, so subjects are permuted."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metatrawl.strains.people import Codes, People
from metatrawl.strains.settings import GroupTests
from metatrawl.strains.sharing import SharingTally, with_bounds

GROUPS = pl.Schema(
    {"column": pl.String, "groups": pl.Int64, "subjects": pl.Int64}
    | {"within_shared": pl.Int64, "within_comparable": pl.Int64, "within_rate": pl.Float64}
    | {"between_shared": pl.Int64, "between_comparable": pl.Int64, "between_rate": pl.Float64}
    | {"p_value": pl.Float64, "permutations": pl.Int64}
)
_UNRESOLVED = pl.Schema({"within_unresolved": pl.Int64, "between_unresolved": pl.Int64, "p_value_high": pl.Float64})
"""These follow, with the bounds of the rates, if any pair has an unresolved species."""
_AT_ONCE = 250


def compare_groups(
    tally: SharingTally, people: People, columns: Sequence[str], permutations: int, seed: int
) -> pl.DataFrame:
    """Test each metadata column for more sharing within its groups than between them, as rows of GROUPS."""
    GroupTests(columns, permutations, seed)  # checks their ranges
    rows = [_compare(tally, people, column, permutations, seed) for column in columns]
    if not tally.has_unresolved:
        return pl.DataFrame(rows, GROUPS)
    table = pl.DataFrame(rows, GROUPS | _UNRESOLVED)
    for side in ("within", "between"):
        table = with_bounds(table, *(f"{side}_{name}" for name in ("rate", "shared", "comparable", "unresolved")))
    is_exact = pl.col("within_unresolved") + pl.col("between_unresolved") == 0
    return table.with_columns(p_value=pl.when(is_exact).then("p_value"), p_value_high="p_value")


def _compare(tally: SharingTally, people: People, column: str, permutations: int, seed: int) -> dict[str, object]:
    """Test one column. The subjects' own column gets rates but no p-value, since subjects are what is permuted."""
    values = people.codes(column)
    used = np.flatnonzero((values >= 0) & ~people.set_aside & tally.held().any(axis=1))
    # A unit is a subject's samples of one value: the whole subject, unless the column varies within it.
    units, unit_of = np.unique(np.column_stack([people.subject[used], values[used]]), axis=0, return_inverse=True)
    subjects, groups = units.T
    layers = [tally.shared, tally.comparable, *([tally.unresolved] if tally.has_unresolved else [])]
    counts = np.stack([_by_unit(each, used, unit_of, len(units)) for each in layers])
    by_subject = people.column(column).name == people.subject_names.name
    if by_subject:
        within = np.trace(counts, axis1=1, axis2=2, dtype=np.float64) / 2
    else:
        _leave_out_pairs_of_one_subject(counts, subjects)
        within = _within(counts, groups, np.arange(len(units))[None])[:, 0]
    total = counts.sum(axis=(1, 2), dtype=np.float64) / 2
    row: dict[str, object] = {"column": people.column(column).name, "groups": len(set(groups))}
    row["subjects"] = len(set(subjects))
    for side, (shared, comparable, *unresolved) in (("within", within), ("between", total - within)):
        row |= {f"{side}_shared": int(shared), f"{side}_comparable": int(comparable)}
        row[f"{side}_unresolved"] = int(sum(unresolved))
        row[f"{side}_rate"] = shared / comparable if comparable else None
    if by_subject or not 0 < within[1:].sum() < total[1:].sum():
        return row
    rng, observed, as_high = np.random.default_rng(seed), _excess(within, total, high=False), 0
    for done in range(0, permutations, _AT_ONCE):
        orders = _permuted(subjects, min(_AT_ONCE, permutations - done), rng)
        as_high += int(np.count_nonzero(_excess(_within(counts, groups, orders), total, high=True) >= observed - 1e-12))
    return row | {"p_value": (as_high + 1) / (permutations + 1), "permutations": permutations}


def _leave_out_pairs_of_one_subject(counts: NDArray[np.float32], subjects: Codes) -> None:
    """A person's likeness to themselves is no evidence for a group."""
    counts[:, subjects[:, None] == subjects] = 0


def _by_unit(counts: NDArray[np.uint16], used: Codes, unit_of: Codes, units: int) -> NDArray[np.float32]:
    """Sum a square of counts by sample into a square by unit."""
    sums = np.zeros((units, units), np.float32)
    for sample, unit in zip(used, unit_of, strict=True):
        sums[unit] += np.bincount(unit_of, counts[sample].take(used), units)
    return sums


def _excess(within: NDArray[np.float64], total: NDArray[np.float64], *, high: bool) -> NDArray[np.float64]:
    """The test's statistic: the sharing rate within groups, minus that between them.

    Unresolved species make it a range. The low end of the observed one is set against the `high` end of the permuted
    ones, so that the p-value is the greatest that they allow.
    """
    return _rate(within, high=high) - _rate((total - within.T).T, high=not high)


def _rate(counts: NDArray[np.float64], *, high: bool) -> NDArray[np.float64]:
    shared, comparable, unresolved = counts[0], counts[1], counts[2:].sum(axis=0)
    return (shared + high * unresolved) / np.maximum(comparable + unresolved, 1)


def _permuted(subjects: Codes, count: int, rng: np.random.Generator) -> Codes:
    """Draw `count` permutations, each a row that says which unit takes each place.

    Subjects with equally many units trade places whole, which keeps the dependence between a subject's samples.
    """
    _, starts, sizes = np.unique(subjects, return_index=True, return_counts=True)
    orders = np.empty((count, len(subjects)), np.int64)
    for size in np.unique(sizes):
        first = starts[sizes == size]
        traded = rng.permuted(np.tile(first, (count, 1)), axis=1)[..., None] + np.arange(size)
        orders[:, first[:, None] + np.arange(size)] = rng.permuted(traded, axis=2)
    return orders


def _within(counts: NDArray[np.float32], groups: Codes, orders: Codes) -> NDArray[np.float64]:
    """(layers, orders): the sums of `counts` over the pairs of one group, with the units placed as orders say."""
    sums, units = np.zeros((len(counts), len(orders))), len(groups)
    small = np.bincount(groups)[groups] * 16 <= units
    for group in np.unique(groups[~small]):
        members = np.zeros((units, len(orders)), np.float32)
        members[orders[:, groups == group].T, np.arange(len(orders))] = 1
        sums += (counts @ members * members).sum(axis=1, dtype=np.float64) / 2
    # Looking up the pairs of small groups is quicker than a product for each. Sorted, partners lie `step` apart.
    places, flat = np.flatnonzero(small)[np.argsort(groups[small], kind="stable")], counts.reshape(len(counts), -1)
    for step in range(1, np.bincount(groups[small]).max(initial=0)):
        paired = groups[places[step:]] == groups[places[:-step]]
        cells = orders[:, places[step:][paired]] * units + orders[:, places[:-step][paired]]
        sums += flat.take(cells, axis=1).sum(axis=2, dtype=np.float64)
    return sums
