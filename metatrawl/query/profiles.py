"""Position rows, decoded from the store one genome of one sample at a time."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from metatrawl.errors import DamagedFileError, ProfileCountsUnavailableError
from metatrawl.genomes.reference import BASES, UNKNOWN
from metatrawl.project.profiles import GenomeProfile, genome_profiles
from metatrawl.query.base import Query, Scan
from metatrawl.query.positions import Positions, require_counts
from metatrawl.query.scope import Scope


def profile_query(scope: Scope, raw: bool) -> Query:
    return Query(partial(_schema, scope), partial(_batches, scope, raw))


def _profiles(scope: Scope) -> list[GenomeProfile]:
    with scope.project.read() as connection:
        return genome_profiles(connection, genome=scope.genome, sample_id=scope.sample_id)


def _schema(scope: Scope) -> pl.Schema:
    """Return the columns. Counts have upstream's 16 bits, unless a sample is too deep for that."""
    deep = any(profile.stored.max_depth > np.iinfo(np.uint16).max for profile in _profiles(scope))
    place = {"sample_id": pl.String(), "chrom": pl.String(), "pos": pl.Int64(), "genome": pl.String()}
    counts = dict.fromkeys(BASES, pl.UInt32() if deep else pl.UInt16())
    return pl.Schema(place | counts | {"ref_base_bitmask": pl.UInt8()})


def _batches(scope: Scope, raw: bool, scan: Scan) -> Iterator[pl.DataFrame]:
    if not (profiles := _profiles(scope)):
        scope.warn_of_unknown_names()
        return
    parts = pl.DataFrame({"sample_id": [p.sample_id for p in profiles], "genome": [p.stored.genome for p in profiles]})
    parts = scope.with_files(scan.prune(parts.with_row_index("_index")))
    wanted = [profiles[index] for index in parts["_index"]]
    for profile in wanted:
        require_counts(profile.sample_id, profile.provenance)
        if raw and profile.provenance.counts_kind != "raw":
            raise ProfileCountsUnavailableError(
                f"{profile.sample_id} was imported without errors, so has no raw counts"
            )
    for profile in wanted:
        if (positions := _decode(scope, profile, raw)) is not None:
            yield from _frames(profile, positions, scan.schema)


def _decode(scope: Scope, profile: GenomeProfile, raw: bool) -> Positions | None:
    try:
        stored = scope.project.store.counts(profile.file, profile.stored)
    except DamagedFileError:
        # The catalog is not held during a query, so a sync may have replaced the sample since it was listed.
        now = _profiles(replace(scope, sample_id=profile.sample_id, genome=profile.stored.genome))
        if now == [profile]:
            raise
        return _decode(scope, now[0], raw) if now else None
    return Positions.of(stored, None if raw else profile.provenance.error_model)


def _frames(profile: GenomeProfile, positions: Positions, schema: pl.Schema) -> Iterator[pl.DataFrame]:
    reference = positions.counts.reference
    scaffolds = pl.Series(reference.scaffolds)
    constants: dict[str, str | None] = {"sample_id": profile.sample_id, "genome": profile.stored.genome}
    if reference.partial and reference.bases.min() == UNKNOWN:
        constants["ref_base_bitmask"] = None

    def column(rows: Positions, name: str) -> pl.Series | pl.Expr:
        if name in constants:
            return pl.lit(constants[name], schema[name])
        if name == "chrom":
            first, last = reference.locate(rows.cells[[0, -1]])[0]
            return pl.lit(reference.scaffolds[first]) if first == last else scaffolds.gather(rows.scaffolds())
        if name == "pos":
            return pl.Series(rows.pos())
        if name == "ref_base_bitmask":
            return pl.Series(rows.ref_base_bitmask())
        # Narrowed by the query, which fails rather than wraps, unless all counts are known to fit.
        narrow = schema[name] == pl.UInt16 and profile.stored.max_depth <= np.iinfo(np.uint16).max
        return pl.Series(rows.base_counts(BASES.index(name), np.uint16 if narrow else np.uint32))

    for rows in positions.windows(0, len(reference.bases)):
        # Polars keeps a literal as one value until something needs it spelt out.
        yield pl.DataFrame(height=len(rows)).with_columns(**{name: column(rows, name) for name in schema})
