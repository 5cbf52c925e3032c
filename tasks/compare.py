"""Comparing: one matrix_compare task for each matrix that has changed, after one for each share of its tiles."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from metatrawl.compare.database import Limits
from metatrawl.compare.plan import Compared, CompareJob, ComparePlanner, Planned
from metatrawl.config import WorkflowConfig, overridden
from metatrawl.errors import InputError, MetaTrawlError
from metatrawl.log import event
from metatrawl.matrix.registry import Record, find_folder
from metatrawl.project.catalog import Project
from metatrawl.tasks.matrix import Outcomes, Progress, no_progress, run_jobs

if TYPE_CHECKING:
    from metatrawl.tasks.jobs import Allowance

Share = tuple[int, int]
"""(K, N): the K-th, from 1, of every N tiles."""

_STAGE = "matrix_compare"
# Up to here a comparison is mostly the making of its file, which one thread does as fast as many.
_FEW_SAMPLES = 32


@dataclass(frozen=True)
class CompareOptions:
    """With a `share`, only those tiles are computed, and kept for a later run to take in."""

    overwrite: bool = False
    share: Share | None = None


def compare_task(job: CompareJob, share: Share | None, memory: int, allowance: "Allowance") -> Compared:
    from metatrawl.compare.run import compare_matrix, compute_tiles

    limits = Limits(allowance.threads, memory)
    return compute_tiles(job, share[0] - 1, share[1], limits) if share else compare_matrix(job, limits)


def sync_compare(
    db: Path,
    matrix_dir: Path | None,
    compare_dir: Path | None,
    config: WorkflowConfig,
    options: CompareOptions,
    progress: Progress = no_progress,
) -> Outcomes:
    """Bring the comparison of every matrix of a folder in line with that matrix and with the project."""
    project = Project.open(db)
    folders = find_folder(project, "matrix_dir", matrix_dir), find_folder(project, "compare_dir", compare_dir)
    planner = ComparePlanner(project, config.matrix_compare, options.overwrite)
    files = planner.folder(*folders)
    folders[1].mkdir(parents=True, exist_ok=True)
    return compare_files(planner, files, config, options, progress)


def compare_files(
    planner: ComparePlanner,
    files: Sequence[tuple[Path, Path]],
    config: WorkflowConfig,
    options: CompareOptions,
    progress: Progress = no_progress,
) -> Outcomes:
    """`files` are matrices with their outputs."""
    outcomes, waiting, finished = Outcomes(), [], []
    for matrix, output in files:
        try:
            planned = planner.file(matrix, output)
        except MetaTrawlError as error:
            event(logging.ERROR, matrix=matrix, step="matrix-compare", status="failed", error=error)
            outcomes["failed"] += 1
            continue
        if planned and planned.job:
            waiting.append(planned)
        elif planned:
            outcomes[_report(planned.record, Compared("up_to_date", planned.record.samples))] += 1
    if not (outcomes or waiting) and (genome := config.matrix_compare.genome) not in (None, "all"):
        raise InputError(f"There is no matrix of the genome {genome}")
    # First, so that a run that is killed resumes with the same method.
    planner.registry.save(replace(planned.record, inputs="") for planned in waiting)
    total = outcomes.total() + len(waiting)
    try:
        for planned, result in _run(waiting, config, options.share):
            outcomes[_report(planned.record, result)] += 1
            if isinstance(result, Compared) and not options.share:
                finished.append(replace(planned.record, stamp=result.stamp))
            progress(outcomes.total(), total)
    finally:
        planner.registry.save(finished)
    return outcomes


def _run(
    waiting: Sequence[Planned], config: WorkflowConfig, share: Share | None
) -> Iterator[tuple[Planned, Compared | Exception]]:
    small = [planned for planned in waiting if planned.record.samples <= _FEW_SAMPLES]
    large = [planned for planned in waiting if planned.record.samples > _FEW_SAMPLES]
    if not share and (shares := config.matrix_compare.tiles or 1) > 1:
        # A share that fails leaves its tiles to the comparison's own job, which then meets and reports the cause.
        list(_run_each([(planned, (k + 1, shares)) for planned in large for k in range(shares)], config))
    one_thread_each = {"stages": {_STAGE: {"threads": config.stages[_STAGE].threads or 1}}}
    yield from _run_each([(planned, share) for planned in small], overridden(config, one_thread_each))
    yield from _run_each([(planned, share) for planned in large], config)


def _run_each(
    work: Sequence[tuple[Planned, Share | None]], config: WorkflowConfig
) -> Iterator[tuple[Planned, Compared | Exception]]:
    jobs = [
        (planned.record.genome, partial(compare_task, planned.job, share)) for planned, share in work if planned.job
    ]
    if not jobs:
        return
    project = next(Project(planned.job.project) for planned, _ in work if planned.job)
    for index, result in run_jobs(project, config, _STAGE, jobs, config.matrix_compare.memory_limit_gb):
        yield work[index][0], result


def _report(record: Record, result: Compared | Exception) -> str:
    line = {"genome": record.genome, "step": "matrix-compare"}
    if isinstance(result, Exception):
        event(logging.ERROR, **line, status="failed", error=result)
        return "failed"
    if record.left_out:
        cause = "they were deleted, re-imported or filtered out since the matrix was built; run matrix sync-build"
        event(logging.WARNING, **line, status="warning", left_out=record.left_out, cause=cause)
    event(**line, status=result.status, output=record.path, samples=result.samples, new_pairs=result.new_pairs)
    return result.status
