"""Lineages as GTDB writes them: d__Bacteria;p__Bacteroidota;...;g__Bacteroides;s__Bacteroides fragilis."""

import re

UNCLASSIFIED = ""
"""The lineage of a genome that a table lists, but could not place."""

_RANK = re.compile(r"[a-z]__.*")
_UNPLACED = re.compile(r"(?:unclassified ?(bacteria|archaea)?|n/?a|none|)", re.IGNORECASE)


def parse_lineage(cell: str) -> str | None:
    """A table's cell as a lineage, or None if it is not one."""
    if unplaced := _UNPLACED.fullmatch(cell):
        return f"d__{unplaced[1].capitalize()}" if unplaced[1] else UNCLASSIFIED
    ranks = [rank.strip() for rank in cell.strip("; ").split(";")]
    return ";".join(ranks) if cell.isprintable() and all(map(_RANK.fullmatch, ranks)) else None


def species_name(lineage: str) -> str | None:
    """The species, or else the lowest rank that has a name, with "sp.". A domain alone says too little."""
    taxa = dict(rank.split("__", 1) for rank in lineage.split(";") if rank)
    return taxa.get("s") or next((f"{taxa[rank]} sp." for rank in "gfocp" if taxa.get(rank)), None)
