"""Imported genome, gene and Sylph tables, brought to the catalog's columns."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from statistics import fmean
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from metatrawl.errors import InputError
from metatrawl.genomes.names import genome_name
from metatrawl.io.tables import read_table

ValuesByColumn = Mapping[str, "list[Any] | pa.ChunkedArray"]

NO_GENOME = "NA"
_MISSING = {"", "na", "n/a", "null", "none"}
_ALIKE = {
    pa.string(): (pa.null(), pa.string(), pa.large_string()),
    pa.float64(): (pa.null(), pa.float64(), pa.float32()),
    pa.int64(): (pa.null(), pa.int64(), pa.int32(), pa.uint32()),
}
_SYLPH_ALIASES = {
    "genome": ["Genome_file", "accession"],
    "abundance": ["relative_abundance", "Taxonomic_abundance"],
}


def read_statistics(path: Path, schema: pa.Schema, key: str, gene_info: Path | None = None) -> pa.Table:
    """Read genome statistics (key `genome`) or gene statistics (key `gene`), from Parquet or text."""
    others = [name for name in schema.names if name != key]
    if key == "gene":
        columns = _read_named_genes(path, others, gene_info)
    elif any(_cells((columns := _read_columns(path, [key], [*others, "gene_id"])).get("gene_id", []))):
        raise InputError(f"{path} holds ZipStrain 2's statistics of genes, not of genomes")
    try:
        table = typed_statistics(columns, schema)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if len(table) and all(table[name].null_count == len(table) for name in ("coverage", "breadth", "ber")):
        raise InputError(f"{path} has no coverage, breadth or ber, so it is not a table of {key} statistics")
    keys = Counter(zip(table["genome"].to_pylist(), table[key].to_pylist(), strict=True))
    if len(keys) < len(table):
        raise InputError(f"{path} has more than one row for {keys.most_common(1)[0][0][1]}; give one sample's table")
    return table


def _read_named_genes(path: Path, others: Sequence[str], gene_info: Path | None) -> ValuesByColumn:
    """ZipStrain 1 names each gene in its statistics. ZipStrain 2 has a `gene_id` there, and the names apart."""
    try:
        return _read_columns(path, ["gene"], others)
    except InputError as without_names:
        try:
            columns = _read_columns(path, ["gene_id"], others)
        except InputError:
            raise without_names from None
    return {**columns, "gene": _gene_names(path, columns["gene_id"], gene_info)}


def _gene_names(path: Path, ids: Any, gene_info: Path | None) -> "list[str] | pa.ChunkedArray":
    if not len(ids):
        return []
    if gene_info is None:
        raise InputError(
            f"{path} holds ZipStrain 2's gene statistics, which number genes but do not name them. Give its "
            "gene_info.parquet as --gene-info-file or in the manifest's column gene_info_file, or leave the table out."
        )
    catalog = _read_columns(gene_info, ["gene_id", "gene"], [])
    # Compared as text: the numbers have 64 bits, and would not survive as floats.
    wanted, known, names = (_as_text(values) for values in (ids, catalog["gene_id"], catalog["gene"]))
    rows = pc.index_in(wanted, value_set=known)
    if rows.null_count:
        missing = wanted.filter(rows.is_null())[0]
        raise InputError(f"{gene_info} lacks the gene_id {missing} of {path}; give the one that was made with it")
    return names.take(rows)


def _as_text(values: Any) -> pa.ChunkedArray:
    return (pa.chunked_array([values], pa.string()) if isinstance(values, list) else values).cast(pa.string())


def typed_statistics(columns: ValuesByColumn, schema: pa.Schema) -> pa.Table:
    """Give columns the schema's types. What is absent or not finite is null: an infinite BER passes every filter."""
    height = len(next(iter(columns.values())))
    return pa.table([_typed(field, columns.get(field.name, pa.nulls(height))) for field in schema], schema=schema)


def _typed(field: pa.Field, values: Any) -> Any:
    """Convert one column. A sample may have a million genes, so this goes cell by cell only if it must."""
    absent = NO_GENOME if field.name in ("genome", "gene") else None
    if not isinstance(values, list) and values.type in _ALIKE.get(field.type, ()):
        values = values.cast(field.type)
        usable = pc.not_equal(values, "") if field.type == pa.string() else pc.is_finite(values)
        return pc.if_else(usable.fill_null(False), values, pa.scalar(absent, field.type))
    if field.type == pa.string():
        return [absent if value in (None, "") else str(value) for value in _cells(values)]
    return [_number(field.name, value, whole=pa.types.is_integer(field.type)) for value in _cells(values)]


def _cells(values: Any) -> list[Any]:
    return values if isinstance(values, list) else values.to_pylist()


def read_abundances(path: Path, schema: pa.Schema, genomes: Collection[str]) -> pa.Table:
    columns = _read_columns(path, ["genome", "abundance"], [], _SYLPH_ALIASES)
    try:
        return abundance_table(zip(*map(_cells, columns.values()), strict=True), schema, genomes)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def abundance_table(rows: Iterable[tuple[Any, Any]], schema: pa.Schema, genomes: Collection[str]) -> pa.Table:
    """Make a table with one row for each genome, named as in `genomes`.

    Sylph repeats a genome when it takes a run's files for several samples. Each row is then an estimate of the
    same percentage, so they are averaged.
    """
    found = defaultdict(list)
    for name, abundance in rows:
        if name is not None:
            found[_genome_name(str(name), genomes)].append(_number("abundance", abundance, whole=False))
    known = {genome: [value for value in values if value is not None] for genome, values in found.items()}
    means = [fmean(values) if values else None for values in known.values()]
    return pa.table({"genome": list(known), "accession": list(known), "abundance": means}, schema=schema)


def _genome_name(text: str, genomes: Collection[str]) -> str:
    file = PurePosixPath(text)
    return next((name for name in (text, file.name, file.stem) if name in genomes), genome_name(text))


def _number(column: str, value: Any, *, whole: bool) -> float | int | None:
    if value is None or (isinstance(value, str) and value.casefold() in _MISSING):
        return None
    try:
        number = float(value)
    except (TypeError, ValueError):
        raise InputError(f"{column} is {value!r}, which is not a plain number like 1234.5") from None
    if not math.isfinite(number):
        return None
    if whole and not (number.is_integer() and abs(number) < 2**63):
        raise InputError(f"{column} is {value!r}, which is not a whole number")
    return int(number) if whole else number


def _read_columns(
    path: Path, required: Sequence[str], optional: Sequence[str], aliases: Mapping[str, Sequence[str]] | None = None
) -> ValuesByColumn:
    with path.open("rb") as file:
        magic = file.read(4)
    if magic != b"PAR1":
        # Sylph leaves an empty file when it finds nothing.
        rows = read_table(path, required, optional, aliases, may_be_empty=["abundance"]) if magic else []
        return {name: [row[name] for row in rows] for name in (*required, *optional)}
    try:
        with pq.ParquetFile(path) as parquet:
            table = parquet.read(use_threads=False)
            table.validate(full=True)
        stored = dict(zip(table.column_names, table.columns, strict=True))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is cut short or damaged: {error}") from error
    columns = {}
    for name in (*required, *optional):
        if spelling := next((s for s in (name, *(aliases or {}).get(name, ())) if s in stored), None):
            columns[name] = stored[spelling]
        elif name in required:
            raise InputError(f"{path} has no {name} column")
    return columns
