"""Users' assemblies, given as files, folders or a table, as isolates to register."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from metatrawl.errors import InputError
from metatrawl.genomes.assemblies import read_assembly
from metatrawl.io.limits import check_name
from metatrawl.io.tables import read_table
from metatrawl.reads.sources import AssemblyFile
from metatrawl.sheets.isolate_files import isolate_files, isolate_name

_COLUMNS = {
    "sample_id": ("sample", "sample_name", "isolate", "run_id"),
    "assembly": ("fasta", "assembly_file", "contigs", "genome"),
}


def find_assemblies(paths: Sequence[Path], sample_id: str | None = None) -> dict[str, AssemblyFile]:
    """Check FASTA files, and those in folders. Each gets its `isolate_name`, unless there is one, and a `sample_id`."""
    files: dict[Path, Path] = {}
    for path in paths:
        (found := isolate_files(path)).log_passed_over()
        if not found.files:
            raise InputError(f"{path} holds no FASTA files")
        files = {file.resolve(): file for file in found.files} | files
    if sample_id is not None and len(files) > 1:
        raise InputError(f"--sample-id names one isolate, but {len(files)} files were given. Name them in --input-file")
    named: dict[str, Path] = {}
    for file in sorted(files.values()):
        name = isolate_name(file) if sample_id is None else sample_id
        if (other := named.setdefault(name, file)) != file:
            raise InputError(
                f"{other} and {file} would both be named {name}. "
                "Rename one, or name them in a sheet for samples add-assembly --input-file"
            )
    return _checked(named)


def read_assemblies_sheet(path: Path) -> dict[str, AssemblyFile]:
    """Check the files of a table of sample_id and assembly. A row that is there twice counts once."""
    named: dict[str, Path] = {}
    for row in read_table(path, list(_COLUMNS), aliases=_COLUMNS):
        file = row.file("assembly") or Path()
        if named.setdefault(row["sample_id"], file) != file:
            raise row.error(f"{row['sample_id']} has a second assembly; an isolate's contigs must be in one file")
    if not named:
        raise InputError(f"{path} lists nothing")
    return _checked(named)


def _checked(files: Mapping[str, Path]) -> dict[str, AssemblyFile]:
    for name, file in files.items():
        check_name(name, "sample", file)
        read_assembly(file)
    return {name: AssemblyFile(file) for name, file in files.items()}
