"""The store: every file that a live sample needs, against the digests in the catalog."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

from metatrawl.errors import DamagedFileError
from metatrawl.project.catalog import Project
from metatrawl.project.marked import marked_samples
from metatrawl.project.mending import mark_for_import, samples_with_counts
from metatrawl.project.runs import can_be_read, registered_samples, retry_runs
from metatrawl.project.stored import CountsFile, FileKind, SharedFile, counts_files, shared_files, users_of_files
from metatrawl.verify.gene_stats import check_gene_stats
from metatrawl.verify.originals import Originals
from metatrawl.verify.problems import Checked, Problem, check_each, listed, setting_aside

_IMPORT = "profiles add, or migrate, as before"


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


def samples_with_unknown_counts(project: Project) -> set[str]:
    """Find the samples that have a file in the store which the catalog does not name."""
    with project.read() as connection:
        named = {project.store_folder / file for file, _ in samples_with_counts(connection).values()}
    return project.store.samples_of(set(project.store.files("profiles")) - named)


class _Checker:
    def __init__(self, project: Project, originals: Originals) -> None:
        self._project, self._store, self._originals = project, project.store, originals
        self.to_redo: set[str] = set()

    def missing_profiles(self, files: list[str]) -> Iterator[Problem]:
        """Report all missing files as one problem, since a lost store has thousands."""
        others = f", and so are the counts of {len(files) - 1:,} more samples" if files[1:] else ""
        return self._redo(f"{self._store.folder / files[0]} is missing{others}.", "profiles", files)

    def profile(self, file: CountsFile) -> Iterator[Problem]:
        try:
            self._store.check_profile(file.path, file.reference_ids, file.digests)
        except DamagedFileError as error:
            yield from self._redo(str(error), "profiles", [file.path])  # a new profile replaces the file

    def shared(self, file: SharedFile) -> Iterator[Problem]:
        set_aside = setting_aside(path := self._store.path(file.kind, file.id))
        try:
            self._store.check(file.kind, file.id)
        except DamagedFileError as error:
            if original := self._originals.find(file.genome, file.id):
                remedy = f"Set it aside, and write it again from {original[0]}."
                yield Problem(str(error), remedy, partial(self._restore, file, set_aside))
            else:
                yield from self._redo(str(error), file.kind, [file.id], set_aside if path.exists() else None)

    def _restore(self, file: SharedFile, set_aside: Callable[[], None]) -> None:
        set_aside()
        if original := self._originals.find(file.genome, file.id):
            self._store.add_genome(original[1])

    @cached_property
    def _with_newer_counts(self) -> set[str]:
        return samples_with_unknown_counts(self._project)

    def _redo(
        self, cause: str, kind: FileKind, files: list[str], set_aside: Callable[[], None] | None = None
    ) -> Iterator[Problem]:
        """Offer to make the files' samples again. They are looked up now, since a sync may have replaced a file."""
        with self._project.read() as connection:
            is_raw = users_of_files(connection, kind, files)
            samples = registered_samples(self._project, connection, [name for name, raw in is_raw.items() if raw])
            marked = set() if set_aside else marked_samples(connection)
        self.to_redo.update(is_raw)
        readable = {sample.sample_id for sample in samples if can_be_read(sample.source)}
        imported = {name for name, raw in is_raw.items() if not raw}

        def repair(mark: Callable[[Project, list[str]], object], names: list[str]) -> None:
            if set_aside:
                set_aside()
            mark(self._project, names)

        for names, verb, mark, command in (
            (readable, "profiled", _mark_to_profile, "sync-profile"),
            (imported, "imported", _mark_to_import, _IMPORT),
        ):
            if to_mark := sorted(names - marked):
                remedy = f"Mark {listed(to_mark)} to be {verb} again."
                yield Problem(cause, remedy, partial(repair, mark, to_mark), command)
            if waiting := sorted(names & marked):
                yield Problem(cause, f"Already marked to be {verb} again: {listed(waiting)}.", None, command, True)
        if lost := is_raw.keys() - readable - imported:
            yield from self._without_reads(cause, lost)

    def _without_reads(self, cause: str, lost: set[str]) -> Iterator[Problem]:
        if newer := sorted(lost & self._with_newer_counts):
            yield Problem(
                cause,
                f"The reads of {listed(newer)} are gone, but the store has counts that this catalog does not know. "
                "Keep the store, and put back the reads or a newer copy of the catalog.",
            )
        if others := sorted(lost - self._with_newer_counts):
            remedy = f"The reads of {listed(others)} are gone. Put back those or their counts, or delete the runs."
            yield Problem(cause, remedy)


def _mark_to_profile(project: Project, names: list[str]) -> None:
    retry_runs(project, names, include_complete=True)


def _mark_to_import(project: Project, names: list[str]) -> None:
    with project.write() as connection:
        mark_for_import(connection, names)
