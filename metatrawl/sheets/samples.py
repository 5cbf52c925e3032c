"""Users' sample sheets, run tables and lists of accessions, as samples to register."""

import filecmp
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable
from dataclasses import replace
from pathlib import Path

from metatrawl.archives.runs import GROUP_OF_RUNS, LONG_READ_PLATFORM, RUN, RunRecord
from metatrawl.errors import InputError
from metatrawl.io.lists import read_list
from metatrawl.io.tables import NO_VALUE, Row, heading_key, read_table
from metatrawl.log import left_out
from metatrawl.reads.sources import FASTA_AS_READS, AlignmentFile, ReadFiles
from metatrawl.sheets.unused_columns import FileContent, kind_if_readable, kind_of_content, name_columns, unused_files

_SAMPLE = ("sample", "sample_name", "run_id")
# Among them are the headings of nf-core's fetchngs, mag and taxprofiler, and the names of KneadData's files.
_READ_FILES = {
    "read_1": ("reads_1", "fastq_1", "r1", "short_reads_1", "paired_1", "fq_1"),
    "read_2": ("reads_2", "fastq_2", "r2", "short_reads_2", "paired_2", "fq_2"),
    "orphans": ("orphan", "read_orphans", "unpaired", "singletons", "unmatched"),
    "unmatched_1": ("unpaired_1", "orphans_1"),
    "unmatched_2": ("unpaired_2", "orphans_2"),
}
_LONG_READS = "only short reads are profiled"
_NOT_PROFILED = {
    "long_reads": _LONG_READS,
    "fasta": "only FASTQ files are profiled as reads; samples add-assembly takes isolates",
}
_ALIGNMENT_ALIASES = ("bam_file", "cram", "cram_file", "alignment", "alignment_file", "sam", "sam_file")
_RUN_ALIASES = ("run_accession", "run_id", "acc", "accession")
# The headings of SraRunTable, runinfo and ENA's reports. Case, spaces and underscores do not count.
_PLATFORM = ("platform", "instrumentplatform")
_STRATEGY = ("librarystrategy", "assaytype")
_SOURCE = ("librarysource",)


def read_reads_sheet(
    path: Path, is_settled: Callable[[str, set[str]], bool] = lambda sample, missing_files: False
) -> dict[str, ReadFiles]:
    """Return each sample's FASTQ files.

    Rows of one sample add up. A row that is there twice counts once. Long reads are named and left out.
    `is_settled` is asked of each sample, with the names of its files that are not there. If so, it is passed over.
    """
    columns = {"sample_id": _SAMPLE, **_READ_FILES, **dict.fromkeys(_NOT_PROFILED, ()), "platform": _PLATFORM}
    required, optional = list(columns)[:2], list(columns)[2:]
    table = _some(path, read_table(path, required, optional, columns, may_be_empty=["read_1"]))
    table = [_without_words_for_no_file(row) for row in table]
    missing = defaultdict[str, set[str]](set)
    for row in table:
        cells = filter(None, (row[column] for column in _READ_FILES))
        missing[row["sample_id"]].update(Path(cell).name for cell in cells if not row.files_named(cell))
    settled = {name for name, files in missing.items() if is_settled(name, files)}
    table = [row for row in table if row["sample_id"] not in settled]
    rows = [row for row in table if _has_short_reads(row)]
    pairs, singles = defaultdict[str, list](list), defaultdict[str, list](list)
    lines: dict[tuple[str, Path], int] = {}
    for row in {tuple(row[column] for column in ("sample_id", *_READ_FILES)): row for row in rows}.values():
        name, (first, second, *orphans) = row["sample_id"], map(row.file, _READ_FILES)
        if empty := [file for file in (first, second) if file and not file.stat().st_size]:
            raise row.error(f"{empty[0]} is empty; its download or copy may have failed")
        for file in filter(None, (first, second, *orphans)):
            if kind_if_readable(file) == "sequences":
                raise row.error(f"{file} {FASTA_AS_READS}")
            if (name, file.resolve()) in lines:
                raise row.error(f"{name} already has {file}, on line {lines[name, file.resolve()]}")
            lines[name, file.resolve()] = row.line
        if first and second and filecmp.cmp(first, second, shallow=False):
            raise row.error(f"{second} is a copy of {first}, and not the file of its mates")
        pairs[name] += [(first, second)] if second else []
        singles[name] += filter(None, (None if second else first, *orphans))
    advice = "head it read_2 or orphans, give its files rows of their own, or remove it"
    _account_for_other_files(table, columns, "reads", lines, advice)
    if not (pairs or settled):
        raise InputError(f"{path} lists no FASTQ files of short reads")
    for name in dict.fromkeys(row["sample_id"] for row in table if row["sample_id"] not in pairs):
        left_out("the table has no FASTQ files of short reads for it", sample=name)
    held = {row["sample_id"]: library for row in rows if (library := _library_to_hold(row))}
    return {name: ReadFiles(tuple(pairs[name]), tuple(singles[name]), (), *held.get(name, ())) for name in pairs}


