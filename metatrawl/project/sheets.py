"""Users' sample sheets, run tables and lists of accessions, as samples to register."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from metatrawl.archives.runs import GROUP_OF_RUNS, RUN, RunRecord
from metatrawl.errors import InputError
from metatrawl.lists import read_list
from metatrawl.reads.sources import AlignmentFile, ReadFiles
from metatrawl.tables import NO_VALUE, Row, heading_key, read_table

_SAMPLE = ("sample", "sample_name", "run_id")
_READS_ALIASES = {
    "sample_id": _SAMPLE,
    "read_1": ("reads_1", "fastq_1", "r1"),
    "read_2": ("reads_2", "fastq_2", "r2"),
    "orphans": ("orphan", "read_orphans", "unpaired", "singletons"),
}
_RUN_ALIASES = ("run_accession", "run_id", "acc", "accession")
# The headings of SraRunTable, runinfo and ENA's reports. Case, spaces and underscores do not count.
_PLATFORM = ("platform", "instrumentplatform")
_STRATEGY = ("librarystrategy", "assaytype")
_SOURCE = ("librarysource",)


def read_reads_sheet(path: Path) -> dict[str, ReadFiles]:
    """Rows of one sample add up. A row that is there twice counts once."""
    pairs, singles = defaultdict[str, list](list), defaultdict[str, list](list)
    lines: dict[tuple[str, Path], int] = {}
    rows = _some(path, read_table(path, ["sample_id", "read_1"], ["read_2", "orphans"], _READS_ALIASES))
    for row in {tuple(row[column] for column in _READS_ALIASES): row for row in rows}.values():
        name, (first, second, orphans) = row["sample_id"], map(row.file, ("read_1", "read_2", "orphans"))
        _refuse_unused_reads(row)
        if empty := [file for file in (first, second) if file and not file.stat().st_size]:
            raise row.error(f"{empty[0]} is empty; its download or copy may have failed")
        for file in filter(None, (first, second, orphans)):
            if (name, file.resolve()) in lines:
                raise row.error(f"{name} already has {file}, on line {lines[name, file.resolve()]}")
            lines[name, file.resolve()] = row.line
        pairs[name] += [(first, second)] if second else []
        singles[name] += filter(None, (None if second else first, orphans))
    return {name: ReadFiles(tuple(pairs[name]), tuple(singles[name])) for name in pairs}


def _refuse_unused_reads(row: Row) -> None:
    """Under a misspelt heading, the second mates would be lost without a word."""
    for heading, cell in row.cells.items():
        if heading not in _READS_ALIASES and not row["read_2"] and cell.endswith((".fastq", ".fq", "q.gz")):
            raise row.error(f"the column {heading!r} names reads; head it read_2 or orphans, or remove it")


def read_alignments_sheet(path: Path) -> dict[str, AlignmentFile]:
    aliases = {"sample_id": _SAMPLE, "bam": ("bam_file", "cram", "cram_file", "alignment", "alignment_file")}
    samples: dict[str, AlignmentFile] = {}
    for row in _some(path, read_table(path, ["sample_id", "bam"], aliases=aliases)):
        source = checked_alignment(row.file("bam") or Path())
        if samples.setdefault(row["sample_id"], source) != source:
            raise row.error(f"{row['sample_id']} has a second alignment file; join them with samtools merge")
    return samples


def checked_alignment(path: Path) -> AlignmentFile:
    from metatrawl.compressed import open_compressed

    with open_compressed(path) as file:
        magic = file.read(4)
    if magic not in (b"BAM\1", b"CRAM"):
        raise InputError(f"{path} is not a BAM or CRAM file")
    return AlignmentFile(path)


def read_run_table(path: Path) -> list[RunRecord]:
    """An SraRunTable, a runinfo file or an ENA report. The other columns become each run's metadata."""
    runs = []
    rows = _some(path, read_table(path, ["Run"], aliases={"Run": _RUN_ALIASES}))
    headings = {heading_key(heading): heading for row in rows for heading in row.cells}
    facts = [next((headings[key] for key in keys if key in headings), "") for keys in (_PLATFORM, _STRATEGY, _SOURCE)]
    for row in rows:
        # NCBI's table escapes the commas within a cell, besides quoting it.
        cells = {heading: cell.replace("\\,", ",") for heading, cell in row.cells.items()}
        if not RUN.fullmatch(accession := cells.pop("Run")):
            raise row.error(f"{accession!r} is not a run accession, such as SRR000001")
        platform, strategy, source = (cells.get(heading, "") for heading in facts)
        runs.append(RunRecord(accession.upper(), platform, strategy, source, cells))
    return runs


def read_accession_list(path: Path) -> list[str]:
    rows = _some(path, read_list(path, "run", _RUN_ALIASES))
    for row in rows:
        if not (RUN.fullmatch(row["run"]) or GROUP_OF_RUNS.fullmatch(row["run"])):
            raise row.error(f"{row['run']!r} is not the accession of a run, experiment, sample, study or project")
    return [row["run"].upper() for row in rows]


def group_runs(runs: Iterable[RunRecord], column: str | None) -> dict[str, list[RunRecord]]:
    """Samples named by a column of the runs' metadata, or else one for each run."""
    samples = defaultdict(list)
    for run in runs:
        name = run.accession
        if column:
            # Run tables have headings that differ only in case and spacing, so the exact one comes first.
            alike = (value for heading, value in run.metadata.items() if heading_key(heading) == heading_key(column))
            name = run.metadata.get(column, next(alike, ""))
        if not name:
            raise InputError(f"{run.accession} has no {column}; its columns are {', '.join(run.metadata) or 'none'}")
        if NO_VALUE.fullmatch(name):
            raise InputError(f"{run.accession} has {name!r} for its {column}, which would pool unrelated runs")
        samples[name].append(run)
    return samples


def _some(path: Path, rows: list[Row]) -> list[Row]:
    if not rows:
        raise InputError(f"{path} lists nothing")
    return rows
