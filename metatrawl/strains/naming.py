"""Adding the genomes' names to tables."""

from collections.abc import Mapping

import polars as pl


def with_names(table: pl.DataFrame, names: Mapping[str, str]) -> pl.DataFrame:
    """Give a table that has the column `genome` a last column, `name`. It is null for a genome that has none."""
    genomes = table["genome"]
    if genomes.is_empty() or genomes.eq_missing(genomes[0]).all():  # so are the large tables of pairs
        return table.with_columns(name=pl.lit(None if genomes.is_empty() else names.get(genomes[0]), pl.String))
    return table.with_columns(name=genomes.replace_strict(dict(names), default=None, return_dtype=pl.String))
