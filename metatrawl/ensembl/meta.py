"""The part of a core database's `meta` table that we read, and what it says of a species."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from metatrawl.errors import InputError

UNKNOWN = "UNKNOWN"

KEYS = {
    "taxon_id": ("species.taxonomy_id", "organism.taxonomy_id"),
    "gca": ("assembly.accession",),
    "production_name": ("species.production_name", "organism.production_name", "organism.ensembl_name"),
    "scientific_name": ("species.scientific_name", "organism.scientific_name"),
}
"""The meta keys of each field, best first."""
FILE_FIELDS = ("taxon_id", "gca", "production_name")

MetaRow = tuple[int, str, str]
"""species_id, meta_key and meta_value. Each species also has a row with an empty key, to show that it exists."""

_LISTED_KEYS = ", ".join(f"'{key}'" for keys in KEYS.values() for key in keys)
_SHOWN_RANGES = 20


def rows_query(dbname: str) -> str:
    table = f"`{dbname.replace('`', '``')}`.meta"
    return (
        f"SELECT species_id, meta_key, meta_value FROM {table} "
        f"WHERE species_id IS NOT NULL AND meta_key IN ({_LISTED_KEYS}) AND meta_value IS NOT NULL "
        f"UNION ALL SELECT DISTINCT species_id, '', '' FROM {table} WHERE species_id IS NOT NULL"
    )


def digests_query(dbnames: Sequence[str]) -> str:
    """For each database, its index and the `digest` of its rows, worked out by the server."""
    text = "CONVERT(CONCAT_WS(' ', species_id, meta_key, meta_value) USING utf8mb4)"
    total = f"COALESCE(SUM(CAST(CONV(LEFT(SHA2({text}, 256), 14), 16, 10) AS UNSIGNED)), 0)"
    return " UNION ALL ".join(
        f"SELECT {index}, {total} FROM ({rows_query(dbname)}) AS wanted" for index, dbname in enumerate(dbnames)
    )


def digest(rows: Iterable[MetaRow]) -> int:
    """A sum of hashes, so the order of the rows does not matter."""
    hashes = (hashlib.sha256(f"{species} {key} {value}".encode()).digest() for species, key, value in rows)
    return sum(int.from_bytes(hashed[:7]) for hashed in hashes)


@dataclass(frozen=True)
class Species:
    """`fields` has those of KEYS that are known, and `gaps` says why each of the others is not."""

    fields: dict[str, str]
    gaps: dict[str, str]

    @property
    def text(self) -> str:
        return "".join(f"{field}={self.fields.get(field, UNKNOWN)}\n" for field in FILE_FIELDS)


class Meta:
    def __init__(self, dbname: str, rows: Iterable[MetaRow]) -> None:
        self._dbname = dbname
        self._values = defaultdict[int, dict[str, set[str]]](dict)
        for species_id, key, value in rows:
            values = self._values[species_id]
            if line := " ".join(value.split()):
                values.setdefault(key.rstrip().lower(), set()).add(line)

    @property
    def is_collection(self) -> bool:
        return len(self._values) > 1

    def species(self, species_id: int) -> Species:
        if species_id not in self._values:
            existing = f"species_id {_ranges(self._values)}" if self._values else "no species"
            raise InputError(f"No metadata found for species_id={species_id} in {self._dbname}. It has {existing}.")
        values, species = self._values[species_id], Species({}, {})
        for field, keys in KEYS.items():
            if not (key := next(filter(values.__contains__, keys), None)):
                species.gaps[field] = f"Missing meta key '{keys[0]}'"
            elif len(values[key]) > 1:
                species.gaps[field] = f"Meta key '{key}' has several values ({', '.join(sorted(values[key]))})"
            else:
                [species.fields[field]] = values[key]
        return species


def _ranges(numbers: Iterable[int]) -> str:
    """Such as "1-250, 252"."""
    present = set(numbers)
    firsts, lasts = (sorted(number for number in present if number + step not in present) for step in (-1, 1))
    ranges = [str(first) if first == last else f"{first}-{last}" for first, last in zip(firsts, lasts, strict=True)]
    return ", ".join(ranges[:_SHOWN_RANGES]) + (" and more" if len(ranges) > _SHOWN_RANGES else "")
