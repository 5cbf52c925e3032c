"""What `metatrawl run` says before and after its work: what it made of the inputs, and what it found."""

import sys
from collections.abc import Sequence
from dataclasses import astuple, fields

import click

from metatrawl.archives.runs import ArchiveRuns
from metatrawl.cli.output import print_table
from metatrawl.cli.samples import READS_COLUMNS, describe_reads
from metatrawl.intake.plan import Intake
from metatrawl.project.catalog import Project
from metatrawl.project.folders import REPORT, STRAINS, Memory
from metatrawl.project.metadata import unmatched_rows
from metatrawl.project.register import NewSource
from metatrawl.project.runs import PENDING, STOPPED, Sample, changed_at, list_runs, registered_samples
from metatrawl.reads.sources import AlignmentFile, AssemblyFile, ReadFiles
from metatrawl.report.folder import ReportFolder
from metatrawl.report.shared_strains import shared_species

_MOST_SAMPLES, _MOST_SPECIES, _MOST_PAIRS, _MOST_LINES = 20, 12, 4, 5


def print_intake(intake: Intake, in_full: bool) -> None:
    rows = [(name, *_describe(source)) for name, source in intake.samples.items()]
    shown = rows[:_MOST_SAMPLES] if sys.stdout.isatty() and not in_full else rows
    if rows:
        print_table(READS_COLUMNS, shown)
        rest = f", of which {len(shown)} are shown" if len(shown) < len(rows) else ""
        click.echo(f"Samples that are new or have new files: {len(rows):,}{rest}")
    if intake.genomes and intake.genomes.stamps:
        click.echo(f"Genomes: {len(intake.genomes.files):,}, of which {len(intake.genomes.stamps):,} new or touched")
    for changed in intake.tables:
        columns = ", ".join(changed.table.columns)
        click.echo(f"Samples described by {changed.table.path.name}: {changed.matched:,} ({columns})")


def _describe(source: NewSource) -> tuple[str, str]:
    if isinstance(source, ReadFiles):
        return describe_reads(source)
    if isinstance(source, AssemblyFile | AlignmentFile):
        return "isolate" if isinstance(source, AssemblyFile) else "alignments", source.path.name
    return "archive run", ""


def print_dry_run(intake: Intake) -> None:
    """Say what would be downloaded, for the new samples and for those that the project has left to do."""
    from metatrawl.sync.dry_run import Forecast, forecast, forecast_samples
    from metatrawl.sync.plan import plan_sync

    project, archives = intake.project, intake.config.archives
    runs = [name for name, source in intake.samples.items() if isinstance(source, Sequence)]
    work = forecast_samples([Sample(name, ArchiveRuns((name,))) for name in runs], archives)
    if project.path.exists():
        if "sylph_db" in intake.settings:  # a sync cannot be planned on a database that is yet to be made
            with project.read() as connection:
                pending = registered_samples(project, connection, list(changed_at(connection, PENDING)))
            left = forecast_samples(pending, archives)
        else:
            left = forecast(plan_sync(project.path, {}, intake.config))
        work += [each for each in left if each.sample_id not in intake.samples]
        if (intake.genomes and intake.genomes.stamps) or "sylph_db" in intake.settings:
            click.echo("Samples that prove to hold a new species would be profiled again too, and their runs fetched.")
    if work:
        print_table([field.name for field in fields(Forecast)], map(astuple, work))
    samples = len(intake.samples) - len(runs) + sum(each.would_be_profiled for each in work)
    download = sum(each.download_bytes for each in work if each.would_be_profiled)
    click.echo(f"dry-run samples={samples} download_gb={download / 1e9:.3f}")


def print_results(project: Project, warnings: Sequence[str]) -> None:
    with project.read() as connection:
        memory, stopped = Memory.read(project, connection), list_runs(connection, STOPPED)
        unmatched = unmatched_rows(connection)
    report = ReportFolder(memory.folder(REPORT).path)
    click.echo()
    if has_report := bool(memory.main(REPORT) and report.made()):
        _print_findings(report)
    else:
        click.echo("No sample has a profile, so there are no results yet.")
    stopped.sort(key=lambda run: run.status != "failed")
    causes = [f"{run.run_id} ({run.status}): {run.reason}" for run in stopped]
    _print_some("Not profiled", causes, f"metatrawl runs list --db {project.path} --failed")
    _print_some("Rows of the metadata that match no sample", unmatched, "your table")
    _print_some("Warnings", [line for line in dict.fromkeys(warnings) if " step=sample " not in line], "the log")
    click.echo()
    if has_report:
        click.echo(f"Report: {report.page}\nTables: {memory.folder(STRAINS).path}")
    click.echo(f"Log:    {project.run_log}")


def _print_findings(report: ReportFolder) -> None:
    files = report.data()
    findings = [(finding["kind"], " ".join(finding["text"].split())) for finding in files.read("summary")["findings"]]
    for text in (text for kind, text in findings if kind == "result"):
        click.secho(text, bold=True)
    species, count = shared_species(files, _MOST_SPECIES)
    for each in species:
        pairs = [f"{one} and {other}{' (probable)' * probable}" for one, other, probable in each.pairs[:_MOST_PAIRS]]
        rest = [f"and {each.total - len(pairs):,} more"] if each.total > len(pairs) else []
        click.echo(f"  {click.style(each.label, fg='cyan')}: {'; '.join((*pairs, *rest))}")
    if count > len(species):
        click.echo(f"  and {count - len(species):,} more species")
    for kind, text in findings:
        if kind != "result":
            click.secho(text, fg="yellow" if kind == "warning" else None)


def _print_some(title: str, lines: Sequence[str], where: str) -> None:
    if lines:
        click.secho(f"{title}:", fg="yellow")
        rest = [f"and {len(lines) - _MOST_LINES:,} more, in {where}"] if len(lines) > _MOST_LINES else []
        click.echo("\n".join(f"  {line}" for line in (*lines[:_MOST_LINES], *rest)))
