"""The kept sketches and the linkage of live samples, against the checksums in their names.

Only the reads could give them again, and a sample is whole without them.
"""

from collections.abc import Callable, Iterable, Iterator

from metatrawl.errors import DamagedFileError, FormatVersionError
from metatrawl.project.catalog import Connection, Project
from metatrawl.project.linkage import forget_linkage, linkage_files
from metatrawl.project.screens import forget_sketches, kept_sketches
from metatrawl.store.linkage import LinkageFiles
from metatrawl.store.sketches import Sketches
from metatrawl.verify.problems import Checked, Problem, check_each, listed


def check_sketches(project: Project, threads: int) -> Checked:
    remedy = "Do without the sketch of {}. A new species is then looked for in the reads."
    return _check(project, kept_sketches, Sketches(project.store_folder).read, forget_sketches, remedy, threads)


def check_linkage(project: Project, threads: int) -> Checked:
    remedy = "Do without the linkage of {}. `runs retry --include-complete` and sync-profile collect it again."
    return _check(project, linkage_files, LinkageFiles(project.store_folder).check, forget_linkage, remedy, threads)


def _check(
    project: Project,
    list_files: Callable[[Connection], dict[str, str]],
    check_file: Callable[[str], object],
    forget: Callable[[Connection, Iterable[str]], None],
    remedy: str,
    threads: int,
) -> Checked:
    """Report each file that is damaged, and all that are missing as one problem, since a lost store has thousands."""
    with project.read() as connection:
        kept = list_files(connection)
    missing = [sample for sample, name in kept.items() if not (project.store_folder / name).exists()]

    def check(samples: list[str]) -> Iterator[Problem]:
        def do_without() -> None:
            with project.write() as connection:
                forget(connection, map(kept.__getitem__, samples))
            for sample in samples:
                (project.store_folder / kept[sample]).unlink(missing_ok=True)

        try:
            check_file(kept[samples[0]])
        except FormatVersionError:  # a later release's file is not ours to delete
            raise
        except DamagedFileError as error:
            yield Problem(str(error), remedy.format(listed(samples)), do_without)

    groups = [[sample] for sample in sorted(kept.keys() - missing)] + ([missing] if missing else [])
    return Checked(len(kept), check_each(check, groups, threads).problems)
