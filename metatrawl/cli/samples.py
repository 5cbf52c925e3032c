"""Registering samples from tables."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from metatrawl.cli import metadata, options
from metatrawl.cli.output import print_table

if TYPE_CHECKING:
    from metatrawl.reads.sources import ReadFiles

READS_COLUMNS = ("sample_id", "reads", "files")


@click.group()
def samples() -> None:
    """Register samples from tables: local reads, alignments, isolates or archive runs; and describe them."""


@samples.command()
@options.db
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(exists=True, path_type=Path))
@click.option(
    "--input-file",
    type=click.Path(exists=True, path_type=Path),
    help="A table of sample_id, read_1 and, if any, read_2 and orphans; or an nf-core sample sheet.",
)
@click.option("--append", is_flag=True, help="Add these files to those that a known sample has.")
@options.include_held
@options.replace
def add_reads(
    db: Path, folder: Path | None, input_file: Path | None, append: bool, include_held: bool, replace: bool
) -> None:
    """Register FASTQ files where they are: those of the folder DIR, or those that a table lists.

    In a folder, the files' names say which are mates and lanes. In a table, rows with one sample_id form one sample.
    """
    from metatrawl.project.catalog import Project
    from metatrawl.project.register import register
    from metatrawl.sheets.folders import read_folder
    from metatrawl.sheets.samples import read_reads_sheet

    if append and replace:
        raise click.UsageError("Give only one of --append and --replace.")
    if not (given := folder or input_file) or (folder and input_file):
        raise click.UsageError("Give either a folder of reads, or --input-file.")
    if given.is_dir():
        (found := read_folder(given)).log_passed_over()
        print_table(READS_COLUMNS, [(name, *describe_reads(reads)) for name, reads in found.samples.items()])
        sheet = found.samples
    else:
        sheet = read_reads_sheet(given)
    paired = sum(bool(reads.pairs) for reads in sheet.values())
    counts = register(
        Project.create(db), sheet, include_held, known_reads="append" if append else "replace" if replace else "refuse"
    )
    print_registered(counts, f"input_type=local rows={len(sheet)} paired={paired} single={len(sheet) - paired} ")


@samples.command()
@options.db
@click.option("--input-file", type=options.EXISTING_FILE, help="A table of sample_id and bam.")
@click.option("--sample-id", help="The name of one sample.")
@click.option("--bam", type=options.EXISTING_FILE, help="Its BAM, CRAM or SAM file.")
@options.replace
def add_bam(db: Path, input_file: Path | None, sample_id: str | None, bam: Path | None, replace: bool) -> None:
    """Register BAM, CRAM or SAM files where they are."""
    from metatrawl.project.catalog import Project
    from metatrawl.project.register import register
    from metatrawl.sheets.samples import checked_alignment, read_alignments_sheet

    if input_file and not (sample_id or bam):
        sheet = read_alignments_sheet(input_file)
    elif sample_id and bam and not input_file:
        sheet = {sample_id: checked_alignment(bam)}
    else:
        raise click.UsageError("Give either --input-file, or --sample-id and --bam.")
    counts = register(Project.create(db), sheet, known_reads="replace" if replace else "refuse")
    print_registered(counts, f"input_type=bam rows={len(sheet)} ")


@samples.command()
@options.db
@click.argument("fasta", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--input-file", type=options.EXISTING_FILE, help="A table of sample_id and assembly, in place of FASTA.")
@click.option("--sample-id", help="The name of one isolate. Otherwise each is named after its file.")
@options.replace
def add_assembly(
    db: Path, fasta: tuple[Path, ...], input_file: Path | None, sample_id: str | None, replace: bool
) -> None:
    """Register the assemblies of isolates where they are: FASTA files, or folders of them."""
    from metatrawl.project.catalog import Project
    from metatrawl.project.register import register
    from metatrawl.sheets.assemblies import find_assemblies, read_assemblies_sheet

    if input_file and not (fasta or sample_id):
        sheet = read_assemblies_sheet(input_file)
    elif fasta and not input_file:
        sheet = find_assemblies(fasta, sample_id)
    else:
        raise click.UsageError("Give either FASTA files or folders, or --input-file without --sample-id.")
    counts = register(Project.create(db), sheet, known_reads="replace" if replace else "refuse")
    print_registered(counts, f"input_type=assembly rows={len(sheet)} ")


@samples.command()
@options.db
@options.input_table(help="An SraRunTable, runinfo or ENA report.")
@options.group_by
@options.include_held
@options.replace
def add_sra_ids(db: Path, input_file: Path, group_by: str | None, include_held: bool, replace: bool) -> None:
    """Register the runs of a table, keeping its other columns as metadata."""
    from metatrawl.project.catalog import Project
    from metatrawl.project.register import register
    from metatrawl.sheets.samples import group_runs, read_run_table

    table = read_run_table(input_file)
    grouped = group_runs(table, group_by)
    counts = register(Project.create(db), grouped, include_held, known_reads="replace" if replace else "refuse")
    print_registered(counts, f"input_type=sra rows={len(table)} ")


def describe_reads(reads: "ReadFiles") -> tuple[str, str]:
    """How a sample's files are taken, and their names, with a plus between mates."""
    layout = "paired, with single reads" if reads.pairs and reads.singles else "paired" if reads.pairs else "single"
    parts = len(reads.pairs or reads.singles)
    files = [*(f"{first.name} + {second.name}" for first, second in reads.pairs), *(one.name for one in reads.singles)]
    return layout + (f", {parts} parts joined" if parts > 1 else ""), "; ".join(files)


def print_registered(counts: Counter[str], prefix: str = "") -> None:
    others = "".join(f" {key}={counts[key]}" for key in ("changed", "held", "skipped") if counts[key])
    click.echo(f"{prefix}added={counts['added']} reactivated={counts['reactivated']}{others}")
    if counts["held"] or counts["skipped"]:
        click.echo("Held and skipped runs are not profiled. For the reasons: metatrawl runs list --failed", err=True)


samples.add_command(metadata.add_metadata)
