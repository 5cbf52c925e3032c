"""Telling which genome a row of a table means. Tools such as CheckM name a genome by its file alone."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Set
from pathlib import Path, PurePath

from metatrawl.errors import InputError
from metatrawl.genomes.finding import COMMON_NAME, plain_path
from metatrawl.genomes.names import fasta_stem, genome_name
from metatrawl.log import left_out

_Folder = tuple[str, ...]
"""The parts of a path."""


class RowMatcher:
    """Its time grows with the number of genomes and of rows, and not with their product."""

    def __init__(self, files: Mapping[str, Path]) -> None:
        self._called = defaultdict[str, dict[_Folder, set[str]]](dict)
        for genome, file in files.items():
            for name in (genome, fasta_stem(file), file.stem):
                self._called[name].setdefault(_parts(file)[:-1], set()).add(genome)
        self._under = defaultdict[_Folder, set[_Folder]](set)
        self._under_with_part = defaultdict[tuple[_Folder, str], list[_Folder]](list)
        for folder in {_parts(file)[:-1] for file in files.values()}:
            for depth in range(len(folder) + 1):
                self._under[folder[:depth]].add(folder)
                for part in folder[depth:]:
                    self._under_with_part[folder[:depth], part].append(folder)
        self._nearest: dict[tuple[Path, PurePath], Set[_Folder]] = {}

    def genome(self, table: Path, name: str, was_given: bool = True) -> str | None:
        """Of several files with that name, the one whose folder is nearest to the table's, or is named in its path.

        A row that could mean several is an error in a table that `was_given`, and is passed over in any other.
        """
        stem, of_row = fasta_stem(PurePath(name)), PurePath(name).parent
        if not (by_folder := next(filter(None, map(self._called.get, (name, stem, genome_name(name)))), None)):
            return None
        folders = by_folder.keys() & self._nearest_folders(table, of_row)
        if not folders and COMMON_NAME.fullmatch(stem):
            return None  # the table of one sample's folder says nothing of another's bin.1
        if not folders:
            nearness = {folder: _nearness(folder, _parts(table), of_row) for folder in by_folder}
            best = max(nearness.values())
            folders = {folder for folder in by_folder if nearness[folder] == best}
        first, *rivals = sorted(genome for folder in folders for genome in by_folder[folder])
        if not rivals:
            return first
        cause = f"{name} could be {first} or {rivals[0]}. Use those names, or put the table in their folder."
        if was_given:
            raise InputError(f"{table}: {cause}")
        left_out(cause, row_of=table)
        return None

    def _nearest_folders(self, table: Path, of_row: PurePath) -> Set[_Folder]:
        """Those of all the genomes' folders that have the highest `_nearness`."""
        if (key := (table, of_row)) not in self._nearest:
            place = _parts(table)
            depth = next(depth for depth in reversed(range(len(place))) if place[:depth] in self._under)
            above, words = place[:depth], _words((*place[depth:], *of_row.parts))
            named = Counter(folder for word in words for folder in self._under_with_part.get((above, word), ()))
            most = max(named.values(), default=0)
            self._nearest[key] = {folder for folder, count in named.items() if count == most} or self._under[above]
        return self._nearest[key]


def _nearness(folder: _Folder, table: _Folder, of_row: PurePath) -> tuple[int, int]:
    """How many parts of a folder's path are the table's first ones, and how many more it or its row has as words."""
    common = max(depth for depth in range(len(table)) if folder[:depth] == table[:depth])
    words = _words((*table[common:], *of_row.parts))
    return common, sum(part in words for part in folder[common:])


def _words(parts: tuple[str, ...]) -> set[str]:
    """Each stretch of these names that has no letter or digit just before or behind it."""
    return {
        part[start.end() : end.start()]
        for part in parts
        for start in re.finditer(r"^|(?<=[\W_])", part)
        for end in re.finditer(r"$|(?=[\W_])", part)
    }


def _parts(path: Path) -> _Folder:
    return plain_path(path).parts