def _library_to_hold(row: Row) -> tuple[str, str] | None:
    """The row's library strategy and source, if they say that it has amplicons or RNA."""
    cells = {heading_key(heading): cell for heading, cell in row.cells.items()}
    strategy, source = (next(filter(None, map(cells.get, keys)), "") for keys in (_STRATEGY, _SOURCE))
    return (strategy, source) if RunRecord(row["sample_id"], "", strategy, source).objection(False) else None


def _without_words_for_no_file(row: Row) -> Row:
    """Empty the cells that say there is no file, such as the NA that R writes."""
    blank = {column: "" for column in (*_READ_FILES, *_NOT_PROFILED) if NO_VALUE.fullmatch(row[column])}
    return replace(row, cells=row.cells | blank) if blank else row


def _has_short_reads(row: Row) -> bool:
    """Names those files of the row that cannot be profiled."""
    others = {column: reason for column, reason in _NOT_PROFILED.items() if row[column]}
    listed = [column for column in _READ_FILES if row[column]]
    # Beside mates or a column of long reads, such a platform describes a hybrid sample, not this file.
    if listed == ["read_1"] and not row["long_reads"] and LONG_READ_PLATFORM.search(row["platform"]):
        others["read_1"] = f"it is {row['platform']}, and {_LONG_READS}"
    if not row["read_1"] and (listed or not others):
        raise row.error("read_1 is empty")
    for column, reason in others.items():
        left_out(reason, sample=row["sample_id"], file=row[column])
    return bool(listed) and "read_1" not in others


def _account_for_other_files(
    rows: list[Row], columns: Collection[str], wanted: FileContent, taken: Container[tuple[str, Path]], advice: str
) -> None:
    """Deal with the files that the table names in columns that are not read.

    Files of the wanted kind in another column are refused: a profile would lack them. Other files are named.
    """
    others = []
    for file in unused_files(rows, columns):
        if file.path and (file.row["sample_id"], file.path.resolve()) in taken:
            continue
        may_be_the_mate = wanted == "reads" and not file.row["read_2"]
        if file.kind == wanted and (file.path or may_be_the_mate):
            raise file.row.error(f"the column {file.column!r} names {wanted} that would not be used; {advice}")
        others.append(file)
    name_columns(others, f"{wanted} are not taken from this column")


def read_alignments_sheet(path: Path) -> dict[str, AlignmentFile]:
    columns = {"sample_id": _SAMPLE, "bam": _ALIGNMENT_ALIASES}
    samples: dict[str, AlignmentFile] = {}
    rows = _some(path, read_table(path, list(columns), aliases=columns))
    for row in rows:
        source = checked_alignment(row.file("bam") or Path())
        if samples.setdefault(row["sample_id"], source) != source:
            raise row.error(f"{row['sample_id']} has a second alignment file; join them with samtools merge")
    taken = {(name, source.path.resolve()) for name, source in samples.items()}
    advice = "keep one column of alignments, and join a sample's files with samtools merge"
    _account_for_other_files(rows, columns, "alignments", taken, advice)
    return samples


def checked_alignment(path: Path) -> AlignmentFile:
    if kind_of_content(path) != "alignments":
        raise InputError(f"{path} is not a BAM or CRAM file, nor a SAM file with its header")
    return AlignmentFile(path)


def read_run_table(path: Path) -> list[RunRecord]:
    """Read an SraRunTable, a runinfo file or an ENA report. The other columns become each run's metadata."""
    runs = []
    rows = _some(path, read_table(path, ["Run"], aliases={"Run": _RUN_ALIASES}))
    headings = {heading_key(heading): heading for row in rows for heading in row.cells}
    facts = [next((headings[key] for key in keys if key in headings), "") for keys in (_PLATFORM, _STRATEGY, _SOURCE)]
    for key in map(heading_key, ("read_1", *_READ_FILES["read_1"])):
        if key in headings:
            left_out("the runs are downloaded; samples add-reads takes files", table=path, column=headings[key])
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
    """Group runs into samples, which a column of their metadata names. Without a column, each run is a sample."""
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
