"""The names that samples' files have now. A sample keeps its first name, but its metadata may follow the new one."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from metatrawl.project.known import KnownSamples
from metatrawl.project.register import NewSource
from metatrawl.reads.sources import AssemblyFile, ReadFiles
from metatrawl.sheets.fastq_names import FASTQ_ENDING, read_name
from metatrawl.sheets.isolate_files import isolate_name


def samples_by_present_name(
    known: KnownSamples, new: Mapping[str, NewSource], in_sheets: Mapping[str, str]
) -> dict[str, str]:
    """Map each new name, in lower case, that just one sample has in its files or in a sheet, to that sample."""
    files: dict[str, Sequence[Path]] = {name: known.paths_of(name) for name in known.files}
    for name, source in new.items():
        if isinstance(source, ReadFiles | AssemblyFile):
            files[name] = source.paths if isinstance(source, ReadFiles) else [source.path]
    meant = defaultdict(set)
    for sample, paths in files.items():
        if len(names := {_name_of(path, len(paths) == 1) for path in paths}) == 1:
            meant[names.pop().casefold()].add(sample)
    found = {name: min(samples) for name, samples in meant.items() if len(samples) == 1}
    found |= {name.casefold(): sample for name, sample in in_sheets.items()}
    return {name: sample for name, sample in found.items() if name != sample.casefold()}


def _name_of(file: Path, is_alone: bool) -> str:
    if not FASTQ_ENDING.search(file.name):
        return isolate_name(file)
    name = read_name(file)
    return name.stem if is_alone and name.bare else name.sample
