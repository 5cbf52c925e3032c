"""All checks of a project, in the order in which their repairs have to be made."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from metatrawl.errors import DamagedFileError, FormatVersionError
from metatrawl.io.files import abandoned, sweep
from metatrawl.matrix.registry import read_records
from metatrawl.project.catalog import Project, remembered
from metatrawl.verify.cache import check_cache
from metatrawl.verify.catalog import catalog_problem
from metatrawl.verify.databases import read_all
from metatrawl.verify.derived import check_comparisons, check_matrices
from metatrawl.verify.originals import Originals
from metatrawl.verify.problems import Checked, Problem
from metatrawl.verify.sample_files import check_linkage, check_sketches
from metatrawl.verify.store import check_store


def verify_project(db: Path, threads: int = 1) -> Iterator[tuple[str, Checked]]:
    """Yield each part's name, and what was found there. Nothing changes until a problem's `repair` is called."""
    project = Project.open(db)
    try:
        with project.read() as connection:
            read_all(connection)
            known = remembered(connection)
            matrices, comparisons = (list(read_records(connection, kind).values()) for kind in ("matrix", "comparison"))
    except FormatVersionError:
        raise
    except DamagedFileError as error:
        yield "catalog", Checked(1, [catalog_problem(project, error, threads)])
        return
    originals = Originals(project, known)
    cache = originals.cache
    yield "catalog", Checked(1, [])
    yield "cache", check_cache(cache, threads)
    parts = check_store(project, originals, threads), check_sketches(project, threads), check_linkage(project, threads)
    yield "store", Checked(sum(part.files for part in parts), [problem for part in parts for problem in part.problems])
    yield "matrices", check_matrices(project, matrices, threads)
    yield "comparisons", check_comparisons(project, comparisons, threads)
    folders = {project.path.parent, project.store_folder, cache.folder, *cache.folder.glob("*")}
    yield (
        "leftovers",
        _leftovers(folders | {project.locate(record.path).parent for record in (*matrices, *comparisons)}),
    )


def _leftovers(folders: set[Path]) -> Checked:
    """Find the temporary files of killed runs.

    The repair looks again, since a live run may have been just about to lock its claim.
    """
    claims = [claim for folder in sorted(folders) if folder.is_dir() for claim in abandoned(folder)]
    problems = [
        Problem(f"{claim.with_suffix('.*')} was left by a killed run", "Delete it.", partial(sweep, claim.parent))
        for claim in claims
    ]
    return Checked(len(claims), problems)
