"""Whether a sample's reads are those that its profile was made from.

A fingerprint is `SIZE:CHECKSUM OF THE ENDS:CHECKSUM OF ALL`. Registering, and 2.0.0, know only the first two parts.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

from metatrawl.archives.runs import ArchiveRuns
from metatrawl.changes.seen import SeenFiles
from metatrawl.errors import ToolError
from metatrawl.io.fingerprints import checksum_of_all, checksum_of_ends
from metatrawl.project.inputs import Profiled, RegisteredFiles
from metatrawl.project.runs import Sample
from metatrawl.reads.sources import AlignmentFile, AssemblyFile


def ends_fingerprint(file: Path) -> str:
    return f"{file.stat().st_size}:{checksum_of_ends(file)}"


def whole_fingerprint(file: Path) -> str:
    return f"{ends_fingerprint(file)}:{checksum_of_all(file)}"


def present_reads(sample: Sample, seen: SeenFiles) -> list[list[str]]:
    """Return the sample's reads as a profile records them. A file that is missing has an empty fingerprint."""
    source = sample.source
    if isinstance(source, ArchiveRuns):
        return [[accession] for accession in sorted(source.accessions)]
    if isinstance(source, AlignmentFile | AssemblyFile):
        groups: list[Sequence[Path]] = [[source.path]]
    else:
        groups = [*source.pairs, *([file] for file in source.singles)]
    return sorted(
        [seen.content(sample.sample_id, seen.project.portable(file), whole_fingerprint) or "" for file in group]
        for group in groups
    )


def require_same_reads(sample: Sample, seen: SeenFiles, before: list[list[str]]) -> None:
    """Fail if a read file has been replaced: counts made meanwhile could be of either file, or of both."""
    if present_reads(sample, seen) != before:
        raise ToolError(f"A read file of {sample.sample_id} was replaced while it was being profiled")


def files_have_changed(profile: Profiled, files: Sequence[RegisteredFiles], seen: SeenFiles) -> bool:
    if profile.reads is None:
        return profile.registered_since or differ_from_registered(profile.sample_id, files, seen)
    now = [_fingerprints(profile.sample_id, group, seen, whole_fingerprint) for group in files]
    return not _agree(now, profile.reads)


def differ_from_registered(sample_id: str, files: Sequence[RegisteredFiles], seen: SeenFiles) -> bool:
    """Tell whether the files differ from those that were registered.

    For a sample with no fuller record. Files that were missing when they were registered are not judged.
    """
    known = [group for group in files if group.ends]
    now = [_fingerprints(sample_id, group, seen, ends_fingerprint) for group in known]
    return not _agree(now, [group.ends for group in known])


def _fingerprints(sample_id: str, group: RegisteredFiles, seen: SeenFiles, read: Callable[[Path], str]) -> list[str]:
    """Return each file's fingerprint. One that went away before any sync saw it is as it was registered."""
    registered = group.ends or [""] * len(group.paths)
    return [seen.content(sample_id, path, read) or ends for path, ends in zip(group.paths, registered, strict=True)]


def _agree(some: list[list[str]], others: list[list[str]]) -> bool:
    """Tell whether the same files make the same pairs, wherever they lie and in whatever order they are listed."""
    some, others = sorted(some), sorted(others)
    if some == others:
        return True
    return list(map(len, some)) == list(map(len, others)) and all(
        _same_file(one, other)
        for group, other_group in zip(some, others, strict=True)
        for one, other in zip(group, other_group, strict=True)
    )


def _same_file(one: str, other: str) -> bool:
    """Tell whether two fingerprints agree, as far as both go."""
    return all(part == other_part for part, other_part in zip(one.split(":"), other.split(":"), strict=False))
