"""The store: every file that a live sample needs, against the digests in the catalog."""

from collections.abc import Callable, Iterator
from functools import partial

from metatrawl.errors import DamagedFileError
from metatrawl.project.catalog import Project
from metatrawl.project.mending import mark_for_import
from metatrawl.project.runs import can_be_read, registered_samples, retry_runs
from metatrawl.project.stored import CountsFile, FileKind, SharedFile, counts_files, shared_files, users_of_files
from metatrawl.verify.gene_stats import check_gene_stats
from metatrawl.verify.originals import Originals
from metatrawl.verify.problems import Checked, Problem, check_each, listed, setting_aside


def check_store(project: Project, originals: Originals, threads: int) -> Checked:
    """Read the counts, references, genes and gene statistics of all live samples, and report what is not whole."""
    with project.read() as connection:
        profiles = counts_files(connection)
        shared = [*shared_files(connection, "references"), *shared_files(connection, "genes")]
    checker = _Checker(project, originals)
    missing = {file.path for file in profiles if not (project.store_folder / file.path).exists()}
    parts = (
        check_each(checker.shared, shared, threads),
        check_each(checker.missing_profiles, [sorted(missing)] if missing else [], threads),
        check_each(checker.profile, [file for file in profiles if file.path not in missing], threads),
    )
    genes = check_gene_stats(project, checker.to_redo, threads)
    problems = [problem for part in (*parts, genes) for problem in part.problems]
    return Checked(len(shared) + len(profiles) + genes.files, problems)


class _Checker:
    def __init__(self, project: Project, originals: Originals) -> None:
        self._project, self._store, self._originals = project, project.store, originals
        self.to_redo: set[str] = set()

    def missing_profiles(self, files: list[str]) -> Iterator[Problem]:
        """Report all missing files as one problem, since a lost store has thousands."""
        others = f", and so are the counts of {len(files) - 1:,} more samples" if files[1:] else ""
        return self._redo(f"{self._store.folder / files[0]} is missing{others}.", "profiles", files, lambda: None)

    def profile(self, file: CountsFile) -> Iterator[Problem]:
        try:
            self._store.check_profile(file.path, file.reference_ids, file.digests)
        except DamagedFileError as error:
            yield from self._redo(str(error), "profiles", [file.path], lambda: None)  # a new profile replaces the file

    def shared(self, file: SharedFile) -> Iterator[Problem]:
        set_aside = setting_aside(self._store.path(file.kind, file.id))
        try:
            self._store.check(file.kind, file.id)
        except DamagedFileError as error:
            if original := self._originals.find(file.genome, file.id):
                remedy = f"Set it aside, and write it again from {original[0]}."
                yield Problem(str(error), remedy, partial(self._restore, file, set_aside))
            else:
                yield from self._redo(str(error), file.kind, [file.id], set_aside)

    def _restore(self, file: SharedFile, set_aside: Callable[[], None]) -> None:
        set_aside()
        if original := self._originals.find(file.genome, file.id):
            self._store.add_genome(original[1])

    def _redo(self, cause: str, kind: FileKind, files: list[str], set_aside: Callable[[], None]) -> Iterator[Problem]:
        """Offer to make the files' samples again. They are looked up now, since a sync may have replaced a file."""
        with self._project.read() as connection:
            is_raw = users_of_files(connection, kind, files)
            samples = registered_samples(self._project, connection, [name for name, raw in is_raw.items() if raw])
        self.to_redo.update(is_raw)
        fresh = [sample.sample_id for sample in samples if can_be_read(sample.source)]

        def profile_again() -> None:
            set_aside()
            retry_runs(self._project, fresh, include_complete=True)

        def import_again() -> None:
            set_aside()
            with self._project.write() as connection:
                mark_for_import(connection, imported)

        if fresh:
            yield Problem(cause, f"Mark {listed(fresh)} to be profiled again.", profile_again, "sync-profile")
        if imported := [name for name, raw in is_raw.items() if not raw]:
            remedy = f"Mark {listed(imported)} to be imported again."
            yield Problem(cause, remedy, import_again, "profiles add, or migrate, as before")
        if lost := sorted(is_raw.keys() - {*fresh, *imported}):
            yield Problem(
                cause, f"The reads of {listed(lost)} are gone. Put back those or their counts, or delete the runs."
            )
