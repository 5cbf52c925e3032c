"""Samples' files of gene statistics. Those of a profiled sample can be made again from its counts."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import partial

from metatrawl.errors import DamagedFileError
from metatrawl.project.catalog import Project
from metatrawl.project.gene_stats import GeneStatsFile, gene_stats_files
from metatrawl.project.mending import mark_for_import, replace_gene_stats
from metatrawl.project.profiles import read_profile
from metatrawl.store.gene_stats import GeneStatsFiles
from metatrawl.verify.problems import Checked, Problem, check_each, listed


def check_gene_stats(project: Project, passed_over: Collection[str], threads: int) -> Checked:
    """Check the files of all live samples but those `passed_over`, which have to be made again as a whole."""
    with project.read() as connection:
        files = [file for file in gene_stats_files(connection) if file.sample_id not in passed_over]
    missing = {file for file in files if not (project.store_folder / file.path).exists()}
    damaged = check_each(partial(_check, project, threads), [file for file in files if file not in missing], threads)
    problems = list(damaged.problems)
    if lost := sorted(missing):  # one problem for all, since a lost folder has thousands
        others = f", and so are the gene statistics of {len(lost) - 1:,} more samples" if lost[1:] else ""
        problems += _problems(project, f"{project.store_folder / lost[0].path} is missing{others}.", lost, threads)
    return Checked(len(files), problems)


def _check(project: Project, threads: int, file: GeneStatsFile) -> Iterator[Problem]:
    try:
        GeneStatsFiles(project.store).check(file.path)
    except DamagedFileError as error:
        yield from _problems(project, str(error), [file], threads)


def _problems(project: Project, cause: str, files: Sequence[GeneStatsFile], threads: int) -> Iterator[Problem]:
    with project.read() as connection:  # a sync may have replaced a file since it was listed
        in_use = set(gene_stats_files(connection)).intersection(files)

    def import_again() -> None:
        with project.write() as connection:
            mark_for_import(connection, imported)

    if profiled := sorted(file for file in in_use if file.is_raw):
        remedy = (
            f"Compute the gene statistics of {listed([file.sample_id for file in profiled])} again from the counts."
        )
        yield Problem(cause, remedy, partial(_compute_again, project, profiled, threads))
    if imported := sorted(file.sample_id for file in in_use if not file.is_raw):
        remedy = f"Mark {listed(imported)} to be imported again."
        yield Problem(cause, remedy, import_again, "profiles add, or migrate, as before")


def _compute_again(project: Project, files: Sequence[GeneStatsFile], threads: int) -> None:
    from metatrawl.profile.specs import Counted  # these load numba, which a check alone does not need
    from metatrawl.profile.summary import summarise

    for file in files:
        with project.read() as connection:
            if not (old := read_profile(connection, file.sample_id)):
                continue
        counted = Counted(old.sample_id, project.store_folder, old.file, old.provenance, old.totals, defaultdict(dict))
        rows = summarise(counted, old.provenance.error_model, threads).gene_stats
        with project.write() as connection:
            if gene_stats_files(connection, file.sample_id) == [file]:
                replace_gene_stats(connection, GeneStatsFiles(project.store), file.sample_id, rows)
