"""What a known sample is made of when it is registered again. None of its reads is dropped unless the user asks."""

from collections.abc import Sequence
from typing import Literal, Protocol, TypeVar

from metatrawl.errors import InputError

KnownReads = Literal["refuse", "append", "replace"]
"""What to do when a sample has reads that the new list leaves out."""


class Input(Protocol):
    """A run, a pair of read files, one read file, an alignment file or an assembly."""

    @property
    def run_accession(self) -> str | None: ...
    @property
    def described(self) -> bool: ...
    @property
    def paths(self) -> Sequence[str]: ...
    @property
    def alignment(self) -> str | None: ...
    @property
    def is_assembly(self) -> bool: ...
    @property
    def sizes(self) -> Sequence[int]: ...
    @property
    def checksums(self) -> Sequence[int]: ...


Row = TypeVar("Row", bound=Input)


def merge_inputs(name: str, new: list[Row], old: list[Row], known_reads: KnownReads) -> list[Row]:
    """Return the reads that a sample has once it is registered again.

    Runs join the runs that a sample has. Files must include those that it has, unless `known_reads` decides.
    """
    if not new or not old:
        return new or old
    if known_reads != "replace" and _kind(new) != _kind(old):
        raise _refusal(
            f"{name} is made of {_kind(old)} ({_listed(old)}), which cannot be joined with {_kind(new)}",
            "Give --replace to use the new reads alone, or give them another sample name",
        )
    if new[0].run_accession:
        return _merge_runs(new, old, keep_old=known_reads != "replace")
    if known_reads == "replace":
        return new
    left_out = [row for row in old if _files_left_out(row, new)]
    if not left_out:
        return new
    if new[0].alignment:
        raise _refusal(
            f"{name} already has {_listed(old)}",
            "Give --replace to use the new file alone, or join the two with samtools merge",
        )
    if new[0].is_assembly:
        raise _refusal(
            f"{name} already has the assembly {_listed(old)}",
            "Give --replace to use the new file, or give it another sample name",
        )
    if known_reads == "refuse":
        files = [path for row in left_out for path in _files_left_out(row, new)]
        raise _refusal(
            f"{name} has reads that the table leaves out: {', '.join(files)}",
            "Give --append to add the table's files to those that its samples have, or --replace to use them alone",
        )
    if split := [row for row in left_out if len(_files_left_out(row, new)) < len(row.paths)]:
        raise _refusal(f"{name} has the mates {_listed(split[:1])}, and the table lists one", "List both or neither")
    return left_out + new


def _merge_runs(new: list[Row], old: list[Row], keep_old: bool) -> list[Row]:
    earlier = {row.run_accession: row for row in old if row.run_accession}
    merged = dict(earlier) if keep_old else {}
    for row in new:
        # A bare accession says nothing against what a table said before.
        merged[row.run_accession or ""] = row if row.described else earlier.get(row.run_accession or "", row)
    return list(merged.values())


def _files_left_out(row: Input, new: Sequence[Input]) -> list[str]:
    """Return those of a row's files that the new list lacks.

    A file is still listed if its path is, as after a correction, or its content, as after a move.

    The file's name alone says nothing: two sequencing runs often name their files alike.
    """
    paths = {path for other in new for path in other.paths}
    contents = {content for other in new for content in _contents(other).values()}
    known = _contents(row)
    empty = {path for path, (size, _) in known.items() if not size}
    return [path for path in row.paths if path not in paths | empty and known.get(path) not in contents]


def _contents(row: Input) -> dict[str, tuple[int, int]]:
    """Return the size and checksum of each file. Files that were missing when they were registered have none."""
    return dict(zip(row.paths, zip(row.sizes, row.checksums, strict=False), strict=False))


def _kind(rows: Sequence[Input]) -> str:
    if rows[0].is_assembly:
        return "an assembly"
    return "archive runs" if rows[0].run_accession else "an alignment file" if rows[0].alignment else "read files"


def _listed(rows: Sequence[Input]) -> str:
    return ", ".join(row.run_accession or " and ".join(row.paths) for row in rows)


def _refusal(cause: str, advice: str) -> InputError:
    return InputError(f"{cause}. Nothing was registered. {advice}.")
