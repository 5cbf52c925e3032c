"""Building matrices: one matrix_build task for each genome that has changed."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from metatrawl.config import WorkflowConfig
from metatrawl.errors import InputError, MetaTrawlError
from metatrawl.log import event
from metatrawl.matrix.plan import BuildJob, BuildPlanner, Built
from metatrawl.matrix.registry import Record, find_folder
from metatrawl.matrix.settings import DEFAULT_MEMORY_GB
from metatrawl.project.catalog import Project

if TYPE_CHECKING:
    from metatrawl.tasks.jobs import Allowance

Result = TypeVar("Result")
Progress = Callable[[int, int], None]
Outcomes = Counter[str]
"""How many files ended in each status; "failed" is one."""

_LEAST_JOB_BYTES = 750_000_000


class GenomesFailedError(MetaTrawlError):
    """Raised once all other genomes are done."""

    def __init__(self, outcomes: Outcomes) -> None:
        super().__init__(outcomes)
        self.outcomes = outcomes

    def __str__(self) -> str:
        failed, total = self.outcomes["failed"], self.outcomes.total()
        return f"{failed} of {total} genomes failed. The lines with status=failed give the causes."


def unless_failed(outcomes: Outcomes) -> dict[str, int]:
    if outcomes["failed"]:
        raise GenomesFailedError(outcomes)
    return dict(outcomes)


def no_progress(done: int, total: int) -> None:
    pass


def run_jobs(
    project: Project,
    config: WorkflowConfig,
    stage: str,
    jobs: Sequence[tuple[str, Callable[..., Result]]],
    memory_gb: float | None,
) -> Iterator[tuple[int, Result | Exception]]:
    """Run each genome's `work(memory, allowance)`, and yield its index with its result or its failure.

    The memory limit is for all jobs together or, on a cluster, for each.
    """
    if not jobs:
        return
    from metatrawl.tasks.budget import usable_memory
    from metatrawl.tasks.stages import MEMORY_MARGIN, StageRunner

    settings = config.stages[stage]
    with StageRunner(config, [stage]) as runner:
        runner.open_cluster(project)
        if settings.on_cluster:
            within_request = (settings.cluster.memory_gb or math.inf) / MEMORY_MARGIN
            workers, memory = runner.workers(stage), int(min(memory_gb or DEFAULT_MEMORY_GB, within_request) * 1e9)
        else:
            limit = memory_gb or config.memory_gb or min(DEFAULT_MEMORY_GB, max(1, usable_memory() / 1e9))
            workers = max(1, min(runner.workers(stage), len(jobs), int(limit * 1e9 // _LEAST_JOB_BYTES)))
            memory = int(limit * 1e9 / workers)

        def run(index: int) -> Result:
            genome, work = jobs[index]
            event(genome=genome, step=stage.replace("_", "-"), status="start")
            return runner.run(stage, partial(work, memory), name=genome, memory=memory)

        for index, outcome in runner.each(run, range(len(jobs)), workers):
            try:
                yield index, outcome.result()
            except (MetaTrawlError, OSError) as error:
                yield index, error


def build_task(job: BuildJob, memory: int, allowance: "Allowance") -> Built:
    from metatrawl.matrix.build import build_matrix

    return build_matrix(job, allowance.threads, memory)


def sync_build(
    db: Path,
    matrix_dir: Path | None,
    genomes: Sequence[str],
    config: WorkflowConfig,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Outcomes:
    """Bring the matrix of each of these genomes, or of every genome, in line with the project."""
    project = Project.open(db)
    folder = find_folder(project, "matrix_dir", matrix_dir)
    planner = BuildPlanner(project, config.matrix_build)
    records = planner.folder(folder, [genome for genome in genomes if genome != "all"])
    folder.mkdir(parents=True, exist_ok=True)
    return build_records(planner, records, config, overwrite, progress)


def build_records(
    planner: BuildPlanner,
    records: Sequence[Record],
    config: WorkflowConfig,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Outcomes:
    planner.registry.save(records)  # first, so that a run that is killed keeps its filters
    outcomes, waiting, finished = Outcomes(), [], []
    for record in records:
        try:
            job = planner.job(record, overwrite)
        except InputError as error:
            outcomes[_report(record, error)] += 1
            continue
        if record.is_current(job.inputs, job.path) and not overwrite:
            unchanged = Built("up_to_date" if record.samples else "skipped", record.samples, 0, record.left_out)
            outcomes[_report(record, unchanged)] += 1
        else:
            waiting.append((record, job))
    jobs = [(job.genome, partial(build_task, job)) for _, job in waiting]
    try:
        for index, built in run_jobs(
            planner.project, config, "matrix_build", jobs, config.matrix_build.memory_limit_gb
        ):
            record, job = waiting[index]
            outcomes[_report(record, built)] += 1
            if isinstance(built, Built):
                made = replace(record, inputs=job.inputs, stamp=built.stamp)
                finished.append(replace(made, samples=built.samples, left_out=built.left_out))
            progress(outcomes.total(), len(records))
    finally:
        planner.registry.save(finished)
    return outcomes


def _report(record: Record, result: Built | Exception) -> str:
    line = {"genome": record.genome, "step": "matrix-build"}
    if isinstance(result, Exception):
        event(logging.ERROR, **line, status="failed", error=result)
        return "failed"
    if result.left_out:
        cause = "their reference conflicts with that of the other samples; see matrix explain"
        event(logging.WARNING, **line, status="warning", left_out=result.left_out, cause=cause)
    if result.status == "skipped":
        event(**line, status="skipped", cause="no sample passes the filters; see matrix explain")
    else:
        event(**line, status=result.status, matrix=record.path, samples=result.samples, new_rows=result.new_rows)
    return result.status
