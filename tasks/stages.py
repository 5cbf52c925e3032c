"""The one way to run a stage: under its workers, threads, retries, environment and concurrency tag.

    def build(spec: Spec, allowance: Allowance) -> Built: ...

    with StageRunner(config, ["matrix_build"]) as runner:
        def one(spec):
            return runner.run("matrix_build", partial(build, spec), name=spec.genome)

        for spec, future in runner.each(one, specs, runner.workers("matrix_build")):
            future.result()

Within a flow a stage is a Prefect task. Outside one it is a plain call, and Prefect is not imported.
"""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from contextvars import copy_context
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory
from typing import Self, TypeVar

from metatrawl.config import WorkflowConfig
from metatrawl.errors import MetaTrawlError, ToolError
from metatrawl.log import event
from metatrawl.tasks.budget import Budget, usable_cores
from metatrawl.tasks.jobs import Allowance, Job, Result, Work
from metatrawl.tasks.shell import Shell

Item = TypeVar("Item")

_DOWNLOADS = ("sra_download", "genome_download")
_DOWNLOAD_WORKERS = 4
# These hold a whole reference in memory and scale to about this many threads, so fewer run at once, on more threads.
_HEAVY = ("bowtie_build", "alignment", "matrix_compare")
_HEAVY_THREADS = 8


@dataclass(frozen=True)
class Retries:
    times: int
    delay_seconds: float


def may_pass(error: BaseException) -> bool:
    """Whether trying again can help: after a tool's failure or an unknown crash, but not after bad input."""
    return isinstance(error, ToolError) or not isinstance(error, MetaTrawlError | FileNotFoundError | PermissionError)


class StageRunner:
    """The stages of one run. Leaving its block stops whatever still waits, and kills the programs it started."""

    def __init__(self, config: WorkflowConfig, stages: Sequence[str], job_folder: Path | None = None) -> None:
        config.stages.require_local(stages)
        cores = usable_cores()
        self.threads = config.threads or cores
        self._settings, self._job_folder = config.stages, job_folder
        self._shell = Shell()
        self._budgets: list[Budget] = []
        # Where the machine itself holds us to the total, light stages may fill the gaps that heavy ones leave.
        self._cpu = self.budget(self.threads + (max(1, self.threads // 4) if self.threads >= cores else 0))
        self._slots = {stage: self.budget(self.workers(stage)) for stage in stages}
        self._unfinished = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for budget in self._budgets:
            budget.stop()
        self._shell.stop()

    def budget(self, total: int) -> Budget:
        """A budget whose queue ends with the run."""
        self._budgets.append(Budget(total))
        return self._budgets[-1]

    def workers(self, stage: str) -> int:
        settings = self._settings[stage]
        threads_each = settings.threads or (_HEAVY_THREADS if stage in _HEAVY else 1)
        return settings.workers or (_DOWNLOAD_WORKERS if stage in _DOWNLOADS else max(1, self.threads // threads_each))

    def run(self, stage: str, work: Work[Result], *, name: str) -> Result:
        """Run one job of a stage to its end. `name` is its sample or genome."""
        retries, attempts = self._retries(stage), count(1)

        def attempt() -> Result:
            try:
                return self._attempt(stage, work)
            except Exception as error:
                if (number := next(attempts)) <= retries.times and may_pass(error):
                    event(logging.WARNING, name=name, step=stage, status="retry", attempt=number, error=error)
                raise

        if not _within_flow():
            return _call_with_retries(attempt, retries)
        from prefect import Task
        from prefect.cache_policies import NO_CACHE

        return Task(
            attempt,
            name=stage,
            task_run_name=lambda: f"{stage} {name}",
            tags=[stage],
            retries=retries.times,
            retry_delay_seconds=retries.delay_seconds,
            retry_condition_fn=lambda task, task_run, state: may_pass(state.data),
            cache_policy=NO_CACHE,
            persist_result=False,
        )()

    def each(
        self, function: Callable[[Item], Result], items: Sequence[Item], workers: int
    ) -> Iterator[tuple[Item, "Future[Result]"]]:
        """Call `function` on so many items at once, and yield each with its outcome as it ends.

        The threads are daemons, unlike an executor's: a compiled stage cannot be interrupted, and must not delay exit.
        """
        ended: SimpleQueue[tuple[Item, Future[Result]]] = SimpleQueue()

        def call(item: Item) -> None:
            outcome: Future[Result] = Future()
            try:
                outcome.set_result(function(item))
            except BaseException as error:
                outcome.set_exception(error)
            ended.put((item, outcome))

        self._unfinished = len(items)
        for index in range(len(items) + workers):
            if index >= workers:
                finished = ended.get()
                self._unfinished -= 1
                yield finished
            if index < len(items):
                threading.Thread(target=copy_context().run, args=(call, items[index]), daemon=True).start()

    def _retries(self, stage: str) -> Retries:
        settings, default = self._settings[stage], Retries(2, 5) if stage in _DOWNLOADS else Retries(1, 0)
        return Retries(
            default.times if settings.retries is None else settings.retries,
            default.delay_seconds if settings.retry_delay_seconds is None else settings.retry_delay_seconds,
        )

    def _attempt(self, stage: str, work: Work[Result]) -> Result:
        """Slots and threads are held only during an attempt, so a job that waits to retry keeps nobody waiting."""
        settings = self._settings[stage]
        with ExitStack() as held:
            held.enter_context(self._slots[stage].take(1))
            share = max(1, self.threads // max(1, min(self.workers(stage), self._unfinished)))
            threads = min(settings.threads or share, self.threads)
            if stage not in _DOWNLOADS:
                threads = held.enter_context(self._cpu.take(threads, threads - (0 if settings.threads else share // 4)))
            if not settings.environment:
                return work(Allowance(threads, self._shell.run))
            job: Job[Result] = Job(Path(held.enter_context(TemporaryDirectory(prefix="job-", dir=self._job_folder))))
            job.write(work, threads)
            self._shell.run(job.command, log=job.log, env=settings.environment)
            return job.result()


def _within_flow() -> bool:
    context = sys.modules.get("prefect.context")
    return bool(context and context.FlowRunContext.get())


def _call_with_retries(attempt: Callable[[], Result], retries: Retries) -> Result:
    for _ in range(retries.times):
        try:
            return attempt()
        except Exception as error:
            if not may_pass(error):
                raise
        time.sleep(retries.delay_seconds)
    return attempt()
