"""Taking the files of deleted and changed samples out of a folder that an earlier export wrote."""

from pathlib import Path

from metatrawl.changes.notice import outdated_for_results
from metatrawl.io.files import file_name
from metatrawl.io.own_files import is_ours
from metatrawl.log import event
from metatrawl.project.catalog import Project
from metatrawl.project.runs import run_states

_OF_ONE_SAMPLE = {"consensus": "*/*.fna", "instrain": "*/*.tsv"}
"""The other formats have one file for all samples, which each export replaces."""


def remove_stale_exports(project: Project, folder: Path, kind: str) -> None:
    """Only files that we wrote, and that nobody has edited, are removed."""
    if kind not in _OF_ONE_SAMPLE:
        return
    with project.read() as connection:
        deleted = [name for name, state in run_states(connection).items() if state == "deleted"]
    stale = set(map(file_name, (*deleted, *outdated_for_results(project))))
    for path in sorted(folder.glob(_OF_ONE_SAMPLE[kind])):
        if (path.stem if kind == "consensus" else path.parent.name) in stale and is_ours(path):
            path.unlink()
            event(step="export", status="removed", file=path, reason="its sample was deleted or has changed")
