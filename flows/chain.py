"""sync-all: from pending samples to the report."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from metatrawl.errors import MetaTrawlError
from metatrawl.flows.compare import compare_matrices
from metatrawl.flows.forms import PathsForm, StrainsForm
from metatrawl.flows.html_report import html_report
from metatrawl.flows.matrix import build_matrices
from metatrawl.flows.plan import Paths
from metatrawl.flows.report import SamplesFailedError
from metatrawl.flows.served import flow
from metatrawl.flows.strains import call_strains
from metatrawl.flows.sync import sync_profile
from metatrawl.project.catalog import Project, remembered
from metatrawl.project.runs import count_by_state
from metatrawl.strains.settings import StrainSettings
from metatrawl.tasks.matrix import GenomesFailedError

_REMEMBERED_PATHS, _DEFAULT_STRAINS = Paths(), StrainSettings()


@flow(name="sync-all")
def sync_all(
    db: Path,
    paths: PathsForm = _REMEMBERED_PATHS,
    matrix_dir: Path | None = None,
    compare_dir: Path | None = None,
    strains_dir: Path | None = None,
    report_dir: Path | None = None,
    strains: StrainsForm = _DEFAULT_STRAINS,
    workflow_config: Path | None = None,
    threads: int | None = None,
) -> None:
    """Profile, build matrices, compare, call strains and write the report.

    A failed sample or genome stops no later step, but fails the run at its end.

    Args:
        db: The project database.
        paths: Folders and references. Those left empty are as the project remembers them.
        matrix_dir: The folder of matrices. By default the last one used, or else matrices, beside the database.
        compare_dir: The folder of comparisons. By default the last one used, or else compares, beside the database.
        strains_dir: The folder for verdicts, strains, sharing and checks. By default strains, beside the database.
        report_dir: The folder of the report. By default report, beside the database.
        strains: What makes a strain, and which metadata says who is who.
        workflow_config: A TOML or JSON file of settings.
        threads: Threads for the whole run. By default, all cores.
    """
    project, failures = Project.open(db), list[MetaTrawlError]()

    def run(step: Callable[..., object]) -> None:
        try:
            step(workflow_config=workflow_config, threads=threads)
        except (SamplesFailedError, GenomesFailedError) as error:
            failures.append(error)

    run(partial(sync_profile, db, paths))
    with project.read() as connection:
        known, complete = remembered(connection), count_by_state(connection)["complete"]
    if complete or "matrix_dir" in known:
        matrices = matrix_dir or project.locate(known.get("matrix_dir", "matrices"))
        compares = compare_dir or project.locate(known.get("compare_dir", "compares"))
        run(partial(build_matrices, db, matrices))
        run(partial(compare_matrices, db, matrices, compares))
        call_strains(db, compares, strains_dir, strains)
        run(partial(html_report, db, compares, report_dir, strains))
    if failures:
        raise failures[0]
