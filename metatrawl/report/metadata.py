"""Findings on how the metadata fits the samples. They name no subject, group or row that may be private."""

from collections.abc import Iterator, Sequence

from metatrawl.project.catalog import Project
from metatrawl.project.columns import Columns
from metatrawl.project.controls import DOUBT
from metatrawl.project.listings import list_isolates
from metatrawl.project.metadata import LISTED_AS, doubtful_controls, unmatched_rows
from metatrawl.project.runs import live_names
from metatrawl.report.findings import Finding, counted

_NAMED = 5


def metadata_findings(project: Project) -> Iterator[Finding]:
    with project.read() as connection:
        columns, live, isolates = Columns.read(connection), live_names(connection), list_isolates(connection)
        controls, unmatched = doubtful_controls(connection, columns), unmatched_rows(connection)
    if controls:
        what = f"{counted(len(controls), 'sample')}, such as {controls[0]}"
        yield Finding("warning", f"Not taken as negative controls: {what}. Cause: {DOUBT}.")
    described = set[str]().union(*columns.own.values())
    if described and (lacking := sorted(live.difference(described, isolates))):
        yield Finding("warning", f"No metadata for {counted(len(lacking), 'sample')}: {_some(lacking)}.", "samples")
    if unmatched:
        yield Finding("note", f"No sample matches {counted(len(unmatched), 'row')} of the metadata.")
    if renamed := [
        f"{name} (now {row})" for name, row in sorted(columns.own.get(LISTED_AS, {}).items()) if name in live
    ]:
        text = "A renamed sample keeps its first name, and has the metadata of its new one"
        yield Finding("note", f"{text}: {_some(renamed)}.", "samples")
    for column, values in columns.respelled.items():
        text = f"Spellings that differ only in letter case are taken as one, for {counted(len(values), column)}."
        yield Finding("note", f"{text} The log names them.")


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if names[_NAMED:] else "")
